"""Sums over gaps, against a sum over the hidden states that shares no code with them."""

import itertools

import numba
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from rbm.exact import Machine, Magnet
from scipy.special import expit, logsumexp, softmax

from boltzkit.evaluation.equilibrium import Equilibrium
from boltzkit.kernels.cpu.backend import CpuBackend
from boltzkit.models.layers import Bipartite
from boltzkit.units.bernoulli import BERNOULLI
from boltzkit.units.categorical import Categorical
from boltzkit.units.gaussian import Gaussian
from boltzkit.units.layer import Layer

PLACES = np.array([-1.0, 0.0, 0.5, 2.0])
LEVELS = {
    BERNOULLI: np.array([[0.0], [1.0]]),
    Categorical(5): np.eye(5),
    Categorical(4, tuple(PLACES)): np.c_[np.eye(4), PLACES, PLACES**2],
}
UNITS = [*LEVELS, Gaussian()] * 4
LAYER, N_HIDDEN, N_SWEEPS = Layer((unit, 1) for unit in UNITS), 7, 2000
STATES = np.array(list(itertools.product([0.0, 1.0], repeat=N_HIDDEN)))


class Case:
    def __init__(self, scale, seed=0):
        random = np.random.default_rng(seed)
        self.weights = (random.normal(0, scale, (LAYER.n_slots, N_HIDDEN)) * ~LAYER.is_square[:, None]).astype("f4")
        self.visible_bias = np.where(LAYER.is_square, -0.5 - scale**2, -self.weights.sum(1) / 2).astype("f4")
        self.hidden_bias = random.normal(size=N_HIDDEN).astype("f4")
        parameters = map(torch.from_numpy, (self.weights, self.visible_bias, self.hidden_bias))
        model = Bipartite(CpuBackend(), LAYER, Layer.binary(N_HIDDEN), *parameters)
        self.equilibrium = Equilibrium(model, torch.zeros(0, LAYER.n_slots), seed)

    def sum(self, rows):
        return self.equilibrium.sum_gaps(rows, N_SWEEPS, visible=True, hidden=True)

    def exact(self, row):
        """Given the hidden units, the cells are independent."""
        log_masses, means = STATES @ self.hidden_bias, []
        all_fields = np.split(STATES @ self.weights.T + self.visible_bias, LAYER.starts[1:-1], axis=1)
        for unit, cell, fields in zip(UNITS, row, all_fields, strict=True):
            if not np.isnan(cell):
                slots = LEVELS[unit][int(cell)] if unit in LEVELS else np.array([cell, cell**2])
                log_mass, mean = fields @ slots, np.tile(slots, (len(STATES), 1))
            elif unit in LEVELS:
                logits = fields @ LEVELS[unit].T
                log_mass, mean = logsumexp(logits, 1), softmax(logits, 1) @ LEVELS[unit]
            else:
                variance = -0.5 / fields[:, 1]
                centre = fields[:, 0] * variance
                log_mass = centre**2 / variance / 2 + np.log(2 * np.pi * variance) / 2
                mean = np.c_[centre, centre**2 + variance]
            log_masses, means = log_masses + log_mass, [*means, mean]
        return logsumexp(log_masses), softmax(log_masses) @ np.hstack(means), softmax(log_masses) @ STATES

    def errors(self, rows):
        """Of the log masses and of both layers' means, in the rows that were summed."""
        sums, exact = self.sum(rows), map(np.array, zip(*map(self.exact, rows), strict=True))
        return [(found - true)[~np.isnan(sums.log_masses)] for found, true in zip(sums, exact, strict=True)]


def gapped_rows(n_gaps, among=LAYER.n_units, n_rows=20):
    random = np.random.default_rng(n_gaps)
    columns = [random.integers(u.n_values, size=n_rows) if u in LEVELS else random.normal(size=n_rows) for u in UNITS]
    rows = np.column_stack(columns)
    for row in rows:
        row[random.choice(among, n_gaps, replace=False)] = np.nan
    return rows


@pytest.mark.parametrize("scale", [0.2, 1, 4])
@pytest.mark.parametrize("n_gaps", [0, 1, 4])
def test_few_discrete_gaps_are_summed_exactly(scale, n_gaps):
    log_masses, *means = Case(scale).errors(gapped_rows(n_gaps, np.flatnonzero(np.isfinite(LAYER.n_values))))
    assert_allclose(log_masses, np.zeros(20), atol=1e-9)
    assert_allclose(np.hstack(means), 0, atol=1e-5)


@pytest.mark.parametrize("scale", [0.2, 1, 4])
@pytest.mark.parametrize("n_gaps", [1, 2])
def test_a_grid_integrates_over_real_gaps(scale, n_gaps):
    log_masses, *means = Case(scale).errors(gapped_rows(n_gaps, np.flatnonzero(np.isinf(LAYER.n_values))))
    assert_allclose(log_masses, np.zeros(20), atol=1e-3)
    assert_allclose(np.hstack(means), 0, atol=0.01)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("scale", "n_gaps"), [(0.2, 12), (1, 6), (2, 6)])
