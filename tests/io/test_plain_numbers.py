"""The numbers that pandas parses are those that the cells' texts give."""

import numpy as np
import pandas as pd
import pytest

from boltzkit.io import plain_numbers, sheet, threads
from boltzkit.io.data import read_data, write_filled
from boltzkit.io.options import ReadOptions

NAMES = ["whole", "gapped", "real", "label", "day", "code", "late"]
# Each takes the place of a cell below the first rows.
ODD_CELLS = [
    *("", " ", "NA", " NA", "NAN", "-nan", "inf", "1e400", "True", "x", "é", "1_000", "0x1F", "1e", "1d2", "+-1"),
    *(
        "007",
        " 07",
        '"07"',
        "-07",
        "+7",
        "-0",
        "7.0",
        "1e3",
        " 7 ",
        "1.234",
        "0.1234567890123456789",
        "\N{ARABIC-INDIC DIGIT ONE}",
    ),
    *("9007199254740993", "-9223372036854775808", "9223372036854775808", "9" * 30, "9" * 400),
    *('"1,5"', '"1,234"', '"a\nb"', 'a"b', '"a"b', ' "7"', '"open', "1,2", "7\r", "\0", "\ufeff7"),
]
ODD_LINES = [
    "",
    ",,,,,,",
    "NA,,,,,,",
    "1,2",
    "1,2,3,a,2024-01-01,4,5,",
    "1,2,3,a,2024-01-01,4,5,6\n1,2,3,a,2024-01-01,4",
]


def lines(code="{}"):
    reals = np.random.default_rng(0).normal(size=300) * 10.0 ** np.arange(-150, 150)
    return [NAMES] + [
        [str(n), str(n % 7 or ""), str(real), "ab?"[n % 3], f"2024-01-{n % 28 + 1:02}", code.format(n), "5" * (n > 280)]
        for n, real in enumerate(reals)
    ]


@pytest.fixture
def compare(tmp_path, monkeypatch):
    """Asserts that both ways end alike, and gives the columns that pandas parsed."""
    monkeypatch.setattr(plain_numbers, "_PIECE_BYTES", 1)
    monkeypatch.setattr(plain_numbers, "_PIECE_ROWS", 145)
    monkeypatch.setattr(plain_numbers, "_SCANNED_BYTES", 1000)
    monkeypatch.setattr(threads, "_FEWEST_BYTES", 0)
    path, parsed = tmp_path / "table.csv", []

    def recorded(*arguments):
        parsed.append(plain_numbers.read_plain_numbers(*arguments))
        return parsed[-1]

    def read(reader, options):
        monkeypatch.setattr(sheet, "read_plain_numbers", reader)
        try:
            return read_data(path, ReadOptions(**options))
        except ValueError as error:
            return str(error)

    def filled(dataset):
        rows = dataset.rows.ffill() if hasattr(dataset.rows, "ffill") else np.nan_to_num(dataset.rows)
        write_filled(dataset, path, rows, tmp_path / "filled.csv", None)
        return (tmp_path / "filled.csv").read_bytes()

    def compare(rows, end="\n", start="", separator=",", **options):
        path.write_bytes((start + "".join(separator.join(row) + end for row in rows)).encode())
        short, long = read(recorded, options), read(lambda *_: plain_numbers.PlainNumbers({}), options)
        if isinstance(long, str):
            assert short == long
            return []
        assert (type(short.rows), short.notes) == (type(long.rows), long.notes)
        pd.testing.assert_frame_equal(pd.DataFrame(short.rows), pd.DataFrame(long.rows), check_exact=True)
        np.testing.assert_array_equal(short.row_numbers, long.row_numbers)
        assert filled(short) == filled(long)
        return list(parsed[-1].values)

    return compare


def with_commas(rows):
    return [[cell.replace(".", ",") for cell in row] for row in rows]


def test_pandas_parses_the_numbers_of_any_dialect(compare):
    assert compare(lines()) == [0, 1, 2, 5, 6]
    assert compare(lines("{:04}"), end="\r\n", start="\ufeff") == [0, 1, 2, 6]
    assert compare([[f'"{cell}"' for cell in row] for row in lines()]) == [0, 1, 2, 5, 6]
    assert compare([row[:3] for row in lines()[1:]], separator="\t") == [0, 1, 2]
    assert compare(with_commas(lines()), end="\n\n", start="Sales\n", separator=";") == [0, 1, 2, 5, 6]


@pytest.mark.parametrize("cell", ["-9", " -9", "-9.0"])
def test_a_marker_that_is_a_number(cell, compare):
    rows = lines()
    rows[290][:3] = [cell] * 3
    assert compare(rows, missing=["-9"]) == [0, 1, 2, 5, 6]


@pytest.mark.parametrize("separator", ";\t")
@pytest.mark.parametrize("usual", ["1", "1.234", "1,5"])
@pytest.mark.parametrize("late", ["1.5", "1,5", "1,234"])
def test_a_decimal_mark_that_shows_late(usual, late, separator, compare):
    compare([["a", "b", "c"], *[[usual, "1", ""]] * 40, [usual, late, "2"]], separator=separator)
    compare([["a", "b", "c"], *[[usual, "1,234", ""]] * 40, [late, "1", "2"]], separator=separator)


@pytest.mark.parametrize("cell", ODD_CELLS, ids=lambda cell: ascii(cell[:24]))
def test_an_odd_cell_far_down(cell, compare):
    for column in (0, 1, 2, 6):
        rows = lines()
        rows[290][column] = cell
        compare(rows)


@pytest.mark.parametrize("line", ODD_LINES)
def test_an_odd_line_far_down(line, compare):
    compare([*lines(), [line], lines()[-1]])
