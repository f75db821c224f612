"""Reading optimisation problems: Max-Cut graphs, qbsolv's QUBO files and dimod's COO files."""

import json
import lzma
import math
import re
import zlib
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import dimod
import numpy as np

from boltzkit.io.files import reading

FORMATS = ("gset", "edges", "qubo", "coo")
MAX_VARIABLES = 10_000_000
MAX_BYTES = 2**30  # after decompression

_COMMENTS = {r"#.*": "", r"%.*": "", r"\n[ \t]*[cC]\b.*": "\n"}  # apart, each is found by its first character
_VARTYPE = re.compile(r"#.*?vartype[ \t]*[:=][ \t]*(\w+)", re.IGNORECASE)
_PLAIN = str.maketrans(',;"\N{NO-BREAK SPACE}\N{MINUS SIGN}', "    -")
_LINE_ENDS = dict.fromkeys(map(ord, "\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"), "\n")
_COLUMN_NAMES = re.compile(r"\s*[a-z]\w*\s+[a-z]\w*(\s+(w|weights?|value|bias|cost))?\s*", re.IGNORECASE)
_PIECE = 2**20
_LARGEST_LABEL = 2**53 - 1  # read as float64


class ProblemFile(NamedTuple):
    """A problem as a model to minimise.

    Attributes
    ----------
    bqm : dimod.BinaryQuadraticModel
        Its variables are 0, 1, 2 and so on.
    labels : array of int
        The number that the file gives each variable.
    format : {"gset", "edges", "qubo", "coo"}
    total_weight : float or None
        For Max-Cut, the sum of the edges' weights. A state cuts ``(total_weight - energy) / 2``.
    """

    bqm: dimod.BinaryQuadraticModel
    labels: np.ndarray
    format: str
    total_weight: float | None


class _Lines(NamedTuple):
    """The lines that hold data, from number ``first`` of them on, and the file's whole text."""

    texts: list[str]
    first: int
    source: str
    names_weights: bool = False  # then a row without one has lost it

    def error(self, index: int, complaint: str) -> ValueError:
        numbers = [number for number, row in enumerate(_plain_rows(self.source), 1) if row.strip()]
        number = numbers[self.first + index]
        written = self.source.split("\n", number)[number - 1]
        return ValueError(f"line {number} ({written.strip()[:60]!r}): {complaint}")

    def body(self) -> "_Lines":
        return self._replace(texts=self.texts[1:], first=self.first + 1)


