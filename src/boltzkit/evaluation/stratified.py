"""The draws of a deep model's hidden states that its bound weighs. They depend on the row alone."""

import zlib
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from boltzkit.kernels.base import Matrix
from boltzkit.kernels.deep.backend import DeepBackend, Drawing
from boltzkit.kernels.deep.draws import N_DRAWS
from boltzkit.kernels.reference.noise import uniforms
from boltzkit.kernels.streams import derive


def _strata(key: int, width: int) -> Tensor:
    """Where each draw's stratum begins, in a random order for each unit."""
    return (uniforms(key, torch.arange(N_DRAWS), width).argsort(0) / N_DRAWS).float()


@lru_cache(maxsize=16)
def _strata_for_kernel(key: int, width: int) -> Matrix:
    return DeepBackend().as_matrix(_strata(key, width))


class Stratified:
    """For each unit one number in each stratum, shifted by a hash of the row: rows' errors average out."""

    def __init__(self, seed: int, streams: np.ndarray) -> None:
        self._seed, self._streams = seed, streams

    @classmethod
    def of(cls, seed: int, cells: np.ndarray) -> "Stratified":
        plain = np.add(cells, 0.0, dtype=np.float32, order="C")  # -0.0 becomes 0.0
        plain[np.isnan(plain)] = -1
        return cls(seed, np.fromiter(map(zlib.crc32, plain), np.int64, len(plain)))

    def __getitem__(self, rows: np.ndarray | slice) -> "Stratified":
        return Stratified(self._seed, self._streams[rows])

    def uniforms(self, level: int, width: int, device: torch.device) -> Tensor:
        """As (draws, rows, units)."""
        shifts = uniforms(derive(self._seed, 5, level), torch.from_numpy(self._streams).to(device), width)
        return (shifts + _strata(derive(self._seed, 4, level), width).to(device)[:, None]).frac()

    def drawing(self, level: int, width: int) -> Drawing:
        """The same numbers, for the kernel."""
        strata = _strata_for_kernel(derive(self._seed, 4, level), width)
        return strata, torch.from_numpy(self._streams), derive(self._seed, 5, level)


def log_mean_weights(log_weights: Tensor) -> Tensor:
    """Of each row, for a (rows, draws) tensor on the CPU. NumPy leaves torch's threads asleep."""
    values = log_weights.numpy()
    peaks = values.max(1)
    return torch.from_numpy(peaks + np.log(np.exp(values - peaks[:, None]).mean(1)))
