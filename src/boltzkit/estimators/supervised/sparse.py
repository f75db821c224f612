"""Standardised rows of a CSR matrix, from its stored cells alone: each is the row of all zeros plus a few changes."""

from typing import Any

import numpy as np
import scipy.sparse
from torch import nn

from boltzkit.estimators.columns.tables import stored_cells
from boltzkit.kernels.cpu.jit import kernel
from boltzkit.nets.standardiser import LIMIT, Standardiser


def split_sparse(module: Standardiser, table: Any) -> tuple[Any, np.ndarray]:
    """The float32 inputs as the sum of a sparse matrix and of the row that stands for all zeros."""
    table = table if len(module.numeric) == table.shape[1] else table[:, module.numeric.numpy()]
    centres, gains, (values, columns) = module.centres.numpy(), module.gains.numpy(), stored_cells(table)
    zero_row, changes = (-centres * gains).clip(-LIMIT, LIMIT).astype("f4").astype("f8"), np.empty(len(values))
    _find_changes(values, columns, centres, gains, zero_row, changes)
    return scipy.sparse.csr_array((changes, columns, table.indptr), table.shape), zero_row


@kernel
def _find_changes(
    values: np.ndarray,
    columns: np.ndarray,
    centres: np.ndarray,
    gains: np.ndarray,
    zero_row: np.ndarray,
    changes: np.ndarray,
) -> None:
    for cell in range(len(values)):
        column = np.uint64(columns[cell])
        value = (values[cell] - centres[column]) * gains[column]
        changes[cell] = np.float32(min(max(value, -LIMIT), LIMIT)) - zero_row[column]


class SparseLayer:
    """A network's first layer with the standardiser folded in. It sums in float64, since large terms may cancel."""

    def __init__(self, module: Standardiser, layer: nn.Module, n_columns: int) -> None:
        weights, biases = (part.detach().numpy() for part in layer.parameters())
        numeric, zero_row = module.numeric.numpy(), -module.centres.numpy() * module.gains.numpy()
        self._gains, self._weights = np.zeros(n_columns), np.zeros((n_columns, len(biases)), np.float32)
        self._gains[numeric], self._weights[numeric] = module.gains.numpy(), weights.T[: len(numeric)]
        self._resting = biases + np.einsum("ij,j->i", weights[:, : len(numeric)], zero_row)
        self._room = LIMIT - abs(zero_row).max(initial=0)

    def fields(self, table: Any, rows: slice, dtype: str) -> np.ndarray | None:
        """None if these rows hold a gap, or a number so far out that standardising would clip it."""
        starts = table.indptr[rows.start : rows.stop + 1]
        fields, cells = np.empty((len(starts) - 1, len(self._resting)), dtype), slice(starts[0], starts[-1])
        arguments = *stored_cells(table, cells), starts - starts[0], self._gains, self._weights, self._resting
        return fields if self._room > 0 and _multiply(*arguments, self._room, fields) else None


@kernel
def _multiply(
    values: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    gains: np.ndarray,
    weights: np.ndarray,
    resting: np.ndarray,
    room: float,
    fields: np.ndarray,
) -> bool:
    totals, fits = np.empty(len(resting)), True
    for row in range(len(fields)):
        for unit in range(len(totals)):
            totals[unit] = resting[unit]
        last = starts[row + 1] - 1
        for cell in range(starts[row], last + 1, 4):  # four cells share each load and store of the totals
            at = (
                np.uint64(cell),
                np.uint64(min(cell + 1, last)),
                np.uint64(min(cell + 2, last)),
                np.uint64(min(cell + 3, last)),
            )
            i, j, k, m = (
                np.uint64(columns[at[0]]),
                np.uint64(columns[at[1]]),
                np.uint64(columns[at[2]]),
                np.uint64(columns[at[3]]),
            )
            a, b = values[at[0]] * gains[i], values[at[1]] * gains[j] * (cell + 1 <= last)
            c, d = values[at[2]] * gains[k] * (cell + 2 <= last), values[at[3]] * gains[m] * (cell + 3 <= last)
            fits &= abs(a) + abs(b) + abs(c) + abs(d) <= room
            for unit in range(len(totals)):
                totals[unit] += (
                    a * weights[i, unit] + b * weights[j, unit] + c * weights[k, unit] + d * weights[m, unit]
                )
        for unit in range(len(totals)):
            fields[row, unit] = totals[unit]
    return fits
