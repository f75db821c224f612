"""The engine's distributions, clamps, schedules and stopping rules."""

import numpy as np
import pytest
from annealing.exact import all_states, assert_boltzmann, energies_of, random_graph

from boltzkit.kernels.cpu import tasks
from boltzkit.models.graph import Graph, Topology
from boltzkit.sampling.annealing import Annealing, anneal
from boltzkit.sampling.schedules import automatic_range, start_temperature, temperatures
from boltzkit.sampling.sweep_plan import Planner
from boltzkit.sampling.sweeper import Sweeper, random_states


@pytest.fixture(params=["lanes", "chains"])
def either_kernel(request, monkeypatch):
    costs = (1.0, 100.0) if request.param == "lanes" else (1e4, 100.0)
    monkeypatch.setattr(Planner, "_costs", lambda *_: costs)


@pytest.mark.usefixtures("either_kernel")
@pytest.mark.parametrize("spin", [True, False])
@pytest.mark.parametrize("order", ["fixed", "shuffled", "random"])
@pytest.mark.parametrize("acceptance", ["gibbs", "metropolis"])
def test_final_states_are_boltzmann_samples(acceptance, order, spin):
    graph, beta = random_graph(5, 1, spin), 0.4 if spin else 1.2
    states = random_states(50_000, 5, 2)
    Sweeper(graph, acceptance, order).run(states, np.full(50, beta), 3)
    assert_boltzmann(states, energies_of(graph, all_states(5)), beta)


@pytest.mark.usefixtures("either_kernel")
def test_each_chain_has_its_own_clamps_and_beta():
    graph, states = random_graph(5, 4), random_states(120_000, 5, 5)
    clamped = np.zeros_like(states)
    clamped[::2, 0], states[::2, 0] = True, True
    clamped[1::2, 3], states[1::2, 3] = True, False
    Sweeper(graph).run(states, np.full(40, 0.2), 6, clamped, beta_factors=np.tile([2, 3], 60_000))
    everything = all_states(5)
    energies = energies_of(graph, everything)
    assert_boltzmann(states[::2], np.where(everything[:, 0], energies, np.inf), 0.4)
    assert_boltzmann(states[1::2], np.where(everything[:, 3], np.inf, energies), 0.6)


@pytest.mark.parametrize("factors", [[1, 1], [1, 1.5]], ids=["from a table", "from logarithms"])
def test_integer_couplings_give_boltzmann_samples(factors):
    graph = random_graph(5, 1, spin=False, draw=lambda random, size: random.choice([-2, -1, 1, 2], size))
    states = random_states(100_000, 5, 0)
    Sweeper(graph, "metropolis").run(states, np.full(50, 0.9), 1, beta_factors=np.tile(factors, 50_000))
    assert_boltzmann(states[1::2], energies_of(graph, all_states(5)), 0.9 * factors[1])


def test_chains_in_neighbouring_lanes_are_independent():
    states = np.zeros((64, 20_000), bool)
    Sweeper(Graph(Topology(20_000, []), [], np.zeros(20_000))).run(states, [1.0], 0)
    scores = np.corrcoef(states)[np.triu_indices(64, 1)] * np.sqrt(20_000)
    assert np.abs(scores).max() < 4.5
    assert scores.std() == pytest.approx(1, abs=0.06)


@pytest.mark.usefixtures("either_kernel")
def test_repeated_and_reversed_edges_add_up():
    graph = Graph(Topology(3, [(0, 1), (1, 0), (2, 1)]), [0.3, 0.4, -0.5], [0.2, 0, 0])
    states = random_states(60_000, 3, 0)
    Sweeper(graph).run(states, np.ones(30), 1)
    merged = Graph(Topology(3, [(0, 1), (1, 2)]), [0.7, -0.5], [0.2, 0, 0])
    assert_boltzmann(states, energies_of(merged, all_states(3)), 1.0)


@pytest.mark.usefixtures("either_kernel")
@pytest.mark.parametrize(("threshold", "flipped"), [(0.3, [1, 1, 1, 0]), (0.45, [1, 1, 0, 0]), (0.9, [1, 0, 0, 0])])
def test_threshold_rule(threshold, flipped):
    graph = Graph(Topology(4, []), [], [0.01, 0, -0.5, -1], spin=False)  # sigmoid: 0.502, 0.5, 0.38, 0.27
    states = np.zeros((1, 4), bool)
    Sweeper(graph, "threshold", threshold=threshold).run(states, [1.0], 0)
    assert states[0].tolist() == flipped


@pytest.mark.usefixtures("either_kernel")
def test_at_zero_temperature_ties_stay_and_moves_are_reported():
    states = np.array([[True, False], [False, True]])
    moved = Sweeper(Graph(Topology(2, []), [], [1, 0]), "metropolis").run(states, [np.inf] * 3, 0)
    assert states.tolist() == [[True, False], [True, True]]
    assert moved.tolist() == [False, True]


