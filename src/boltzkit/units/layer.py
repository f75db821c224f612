"""A row of units of any types."""

from collections.abc import Callable, Iterable
from dataclasses import asdict
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor

from boltzkit.kernels.cpu.jit import kernel
from boltzkit.units.base import Unit
from boltzkit.units.bernoulli import BERNOULLI, Bernoulli
from boltzkit.units.categorical import Categorical
from boltzkit.units.gaussian import Gaussian
from boltzkit.units.rectified import Rectified

_LEAST_PRECISION = 0.05  # of a standardised column
_TYPES = {cls.__name__: cls for cls in (Bernoulli, Categorical, Gaussian, Rectified)}
HIDDEN_UNITS = {"bernoulli": BERNOULLI, "spin": BERNOULLI, "gaussian": Gaussian(False), "relu": Rectified(False)}


@kernel
def _expand_rows(table: np.ndarray, places: np.ndarray, cells: np.ndarray, slots: np.ndarray) -> None:
    """A unit's slots are an indicator for each of its levels, if any, and then up to two powers of its value."""
    for row in range(len(cells)):
        for unit in range(len(table)):
            first, n_slots, n_levels, value = table[unit, 1], table[unit, 2], table[unit, 3], cells[row, unit]
            if n_levels and 0 <= value < n_levels:
                slots[row, first + int(value)], value = 1, places[first + int(value)]
            elif n_levels:
                slots[row, first : first + n_levels] = value = np.nan
            for power in range(n_slots - n_levels):
                slots[row, first + n_levels + power] = value * value if power else value


class Layer:
    """Runs of equal units, as (unit, count). It has a unit's methods, on the slots or cells of all side by side."""

    def __init__(self, runs: Iterable[tuple[Unit, int]]) -> None:
        groups = groupby((run for run in runs if run[1]), key=lambda run: run[0])
        self.runs = [(unit, sum(count for _, count in group)) for unit, group in groups]
        self.n_units = sum(count for _, count in self.runs)
        self.n_slots = sum(unit.n_slots * count for unit, count in self.runs)
        self.is_binary = all(unit == BERNOULLI for unit, _ in self.runs)

    @classmethod
    def binary(cls, n_units: int) -> "Layer":
        return cls([(BERNOULLI, n_units)])

    def describe(self) -> list[list[Any]]:
        """As JSON values, for ``from_description``."""
        return [[type(unit).__name__, asdict(unit), count] for unit, count in self.runs]

    @classmethod
    def from_description(cls, runs: list[list[Any]]) -> "Layer":
        return cls((_TYPES[name](**settings), count) for name, settings, count in runs)

    @property
    def units(self) -> list[Unit]:
        return [unit for unit, count in self.runs for _ in range(count)]

    def _per_unit(self, value: Callable[[Unit], float]) -> np.ndarray:
        return np.repeat([value(unit) for unit, _ in self.runs], [count for _, count in self.runs])

    def _per_slot(self, values: Callable[[Unit], Any]) -> np.ndarray:
        return np.concatenate([np.tile(values(unit), count) for unit, count in self.runs])

    @cached_property
    def starts(self) -> np.ndarray:
        """Each unit's first slot, and then the end."""
        return np.r_[0, self._per_unit(lambda unit: unit.n_slots).cumsum()].astype(np.int64)

    @cached_property
    def n_values(self) -> np.ndarray:
        return self._per_unit(lambda unit: unit.n_values).astype(float)

    @cached_property
    def roles(self) -> np.ndarray:
        return self._per_slot(lambda unit: unit.roles)

    @cached_property
    def is_square(self) -> np.ndarray:
        return np.isin(self.roles, ["square", "precision"])

    @cached_property
    def is_unbounded(self) -> np.ndarray:
        """For each slot."""
        return np.isinf(self.n_values).repeat(np.diff(self.starts))

    @cached_property
    def is_bernoulli(self) -> np.ndarray:
        """For each slot."""
        return self._per_slot(lambda unit: [unit == BERNOULLI] * unit.n_slots)

    @cached_property
    def ceilings(self) -> np.ndarray:
        """The highest field of each slot that keeps its unit a distribution."""
        return np.where(self.roles == "precision", -_LEAST_PRECISION / 2, np.inf)

    @cached_property
    def neutral_fields(self) -> Tensor:
        return torch.from_numpy(self._per_slot(lambda unit: unit.neutral_fields)).float()

    @cached_property
    def table(self) -> Tensor:
        """For the kernels: each unit's kind, first slot, number of slots and number of levels."""
        kinds, levels = self._per_unit(lambda unit: unit.kind), self._per_unit(lambda unit: unit.roles.count("level"))
        return torch.from_numpy(np.stack([kinds, self.starts[:-1], np.diff(self.starts), levels], 1).astype(np.int64))

    @cached_property
    def _places(self) -> np.ndarray:
        return self._per_slot(lambda unit: [*getattr(unit, "places", ()), *[0.0] * unit.n_slots][: unit.n_slots])

    @cached_property
    def places(self) -> Tensor:
        """For the kernels: where each level of an ordinal unit lies."""
        return torch.from_numpy(self._places).float()

    def only(self, slots: Tensor) -> "Layer":
        """The units whose slots are true."""
        kept = np.split(slots.cpu().numpy()[self.starts[:-1]], np.cumsum([count for _, count in self.runs])[:-1])
        return Layer((unit, int(part.sum())) for (unit, _), part in zip(self.runs, kept, strict=True))

    def _apply(self, method: str, slots: Tensor | None, cells: Tensor | None = None) -> Tensor:
        results, slot, cell = [], 0, 0
        for unit, count in self.runs:
            parts = [] if slots is None else [slots.narrow(-1, slot, count * unit.n_slots)]
            parts += [] if cells is None else [cells.narrow(-1, cell, count)]
            results.append(getattr(unit, method)(*(part.unflatten(-1, (count, -1)) for part in parts)).flatten(-2))
            slot, cell = slot + count * unit.n_slots, cell + count
        return results[0] if len(results) == 1 else torch.cat(results, -1)

    def expand(self, cells: Tensor) -> Tensor:
        is_plain = cells.is_cpu and not (cells.requires_grad or torch.compiler.is_compiling())
        if self.is_binary or not (is_plain and cells.ndim == 2 and cells.dtype in (torch.float32, torch.float64)):
            return self._apply("expand", None, cells)
        # Torch would take three passes, and leave its threads spinning on the cores that the kernels need next.
        values = np.ascontiguousarray(cells.numpy()).reshape(len(cells), self.n_units)
        slots = np.zeros((len(values), self.n_slots), values.dtype)
        _expand_rows(self.table.numpy(), self._places, values, slots)
        return torch.from_numpy(slots)

    def cells(self, slots: Tensor) -> Tensor:
        return self._apply("cell", slots)

    def log_normalisers(self, fields: Tensor) -> Tensor:
        return self._apply("log_normaliser", fields)

    def mean(self, fields: Tensor) -> Tensor:
        return self._apply("mean", fields)

    def field_for(self, means: Tensor) -> Tensor:
        return self._apply("field_for", means)

    def draw(self, fields: Tensor, uniforms: Tensor) -> Tensor:
        """Slots, from one uniform number for each unit."""
        return self.expand(self._apply("draw", fields, uniforms))
