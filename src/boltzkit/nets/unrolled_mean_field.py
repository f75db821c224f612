"""A deep Boltzmann machine's mean field as a feed-forward network."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from boltzkit.nets.chain import Chain, Tape, add_gradients, block_width, input_gradient
from boltzkit.nets.dropout import Dropout
from boltzkit.nets.unrolled import Centre, Folded, Traced, WayBack
from boltzkit.nets.weights import prepared


class _TwoPasses(nn.Module):
    """Up through the layers twice. The second time, each also hears what the one above made of the first."""

    def __init__(self, sizes: Sequence[int], dropout: float, input_dropout: float) -> None:
        super().__init__()
        self.centres = nn.ModuleList(map(Centre, sizes))
        self.up = nn.ModuleList(nn.Linear(below, above) for below, above in pairwise(sizes))
        self.down = nn.ModuleList(nn.Linear(above, below, bias=False) for below, above in pairwise(sizes[1:]))
        self.dropout, self.input_dropout = Dropout(dropout), Dropout(input_dropout)

    def forward(self, inputs: Tensor) -> Tensor:
        """Every hidden layer's centred means, side by side."""
        from_inputs = self.up[0](self.input_dropout(self.centres[0](inputs)))
        layers = self._climb(from_inputs, [])
        if self.down:
            layers = self._climb(from_inputs, [down(above) for down, above in zip(self.down, layers[1:], strict=True)])
        return torch.cat(layers, 1)

    def _climb(self, from_inputs: Tensor, from_above: list[Tensor]) -> list[Tensor]:
        layers: list[Tensor] = []
        for level, up in enumerate(self.up):
            fields = up(layers[-1]) if layers else from_inputs
            fields = fields + from_above[level] if level < len(from_above) else fields
            layers.append(self.dropout(self.centres[level + 1](fields.sigmoid())))
        return layers


class UnrolledMeanField(nn.Module):
    """Two rounds of mean field from the layers' means over the data, and a linear head on all hidden layers."""

    def __init__(self, sizes: Sequence[int], n_outputs: int, dropout: float, input_dropout: float) -> None:
        super().__init__()
        self.features, self.head = _TwoPasses(sizes, dropout, input_dropout), nn.Linear(sum(sizes[1:]), n_outputs)
        self.width = block_width(sizes)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.head(self.features(inputs))

    def in_numpy(self, values: np.ndarray) -> np.ndarray:
        up, down, head = prepared(self, "folded", self._folded)
        from_inputs = up[0](values)
        from_above: list[np.ndarray] = []
        for is_last in (False, True) if down else (True,):
            layers: list[np.ndarray] = []
            for level, layer in enumerate(up):
                fields = layer(layers[-1]) if level else from_inputs
                if level < len(from_above):
                    fields += from_above[level]
                layers.append(np.tanh(fields, out=fields if level or is_last else None))
            from_above = [] if is_last else [layer(above) for layer, above in zip(down, layers[1:], strict=True)]
        return head(np.hstack(layers))

    def _folded(self) -> tuple[list[Folded], list[Folded], Folded]:
        means = [centre.get_buffer("means") for centre in self.features.centres]
        up = [Folded(layer, means[level], level > 0, True) for level, layer in enumerate(self.features.up)]
        down = [Folded(layer, means[level], True, True) for level, layer in enumerate(self.features.down, 2)]
        return up, down, Folded(self.head, torch.cat(means[1:]), True, False)

    def by_hand(self) -> Traced:
        return _ByHand(self)

    @torch.no_grad()
    def adopt(self, weights: Sequence[Tensor], biases: Sequence[Tensor], means: Sequence[Tensor]) -> None:
        """Take a machine's parameters, as in ``Folding.fold``. Upward and downward weights part ways from here."""
        state = {f"centres.{level}.means": values for level, values in enumerate(means)}
        for level, matrix in enumerate(weights):
            state |= {f"up.{level}.weight": matrix.T, f"up.{level}.bias": biases[level + 1] + means[level] @ matrix}
            if level:
                state[f"down.{level - 1}.weight"] = matrix
                state[f"up.{level - 1}.bias"] += matrix @ means[level + 1]
        self.features.load_state_dict(state)
        self.head.weight.zero_()


class _ByHand:
    """``UnrolledMeanField.forward`` in NumPy. Each piece leaves a tape, and the way back takes them in reverse."""

    def __init__(self, network: UnrolledMeanField) -> None:
        passes, self._head = network.features, Chain([network.head])
        self._first = Chain([passes.centres[0], passes.input_dropout, passes.up[0]])
        self._up, self._down = ([Chain([layer]) for layer in layers] for layers in (passes.up[1:], passes.down))
        self._units = [Chain([nn.Sigmoid(), centre, passes.dropout]) for centre in passes.centres[1:]]
        self._ends = np.cumsum([len(layer.get_parameter("bias")) for layer in passes.up])[:-1]

    def __call__(self, values: np.ndarray, drops: bool) -> tuple[np.ndarray, WayBack]:
        tapes: list[Tape] = []

        def run(chain: Chain, inputs: np.ndarray) -> np.ndarray:
            tapes.append([])
            return chain(inputs, tapes[-1], drops)

        def climb(from_above: list[np.ndarray]) -> list[np.ndarray]:
            layers: list[np.ndarray] = []
            for level, units in enumerate(self._units):
                fields = run(self._up[level - 1], layers[-1]) if level else from_inputs.copy()
                if level < len(from_above):
                    fields += from_above[level]
                layers.append(run(units, fields))
            return layers

        from_inputs = run(self._first, values)
        layers = climb([])
        if self._down:
            layers = climb([run(down, above) for down, above in zip(self._down, layers[1:], strict=True)])
        return run(self._head, np.hstack(layers)), partial(self._way_back, tapes)

    def _way_back(self, tapes: list[Tape], errors: np.ndarray, learns: bool) -> np.ndarray | None:
        def through_weights(errors: np.ndarray) -> np.ndarray:
            if learns:
                add_gradients(tapes[-1], errors)
            return input_gradient(tapes.pop(), errors)

        def descend(at_means: list[Any]) -> list[np.ndarray]:
            """To the errors at each layer's fields."""
            at_fields: list[np.ndarray] = []
            for own in reversed(at_means):
                total = own + (through_weights(at_fields[0]) if at_fields else 0)
                at_fields.insert(0, input_gradient(tapes.pop(), total))
            return at_fields

        at_fields = descend(np.split(through_weights(errors), self._ends, axis=1))
        at_first = at_fields[0]
        if self._down:
            at_upper = [through_weights(errors) for errors in reversed(at_fields[:-1])]
            at_first += descend([0, *reversed(at_upper)])[0]
        return (add_gradients if learns else input_gradient)(tapes.pop(), at_first)
