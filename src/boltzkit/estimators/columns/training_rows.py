"""A user's table as the rows that training reads. A large table is never copied or converted whole."""

import hashlib
from collections.abc import Callable
from copy import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from boltzkit.estimators.columns.encoding import Encoding, Summary
from boltzkit.estimators.columns.mixed_encoding import MixedEncoding
from boltzkit.estimators.columns.tables import blocks, dense_rows
from boltzkit.kernels.cpu.rows import shuffle
from boltzkit.models.mixture import smoothed_means

_MOST_ROWS_TO_SORT = 256
_MOST_KEPT_SLOTS = 2**24
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def check_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = np.array(sample_weight, np.float64)
    weights = np.full(n_rows, weights) if weights.ndim == 0 else weights
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but there are {n_rows} rows.")
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        raise ValueError(
            f"sample_weight must be finite and not negative, but row {bad.argmax()} has {weights[bad][0]}."
        )
    if weights.max() > 1e100:
        weights *= 1e100 / weights.max()  # so that sums stay finite
    if not weights.any():
        raise ValueError("Every sample weight is zero; at least one must be a non-zero number.")
    return weights


class TrainingRows:
    """Weights act through how often a row is shown. Whole-number weights are counts, the same as repeated rows."""

    is_fixed = True  # a row reads the same every time, so a GPU may keep a copy

    def __init__(
        self, table: Any, weights: np.ndarray | None, summary: Summary, encoding: Encoding | MixedEncoding
    ) -> None:
        self._table, self._encoding, self.layer = table, encoding, encoding.layer
        self.has_gaps = summary.has_gaps
        self._slots: np.ndarray | None = None  # the table as training reads it, if that costs little memory
        if isinstance(encoding, Encoding):
            totals, counts = summary.sums
            self._sums = np.stack([counts * encoding.scale(totals / np.where(counts > 0, counts, 1)), counts])
            if (
                isinstance(table, np.ndarray)
                and table.dtype == np.float32
                and encoding.is_identity
                and table.flags.carray
            ):
                self._slots = table
        else:
            self._scan(weights)
        self._order = self._canonical_order() if table.shape[0] <= _MOST_ROWS_TO_SORT else None
        self._weigh(weights)

    def _expand(self, block: np.ndarray) -> np.ndarray:
        return self.layer.expand(torch.from_numpy(self._encoding.encode(block, np.float32))).numpy()

    def _scan(self, weights: np.ndarray | None) -> None:
        is_small, kept = self._table.shape[0] * self.layer.n_slots <= _MOST_KEPT_SLOTS, []
        self._sums, self.has_gaps = np.zeros((2, self.layer.n_slots)), False
        for rows, block in blocks(self._table):
            slots = self._expand(block)
            summary = Summary.of(slots, None if weights is None else weights[rows], None)
            self._sums += summary.sums
            self.has_gaps |= summary.has_gaps
            kept += [slots] * is_small
        self._slots = None if not is_small else kept[0] if len(kept) == 1 else np.vstack(kept)

    def _weigh(self, weights: np.ndarray | None) -> None:
        self._weights, self._cumulative, self.takes_turns = weights, None, False
        self.n_places = self._table.shape[0]
        self.n_effective = float(self.n_places)
        if weights is not None:
            self._cumulative = (weights if self._order is None else weights[self._order]).cumsum()
            self.n_places, are_counts = int(np.count_nonzero(weights)), (weights % 1 == 0).all()
            self.n_effective = float(self._cumulative[-1] if are_counts else self.n_places)
            self.n_places = int(min(self.n_effective, max(16 * self.n_places, 10_000)))
            self.takes_turns = not (are_counts and self.n_places == self.n_effective)
        self.prior_share = 1 / max(self.n_effective, 100)
        totals, counts = torch.from_numpy(self._sums)
        seen = counts > 1e-9 * counts.max()
        self.means = smoothed_means(
            self.layer, torch.where(seen, totals / counts, 0), seen * 1.0, self.prior_share
        ).numpy()

    def without(self, rows: np.ndarray) -> "TrainingRows":
        """With means that owe nothing to these rows. If there are weights, theirs become zero."""
        other, weights = copy(self), None if self._weights is None else self._weights.copy()
        other._sums = self._sums.copy()
        for part in np.array_split(rows, len(rows) * self.layer.n_slots // _MOST_KEPT_SLOTS * 16 + 1):
            slots = self._expand(dense_rows(self._table, part))
            other._sums -= Summary.of(slots, None if weights is None else weights[part], None).sums
        if weights is not None:
            weights[rows] = 0
        other._weigh(weights)
        return other

    def split_by_row(self, count: Callable[[int], int], seed: int) -> "tuple[TrainingRows, TrainingRows] | None":
        """Some of the weighted rows, and the others. None if there are no weights, for then a place is a row."""
        if self._weights is None:
            return None
        present = np.flatnonzero(self._weights)
        rows = present[shuffle(np.arange(count(len(present))), len(present), seed)]
        some, weights = copy(self), np.zeros(len(self._weights))
        weights[rows] = self._weights[rows]
        some._weigh(weights)
        return some, self.without(rows)

    def _canonical_order(self) -> np.ndarray:
        """Sorting a small table makes its model independent of the order of its rows."""
        direction = np.sin(np.arange(1, self.layer.n_units + 1) ** 2.0)
        encoded = (np.nan_to_num(self._encoding.encode(block, np.float64), nan=2) for _, block in blocks(self._table))
        return np.argsort(np.concatenate([np.einsum("ij,j->i", block, direction) for block in encoded]), kind="stable")

    def locate(self, places: np.ndarray, passes: np.ndarray) -> np.ndarray:
        if self._cumulative is not None:
            points = (places + (0.5 + passes * _GOLDEN_RATIO) % 1) * (self._cumulative[-1] / self.n_places)
            places = np.searchsorted(self._cumulative[:-1], points, side="right")
        return places if self._order is None else self._order[places]

    def present(self) -> np.ndarray | None:
        return None if self._weights is None else np.flatnonzero(self._weights)

    def read(self, rows: np.ndarray) -> tuple[Tensor, Tensor | None]:
        if self._slots is not None:
            return torch.from_numpy(self._slots), torch.from_numpy(rows)
        return torch.from_numpy(self._expand(dense_rows(self._table, rows))), None

    def mean_log_volume(self, rows: np.ndarray) -> float:
        if isinstance(self._encoding, Encoding):
            return 0.0
        return float(np.mean(self._encoding.log_volumes(dense_rows(self._table, rows))))

    def fingerprint(self) -> str:
        """A hash of the column means, the weights and rows from all over the table: quick, whatever its size."""
        n_rows, n_columns = self._table.shape
        rows = np.linspace(0, n_rows - 1, min(n_rows, max(2**20 // n_columns, 2))).astype(np.int64)
        digest = hashlib.sha256(str(self._table.shape).encode())
        cells = np.nan_to_num(self._encoding.encode(dense_rows(self._table, rows), np.float64), nan=2)
        for part in (cells, self.means, np.zeros(0) if self._cumulative is None else self._cumulative):
            digest.update(part.astype(np.float32).tobytes())
        return digest.hexdigest()
