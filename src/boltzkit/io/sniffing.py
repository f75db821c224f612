"""What a small sample of a table says about its separator and its header."""

import re
from collections import Counter
from collections.abc import Sequence

_QUOTED_CELL = re.compile(r'"(?<![^,;|\s]")(?:[^"]++|"")*+(?:"|\Z)')
_TIME = r"\d\d?:\d\d?(:\d\d?([.,]\d+)?)?"
_DAY = r"\d{1,4}([-/. ])(\d\d?|[a-z]{3,9})\1\d{1,4}"
_NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf(inity)?|nan)", re.IGNORECASE)
_KINDS = [  # of cells, the narrowest first
    re.compile(r"true|false|t|f|yes|no", re.IGNORECASE),
    re.compile(r"[+-]?(0|[1-9]\d{0,18})"),
    re.compile(rf"(?!0\d){_NUMBER.pattern}", re.IGNORECASE),
    _NUMBER,
    re.compile(rf"{_DAY}([ T]{_TIME} ?(Z|UTC|[AP]M|[+-][\d:]+)?)?|{_TIME}", re.IGNORECASE),
]


def sniff_separator(head: str) -> str:
    """The one that splits the most lines alike. Quoted cells say nothing about it."""
    lines = [line for line in _QUOTED_CELL.sub("cell", head).replace("\r", "\n").split("\n") if line.strip()]
    lines = lines[:-1] if len(lines) > 3 else lines  # the sample may end in the middle of a row

    def fit(separator: str) -> tuple[int, int, int]:
        counts = [line.count(separator) for line in lines]
        n_alike, usual = _alike(counts)
        if usual and separator in ";\t":  # commas can be decimal marks, so these win by being in as many lines
            return len(counts) - counts.count(0), 2, usual
        n_alike_unpadded, _ = _alike([line.rstrip(separator).count(separator) for line in lines])
        return max(n_alike, n_alike_unpadded), bool(usual) and separator == "|", usual

    return max([mark for mark in ",;\t|" if mark == "," or mark in head], key=fit) if lines else ","


def _alike(counts: list[int]) -> tuple[int, int]:
    """How many lines have the usual number of separators, and that number. It is taken below any title."""
    usual = Counter(reversed(counts[len(counts) // 2 :])).most_common(1)[0][0]
    return counts.count(usual) if usual else 0, usual


def sniff_header(rows: Sequence[Sequence[str]]) -> bool | None:
    """Whether the first row is unlike the others, or no column can tell. A gap must be an empty string.

    None if it is unlike them only in the form of a number, or like them only in its labels.
    """
    is_like, is_odd, labels_recur = False, False, []
    others = [row for row in rows[1:] if row != rows[0]]  # files that were joined repeat their header
    for position, (first, *below) in enumerate(zip(rows[0], *(others or rows[:1]), strict=True)):
        cells = set(below) - {""}
        kind = next((kind for kind in _KINDS if all(map(kind.fullmatch, cells))), None)
        if kind is None:
            labels_recur.append(first in cells and len(cells) > 1)  # a ticked box may hold its column's name
        elif not first:
            is_like |= position > 0 or len(cells) < len(below)  # pandas and R give no name to their row labels
        elif cells and kind.fullmatch(first):
            is_like = True
        elif _NUMBER.fullmatch(first) and all(map(_NUMBER.fullmatch, cells)):
            is_odd = True
        else:
            return True
    return None if is_odd or (not is_like and 2 * sum(labels_recur) > len(labels_recur)) else not is_like
