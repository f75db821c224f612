"""Sums over the values that a row's gaps can take. Where gaps are few, that is quicker and more exact than chains."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.special import softmax
from torch import Tensor

from boltzkit.kernels.cpu.memory import aligned
from boltzkit.kernels.cpu.tasks import share
from boltzkit.kernels.cpu.threads import thread_count
from boltzkit.models.layers import Bipartite, sweep_cost
from boltzkit.models.mixture import Mixture, smoothed_means
from boltzkit.sampling.completion_kernel import (
    LANES,
    LARGEST_FIELD,
    MOST_GAPS,
    STRIDE,
    Tables,
    new_work,
    sum_rows,
)
from boltzkit.units.base import Unit
from boltzkit.units.gaussian import Gaussian

# A Gaussian cell's grid, in widths. An even grid errs by 2 exp(-2 pi^2 / step^2) at most, which is 0.0003.
_STEP, _MARGIN, _MOST_POINTS = 1.5, 4.5, 256
_MANY_GAPS = 12  # with more, a beam fails too often to pay unless most of the row is known
_SECONDS_AT_ONCE = 0.1  # at worst, so that Ctrl-C is seen


class Sums(NamedTuple):
    """A row that is left to the chains has the log mass NaN, and no means."""

    log_masses: np.ndarray  # log p(known cells) + log Z
    visible: np.ndarray
    hidden: np.ndarray

    @classmethod
    def empty(cls, n_rows: int, n_visible: int, n_hidden: int) -> "Sums":
        return cls(np.full(n_rows, np.nan), np.zeros((n_rows, n_visible), np.float32), np.zeros((n_rows, n_hidden)))


def has_gaps(cells: np.ndarray) -> np.ndarray:
    """For each row. ``isnan().any(1)`` takes five times as long on a narrow table."""
    return np.isnan(np.einsum("ij->i", cells))


class Completions:
    """A model with binary hidden units, on the CPU whatever its backend. ``typical`` has some of its visible states."""

    def __init__(self, model: Bipartite, typical: Tensor, seed: int) -> None:
        self._model, self._typical, self._seed = model, typical, seed

    def sum(
        self, cells: np.ndarray, mixture: Callable[[], Mixture], n_sweeps: int, visible: bool, hidden: bool
    ) -> Sums:
        """With the means of these layers' slots. A row gets about the time that ``n_sweeps`` of a chain would take.

        ``mixture`` gives a map of the model's modes, which only a beam needs.
        """
        model, n_rows = self._model, len(cells)
        widths = model.n_visible * visible, model.n_hidden * hidden
        if not (model.hidden.is_binary and n_rows):
            return Sums.empty(n_rows, *widths)
        # The CPU's cost, so that the device has no say in how wide a beam is.
        seconds, cells = n_sweeps * sweep_cost(model.visible, model.hidden), np.require(cells, "f8", ["C", "W", "A"])
        sums = self._search(cells, widths, seconds, np.zeros((0, 0)), np.zeros((n_rows, 0)))
        left = np.flatnonzero(np.isnan(sums.log_masses))
        n_gaps = np.isnan(cells[left]).sum(1)
        left = left[(n_gaps <= _MANY_GAPS) | ((2 * n_gaps < model.visible.n_units) & (n_gaps <= MOST_GAPS))]
        if len(left):
            modes, slots = mixture(), model.visible.expand(torch.from_numpy(cells[left]))
            shares = softmax(modes.log_evidence(slots.to(model.backend.device)).cpu().numpy(), axis=1)
            for whole, part in zip(sums, self._search(cells[left], widths, seconds, modes.means, shares), strict=True):
                whole[left] = part
        return sums

    def _search(
        self, cells: np.ndarray, widths: tuple[int, int], seconds: float, components: np.ndarray, shares: np.ndarray
    ) -> Sums:
        """Without components there are no beams."""
        tables, n_rows, sums = self._tables, len(cells), Sums.empty(len(cells), *widths)
        candidate_seconds = 7e-11 * (self._model.n_hidden + 24)
        budget = seconds / candidate_seconds if len(components) else 0.0
        stride = math.ceil(min(_SECONDS_AT_ONCE / seconds, n_rows / thread_count()))
        firsts = iter(range(0, n_rows, stride))

        def task(_: int) -> Iterator[None]:
            work = new_work(tables)
            for first in firsts:
                parts = (array[first : first + stride] for array in (shares, cells, *sums))
                yield sum_rows(tables, work, budget, self._seed, components, *parts)

        n_candidates = 25 * cells.shape[1] + budget / 4  # roughly, for a row
        share(task, thread_count(), 1e9 * n_rows * n_candidates * candidate_seconds)
        return sums

    @cached_property
    def _tables(self) -> Tables:
        layer, n_hidden = self._model.visible, self._model.n_hidden
        weights, visible_bias, hidden_bias = (part.cpu().double().numpy() for part in self._model.tensors())
        padded = aligned(layer.n_slots + 1, -(-n_hidden // LANES) * LANES)
        padded[-1] = -LARGEST_FIELD / 2  # the padding is never on
        padded[:-1, :n_hidden], padded[-1, :n_hidden] = weights, hidden_bias
        spans = zip(layer.units, map(slice, layer.starts[:-1], layer.starts[1:]), strict=True)
        slots, values, steps = zip(*(_levels(unit, weights[at], visible_bias[at]) for unit, at in spans), strict=True)
        counts = np.array(list(map(len, values)))
        all_slots, all_values = np.vstack(slots) + layer.starts[:-1].repeat(counts)[:, None], np.vstack(values)
        levels = csr_array(
            (all_values.ravel(), all_slots.ravel(), 3 * np.arange(counts.sum() + 1)), (counts.sum(), layer.n_slots)
        )
        fields, factors = levels @ padded[:-1], aligned(counts.sum(), padded.shape[1])
        fields[np.abs(fields) > LARGEST_FIELD] = np.nan
        np.exp(fields, out=factors)
        biases = levels @ visible_bias + np.log(steps).repeat(counts)
        with np.errstate(over="ignore"):
            roots = np.exp(biases / LANES)
        typical = self._typical.cpu().double()
        means = smoothed_means(layer, typical.sum(0), len(typical)).numpy()
        variances = np.square(typical.numpy() - means).sum(0) + 1
        order = np.argsort(-np.add.reduceat(variances * np.square(weights).sum(1), layer.starts[:-1]), kind="stable")
        firsts = np.r_[0, counts.cumsum()]
        of_levels = all_slots, all_values, factors, biases, roots
        return Tables(padded, visible_bias, means, layer.table.numpy(), order, firsts, *of_levels)


def _levels(unit: Unit, weights: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """For each value to sum over, three of the unit's slots and what they hold; and the width that it stands for.

    Given the hidden units, a Gaussian cell has one width and a mean between two bounds. A grid covers all of those.
    """
    if math.isfinite(unit.n_values):
        return *_discrete_levels(unit), 1.0
    points, step = np.zeros(0), 1.0
    if unit == Gaussian() and bias[1] < 0 and not weights[1].any():
        width = (-2 * bias[1]) ** -0.5
        span, middle = width * np.abs(weights[0]).sum() + 2 * _MARGIN, width**2 * (bias[0] + weights[0].sum() / 2)
        n_steps, step = STRIDE * math.ceil(span / _STEP / STRIDE), _STEP * width
        points = middle + step * (np.arange(n_steps + 1) - n_steps / 2) if n_steps < _MOST_POINTS else points
    return np.tile([0, 1, 0], (len(points), 1)), np.stack([points, points**2, 0 * points], 1), step


@lru_cache(maxsize=256)
def _discrete_levels(unit: Unit) -> tuple[np.ndarray, np.ndarray]:
    values = np.pad(unit.expand(torch.arange(unit.n_values, dtype=torch.float64)[:, None]).numpy(), [(0, 0), (0, 2)])
    slots = np.argsort(values == 0, axis=1, kind="stable")[:, :3]
    return np.minimum(slots, unit.n_slots - 1), np.take_along_axis(values, slots, 1)
