"""Excel workbooks. A formula counts as the value that it last had."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import openpyxl
import pandas as pd
from openpyxl.cell import Cell, WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.styles.numbers import BUILTIN_FORMATS

from boltzkit.io.dataset import Dataset
from boltzkit.io.files import check_bytes, check_shape, writing
from boltzkit.io.frames import as_frame, has_names
from boltzkit.io.options import ReadOptions
from boltzkit.io.sheet import Sheet
from boltzkit.io.splitting import split

MAX_ROWS, MAX_COLUMNS = 2**20, 2**14  # Excel's own
# Chinese, Japanese, Korean and Thai Excel name their date formats by number alone, and openpyxl does not know those.
BUILTIN_FORMATS.update(dict.fromkeys([*range(27, 37), *range(50, 59), *range(71, 82)], "yyyy-mm-dd"))


@contextmanager
def _workbook(path: Path, read_only: bool) -> Iterator[Any]:
    with zipfile.ZipFile(path) as archive:
        check_bytes(sum(member.file_size for member in archive.infolist()))
    # openpyxl warns of each decoration that it does not know.
    with path.open("rb") as file, warnings.catch_warnings(action="ignore", category=UserWarning):
        try:
            with closing(openpyxl.load_workbook(file, read_only=read_only, data_only=True)) as workbook:
                yield workbook
        except (KeyError, IndexError, TypeError, ParseError) as error:
            raise ValueError(f"The file is not a workbook, or it is damaged ({error}).") from error


def read_excel(path: Path, options: ReadOptions) -> Dataset:
    with _workbook(path, read_only=True) as workbook:
        worksheets = {worksheet.title: worksheet for worksheet in workbook.worksheets}
        for worksheet in worksheets.values():
            worksheet.reset_dimensions()  # many programs write wrong ones
        used = [title for title, worksheet in worksheets.items() if any(map(any, _rows(worksheet, ".")))]
        if not used:
            raise ValueError("The file has no rows of data.")
        title = options.sheet or (used[0] if len(used) == 1 else None)
        if title is None or title not in used:
            raise ValueError(f"Pass --sheet with one of the sheets that hold data: {', '.join(map(repr, used))}.")
        text = _as_text(_rows(worksheets[title], options.decimal or "."))
    sheet = Sheet(split("", text, ",", drops_padding=False), options)
    return sheet.dataset(partial(_write_filled, path, title, sheet))


def _rows(worksheet: Any, decimal: str) -> Iterator[list[str]]:
    for number, row in enumerate(worksheet.iter_rows(values_only=True)):
        if number == MAX_ROWS:
            raise ValueError(f"Sheet {worksheet.title!r} claims more rows than Excel's limit of {MAX_ROWS:,}.")
        cells = [
            "" if value is None else str(value).replace(".", decimal) if isinstance(value, float) else str(value)
            for value in row
        ]
        while cells and not cells[-1]:  # such cells only have a style
            cells.pop()
        yield cells


def _as_text(rows: Iterator[list[str]]) -> io.StringIO:
    """As CSV, with the empty cells that end a row, which a workbook does not store."""
    kept, width, text = [], 0, io.StringIO(newline="")
    for row in rows:
        kept.append(row)
        check_shape(len(kept), width := max(width, len(row)))
    csv.writer(text).writerows(row + [""] * (width - len(row)) for row in kept)
    text.seek(0)
    return text


def _put(cell: Cell, value: Any) -> Cell:
    if isinstance(value, str):
        cell.value = ILLEGAL_CHARACTERS_RE.sub("\ufffd", value)
        cell.data_type = "s"  # or "=1+1" would become a formula
    elif isinstance(value, pd.Timestamp):
        moment = value.tz_localize(None)  # Excel has no time zones
        cell.value = moment.date() if moment == moment.normalize() else moment.to_pydatetime(warn=False)
    else:
        cell.value = None if pd.isna(value) else value
    return cell


def _write_filled(source: Path, title: str, sheet: Sheet, filled: Any, path: Path) -> None:
    with _workbook(source, read_only=False) as workbook:
        for rows, column, _, values in sheet.filled_cells(filled):
            for row, value in zip(rows.tolist(), values.tolist(), strict=True):
                cell = workbook[title].cell(row + 1, column + 1)
                if isinstance(cell, Cell):  # the hidden part of a merged cell cannot hold a value
                    _put(cell, value)
        _save(workbook, path)


def write_excel(rows: Any, path: Path) -> None:
    if rows.shape[0] >= MAX_ROWS or rows.shape[1] > MAX_COLUMNS:
        raise ValueError(f"A worksheet holds {MAX_ROWS - 1:,} rows and {MAX_COLUMNS:,} columns at most.")
    workbook = openpyxl.Workbook(write_only=True)
    worksheet = workbook.create_sheet()
    if has_names(rows):
        worksheet.append([_put(WriteOnlyCell(worksheet), str(name)) for name in rows.columns])
    for row in as_frame(rows).astype(object).itertuples(index=False, name=None):
        worksheet.append([_put(WriteOnlyCell(worksheet), value) for value in row])
    _save(workbook, path)


def _save(workbook: Any, path: Path) -> None:
    content = io.BytesIO()  # after a failed write, openpyxl would leave its archive open
    workbook.save(content)
    with writing(path) as stream:
        stream.write(content.getbuffer())
