"""Parquet files."""

from functools import partial
from pathlib import Path
from typing import Any

import duckdb

from boltzkit.io.database import export, file_literal, identifier, register, session
from boltzkit.io.dataset import Dataset
from boltzkit.io.files import check_shape
from boltzkit.io.frames import as_frame
from boltzkit.io.options import ReadOptions


def _source(path: Path) -> str:
    return f"read_parquet({file_literal(path)}, hive_partitioning=false)"


def _types(table: duckdb.DuckDBPyRelation) -> dict[str, str]:
    return dict(zip(table.columns, map(str, table.types), strict=True))


def read_parquet(path: Path, options: ReadOptions) -> Dataset:
    with session() as connection:
        table = connection.sql(f"FROM {_source(path)}")
        for name, kind in _types(table).items():
            if kind.endswith("]") or kind.startswith(("STRUCT", "MAP", "BLOB")):
                raise ValueError(f"Column {name!r} has the type {kind}, but a cell must be a single value.")
        check_shape(*table.shape)
        frame = table.df()
    return Dataset(frame, write_filled=partial(_write_filled, path, frame.dtypes.tolist()))


def _write_filled(source: Path, dtypes: list[Any], filled: Any, path: Path) -> None:
    """Known cells go from file to file, because a DataFrame has no place for exact decimals."""
    with session() as connection:
        columns, news = [], register(connection, filled)
        for position, (name, kind) in enumerate(_types(connection.sql(f"FROM {_source(source)}")).items()):
            old, new = f"source.{identifier(name)}", f"result.{news[position]}"
            is_gap = f"{old} IS NULL" + (f" OR isnan({old})" if kind in ("FLOAT", "DOUBLE") else "")
            # The old type may have no room for the new cells, as when an empty column was stored as integers.
            fits = dtypes[position].kind == filled.iloc[:, position].dtype.kind and kind != '"NULL"'
            cells = f"CASE WHEN {is_gap} THEN {new}::{kind} ELSE {old} END" if fits else new
            columns.append(f"{cells} AS {identifier(name)}")
        query = f"SELECT {', '.join(columns)} FROM {_source(source)} AS source POSITIONAL JOIN result"
        export(connection, query, "FORMAT parquet", path)


def write_parquet(rows: Any, path: Path) -> None:
    frame = as_frame(rows)
    with session() as connection:
        pairs = zip(register(connection, frame), frame.columns, strict=True)
        columns = ", ".join(f"{expression} AS {identifier(name)}" for expression, name in pairs)
        export(connection, f"SELECT {columns} FROM result", "FORMAT parquet", path)
