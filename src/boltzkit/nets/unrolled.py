"""A stack of RBMs as a feed-forward network."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from boltzkit.nets.chain import Chain, Tape, add_gradients, block_width, input_gradient
from boltzkit.nets.dropout import Dropout
from boltzkit.nets.weights import prepared

_LEAST_SPREAD, _MOST_WEIGHT = 1.0, 2.0  # of a field; typical

# From the gradient at the outputs: adds the parameters' gradients if told to learn, or else returns that at the inputs.
WayBack = Callable[[np.ndarray, bool], Any]
# A network's ``by_hand``: from inputs, and whether to drop units, to the outputs and the way back.
Traced = Callable[[np.ndarray, bool], tuple[np.ndarray, WayBack]]


class Centre(nn.Module):
    """Steps on the weights of centred inputs leave the mean field alone, and dropout falls back on the mean."""

    means: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("means", torch.zeros(size))

    def forward(self, values: Tensor) -> Tensor:
        return values - self.means.to(values.dtype)


class Folded:
    """A linear layer on centred values, for prediction with tanh(field / 2) in the place of each sigmoid.

    With the halves and the means in its weights, a unit takes one pass over memory and not six.
    """

    def __init__(self, layer: Any, means: Tensor, takes_tanh: bool, feeds_tanh: bool) -> None:
        weights, gain = layer.weight.detach().numpy().T, 0.5 if feeds_tanh else 1.0
        bias = 0 if layer.bias is None else layer.bias.detach().numpy()
        self._bias = gain * (bias + (0.5 * takes_tanh - means.numpy()) @ weights)
        self._weights = np.multiply(weights, gain / 2 if takes_tanh else gain, order="C")

    def __call__(self, values: np.ndarray) -> np.ndarray:
        fields = values @ self._weights
        fields += self._bias
        return fields


class Unrolled(nn.Module):
    """Sigmoid layers of these sizes, from the inputs' to the top features', and a linear head."""

    def __init__(self, sizes: Sequence[int], n_outputs: int, dropout: float, input_dropout: float) -> None:
        super().__init__()
        layers: list[nn.Module] = [Centre(sizes[0]), Dropout(input_dropout)]
        for below, above in pairwise(sizes):
            layers += [nn.Linear(below, above), nn.Sigmoid(), Centre(above), Dropout(dropout)]
        self.features, self.head = nn.Sequential(*layers), nn.Linear(sizes[-1], n_outputs)
        self.width, self.n_products = block_width(sizes), float(np.dot(sizes, [*sizes[1:], n_outputs]))

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.features(inputs))

    def in_numpy(self, values: np.ndarray) -> np.ndarray:
        *hidden, head = prepared(self, "folded", self._folded)
        for layer in hidden:
            values = layer(values)
            np.tanh(values, out=values)
        return head(values)

    def _folded(self) -> list[Folded]:
        means = [layer.means for layer in self.features if isinstance(layer, Centre)]
        layers = enumerate(zip([*self.layers, self.head], means, strict=True))
        return [Folded(layer, below, level > 0, layer is not self.head) for level, (layer, below) in layers]

    def by_hand(self) -> Traced:
        chain = Chain([*self.features, self.head])

        def trace(values: np.ndarray, drops: bool) -> tuple[np.ndarray, WayBack]:
            tape: Tape = []

            def way_back(errors: np.ndarray, learns: bool) -> np.ndarray | None:
                return (add_gradients if learns else input_gradient)(tape, errors)

            return chain(values, tape, drops), way_back

        return trace

    @property
    def layers(self) -> list[nn.Linear]:
        return [layer for layer in self.features if isinstance(layer, nn.Linear)]

    @torch.no_grad()
    def adopt(self, rbms: Sequence[tuple[Tensor, Tensor]], sample: Tensor) -> None:
        """Take each RBM's (hidden, visible) weights and hidden bias, and centre on some inputs.

        Without RBMs the weights are Glorot's for sigmoid units.
        """
        centres = [layer.means for layer in self.features if isinstance(layer, Centre)]
        for level, (layer, means) in enumerate(zip(self.layers, centres, strict=False)):
            means.copy_(sample.mean(0))
            if rbms:
                weights, bias = rbms[level]
                layer.load_state_dict({"weight": weights, "bias": bias + weights @ means})
                _wake_idle_units(layer, sample - means)
            else:
                nn.init.xavier_uniform_(layer.weight, gain=4)
            sample = layer(sample - means).sigmoid()
        centres[-1].copy_(sample.mean(0))
        self.head.weight.zero_()


def _wake_idle_units(layer: nn.Linear, centred: Tensor) -> None:
    """Where columns are independent, an RBM leaves units idle. They would stay on the sigmoid's straight part."""
    random = torch.randn_like(layer.weight) * (centred != 0).any(0)
    present, added = ((centred @ weights.T).square().mean(0) for weights in (layer.weight, random))
    factors = ((_LEAST_SPREAD**2 - present).clamp(min=0) / added.clamp(min=1e-6)).sqrt().clamp(max=_MOST_WEIGHT)
    layer.weight += factors[:, None] * random
