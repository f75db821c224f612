"""Likelihood, tempering and annealing with every unit type, against quadrature that shares no code with them."""

import itertools

import numpy as np
import pytest
import torch
from scipy.special import log_ndtr, logsumexp
from scipy.stats import chisquare

from boltzkit.evaluation.equilibrium import Equilibrium
from boltzkit.evaluation.likelihood import log_probabilities
from boltzkit.evaluation.partition import round_trip
from boltzkit.evaluation.surprise import surprises
from boltzkit.kernels.cpu.backend import CpuBackend
from boltzkit.models.layers import Bipartite
from boltzkit.sampling.gibbs import Chains
from boltzkit.sampling.tempering import Cooling, ParallelTempering
from boltzkit.sampling.trajectory import ReservoirSwaps, Trajectory
from boltzkit.units.bernoulli import BERNOULLI
from boltzkit.units.categorical import Categorical
from boltzkit.units.gaussian import Gaussian
from boltzkit.units.layer import HIDDEN_UNITS, Layer
from boltzkit.units.rectified import Rectified

STEP, N_CHAINS = 0.1, 20_000
LAYER = Layer([(BERNOULLI, 1), (Categorical(3), 1), (Gaussian(), 1), (Rectified(), 1)])
CELLS = np.array(
    list(itertools.product(range(2), range(3), np.arange(-8, 8, STEP) + STEP / 2, np.arange(0, 8, STEP) + STEP / 2))
)
SLOTS = np.c_[
    CELLS[:, 0], np.eye(3)[CELLS[:, 1].astype(int)], CELLS[:, 2], CELLS[:, 2] ** 2, CELLS[:, 3], CELLS[:, 3] ** 2
]
WEIGHTS = np.random.default_rng(1).normal(0, 0.5, (8, 3)) * np.array([1, 1, 1, 1, 1, 0, 1, 0])[:, None]
VISIBLE_BIAS, HIDDEN_BIAS = np.array([0.3, 0, -0.5, 0.4, 0.5, -1.5, 0.4, -1.2]), np.array([0.2, -0.4, 0])
HIDDEN_SUMS = {
    "bernoulli": lambda f: np.logaddexp(0, f),
    "gaussian": lambda f: f**2 / 2 + np.log(2 * np.pi) / 2,
    "relu": lambda f: f**2 / 2 + np.log(2 * np.pi) / 2 + log_ndtr(f),
}


class Case:
    def __init__(self, hidden):
        parameters = (torch.tensor(part, dtype=torch.float32) for part in (WEIGHTS, VISIBLE_BIAS, HIDDEN_BIAS))
        self.backend = CpuBackend()
        self.model = Bipartite(self.backend, LAYER, Layer([(HIDDEN_UNITS[hidden], 3)]), *parameters)
        self.equilibrium = Equilibrium(self.model, torch.zeros(0, 8), seed=0)
        self.log_masses = SLOTS @ VISIBLE_BIAS + HIDDEN_SUMS[hidden](SLOTS @ WEIGHTS + HIDDEN_BIAS).sum(1)
        self.log_partition = logsumexp(self.log_masses) + 2 * np.log(STEP)

    def scaled(self, share):
        weights, *biases = self.model.tensors()
        return self.model.like(share * weights, *biases)

    def assert_drawn(self, slots):
        def boxes(cells):
            return (
                ((cells[:, 0] * 3 + cells[:, 1]) * 3 + np.digitize(cells[:, 2], [-0.4, 0.6])) * 2 + (cells[:, 3] > 0.5)
            ).astype(int)

        counts = np.bincount(boxes(LAYER.cells(slots).numpy()), minlength=36)
        right, wrong = (np.bincount(boxes(CELLS), np.exp(beta * self.log_masses)) for beta in (1, 1.1))
        assert chisquare(counts, right / right.sum() * len(slots)).pvalue > 1e-4
        assert chisquare(counts, wrong / wrong.sum() * len(slots)).pvalue < 1e-4


