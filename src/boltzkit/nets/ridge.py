"""Linear output layers in closed form: ridge regression, and the scale that turns its outputs into logits."""

from collections.abc import Sequence

import numpy as np
import scipy.optimize

from boltzkit.kernels.blas import serial_blas
from boltzkit.nets.losses import cross_entropy_by_hand


class Ridge:
    """Least squares with a free intercept, and of these penalties the one with the least leave-one-out error.

    Features and targets are float64. ``guesses`` holds what the other rows predict for each row.
    """

    def __init__(self, features: np.ndarray, targets: np.ndarray, penalties: Sequence[float]) -> None:
        self.centre, self.level, self._n_rows = features.mean(0), targets.mean(0), len(features)
        features, targets = features - self.centre, targets - self.level
        self._gram, self._cross = features.T @ features, features.T @ targets
        self._sums = np.zeros_like(self.centre), np.zeros_like(self.level)
        spectrum, self.axes = np.linalg.eigh(self._gram)
        self.spectrum, turned = np.maximum(spectrum, 0), self.axes.T @ features.T
        gains = 1 / (self.spectrum + np.array(penalties)[:, None])
        solutions = gains[:, None] * (self._cross.T @ self.axes)  # by penalty, output and axis
        misses = (solutions.reshape(-1, len(turned)) @ turned).reshape(len(gains), -1, len(features))
        np.subtract(np.ascontiguousarray(targets.T), misses, out=misses)
        misses /= np.maximum(1 - 1 / len(features) - gains @ np.square(turned, out=turned), 1e-12)[:, None]
        errors = np.einsum("ijk,ijk->i", misses, misses)
        best = int(errors.argmin())
        self.penalty, self.error = penalties[best], float(errors[best])
        self.guesses = targets + self.level - misses[best].T

    def add(self, features: np.ndarray, targets: np.ndarray) -> None:
        """More rows for ``solve``. The penalty stays as it is."""
        features, targets = features - self.centre, targets - self.level
        self._gram += features.T @ features
        self._cross += features.T @ targets
        self._sums = self._sums[0] + features.sum(0), self._sums[1] + targets.sum(0)
        self._n_rows += len(features)

    def solve(self) -> tuple[np.ndarray, np.ndarray]:
        """The (outputs, features) weights, and the intercepts."""
        shift, rise = (total / self._n_rows for total in self._sums)
        gram = self._gram - self._n_rows * np.outer(shift, shift)
        gram[np.diag_indices_from(gram)] += self.penalty
        weights = np.linalg.solve(gram, self._cross - self._n_rows * np.outer(shift, rise)).T
        return weights, self.level + rise - weights @ (self.centre + shift)


@serial_blas()
def calibrate(scores: np.ndarray, classes: np.ndarray) -> tuple[float, np.ndarray]:
    """The scale and offsets that make the likeliest logits of scores for unseen rows, as in Platt's method."""
    n_rows, n_classes = scores.shape
    doubt = 1 / (n_rows + n_classes)  # keeps the scale finite where the scores make no mistake
    scores = np.asfortranarray(scores)
    wanted = np.full_like(scores, doubt / n_classes)
    wanted[np.arange(n_rows), classes] += 1 - doubt

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        mean, errors = cross_entropy_by_hand(values[0] * scores + values[1:], wanted)
        return mean, np.append((errors * scores).sum(), errors.sum(0))

    bounds = [(1.0, None)] + [(None, None)] * n_classes
    best = scipy.optimize.minimize(loss, np.r_[5.0, np.zeros(n_classes)], jac=True, bounds=bounds, tol=1e-6).x
    return float(best[0]), best[1:]
