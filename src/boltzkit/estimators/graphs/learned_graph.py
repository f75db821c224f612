"""The fitting that the Boltzmann machine and the associator share."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict
from itertools import chain
from numbers import Integral
from typing import Any, ClassVar, Self
from weakref import WeakKeyDictionary

import numpy as np
import torch
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from boltzkit.estimators.common.resumable import Checkpoint, Moment, Resumable
from boltzkit.estimators.common.settings import AUTO, LOOP_CONSTRAINTS, draw_seed
from boltzkit.estimators.graphs.cells import N_DRAWS, Columns, draw_cells
from boltzkit.estimators.graphs.fitted_graph import FittedGraph
from boltzkit.evaluation.graph_equilibrium import GraphEquilibrium
from boltzkit.kernels.blas import serial_blas
from boltzkit.learning.graph_fit import GraphFit
from boltzkit.learning.graph_job import GraphSettings, Job
from boltzkit.learning.interrupts import uninterrupted
from boltzkit.learning.patterns import Patterns
from boltzkit.learning.wiring import Wiring

_MOST_HIDDEN = 2**20
_DRAWN_ROWS = 8192  # rows of intensities get several draws each, until there are about so many
# Kept outside the estimators, whose attributes may not change in prediction.
_EQUILIBRIA: WeakKeyDictionary["LearnedGraph", GraphEquilibrium] = WeakKeyDictionary()


class LearnedGraph(FittedGraph, Resumable):
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = FittedGraph._parameter_constraints | {
        "n_components": [Interval(Integral, 0, _MOST_HIDDEN, closed="both"), AUTO],
        "algorithm": [StrOptions({"auto", "exact", "persistent", "annealing", "pseudolikelihood"})],
        **{name: LOOP_CONSTRAINTS[name] for name in ("n_iter", "learning_rate", "weight_decay", "max_time")},
        "n_chains": [Interval(Integral, 1, 2**20, closed="both"), AUTO],
        "n_sweeps": [Interval(Integral, 1, 100_000, closed="both"), AUTO],
    }
    n_components_: int
    _seed: int

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        edges: Any = None,
        algorithm: str = "auto",
        n_iter: int | str = "auto",
        learning_rate: float | str = "auto",
        weight_decay: float | str = "auto",
        n_chains: int | str = "auto",
        n_sweeps: int | str = "auto",
        max_time: float | None = None,
        random_state: Any = None,
        device: str | torch.device = "auto",
        verbose: bool | int = 0,
    ) -> None:
        self.n_components, self.edges, self.algorithm = n_components, edges, algorithm
        self.n_iter, self.learning_rate, self.weight_decay = n_iter, learning_rate, weight_decay
        self.n_chains, self.n_sweeps, self.max_time = n_chains, n_sweeps, max_time
        self.random_state, self.device, self.verbose = random_state, device, verbose

    def _equilibrium(self) -> GraphEquilibrium:
        check_is_fitted(self)
        known = _EQUILIBRIA.get(self)
        if known is None or known.graph is not self._graph or known.device != self.device:
            witnesses, anchors = (np.unpackbits(bits, axis=1, count=self._graph.n_units) > 0 for bits in self._starts)
            _EQUILIBRIA[self] = GraphEquilibrium(self._graph, witnesses, anchors, self._seed, self.device)
        return _EQUILIBRIA[self]

    def _wire(self, labels: list[Any] | None, n_visible: int, **options: Any) -> tuple[Wiring, GraphSettings]:
        given = {name: getattr(self, name, self.n_components) for name in GraphSettings.__dataclass_fields__}
        values = {name: None if value == "auto" else np.asarray(value).item() for name, value in given.items()}
        n_hidden = values["n_hidden"]
        edges = self._read_edges(labels, n_visible, _MOST_HIDDEN if n_hidden is None else n_hidden)
        if edges is not None and n_hidden is None:
            values["n_hidden"] = max(int(edges.max(initial=0)) + 1 - n_visible, 0)
        wiring = Wiring(n_visible, edges=edges, **options)
        wiring.check(values["n_hidden"] or 0)
        return wiring, GraphSettings(**values)

    @staticmethod
    def _patterns(
        chances: Iterable[tuple[slice, np.ndarray]], weights: np.ndarray | None, n_rows: int, n_inputs: int = 0
    ) -> Patterns:
        """Whole-number weights are counts of observations, and any others are probabilities."""
        weights = np.ones(n_rows) if weights is None else weights
        count = float(min(weights.sum(), 1e15) if (weights % 1 == 0).all() else np.count_nonzero(weights))
        n_draws = 2 ** int(np.log2(np.clip(_DRAWN_ROWS // n_rows, 1, N_DRAWS)))
        cells, shares, is_drawn = [], [], False
        for rows, block in chances:
            drawn, owners = draw_cells(block, n_draws)
            cells.append(drawn)
            shares.append((weights[rows] / np.bincount(owners))[owners])
            is_drawn |= bool(((block > 0) & (block < 1)).any())
        return Patterns.of(np.vstack(cells), np.concatenate(shares), count, n_inputs, is_drawn)

    def _learn(
        self,
        patterns: Patterns,
        plan: tuple[Wiring, GraphSettings],
        columns: Columns,
        attributes: dict[str, Any],
        checkpoint: Checkpoint,
        paused: dict[str, Any] | None,
    ) -> Self:
        wiring, settings = plan
        identity = {"data": patterns.fingerprint(), "edges": wiring.fingerprint(), **asdict(settings)}
        if paused and (changed := [name for name, value in identity.items() if value != paused["identity"][name]]):
            names = ", ".join(changed).replace("n_hidden", "n_components")
            raise ValueError(f"Cannot resume: this is not what the interrupted fit was given: {names}.")
        seed = self._seed if paused else draw_seed(self.random_state)

        job = Job(patterns, wiring, settings, seed, paused and paused["state"], self.device)
        fit = GraphFit(job)

        def publish(is_finished: bool) -> None:
            with uninterrupted():
                graph = fit.graph()
                self._adopt(graph, columns)
                self.__dict__.update(attributes, n_components_=graph.n_units - patterns.n_visible)
                self.n_iter_, self.recipe_, self._means = job.state["n_iter"], fit.recipe(), patterns.means
                self._seed, self._starts = seed, [np.packbits(bits, axis=1) for bits in fit.witnesses(graph.n_units)]
                self._paused = None if is_finished else {"identity": identity, "state": job.state}

        def moments() -> Iterator[Moment]:
            for stage, fraction in chain([("Starting", 0.0)], fit.run()):
                yield Moment(stage, fraction, lambda: publish(False))
            publish(True)

        with serial_blas():
            return self._run(moments(), checkpoint)

    def _export_state(self) -> dict[str, Any]:
        state = super()._export_state()
        return state | {name.strip("_"): getattr(self, name) for name in _STORED}

    def _import_state(self, state: dict[str, Any]) -> Self:
        self.__dict__.update({name: state[name.strip("_")] for name in _STORED})
        return super()._import_state(state)


_STORED = ("n_components_", "n_iter_", "recipe_", "_means", "_seed", "_starts", "_paused")
