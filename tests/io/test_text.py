"""Text tables as people save them."""

import bz2
import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from boltzkit.io import files, splitting
from boltzkit.io.data import read_data, write_data, write_filled
from boltzkit.io.options import ReadOptions

CLEAN = """\
zip,name,price,sold,paid,count
007,Ann,1.50,2024-01-02,true,12
012,Zoë,,2024-02-13,false,
130,,1234.75,,,-3
007,Dan,0.25,2024-04-05,true,8
"""
TABLE = pd.DataFrame(
    {
        "zip": ["007", "012", "130", "007"],
        "name": ["Ann", "Zoë", np.nan, "Dan"],
        "price": [1.5, np.nan, 1234.75, 0.25],
        "sold": pd.to_datetime(["2024-01-02", "2024-02-13", None, "2024-04-05"]),
        "paid": pd.array([True, False, None, True]),
        "count": pd.array([12, None, -3, 8]),
    }
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAME_TABLE = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "decimal commas under a title": "Sales, by day\n\n" + EUROPEAN,
    "thousands points": EUROPEAN.replace("1234,75", "1.234,75"),
    "thousands commas": CLEAN.replace("1234.75", '"1,234.75"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "blank rows": CLEAN.replace("12\n", "12\n\n   \n,,,,,\n") + "\n,,,,,\n",
    "title": "Sales\nExported,today\n\n" + CLEAN,
    "padded title": "Sales,,,,,\n,,,,,\n" + CLEAN,
    "padded cells": CLEAN.replace(",", " , "),
    "padding before a quote": CLEAN.replace(",Ann", ', "Ann"'),
    "closing separators": CLEAN.replace("\n", ",\n"),
    "NA": CLEAN.replace(",,", ",NA,"),
    "question marks": CLEAN.replace(",,", ", ?,"),
    "day first": CLEAN.replace("2024-01-02", "02.01.2024")
    .replace("2024-02-13", "13.02.2024")
    .replace("2024-04-05", "05.04.2024"),
    "separate accents": CLEAN.replace("ë", "e\u0308"),
}
seeded = settings(max_examples=25, derandomize=True, deadline=None, database=None)


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_data(tmp_path / name, ReadOptions(**options))

    return read


@pytest.mark.parametrize("content", SAME_TABLE.values(), ids=SAME_TABLE)
def test_each_form_gives_the_clean_table(content, read):
    pd.testing.assert_frame_equal(read(content).rows, TABLE)


@pytest.mark.parametrize(
    ("content", "name", "options"),
    [
        (gzip.compress(CLEAN.encode()), "table.CSV.GZ", {}),
        (bz2.compress(CLEAN.encode()), "it's [1]*.data.bz2", {}),
        (CLEAN.encode("utf-16"), "table.txt", {"encoding": "utf-16"}),
        ("a,b,c,d,e,f\n" + CLEAN, "table.csv", {"skip_rows": 1}),
        (CLEAN.replace(",,", ",-,"), "table.csv", {"missing": ["-"]}),
        (CLEAN.replace(",", "§"), "table.csv", {"separator": "§"}),
    ],
    ids=["gzip", "odd name", "encoding", "skipped rows", "missing", "wide separator"],
)
def test_names_and_options(content, name, options, read):
    pd.testing.assert_frame_equal(read(content, name, **options).rows, TABLE)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("1,0\n0,?\n", {}, [[1, 0], [0, np.nan]]),
        ("1,5;2,5\n3,5;4,25\n", {}, [[1.5, 2.5], [3.5, 4.25]]),
        ("1,,0,,\n0,,1,,\n", {}, [[1, np.nan, 0, np.nan, np.nan], [0, np.nan, 1, np.nan, np.nan]]),
        ("1,0\n0,1,\n1,1,,\n0,0,,\n", {}, np.c_[[[1, 0], [0, 1], [1, 1], [0, 0]], np.full((4, 2), np.nan)]),
        ("1|0,5\n2|1,5\n", {}, [[1, 0.5], [2, 1.5]]),
        ("1,,,\n0,1,1,0\n", {}, [[1, np.nan, np.nan, np.nan], [0, 1, 1, 0]]),
        ("1.0e+00  2\n3 4\n", {"separator": " "}, [[1, 2], [3, 4]]),
        ("0,1,2\n5,6,7\n", {"header": False}, [[0, 1, 2], [5, 6, 7]]),
    ],
)
def test_numbers_without_a_header_are_an_array(content, options, expected, read):
    rows = read(content, **options).rows
    assert isinstance(rows, np.ndarray)
    np.testing.assert_array_equal(rows, expected)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("39, Private\n50, State\n", {}, {"column0": [39, 50], "column1": ["Private", "State"]}),
        (
            "land,2020,2021\nA,1.5,2.5\nB,0.5,1\n",
            {"header": True},
            {"land": ["A", "B"], "2020": [1.5, 0.5], "2021": [2.5, 1]},
        ),
        (",a\n0,5\n1,6\n", {}, {"column0": [0, 1], "a": [5, 6]}),
        (",a\n0,x\n1,y\n", {}, {"column0": [0, 1], "a": ["x", "y"]}),
        ("x,+1\ny,-1\nz,+1\n", {}, {"column0": ["x", "y", "z"], "column1": [1, -1, 1]}),
        ("x,007\ny,012\n", {}, {"column0": ["x", "y"], "column1": ["007", "012"]}),
        (
            "x,1 May 2024\ny,2 May 2024\n",
            {"text": ["column1"]},
            {"column0": [*"xy"], "column1": ["1 May 2024", "2 May 2024"]},
        ),
        ("tea,jam\ntea,-\ntea,jam\ntea,-\n", {}, {"tea": ["tea"] * 3, "jam": ["-", "jam", "-"]}),
        ("n,tags\n1,a|b\n2,a|c,\n3,b|c,,\n4,a|b\n", {}, {"n": [1, 2, 3, 4], "tags": ["a|b", "a|c", "b|c", "a|b"]}),
        ("id,n\n9007199254740993,1_0\n2,2_0\n", {}, {"id": [2**53 + 1, 2], "n": ["1_0", "2_0"]}),
        (
            "id,n\n123456789012345678901,1\n2,2\n",
            {"text": ["n"]},
            {"id": ["123456789012345678901", "2"], "n": ["1", "2"]},
        ),
        ("land,n\nNA,1\n#DE,2\n", {"missing": ["?"]}, {"land": ["NA", "#DE"], "n": [1, 2]}),
        ("a;b\n1,234;1\n", {"decimal": ","}, {"a": [1.234], "b": [1]}),
        ("a;b\n1,234;1,5\n", {}, {"a": [1.234], "b": [1.5]}),
        ("a,b\n1.234,1\n", {}, {"a": [1.234], "b": [1]}),
        ("d,n\n01/02/24,1\n", {"date_format": "%d/%m/%y"}, {"d": [pd.Timestamp("2024-02-01")], "n": [1]}),
    ],
)
def test_cells_keep_their_meaning(content, options, expected, read):
    assert read(content, **options).rows.to_dict("list") == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no rows of data"),
        ("a,b\n", "a header, but no rows"),
        (CLEAN + "5,Eve\n", "cells is 2 in row 6, but 6"),
        (CLEAN.replace("Dan", "Dan, Jr"), "cells is 7 in row 5, but 6"),
        (CLEAN.replace("Dan", '"Dan'), "quote is out of place or never closed"),
        (CLEAN.replace("-3", "#DIV/0!"), "'count' holds numbers, but has '#DIV/0!' in row 4"),
        (CLEAN.replace("name", "zip"), "names 2 columns 'zip'"),
        (CLEAN.replace("price", ""), "no name for column 3"),
        (CLEAN.encode("cp1252"), "not utf-8 text.*--encoding"),
        ("0,1,2\n1,0,1\n", "--header or --no-header"),
        ("x,0.5,0.25\n0.5,1,1\n", "--header or --no-header"),
        ("Bob,2.5\nAnn,3\nEve,4\n", "--header or --no-header"),
        ("low,red\nhigh,red\nlow,blue\n", "--header or --no-header"),
        ("1,#DIV/0!,3\n0,0.5,4\n", "--header or --no-header"),
        ("Title\n1,0\n0,1\n", "--skip-rows"),
        ("1 0 1\n0 1 1\n", "--separator"),
        ("a;b\n1,234;1\n", "'1,234' in row 2.*--decimal"),
        ("a;b\n1.234;1\n", "'1.234' in row 2.*--decimal"),
        ("d,n\n01/01/2024,1\n01/02/2024,2\n", "'01/02/2024' in row 3.*--date-format"),
    ],
)
def test_bad_or_ambiguous_files_name_the_cause(content, cause, read):
    with pytest.raises(ValueError, match=f"table.csv: .*{cause}"):
        read(content)


