"""The backpropagation network."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
from torch import Tensor, nn

from boltzkit.nets.chain import Chain, block_width
from boltzkit.nets.dropout import Dropout

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": partial(nn.ReLU, inplace=True),
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
}


class Dense(nn.Sequential):
    """Fully connected layers of these sizes, from the inputs' to the outputs'. The last has no activation."""

    def __init__(self, sizes: Sequence[int], activation: str, dropout: float = 0.0, input_dropout: float = 0.0) -> None:
        layers: list[nn.Module] = [Dropout(input_dropout)]
        for n_inputs, n_outputs in pairwise(sizes[:-1]):
            layers += [nn.Linear(n_inputs, n_outputs), ACTIVATIONS[activation](), Dropout(dropout)]
        super().__init__(*layers, nn.Linear(sizes[-2], sizes[-1]))
        self.sizes, self.n_products = sizes, sum(below * above for below, above in pairwise(sizes))
        self.width = block_width(sizes)

    def forward(self, input: Tensor) -> Tensor:
        for layer in self:
            if not isinstance(layer, Dropout) or layer.p:
                input = layer(input)
        return input

    def in_numpy(self, values: np.ndarray) -> np.ndarray:
        return Chain(self)(values)
