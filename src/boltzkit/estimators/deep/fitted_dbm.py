"""What a fitted deep Boltzmann machine answers. ``dbm.py`` adds the fitting."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from boltzkit.estimators.common.derived import derived
from boltzkit.estimators.deep.layered import Layered
from boltzkit.estimators.restricted.fitted_rbm import FittedRBM
from boltzkit.evaluation.deep_equilibrium import DeepEquilibrium
from boltzkit.evaluation.equilibrium import Equilibrium
from boltzkit.evaluation.partition import LogPartition
from boltzkit.evaluation.stratified import Stratified
from boltzkit.kernels.backends import backend_for
from boltzkit.kernels.deep.draws import N_DRAWS
from boltzkit.models.deep import Folding
from boltzkit.models.layers import Bipartite

BOUNDS = ("importance", "mean_field")


class FittedDBM(Layered):
    weights_: list[np.ndarray]
    biases_: list[np.ndarray]
    _means: np.ndarray  # of the even side
    _starts: np.ndarray  # its states
    _training_seconds: float

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "weights_")

    def _equilibrium(self) -> DeepEquilibrium:
        """Follows the public attributes, even when they are edited in place."""
        self._check_fitted()
        arrays, fixed = [np.asarray(array) for array in (*self.weights_, *self.biases_)], (self.device, self._starts)
        return derived(self, fixed, arrays, self._new_equilibrium)

    def _new_equilibrium(self) -> DeepEquilibrium:
        folding = Folding(self._inputs.layer, self._widths[1:])
        parameters = folding.fold(*([torch.tensor(array) for array in part] for part in (self.weights_, self.biases_)))
        model = Bipartite(backend_for(self.device), folding.even, folding.odd, *parameters)
        whole = Equilibrium(
            model, torch.tensor(self._starts), self._seed, (), self.rbms_[0]._n_rows, self._training_seconds
        )
        return DeepEquilibrium(folding, whole, torch.tensor(self._means))

    def _top_means(self, n_rows: int, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
        return partial(self._equilibrium().layer_means, level=len(self.weights_))

    def log_partition(self) -> LogPartition:
        """log Z, with its uncertainty and method. It is computed once.

        It is exact when the even or the odd layers together have up to about 20 binary units, and otherwise comes from
        annealed importance sampling in both directions.
        """
        return self._equilibrium().whole.log_partition

    def score_samples(self, X: Any, bound: str = "importance") -> np.ndarray:
        """An estimate of a **lower bound** on each row's log p(x), in nats, with missing cells summed over.

        It takes the pessimistic log Z. The units are those of ``RBM.score_samples``.

        Parameters
        ----------
        bound : {"importance", "mean_field"}
            "mean_field" is the plain variational bound. "importance" is tighter: it sums the odd layers out exactly,
            and weighs 16 mean-field draws of the even layers and of the gaps. The draws depend on the row alone.
        """
        if bound not in BOUNDS:
            raise ValueError(f"bound must be one of {BOUNDS}, not {bound!r}.")
        table, equilibrium = self._table(X), self._equilibrium()

        def log_probabilities(slots: Tensor, draws: Stratified) -> Tensor:
            is_plain = bound == "mean_field"
            masses = equilibrium.log_mass_bound(slots) if is_plain else equilibrium.importance_bound(slots, draws)
            is_empty = torch.from_numpy(np.isnan(slots.numpy()).all(1))  # no evidence is certain
            return (masses - equilibrium.whole.log_partition.pessimistic).masked_fill_(is_empty, 0.0)

        return self._scores(table, N_DRAWS * equilibrium.folding.even.n_slots // 8, log_probabilities)

    def sample(self, n_samples: int = 1, given: Mapping[Any, Any] | None = None, random_state: Any = None) -> Any:
        """Rows from the whole machine's equilibrium. The arguments and the result are those of ``RBM.sample``."""
        return _Tables(self).sample(n_samples, given, random_state)

    def impute(self, X: Any, expected: bool = False, n_draws: int | None = None, random_state: Any = None) -> Any:
        """A copy of ``X`` with each gap filled, by chains of the whole machine. The rest is as in ``RBM.impute``."""
        return _Tables(self).impute(X, expected, n_draws, random_state)


class _Tables(FittedRBM):
    """An RBM's way between tables and slots, around a deep machine's equilibrium."""

    def __init__(self, dbm: FittedDBM) -> None:
        dbm._check_fitted()
        self._dbm, self.random_state, self.components_ = dbm, dbm.random_state, dbm.weights_[0].T
        self._schema, self._fitted_encoding = dbm._inputs.schema, dbm._inputs.encoding

    def _equilibrium(self) -> Any:
        return self._dbm._equilibrium()

    def _check(self, X: Any) -> Any:
        return self._dbm._table(X)