def test_what_is_left_out_or_left_as_text_is_noted(read):
    assert read("Title\nn,mass,k\n1,5 kg,0\n\n2,7 kg,0\n").notes == [
        "Took row 2 for the header, and skipped what is above it.",
        "Blank rows left out: 1.",
        "Column 'mass' is read as text, not as numbers or dates, because it has '5 kg' in row 3.",
    ]
    assert read("n,pay\n" + "1,<=50K\n2,>50K\n" * 10).notes == []


def test_a_late_cell_counts_as_much_as_an_early_one(read, monkeypatch):
    monkeypatch.setattr(splitting, "_BLOCK_CHARACTERS", 2000)
    rows = read("n,word\n" + "".join(f"{n},a\n" for n in range(5000)) + '0.5,"b,c"\n').rows
    assert rows.to_dict("list") == {"n": [*range(5000), 0.5], "word": ["a"] * 5000 + ["b,c"]}


def test_limits(read, monkeypatch):
    monkeypatch.setattr(files, "MAX_CELLS", 20)
    with pytest.raises(ValueError, match="limit of 20 cells"):
        read(CLEAN)
    monkeypatch.setattr(splitting, "MAX_LINE", 10)
    with pytest.raises(ValueError, match="limit of 10 characters"):
        read(CLEAN)


