"""What the estimators made of one graph of binary units have in common once they are fitted."""

import copy
import os
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from boltzkit.estimators.columns.schema import Schema
from boltzkit.estimators.columns.tables import is_frame
from boltzkit.estimators.common.model_file import Storable
from boltzkit.estimators.common.settings import BASIC_CONSTRAINTS, seed_for
from boltzkit.estimators.graphs.cells import Columns
from boltzkit.kernels.devices import device_for
from boltzkit.models.graph import Graph, Topology
from boltzkit.models.pairs import FREE, Pairs, with_free_units
from boltzkit.sampling.annealing import Annealing
from boltzkit.sampling.recall import recall
from boltzkit.sampling.schedules import Cooling, Start
from boltzkit.sampling.sweeper import Acceptance, Order, Sweeper

if TYPE_CHECKING:
    import dimod


class FittedGraph(Storable, BaseEstimator):
    edges: Any
    random_state: Any
    device: Any
    verbose: bool | int
    _graph: Graph
    _columns: Columns
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = BASIC_CONSTRAINTS | {"edges": ["array-like", None]}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_graph")

    @property
    def _is_spin(self) -> bool:
        return self._columns.is_spin

    @property
    def _schema(self) -> Schema:
        return self._columns.schema

    @property
    def _labels(self) -> list[Any] | None:
        """Of the visible units, if they have any."""
        return self._columns.names

    def _coefficients(self) -> tuple[np.ndarray, np.ndarray]:
        """The couplings of the edges, and the biases, for units of ±1 or of 0 and 1 as ``_is_spin`` says."""
        check_is_fitted(self)
        graph = self._graph
        if graph.spin == self._is_spin:
            return graph.couplings, graph.biases
        totals = np.bincount(graph.edges.ravel(), graph.couplings.repeat(2), graph.n_units)
        return graph.couplings / 4, graph.biases / 2 + totals / 4

    @property
    def couplings_(self) -> np.ndarray:
        """The symmetric matrix w, of shape (n_units, n_units). It is made on each use, and cannot be edited."""
        couplings, pairs = self._coefficients()[0], Pairs(self._graph.topology)
        matrix = pairs.matrix(couplings)
        return _read_only(matrix if pairs.is_dense else matrix.toarray())

    @property
    def biases_(self) -> np.ndarray:
        """The vector b, of shape (n_units,)."""
        return _read_only(self._coefficients()[1].copy())

    @property
    def edges_(self) -> np.ndarray:
        """The pairs of units that are joined, of shape (n_edges, 2), sorted and with the lower unit first."""
        check_is_fitted(self)
        return _read_only(self._graph.edges.astype(np.intp))

    def to_bqm(self, vartype: Any = None) -> "dimod.BinaryQuadraticModel":
        """The machine as a dimod model with the same energy, so that p(s) is proportional to exp(-energy).

        Variables are the units' numbers, or, for named columns, those names followed by "hidden0", "hidden1" and so on.

        Parameters
        ----------
        vartype : "SPIN" or "BINARY", optional
            By default that of ``couplings_``. A change keeps the energies, through the offset.
        """
        import dimod

        couplings, biases = self._coefficients()
        labels, lower, upper = self._labels, *self.edges_.T.copy()
        if labels is not None:
            labels = [*labels, *(f"hidden{number}" for number in range(len(biases) - len(labels)))]
        bqm = dimod.BinaryQuadraticModel.from_numpy_vectors(
            -biases,
            (lower, upper, -couplings),
            0.0,
            "SPIN" if self._is_spin else "BINARY",
            variable_order=labels if labels and len(set(labels)) == len(labels) else None,
        )
        return bqm if vartype is None else bqm.change_vartype(vartype, inplace=False)

    def recall(
        self,
        X: Any,
        *,
        clamped: Any = None,
        acceptance: Acceptance = "gibbs",
        threshold: float = 0.5,
        order: Order = "fixed",
        start_temperature: Start | None = None,
        final_temperature: float | None = None,
        cooling: Cooling = "auto",
        n_temperatures: int | None = None,
        n_sweeps: int = 1,
        settled: float | None = None,
        stop_when_frozen: bool = False,
        max_quench_sweeps: int = 100,
        random_state: Any = None,
    ) -> Any:
        """Run the machine from each row of ``X``, and return where it comes to rest.

        Hidden units and missing cells are annealed first, while the known cells hold the cue. Then all units are let
        go. By default they only fall to the nearest minimum of the energy, because heat makes a machine forget its
        cue; give any of the temperature settings to have them cool first. An associator always keeps its inputs
        clamped, and returns its outputs.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            A value between a column's two ends counts as the nearer one, and one halfway as missing.
        clamped : boolean array of shape (n_features,) or that of ``X``, optional
            Known cells that may not change.
        acceptance : {"gibbs", "metropolis", "threshold", "damped"}
        threshold : float in (0, 1)
            For the third rule, which flips when ``dE < 0`` or ``sigmoid(-dE / T) > threshold``.
        order : {"fixed", "shuffled", "random"}
        start_temperature : float or {"auto", "energy_spread", "largest_flip"}, optional
        final_temperature : float, optional
            By default, where the machine has frozen. A Boltzmann machine's own temperature is 1.
        cooling : {"auto", "logarithmic", "inverse", "geometric", "linear"} or callable
            A function is called with the start temperature and the number of the step.
        n_temperatures : int, optional
            The most steps of the outer loop; 100 by default.
        n_sweeps : int
            Sweeps at each temperature; with ``settled``, the most.
        settled : float, optional
            Leave a temperature once two sweeps change the rows' mean energy by at most this many times it.
        stop_when_frozen : bool
            Stop cooling after a temperature at which nothing flipped.
        max_quench_sweeps : int
            Sweeps at zero temperature afterwards, which end as soon as nothing moves.
        random_state : int or RandomState, optional
            By default the estimator's.

        Returns
        -------
        The patterns, in the training data's units and dtypes, and the container of ``X``.
        """
        table = self._check(X)
        cells = self._columns.nearest_cells(table, halfway=FREE)
        held = np.zeros(cells.shape[1], bool) if clamped is None else np.asarray(clamped)
        if held.dtype != bool or held.shape not in (cells.shape, cells.shape[1:]):
            raise ValueError(
                f"clamped must be booleans of shape {cells.shape[1:]} or {cells.shape}, not {held.dtype} {held.shape}."
            )
        is_warm = (start_temperature, final_temperature, cooling, settled) != (None, None, "auto", None)
        settings = Annealing(
            cooling=cooling,
            start_temperature="auto" if start_temperature is None else start_temperature,
            final_temperature=final_temperature,
            n_temperatures=Annealing.n_temperatures if n_temperatures is None else n_temperatures,
            n_sweeps=n_sweeps,
            settled=settled,
            stop_when_frozen=stop_when_frozen,
            max_quench_sweeps=max_quench_sweeps,
        )
        sweeper = Sweeper(self._graph, acceptance, order, threshold, device=self.device)
        return self._recall(X, cells, held, sweeper, settings, is_warm or bool(n_temperatures), random_state)

    def _recall(
        self, X: Any, cells: np.ndarray, held: np.ndarray, sweeper: Sweeper, settings: Annealing, warm: bool, seed: Any
    ) -> Any:
        states = recall(sweeper, self._padded(cells), held, settings, warm, seed_for(self, seed))
        return self._columns.like(X, states[:, : cells.shape[1]])

    def _padded(self, cells: np.ndarray) -> np.ndarray:
        return with_free_units(cells, self._graph.n_units)

    def _check(self, X: Any) -> Any:
        check_is_fitted(self)
        return self._columns.read(self, X)

    def _check_settings(self) -> None:
        self._validate_params()
        device_for(self.device)

    def _adopt(self, graph: Graph, columns: Columns) -> None:
        self._graph, self._columns, self.n_features_in_ = graph, columns, len(columns)
        self.__dict__.pop("feature_names_in_", None)
        if columns.names is not None:
            self.feature_names_in_ = np.array(columns.names, object)

    def _read_edges(self, labels: list[Any] | None, n_visible: int, n_hidden: int = 0) -> np.ndarray | None:
        """The parameter ``edges`` as sorted, distinct pairs of the numbers of these units."""
        if self.edges is None:
            return None
        edges = self.edges.to_numpy() if is_frame(self.edges) else self.edges
        if (matrix := _adjacency(edges)) is not None:
            if matrix.ndim != 2 or not n_visible <= len(matrix) == matrix.shape[1]:
                raise ValueError(
                    f"A boolean array of edges must be square, with a row for each of the {n_visible} visible units "
                    f"and any hidden ones, not of shape {matrix.shape}."
                )
            edges = np.argwhere(matrix & ~np.eye(len(matrix), dtype=bool))
        elif not (isinstance(edges, np.ndarray) and edges.dtype.kind in "iu"):
            numbers = {label: number for number, label in enumerate(labels or ())}
            edges = [_numbered(edge, numbers) for edge in edges]
        return np.unique(np.sort(Topology(n_visible + n_hidden, edges).edges, axis=1), axis=0)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model as a safetensors file, which ``boltzkit.load`` opens."""
        twin = copy.copy(self)
        twin.edges = None if self.edges is None else self.edges_  # whatever its form, as an array
        Storable.save(twin, path)

    def _export_state(self) -> dict[str, Any]:
        check_is_fitted(self)
        graph = self._graph
        arrays = {"edges": graph.edges, "couplings": graph.couplings, "biases": graph.biases}
        return arrays | {"spin": graph.spin, "columns": self._columns.state()}

    def _import_state(self, state: dict[str, Any]) -> Self:
        topology = Topology(len(state["biases"]), state["edges"])
        graph = Graph(topology, state["couplings"], state["biases"], state["spin"])
        self._adopt(graph, Columns.from_state(state["columns"]))
        return self


def _adjacency(edges: Any) -> np.ndarray | None:
    """Booleans; or else zeros and ones in a square too wide to be a list of pairs."""
    try:
        matrix = np.asarray(edges)
    except ValueError:  # ragged
        return None
    is_square = matrix.ndim == 2 and 2 < len(matrix) == matrix.shape[1] and matrix.dtype.kind in "iuf"
    return matrix != 0 if matrix.dtype == bool or (is_square and np.isin(matrix, (0, 1)).all()) else None


def _numbered(edge: Any, numbers: dict[Any, int]) -> list[int]:
    if isinstance(edge, str) or not hasattr(edge, "__len__") or len(edge) != 2:
        raise ValueError(f"Each edge must be a pair of units, not {edge!r}.")
    ends = [numbers.get(end, end) if isinstance(end, str) else end for end in edge]
    if not all(isinstance(end, int | np.integer) and not isinstance(end, bool) for end in ends):
        raise ValueError(f"The edge {edge!r} must name two units, by number or by column name.")
    return [int(end) for end in ends]


def _read_only(array: np.ndarray) -> np.ndarray:
    array.flags.writeable = False
    return array
