"""Whether targets are classes or numbers, and their values as an estimator takes them."""

from enum import StrEnum
from typing import TYPE_CHECKING, Any

from boltzkit.cli.cases import Cases
from boltzkit.cli.inputs import listed
from boltzkit.cli.messages import tell
from boltzkit.estimators.anatomy import finds_objects
from boltzkit.io.options import ReadOptions

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd


class Task(StrEnum):
    classify = "classify"
    regress = "regress"


def choose_task(cases: Cases, options: ReadOptions, only_classifies: bool) -> Task:
    from boltzkit.io import labels

    assert cases.targets is not None
    if cases.targets.shape[1] > 1:
        return Task.regress
    column = cases.targets.iloc[:, 0]
    if cases.are_files or column.name in (options.text or ()) or not column.count():
        return Task.classify
    if (numbers := labels.as_numbers(column, options.decimal)) is None:
        doubt = labels.doubt_about_labels(column, cases.row_numbers)
        if column.nunique() > max(2 if doubt else labels.FEW_CLASSES, column.count() / 2):
            raise ValueError(
                f"The target {column.name!r} is not numbers, and most rows have a value of their own. "
                f"{doubt + ' ' if doubt else ''}If those are classes, pass --task classify."
            )
        if doubt:
            tell(doubt)
        return Task.classify
    is_classes = labels.look_like_classes(numbers) or (only_classifies and labels.is_whole(numbers))
    return Task.classify if is_classes else Task.regress


def values_for(task: Task, cases: Cases, options: ReadOptions, are_text: bool | None = None) -> "np.ndarray":
    """With None or NaN for a gap. ``are_text`` says whether a fitted model's classes are text."""
    import numpy as np

    from boltzkit.io import labels

    assert cases.targets is not None
    if not cases.targets.count().any():
        raise ValueError(f"No row has a value for {listed(list(cases.targets))}.")
    if task is Task.regress:
        values = np.column_stack([_quantities(column, options) for _, column in cases.targets.items()])
        return values[:, 0] if values.shape[1] == 1 else values
    if cases.targets.shape[1] > 1:
        raise ValueError("A classifier predicts one column, but --target names several.")
    column = cases.targets.iloc[:, 0]
    if are_text is None:
        are_text = cases.are_files or column.name in (options.text or ())
    return labels.class_labels(column, None if are_text else labels.as_numbers(column, options.decimal))


def truth_for(model: Any, cases: Cases, options: ReadOptions) -> "np.ndarray":
    """Numbers for a regressor, and otherwise text in the spelling of the model's classes."""
    import pandas as pd

    from boltzkit.io.frames import as_labels

    if not hasattr(model, "classes_"):
        return values_for(Task.regress, cases, options)
    y = values_for(Task.classify, cases, options, finds_objects(model) or model.classes_.dtype.kind in "OU")
    if finds_objects(model):
        return y
    classes, truth = as_labels(pd.Series(model.classes_)).tolist(), as_labels(pd.Series(y))
    folded = {label.casefold(): label for label in classes}  # TRUE in one file is true in another
    if len(folded) == len(classes):
        truth = truth.str.casefold().map(folded).astype(object).fillna(truth)
    if len(unknown := truth[truth.notna() & ~truth.isin(classes)]):
        tell(f"Labels that the model lacks count as wrong: {len(unknown):,}, with {listed(list(unknown.unique()))}.")
    return truth.to_numpy(object, na_value=None)


def _quantities(column: "pd.Series", options: ReadOptions) -> "np.ndarray":
    import numpy as np
    import pandas as pd

    from boltzkit.io import labels

    if (numbers := labels.as_numbers(column, options.decimal)) is None:
        texts = labels.as_labels(column).dropna()
        stray = texts.iloc[pd.to_numeric(texts, errors="coerce").isna().argmax()]
        raise ValueError(
            f"A regressor predicts numbers, but the target {column.name!r} has {stray[:40]!r}. If that marks a row "
            "without a value, pass it to --unlabeled."
        )
    if np.isinf(values := numbers.to_numpy(np.float64, na_value=np.nan)).any():
        raise ValueError(f"The target {column.name!r} has an infinite value. Leave a cell empty if it is unknown.")
    return values


def tell_task(task: Task, cases: Cases, y: "np.ndarray", was_chosen: bool) -> None:
    import pandas as pd

    assert cases.targets is not None
    values, names = pd.Series(y.ravel()).dropna(), listed(list(cases.targets))
    if task is Task.regress:
        told = f"Regressing on {names}, from {values.min():g} to {values.max():g}."
    else:
        classes = sorted(values.unique().tolist())
        told = f"Classifying by {names}, into {len(classes):,} class{'es' * (len(classes) > 1)}: {listed(classes)}."
        if classes[0] == -1 and classes[1:] != [1]:
            told += " If -1 marks rows without a label, pass --unlabeled -1."
    other = Task.classify if task is Task.regress else Task.regress
    tell(told + f" --task {other} changes that." * (was_chosen and not isinstance(values.iloc[0], str)))
