"""What the machines learn with their defaults, and that explicit settings are obeyed."""

import itertools

import numpy as np
import pytest
from machines.exact import (
    XOR,
    Enumerated,
    bottleneck,
    draw_rows,
    flipped,
    parity,
    random_machine,
    random_patterns,
)
from numpy.testing import assert_allclose, assert_array_equal
from rbm.exact import with_gaps

import boltzkit as bk

EYE4, EYE8 = np.eye(4, dtype=int), np.eye(8, dtype=int)
TASKS = {
    "xor": (*parity(2), {}),
    "parity": (*parity(3), {}),
    "parity of five": (*parity(5), {}),
    "4-2-4": (EYE4, EYE4, {"edges": bottleneck(4, 2)}),
    "8-3-8": (EYE8, EYE8, {"edges": bottleneck(8, 3)}),
}


@pytest.mark.parametrize(("X", "y", "options"), TASKS.values(), ids=TASKS)
def test_classic_tasks_are_learned_in_both_forms(X, y, options):
    assert_array_equal(bk.BoltzmannAssociator(random_state=0, **options).fit(X, y).predict(X), y)
    patterns, wanted = np.column_stack([X, y]), np.random.default_rng(0).dirichlet(np.full(len(X), 4))
    bm = bk.BoltzmannMachine(random_state=0, **options).fit(patterns, sample_weight=wanted)
    frequencies = (bm.sample(20_000)[:, None] == patterns).all(axis=2).mean(axis=0)
    assert_allclose(frequencies, wanted, atol=0.03)


@pytest.mark.parametrize("algorithm", ["persistent", "annealing"])
def test_sampling_learns_xor(algorithm):
    options = {"n_components": 3, "algorithm": algorithm, "n_iter": 300, "n_chains": 256, "random_state": 0}
    bm = bk.BoltzmannMachine(**options).fit(XOR, sample_weight=[0.1, 0.2, 0.3, 0.4])
    assert_allclose(np.exp(Enumerated.of(bm).log_probabilities(XOR)), [0.1, 0.2, 0.3, 0.4], atol=0.03)
    assert bk.BoltzmannAssociator(**options).fit(*parity(2)).score(*parity(2)) == 1


@pytest.fixture(scope="module")
def memory():
    patterns, wanted = random_patterns(30, 100), np.random.default_rng(0).dirichlet(np.full(30, 2))
    return bk.BoltzmannMachine(random_state=0).fit(patterns, sample_weight=wanted), patterns, wanted


def test_memory_holds_more_than_hebbs_rule(memory):
    bm, patterns = memory[0], memory[1].repeat(10, axis=0)
    cues = flipped(patterns, 10)
    assert (bm.recall(cues) == patterns).all(axis=1).mean() >= 0.95
    assert (bk.Hopfield().fit(memory[1]).recall(cues) == patterns).all(axis=1).mean() < 0.2


def test_large_memory_keeps_its_patterns_probabilities(memory):
    bm, patterns, wanted = memory
    assert_allclose((bm.sample(4000)[:, None] == patterns).all(axis=2).mean(axis=0), wanted, atol=0.02)
    assert_allclose(np.exp(bm.score_samples(patterns)), wanted, atol=0.02)


def test_large_memory_completes_a_fifth_of_a_pattern(memory):
    bm, patterns, _ = memory
    assert_array_equal(bm.impute(np.where(np.arange(100) < 20, patterns, np.nan)), patterns)
    samples = bm.sample(50, given=dict(enumerate(patterns[3, :20])))
    assert (samples == patterns[3]).all(axis=1).mean() > 0.9


@pytest.mark.parametrize(
    ("algorithm", "gap_share"),
    [("exact", 0), ("exact", 0.2), ("pseudolikelihood", 0), ("persistent", 0), ("persistent", 0.2), ("annealing", 0)],
)
def test_inverse_ising_recovers_the_couplings(algorithm, gap_share):
    truth = random_machine(7, 4)
    spins = with_gaps(2 * draw_rows(truth, 20_000) - 1, gap_share)
    options = {"n_iter": 150, "n_sweeps": 4} if algorithm in ("persistent", "annealing") else {}
    bm = bk.BoltzmannMachine(algorithm=algorithm, random_state=0, **options).fit(spins)
    assert bm.n_components_ == 0
    assert_allclose(bm.couplings_[np.triu_indices(7, 1)], truth.couplings / 4, atol=0.05)


def test_a_whole_distribution_given_as_weights_is_recovered_exactly():
    truth = random_machine(8, 1)
    exact = Enumerated.of_graph(truth)
    bm = bk.BoltzmannMachine().fit(exact.states, sample_weight=np.exp(-exact.energies - exact.log_partition))
    assert_allclose(bm.couplings_[np.triu_indices(8, 1)], truth.couplings, atol=0.01)


