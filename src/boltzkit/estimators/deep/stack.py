"""Greedy training: each RBM learns the hidden activity of the one below."""

import math
from collections.abc import Callable, Generator
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.base import clone

from boltzkit.estimators.columns.tables import Streamed, dense_rows
from boltzkit.estimators.common.resumable import Moment
from boltzkit.estimators.deep.slot_inputs import SlotRows
from boltzkit.estimators.restricted.rbm import RBM
from boltzkit.kernels.streams import derive
from boltzkit.sampling.gaps import fill_by_mean_field

DEFAULT_DEPTH = 2
_ROWS_FOR_FEATURES = 3000  # times the square root of the number of rows
_CELLS_AT_ONCE, _FEWEST_ROWS = 2**19, 48


def passes_for_features(n_rows: int) -> int:
    """Fewer than a likelihood needs: these RBMs are only a start."""
    return math.ceil(_ROWS_FOR_FEATURES / math.sqrt(n_rows))


class Activity(Streamed):
    """The hidden means of the top one of some RBMs. They are never held for all rows."""

    def __init__(self, rows: SlotRows, rbms: list[RBM]) -> None:
        self._rows, self._models = rows, [rbm._equilibrium().model for rbm in rbms]
        self._first = [torch.from_numpy(array) for array in rbms[0]._parameter_arrays()]
        self.shape = (len(rows), self._models[-1].n_hidden)

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        """A few rows at a time, because the layers below may be far wider than this one."""
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(len(self._rows)))
        size = max(_CELLS_AT_ONCE // max(model.n_visible for model in self._models), _FEWEST_ROWS)
        parts = [self._of(rows[first : first + size]) for first in range(0, len(rows), size)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _of(self, rows: np.ndarray) -> np.ndarray:
        inputs = self._rows.inputs
        values = inputs.slots(dense_rows(self._rows.table, rows), torch.float32)
        if self._rows.training.has_gaps:
            weights, visible_bias, hidden_bias = self._first
            up = partial(torch.nn.functional.linear, weight=weights, bias=hidden_bias)
            down = partial(torch.nn.functional.linear, weight=weights.T, bias=visible_bias)
            values = fill_by_mean_field(inputs.layer, values, torch.from_numpy(inputs.means), up, down)
        for model in self._models:
            below, values = values, torch.empty(len(values), model.n_hidden, dtype=torch.float32)
            model.hidden_means(below, values)
        return values.numpy()


def train_stack(
    rows: SlotRows,
    sizes: list[int] | None,
    settings: dict[str, Any],
    seed: int,
    seconds_left: Callable[[float], float | None],
    begun: list[RBM],
    keep: Callable[[list[RBM]], None],
    upper: dict[str, Any] | None = None,
) -> Generator[Moment, None, list[RBM]]:
    """Returns the RBMs, lowest first.

    Parameters
    ----------
    sizes
        None is two layers of the size that the first RBM chooses.
    settings, upper
        Of every RBM, and those that differ above the first.
    seconds_left
        Gives a share of the time that the stack has left, or None.
    begun, keep
        At a pause ``keep`` gets the RBMs so far, of which the last is unfinished. They come back as ``begun``.
    """
    depth, rbms = len(sizes) if sizes else DEFAULT_DEPTH, list(begun)
    widths = [rows.width, *(sizes or [rows.width] * depth)]
    for level in range(depth):
        settings = settings | (upper or {}) if level else settings
        if level == len(rbms):
            costs = np.multiply(widths[level:-1], widths[level + 1 :], dtype=float)
            rbm = RBM(visible_units="bernoulli") if level else clone(rows.template)
            size = sizes[level] if sizes else len(rbms[0].components_) if level else "auto"
            limits = {"max_time": seconds_left(0.9 * float(costs[0] / costs.sum())), "n_components": size}
            rbms.append(rbm.set_params(**settings, **limits, random_state=derive(seed, level) % 2**32))
        elif rbms[level]._paused is None:
            continue
        rbm = rbms[level].set_params(**settings)
        if level:
            data = rbm._read(Activity(rows, rbms[:level]), rows.training._weights, reset=True)
        else:
            data = rows.training, rows.learned
        for moment in rbm._fitting_rows(*data, rbm._paused):
            pause = partial(_pause, moment, keep, list(rbms))
            yield Moment(f"Layer {level + 1} of {depth}: {moment.stage.lower()}", moment.progress, pause)
    return rbms


def _pause(moment: Moment, keep: Callable[[list[RBM]], None], rbms: list[RBM]) -> None:
    moment.pause()
    keep(rbms)
