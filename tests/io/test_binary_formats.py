"""Arrays, Parquet files, workbooks and pictures."""

import gzip
import io
import multiprocessing
import struct
import zipfile
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image

from boltzkit.io import files
from boltzkit.io.data import read_data, write_data, write_filled
from boltzkit.io.options import ReadOptions

IDX_CODES = {"u1": 0x08, "i1": 0x09, "i2": 0x0B, "i4": 0x0C, "f4": 0x0D, "f8": 0x0E}
PICTURES = np.arange(24, dtype=np.uint8).reshape(4, 2, 3)
seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)


def idx(array):
    header = struct.pack(f">HBB{array.ndim}I", 0, IDX_CODES[array.dtype.str[1:]], array.ndim, *array.shape)
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def saved(save, *arguments, **named):
    content = io.BytesIO()
    save(content, *arguments, **named)
    return content.getvalue()


def npy_header(shape):
    return saved(np.lib.format.write_array_header_1_0, {"descr": "<f8", "fortran_order": False, "shape": shape})


def zipped(file, name, content):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, content)


def workbook(file, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file)


ENCODERS = {
    "a.npy": lambda array: saved(np.save, array),
    "columns.npy": lambda array: saved(np.save, np.asfortranarray(array)),
    "a.npy.gz": lambda array: gzip.compress(saved(np.save, np.asfortranarray(array))),
    "a.npz": lambda array: saved(np.savez_compressed, array),
    "a.idx": idx,
    "a-idx3-ubyte.gz": lambda array: gzip.compress(idx(array)),
}


def read(folder, name, content, **options):
    (folder / name).write_bytes(content)
    return read_data(folder / name, ReadOptions(**options))


@seeded
@given(
    arrays.arrays(st.sampled_from(list(IDX_CODES)), arrays.array_shapes(max_dims=4, max_side=3)),
    st.sampled_from(list(ENCODERS)),
)
def test_any_array_reads_as_rows(tmp_path_factory, array, name):
    dataset = read(tmp_path_factory.mktemp("array"), name, ENCODERS[name](array))
    np.testing.assert_array_equal(dataset.rows, array.reshape(len(array), -1), strict=True)
    assert dataset.image_shape == (array.shape[1:] if array.ndim > 2 else None)


@seeded
@given(st.sampled_from([*ENCODERS, "a.xlsx"]), st.data())
def test_any_damage_is_survived_or_named(tmp_path_factory, name, data):
    content = bytearray(ENCODERS[name](PICTURES) if name in ENCODERS else saved(workbook, a=[[1, 2], [3, 4]]))
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    try:
        outcome = read(tmp_path_factory.mktemp("array"), name, content).rows.ndim == 2
    except ValueError as error:
        outcome = name in str(error)
    assert outcome


def test_an_array_beyond_what_a_header_is_believed(tmp_path, monkeypatch):
    monkeypatch.setattr("boltzkit.io.arrays._BELIEVED_BYTES", 3)
    monkeypatch.setattr("boltzkit.io.arrays._PIECE", 5)
    assert read(tmp_path, "a.npz", saved(np.savez, PICTURES)).rows.tobytes() == PICTURES.tobytes()


def test_npy_is_memory_mapped(tmp_path):
    assert isinstance(read(tmp_path, "a.npy", saved(np.save, PICTURES)).rows, np.memmap)


def test_an_array_of_npz_is_chosen_by_name(tmp_path):
    content = saved(np.savez, labels=np.arange(4), images=PICTURES)
    assert read(tmp_path, "a.npz", content, array="images").image_shape == (2, 3)
    with pytest.raises(ValueError, match=r"--array .*: labels, images"):
        read(tmp_path, "a.npz", content)


def test_sparse_npz_stays_sparse(tmp_path):
    write_data(scipy.sparse.csr_matrix(np.eye(3)), tmp_path / "a.npz")
    np.testing.assert_array_equal(read_data(tmp_path / "a.npz").rows.toarray(), np.eye(3))


