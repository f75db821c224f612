"""Data for a model that predicts, read as its training data was."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from boltzkit.cli.cases import (
    Cases,
    Wanted,
    as_pictures,
    labels_beside,
    of_files,
    read_folder,
    read_scenes,
    read_table,
    unmarked,
)
from boltzkit.cli.inputs import for_model
from boltzkit.io.files import STANDARD_STREAM
from boltzkit.io.model_columns import column_contents, column_names, text_columns
from boltzkit.io.options import ReadOptions


def cases_for(model: Any, path: Path, options: ReadOptions, wanted: Wanted, needs_targets: bool) -> Cases:
    """Data for a fitted classifier, regressor or detector. Its target columns never stay among the rows."""
    from boltzkit.estimators.anatomy import finds_objects, takes_pictures
    from boltzkit.estimators.vision.picture_folders import list_pictures
    from boltzkit.estimators.vision.scenes import list_pictures as list_views
    from boltzkit.io.labels import with_numbers

    source = getattr(model, "source_", {})
    markers = wanted.marker, source.get("unlabeled"), getattr(model, "unlabeled", None)
    wanted = replace(wanted, marker=next((str(marker) for marker in markers if marker is not None), None))
    if finds_objects(model):
        return read_scenes(path, for_test=True) if needs_targets else of_files(path, list_views(path))
    if takes_pictures(model) and path.is_dir():
        return read_folder(path, wanted.marker) if needs_targets else of_files(path, list_pictures(path)[0])
    if takes_pictures(model) and _is_picture_file(path) and not needs_targets:
        return of_files(path, [path])
    if not takes_pictures(model):
        options = replace(options, known_text=text_columns(model))
    if needs_targets and not (wanted.columns or wanted.file):
        wanted = replace(wanted, file=labels_beside(path))
    cases = _table_for(model, path, options, wanted, source)
    if needs_targets and cases.targets is None:
        raise ValueError(f"{path} lacks the true values. Name their column with --target, or their file with --labels.")
    # A file without names does not say beforehand whether the target is in it, so other columns may have become text.
    if takes_pictures(model):
        shape = cases.image_shape or getattr(model, "image_shape_", model.input_shape_)
        return replace(cases, rows=as_pictures(with_numbers(cases.rows, range(cases.rows.shape[1])), shape, path))
    numeric = [position for position, contents in enumerate(column_contents(model)) if contents == "numbers"]
    return replace(cases, rows=with_numbers(for_model(model, cases.rows, path)[0], numeric))


def _is_picture_file(path: Path) -> bool:
    from PIL import Image

    return path != STANDARD_STREAM and path.suffix.lower() in Image.registered_extensions()


def _table_for(model: Any, path: Path, options: ReadOptions, wanted: Wanted, source: dict[str, Any]) -> Cases:
    """The columns that were targets in training are taken out if the file has them, whatever else is wanted."""
    from boltzkit.io.frames import has_names
    from boltzkit.io.labels import keeping_text, split_off

    names, positions = source.get("targets", []), source.get("positions", [])
    cases = read_table(path, keeping_text(options, names) if positions else options, wanted)
    if cases.positions or not positions or cases.image_shape:
        return cases
    if has_names(cases.rows) and names != list(map(str, positions)):
        features = column_names(model) if hasattr(model, "feature_names_in_") else []
        spare = {name.casefold(): at for at, name in enumerate(cases.rows.columns) if name not in features}
        positions = [spare[name.casefold()] for name in names if name.casefold() in spare]
    elif cases.rows.shape[1] != source["n_columns"]:
        positions = []
    if positions:
        cases.rows, found = split_off(cases.rows, positions)
        if cases.targets is None and len(positions) == len(names):
            cases.targets = found
    return unmarked(cases, wanted.marker)