def test_endless_text_is_refused(read, monkeypatch, small_blocks):
    monkeypatch.setattr(splitting, "MAX_LINE", 1000)
    with pytest.raises(ValueError, match=r"never closed in row 2 .*limit of 1,000 bytes"):
        read('a,b\n1,"x\n' + "1,y\n" * 1000)
    monkeypatch.setattr(splitting, "MAX_BYTES", 1000)
    with pytest.raises(ValueError, match="text is longer than the limit"):
        read(gzip.compress(b"a,b\n" + b"1,y\n" * 1000), "table.csv.gz")


def test_standard_input_of_many_blocks(monkeypatch, small_blocks):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"n;x\n" + b"1;2,5\n" * 99)))
    assert read_data(files.STANDARD_STREAM).rows.to_dict("list") == {"n": [1] * 99, "x": [2.5] * 99}


def test_a_closed_standard_stream_is_named(monkeypatch):
    monkeypatch.setattr("sys.stdin", None)
    monkeypatch.setattr("sys.stdout", None)
    for use in (read_data, lambda path: write_data(TABLE, path)):
        with pytest.raises(ValueError, match="standard input or output: It is closed"):
            use(files.STANDARD_STREAM)


def test_a_cut_archive_is_not_a_shorter_table(read):
    with pytest.raises(ValueError, match="cut short"):
        read(gzip.compress(CLEAN.encode())[:-10], "table.csv.gz")


def test_filling_changes_only_the_gaps_and_spells_like_the_file(read, tmp_path):
    lines = ["\ufeffSales", "", "zip;price;sold;paid;note", "007; 1,50 ;31.01.2024;TRUE;NA", ";;;;", "?;;;;x"]
    dataset = read("\r\n".join(lines) + "\r\n")
    filled = dataset.rows.fillna({"zip": "012", "price": 2.25, "sold": pd.Timestamp("2024-03-01"), "paid": False})
    write_filled(dataset, tmp_path / "table.csv", filled, tmp_path / "out.csv", None)
    expected = [*lines[:-1], "012;2,25;01.03.2024;FALSE;x"]
    assert (tmp_path / "out.csv").read_bytes().decode() == "\r\n".join(expected) + "\r\n"


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "out.parquet", "out.xlsx"])
def test_written_tables_read_back(name, tmp_path):
    write_data(TABLE, tmp_path / name)
    pd.testing.assert_frame_equal(read_data(tmp_path / name).rows, TABLE)


words = st.text('ab ,;|"\n\té=', max_size=6).map(lambda middle: f"w{middle}w")
numbers = st.floats(allow_nan=False, allow_infinity=False, width=32).map(lambda x: x / 7)


