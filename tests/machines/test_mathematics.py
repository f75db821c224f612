"""Sums, gradients and samplers against enumeration."""

import numpy as np
import pytest
from annealing.exact import FITS, MISFITS, assert_boltzmann, p_value
from hypothesis import given, settings
from hypothesis import strategies as st
from machines.exact import Enumerated, equilibrium_of, random_cells, random_machine, two_mode_machine
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.special import log_expit

from boltzkit.evaluation import graph_equilibrium
from boltzkit.evaluation.graph_importance import importance_sums
from boltzkit.evaluation.graph_sums import MOST_TERMS, Plan
from boltzkit.learning.coordinates import Coordinates
from boltzkit.learning.objectives import Likelihood, PseudoLikelihood
from boltzkit.learning.patterns import Patterns
from boltzkit.learning.two_phase import Sampling, TwoPhase
from boltzkit.models.bit_rows import as_words, distinct_rows, nearest_columns
from boltzkit.models.graph import Graph, Topology
from boltzkit.models.pairs import Pairs
from boltzkit.sampling.darts import Darts
from boltzkit.sampling.quiet import rough_energies, sweeper_for
from boltzkit.sampling.sweeper import Sweeper

quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)
seeds, densities = st.integers(0, 2**16), st.sampled_from([0.0, 0.2, 0.5, 1.0])


@pytest.fixture
def no_exact_sums(monkeypatch):
    """Sends small graphs down the routes of large ones."""
    monkeypatch.setattr(graph_equilibrium, "MOST_TERMS", -1)
    monkeypatch.setattr(graph_equilibrium, "_MOST_ROW_TERMS", -1)
    monkeypatch.setattr("boltzkit.evaluation.graph_sums._FEW_FREE", 0)
    monkeypatch.setattr(graph_equilibrium, "_MOST_STEPS", 200)


@quick
@given(st.integers(1, 14), densities, st.sampled_from([0.0, 0.4, 0.95]), st.sampled_from([1.0, 200.0]), seeds)
def test_exact_sums_match_enumeration(n_units, density, free_share, scale, seed):
    graph = random_machine(n_units, seed, density, scale)
    exact, equilibrium, cells = (
        Enumerated.of_graph(graph),
        equilibrium_of(graph),
        random_cells(5, n_units, free_share, seed),
    )
    for rows in (cells, cells[:1]):  # gaps that differ, and gaps with a plan of their own
        assert_allclose(equilibrium.log_masses(rows), exact.log_masses(rows), atol=1e-8)
        assert_allclose(equilibrium.means(rows), exact.means(rows), atol=1e-8)
    assert equilibrium.log_partition.value == pytest.approx(exact.log_partition)


def test_plans_reach_as_far_as_the_edges_allow():
    def n_terms(topology):
        return Plan(Pairs(topology), np.ones(topology.n_units, bool)).n_terms

    assert n_terms(Topology.complete(24)) <= MOST_TERMS < n_terms(Topology.complete(25))
    assert n_terms(Topology(308, [(i, j) for i in range(300) for j in range(300, 308)])) < MOST_TERMS


def problem(n_hidden, n_inputs, density, free_share, seed):
    random, cells = np.random.default_rng(seed), random_cells(12, 5, free_share, seed)
    cells[:, :n_inputs] = cells[:, :n_inputs].clip(0)
    patterns = Patterns.of(cells, random.random(12) + 0.1, 12, n_inputs, False)
    pairs = Pairs(random_machine(5 + n_hidden, seed, density).topology)
    coordinates = Coordinates(pairs, patterns, 0.02, 0.05)
    is_learned = np.concatenate([pairs.upper, np.arange(pairs.n_units)]) >= n_inputs
    return patterns, coordinates, random.normal(size=len(is_learned)) * is_learned, is_learned


def enumerated_likelihood(patterns, coordinates, vector):
    exact, cells = Enumerated.of_graph(coordinates.graph(vector)), patterns.cells
    rows = exact.log_masses(cells) - exact.log_masses(cells[:, : patterns.n_inputs])
    return patterns.probabilities @ rows - coordinates.decays @ vector**2 / 2


@quick
@given(st.integers(0, 3), st.integers(0, 3), densities, st.sampled_from([0.0, 0.3]), seeds)
def test_exact_gradient_is_the_slope_of_the_enumerated_likelihood(n_hidden, n_inputs, density, free_share, seed):
    patterns, coordinates, vector, is_learned = problem(n_hidden, n_inputs, density, free_share, seed)
    value, gradient = Likelihood(coordinates.pairs, patterns)(coordinates, vector)
    assert value == pytest.approx(enumerated_likelihood(patterns, coordinates, vector))
    step = np.random.default_rng(seed).normal(size=len(vector)) * is_learned * 1e-5
    ends = [enumerated_likelihood(patterns, coordinates, vector + sign * step) for sign in (1, -1)]
    assert gradient @ step == pytest.approx((ends[0] - ends[1]) / 2, abs=1e-11)


