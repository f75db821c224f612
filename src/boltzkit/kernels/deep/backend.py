"""The CPU's primitives, and those of this package."""

import numpy as np
from torch import Tensor

from boltzkit.kernels.base import Matrix
from boltzkit.kernels.cpu import dense
from boltzkit.kernels.cpu.backend import CpuBackend, split_rows
from boltzkit.kernels.deep import draws, settling

Drawing = tuple[Matrix, Tensor, int]  # each draw's offsets, each row's stream, and the key above those streams


class DeepBackend(CpuBackend):
    """Plain tensors are float32, with contiguous rows."""

    def settle(
        self, steady: Tensor, sides: list[tuple[Matrix, Tensor, Tensor]], even_fields: Tensor, n_turns: int
    ) -> None:
        """Mean field between an odd and an even side, each as (weights into it, bias, means). The odd one begins."""
        split = split_rows(len(steady), most=8 * dense.GROUP, multiple=dense.GROUP)
        odd, even = ((other[2], *side, dense.MEANS, split) for side, other in (sides, sides[::-1]))
        cost = steady.numel() * (even_fields.shape[1] + 32) // 4
        self._record(settling.settle, split.n_blocks, cost, odd, even, steady, even_fields, n_turns)

    def add_log_probabilities(
        self,
        log_weights: Tensor,
        sign: int,
        base: Tensor,
        states: Tensor | None,
        given: tuple[Tensor, Matrix] | None = None,
        drawing: Drawing | None = None,
    ) -> None:
        """Add ``sign * log p(states)`` to the float64 (rows, draws) weights. With ``drawing``, draw the states first.

        The fields are ``base``, plus the product of the ``given`` states and weights. Without states all units are
        off, so that minus the log-probability is the sum over the layer.
        """
        split = split_rows(len(log_weights), most=draws.MOST_ROWS, multiple=1)
        cost = log_weights.numel() * base.shape[-1] * (1 + (len(given[0]) if given else 0))
        arguments = (base, given or (None, None), states, drawing or (None, None, 0), sign, log_weights, split)
        self._record(draws.weigh, split.n_blocks, cost, *arguments)

    def add_log_masses(self, log_weights: Tensor, states: Tensor, bias: Tensor, weights: Matrix, base: Tensor) -> None:
        """Add minus the free energy of an RBM's ``states``. Its other layer's fields start from ``base``."""
        # That of independent units differs from their log-probability by a constant, which is added now.
        log_weights.numpy()[:] += np.logaddexp(0, bias.numpy(), dtype=np.float64).sum()
        self.add_log_probabilities(log_weights, 1, bias, states)
        self.add_log_probabilities(log_weights, -1, base, None, (states, weights))
