"""A last correction of the probabilities of a model's modes.

Training's last steps leave each well-separated mode's total probability off by up to a few nats, because a change that
is negligible for one unit adds up over hundreds. Annealed samples measure those probabilities, and a small tilt of the
biases, found by reweighting the samples, brings the model's means back to the data's.
"""

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from boltzkit.evaluation.equilibrium import Equilibrium
from boltzkit.models.layers import Bipartite

# Above the variance of any one unit, so only directions in which many move together are tilted. The noise of very many
# units needs the larger.
_RIDGES = (1.0, 10.0)
_LEAST_GAIN = 0.002  # nats


def balance(equilibrium: Equilibrium, data_means: np.ndarray, seconds: float) -> Bipartite:
    """The tilted model, or the same one unless each half of the samples confirms the gain that the other half sees."""
    model, backend = equilibrium.model, equilibrium.backend
    states, estimates, uncertainty = equilibrium.population(seconds)
    excess, log_weights = backend.unpack(states, model.n_visible).cpu().numpy() - data_means, estimates.cpu().numpy()
    excess[:, model.visible.is_square] = 0  # a precision must stay positive
    first, second = ((excess[half::2], log_weights[half::2]) for half in (0, 1))
    gain, ridge = max(
        (min(_gain(_best_tilt(*first, ridge), *second), _gain(_best_tilt(*second, ridge), *first)), ridge)
        for ridge in _RIDGES
    )
    # Rough annealing underrates the same modes in both halves. Weights that are off by u feign a gain of up to u²/8.
    if gain < max(_LEAST_GAIN, uncertainty**2 / 8):
        return model
    tilt = torch.from_numpy(_best_tilt(excess, log_weights, ridge)).to(backend.device)
    return model.like(backend.read(model.weights), model.visible_bias + tilt, model.hidden_bias)


def _gain(tilt: np.ndarray, excess: np.ndarray, log_weights: np.ndarray) -> float:
    """The rise in the data's mean log-likelihood."""
    return float(logsumexp(log_weights) - logsumexp(log_weights + np.einsum("ij,j->i", excess, tilt)))


def _best_tilt(excess: np.ndarray, log_weights: np.ndarray, ridge: float) -> np.ndarray:
    def loss(tilt: np.ndarray) -> tuple[float, np.ndarray]:
        # einsum, unlike BLAS, rounds the same way on any number of threads.
        shares = softmax(log_weights + np.einsum("ij,j->i", excess, tilt))
        penalty = ridge * np.square(tilt).sum() / 2
        return penalty - _gain(tilt, excess, log_weights), np.einsum("i,ij->j", shares, excess) + ridge * tilt

    return np.asarray(minimize(loss, np.zeros(excess.shape[1]), jac=True, method="L-BFGS-B", options={"maxiter": 50}).x)
