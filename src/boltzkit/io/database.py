"""The DuckDB session that reads Parquet, and writes Parquet and text."""

import glob
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import numpy as np
import pandas as pd

from boltzkit.io.files import writing
from boltzkit.io.frames import as_frame


@cache
def _database() -> duckdb.DuckDBPyConnection:
    """Starting it takes longer than a small file does. It downloads nothing, and keeps nothing of any file."""
    settings = {"autoinstall_known_extensions": False, "enable_external_file_cache": False, "temp_directory": ""}
    database = duckdb.connect(config=settings)  # type: ignore[arg-type]
    return database.execute("SET GLOBAL TimeZone = 'UTC'")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_database.cache_clear)  # a child would inherit its locks, but not its threads


@contextmanager
def session() -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection for this thread alone. DuckDB's errors leave as ``ValueError``."""
    database = _database()  # held, because a fork in another thread lets go of it
    with database.cursor() as connection:
        connection.execute("SET enable_progress_bar = false")
        try:
            yield connection
        except duckdb.Error as error:
            raise ValueError(str(error).splitlines()[0]) from error
        except RuntimeError as error:
            raise (KeyboardInterrupt() if str(error) == "Query interrupted" else error) from None  # DuckDB's Ctrl-C


def literal(text: object) -> str:
    return "'{}'".format(str(text).replace("'", "''"))


def identifier(name: object) -> str:
    return '"{}"'.format(str(name).replace('"', '""'))


def file_literal(path: Path) -> str:
    """DuckDB takes a file name for a pattern, and a relative one perhaps for a URL."""
    return literal(glob.escape(str(path.resolve())))


def export(connection: duckdb.DuckDBPyConnection, query: str, options: str, path: Path, prefix: bytes = b"") -> None:
    with TemporaryDirectory() as folder:
        scratch = Path(folder, "scratch")
        connection.execute(f"COPY ({query}) TO {literal(scratch)} ({options})")
        with scratch.open("rb") as source, writing(path) as target:
            target.write(prefix)
            shutil.copyfileobj(source, target)


def register(connection: duckdb.DuckDBPyConnection, rows: Any, whole_floats_as_integers: bool = False) -> list[str]:
    """Makes the rows the table ``result``, and returns an SQL expression for each column."""
    frame = as_frame(rows)
    names = [f"c{position}" for position in range(frame.shape[1])]  # SQL's names would ignore case
    connection.register("result", frame.set_axis(names, axis=1))
    expressions = []
    for position, (name, dtype) in enumerate(zip(names, frame.dtypes.tolist(), strict=True)):
        if pd.api.types.is_datetime64_dtype(dtype) and (dates := frame.iloc[:, position]).dt.normalize().equals(dates):
            name = f"{name}::DATE"
        elif whole_floats_as_integers and dtype.kind == "f" and _is_whole(frame.iloc[:, position].array):
            name = f"{name}::BIGINT"
        expressions.append(name)
    return expressions


def _is_whole(column: Any) -> bool:
    parts = (np.asarray(part, np.float64) for part in (column[:64], column))
    return not any(((values > np.floor(values)) | (np.abs(values) >= 2**53)).any() for values in parts)