@pytest.mark.parametrize("annealed", [False, True])
@pytest.mark.parametrize(("n_hidden", "n_inputs", "free_share"), [(0, 0, 0.0), (2, 0, 0.3), (2, 2, 0.0)])
def test_sampled_update_is_the_enumerated_gradient(annealed, n_hidden, n_inputs, free_share):
    patterns, coordinates, vector, is_learned = problem(n_hidden, n_inputs, 1.0, free_share, 3)
    learner = TwoPhase(coordinates, patterns, Sampling(40_000, 20, annealed, learning_rate=1.0), key=0)
    change = learner.update(learner.first_state(vector), 0.0)["vector"] - vector
    slopes = approx_fprime(vector, lambda point: enumerated_likelihood(patterns, coordinates, point), 1e-6)
    assert np.abs(slopes).max() > 0.1
    assert_allclose(change, slopes * is_learned, atol=0.012)


@pytest.mark.parametrize("is_dense", [True, False])
@pytest.mark.parametrize("n_inputs", [0, 2])
def test_pseudo_likelihood_and_its_gradient(is_dense, n_inputs):
    patterns, _, vector, is_learned = problem(0, n_inputs, 1.0, 0.0, 5)
    pairs = Pairs(Topology.complete(5))
    pairs.is_dense, coordinates = is_dense, Coordinates(pairs, patterns, 0.0)

    def enumerated(point):
        exact, total = Enumerated.of_graph(coordinates.graph(point)), 0.0
        for unit in range(n_inputs, 5):
            other = patterns.cells ^ (np.arange(5) == unit)
            total += patterns.probabilities @ log_expit(exact.log_masses(patterns.cells) - exact.log_masses(other))
        return total

    value, gradient = PseudoLikelihood(pairs, patterns)(coordinates, vector)
    assert value == pytest.approx(enumerated(vector), abs=1e-5)
    assert_allclose(gradient, approx_fprime(vector, enumerated, 1e-6) * is_learned, atol=1e-4)


@pytest.mark.parametrize("density", [0.3, 1.0])
@pytest.mark.parametrize("row", [[-1] * 9, [1, -1, 0] + [-1] * 6])
def test_exact_samples_follow_the_distribution(density, row):
    graph = random_machine(9, 1, density, scale=2.0)
    states = equilibrium_of(graph).sample(np.tile(np.int8(row), (100_000, 1)), key=0)
    assert_boltzmann(states, Enumerated.of_graph(graph).energies_given(row), 1.0)


def test_jumps_weigh_modes_that_sweeps_alone_cannot():
    graph, nothing = two_mode_machine(), np.zeros(10, bool)
    energies, sweeper = Enumerated.of_graph(graph).energies, Sweeper(graph)
    anchors = np.array([nothing, ~nothing, np.arange(10) < 3])  # one that is no minimum must do no harm
    alone, jumping, darts = np.zeros((100_000, 10), bool), np.zeros((100_000, 10), bool), Darts(graph, anchors, nothing)
    sweeper.run(alone, np.ones(60), 0)
    for step in range(30):
        darts.throw(jumping, step)
        sweeper.run(jumping, np.ones(2), step)
    assert p_value(alone, energies, 1.0) < MISFITS
    assert_boltzmann(jumping, energies, 1.0)


@pytest.mark.usefixtures("no_exact_sums")
@pytest.mark.parametrize("row", [[-1] * 10, [-1] * 4 + [1, 0] + [-1] * 4])
def test_chain_samples_follow_the_distribution(row):
    graph = two_mode_machine()
    states = equilibrium_of(graph).sample(np.tile(np.int8(row), (50_000, 1)), key=0)
    energies = Enumerated.of_graph(graph).energies_given(row)
    assert p_value(states, energies, 1.0) > FITS
    assert p_value(states, energies, 1.1) < MISFITS


@pytest.mark.usefixtures("no_exact_sums")
@pytest.mark.parametrize("graph", [random_machine(12, 2), two_mode_machine()], ids=["broad", "sharp"])
def test_annealed_partition_function_is_within_its_uncertainty(graph):
    found, truth = equilibrium_of(graph).log_partition, Enumerated.of_graph(graph).log_partition
    assert found.method == "ais"
    assert abs(found.value - truth) < min(3 * found.uncertainty, 0.05)
    assert_allclose([found.forward, found.reverse], truth, atol=0.2)


