"""What a section of the page is made of. All text in these is plain, and the template escapes it."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

BLUE, ORANGE, GREY = "#1f63b5", "#d9660b", "#6b7280"


@dataclass(frozen=True)
class Picture:
    caption: str
    address: str

    @classmethod
    def of(cls, caption: str, content: bytes, media_type: str = "image/png") -> "Picture":
        return cls(caption, f"data:{media_type};base64,{base64.b64encode(content).decode()}")


@dataclass(frozen=True)
class Bars:
    """Each label's share of the real and of the sampled values. The browser draws these."""

    caption: str
    rows: Sequence[tuple[str, float, float]]

    @property
    def longest(self) -> float:
        return max(max(shares) for _, *shares in self.rows)


@dataclass(frozen=True)
class Table:
    """A float is shown as a bar that is good below 1. The columns of text come first, and are aligned left."""

    header: Sequence[str]
    rows: Sequence[Sequence[str | float]]
    n_text_columns: int = 1


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    pictures: Sequence[Picture | Bars] = ()
    table: Table | None = None
    is_half_width: bool = False
    picture_width: int = 0  # the least, in pixels, of pictures in a grid


def axis_label(text: str, most: int = 24) -> str:
    """Short, and without the control characters that SVG forbids. Long names often differ only at the end."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    n_last = most // 3
    return printable if len(printable) <= most else f"{printable[: most - n_last - 1]}…{printable[-n_last:]}"


def natural_order(label: str) -> tuple[float, str]:
    """9 comes before 10."""
    number = pd.to_numeric(label, errors="coerce")
    return math.inf if math.isnan(number) else number, label
