"""What a fitted deep Boltzmann machine answers. ``dbm.py`` adds the fitting."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from boltzkit.estimators.columns.tables import blocks
from boltzkit.estimators.common.derived import derived
from boltzkit.estimators.deep.layered import N_DRAWS, Layered
from boltzkit.estimators.restricted.fitted_rbm import FittedRBM
from boltzkit.evaluation.deep_equilibrium import DeepEquilibrium, PatientEquilibrium
from boltzkit.evaluation.likelihood import mean_over_greys
from boltzkit.evaluation.partition import LogPartition
from boltzkit.kernels.backends import backend_for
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
        whole = PatientEquilibrium(
            model, torch.tensor(self._starts), self._seed, (), self.rbms_[0]._n_rows, self._training_seconds
        )
        return DeepEquilibrium(folding, whole, torch.tensor(self._means))

    def transform(self, X: Any) -> np.ndarray:
        """The top layer's mean-field means, given each row's known cells.

        Returns
        -------
        ndarray of shape (n_samples, hidden_layer_sizes[-1]), float32 for float32 input and otherwise float64
        """
        table, equilibrium = self._table(X), self._equilibrium()
        dtype = torch.float32 if table.dtype == np.float32 else torch.float64
        features = torch.empty(table.shape[0], self._n_features_out, dtype=dtype)
        for rows, block in blocks(table, max(self._widths)):
            features[rows] = equilibrium.layer_means(self._inputs.slots(block, dtype))[-1]
        return features.numpy()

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
        table, inputs, equilibrium = self._table(X), self._inputs, self._equilibrium()
        log_partition, even = self.log_partition().pessimistic, equilibrium.folding.even

        def log_probabilities(cells: np.ndarray) -> np.ndarray:
            uniforms = self._uniforms(cells, [even.n_units], equilibrium.backend.device)
            slots = inputs.layer.expand(torch.from_numpy(cells))
            masses = equilibrium.log_mass_bound(slots, next(uniforms) if bound == "importance" else None).numpy()
            return np.where(np.isnan(cells).all(1), 0.0, masses - log_partition)  # no evidence is certain

        scores = np.empty(table.shape[0])
        for rows, block in blocks(table, N_DRAWS * even.n_slots // 8):
            scores[rows] = mean_over_greys(inputs.layer, inputs.cells(block, torch.float64), log_probabilities)
            scores[rows] += inputs.encoding.log_volumes(block)
        return scores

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
