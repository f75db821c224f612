"""``boltzkit predict``."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from boltzkit.cli.arguments import DataFile, ModelFile, Output, Target, reads_data
from boltzkit.cli.cases import Cases, Wanted
from boltzkit.cli.inputs import open_model
from boltzkit.cli.messages import progress, tell, working
from boltzkit.cli.model_cases import cases_for
from boltzkit.cli.targets import check_targets
from boltzkit.estimators.anatomy import finds_objects, predicts
from boltzkit.io.files import STANDARD_STREAM, writing
from boltzkit.io.options import ReadOptions

if TYPE_CHECKING:
    import pandas as pd

_PICTURES_AT_ONCE = 8


@reads_data
def predict(
    model_file: ModelFile,
    data: DataFile,
    output: Output = STANDARD_STREAM,
    probabilities: Annotated[bool, typer.Option("--probabilities", help="Also give each class's probability.")] = False,
    std: Annotated[bool, typer.Option("--std", help="Also give the standard deviation; needs --head gp.")] = False,
    draw: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="For rcnn: also write each picture with its boxes.")
    ] = None,
    min_score: Annotated[
        float | None, typer.Option(min=0, max=1, metavar="X", help="For rcnn: the weakest box to give. Default: 0.5.")
    ] = None,
    target: Target = None,
    *,
    reading: ReadOptions,
) -> None:
    """Give a label or a number for each row or picture, or the objects in each picture.

    DATA may still hold the column that the model predicts: it is left out.
    """
    from boltzkit.io.data import check_format, write_data

    check_targets([output], [model_file, data])
    check_format(output)
    model = open_model(model_file, "predict")
    if not predicts(model):
        raise ValueError(f"The {type(model).__name__} in {model_file} predicts from Python only.")
    needs = {
        "--probabilities": (probabilities, hasattr(model, "predict_proba"), "a classifier other than the perceptron"),
        "--std": (std, getattr(model, "head", None) == "gp", "a dbn that was fitted with --head gp"),
        "--draw": (draw is not None, finds_objects(model), "an rcnn"),
        "--min-score": (min_score is not None, finds_objects(model), "an rcnn"),
    }
    for option, (is_asked, is_able, needed) in needs.items():
        if is_asked and not is_able:
            raise ValueError(f"{option} needs {needed}, but {model_file} holds a {type(model).__name__}.")
    cases = cases_for(model, data, reading, Wanted(target or []), needs_targets=False)
    if finds_objects(model):
        table = _detections(model, cases.rows.tolist(), 0.5 if min_score is None else min_score, draw)
    else:
        with working("Predicting"):
            table = _predictions(model, cases, probabilities, std)
    write_data(table, output)


def _predictions(model: Any, cases: Cases, probabilities: bool, std: bool) -> "pd.DataFrame":
    import pandas as pd

    from boltzkit.io.model_columns import target_names

    names = target_names(model)
    parts = [pd.DataFrame({"file": cases.rows})] if cases.are_files else []
    if probabilities:
        chances = model.predict_proba(cases.rows)
        parts.append(pd.DataFrame({names[0]: model.classes_[chances.argmax(1)]}))
        parts.append(pd.DataFrame(chances, columns=[f"probability_{label}" for label in model.classes_]))
    elif std:
        means, spreads = model.predict(cases.rows, return_std=True)
        parts += [pd.DataFrame(means, columns=names), pd.DataFrame(spreads, columns=names).add_prefix("std_")]
    else:
        parts.append(pd.DataFrame(model.predict(cases.rows), columns=names))
    return pd.concat(parts, axis=1)


def _detections(model: Any, paths: list[str], min_score: float, folder: Path | None) -> "pd.DataFrame":
    """One row for each box."""
    import pandas as pd

    drawings = _check_drawings(paths, folder) if folder else {}
    parts = []
    with progress() as show:
        for first in range(0, len(paths), _PICTURES_AT_ONCE):
            show("Detecting", first / len(paths))
            for found in model.predict(paths[first : first + _PICTURES_AT_ONCE], min_score):
                facts = pd.DataFrame({"file": found["path"], "label": found["labels"], "score": found["scores"]})
                parts.append(
                    facts.join(pd.DataFrame(found["boxes"].round(1), columns=["left", "top", "right", "bottom"]))
                )
                if drawings:
                    with writing(drawings[found["path"]]) as stream:
                        model.draw(found["path"], found, min_score).save(stream, "png")
    table = pd.concat(parts, ignore_index=True)
    tell(f"Objects with a score of {min_score:g} or more: {len(table):,}." + f" Drew them in {folder}." * bool(folder))
    return table


def _check_drawings(paths: list[str], folder: Path) -> dict[str, Path]:
    """Where each picture's drawing goes. A name keeps the old suffix, so a.jpg and a.png stay apart."""
    if folder.resolve() in {Path(path).parent.resolve() for path in paths}:
        raise ValueError(f"{folder} holds the pictures themselves. Give --draw another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    return {path: folder / f"{Path(path).name}.boxes.png" for path in paths}
