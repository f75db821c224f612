"""A deep Boltzmann machine as two layers.

Layers are joined to their neighbours alone, so the even ones, of which the visible layer is the first, face the odd
ones as an RBM's two layers do. Every sampler and estimate for ``Bipartite`` then applies as it is.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from boltzkit.units.bernoulli import BERNOULLI
from boltzkit.units.layer import Layer


class Folding:
    """Where each layer lies. A layer's weights are (below, above), and the biases begin with the visible layer's."""

    def __init__(self, visible: Layer, sizes: Sequence[int]) -> None:
        self.visible, widths = visible, [visible.n_slots, *sizes]
        self.even, self.odd = Layer([*visible.runs, (BERNOULLI, sum(widths[2::2]))]), Layer.binary(sum(widths[1::2]))
        ends = [sum(widths[level % 2 : level + 1 : 2]) for level in range(len(widths))]
        self._spans = [slice(end - width, end) for end, width in zip(ends, widths, strict=True)]

    def blocks(self, joint: Tensor) -> list[Tensor]:
        """Views of the parts of an (even, odd) matrix that join neighbours."""
        sides, spans = (joint, joint.T), self._spans
        return [sides[level % 2][spans[level], spans[level + 1]] for level in range(len(spans) - 1)]

    def are_apart(self) -> Tensor:
        """Where the (even, odd) matrix would join layers that are not neighbours."""
        apart = torch.ones(self.even.n_slots, self.odd.n_slots, dtype=torch.bool)
        for block in self.blocks(apart):
            block.fill_(False)
        return apart

    def layers(self, even: Tensor, odd: Tensor) -> list[Tensor]:
        """Views of each layer's part of the last axis, lowest first."""
        return [(even, odd)[level % 2][..., span] for level, span in enumerate(self._spans)]

    def hidden_layer(self, level: int, even: Tensor, odd: Tensor) -> Tensor:
        """One of ``layers``, where the even side comes without the visible layer."""
        span, skipped = self._spans[level], 0 if level % 2 else self.visible.n_slots
        return (even, odd)[level % 2][..., span.start - skipped : span.stop - skipped]

    def fold(self, weights: Sequence[Tensor], biases: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """The parameters of the ``Bipartite``."""
        joint = torch.zeros(self.even.n_slots, self.odd.n_slots, dtype=torch.float32)
        for block, values in zip(self.blocks(joint), weights, strict=True):
            block.copy_(values)
        return joint, torch.cat(list(biases[::2])).float(), torch.cat(list(biases[1::2])).float()

    def pad(self, rows: Tensor) -> Tensor:
        """Visible cells or slots as the even side's, whose hidden units are gaps."""
        return torch.nn.functional.pad(rows, (0, self.even.n_slots - self.visible.n_slots), value=torch.nan)
