"""Reading and writing data in whichever format a file's name says."""

import errno
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from boltzkit.io import images
from boltzkit.io.arrays import as_numbers, write_array
from boltzkit.io.dataset import Dataset
from boltzkit.io.files import STANDARD_STREAM, format_of, writing
from boltzkit.io.options import ReadOptions

# Imported on use: an array needs neither DuckDB nor openpyxl.
_READERS = {
    "text": "text.read_text",
    "parquet": "parquet.read_parquet",
    "xlsx": "excel.read_excel",
    "npy": "arrays.read_npy",
    "npz": "arrays.read_npz",
    "idx": "arrays.read_idx",
}
_TABLE_WRITERS = {"text": "text_writing.write_text", "parquet": "parquet.write_parquet", "xlsx": "excel.write_excel"}


def _function(name: str) -> Any:
    module, function = name.split(".")
    return getattr(import_module(f"boltzkit.io.{module}"), function)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    name = "standard input or output" if path == STANDARD_STREAM else path
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from error
    except (EOFError, OSError, lzma.LZMAError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # a seek to a damaged offset
            raise
        raise ValueError(f"{name}: The file is damaged, cut short or not what its name says ({error}).") from error


def read_data(path: Path, options: ReadOptions | None = None) -> Dataset:
    """Raises ``ValueError``, with the file's name and the cause, where the content is bad or ambiguous."""
    if path != STANDARD_STREAM and (path.is_dir() or not path.exists()):
        path.open("rb").close()  # the system's own errors name the cause best
    with _naming(path):
        if (name := format_of(path)) not in _READERS:
            raise ValueError("Pictures are not read one by one. Put them in an NPY array, one picture to a row.")
        dataset: Dataset = _function(_READERS[name])(path, options or ReadOptions())
        if not dataset.rows.shape[0]:
            raise ValueError("The file has no rows of data.")
    return dataset


def check_format(path: Path, n_rows: int = 0, image_shape: tuple[int, ...] | None = None) -> None:
    """Whether a file of this name can take the result, before that is worked out."""
    with _naming(path):
        name = format_of(path)
        if name == "idx" or path.suffix.lower() == ".xlsm":
            raise ValueError("That format is read, but not written. Use CSV, TSV, Parquet, xlsx, NPY or NPZ.")
        if name == "png" and not images.is_picture(image_shape):
            raise ValueError("Only rows that are pictures can be written as PNG. See --image-shape of boltzkit fit.")
        if name == "png" and n_rows > images.MAX_PICTURES:
            raise ValueError(f"A PNG file takes {images.MAX_PICTURES:,} pictures at most, not {n_rows:,}.")


def write_data(rows: Any, path: Path, image_shape: tuple[int, ...] | None = None) -> None:
    check_format(path, rows.shape[0], image_shape)
    with _naming(path):
        name = format_of(path)
        if hasattr(rows, "toarray"):
            if name == "npz":
                return _write_sparse(rows, path)
            rows = rows.toarray()
        if name in _TABLE_WRITERS:
            _function(_TABLE_WRITERS[name])(rows, path)
        elif name == "png" and image_shape:
            values = as_numbers(rows)
            with writing(path) as stream:
                stream.write(images.png_grid(images.brightness(images.as_pictures(values, image_shape), values)))
        else:
            write_array(rows, path, image_shape)


def _write_sparse(matrix: Any, path: Path) -> None:
    import scipy.sparse

    with writing(path) as stream:
        scipy.sparse.save_npz(stream, matrix)


def write_filled(dataset: Dataset, source: Path, filled: Any, path: Path, image_shape: tuple[int, ...] | None) -> None:
    """``filled`` is ``dataset.rows`` with its gaps filled. In the source's format, all else stays as it was typed."""
    if dataset.write_filled is None or format_of(source) != format_of(path):
        return write_data(filled, path, image_shape)
    with _naming(path):
        dataset.write_filled(filled, path)
