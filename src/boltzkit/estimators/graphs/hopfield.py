"""The Hopfield memory."""

from typing import Any, Self

import numpy as np
import torch

from boltzkit.estimators.columns.tables import cell_name
from boltzkit.estimators.columns.training_rows import check_weights
from boltzkit.estimators.graphs.cells import Columns
from boltzkit.estimators.graphs.fitted_graph import FittedGraph
from boltzkit.learning.hebb import agreements
from boltzkit.learning.wiring import Wiring
from boltzkit.models.graph import Graph, Topology
from boltzkit.models.pairs import FREE, Pairs
from boltzkit.sampling.recall import fall_into_gaps
from boltzkit.sampling.sweeper import Sweeper

_MOST_EDGES = 2**26  # a complete graph of 11,585 units


class Hopfield(FittedGraph):
    """A Boltzmann machine at zero temperature that learns by Hebb's rule: w_ij = sum_p x_pi x_pj / n for ±1 patterns.

    It learns in one pass, and holds about ``0.14 * n`` random patterns of ``n`` bits, with a few errors; fewer if they
    are correlated. ``BoltzmannMachine`` holds several times as many. Columns may have any two values, and a value in
    between counts as the nearer one. NaN is a missing cell, which teaches nothing.

    Parameters
    ----------
    edges : sequence of pairs, or square boolean array, optional
        The units to join, by number or column name. By default all pairs.
    random_state : int, RandomState or None
        For ``recall`` with gaps, heat or a random order. Learning is deterministic.
    device, verbose
        As for ``BoltzmannMachine``. Learning is too quick to show progress.

    Attributes
    ----------
    couplings_ : ndarray of shape (n_features, n_features)
    biases_ : ndarray of shape (n_features,)
        w, and zeros, for units of ±1 whatever the data's own values.
    edges_ : ndarray of shape (n_edges, 2)

    Examples
    --------
    >>> import boltzkit as bk
    >>> bk.Hopfield().fit([[1, 1, 1, 0, 0, 0], [1, 0, 1, 0, 1, 0]]).recall([[0, 1, 1, 0, 0, 0]])
    array([[1, 1, 1, 0, 0, 0]])
    """

    def __init__(
        self,
        *,
        edges: Any = None,
        random_state: Any = None,
        device: str | torch.device = "auto",
        verbose: bool | int = 0,
    ) -> None:
        self.edges, self.random_state, self.device, self.verbose = edges, random_state, device, verbose

    @property
    def _is_spin(self) -> bool:
        return True

    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Store the rows of ``X``, each as strongly as its ``sample_weight``."""
        self._check_settings()
        columns, table = Columns.learn(X)
        wiring = Wiring(len(columns), edges=self._read_edges(columns.names, len(columns)), most_edges=_MOST_EDGES)
        return self._store(table, columns, sample_weight, wiring.topology(0), 0.0)

    def partial_fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Store more rows. The first call settles which two values each column has."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X, y, sample_weight)
        return self._store(self._check(X), self._columns, sample_weight, self._graph.topology, self._graph.couplings)

    def _store(self, table: Any, columns: Columns, sample_weight: Any, topology: Topology, known: Any) -> Self:
        weights, n_units = check_weights(sample_weight, table.shape[0]), len(columns)
        cells = columns.nearest_cells(table)
        counts = agreements(Pairs(topology), cells, np.ones(len(cells)) if weights is None else weights)
        self._adopt(Graph(topology, known + counts / n_units, np.zeros(n_units)), columns)
        return self

    def energy(self, X: Any) -> np.ndarray:
        """``-sum_{i<j} w_ij s_i s_j`` of each row, as spins. No cell may be missing."""
        table = self._check(X)
        cells = self._columns.nearest_cells(table)
        for row, column in np.argwhere(cells == FREE)[:1]:
            raise ValueError(f"An energy needs every cell, but {cell_name(row, column, self._columns.names)} is NaN.")
        return self._graph.energies(cells == 1)

    def impute(self, X: Any) -> Any:
        """A copy of ``X`` in which each NaN has fallen to a minimum of the energy, with the other cells clamped."""
        table = self._check(X)
        cells = self._columns.nearest_cells(table)
        gaps = np.nonzero(cells == FREE)
        values = self._columns.values(fall_into_gaps(Sweeper(self._graph, device=self.device), cells))
        return self._columns.fill(X, table, gaps[0], gaps[1], values[gaps])
