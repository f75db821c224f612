"""What a Boltzmann machine learns from: distinct patterns, and their probabilities."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from boltzkit.kernels.cpu.jit import kernel
from boltzkit.models.bit_rows import distinct_rows
from boltzkit.models.pairs import FREE, slices, with_free_units

_FEW_ROWS = 64
_HELD_OUT_SHARE = 0.2
_MOST_CORRELATED_UNITS, _CORRELATION_ROWS = 1024, 8192


@dataclass(frozen=True)
class Patterns:
    """Sorted and merged, so that neither the order of the rows nor how repeats were given can change a model.

    Attributes
    ----------
    cells : int8 array of shape (n_patterns, n_visible)
        0, 1 or ``FREE``.
    probabilities : array of shape (n_patterns,)
    n_rows : float
        The observations behind them.
    n_inputs : int
        The first units, which are always given and never modelled.
    is_drawn : bool
        Whether some cells were drawn at random, in place of values between off and on.
    """

    cells: np.ndarray
    probabilities: np.ndarray
    n_rows: float
    n_inputs: int = 0
    is_drawn: bool = False

    @classmethod
    def of(cls, cells: np.ndarray, weights: np.ndarray, n_rows: float, n_inputs: int, is_drawn: bool) -> "Patterns":
        examples, groups = distinct_rows(cells)
        cells, totals = cells.take(examples, axis=0), np.bincount(groups, weights / weights.max())
        order = _sorting(cells)
        order = order[totals[order] > 0]
        return cls(cells.take(order, axis=0), totals[order] / totals[order].sum(), n_rows, n_inputs, is_drawn)

    @property
    def n_visible(self) -> int:
        return self.cells.shape[1]

    @cached_property
    def is_list(self) -> bool:
        """Whether these are patterns to store rather than a sample: too few to be one, or a table without repeats."""
        is_table = self.n_rows <= len(self.cells) and 2 * len(self.cells) >= 2**self.n_visible
        return not self.is_drawn and (self.n_rows <= max(_FEW_ROWS, self.n_visible) or is_table)

    @cached_property
    def is_complete(self) -> bool:
        """Whether a new row would be one of these patterns. Its chance of not being so is the share seen only once."""
        novelty = self.probabilities[self.probabilities * self.n_rows < 1.5].sum()
        return self.is_list or (len(self.cells) <= max(_FEW_ROWS, self.n_visible) and novelty <= 0.01)

    @cached_property
    def means(self) -> np.ndarray:
        """Of each unit's known cells, pulled a little towards a half."""
        on, known = np.zeros((2, self.n_visible))
        for part in slices(len(self.cells), 1 + 2**20 // self.n_visible):
            # Not by BLAS, whose thread count could change the rounding.
            on += np.einsum("r,ru->u", self.probabilities[part], self.cells[part] == 1)
            known += np.einsum("r,ru->u", self.probabilities[part], self.cells[part] != FREE)
        prior = 1 / max(self.n_rows, 100)
        return (on + prior / 2) / (known + prior)

    @cached_property
    def correlations(self) -> np.ndarray | None:
        """Rough ones, of shape (n_visible, n_visible), unless that is too large.

        A row counts by its squared distance from the mean, as it does in the curvature of the likelihood. In sparse
        data, rare bursts make up most of that.
        """
        if self.n_visible > _MOST_CORRELATED_UNITS:
            return None
        some, means = self.thinned(_CORRELATION_ROWS), self.means
        scaled = some.centred(slice(None), means) * np.sqrt(some.probabilities, dtype=np.float32)[:, None]
        scaled /= np.sqrt(means * (1 - means), dtype=np.float32)
        sizes = np.square(scaled).sum(axis=1) / some.probabilities + 1e-6
        scaled *= np.sqrt(sizes / (sizes @ some.probabilities), dtype=np.float32)[:, None]
        correlations = (scaled.T @ scaled).astype(np.float64)
        np.fill_diagonal(correlations, np.maximum(correlations.diagonal(), 1))
        return correlations

    def centred(self, rows: slice, centres: np.ndarray) -> np.ndarray:
        """In float32, with zero for a gap."""
        values = np.empty(self.cells[rows].shape, np.float32)
        _centre(self.cells[rows], centres.astype(np.float32), values)
        return values

    @cached_property
    def ceiling(self) -> float:
        """No model gives these patterns a higher mean log-likelihood, given their inputs and where their gaps are."""
        groups = distinct_rows(np.hstack([self.cells[:, : self.n_inputs] == 1, self.cells == FREE]))[1]
        return float(self.probabilities @ np.log(self.probabilities / np.bincount(groups, self.probabilities)[groups]))

    def with_hidden(self, n_hidden: int) -> np.ndarray:
        """The cells of a machine's units in the positive phase."""
        return with_free_units(self.cells, self.n_visible + n_hidden)

    def inputs(self) -> "Patterns":
        """The patterns of the negative phase, in which only the inputs are known."""
        examples, groups = distinct_rows(self.cells[:, : self.n_inputs])
        cells = self.cells[examples]
        cells[:, self.n_inputs :] = FREE
        return replace(self, cells=cells, probabilities=np.bincount(groups, self.probabilities))

    def draw(self, count: int) -> np.ndarray:
        """The positions of ``count`` patterns, each as often as its probability demands, give or take one."""
        return self.probabilities.cumsum()[:-1].searchsorted((np.arange(count) + 0.5) / count)

    def thinned(self, most: int) -> "Patterns":
        """At most so many patterns, with about the same distribution."""
        if len(self.cells) <= most:
            return self
        return self._reweighted(np.bincount(self.draw(most), minlength=len(self.cells)) / most, min(self.n_rows, most))

    def split(self, random: np.random.Generator) -> tuple["Patterns", "Patterns"] | None:
        """Rows to train on and rows to hold out, unless either would be none."""
        counts = np.clip(np.rint(self.probabilities * self.n_rows), 1, 2**53).astype(np.int64)
        held = random.binomial(counts, _HELD_OUT_SHARE) / counts
        if not held.any() or (held == 1).all():
            return None
        kept, out = self.probabilities * (1 - held), self.probabilities * held
        return self._reweighted(kept, self.n_rows * kept.sum()), self._reweighted(out, self.n_rows * out.sum())

    def _reweighted(self, masses: np.ndarray, n_rows: float) -> "Patterns":
        return replace(
            self, cells=self.cells[masses > 0], probabilities=masses[masses > 0] / masses.sum(), n_rows=n_rows
        )

    def fingerprint(self) -> str:
        digest = hashlib.sha256(f"{self.cells.shape} {self.n_rows} {self.n_inputs}".encode())
        digest.update(self.cells.tobytes())
        digest.update(self.probabilities.astype(np.float32).tobytes())
        return digest.hexdigest()


def _sorting(cells: np.ndarray) -> np.ndarray:
    """The order of distinct rows: by which cells are on, and then by which are gaps."""
    packed = np.ascontiguousarray(np.packbits(np.hstack([cells == 1, cells == FREE]), axis=1))
    return packed.view(f"S{packed.shape[1]}").ravel().argsort()


@kernel
def _centre(cells: np.ndarray, centres: np.ndarray, values: np.ndarray) -> None:
    for row in range(len(cells)):
        for unit in range(cells.shape[1]):
            values[row, unit] = np.float32(cells[row, unit]) - centres[unit] if cells[row, unit] != FREE else 0
