"""The radial basis function network."""

import numpy as np
import torch
from torch import Tensor, nn

from boltzkit.nets.chain import Chain

_LEAST_EXPONENT = -60.0  # below it lie denormal numbers, which are slow


class Gaussians(nn.Module):
    """exp(-gamma |x - c|²) for each centre c, which is a row of ``weight``."""

    gamma: Tensor

    def __init__(self, n_inputs: int, n_centers: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(n_centers, n_inputs), requires_grad=False)
        # -|c|² / 2. Working it out on each call would cost more than a single row does.
        self.bias = nn.Parameter(torch.zeros(n_centers), requires_grad=False)
        self.register_buffer("gamma", torch.ones(()))

    def forward(self, inputs: Tensor) -> Tensor:
        products = nn.functional.linear(inputs, self.weight, self.bias)
        nearness = products.sub_(inputs.square().sum(1, keepdim=True), alpha=0.5)
        return (nearness * (2 * self.gamma)).clamp_(_LEAST_EXPONENT, 0.0).exp_()

    # On a CPU, fits and predictions take the steps below, in the precision of their inputs.
    def move(self, centres: np.ndarray) -> None:
        self.weight.numpy()[:], self.bias.numpy()[:] = centres, np.square(centres).sum(1) / -2

    def nearness(self, inputs: np.ndarray) -> np.ndarray:
        """-|x - c|² / 2"""
        products = inputs @ self.weight.detach().numpy().T
        products += self.bias.detach().numpy()
        products -= np.einsum("ij,ij->i", inputs, inputs)[:, None] / 2
        return products

    def respond(self, nearness: np.ndarray) -> np.ndarray:
        exponents = nearness * (2 * float(self.gamma))
        return np.exp(exponents.clip(_LEAST_EXPONENT, 0.0, out=exponents), out=exponents)

    def in_numpy(self, inputs: np.ndarray) -> np.ndarray:
        return self.respond(self.nearness(inputs))


class Radial(nn.Module):
    """Gaussian basis functions, and a linear layer on them."""

    def __init__(self, n_inputs: int, n_centers: int, n_outputs: int) -> None:
        super().__init__()
        self.basis, self.output = Gaussians(n_inputs, n_centers), nn.Linear(n_centers, n_outputs)
        self.width, self.n_products = max(n_centers, n_outputs), n_centers * (n_inputs + n_outputs)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.output(self.basis(inputs))

    def in_numpy(self, inputs: np.ndarray) -> np.ndarray:
        return Chain([self.output])(self.basis.in_numpy(inputs))
