"""The last tilt of the biases, on made-up annealing results for two clusters of 784 bits."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

import boltzkit as bk
from boltzkit.learning.balance import balance

N_BITS, N_CHAINS, NOISE = 784, 1280, 0.03


def share_after_balance(share_seen, uncertainty, seed):
    """Of the cluster that is mostly on, which is a quarter of the data."""
    is_on = np.arange(N_CHAINS) < share_seen * N_CHAINS
    rows = is_on[:, None] ^ (np.random.default_rng(seed).random((N_CHAINS, N_BITS)) < NOISE)
    model = bk.RBM(2, n_iter=1, algorithm="pcd", random_state=0).fit(rows[:4])._equilibrium().model
    population = model.backend.pack(torch.from_numpy(rows)), torch.zeros(N_CHAINS, dtype=torch.float64), uncertainty
    equilibrium = SimpleNamespace(model=model, backend=model.backend, population=lambda _: population)
    tilted = balance(equilibrium, np.full(N_BITS, 0.25 * (1 - NOISE) + 0.75 * NOISE), 1.0)
    return np.average(is_on, weights=np.exp(rows @ (tilted.visible_bias - model.visible_bias).double().numpy()))


@pytest.mark.parametrize(("seed", "share_seen"), list(enumerate([0.05, 0.18, 0.32, 0.6])))
def test_a_cluster_gets_its_share_despite_the_noise_of_many_units(seed, share_seen):
    assert share_after_balance(share_seen, 0.1, seed) == pytest.approx(0.25, abs=0.03)  # worth 0.002 nats


def test_rough_annealing_is_not_acted_on():
    assert share_after_balance(0.05, 4.0, 0) == pytest.approx(0.05)
