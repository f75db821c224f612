"""File names, compression and size limits."""

import bz2
import gzip
import lzma
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from boltzkit.atomic import replacing

STANDARD_STREAM = Path("-")
MAX_BYTES = 2**33  # of an array or a workbook, unpacked. A memory-mapped NPY file may be larger.
MAX_CELLS = 2**30
MAX_COLUMNS = 2**20

_OPENERS: dict[str, Callable[..., Any]] = {
    ".gz": partial(gzip.open, compresslevel=4),  # nearly as small as the default, and much quicker
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
_FORMATS = {".pq": "parquet", ".xlsm": "xlsx"} | {
    f".{name}": name for name in ["parquet", "xlsx", "npy", "npz", "png", "idx"]
}
_FOREIGN = ".xls .xlsb .ods .json .jsonl .zip .zst .tar .h5 .hdf5 .mat .pkl .pickle .feather .jpg .jpeg .safetensors"
_IDX_NAME = re.compile(r"[-.]idx\d-[a-z]+(\.\w+)?$")


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in _OPENERS


def suffix_of(path: Path) -> str:
    """In lower case, and without that of the compression."""
    return (path.with_suffix("") if is_compressed(path) else path).suffix.lower()


def format_of(path: Path) -> str:
    """One of text, parquet, xlsx, npy, npz, idx and png. Text tables go by too many names to list."""
    suffix = suffix_of(path)
    name = "idx" if _IDX_NAME.search(path.name.lower()) else _FORMATS.get(suffix, "text")
    if suffix in _FOREIGN.split():
        raise ValueError(f"{suffix} is not a data format of boltzkit's. Use CSV, Parquet, xlsx, NPY, NPZ or IDX.")
    if is_compressed(path) and name not in ("text", "npy", "idx"):
        raise ValueError(f"A {suffix} file is compressed already, and cannot also be a {path.suffix} file.")
    return name


def separator_for(path: Path) -> str:
    return "\t" if suffix_of(path) in (".tsv", ".tab") else ","


def is_data_name(path: Path) -> bool:
    return is_compressed(path) or suffix_of(path) in (".csv", ".tsv", ".txt", *_FORMATS)


def check_shape(n_rows: int, n_columns: int) -> None:
    if n_rows * n_columns > MAX_CELLS or n_columns > MAX_COLUMNS:
        raise ValueError(
            f"A table of {n_rows:,} rows and {n_columns:,} columns is over the limit of {MAX_CELLS:,} cells and "
            f"{MAX_COLUMNS:,} columns."
        )


def check_bytes(n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise ValueError(f"The file claims to hold {n_bytes:,} bytes, and the limit is {MAX_BYTES / 2**30:g} GiB.")


def _bytes_of(standard_stream: Any) -> IO[bytes]:
    if standard_stream is None:
        raise ValueError("It is closed. Name a file instead.")
    return standard_stream.buffer


@contextmanager
def reading(path: Path) -> Iterator[IO[bytes]]:
    if path == STANDARD_STREAM:
        yield _bytes_of(sys.stdin)
        return
    with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as stream:
        yield stream


@contextmanager
def writing(path: Path) -> Iterator[IO[bytes]]:
    """A file appears whole or not at all."""
    if path == STANDARD_STREAM:
        yield _bytes_of(sys.stdout)
        sys.stdout.buffer.flush()
        return
    with replacing(path) as temporary, _OPENERS.get(path.suffix.lower(), open)(temporary, "wb") as stream:
        yield stream
