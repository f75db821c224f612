"""A Gaussian process's linear algebra, in float64 on a CPU.

Large operations are NumPy's alone. SciPy has a BLAS of its own, and where the two take turns, each one's idle threads
spin on the other's cores.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

_JITTER = 1e-6  # as a share of the targets' variance
_MOST_FOR_LAPACK = 64  # rows, for which it starts no threads
_ROWS_AT_ONCE = 128  # their covariances stay in the cache
_NEGLIGIBLE = 1e-10  # of the prior's variance


def whitening(covariances: np.ndarray) -> np.ndarray:
    """The inverse of Cholesky's lower factor, by halves. It is NaN if there is none."""
    if len(covariances) <= _MOST_FOR_LAPACK:
        factor, failed = lapack.dpotrf(covariances, lower=True)
        return np.full_like(factor, np.nan) if failed else lapack.dtrtri(factor, lower=True)[0]
    half, inverse = len(covariances) // 2, np.zeros_like(covariances)
    first = inverse[:half, :half] = whitening(covariances[:half, :half])
    corner = covariances[half:, :half] @ first.T
    second = inverse[half:, half:] = whitening(covariances[half:, half:] - corner @ corner.T)
    inverse[half:, :half] = -second @ (corner @ first)
    return inverse


def _lower_product(lower: np.ndarray, values: np.ndarray) -> np.ndarray:
    """``lower @ values``, without most of the zeros."""
    product = np.empty_like(values)
    for first in range(0, len(lower), _ROWS_AT_ONCE):
        stop = first + _ROWS_AT_ONCE
        np.matmul(lower[first:stop, :stop], values[:stop], out=product[first:stop])
    return product


@dataclass(frozen=True)
class Prior:
    """A Gaussian kernel, and the variance of the noise on each target."""

    length: float
    scale: float
    noise: float

    def _extended(self, features: np.ndarray, is_left: bool) -> np.ndarray:
        """With two more columns, so that the product of a left row and a right one is their covariance's logarithm."""
        extended = np.ones((len(features), features.shape[1] + 2))
        scaled = np.divide(features, self.length, out=extended[:, 2:])
        extended[:, int(is_left)] = (np.log(self.scale) - np.einsum("ij,ij->i", scaled, scaled)) / 2
        return extended

    def covariances(self, some: np.ndarray, others: np.ndarray) -> np.ndarray:
        exponents = self._extended(some, True) @ self._extended(others, False).T
        return np.exp(exponents, out=exponents)

    def marginal_loss(self, features: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray, list[float]]:
        """Minus the log marginal likelihood for each target, and its gradients: by the features, and by each field."""
        covariances, n_outputs = self.covariances(features, features), targets.shape[1]
        noisy = covariances.copy()
        noisy.flat[:: len(noisy) + 1] += self.noise
        inverse = whitening(noisy)
        weights = inverse.T @ (inverse @ targets)
        loss = (np.log(2 * np.pi) + (targets * weights).mean()) / 2 - np.log(inverse.diagonal()).mean()
        slopes = inverse.T @ inverse  # by the covariances, times twice the number of rows
        slopes -= np.dot(weights / n_outputs, weights.T)
        by_noise = np.trace(slopes) / (2 * len(slopes))
        slopes *= covariances
        totals = slopes.sum(1)
        by_features = (slopes @ features - totals[:, None] * features) / (len(slopes) * self.length**2)
        by_length = -np.einsum("ij,ij", by_features, features) / self.length
        return float(loss), by_features, [by_length, totals.mean() / (2 * self.scale), by_noise]

    def predict(self, posterior: dict[str, np.ndarray], features: np.ndarray, with_spread: bool) -> np.ndarray:
        """The targets' means and then, if wanted, one column with the spread of a new target."""
        anchors, weights = self._extended(posterior["anchors"], False).T, posterior["weights"]
        outputs = np.empty((len(features), weights.shape[1] + with_spread))
        for first in range(0, len(features), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            covariances = self._extended(features[rows], True) @ anchors
            outputs[rows, : weights.shape[1]] = np.exp(covariances, out=covariances) @ weights
            if with_spread:
                outputs[rows, -1] = self.spreads(np.square(covariances @ posterior["reduction"]).sum(1))
        return outputs

    def spreads(self, explained: np.ndarray) -> np.ndarray:
        """Of new targets, when the evidence explains so much of the prior's variance."""
        return np.sqrt(np.maximum(self.scale - explained, 0) + self.noise)


class Evidence:
    """Batches of features and targets, projected on some of those features. With all, the posterior is exact.

    Memory does not grow with the rows, and a model file need not keep them.
    """

    def __init__(self, prior: Prior, anchors: np.ndarray, n_outputs: int) -> None:
        self._prior, self._anchors, self._precision = prior, anchors, np.eye(len(anchors))
        self._whitening = whitening(prior.covariances(anchors, anchors) + _JITTER * self._precision)
        self._pull = np.zeros((len(anchors), n_outputs))

    def _whitened(self, features: np.ndarray) -> np.ndarray:
        return _lower_product(self._whitening, self._prior.covariances(self._anchors, features))

    def add(self, features: np.ndarray, targets: np.ndarray) -> None:
        whitened = self._whitened(features)
        whitened *= self._prior.noise**-0.5
        self._precision += whitened @ whitened.T
        self._pull += whitened @ targets * self._prior.noise**-0.5

    def misses(self, features: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Of the predictions for rows that have not been added, in their own standard deviations."""
        whitened, inverse = self._whitened(features), whitening(self._precision)
        left = _lower_product(inverse, whitened)
        spreads = self._prior.spreads(np.square(whitened).sum(0) - np.square(left).sum(0))
        return (left.T @ (inverse @ self._pull) - targets) / spreads[:, None]

    def posterior(self) -> dict[str, np.ndarray]:
        """A row's covariances with the anchors, times the reduction, have the explained variance as their square."""
        inverse = whitening(self._precision)
        explained = np.eye(len(inverse)) - inverse.T @ inverse
        weights = self._whitening.T @ (inverse.T @ (inverse @ self._pull))
        factor, order, rank, _ = lapack.dpstrf(explained.T, tol=_NEGLIGIBLE, lower=True)  # it may be singular
        reduction = self._whitening[order - 1].T @ np.tril(factor[:, :rank])
        return {"anchors": self._anchors, "weights": weights, "reduction": reduction}
