"""Between a table of numbers whose columns differ in type and the cells of a layer of mixed units."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch

from boltzkit.estimators.columns.curve import Curve
from boltzkit.estimators.columns.encoding import Encoding, Summary, refuse_infinity
from boltzkit.estimators.columns.levels import FEW_VALUES, Levels
from boltzkit.estimators.columns.tables import dense_rows
from boltzkit.estimators.columns.tally import Grid, Tally
from boltzkit.kernels.cpu.rows import shuffle
from boltzkit.kernels.streams import generator
from boltzkit.units.bernoulli import BINARY_VALUES
from boltzkit.units.layer import Layer

COLUMN_TYPES = ("binary", "categorical", "ordinal", "continuous", "gaussian", "relu", "ignore")
_MOST_ROWS, _MOST_CELLS = 2**17, 2**23  # in the sample that shows the columns' distributions
_FEW_ROWS = 500


def _infer(tally: Tally) -> str:
    if len(tally.values) <= 2:
        return "binary" if len(tally.values) else "ignore"
    is_discrete = len(tally.values) <= min(FEW_VALUES, tally.n_rows / 3)
    return "ordinal" if is_discrete or tally.is_lumpy else "continuous"


@dataclass
class MixedEncoding:
    """A map for each column, or None for one that is ignored."""

    maps: list[Curve | Levels | None]

    @classmethod
    def choose(
        cls, table: Any, weights: np.ndarray | None, summary: Summary, types: list[str], names: Sequence[Any] | None
    ) -> "MixedEncoding":
        """``types`` has one of ``COLUMN_TYPES``, or "auto", for each column."""
        if weights is not None and (weights % 1).any():
            weights = weights / weights[weights > 0].mean()
        n_rows = min(table.shape[0], _MOST_ROWS, max(_MOST_CELLS // table.shape[1], 1000))
        is_whole = n_rows == table.shape[0]
        rows = slice(None) if is_whole else np.sort(shuffle(np.arange(n_rows), table.shape[0], 0))
        sample, maps = dense_rows(table, rows), []
        for column, kind in enumerate(types):
            if kind == "categorical" and not is_whole:  # a category that is not in the sample would be new
                tally = Tally.of(dense_rows(table[:, [column]], slice(None))[:, 0], weights)
            else:
                tally = Tally.of(sample[:, column], None if weights is None else weights[rows])
            ends = {summary.least[column], summary.most[column]} - {*tally.values[:1], *tally.values[-1:]}
            if kind != "categorical" and (unseen := [end for end in ends if np.isfinite(end)]):
                tally = Tally.of(np.r_[tally.values, unseen], np.r_[tally.counts, np.ones(len(unseen))])
            maps.append(_fit_map(tally, kind, column if names is None else repr(names[column])))
        if not any(maps):
            raise ValueError("No column is left to learn from: each is empty, ignored, an identifier or free text.")
        return cls(maps)

    def __reduce__(self) -> tuple[Any, ...]:
        return MixedEncoding.from_state, (self.state(),)  # without the cached properties

    def state(self) -> dict[str, Any]:
        return {"maps": [None if one is None else asdict(one) for one in self.maps]}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "MixedEncoding":
        parts = (part and part | {"grid": Grid(**part["grid"])} for part in state["maps"])
        return cls([part and (Curve if "knots" in part else Levels)(**part) for part in parts])

    @cached_property
    def layer(self) -> Layer:
        return Layer((one.unit, 1) for one in self.maps if one)

    @property
    def types(self) -> list[str]:
        return [one.kind if one else "ignore" for one in self.maps]

    @cached_property
    def modelled(self) -> np.ndarray:
        """The column of each unit."""
        return np.flatnonzero([one is not None for one in self.maps])

    def units(self) -> Iterator[tuple[int, Curve | Levels, slice]]:
        """Each one's column, map and slots."""
        maps, starts = filter(None, self.maps), self.layer.starts
        return zip(self.modelled, maps, map(slice, starts[:-1], starts[1:]), strict=True)

    def slot_names(self, names: list[str], text: Callable[[int, float], str]) -> Iterator[str]:
        """``text`` writes a value of a column."""
        for column, one, slots in self.units():
            spans = (
                [[text(column, end) for end in dict.fromkeys(ends)] for ends in one.spans()]
                if isinstance(one, Levels)
                else []
            )
            levels = [f"{names[column]}={'..'.join(span)}" for span in spans[-(slots.stop - slots.start) :]]
            yield from [*levels, names[column], f"{names[column]}^2"][: slots.stop - slots.start]

    def _each(self, method: str, block: np.ndarray, dtype: type = np.float64) -> np.ndarray:
        results: np.ndarray = np.empty((len(block), self.layer.n_units), dtype)
        for unit, (column, one, _) in enumerate(self.units()):
            values, places = block[:, column].astype(np.float64), slice(None)
            if isinstance(one, Levels) and len(values) > _FEW_ROWS:  # its values repeat
                places, values = pd.factorize(values)
                values = np.append(values, np.nan)
            results[:, unit] = getattr(one, method)(values)[places]
        return results

    def check(self, block: np.ndarray, first_row: int, names: Sequence[Any] | None) -> np.ndarray:
        refuse_infinity(block, first_row, names)
        return block

    def encode(self, block: np.ndarray, dtype: type) -> np.ndarray:
        return self._each("encode", block, dtype)

    def log_volumes(self, block: np.ndarray) -> np.ndarray | float:
        """What a row's log-probability gains from cells to values."""
        total = np.zeros(len(block))
        for column, volumes in zip(self.modelled, self._each("log_volumes", block).T, strict=True):
            total += np.where(np.isnan(block[:, column]), 0, volumes)
        return total

    def strangeness(self, block: np.ndarray) -> np.ndarray | float:
        return self._each("strangeness", block)

    def check_given(self, column: int, value: float) -> str | None:
        """Why a column cannot be held at a value, if so."""
        one = self.maps[column]
        if one is None:
            return "the model ignores that column"
        if not np.isfinite(value) or (one.kind != "ordinal" and one.strangeness(np.array([value]))[0]):
            return "it had no such value in training"
        return None

    def guess(
        self, means: np.ndarray, wanted: np.ndarray, expected: bool, shifts: dict[int, np.ndarray] | None = None
    ) -> np.ndarray:
        """Values from the slots' means, right at least where ``wanted``; NaN in ignored columns."""
        values = np.full(wanted.shape, np.nan)
        for column, one, slots in self.units():
            rows = wanted[:, column]
            shift = shifts[column][rows] if shifts and column in shifts else None
            values[rows, column] = one.guess(means[rows, slots], expected, shift)
        return values

    def draw(self, states: np.ndarray, means: np.ndarray, seed: int) -> np.ndarray:
        """Values from drawn slots, and the means that they were drawn with."""
        values, random = np.full((len(states), len(self.maps)), np.nan), generator(seed)
        cells = self.layer.cells(torch.from_numpy(states).float()).numpy()
        for unit, (column, one, _) in enumerate(self.units()):
            values[:, column] = one.draw(cells[:, unit], random)
        return values


def _fit_map(tally: Tally, kind: str, name: Any) -> Curve | Levels | None:
    kind = _infer(tally) if kind == "auto" or not len(tally.values) else kind
    if kind in BINARY_VALUES:
        if not np.isin(tally.values, BINARY_VALUES[kind]).all():
            raise ValueError(f"Beside columns of other types, column {name} must hold only {BINARY_VALUES[kind]}.")
        kind = "binary"
    if kind == "binary" and len(tally.values) > 2:
        raise ValueError(f"Column {name} cannot be binary: it has {len(tally.values)} different values.")
    if kind == "relu" and tally.values[0] < 0:
        raise ValueError(f"Column {name} cannot have relu units: it has the negative value {tally.values[0]:g}.")
    if kind == "ignore":
        return None
    return (Levels if kind in ("binary", "categorical", "ordinal") else Curve).fit(tally, kind)


def encoding_from_state(state: dict[str, Any]) -> Encoding | MixedEncoding:
    return MixedEncoding.from_state(state) if "maps" in state else Encoding(**state)