@seeded
@given(
    st.lists(st.tuples(st.integers(-99, 99), words | st.none(), numbers), min_size=2, max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
)
def test_any_table_is_read_and_copied_exactly(tmp_path_factory, rows, separator, line_end):
    content, folder = io.StringIO(), tmp_path_factory.mktemp("table")
    csv.writer(content, delimiter=separator, lineterminator=line_end).writerows([("n", "word", "x"), *rows])
    (folder / "in.csv").write_bytes(content.getvalue().encode())
    dataset = read_data(folder / "in.csv", ReadOptions(decimal="."))
    found = dataset.rows.astype(object).where(dataset.rows.notna(), None)
    assert list(found.itertuples(index=False, name=None)) == rows
    write_filled(dataset, folder / "in.csv", dataset.rows, folder / "out.csv", None)
    assert (folder / "out.csv").read_bytes() == (folder / "in.csv").read_bytes()


@seeded
@given(st.text('01a,;.\n\r" ?-e/\t', max_size=40))
def test_any_text_is_a_table_or_a_named_error(tmp_path_factory, content):
    path = tmp_path_factory.mktemp("table") / "in.csv"
    path.write_bytes(content.encode())
    try:
        outcome = min(read_data(path).rows.shape) > 0
    except ValueError as error:
        outcome = str(error).startswith(str(path))
    assert outcome


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("boltzkit.io.text._SAMPLE_LINES", 4)
    monkeypatch.setattr(splitting, "_BLOCK_CHARACTERS", 20)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("5,a", "cells is 2 in row 32, but 3"),
        ("5,a,b,c", "cells is 4 in row 32, but 3"),
        ("5,a,b,c\n5,a", "cells is 4 in row 32, but 3"),
        ('5,"a,b\n6,"c",d', "quote is out of place or never closed in row 32"),
        ('5,"a"b,c', "quote is out of place or never closed in row 32"),
        ("5,a\0,b", "not utf-8 text"),
    ],
)
def test_a_bad_row_far_down_is_not_padded_or_passed_over(row, cause, read, small_blocks):
    with pytest.raises(ValueError, match=cause):
        read("n,x,y\n" + "1,a,b\n" * 30 + f"{row}\n" + "1,a,b\n" * 9)


@settings(seeded, max_examples=300)
@given(
    st.lists(st.sampled_from(["a,1\n", '"a,\n""",\r\n', ",\n", *'a, "\n\r']), max_size=12).map("".join),
    st.integers(1, 30),
    st.sampled_from([(",", False), (",", True), (" ", True)]),
)
def test_splitting_in_blocks_agrees_with_the_csv_module(content, block_size, dialect):
    separator, drops_padding = dialect
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(splitting, "_BLOCK_CHARACTERS", block_size)
        try:
            grid = splitting.split("", io.StringIO(content, newline=""), separator, drops_padding)
            found = [grid.cells(np.array([row]), np.arange(n))[0].tolist() for row, n in enumerate(grid.lengths)]
        except ValueError:
            found = None
    try:
        lines = io.StringIO(content, newline="")
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=drops_padding, strict=True)
        expected = [[cell.strip() for cell in row] or [""] for row in rows]
    except csv.Error:
        expected = None
    assert found == expected


def test_long_cells_and_unusual_spaces(read):
    rows = read('n,note\n1,X\n\xa0,\u2003\n2,"\xa0a ""b"" "\n3, X\n'.replace("X", "é" * 99)).rows
    assert rows.to_dict("list") == {"n": [1, 2, 3], "note": ["é" * 99, 'a "b"', "é" * 99]}


def test_cells_with_the_same_hash_stay_apart(read, monkeypatch):
    monkeypatch.setattr("boltzkit.io.grid._MIXER", np.uint64(0))  # only the last eight bytes count
    assert read("n,town\n1,Northern Bay\n2,Southern Bay\n").rows["town"].tolist() == ["Northern Bay", "Southern Bay"]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("out.csv", ['"n","note"', '1,"a\tb"', '2,"x, ""y"""', '3,5" disk']),
        ("out.tsv", ["n\tnote", '1\t"a\tb"', '2\t"x, ""y"""', '3\t"5"" disk"']),
    ],
)
def test_filling_keeps_quotes_unless_the_separator_changes(name, expected, line_end, read, tmp_path):
    dataset = read(line_end.join(['"n","note"', '1,"a\tb"', '2,""', ',5" disk', ""]))
    write_filled(
        dataset, tmp_path / "table.csv", dataset.rows.fillna({"n": 3, "note": 'x, "y"'}), tmp_path / name, None
    )
    assert (tmp_path / name).read_text().splitlines() == expected


@pytest.mark.parametrize("separator", ";\t|")
def test_a_ragged_row_does_not_hide_the_separator(separator, read):
    with pytest.raises(ValueError, match="cells is 1 in row 12, but 2"):
        read(("a,b\n" + "1,2\n" * 10 + "3\n" + "1,2\n" * 10).replace(",", separator))


def test_few_labels_are_not_doubted_in_a_file_of_many_blocks(read, small_blocks):
    assert read("n,pay\n" + "1,<=50K\n2,>50K\n" * 30).notes == []


@pytest.mark.parametrize("header", ["n,Code\n", ""])
def test_a_model_s_text_columns_stay_text(header, read):
    rows = read(header + "1,1.50\n2,7\n", known_text={1: "code", 5: "absent"}).rows
    assert rows.to_numpy().tolist() == [[1, "1.50"], [2, "7"]]


def test_a_spreadsheets_day_counts_get_a_note(read):
    (note,) = read("order_date,updates,date\n45292,45292,3\n45300,45300,4\n").notes
    assert "'order_date' is read as numbers, such as '45292' in row 2" in note