@pytest.mark.usefixtures("no_exact_sums")
@pytest.mark.parametrize("graph", [random_machine(12, 2, scale=0.4), two_mode_machine(12)], ids=["weak", "two modes"])
def test_estimates_for_rows_are_close_and_do_not_depend_on_the_batch(graph):
    exact, equilibrium, cells = Enumerated.of_graph(graph), equilibrium_of(graph), random_cells(8, 12, 0.8, 0)
    masses, means = equilibrium.log_masses(cells), equilibrium.means(cells)
    assert_allclose(masses, exact.log_masses(cells), atol=0.25)
    assert_allclose(means, exact.means(cells), atol=0.12)
    assert_allclose(equilibrium.log_masses(cells[3:4]), masses[3:4], atol=1e-9)
    assert_allclose(equilibrium.means(cells[3:4]), means[3:4], atol=1e-9)


def test_importance_sampling_knows_when_to_be_trusted():
    couplings = np.array([0.1, 1.6])[:, None, None] * (1 - np.eye(10))
    assert importance_sums(couplings, -couplings.sum(axis=2) / 2, key=0)[2].tolist() == [True, False]


@pytest.mark.parametrize("n_free", [3, 64, 100])
def test_importance_sampling_of_many_units_in_separate_pairs(n_free):
    graph = random_machine(2, 0)
    exact, nothing = Enumerated.of_graph(graph), np.full((1, 2), -1, np.int8)
    n_pairs, lone = divmod(n_free, 2)
    couplings = np.pad(np.kron(np.eye(n_pairs), (1 - np.eye(2)) * graph.couplings[0]), (0, lone))
    fields = np.pad(np.tile(graph.biases, n_pairs), (0, lone))
    log_sums, means, _ = importance_sums(couplings[None], fields[None], key=0)
    assert log_sums[0] == pytest.approx(n_pairs * exact.log_partition + lone * np.log(2), abs=0.15)
    assert_allclose(means[0, : 2 * n_pairs], np.tile(exact.means(nothing)[0], n_pairs), atol=0.02)


@quick
@given(st.integers(1, 1100), st.integers(0, 70), st.sampled_from([0.02, 0.5]), seeds)
def test_rows_of_bits_are_grouped_matched_and_counted(n_rows, n_units, share, seed):
    rows = np.random.default_rng(seed).random((n_rows, n_units)) < share
    firsts, groups = distinct_rows(rows)
    texts = [row.tobytes() for row in rows]
    assert [texts[first] for first in firsts] == list(dict.fromkeys(texts))
    assert (rows[firsts][groups] == rows).all()
    nearest, anchors = np.empty(n_rows, np.intp), rows[:9]
    nearest_columns(as_words(rows), as_words(anchors).T.copy(), nearest)
    assert (nearest == (rows[:, None] != anchors).sum(axis=2).argmin(axis=1)).all()
    if n_units:
        pairs = Pairs(Topology.complete(n_units))
        assert (pairs.counts(rows) == pairs.statistics(rows.astype(float), np.ones(n_rows))).all()


@pytest.mark.parametrize(("coupling", "n_sweeps"), [(0.5, 4), (7.0, 32)], ids=["loose", "with wide domains"])
def test_learning_sweeps_less_only_where_chains_mix_quickly(coupling, n_sweeps, monkeypatch):
    patterns, line = Patterns.of(random_cells(500, 80, 0.0, 0), np.ones(500), 500, 0, False), np.arange(79)
    coordinates, lengths = Coordinates(Pairs(Topology(80, np.c_[line, line + 1])), patterns, 0.0), []
    learner = TwoPhase(coordinates, patterns, Sampling(256, 32, False, 0.0, may_hurry=True), key=0)
    vector = np.r_[np.full(79, coupling), np.zeros(80)]
    state = learner.first_state(vector)
    Sweeper(coordinates.graph(vector)).run(state["negative"][0], np.ones(300), 0)
    monkeypatch.setattr(learner, "_settle", lambda *arguments: lengths.append(arguments[4]) or arguments[1])
    learner.update(state, 0.0)
    assert lengths == [n_sweeps]


def test_shortcuts_for_quiet_dense_graphs_change_no_result():
    dense, states = random_machine(60, 0), np.zeros((4096, 60), bool)
    rows = random_cells(50, 60, 0.0, 0) == 1
    assert_allclose(rough_energies(dense)(rows), dense.energies(rows), atol=1e-3)
    quiet = Graph(dense.topology, dense.couplings * 1e-3, np.full(60, -4.0), spin=False)
    sweeper = sweeper_for(quiet, states)
    assert sweeper.planner.plan(4096, 3, 1.0).kernel is not Sweeper(quiet).planner.plan(4096, 3, 1.0).kernel
    sweeper.run(states, np.ones(3), 0)
    assert states.mean() == pytest.approx(1 / (1 + np.exp(4)), abs=1e-3)
