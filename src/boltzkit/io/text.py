"""CSV and its kin."""

import codecs
import io
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np

from boltzkit.io.dataset import Dataset
from boltzkit.io.files import STANDARD_STREAM, reading, separator_for, suffix_of, writing
from boltzkit.io.options import ReadOptions
from boltzkit.io.sheet import Sheet
from boltzkit.io.sniffing import sniff_separator
from boltzkit.io.splitting import read_lines, split, with_separator

_SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 2**17
_BYTE_ORDER_MARK = "\ufeff"


@dataclass(frozen=True)
class _Dialect:
    separator: str
    line_end: str = "\n"
    encoding: str = "utf-8"
    prefix: str = ""


def read_text(path: Path, options: ReadOptions) -> Dataset:
    encoding = options.encoding or "utf-8"
    with reading(path) as stream:
        text = io.TextIOWrapper(stream, encoding, newline="")
        try:
            sheet, dialect = _read_sheet(text, options, 0 if path == STANDARD_STREAM else path.stat().st_size)
        except UnicodeError as error:
            raise ValueError(
                f"The file is not {encoding} text. If it is a table, pass --encoding, such as cp1252 or utf-16; any "
                "other format needs its usual suffix."
            ) from error
        finally:
            text.detach()
    return sheet.dataset(partial(_write_filled, sheet, dialect, suffix_of(path)))


def _read_sheet(text: IO[str], options: ReadOptions, n_bytes: int) -> tuple[Sheet, _Dialect]:
    head: list[str] = []
    size, skipped = 0, options.skip_rows or 0
    while len(head) - skipped < (_SAMPLE_LINES if size < _SAMPLE_CHARACTERS else 10) and (line := read_lines(text)):
        head.append(line)
        size += len(line)
    prefix = _BYTE_ORDER_MARK if head and head[0].startswith(_BYTE_ORDER_MARK) else ""
    head[:1] = [line.removeprefix(prefix) for line in head[:1]]
    sample = "".join(head[skipped:])
    separator = options.separator or sniff_separator(sample)
    # Padding is part of a cell, to be written back; but a quote after it only counts if it is dropped.
    drops_padding = separator == " " or f'{separator} "' in sample
    grid = split("".join(head), text, separator, drops_padding, n_bytes)
    sheet = Sheet(grid, options, usual_decimal=None if separator == ";" else ".")
    line_end = "\r\n" if head and head[0].endswith("\r\n") else "\n"
    return sheet, _Dialect(separator, line_end, options.encoding or "utf-8", prefix)


def _write_filled(sheet: Sheet, dialect: _Dialect, source_suffix: str, filled: Any, path: Path) -> None:
    if path != STANDARD_STREAM and suffix_of(path) != source_suffix:
        dialect = replace(dialect, separator=separator_for(path))
    grid, changes = sheet.grid, [(np.zeros(0, int), np.zeros(0, int), np.zeros(0, object))]
    for rows, column, spelling, values in sheet.filled_cells(filled):
        positions, distinct = values.factorize()
        cells = np.array([_cell(spelling.spell(value), grid.separator) for value in distinct.tolist()], object)
        changes.append((rows, np.full(len(rows), column), cells[positions]))
    blocks = grid.with_cells(*map(np.concatenate, zip(*changes, strict=True)))
    if dialect.separator != grid.separator:
        blocks = with_separator(blocks, grid.separator, grid.drops_padding, dialect.separator, dialect.line_end)
    with writing(path) as stream:
        stream.writelines(codecs.iterencode(chain([dialect.prefix], blocks), dialect.encoding))


def _cell(text: str, separator: str) -> bytes:
    needs_quotes = separator in text or '"' in text or "\n" in text or "\r" in text
    return ('"{}"'.format(text.replace('"', '""')) if needs_quotes else text).encode()
