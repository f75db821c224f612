"""Treating arrays and DataFrames alike."""

from typing import Any

import numpy as np
import pandas as pd


def stand_in_names(n_columns: int) -> list[str]:
    return [f"column{position}" for position in range(n_columns)]


def has_names(rows: Any) -> bool:
    return isinstance(rows, pd.DataFrame) and list(rows.columns) != stand_in_names(rows.shape[1])


def as_frame(rows: Any) -> pd.DataFrame:
    if isinstance(rows, pd.DataFrame):
        return rows
    return pd.DataFrame(rows, columns=stand_in_names(rows.shape[1]), copy=False)


def count_gaps(rows: Any) -> int:
    return int(np.asarray(pd.isna(rows.data if hasattr(rows, "toarray") else rows)).sum())


def with_gaps_from(rows: Any, filled: Any, places: dict[int, int]) -> Any:
    """``rows`` with columns of ``filled``, each moved to its place. A DataFrame keeps those where nothing changed."""
    if not isinstance(rows, pd.DataFrame):
        return filled.to_numpy() if isinstance(filled, pd.DataFrame) else filled
    filled = as_frame(filled)
    columns = {rows.columns[place]: filled.iloc[:, position] for position, place in places.items()}
    changed = {name: column for name, column in columns.items() if column.count() > rows[name].count()}
    return pd.DataFrame(dict(rows.items()) | changed, copy=False)


def as_labels(column: pd.Series) -> pd.Series:
    """Text, with 3 for 3.0. Gaps stay gaps."""
    codes, values = column.factorize()
    texts = [str(value).removesuffix(".0" * isinstance(value, float)) for value in values.tolist()]
    return pd.Series(np.array([*texts, None], object)[codes], column.index)


def dense_columns(rows: Any, positions: list[int]) -> pd.DataFrame:
    """Some columns of any kind of table, named by their positions."""
    if isinstance(rows, pd.DataFrame):
        return rows.iloc[:, positions].set_axis(positions, axis=1)
    chosen = rows[:, positions]
    return pd.DataFrame(chosen.toarray() if hasattr(chosen, "toarray") else chosen, columns=positions, copy=False)


def cell_text(value: Any) -> str:
    """For people to read."""
    if pd.isna(value):
        return ""
    if isinstance(value, float | np.floating):
        return f"{value:.{6 if abs(float(value)) < 1e5 else 12}g}"
    return str(value).removesuffix(" 00:00:00") if isinstance(value, pd.Timestamp) else str(value)


def take_rows(rows: Any, numbers: np.ndarray) -> Any:
    return rows.iloc[numbers] if isinstance(rows, pd.DataFrame) else rows[numbers]
