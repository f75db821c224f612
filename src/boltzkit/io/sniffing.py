"""What a small sample of a table says about its separator and its header."""

import re
from collections import Counter
from collections.abc import Sequence

_QUOTED_CELL = re.compile(r'"(?<![^,;|\s]")(?:[^"]++|"")*+(?:"|\Z)')
_TIME = r"\d\d?:\d\d?(:\d\d?([.,]\d+)?)?"
_KINDS = [  # of cells, the narrowest first
    re.compile(r"true|false|t|f|yes|no", re.IGNORECASE),
    re.compile(r"-?(0|[1-9]\d{0,18})"),
    re.compile(r"(?!0\d)-?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf(inity)?|nan)", re.IGNORECASE),
    re.compile(rf"\d{{1,4}}([-/. ])\d\d?\1\d{{1,4}}([ T]{_TIME} ?(Z|UTC|[AP]M|[+-][\d:]+)?)?|{_TIME}"),
]


def sniff_separator(head: str) -> str:
    """The one that splits the most lines alike. Quoted cells say nothing about it."""
    lines = [line for line in _QUOTED_CELL.sub("cell", head).replace("\r", "\n").split("\n") if line.strip()]
    lines = lines[:-1] if len(lines) > 3 else lines  # the sample may end in the middle of a row

    def fit(separator: str) -> tuple[int, bool, int]:
        counts = [line.count(separator) for line in lines]
        usual = Counter(reversed(counts[len(counts) // 2 :])).most_common(1)[0][0]  # below any title
        if usual and separator in ";\t":  # commas can be decimal marks, so these win by being in as many lines
            return len(counts) - counts.count(0), True, usual
        return counts.count(usual) if usual else 0, False, usual

    return max([mark for mark in ",;\t|" if mark == "," or mark in head], key=fit) if lines else ","


def sniff_header(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first row is unlike the others, or no column can tell. A gap must be an empty string."""
    is_like = False
    for first, *others in zip(*rows, strict=True):
        cells = set(others or [first]) - {""}
        if not cells and first:
            return True
        if kind := next((kind for kind in _KINDS if all(map(kind.fullmatch, cells))), None):
            if first and not kind.fullmatch(first):
                return True
            is_like = True
    return not is_like
