"""From a table of numbers to a network's inputs."""

import numpy as np
import torch
from torch import Tensor, nn

from boltzkit.kernels.cpu.jit import kernel

ARRAYS = ("numeric", "centres", "gains", "label_columns", "labels", "gapped")
LIMIT = 1e6  # standard deviations


class Standardiser(nn.Module):
    """Numbers shifted and scaled, with 0 for a gap; then a flag for each label, and for each column with gaps."""

    def __init__(self, arrays: dict[str, np.ndarray]) -> None:
        super().__init__()
        for name, array in arrays.items():
            self.register_buffer(name, torch.tensor(array))

    numeric: Tensor  # columns
    centres: Tensor
    gains: Tensor
    label_columns: Tensor
    labels: Tensor
    gapped: Tensor  # columns

    @property
    def width(self) -> int:
        return len(self.numeric) + len(self.labels) + len(self.gapped)

    def unscale(self, layer: nn.Module) -> tuple[np.ndarray, np.ndarray]:
        """A first layer's (inputs, units) weights and its biases, for numbers in their own units."""
        weights, biases = (part.detach().numpy().astype(np.float64) for part in layer.parameters())
        weights[:, : len(self.numeric)] *= self.gains.numpy()
        return weights.T, biases - weights[:, : len(self.numeric)] @ self.centres.numpy()

    def forward(self, table: Tensor) -> Tensor:
        numbers = table if len(self.numeric) == table.shape[1] else table.index_select(1, self.numeric)
        numbers = (numbers - self.centres.to(table.dtype)) * self.gains.to(table.dtype)
        parts = [numbers.nan_to_num(0.0).clamp(-LIMIT, LIMIT)]
        if len(self.labels):
            parts.append((table.index_select(1, self.label_columns) == self.labels).to(table.dtype))
        if len(self.gapped):
            parts.append(table.index_select(1, self.gapped).isnan().to(table.dtype))
        return torch.cat(parts, 1) if len(parts) > 1 else parts[0]


@kernel
def standardise(
    table: np.ndarray,
    numeric: np.ndarray,
    centres: np.ndarray,
    gains: np.ndarray,
    label_columns: np.ndarray,
    labels: np.ndarray,
    gapped: np.ndarray,
    encoded: np.ndarray,
) -> bool:
    """``Standardiser`` in one pass over the memory. The module is its reference, and the form that can be exported.

    Returns whether a cell was infinite.
    """
    n_infinite = 0
    for index in range(len(table)):
        row, out = table[index], encoded[index]
        for place in range(len(row)):
            n_infinite += abs(row[place]) == np.inf
        if len(numeric) == len(row):  # without a look-up, this loop takes SIMD
            for place in range(len(row)):
                value = (row[place] - centres[place]) * gains[place]
                out[place] = min(max(value, -LIMIT), LIMIT) if value == value else 0.0
        else:
            for place in range(len(numeric)):
                value = (row[numeric[place]] - centres[place]) * gains[place]
                out[place] = min(max(value, -LIMIT), LIMIT) if value == value else 0.0
        for place in range(len(labels)):
            out[len(numeric) + place] = row[label_columns[place]] == labels[place]
        for place in range(len(gapped)):
            out[len(numeric) + len(labels) + place] = np.isnan(row[gapped[place]])
    return n_infinite > 0
