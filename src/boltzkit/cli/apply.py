"""``boltzkit impute``, ``score`` and ``transform``: a model applied to the rows of a file."""

import inspect
import json
from pathlib import Path
from typing import Annotated, Any

import typer

from boltzkit.cli.arguments import DataFile, Labels, ModelFile, Output, Seed, Target, Unlabeled, reads_data
from boltzkit.cli.cases import Wanted
from boltzkit.cli.inputs import for_model, open_data, open_model
from boltzkit.cli.messages import progress, tell, working
from boltzkit.cli.model_cases import cases_for
from boltzkit.cli.targets import check_targets, numbered
from boltzkit.cli.tasks import truth_for
from boltzkit.estimators.anatomy import finds_objects, predicts
from boltzkit.io.dataset import Dataset
from boltzkit.io.files import STANDARD_STREAM
from boltzkit.io.options import ReadOptions


@reads_data
def impute(
    model_file: ModelFile,
    data: DataFile,
    output: Output = STANDARD_STREAM,
    draws: Annotated[
        int | None,
        typer.Option(min=1, max=1000, metavar="N", help="Fill with random draws, in N files: FILE-1 to FILE-N."),
    ] = None,
    seed: Seed = 0,
    *,
    reading: ReadOptions,
) -> None:
    """Fill the gaps in a file with the best guesses, and leave its other cells as they are."""
    from boltzkit.io.data import check_format, write_filled
    from boltzkit.io.frames import count_gaps, with_gaps_from

    targets = numbered(output, draws) if draws else [output]
    check_targets(targets, [model_file, data])
    model = open_model(model_file, "impute")
    if draws and "n_draws" not in inspect.signature(model.impute).parameters:
        raise ValueError(f"--draws needs an RBM, a DBN or a DBM, but {model_file} holds a {type(model).__name__}.")
    dataset = open_data(data, reading, model)
    image_shape = dataset.image_shape or getattr(model, "image_shape_", None)
    check_format(output, dataset.rows.shape[0], image_shape)
    rows, places = for_model(model, dataset.rows, data)
    with working("Filling gaps"):
        copies = model.impute(rows, n_draws=draws, random_state=seed) if draws else [model.impute(rows)]
    for target, copy in zip(targets, copies, strict=True):
        filled = with_gaps_from(dataset.rows, copy, places)
        write_filled(dataset, data, filled, target, image_shape)
    before, after = count_gaps(dataset.rows), count_gaps(filled)
    tell(f"Gaps filled: {before - after:,}." + (f" Left in columns that are not modelled: {after:,}." if after else ""))
    if targets != [output]:
        tell(f"Wrote {targets[0]}" + (f" to {targets[-1]}." if targets[1:] else "."))


@reads_data
def score(
    model_file: ModelFile,
    data: DataFile,
    output: Output = STANDARD_STREAM,
    cells: Annotated[
        bool, typer.Option("--cells", help="Also give each cell's surprise, and list the most surprising.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON; rows only go to -o.")] = False,
    target: Target = None,
    labels: Labels = None,
    unlabeled: Unlabeled = None,
    *,
    reading: ReadOptions,
) -> None:
    """Give the log-likelihood of each row, in nats, and a summary. The lowest rows are the anomalies.

    The summary goes to standard error if the rows go to standard output. For a model that predicts, the summary is its
    error on the rows that have a target, and -o gets each row's.
    """
    import pandas as pd

    from boltzkit.io.data import write_data
    from boltzkit.report.likelihood import Likelihood
    from boltzkit.report.surprises import Surprises

    model = _open_model(model_file, "surprise" if cells else "score", [data, labels], output)
    wanted = Wanted(target or [], labels, unlabeled)
    if predicts(model):
        summary, text = _score_predictions(model, data, reading, wanted, output)
        return typer.echo(_strict_json(summary) if as_json else text)
    wanted.refuse(f"{model_file} holds a {type(model).__name__}, which predicts no target.")
    dataset, rows = _open_rows(model, data, reading)
    with working("Scoring"):
        likelihood = Likelihood.of(model, rows)
    table = pd.DataFrame({"log_likelihood" + "_bound" * likelihood.is_bound: likelihood.scores})
    summary, text = likelihood.summary(), likelihood.describe()
    if cells:
        with progress() as show:
            surprises = Surprises.of(model, rows, dataset.row_numbers, show)
        table = table.join(surprises.nats.add_prefix("surprise_"))
        summary, text = summary | {"surprising_cells": surprises.highest}, f"{text}\n\n{surprises.describe()}"
    prints_rows = output == STANDARD_STREAM and not as_json
    if prints_rows or output != STANDARD_STREAM:
        write_data(table, output)
    typer.echo(_strict_json(summary) if as_json else text, err=prints_rows)


def _score_predictions(
    model: Any, data: Path, reading: ReadOptions, wanted: Wanted, output: Path
) -> tuple[dict[str, Any], str]:
    from boltzkit.io.data import write_data
    from boltzkit.report.predictions import Predictions

    if finds_objects(model) and output != STANDARD_STREAM:
        raise ValueError("A detector has one score for all pictures, so there is nothing for -o. See boltzkit predict.")
    cases = cases_for(model, data, reading, wanted, needs_targets=True)
    truth = truth_for(model, cases, reading)
    with working("Scoring"):
        if finds_objects(model):
            precision = model.score(cases.rows, truth)
            summary = {"pictures": len(truth), "mean_average_precision": precision}
            return summary, f"Mean average precision at an overlap of 0.5: {precision:.3f}"
        predictions = Predictions.of(model, cases.rows, truth)
    if output != STANDARD_STREAM:
        write_data(predictions.table(), output)
    return predictions.summary(), predictions.describe()


@reads_data
def transform(model_file: ModelFile, data: DataFile, output: Output = STANDARD_STREAM, *, reading: ReadOptions) -> None:
    """Give the hidden features of each row."""
    import numpy as np
    import pandas as pd

    from boltzkit.io.data import write_data

    model = _open_model(model_file, "transform", [data], output)
    rows = _open_rows(model, data, reading)[1]
    with working("Transforming"):
        features = model.transform(rows).astype(np.float32, copy=False)  # as precise as the weights
    if not features.shape[1]:
        raise ValueError(f"The model in {model_file} has no hidden units, so there are no features.")
    write_data(pd.DataFrame(features, columns=model.get_feature_names_out(), copy=False), output)


def _strict_json(value: Any) -> str:
    """An impossible row scores minus infinity, which JSON cannot say."""
    return json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None))


def _open_model(model_file: Path, ability: str, sources: list[Path | None], output: Path) -> Any:
    from boltzkit.io.data import check_format

    check_targets([output], [model_file, *sources])
    check_format(output)
    return open_model(model_file, ability)


def _open_rows(model: Any, data: Path, reading: ReadOptions) -> tuple[Dataset, Any]:
    dataset = open_data(data, reading, model)
    return dataset, for_model(model, dataset.rows, data)[0]