def test_forty_spins_with_two_modes_match_their_correlations():
    """Too many states to list, and a pseudo-likelihood fit would misjudge the share of each mode."""
    random = np.random.default_rng(0)
    spins = np.where(random.random((3000, 1)) < 0.8, 1, -1) * np.where(random.random((3000, 40)) < 0.9, 1, -1)
    bm = bk.BoltzmannMachine(n_sweeps=4, random_state=0).fit(spins)
    samples = bm.sample(10_000)
    assert_allclose(samples.mean(axis=0), spins.mean(axis=0), atol=0.06)
    assert_allclose(samples.T @ samples / 10_000, spins.T @ spins / 3000, atol=0.05)
    assert bm.score(spins) == pytest.approx(-0.5 - 40 * 0.325, abs=0.4)  # the entropies of the mode and the noise


def test_rare_bursts_keep_their_share_of_the_covariances():
    """Chains are slow to enter and leave a burst, and the two bursts in a hundred rows make all the covariance."""
    random = np.random.default_rng(0)
    spikes = random.random((16_000, 40)) < np.where(random.random((16_000, 1)) < 0.02, 0.4, 0.03)
    centred = spikes - spikes.mean(axis=0)
    errors = np.sqrt(np.square(centred).T @ np.square(centred)) / len(spikes)
    # The noise of the bursts' share is common to all pairs, so it takes many samples and more than one fit to even out.
    samples = (bk.BoltzmannMachine(random_state=seed).fit(spikes).sample(240_000) for seed in (0, 1))
    gaps = [((np.cov(rows.T) - np.cov(spikes.T)) / errors)[np.triu_indices(40, 1)] for rows in samples]
    assert np.mean(np.square(gaps)) < 1


def test_a_sparse_graph_is_learned_on_its_own_edges():
    random = np.random.default_rng(0)
    spins = np.where(random.random((1500, 300)) < 0.8, 1, -1).cumprod(axis=1) * random.choice([-1, 1], (1500, 1))
    bm = bk.BoltzmannMachine(edges=list(itertools.pairwise(range(300))), n_iter=40, n_sweeps=4, random_state=0).fit(
        spins
    )
    assert_allclose(np.diagonal(bm.couplings_, 1), np.arctanh(0.6), atol=0.15)
    assert np.count_nonzero(bm.couplings_) == 2 * 299
    assert (bm.impute(with_gaps(spins[:20], 0.05)) == spins[:20]).mean() > 0.98


def test_noise_is_not_learned():
    noise = random_patterns(600, 12)
    bm = bk.BoltzmannMachine(random_state=0).fit(noise[:200])
    assert bm.n_components_ == 0
    assert bm.score(noise[200:]) > -12 * np.log(2) - 0.1


def test_a_learning_rate_gives_the_textbook_rule():
    rows = draw_rows(random_machine(4, 0), 50)
    before, after = (bk.BoltzmannMachine(0, learning_rate=0.3, n_iter=count).fit(rows) for count in (3, 4))
    exact = Enumerated.of(before)
    states = exact.states.astype(float)
    difference = rows.T @ rows / 50 - (states.T * np.exp(-exact.energies - exact.log_partition)) @ states
    change = after.couplings_ - before.couplings_ + np.diag(after.biases_ - before.biases_)
    assert_allclose(change, 0.3 * difference, atol=1e-12)
    assert after.n_iter_ == 4


@pytest.mark.parametrize("decay", [0.0, 0.05])
def test_weight_decay_is_what_remains_of_the_gradient(decay):
    rows = draw_rows(random_machine(5, 0), 500)
    bm = bk.BoltzmannMachine(0, weight_decay=decay).fit(rows)
    exact, upper = Enumerated.of(bm), np.triu_indices(5, 1)
    states = exact.states.astype(float)
    difference = rows.T @ rows / 500 - (states.T * np.exp(-exact.energies - exact.log_partition)) @ states
    assert_allclose(difference[upper], decay * bm.couplings_[upper], atol=2e-4)


@pytest.mark.parametrize("algorithm", ["exact", "persistent"])
def test_max_time_cuts_the_schedule_short(algorithm, monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr("boltzkit.learning.graph_job.working_time", lambda: next(ticks))
    rows = draw_rows(random_machine(8, 0), 300)
    bm = bk.BoltzmannMachine(2, algorithm=algorithm, max_time=60, random_state=0).fit(rows)
    assert next(ticks) < 70
    assert bm.score(rows) > bm.independent_score_samples(rows).mean() + 0.1