@pytest.mark.parametrize("density", [0.03, 1.0])
def test_the_thread_count_changes_nothing(density, monkeypatch):
    sweeper, results = Sweeper(random_graph(150, 0, density=density)), []
    for n_threads in (1, 3):
        monkeypatch.setattr(tasks, "thread_count", lambda n_threads=n_threads: n_threads)
        results.append(random_states(200, 150, 0))
        sweeper.run(results[-1], np.linspace(0.1, 1, 100), 1)
    np.testing.assert_array_equal(*results)
    assert len(np.unique(results[0], axis=0)) > 20


def test_an_error_in_any_task_reaches_the_caller():
    def task(index):
        yield
        if index == 5:
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        tasks.share(task, 10, nanoseconds=1e9)


@pytest.mark.parametrize(
    ("cooling", "expected"),
    [
        ("geometric", [8, 4, 2, 1]),
        ("linear", [8, 17 / 3, 10 / 3, 1]),
        ("inverse", [8, 4, 8 / 3, 2]),
        ("logarithmic", 8 / np.log([2, 3, 4, 5])),
        (lambda hot, step: hot / 10**step, [8, 1]),
    ],
)
def test_cooling_formulas(cooling, expected):
    np.testing.assert_allclose(temperatures(cooling, 8, 1, 4), expected)


def test_automatic_cooling_is_linear_only_over_a_narrow_range():
    np.testing.assert_allclose(temperatures("auto", 5, 1, 5), [5, 4, 3, 2, 1])
    wide = temperatures("auto", 1e6, 1, 101)
    np.testing.assert_allclose(wide[[0, -1]], [1e6, 1])
    assert (wide < 10).sum() >= 5


def test_start_temperatures():
    graph = Graph(Topology(3, [(0, 1)]), [2], [1, 0, 2])
    assert start_temperature(graph, 2.5) == 2.5
    assert start_temperature(graph, "largest_flip") == 6
    assert start_temperature(graph, "energy_spread") == pytest.approx(3, rel=0.2)
    assert start_temperature(graph) == automatic_range(graph)[0]


@pytest.mark.parametrize("start", ["auto", "energy_spread", "largest_flip", 5.0])
@pytest.mark.parametrize("cooling", ["auto", "geometric", "linear", "inverse"])
def test_annealing_finds_the_ground_state(cooling, start):
    graph, states = random_graph(10, 7), random_states(64, 10, 0)
    anneal(Sweeper(graph), states, 0, Annealing(cooling, start, n_sweeps=5, max_quench_sweeps=10))
    ground = energies_of(graph, all_states(10)).min()
    assert graph.energies(states).min() == pytest.approx(ground)
    assert graph.energies(states).mean() == pytest.approx(ground, rel=0.05)


def test_annealing_to_a_final_temperature_samples_it():
    graph, states = random_graph(5, 1), random_states(50_000, 5, 0)
    course = anneal(Sweeper(graph), states, 0, Annealing("auto", 9, 2.5, n_temperatures=4, n_sweeps=30))
    assert course.n_sweeps.tolist() == [30] * 4
    assert_boltzmann(states, energies_of(graph, all_states(5)), 0.4)


def test_stopping_rules_end_the_loops_early():
    graph, states = random_graph(12, 3), random_states(64, 12, 0)
    settings = Annealing("geometric", 5.0, 1e-6, n_temperatures=50, n_sweeps=100, settled=0.05, stop_when_frozen=True)
    course = anneal(Sweeper(graph), states, 0, settings)
    assert 3 < len(course.temperatures) < 30
    assert 2 < course.n_sweeps.max() < 100
    assert course.n_sweeps[-1] == 2
    assert graph.flip_costs(states).min() > 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Topology(2, [(0, 2)]), r"\(0, 2\) names a unit outside"),
        (lambda: Topology(2, [(1, 1)]), "itself"),
        (lambda: Topology(2, [(0.5, 1)]), "integers"),
        (lambda: Graph(Topology(2, [(0, 1)]), [np.nan], [0, 0]), r"couplings\[0\] is nan"),
        (lambda: Graph(Topology(2, []), [], [0]), "biases must have shape"),
        (lambda: Sweeper(Graph(Topology.complete(3), [1e308] * 3, [0] * 3)), "overflow"),
        (lambda: Sweeper(random_graph(2, 0), "glauber"), "acceptance"),
        (lambda: Sweeper(random_graph(2, 0)).run(np.ones((1, 2)), [1], 0), "boolean"),
        (lambda: Sweeper(random_graph(2, 0)).run(np.ones((1, 3), bool), [1], 0), "shape"),
        (lambda: Sweeper(random_graph(2, 0)).run(np.ones((1, 2), bool), [-1], 0), "negative"),
        (lambda: Sweeper(random_graph(2, 0)).run(np.ones((1, 2), bool), [1], 0, np.ones(3, bool)), "clamped"),
        (lambda: temperatures("geometric", 1, 0, 5), "cannot lead"),
        (lambda: Annealing(n_sweeps=0), "n_sweeps"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