@pytest.fixture(scope="module", params=HIDDEN_SUMS)
def case(request):
    return Case(request.param)


def test_log_partition(case):
    estimate = case.equilibrium.log_partition
    assert estimate.method == ("exact" if case.model.hidden.is_binary else "ais")
    assert estimate.value == pytest.approx(case.log_partition, abs=0.002 + 2 * estimate.uncertainty)


@pytest.mark.parametrize("road", ["cooling", "trajectory"])
def test_annealing_is_right_in_both_directions(case, road):
    checkpoints = [case.scaled(0), case.scaled(0.7), case.model]
    path = Cooling(case.model, case.equilibrium.mixture) if road == "cooling" else Trajectory(checkpoints)
    estimate = round_trip(path, case.equilibrium.explorers, 2048, 100, seed=1).log_partition
    assert (estimate.forward, estimate.reverse) == pytest.approx([case.log_partition] * 2, abs=0.05)


def test_scores_integrate_over_gaps(case):
    row = CELLS[case.log_masses.argmax()]
    patterns = np.array(list(itertools.product([False, True], repeat=4)))
    scores = log_probabilities(case.equilibrium, np.where(patterns, np.nan, row))
    for gaps, score in zip(patterns, scores, strict=True):
        total = logsumexp(case.log_masses[((row == CELLS) | gaps).all(1)]) + gaps[2:].sum() * np.log(STEP)
        assert score == pytest.approx(total - case.log_partition, abs=0.12)


def test_surprise_is_a_cells_conditional_log_probability(case):
    number = int(np.argsort(case.log_masses)[-2000])
    others = [np.delete(CELLS[number] == CELLS, unit, axis=1).all(1) for unit in range(4)]
    exact = [logsumexp(case.log_masses[rows]) - case.log_masses[number] for rows in others] + np.log([1, 1, STEP, STEP])
    assert surprises(case.equilibrium, torch.from_numpy(CELLS[[number]]))[0].numpy() == pytest.approx(exact, abs=0.01)


def test_posterior_means(case):
    chosen = (CELLS[:, 1] == 2) & np.isclose(CELLS[:, 3], 1.05)
    means = case.equilibrium.posterior_means(torch.tensor([[np.nan, 2, np.nan, 1.05]]))[0][0]
    assert means.numpy() == pytest.approx(np.average(SLOTS[chosen], 0, np.exp(case.log_masses[chosen])), abs=0.1)


def test_gibbs_chains_sample_the_model(case):
    case.assert_drawn(Chains(case.model, case.backend.states_of(LAYER, N_CHAINS)).finish(40, seed=1)[0])


def test_parallel_tempering_samples_the_model(case):
    sampler = ParallelTempering(case.model, case.equilibrium.mixture, N_CHAINS, 3, seed=1)
    case.backend.loop(sampler.sweep).run(10, seed=2)
    cold = case.backend.states_of(LAYER, N_CHAINS)
    case.backend.once(lambda: sampler.take_cold(cold))
    case.assert_drawn(case.backend.unpack(cold, 8))


def test_swaps_with_a_checkpoints_samples_keep_both_distributions(case):
    checkpoint = case.scaled(0.3)
    old, new = (Chains(model, case.backend.states_of(LAYER, N_CHAINS)) for model in (checkpoint, case.model))
    old.run(20, seed=1)
    new.run(40, seed=2)
    before, swaps = old.visible_rows().mean(0), ReservoirSwaps(new, checkpoint, old.visible, 5)
    swaps.choose_partners(seed=3)
    case.backend.loop(swaps.swap).run(5, seed=4)
    assert 0.3 < swaps.acceptance(5) < 0.95
    case.assert_drawn(new.visible_rows())
    torch.testing.assert_close(old.visible_rows().mean(0), before, atol=0.03, rtol=0)
