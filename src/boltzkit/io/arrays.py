"""NPY, NPZ and IDX files. Nothing in them is ever unpickled."""

import math
import struct
import zipfile
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from boltzkit.io.dataset import Dataset
from boltzkit.io.files import MAX_COLUMNS, check_bytes, format_of, is_compressed, reading, writing
from boltzkit.io.options import ReadOptions

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_PIECE, _BELIEVED_BYTES = 2**18, 2**28


def read_npy(path: Path, options: ReadOptions) -> Dataset:
    with reading(path) as stream:
        if is_compressed(path):
            return _as_rows(_read_npy(stream))
        return _as_rows(_map_values(path, stream, *_read_header(stream)))


def read_npz(path: Path, options: ReadOptions) -> Dataset:
    with zipfile.ZipFile(path) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
        if options.array is None and {"format", "shape", "data"} <= set(names):
            return _read_sparse(path, archive, names)
        name = options.array or (names[0] if len(names) == 1 else None)
        if name is None or name not in names:
            raise ValueError(f"Pass --array with one of the file's arrays: {', '.join(names) or 'it has none'}.")
        with archive.open(f"{name}.npy") as stream:
            return _as_rows(_read_npy(stream))


def _read_sparse(path: Path, archive: zipfile.ZipFile, names: list[str]) -> Dataset:
    import scipy.sparse

    for name in names:  # SciPy believes their headers
        with archive.open(f"{name}.npy") as stream:
            shape, _, dtype = _read_header(stream, "biufSU")
            check_bytes(n_bytes := math.prod(shape) * dtype.itemsize)
            _check_length(archive.getinfo(f"{name}.npy").file_size - stream.tell(), n_bytes)
    with archive.open("shape.npy") as stream:
        if (sides := _read_npy(stream)).shape != (2,):
            raise ValueError("A sparse array must have two dimensions.")
    n_rows, n_columns = sides.tolist()
    check_bytes(8 * n_rows)
    _check_width(n_columns)
    try:
        matrix = scipy.sparse.load_npz(path)
    except KeyError as error:
        raise ValueError(f"The sparse matrix is incomplete: {error.args[0]}.") from error
    if hasattr(matrix, "check_format"):
        matrix.check_format()  # SciPy's own loops trust the indices
    return Dataset(matrix.tocsr())


def read_idx(path: Path, options: ReadOptions) -> Dataset:
    with reading(path) as stream:
        zeros, code, n_dimensions = struct.unpack(">HBB", stream.read(4).ljust(4, b"\xff"))
        if zeros or code not in _IDX_TYPES:
            raise ValueError("The file does not begin as an IDX file does.")
        shape = tuple(_read_values(stream, (n_dimensions,), np.dtype(">u4")).tolist())
        check_bytes(math.prod(shape) * (dtype := np.dtype(_IDX_TYPES[code])).itemsize)
        is_stream = is_compressed(path) or not path.is_file()
        values = _read_values(stream, shape, dtype) if is_stream else _map_values(path, stream, shape, False, dtype)
    return _as_rows(values.astype(values.dtype.newbyteorder("="), copy=False))


def _read_header(stream: IO[bytes], kinds: str = "biuf") -> tuple[tuple[int, ...], bool, np.dtype]:
    try:
        read = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
        shape, is_fortran, dtype = read(stream)
    except Exception as error:  # the header is parsed as Python source, which fails in many ways
        raise ValueError("The file does not begin as an NPY array does.") from error
    if dtype.kind not in kinds:
        kind = "pickled Python objects, which are never loaded" if dtype.hasobject else f"values of type {dtype}"
        raise ValueError(f"The array must hold numbers, but holds {kind}.")
    if min(shape, default=0) < 0 or math.prod(filter(None, shape)) * dtype.itemsize >= 2**63:
        raise ValueError(f"The array claims the shape {shape}.")
    return shape, is_fortran, dtype


def _read_npy(stream: IO[bytes]) -> np.ndarray:
    shape, is_fortran, dtype = _read_header(stream)
    return _read_values(stream, shape[::-1], dtype).T if is_fortran else _read_values(stream, shape, dtype)


def _read_values(stream: IO[bytes], shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Memory grows with what the file really holds, not with what its header claims."""
    check_bytes(n_bytes := math.prod(shape) * dtype.itemsize)
    content, size = np.empty(min(n_bytes, _BELIEVED_BYTES), np.uint8), 0
    while piece := stream.read(min(n_bytes - size, _PIECE)):
        if size + len(piece) > len(content):
            content.resize(min(2 * (size + len(piece)), n_bytes), refcheck=False)
        content[size : size + len(piece)] = np.frombuffer(piece, np.uint8)
        size += len(piece)
    _check_length(size, n_bytes)
    return content.view(dtype).reshape(shape)


def _map_values(path: Path, stream: IO[bytes], shape: tuple[int, ...], is_fortran: bool, dtype: np.dtype) -> np.ndarray:
    _check_length(path.stat().st_size - stream.tell(), math.prod(shape) * dtype.itemsize)
    return np.memmap(stream, dtype, "r", stream.tell(), shape, "F" if is_fortran else "C")


def _check_length(found: int, claimed: int) -> None:
    if found < claimed:
        raise ValueError(f"The file is cut short: its header claims {claimed:,} bytes, but {found:,} follow.")


def _check_width(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise ValueError(f"A row has {n_columns:,} values, and the limit is {MAX_COLUMNS:,}.")


def _as_rows(array: np.ndarray) -> Dataset:
    if not array.ndim or not array.size:
        raise ValueError(f"The array has the shape {array.shape}, so there are no rows of data.")
    _check_width(array[0].size)
    return Dataset(array.reshape(len(array), -1), image_shape=array.shape[1:] if array.ndim > 2 else None)


def as_numbers(rows: Any) -> np.ndarray:
    if not hasattr(rows, "columns"):
        return rows.toarray() if hasattr(rows, "toarray") else np.asarray(rows)
    for name, dtype in rows.dtypes.items():
        if dtype.kind not in "biuf":
            raise ValueError(f"Column {name!r} does not hold numbers, and nothing else fits in an array or a picture.")
    values = rows.to_numpy()
    return rows.to_numpy(np.float64, na_value=np.nan) if values.dtype == object else values


def write_array(rows: Any, path: Path, image_shape: tuple[int, ...] | None) -> None:
    values = as_numbers(rows)
    values = values.reshape(-1, *image_shape) if image_shape else values
    with writing(path) as stream:
        if format_of(path) == "npz":
            np.savez(stream, data=values)
        else:
            # Given a real file, NumPy writes through C, where a full disk loses its name and a pipe fails.
            np.save(SimpleNamespace(write=stream.write), values, allow_pickle=False)
