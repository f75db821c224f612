"""``boltzkit report`` and ``boltzkit demo``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import boltzkit
from boltzkit.cli.arguments import DATA_HELP, Labels, ModelFile, Seed, Target, Unlabeled, reads_data
from boltzkit.cli.cases import Wanted
from boltzkit.cli.inputs import for_model, open_data, open_model
from boltzkit.cli.messages import progress, tell
from boltzkit.cli.model_cases import cases_for
from boltzkit.cli.rescue import keep_bytes
from boltzkit.cli.targets import check_page, check_targets
from boltzkit.cli.tasks import truth_for
from boltzkit.estimators.anatomy import predicts
from boltzkit.io.files import STANDARD_STREAM
from boltzkit.io.options import ReadOptions

if TYPE_CHECKING:
    from boltzkit.report.subject import Subject

Page = Annotated[Path, typer.Option("--output", "-o", metavar="FILE.html", help="The page to write.")]


def demo(output: Page = Path("boltzkit-demo.html"), seed: Seed = 0) -> None:
    """Train on handwritten digits and write a report. Needs no download."""
    check_page(output)
    check_targets([output], [])
    tell("Fitting an RBM to scikit-learn's 1,797 handwritten digits. A first run also compiles the kernels.")
    from sklearn.datasets import load_digits

    from boltzkit.report.subject import Subject

    digits = load_digits().data >= 8  # of 16 levels of grey
    model = boltzkit.RBM(validation_fraction=0.2, random_state=seed, verbose=1)
    model.image_shape_ = (8, 8)
    if not write_report(Subject.after_fit(model.fit(digits), "handwritten digits", digits), output):
        raise typer.Exit(1)


@reads_data
def report(
    model_file: ModelFile,
    data: Annotated[Path | None, typer.Argument(metavar="[DATA]", help=DATA_HELP)] = None,
    output: Page = STANDARD_STREAM,
    target: Target = None,
    labels: Labels = None,
    unlabeled: Unlabeled = None,
    *,
    reading: ReadOptions,
) -> None:
    """Write an HTML report on a model, and on how it does on DATA."""
    check_page(output)
    check_targets([output], [model_file, data, labels])
    model = open_model(model_file)
    if not predicts(model) and not hasattr(model, "score_samples"):
        raise ValueError(f"There is no report for the {type(model).__name__} in {model_file}.")
    from boltzkit.report.subject import Subject

    files, truth, wanted = {}, None, Wanted(target or [], labels, unlabeled)
    if data is None:
        wanted.refuse("There is no DATA.")
    elif predicts(model):
        cases = cases_for(model, data, reading, wanted, needs_targets=True)
        files, truth = {data.name: cases.rows}, truth_for(model, cases, reading)
    else:
        wanted.refuse(f"{model_file} holds a {type(model).__name__}, which predicts no target.")
        files = {data.name: for_model(model, open_data(data, reading, model).rows, data)[0]}
    if not write_report(Subject.from_files(model, model_file.name, files, truth), output):
        raise typer.Exit(1)


def write_report(subject: "Subject", path: Path) -> bool:
    """Whether the page is at ``path``, as for ``keep``."""
    from boltzkit.report.page import build_page

    with progress() as show:
        page = build_page(subject, show)
    is_in_place = keep_bytes(page.html.encode("utf-8", "replace"), path, "the report")
    for verdict in page.verdicts:
        typer.echo(f"{verdict.topic}: {verdict.headline}. {verdict.reason}", err=path == STANDARD_STREAM)
    if is_in_place and path != STANDARD_STREAM:
        tell(f"Wrote the report to {path}.")
    return is_in_place
