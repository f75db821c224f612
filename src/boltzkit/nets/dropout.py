"""Dropout that keeps up with the matrix products."""

import math

import numpy as np
import torch
from torch import Tensor, nn

_LEVELS = 2**16
_FEWEST_VALUES = 4096  # below this, seeding a generator costs more than it saves


class Dropout(nn.Dropout):
    """On a CPU, PyTorch's own spends 64 random bits on each value, and takes longer than the layer that follows."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p > 0):
            return input
        if not input.is_cpu:
            return super().forward(input)
        return input * torch.from_numpy(self.gains(input.shape)).to(input.dtype)

    def gains(self, shape: tuple[int, ...]) -> np.ndarray:
        """0 for each value that is dropped, and for the others what keeps the mean."""
        if (size := math.prod(shape)) < _FEWEST_VALUES:
            return nn.functional.dropout(torch.ones(shape, dtype=torch.float32), self.p).numpy()
        words = np.random.SFC64(int(torch.randint(2**62, ()))).random_raw(-(-size // 4))
        threshold = min(round(self.p * _LEVELS), _LEVELS - 1)
        gains = (words.view(np.uint16)[:size] >= threshold).astype(np.float32).reshape(shape)
        return np.multiply(gains, _LEVELS / (_LEVELS - threshold), out=gains)
