"""What a fitted deep belief network answers. ``dbn.py`` adds the fitting."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from sklearn.utils import check_array, check_scalar
from torch import Tensor

from boltzkit.estimators.columns.tables import blocks
from boltzkit.estimators.common.derived import derived
from boltzkit.estimators.common.settings import seed_for
from boltzkit.estimators.deep.layered import Layered
from boltzkit.estimators.restricted.fitted_rbm import MOST_SAMPLED_CELLS
from boltzkit.estimators.restricted.rbm import RBM
from boltzkit.evaluation.partition import LogPartition
from boltzkit.evaluation.stratified import Stratified
from boltzkit.kernels.deep.draws import N_DRAWS
from boltzkit.kernels.devices import device_for
from boltzkit.kernels.streams import derive
from boltzkit.nets.belief import BeliefNetwork
from boltzkit.nets.belief_kernels import BeliefKernels
from boltzkit.nets.cost import cpu_seconds
from boltzkit.nets.precision import own_precision
from boltzkit.nets.seeding import seeded
from boltzkit.nets.weights import converted


class FittedDBN(Layered):
    top_: RBM
    network_: BeliefNetwork

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "network_")

    def _device(self, n_rows: int) -> torch.device:
        widths = self._widths
        return device_for(self.device, cpu_seconds(n_rows * sum(below * above for below, above in pairwise(widths))))

    def _network(self, device: torch.device, dtype: torch.dtype) -> Any:
        return converted(self.network_, device, dtype)

    def _kernels(self) -> BeliefKernels:
        """Follows ``network_``, even when it is edited in place."""
        arrays = [part.detach().numpy() for part in self.network_.parameters()]
        return derived(self, (self.network_,), arrays, lambda: BeliefKernels(self.network_))

    def _top_means(self, n_rows: int, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
        if (device := self._device(n_rows)).type == "cpu":
            return self._kernels().top_means
        network = self._network(device, dtype)
        return lambda slots: network(network.fill(slots.to(device))).cpu()

    @torch.no_grad()
    @own_precision()
    def inverse_transform(self, X: Any) -> Any:
        """The rows that these top-layer means generate: mean numbers, and the likeliest labels.

        Returns
        -------
        rows in the units and container of the training data
        """
        self._check_fitted()
        features, encoding = check_array(X, dtype=np.float32), self._inputs.encoding
        if features.shape[1] != self._n_features_out or features.min() < 0 or features.max() > 1:
            raise ValueError(f"X must be like the result of transform: {self._n_features_out} columns from 0 to 1.")
        network = self._network(device := self._device(len(features)), torch.float32)
        values = np.empty((len(features), len(encoding.types)))
        for rows, block in blocks(features, max(self._widths)):
            means = network.reconstruct(torch.tensor(block).to(device)).cpu().numpy()
            values[rows] = encoding.guess(means, np.ones(values[rows].shape, bool), expected=True)
        return self._inputs.schema.new_table(values)

    @torch.no_grad()
    @own_precision()
    def sample(self, n_samples: int = 1, random_state: Any = None) -> Any:
        """Samples of the top RBM's equilibrium, passed down, in the units, dtypes and container of the training data.

        Parameters
        ----------
        random_state : int or RandomState, optional
            By default the estimator's, so an integer there gives the same rows on every call.
        """
        self._check_fitted()
        if len(self.rbms_) == 1:
            return self.top_.sample(n_samples, random_state=seed_for(self, random_state) % 2**32)
        most = MOST_SAMPLED_CELLS // max(self._widths)
        check_scalar(n_samples, "n_samples", (int, np.integer), min_val=1, max_val=most)
        seed, top = seed_for(self, random_state), self.top_._equilibrium()
        states = top.sample(n_samples, torch.full((self._widths[-2],), torch.nan).to(top.backend.device), seed)[0]
        with seeded(derive(seed, 3)):
            levels, means = self.network_.generate(states.float())
        return self._inputs.schema.new_table(self._inputs.encoding.draw(levels[0].numpy(), means.numpy(), seed))

    def impute(self, X: Any, expected: bool = False, n_draws: int | None = None, random_state: Any = None) -> Any:
        """``RBM.impute`` of the first layer, in which, unlike in the whole, the gaps' distribution can be sampled."""
        self._check_fitted()
        return self.rbms_[0].impute(X, expected, n_draws, seed_for(self, random_state) % 2**32)

    def log_partition(self) -> LogPartition:
        """log Z of the top RBM, which is that of the whole."""
        self._check_fitted()
        return self.top_.log_partition()

    def score_samples(self, X: Any) -> np.ndarray:
        """An estimate of a **lower bound** on each row's log p(x), in nats, with missing cells summed over.

        It weighs 16 draws of the hidden layers from the recognition weights, and takes the pessimistic log Z. The
        draws depend on the row alone. The units are those of ``RBM.score_samples``.
        """
        table, widths = self._table(X), self._widths
        if len(self.rbms_) == 1:
            return self.top_.score_samples(X)
        if (device := self._device(N_DRAWS * table.shape[0])).type == "cpu":
            width = 2 * max(widths) if self._inputs.layer.is_binary else N_DRAWS * max(widths[:2]) // 2
            masses = self._scores(table, width, self._kernels().log_mass_bound)
        else:
            masses = self._scores(table, N_DRAWS * max(widths) // 2, partial(self._bound_on, device))
        return masses - self.log_partition().pessimistic

    def _bound_on(self, device: torch.device, slots: Tensor, draws: Stratified) -> Tensor:
        uniforms = [draws.uniforms(level, width, device) for level, width in enumerate(self._widths[1:-1])]
        return self._network(device, slots.dtype).log_mass_bound(slots.to(device), uniforms)
