"""Between a user's columns and the probabilities that binary units are on."""

from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import scipy.sparse

from boltzkit.estimators.columns.tables import blocks, cell_name, stored_cells
from boltzkit.kernels.cpu.jit import kernel
from boltzkit.kernels.cpu.rows import summarize
from boltzkit.units.bernoulli import BINARY_VALUES
from boltzkit.units.layer import Layer

_FEWEST_PIXELS = 48


def is_plain_sparse(table: Any) -> bool:
    """Whether it is a CSR matrix whose stored cells are all finite, and each stored once."""
    is_csr = scipy.sparse.issparse(table) and table.format == "csr"
    return is_csr and bool(np.isfinite(table.data).all()) and (table.has_canonical_format or _has_no_repeats(table))


def _has_no_repeats(table: Any) -> bool:
    summed = table.copy()
    summed.sum_duplicates()
    return summed.nnz == table.nnz


@dataclass
class Summary:
    """What the rows seen so far show of each column."""

    least: np.ndarray
    most: np.ndarray
    flags: np.ndarray  # has three or more values; has a fraction
    sums: np.ndarray  # weighted: of the known values; of the known cells
    has_gaps: bool = False

    @classmethod
    def of(cls, table: Any, weights: np.ndarray | None, names: Sequence[Any] | None) -> "Summary":
        width = table.shape[1]
        summary = cls(np.full(width, np.inf), np.full(width, -np.inf), np.zeros((2, width), bool), np.zeros((2, width)))
        if weights is None and is_plain_sparse(table):
            return summary._with_sparse(table)
        for rows, block in blocks(table):
            block = np.require(
                block, np.float32 if np.can_cast(block.dtype, np.float32) else np.float64, ["C", "W", "A"]
            )
            shares = np.ones(len(block)) if weights is None else weights[rows]
            summary.has_gaps |= summarize(block, shares, summary.least, summary.most, summary.flags, summary.sums)
            if summary.least.min() == -np.inf or summary.most.max() == np.inf:
                refuse_infinity(block, rows.start, names)
        return summary

    def _with_sparse(self, table: Any) -> "Summary":
        """The same from the stored cells alone."""
        _summarize_stored(*stored_cells(table), self.least, self.most, self.flags, self.sums)
        has_zeros, self.sums[1] = self.sums[1] < table.shape[0], table.shape[0]
        self.flags[0] |= has_zeros & (self.least < self.most) & (self.least != 0) & (self.most != 0)
        self.least[has_zeros & (self.least > 0)] = self.most[has_zeros & (self.most < 0)] = 0
        return self

    @property
    def is_pixels(self) -> bool:
        """Many columns of whole numbers from 0 to at most 255."""
        is_byte = self.least.min() == 0 and 15 <= self.most.max() <= 255 and not self.flags[1].any()
        return bool(is_byte and len(self.least) >= _FEWEST_PIXELS)

    @property
    def suits_bernoulli(self) -> bool:
        """Whether the whole table has two values, or holds probabilities or pixels."""
        ends = np.unique(np.r_[self.least, self.most])
        is_two_valued = np.isfinite(ends).sum() <= 2 and not self.flags[0].any()
        return bool(is_two_valued or self.is_pixels or (self.least.min() >= 0 and self.most.max() <= 1))

    def merged(self, other: "Summary") -> "Summary":
        least, most = np.minimum(self.least, other.least), np.maximum(self.most, other.most)
        flags = self.flags | other.flags
        for end in (self.least, self.most, other.least, other.most):
            flags[0] |= (least < end) & (end < most)
        return Summary(least, most, flags, self.sums + other.sums, self.has_gaps or other.has_gaps)


@kernel
def _summarize_stored(
    values: np.ndarray, columns: np.ndarray, low: np.ndarray, high: np.ndarray, flags: np.ndarray, sums: np.ndarray
) -> None:
    for cell in range(len(values)):
        value, column = values[cell], np.uint64(columns[cell])
        least, most = low[column], high[column]
        flags[0, column] |= (least < most) & (value != least) & (value != most)
        flags[1, column] |= value != np.floor(value)
        low[column], high[column] = min(least, value), max(most, value)
        sums[0, column] += value
        sums[1, column] += 1


def _refuse(bad: np.ndarray, block: np.ndarray, first_row: int, names: Sequence[Any] | None, why: str) -> None:
    row, column = np.argwhere(bad)[0]
    value = "infinity" if np.isinf(block[row, column]) else f"{float(block[row, column]):g}"
    raise ValueError(f"The data has {value} at {cell_name(first_row + row, column, names)}. {why}")


def refuse_infinity(block: np.ndarray, first_row: int, names: Sequence[Any] | None) -> None:
    if (bad := np.isinf(block)).any():
        _refuse(bad, block, first_row, names, "Cells must be finite; NaN marks a missing one.")


