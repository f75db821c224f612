"""``boltzkit fit``."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

from boltzkit.cli import families
from boltzkit.cli.arguments import DataFile, Labels, Target, Unlabeled, reads_data
from boltzkit.cli.cases import Wanted, as_pictures
from boltzkit.cli.column_types import parse_column_types
from boltzkit.cli.fitting import Results, run_fit
from boltzkit.cli.inputs import open_model
from boltzkit.cli.lesson import Lesson, read_lesson
from boltzkit.cli.messages import tell
from boltzkit.cli.tasks import Task
from boltzkit.estimators.anatomy import takes_pictures
from boltzkit.io.options import ReadOptions

_REPORT_VALIDATION_FRACTION = 0.1
_FEWEST_ROWS_TO_SPARE = 100  # in a short list of patterns, every one is meant to be learned
_FEWEST_LABELS_TO_SPARE = 20


@reads_data
def fit(
    data: DataFile,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            callback=families.check_name,
            help=f"{families.MODEL_NAMES}. Default: rbm, or one that suits the target.",
        ),
    ] = None,
    target: Target = None,
    labels: Labels = None,
    unlabeled: Unlabeled = None,
    task: Annotated[Task | None, typer.Option(help="By default the target's values decide.")] = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Also write a report.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Finish an interrupted fit from its checkpoint.")] = False,
    column_type: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=TYPE", help="binary, categorical, ordinal, continuous, gaussian, relu or ignore. Repeatable."
        ),
    ] = None,
    visible_units: Annotated[
        str | None,
        typer.Option(
            metavar="TYPE", help="For all other numeric columns: a column type, bernoulli, spin or intensity."
        ),
    ] = None,
    hidden_units: Annotated[
        str | None, typer.Option(metavar="TYPE", help="bernoulli (the default), spin, gaussian or relu.")
    ] = None,
    hidden: Annotated[
        str | None,
        typer.Option("--hidden", "--n-components", metavar="N[,N...]", help="Hidden units in each layer, or centres."),
    ] = None,
    head: Annotated[str | None, typer.Option(metavar="NAME", help="Of a dbn regressor: linear or gp.")] = None,
    pretrained: Annotated[
        bool, typer.Option("--pretrained", help="Start a ResNet from ImageNet weights on the Hugging Face hub.")
    ] = False,
    weights: Annotated[
        str | None, typer.Option(metavar="NAME", help="Another pretrained ResNet: its name on the hub, or its folder.")
    ] = None,
    n_iter: Annotated[
        int | None, typer.Option("--n-iter", "--epochs", min=0, metavar="N", help="Passes over the rows.")
    ] = None,
    pretrain_iter: Annotated[int | None, typer.Option(min=0, metavar="N", help="Passes for each layer's RBM.")] = None,
    max_time: Annotated[float | None, typer.Option(metavar="SECONDS", help="Finish training within this time.")] = None,
    learning_rate: Annotated[float | None, typer.Option(metavar="X", help="The size of the steps.")] = None,
    batch_size: Annotated[int | None, typer.Option(min=1, metavar="N", help="Rows in an update.")] = None,
    algorithm: Annotated[str | None, typer.Option(metavar="NAME", help="cd, pcd, pt or ptt; bm has its own.")] = None,
    gibbs_steps: Annotated[int | None, typer.Option(min=1, metavar="N", help="Sweeps in an update.")] = None,
    weight_decay: Annotated[float | None, typer.Option(metavar="X", help="The penalty on large weights.")] = None,
    dropout: Annotated[float | None, typer.Option(metavar="X", help="The share of units left out of a step.")] = None,
    others: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Any setting of the Python class, as rule=hebb. Repeatable."),
    ] = None,
    validation_fraction: Annotated[
        float | None, typer.Option(metavar="X", help="Share of rows to hold out: 0, or 0.1 with --report.")
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, max=2**32 - 1, metavar="N", help="Default: 0.")] = None,
    device: Annotated[str | None, typer.Option(metavar="NAME", help="A torch device, such as cpu or cuda.")] = None,
    image_shape: Annotated[str | None, typer.Option(metavar="HxW", help="Rows are pictures, such as 28x28.")] = None,
    *,
    reading: ReadOptions,
) -> None:
    """Train a model on a data file or a folder of pictures.

    With --target or --labels it learns to predict. Settings that you leave out are chosen from the data. Ctrl-C leaves
    MODEL.checkpoint for --resume.
    """
    given = {
        "sizes": families.parse_sizes(hidden),
        "visible_units": visible_units,
        "hidden_units": hidden_units,
        "head": head,
        "n_iter": n_iter,
        "pretrain_iter": pretrain_iter,
        "max_time": max_time,
        "learning_rate": learning_rate,
        "batch_size": batch_size,
        "algorithm": algorithm,
        "gibbs_steps": gibbs_steps,
        "weight_decay": weight_decay,
        "dropout": dropout,
        "random_state": seed,
        "device": device,
    }
    settings = {key: value for key, value in given.items() if value is not None} | families.parse_settings(others or [])
    if (marker := settings.pop("unlabeled", None)) is not None:  # the held-out rows and the report must know it too
        unlabeled = str(marker)
    results = Results(output, report)
    results.check([data, labels], resume)
    paused = open_model(results.checkpoint, "resume") if resume else None
    before = getattr(paused, "source_", {})
    name = model or (paused and families.name_of(paused))
    wanted = Wanted(
        target or before.get("columns", []),
        labels or (Path(before["labels"]) if before.get("labels") else None),
        before.get("unlabeled") if unlabeled is None else unlabeled,
    )
    task = task or (Task(before["task"]) if before.get("task") else None)
    lesson = read_lesson(data, reading, wanted, families.family_of(name) if name else None, task)
    cases = lesson.cases
    shape = _parse_shape(image_shape, cases.rows) or cases.image_shape or getattr(paused, "image_shape_", None)
    if column_type and not cases.are_files:
        settings["column_types"] = parse_column_types(column_type, cases.rows)
    name = name or _default_name(lesson, shape, settings, pretrained or bool(weights))
    if model or not paused:
        settings = families.network_settings(name, pretrained, weights) | settings

    holds_own_rows = name in ("rbm", "bm")
    if holds_own_rows and validation_fraction is not None:
        settings["validation_fraction"] = validation_fraction
    elif name == "rbm" and report and not resume and cases.rows.shape[0] >= _FEWEST_ROWS_TO_SPARE:
        settings.setdefault("validation_fraction", _REPORT_VALIDATION_FRACTION)
    if paused:
        estimator = families.resumed_estimator(paused, results.checkpoint, name, lesson.task, settings)
    else:
        estimator = families.new_estimator(name, lesson.task, settings)
    if hasattr(estimator, "unlabeled"):
        estimator.unlabeled = wanted.marker
    if shape:
        estimator.image_shape_ = shape
    if not holds_own_rows:
        holding = before.get("holding") or _holding(lesson, validation_fraction, report is not None)
        lesson.hold_out(*holding)
        estimator.source_ = _source(lesson, wanted) | {"holding": holding}
        _tell_plan(estimator, lesson, name, was_chosen=not (model or paused))
    if takes_pictures(estimator) and not cases.are_files:
        cases.rows = as_pictures(cases.rows, shape, data)

    run_fit(estimator, lesson, results, resume, data.name)


def _parse_shape(text: str | None, rows: Any) -> tuple[int, ...] | None:
    if text is None:
        return None
    if rows.ndim == 1:
        raise ValueError("--image-shape is for rows of pixels. Picture files are resized by --set image_size=N.")
    sides = text.lower().replace(",", "x").split("x")
    if len(sides) not in (2, 3) or not all(side.isdecimal() for side in sides):
        raise ValueError(f"--image-shape must be like 28x28 or 32x32x3, not {text!r}.")
    shape = tuple(map(int, sides))
    if math.prod(shape) != rows.shape[1]:
        raise ValueError(f"--image-shape {text} makes {math.prod(shape):,} values, but a row has {rows.shape[1]:,}.")
    return shape


def _default_name(lesson: Lesson, shape: tuple[int, ...] | None, settings: dict[str, Any], is_pretrained: bool) -> str:
    from boltzkit.io.images import is_picture

    if lesson.is_detection or is_pretrained:
        return "rcnn" if lesson.is_detection else "resnet18"
    picture_shape = () if lesson.cases.are_files else shape if is_picture(shape) else None
    share = len(lesson.labelled) / lesson.cases.rows.shape[0]
    return families.default_name(lesson.task, share, picture_shape, settings)


def _holding(lesson: Lesson, asked: float | None, has_report: bool) -> list[Any]:
    """The arguments of ``Lesson.hold_out``."""
    if asked is not None:
        return [asked, False]
    can_spare = len(lesson.labelled) >= (_FEWEST_ROWS_TO_SPARE if lesson.task is None else _FEWEST_LABELS_TO_SPARE)
    return [_REPORT_VALIDATION_FRACTION * (has_report and can_spare), True]


def _source(lesson: Lesson, wanted: Wanted) -> dict[str, Any]:
    """What ``--resume`` and the other commands need to know of the targets. It is kept in the model file."""
    cases = lesson.cases
    if cases.targets is None:
        return {}
    asked = {"task": lesson.task, "columns": wanted.columns, "unlabeled": wanted.marker}
    n_columns = None if cases.are_files else cases.rows.shape[1] + len(cases.positions)
    found = {"targets": list(cases.targets), "positions": cases.positions, "n_columns": n_columns}
    return asked | found | {"labels": wanted.file and str(wanted.file)}


def _tell_plan(estimator: Any, lesson: Lesson, name: str, was_chosen: bool) -> None:
    if was_chosen:
        tell(f"Fitting --model {name}.")
    if n_unlabelled := lesson.cases.rows.shape[0] - len(lesson.labelled):
        use = "They help, too." if hasattr(estimator, "unlabeled") else "Only dbn and dbm learn from such rows."
        tell(f"Rows with a target: {len(lesson.labelled):,}. Without one: {n_unlabelled:,}. {use}")
