"""The kernels against the plain reference, flip for flip."""

import numpy as np
import pytest
from annealing.exact import all_states, energies_of, random_graph
from hypothesis import given, settings
from hypothesis import strategies as st

from boltzkit.kernels.cpu import sweep_rules
from boltzkit.kernels.cpu.graph_bits import LANES
from boltzkit.kernels.cpu.sweep_chain import sweep_chains
from boltzkit.kernels.cpu.sweep_lanes import sweep_lanes
from boltzkit.kernels.cpu.sweep_tiles import sweep_tiles
from boltzkit.kernels.reference.sweep import sweep
from boltzkit.kernels.streams import derive
from boltzkit.models.graph import Graph, Topology
from boltzkit.sampling.minimise import improve
from boltzkit.sampling.sweeper import Sweeper, random_states

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)


def noise_at(acceptance, key, positions):
    leading = np.array([(derive(key, at // 4) >> 16 * (at % 4) & 0xFFFF) ^ 0x8000 for at in positions])
    trailing = np.array([derive(key, -2 - at // LANES) & 127 for at in positions])
    uniform = (128 * leading + trailing + 0.5) / 2**23
    return {
        "gibbs": np.log(1 / uniform - 1),
        "metropolis": -np.log(uniform),
        "damped": -np.log(uniform) - 0.02,
        "threshold": np.full(len(uniform), np.log(1 / 0.3 - 1)),
    }[acceptance]


def visits_of(order, n_units, sweep_key):
    key, visits = derive(sweep_key, sweep_rules.ORDER_STREAM), list(range(n_units))
    draws = [derive(key, visit) >> 32 & 0xFFFFFFFF for visit in range(n_units)]
    if order == "random":
        return [draw * n_units >> 32 for draw in draws]
    for visit, draw in enumerate(draws if order == "shuffled" else ()):
        other = draw * (visit + 1) >> 32
        visits[visit], visits[other] = visits[other], visits[visit]
    return visits


def integers(bound):
    return lambda random, size: random.integers(-bound, bound + 1, size) / 8


@pytest.mark.parametrize(
    ("acceptance", "order"),
    [("gibbs", "fixed"), ("metropolis", "shuffled"), ("damped", "fixed"), ("threshold", "random")],
)
@pytest.mark.parametrize(
    ("n_chains", "density", "draw", "beta", "kernel", "dtype"),
    [
        (60, 0.08, integers(3), 2.0, sweep_lanes, np.int8),
        (60, 0.08, integers(3), 14.0, sweep_lanes, np.int8),  # cold enough for a table of chances
        (60, 0.2, integers(3), 14.0, sweep_lanes, np.int8),  # enough neighbours for a mirror in bytes
        (60, 0.2, integers(300), 14.0, sweep_lanes, np.int16),
        (60, 0.2, None, 0.7, sweep_lanes, np.float32),
        (60, 0.08, integers(300), 0.02, sweep_lanes, np.int16),
        (60, 0.08, None, 0.7, sweep_lanes, np.float32),
        (60, 0.08, None, 1e5, sweep_lanes, np.float64),
        (3, 0.08, None, 0.7, sweep_chains, np.float64),
        (2, 1.0, None, 0.3, sweep_chains, np.float32),
        (2, 1.0, None, 1e5, sweep_chains, np.float64),
    ],
)
def test_kernels_match_the_reference(acceptance, order, n_chains, density, draw, beta, kernel, dtype):
    n_units, key, betas = 70, 5, [beta / 2, beta]
    graph = random_graph(n_units, 0, spin=False, density=density, draw=draw)
    sweeper = Sweeper(graph, acceptance, order, threshold=0.3)
    plan = sweeper.planner.plan(n_chains, len(betas), beta)
    assert (plan.kernel, plan.arrays[2].dtype) == (kernel, dtype)
    clamped = np.random.default_rng(2).random((n_chains, n_units)) < 0.2
    assert_as_reference(sweeper, acceptance, betas, key, clamped, range(n_chains))


def assert_as_reference(sweeper, acceptance, betas, key, clamped, chains):
    graph, n_chains, n_units = sweeper.graph, max(chains) + 1, sweeper.graph.n_units
    plan, states = sweeper.planner.plan(n_chains, len(betas), max(betas)), random_states(n_chains, n_units, 1)
    start, expected, weights = states.copy(), states.copy(), np.zeros((n_units, n_units))
    weights[tuple(graph.edges.T)] = graph.couplings

    moved = sweeper.run(states, betas, key, clamped)

    for chain in chains:
        (group, place), held = divmod(chain, plan.group_size), np.broadcast_to(clamped, states.shape)[chain]
        first, in_lanes = place // LANES * LANES * n_units + place % LANES, plan.kernel is not sweep_chains
        for step, beta in enumerate(betas):
            sweep_key = derive(key, group, step) if in_lanes else derive(key, group, place, step)
            positions = range(first, first + LANES * n_units, LANES) if in_lanes else range(n_units)
            noise, visits = noise_at(acceptance, sweep_key, positions), visits_of(sweeper.order, n_units, sweep_key)
            sweep(weights + weights.T, graph.biases, expected[chain], held, beta, visits, noise)
    np.testing.assert_array_equal(states[chains], expected[chains])
    assert moved[(states != start).any(axis=1)].all()


@pytest.mark.parametrize(
    ("acceptance", "n_units", "n_chains", "clamps"),
    [
        ("gibbs", 70, 60, "own"),
        ("damped", 96, 300, "shared"),
        ("threshold", 65, 257, "own"),
        ("gibbs", 129, 40, "no"),
    ],
)
def test_tiles_match_the_reference(acceptance, n_units, n_chains, clamps):
    sweeper = Sweeper(random_graph(n_units, 0, spin=False, density=1.0), acceptance, threshold=0.3)
    assert sweeper.planner.plan(n_chains, 2, 0.3).kernel is sweep_tiles
    own = np.random.default_rng(2).random((n_chains, n_units)) < 0.2
    clamped = {"own": own, "shared": np.arange(n_units) < 40, "no": np.zeros(n_units, bool)}[clamps]
    assert_as_reference(sweeper, acceptance, [0.15, 0.3], 5, clamped, [*range(n_chains - 1, -1, -23)])


def test_large_whole_inputs_are_summed_exactly_in_single_precision():
    graph = random_graph(70, 0, spin=False, density=1.0, draw=integers(20_000))
    sweeper, states = Sweeper(graph), random_states(LANES, 70, 0)
    assert sweeper.planner.plan(LANES, 100, np.inf).kernel is sweep_tiles
    alone = states.copy()
    sweeper.descend(states, 100)
    for row in alone:
        sweeper.descend(row[None], 100)
    np.testing.assert_array_equal(states, alone)
    assert graph.flip_costs(states).min() >= 0


@pytest.mark.parametrize("draw", [None, integers(3)])
def test_new_biases_give_the_flips_of_a_new_graph(draw):
    graph, biases = random_graph(70, 0, spin=False, density=1.0, draw=draw), np.linspace(-3, 3, 70)
    reused, fresh, sweeper = random_states(LANES, 70, 0), random_states(LANES, 70, 0), Sweeper(graph)
    sweeper.run(reused.copy(), [0.3], 0)
    sweeper.with_biases(biases).run(reused, [0.3], 0)
    Sweeper(Graph(graph.topology, graph.couplings, biases, spin=False)).run(fresh, [0.3], 0)
    np.testing.assert_array_equal(reused, fresh)


def test_a_chance_below_the_resolution_of_the_table_is_still_taken():
    n_units, chance = 200_000, 2.0**-17
    graph, states = Graph(Topology(n_units, []), [], -np.ones(n_units), spin=False), np.zeros((LANES, n_units), bool)
    Sweeper(graph, "metropolis").run(states, [-np.log(chance)], 0)
    assert states.sum() == pytest.approx(chance * states.size, rel=0.35)


@pytest.mark.parametrize("reach", [127, 128, 32767, 32768])
def test_inputs_at_the_limit_of_an_integer_type_do_not_wrap(reach):
    graph = Graph(Topology(3, [(0, 1), (0, 2)]), [reach - 1, 1], [0, 0, 0], spin=False)
    states = np.tile([False, True, True], (LANES, 1))
    Sweeper(graph).descend(states, 1, clamped=np.array([False, True, True]))
    assert states.all()


@quick
@given(st.integers(0, 70), st.integers(0, 130), st.booleans(), st.floats(0, 1), st.integers(0, 99))
def test_energies_and_flip_costs(n_units, n_chains, spin, density, seed):
    graph, states = random_graph(n_units, seed, spin, density), random_states(n_chains, n_units, seed)
    np.testing.assert_allclose(graph.energies(states), energies_of(graph, states), atol=1e-9)
    for unit in range(0, n_units, 23):
        flipped = states ^ (np.arange(n_units) == unit)
        change = energies_of(graph, flipped) - energies_of(graph, states)
        np.testing.assert_allclose(graph.flip_costs(states)[:, unit], change, atol=1e-9)


@quick
@given(st.integers(1, 40), st.sampled_from([1, 70]), st.booleans(), st.integers(-200, 200), st.integers(0, 99))
def test_descent_ends_in_a_local_minimum_at_any_scale(n_units, n_chains, spin, exponent, seed):
    draw = integers(5) if seed % 2 else None
    plain = random_graph(n_units, seed, spin, density=0.3, draw=draw)
    scaled = Graph(plain.topology, plain.couplings * 10.0**exponent, plain.biases * 10.0**exponent, spin)
    states = random_states(n_chains, n_units, seed)
    Sweeper(scaled).descend(states, 100)
    assert plain.flip_costs(states).min() > -1e-9


@quick
@given(st.booleans(), st.integers(0, 999))
def test_crossover_is_the_best_choice_of_clusters(spin, seed):
    graph, candidates = random_graph(9, seed, spin, density=0.25), all_states(9)
    state, donor = random_states(2, 9, seed)
    taken, differs = candidates != state, state != donor
    inside = graph.edges[differs[graph.edges].all(axis=1)]
    whole_clusters = ~taken[:, ~differs].any(axis=1) & (taken[:, inside[:, 0]] == taken[:, inside[:, 1]]).all(axis=1)
    improve(Sweeper(graph), state[None], donor[None])
    assert energies_of(graph, state[None]) == pytest.approx(energies_of(graph, candidates[whole_clusters]).min())