@dataclass
class Encoding:
    """Column j runs from ``off[j]``, where its unit is surely off, to ``on[j]``.

    A binary column takes only those two values. Any other is an intensity, like a grey pixel.
    """

    off: np.ndarray
    on: np.ndarray
    binary: np.ndarray
    whole: np.ndarray

    @classmethod
    def choose(cls, summary: Summary, units: str, names: Sequence[Any] | None) -> "Encoding":
        least, most = summary.least, summary.most
        seen, lowest, highest = least <= most, least.min(), most.max()
        if not seen.any():
            raise ValueError("Every cell of the data is missing.")

        def within(low: float, high: float) -> np.ndarray:
            return (least >= low) & (most <= high)

        def only(low: Any, high: Any) -> np.ndarray:
            return ~seen | ~summary.flags[0] & ((least == low) | (least == high)) & ((most == low) | (most == high))

        if units in BINARY_VALUES:
            ends = BINARY_VALUES[units]
            if not within(*ends).all():
                column = int(np.argmin(within(*ends)))
                raise ValueError(
                    f"visible_units={units!r} needs values from {ends[0]:g} to {ends[1]:g}, but column "
                    f"{column if names is None else repr(names[column])} has {least[column]:g} to {most[column]:g}."
                )
            off, on = (np.full(len(least), end) for end in ends)
        elif summary.is_pixels or (lowest < highest and not within(0, 1).all() and only(lowest, highest).all()):
            off, on = np.full(len(least), lowest), np.full(len(least), highest)  # ±1, or 0 to 255
        else:
            off, on = np.where(within(0, 1), 0.0, least), np.where(within(0, 1), 1.0, most)
        return cls(off, on, only(off, on), ~summary.flags[1])

    @staticmethod
    @lru_cache(maxsize=4)
    def identity(n_columns: int) -> "Encoding":
        ones = np.ones(n_columns)
        return Encoding(0 * ones, ones, ones > 0, ones > 0)

    def __reduce__(self) -> tuple[Any, ...]:
        return Encoding, astuple(self)  # without the cached properties

    def state(self) -> dict[str, Any]:
        return asdict(self)

    @cached_property
    def layer(self) -> Layer:
        return Layer.binary(len(self.on))

    @cached_property
    def types(self) -> list[str]:
        return ["binary" if binary else "intensity" for binary in self.binary]

    @property
    def modelled(self) -> slice:
        return slice(None)

    @cached_property
    def is_identity(self) -> bool:
        return not self.off.any() and bool((self.on == 1).all())

    def scale(self, values: np.ndarray) -> np.ndarray:
        """To the range 0 to 1, in float64. Halving first keeps the widest range finite."""
        half_span = self.on / 2 - self.off / 2
        scaled = np.multiply(values, 0.5, dtype=np.float64)
        scaled -= self.off / 2
        scaled /= np.where(half_span > 0, half_span, np.inf)
        return np.clip(scaled, 0, 1, out=scaled)

    def encode(self, block: np.ndarray, dtype: type) -> np.ndarray:
        """Probabilities, with NaN kept, in an array that torch can share. ``block`` must have passed ``check``."""
        return np.require(block if self.is_identity else self.scale(block), dtype, ["C", "W", "A"])

    def check(self, block: np.ndarray, first_row: int, names: Sequence[Any] | None) -> np.ndarray:
        """The block, clipped if need be; or an error where it cannot be on the training data's scale."""
        lowest, highest = np.fmin.reduce(block, axis=None), np.fmax.reduce(block, axis=None)
        if self.off.max() <= lowest and highest <= self.on.min():
            return block
        if np.isinf([lowest, highest]).any():
            refuse_infinity(block, first_row, names)
        if self.binary.all() and (self.off == self.off[0]).all() and (self.on == self.on[0]).all():
            margin = 0.0 if self.off[0] < self.on[0] else np.inf
        else:
            margin = 1.0 if self.is_identity else np.inf  # a scaler fitted on other rows may overshoot a little
        if (bad := (block < self.off - margin) | (block > self.on + margin)).any():
            _refuse(bad, block, first_row, names, f"The model was fitted on {self.off[0]:g} to {self.on[0]:g}.")
        return np.clip(block, 0, 1) if self.is_identity else block

    def decode(self, probabilities: np.ndarray, states: np.ndarray | None = None) -> np.ndarray:
        """Values in the user's units: the means, or, with ``states``, values that the columns can really take."""
        probabilities = probabilities.astype(np.float64)
        if states is not None:
            probabilities = np.where(self.binary, states, probabilities)
        values = np.clip(self.off * (1 - probabilities) + self.on * probabilities, self.off, self.on)
        return values if states is None else np.where(self.whole, values.round(), values)

    # The rest is what ``MixedEncoding`` has too.
    def log_volumes(self, block: np.ndarray) -> np.ndarray | float:
        return 0.0

    def strangeness(self, block: np.ndarray) -> np.ndarray | float:
        return 0.0

    def check_given(self, column: int, value: float) -> str | None:
        off, on = self.off[column], self.on[column]
        if self.binary[column]:
            return None if value in (off, on) else f"its values are {off:g} or {on:g}"
        return None if off <= value <= on else f"its values are from {off:g} to {on:g}"

    def guess(self, means: np.ndarray, wanted: np.ndarray, expected: bool) -> np.ndarray:
        return self.decode(means, None if expected else means > 0.5)

    def draw(self, states: np.ndarray, means: np.ndarray, seed: int) -> np.ndarray:
        return self.decode(means, states)