def read_problem(path: str | Path, format: str | None = None, vartype: str | None = None) -> ProblemFile:
    """Read a problem file, which may be compressed as ``.gz``, ``.bz2`` or ``.xz``. The path ``-`` is standard input.

    Parameters
    ----------
    path : str or Path
    format : {"gset", "edges", "qubo", "coo"}, optional
        Max-Cut with a first line ``nodes edges`` and 1-based rows ``i j weight``; such rows alone, with any numbering;
        qbsolv's, with a line ``p qubo ...``; or dimod's rows ``i j bias``. By default the file's header tells.
    vartype : {"spin", "binary"}, optional
        For a COO file that has no ``# vartype=`` line.

    Raises
    ------
    ValueError
        Naming the file, the line and the cause. Files above ``MAX_BYTES`` or ``MAX_VARIABLES`` are refused.
    """
    if format not in (None, *FORMATS):
        raise ValueError(f"the format must be one of {', '.join(FORMATS)}, not {format!r}")
    try:
        return _parse(_text(Path(path)), format, vartype)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _text(path: Path) -> str:
    with reading(path) as stream:
        try:
            content = b"".join(islice(iter(partial(stream.read, _PIECE), b""), MAX_BYTES // _PIECE + 1))
        except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
            raise ValueError(f"cannot be read: {error}") from None
    if len(content) > MAX_BYTES:
        raise ValueError(f"is larger than the limit of {MAX_BYTES:,} bytes")
    text = content.decode(json.detect_encoding(content), errors="replace")  # only comments can be anything but ASCII
    if "\0" in text:
        raise ValueError("is not a text file; a compressed file's name must end in .gz, .bz2 or .xz")
    return text.replace("\r\n", "\n").translate(_LINE_ENDS)


def _plain_rows(text: str) -> list[str]:
    """Each line without its comment, and with spaces between its fields."""
    text = "\n" + text
    for comment, rest in _COMMENTS.items():
        text = re.sub(comment, rest, text)
    return text.translate(_PLAIN).split("\n")[1:]


def _parse(text: str, format: str | None, vartype: str | None) -> ProblemFile:
    lines = _Lines(list(filter(str.strip, _plain_rows(text))), 0, text)
    if lines.texts and _COLUMN_NAMES.fullmatch(lines.texts[0]):
        lines = lines.body()._replace(names_weights=len(lines.texts[0].split()) == 3)
    vartypes = {name.upper() for name in [*_VARTYPE.findall(text), vartype] if name}
    if not lines.texts and not vartypes:
        raise ValueError("holds no data")
    format = format or _format_of(lines, bool(vartypes))
    if format == "coo":
        return _read_coo(lines, vartypes)
    if vartypes - {"BINARY" if format == "qubo" else "SPIN"}:
        raise ValueError(f"the vartype {' or '.join(sorted(vartypes))} does not suit the {format} format")
    if not lines.texts:
        raise ValueError("holds no data")
    return {"gset": _read_gset, "edges": _read_edges, "qubo": _read_qubo}[format](lines)


def _format_of(lines: _Lines, has_vartype: bool) -> str:
    first = lines.texts[0].lower().split() if lines.texts else []
    if first[:1] == ["p"]:
        return "qubo"
    if len(first) == 2:
        return "gset"
    if has_vartype:
        return "coo"
    raise lines.error(
        0,
        "expected a header: 'nodes edges', 'p qubo ...' or '# vartype=SPIN'. For rows 'i j value' without one, "
        "give --format edges for Max-Cut, or --vartype spin or binary for COO",
    )


def _header_counts(lines: _Lines, fields: list[str], count: int, layout: str) -> list[int]:
    if len(fields) != count or not all(field.isdecimal() for field in fields):
        raise lines.error(0, f"expected the header '{layout}'")
    counts = [int(field) for field in fields]
    if counts[0] > MAX_VARIABLES:
        raise lines.error(0, f"{counts[0]:,} variables are more than the limit of {MAX_VARIABLES:,}")
    return counts


def _table(lines: _Lines, lowest: int, highest: int, weights_optional: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of variables, and their values."""
    weights_optional = weights_optional and not lines.names_weights
    width = 2 if weights_optional and all(len(text.split()) == 2 for text in lines.texts) else 3
    try:
        table = np.loadtxt(lines.texts, ndmin=2, comments=None) if lines.texts else np.empty((0, width))
    except ValueError:
        table = np.array([_numbers(text, width) for text in lines.texts])
    malformed = ~np.isfinite(table) | (table.shape[1] != width)
    if malformed.any():
        layout = "'i j'" if width == 2 else "'i j value', with a finite value written like -1.5"
        raise lines.error(int(malformed.any(axis=1).argmax()), f"expected {layout}")
    pairs = np.asfortranarray(table[:, :2])
    outside = (pairs < lowest) | (pairs > highest) | (pairs != np.rint(pairs))
    if outside.any():
        raise lines.error(
            int(outside.any(axis=1).argmax()), f"variables must be whole numbers from {lowest} to {highest}"
        )
    return pairs.astype(np.int64), table[:, 2] if width == 3 else np.ones(len(table))


def _numbers(text: str, width: int) -> list[float]:
    """A row's numbers, or NaNs if it is malformed."""
    try:
        values = [float(field) for field in text.split()]
    except ValueError:
        values = []
    return values if len(values) == width else [math.nan] * width


def _check_row_count(lines: _Lines, promised: int, hint: str = "") -> None:
    if len(lines.texts) - 1 != promised:
        raise lines.error(0, f"the header promises {promised:,} rows, but {len(lines.texts) - 1:,} follow{hint}")


def _read_gset(lines: _Lines) -> ProblemFile:
    n_nodes, n_edges = _header_counts(lines, lines.texts[0].split(), 2, "nodes edges")
    _check_row_count(lines, n_edges, "; for a list of edges without a header, give --format edges")
    pairs, weights = _table(lines.body(), 1, n_nodes, weights_optional=True)
    return _problem("gset", np.arange(1, n_nodes + 1), pairs - 1, weights, "SPIN")


def _read_edges(lines: _Lines) -> ProblemFile:
    pairs, weights = _table(lines, 0, _LARGEST_LABEL, weights_optional=True)
    return _problem("edges", *_renumbered(pairs), weights, "SPIN")


def _read_qubo(lines: _Lines) -> ProblemFile:
    fields = lines.texts[0].lower().split()
    counts = fields[3:] if fields[:2] == ["p", "qubo"] else []
    n_slots, n_nodes, n_couplers = _header_counts(lines, counts, 3, "p qubo topology maxNodes nNodes nCouplers")
    _check_row_count(lines, n_nodes + n_couplers)
    pairs, values = _table(lines.body(), 0, n_slots - 1)
    return _problem("qubo", *_renumbered(pairs), values, "BINARY")


def _read_coo(lines: _Lines, vartypes: set[str]) -> ProblemFile:
    if vartypes not in ({"SPIN"}, {"BINARY"}):
        found = " and ".join(sorted(vartypes)) or "none"
        raise ValueError(f"needs one vartype, SPIN or BINARY, from '# vartype=' or --vartype, but has {found}")
    pairs, values = _table(lines, 0, _LARGEST_LABEL)
    return _problem("coo", *_renumbered(pairs), values, vartypes.pop())


def _renumbered(pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    labels, positions = np.unique(pairs, return_inverse=True)
    if len(labels) > MAX_VARIABLES:
        raise ValueError(f"its {len(labels):,} variables are more than the limit of {MAX_VARIABLES:,}")
    return labels, positions.reshape(-1, 2)


def _problem(format: str, labels: np.ndarray, pairs: np.ndarray, values: np.ndarray, vartype: str) -> ProblemFile:
    """Repeated pairs add up. A variable paired with itself has a linear bias, or in Max-Cut an uncut loop."""
    is_cut, apart = format in ("gset", "edges"), pairs[:, 0] != pairs[:, 1]
    linear = np.zeros(len(labels))
    if not is_cut:
        np.add.at(linear, pairs[~apart, 0], values[~apart])
    low, high, values = np.minimum(*pairs.T)[apart], np.maximum(*pairs.T)[apart], values[apart]
    order = np.argsort(high * len(labels) + low, kind="stable")  # dimod's rows are sorted, and slow in any other order
    bqm = dimod.BinaryQuadraticModel.from_numpy_vectors(linear, (low[order], high[order], values[order]), 0.0, vartype)
    return ProblemFile(bqm, labels, format, float(values.sum()) if is_cut else None)
