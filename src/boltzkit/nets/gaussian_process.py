"""A Gaussian process on a network's top features (Salakhutdinov and Hinton 2007)."""

import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor

from boltzkit.extras import needs_extra
from boltzkit.nets.chain import Chain, Tape, add_gradients
from boltzkit.nets.losses import ByHand
from boltzkit.nets.posterior import Prior
from boltzkit.nets.unrolled import Unrolled

with needs_extra("gp"), warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # torch.jit.script
    import gpytorch

MOST_ANCHORS = 1024
_LEAST_NOISE = 1e-4  # as a share of the targets' variance


class DeepKernel(Unrolled):
    """The linear head serves the first part of fine-tuning. Then the kernel and the noise take its place."""

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.kernel = gpytorch.kernels.ScaleKernel(gpytorch.kernels.RBFKernel())
        self.likelihood = gpytorch.likelihoods.GaussianLikelihood(
            noise_constraint=gpytorch.constraints.GreaterThan(_LEAST_NOISE)
        )

    def embed(self, inputs: Tensor) -> Tensor:
        """The top features, scaled so that a length of 1 suits any number of them."""
        features = self.features(inputs)
        return features.double() / features.shape[1] ** 0.5

    def embed_in_numpy(self, values: np.ndarray) -> np.ndarray:
        return _scaled(Chain(self.features)(values))

    def prior_fields(self) -> list[Tensor]:
        """Those of ``Prior``."""
        return [self.kernel.base_kernel.lengthscale, self.kernel.outputscale, self.noise]

    def prior(self) -> Prior:
        return Prior(*(field.item() for field in self.prior_fields()))

    @property
    def noise(self) -> Tensor:
        return self.likelihood.noise.double()

    @torch.no_grad()
    def start_kernel(self, inputs: Tensor, targets: Tensor) -> None:
        """Smooth over the features' spread, with the noise that the linear head leaves."""
        spread = float(self.embed(inputs).var(0, correction=0).sum().sqrt())
        self.kernel.initialize(**{"base_kernel.lengthscale": max(2 * spread, 1e-3), "outputscale": 1.0})
        self.likelihood.initialize(noise=max(float((self(inputs) - targets).square().mean()), 0.01))


def _scaled(features: np.ndarray) -> np.ndarray:
    return np.divide(features, features.shape[1] ** 0.5, dtype=np.float64)


class MarginalLoss:
    """Minus the log marginal likelihood of the batch, for each of its targets. The outputs share the kernel."""

    def __call__(self, network: Any, inputs: Tensor, targets: Tensor, progress: float) -> Tensor:
        features = network.embed(inputs)
        prior = gpytorch.distributions.MultivariateNormal(features.new_zeros(len(features)), network.kernel(features))
        with gpytorch.settings.fast_computations(False, False, False):  # exact, by Cholesky's factor
            return -network.likelihood(prior).log_prob(targets.T.double()).sum() / targets.numel()

    def by_hand(self, network: DeepKernel) -> ByHand:
        chain = Chain(network.features)

        def descend(inputs: np.ndarray, targets: np.ndarray, _: float) -> float:
            tape: Tape = []
            features, fields = _scaled(chain(inputs, tape, drops=True)), network.prior_fields()
            loss, by_features, by_fields = Prior(*(field.item() for field in fields)).marginal_loss(features, targets)
            add_gradients(tape, _scaled(by_features).astype(np.float32))
            torch.autograd.backward(fields, list(map(torch.full_like, fields, by_fields)))
            return loss

        return descend