BAD_FILES = {
    "huge.idx": (struct.pack(">HBB3I", 0, 8, 3, *[2**32 - 1] * 3), "limit is 8 GiB"),
    "huge.npz": (saved(zipped, "a.npy", npy_header((10**9, 10**9))), "limit is 8 GiB"),
    "huge.npy": (npy_header((10**9, 10**9)), "cut short"),
    "wide.npz": (saved(scipy.sparse.save_npz, scipy.sparse.coo_array((2, 10**12))), "limit is 1,048,576"),
    "short.idx": (idx(PICTURES)[:-1], "claims 24 bytes, but 23 follow"),
    "text.idx": (b"1,2\n", "does not begin as an IDX"),
    "text.npy": (b"1,2\n", "does not begin as an NPY"),
    "objects.npy": (saved(np.save, np.array([{}])), "pickled Python objects"),
    "objects.npz": (saved(np.savez, np.array([{}])), "pickled Python objects"),
    "complex.npy": (saved(np.save, np.ones(2, complex)), "complex128"),
    "empty.npy": (saved(np.save, np.ones((0, 2))), "no rows"),
    "text.parquet": (b"1,2\n" * 9, "magic bytes"),
    "text.xlsx": (b"1,2\n", "not a zip file"),
    "zip.xlsx": (saved(zipped, "a", "b"), "not a workbook"),
    "two.xlsx": (saved(workbook, Notes=[["hello"]], Data=[[1, 2]]), "--sheet .*: 'Notes', 'Data'"),
    "old.xls": (b"", "not a data format"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_bad_files_name_the_cause(name, tmp_path):
    content, cause = BAD_FILES[name]
    with pytest.raises(ValueError, match=f"{name}: .*{cause}"):
        read(tmp_path, name, content)


@pytest.mark.parametrize(("name", "limit"), [("a.parquet", "MAX_CELLS"), ("a.xlsx", "MAX_BYTES")])
def test_tables_over_the_limit_are_refused(name, limit, tmp_path, monkeypatch):
    write_data(np.ones((3, 3)), tmp_path / name)
    monkeypatch.setattr(files, limit, 8)
    with pytest.raises(ValueError, match="limit"):
        read_data(tmp_path / name)


def test_filling_parquet_keeps_types_and_exact_values(tmp_path):
    source, target = tmp_path / "in[1].parquet", tmp_path / "out.parquet"
    rows = "(12345678901234567.89, 1::TINYINT, 'nan'::DOUBLE), (NULL, NULL, 0.1)"
    with duckdb.connect() as connection:
        connection.execute(f"COPY (FROM (VALUES {rows}) t(\"a b\", n, x)) TO '{source}'")
        dataset = read_data(source)
        write_filled(dataset, source, dataset.rows.fillna(2), target, None)
        found = connection.execute(f"SELECT *, typeof(n) FROM '{target}'").fetchall()
    assert found == [(Decimal("12345678901234567.89"), 1, 2.0, "TINYINT"), (Decimal(2), 2, 0.1, "TINYINT")]


def round_trip(path, value):
    write_data(np.full((3, 2), value), path)
    assert (read_data(path).rows == value).all(axis=None)


def test_threads_do_not_see_each_other_s_tables(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(round_trip, [tmp_path / f"{n}.parquet" for n in range(12)], range(12)))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_forked_worker_reads_and_writes(tmp_path):
    round_trip(path := tmp_path / "a.parquet", 1)
    worker = multiprocessing.get_context("fork").Process(target=round_trip, args=(path, 2), daemon=True)
    worker.start()
    worker.join(60)
    assert worker.exitcode == 0
    assert (read_data(path).rows == 2).all(axis=None)


def test_filling_a_workbook_keeps_its_other_cells(tmp_path):
    source, target = tmp_path / "in.xlsx", tmp_path / "out.xlsx"
    rows = [("Sales", None, None), (None, None, None), ("code", "price", "note"), ("007", 1.5, "a"), ("12", "NA", None)]
    workbook(source, Notes=[["hello"]], Data=rows)
    dataset = read_data(source, ReadOptions(sheet="Data"))
    write_filled(dataset, source, dataset.rows.fillna({"price": 2.5, "note": "=1+1"}), target, None)
    book = openpyxl.load_workbook(target)
    assert list(book["Data"].values) == [*rows[:-1], ("12", 2.5, "=1+1")]
    assert (book["Data"]["C5"].data_type, book["Notes"]["A1"].value) == ("s", "hello")


@pytest.mark.parametrize("format_number", [14, 31, 58, 81])  # of Western, Japanese, Chinese and Thai Excel
def test_a_cell_with_a_date_format_is_a_date(format_number, tmp_path):
    book = openpyxl.Workbook()
    for row in [("when", "n"), (45292, 1)]:
        book.active.append(row)
    book.active["A2"].number_format = "mm-dd-yy"
    with zipfile.ZipFile(io.BytesIO(saved(book.save))) as source, zipfile.ZipFile(tmp_path / "a.xlsx", "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b'numFmtId="14"', b'numFmtId="%d"' % format_number))
    assert read_data(tmp_path / "a.xlsx").rows["when"].tolist() == [pd.Timestamp("2024-01-01")]


def test_text_never_becomes_a_formula(tmp_path):
    write_data(pd.DataFrame({"=A2": ["=1+1", "#N/A", "a\x07"]}), tmp_path / "a.xlsx")
    cells = [(cell.value, cell.data_type) for cell in openpyxl.load_workbook(tmp_path / "a.xlsx").active["A"]]
    assert cells == [("=A2", "s"), ("=1+1", "s"), ("#N/A", "s"), ("a\ufffd", "s")]


@pytest.mark.parametrize("channels_first", [False, True])
def test_a_picture_keeps_its_colours_and_orientation(channels_first, tmp_path):
    picture = np.zeros((2, 2, 3))
    picture[0, 1, 0] = picture[1, 0, 2] = 255
    stored = picture.transpose(2, 0, 1) if channels_first else picture
    write_data(stored.reshape(1, -1), tmp_path / "a.png", stored.shape)
    with Image.open(tmp_path / "a.png") as image:
        near, far = image.width // 3, 2 * image.width // 3
        assert (image.getpixel((far, near)), image.getpixel((near, far))) == ((255, 0, 0), (0, 0, 255))


def test_text_does_not_fit_in_an_array(tmp_path):
    with pytest.raises(ValueError, match="'name' does not hold numbers"):
        write_data(pd.DataFrame({"name": ["Ann"]}), tmp_path / "a.npy")
    assert not list(tmp_path.iterdir())