def test_a_beam_is_close_where_it_is_sure(scale, n_gaps, seed):
    log_masses, visible, hidden = Case(scale, seed).errors(gapped_rows(n_gaps))
    assert len(log_masses) >= 15
    assert np.sqrt(np.mean(log_masses**2)) < 0.03
    assert max(np.sqrt(np.mean(errors**2)) for errors in (visible, hidden)) < 0.02


@pytest.mark.parametrize("seed", range(12))
def test_a_beam_keeps_both_of_two_far_modes_or_gives_up(seed):
    rbm, counts = Magnet().machine().rbm(), [(0, 0), (2, 2), (10, 10), (14, 14), (15, 15)]
    rbm._seed = seed
    rows = np.array([[1] * on + [0] * off + [np.nan] * (40 - on - off) for on, off in counts])
    errors = rbm._equilibrium().sum_gaps(rows, 2304).log_masses - [Magnet().log_mass(*count) for count in counts]
    assert abs(errors[-1]) < 1e-4
    assert np.nanmax(np.abs(errors)) < 0.1


def test_chains_take_the_rows_that_are_not_summed():
    case, rows = Case(1), gapped_rows(2)
    rows[3, 3] = 1000  # its odds would overflow
    assert_array_equal(np.isnan(case.sum(rows).log_masses), np.arange(20) == 3)
    hidden = case.equilibrium.posterior_means(torch.from_numpy(rows))[1]
    assert_allclose(hidden, [case.exact(row)[2] for row in rows], atol=0.01)


def test_a_row_gets_the_same_bits_alone_and_on_any_number_of_threads(monkeypatch):
    case, rows = Case(1), gapped_rows(6, n_rows=60)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 1)
    alone = [case.sum(row[None]) for row in rows]
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 3)
    for together, parts in zip(case.sum(rows), zip(*alone, strict=True), strict=True):
        assert_array_equal(together, np.concatenate(parts))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_rows_expand_as_their_units_say(dtype):
    cells = torch.from_numpy(gapped_rows(5)).to(dtype)
    expected = torch.cat([unit.expand(column[:, None]) for unit, column in zip(UNITS, cells.T, strict=True)], 1)
    torch.testing.assert_close(LAYER.expand(cells), expected, equal_nan=True)
    assert LAYER.expand(cells[:0]).shape == (0, LAYER.n_slots)


def test_a_beam_does_not_overlook_a_rare_cluster():
    """Its cells are all on together, and each alone is too unlikely for a beam to follow."""
    weights = np.r_[np.full(24, 7.0), np.ones(40)][None]
    machine = Machine(weights, np.r_[np.full(24, -3.5), np.full(40, -0.5)], np.array([-106.0]))
    rbm, rows = machine.rbm(), np.c_[np.full((9, 24), np.nan), np.arange(40) < np.arange(12, 30, 2)[:, None]]
    rbm._starts = np.packbits(np.arange(64) < 24 * (np.arange(20) < 2)[:, None], axis=1)
    log_odds = rows[:, 24:].sum(1) - 22
    assert_allclose(rbm.transform(rows)[:, 0], expit(log_odds), atol=0.1)
    scores = rbm.score_samples(rows)
    expected = np.logaddexp(0, log_odds) - rows[:, 24:].sum(1) / 2
    assert_allclose(scores - scores[0], expected - expected[0], atol=0.2)


def test_one_gap_is_summed_exactly_however_many_levels_it_has():
    random, layer = np.random.default_rng(0), Layer([(Categorical(1100), 1), (BERNOULLI, 1)])
    weights, bias = random.normal(size=(1101, 33)).astype("f4"), np.zeros(1101, "f4")
    model = Bipartite(CpuBackend(), layer, Layer.binary(33), *map(torch.from_numpy, (weights, bias, bias[:33])))
    sums = Equilibrium(model, torch.zeros(0, 1101), 0).sum_gaps(np.array([[np.nan, 0]]), 48, visible=True)
    assert_allclose(sums.visible[0, :-1], softmax(np.logaddexp(0, weights[:-1].astype(float)).sum(1)), atol=1e-6)


def test_chains_weigh_two_far_modes_from_little_evidence():
    rbm, errors = Magnet().machine().rbm(), []
    for rbm._seed in range(8):
        found = rbm.impute([[1, 1, 0, 0] + [np.nan] * 36], expected=True)[0, -1]
        errors.append(found - np.exp(Magnet().log_mass(3, 2) - Magnet().log_mass(2, 2)))
    assert np.sqrt(np.mean(np.square(errors))) < 0.06
