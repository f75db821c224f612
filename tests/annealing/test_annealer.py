"""The dimod sampler: its interface, its distribution, and the inputs that break other annealers."""

import _thread
import os
import subprocess
import sys
import tracemalloc
import unittest

import dimod
import dimod.testing
import numpy as np
import pytest
from annealing.exact import all_states, assert_boltzmann, random_bqm

from boltzkit import Annealer
from boltzkit.kernels.cpu import tasks
from boltzkit.sampling.sweeper import Sweeper

sample = Annealer().sample


@dimod.testing.load_sampler_bqm_tests(Annealer)
class TestConformance(unittest.TestCase):
    def test_api(self):
        dimod.testing.assert_sampler_api(Annealer())


def all_energies(bqm):
    return bqm.energies((np.where(all_states(len(bqm)), 1, min(bqm.vartype.value)), range(len(bqm))))


def lattice(side, seed):
    """A ferromagnet in disguise, so that its ground energy is known: -2 for each spin."""
    signs, grid = np.random.default_rng(seed).choice([-1, 1], side**2), np.arange(side**2).reshape(side, side)
    rows, columns = np.tile(grid.ravel(), 2), np.concatenate([np.roll(grid, 1, axis).ravel() for axis in (0, 1)])
    return dimod.BQM.from_numpy_vectors(np.zeros(side**2), (rows, columns, -signs[rows] * signs[columns]), 0, "SPIN")


@pytest.mark.parametrize(("vartype", "beta"), [("SPIN", 0.4), ("BINARY", 1.2)])
def test_constant_beta_and_gibbs_give_boltzmann_samples(vartype, beta):
    bqm = random_bqm(5, 1, vartype)
    result = sample(bqm, (beta, beta), 50_000, 50, seed=0, proposal_acceptance_criteria="Gibbs")
    assert_boltzmann(result.record.sample > 0, all_energies(bqm), beta)
    np.testing.assert_allclose(result.record.energy, bqm.energies(result))


def test_tempering_samples_across_a_barrier_that_traps_one_chain():
    bqm = dimod.BQM.from_ising([0.1, 0.2, 0, 0, 0.6], {(i, j): -1.5 for j in range(4) for i in range(j)})
    common = {"num_sweeps": 200, "seed": 0, "proposal_acceptance_criteria": "Gibbs", "initial_states": [1] * 5}
    common |= {"num_reads": 70_000, "initial_states_generator": "tile"}
    assert sample(bqm, (1.2, 1.2), **common).record.sample[:, 0].mean() > 0.9
    tempered = sample(bqm, (0.05, 1.2), num_replicas=4, **common)
    assert_boltzmann(tempered.record.sample > 0, all_energies(bqm), 1.2)


@pytest.mark.parametrize(
    "options",
    [
        {"num_reads": 10},
        {"num_reads": 200, "randomize_order": True},
        {"num_reads": 10, "beta_schedule_type": "geometric", "num_sweeps_per_beta": 10},
        {"num_reads": 10, "beta_schedule_type": "linear", "beta_range": (0, 5)},
        {"num_replicas": 8},
        {"time_limit": 0.2},
        {"time_limit": 0.2, "num_reads": 3, "num_sweeps": 100},
        {"time_limit": 0.2, "num_replicas": 8},
    ],
)
@pytest.mark.parametrize("clamped", [None, {0: 1, 7: 0}])
def test_every_mode_finds_the_ground_state(options, clamped):
    bqm, everything = random_bqm(12, 2, "BINARY"), all_states(12)
    allowed = everything[:, 0] & ~everything[:, 7] if clamped else slice(None)
    result = sample(bqm, seed=0, clamped=clamped, **options)
    assert len(result) == options.get("num_reads", 1)
    assert result.first.energy == pytest.approx(all_energies(bqm)[allowed].min())
    assert not clamped or (result.record.sample[:, [0, 7]] == [1, 0]).all()
    np.testing.assert_allclose(result.record.energy, bqm.energies(result))


def test_a_sparse_problem_is_solved_alike_on_any_number_of_threads(monkeypatch):
    results = []
    for n_threads in (1, 3):
        monkeypatch.setattr(tasks, "thread_count", lambda n_threads=n_threads: n_threads)
        results.append(sample(lattice(24, 0), num_reads=130, seed=0).record)
    np.testing.assert_array_equal(*results)
    assert np.median(results[0].energy) == -2 * 24**2


def test_memory_is_linear_in_edges_and_in_spins_times_reads():
    bqm, n_reads = lattice(200, 0), 128
    sample(lattice(24, 0), num_reads=n_reads)  # compiles
    tracemalloc.start()
    sample(bqm, num_reads=n_reads, num_sweeps=100)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(bqm) * n_reads < peak < 4 * len(bqm) * n_reads + 100 * bqm.num_interactions


@pytest.mark.parametrize("n_reads", [1, 64])
def test_the_domain_walls_of_a_ring_meet(n_reads):
    ring = dimod.BQM.from_ising({}, {(spin, (spin + 1) % 20): -1 for spin in range(20)})
    assert np.median(sample(ring, num_reads=n_reads, seed=0).record.energy) == -20


def test_hubs_find_their_best_orientation():
    random = np.random.default_rng(0)
    leaves, hubs = np.repeat(np.arange(4, 404), 2), np.concatenate([random.permutation(4)[:2] for _ in range(400)])
    bqm = dimod.BQM.from_numpy_vectors(np.zeros(404), (leaves, hubs, np.ones(800)), 0, "SPIN")
    assert (sample(bqm, num_reads=64, seed=0).record.energy == -800).mean() > 0.9


@pytest.mark.parametrize(
    "options", [{"num_sweeps": 3}, {"num_sweeps": 1000}, {"num_sweeps": 12, "num_replicas": 3}], ids=str
)
def test_no_more_sweeps_are_spent_than_asked_for(options, monkeypatch):
    counts, run = [], Sweeper.run
    monkeypatch.setattr(Sweeper, "run", lambda *given: counts.append((len(given[1]), len(given[2]))) or run(*given))
    sample(lattice(24, 0), num_reads=128, **options)
    n_chains = 128 * options.get("num_replicas", 1)
    assert sum(n_sweeps for chains, n_sweeps in counts if chains == n_chains) == options["num_sweeps"]


@pytest.mark.parametrize(
    ("options", "betas"),
    [
        ({"beta_range": (1, 4), "num_sweeps": 3}, [1, 2, 4]),
        ({"beta_range": (1, 4), "num_sweeps": 1}, [4]),
        ({"beta_range": (0, 4), "num_sweeps": 3, "beta_schedule_type": "linear"}, [0, 2, 4]),
        ({"beta_range": (1, 4), "num_sweeps": 4, "num_sweeps_per_beta": 2}, [1, 1, 4, 4]),
        ({"beta_schedule": [3, 0, 1], "num_sweeps_per_beta": 2, "beta_schedule_type": "custom"}, [3, 3, 0, 0, 1, 1]),
    ],
)
def test_given_schedules_are_obeyed(options, betas, monkeypatch):
    seen = []
    monkeypatch.setattr(Sweeper, "run", lambda _, states, betas, *rest: seen.extend(betas))
    sample(random_bqm(3, 0), **options)
    assert seen == pytest.approx(betas)


def test_initial_states_follow_labels_and_vartype():
    bqm = dimod.BQM({"b": 1, "a": -1, ("c", 1): 2}, {}, 0, "SPIN")
    starts = [{"a": 1, ("c", 1): 0, "b": 0}, {"a": 0, ("c", 1): 0, "b": 1}]
    result = sample(bqm, num_sweeps=0, initial_states=starts, initial_states_generator="tile", num_reads=3)
    rows = [{label: (value + 1) // 2 for label, value in row.items()} for row in result.samples(sorted_by=None)]
    assert rows == [*starts, starts[0]]
    assert len(sample(bqm, initial_states=starts)) == 2
    assert len(sample(bqm, initial_states=starts, num_reads=5)) == 5


@pytest.mark.parametrize("options", [{"num_sweeps": 8}, {"num_sweeps": 8, "num_replicas": 2}, {"time_limit": 1e-6}])
def test_a_search_does_not_lose_its_initial_state(options):
    bqm = lattice(40, 0)
    best = sample(bqm, num_reads=20, seed=0).first
    assert sample(bqm, seed=0, **options).first.energy > best.energy
    assert sample(bqm, seed=0, initial_states=best.sample, **options).first.energy <= best.energy


def test_a_beta_of_zero_gives_coin_flips():
    result = sample(random_bqm(4, 0), (0, 0), 20_000, 1, seed=0, proposal_acceptance_criteria="Gibbs")
    np.testing.assert_allclose((result.record.sample > 0).mean(axis=0), 0.5, atol=0.015)


def test_coefficients_too_small_to_invert():
    assert sample(dimod.BQM.from_ising([1e-310, -1e-310], {})).first.sample == {0: -1, 1: 1}


def test_interrupt_function_is_asked_after_each_read():
    answers = iter([False] * 4 + [True])
    assert len(sample(random_bqm(4, 0), num_reads=100, interrupt_function=lambda: next(answers))) == 5
    assert len(sample(random_bqm(4, 0), time_limit=1e6, interrupt_function=lambda: True)) == 1


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
@pytest.mark.parametrize("scale", [1, 1e9])
def test_weak_fields_reach_the_ground_state_at_any_scale(scale, vartype):
    fields = np.random.default_rng(0).choice([-0.001, 0.001], 100) * scale
    result = sample(dimod.BQM.from_ising(fields, {}).change_vartype(vartype, False), num_reads=50, seed=0)
    assert ((result.record.sample > 0) == (fields < 0)).all()


@pytest.mark.parametrize("bqm", [lattice(10, 0), random_bqm(100, 0, density=0.1)], ids=["equal", "gaussian"])
def test_the_range_ignores_scale_vartype_and_stray_coefficients(bqm):
    def beta_range(model):
        return np.array(sample(model, num_sweeps=1).info["beta_range"])

    plain = beta_range(bqm)
    assert plain[1] / plain[0] < 20
    np.testing.assert_allclose(beta_range(bqm * 1e-9) * 1e-9, plain)
    np.testing.assert_allclose(beta_range(bqm.change_vartype("BINARY", False)), plain)
    for stray in (1e-12, 1e12):
        changed = bqm.copy()
        changed.set_quadratic(3, 57, stray)
        changed.set_linear("alone", stray)
        np.testing.assert_allclose(beta_range(changed), plain, rtol=0.25)


def test_a_huge_penalty_does_not_drown_the_objective():
    bqm = dimod.BQM.from_qubo({(i, i): -1 - i / 7 for i in range(8)} | {(i, i + 1): 1e9 for i in range(0, 8, 2)})
    result = sample(bqm, (0.8, 0.8), 150_000, 40, seed=0, proposal_acceptance_criteria="Gibbs")
    energies = all_energies(bqm)
    assert_boltzmann(result.record.sample > 0, np.where(energies > 1e8, np.inf, energies), 0.8)


@pytest.mark.parametrize("options", [{}, {"num_reads": 70}, {"time_limit": 0.01}, {"num_replicas": 2}], ids=str)
@pytest.mark.parametrize(
    ("bqm", "energy"),
    [
        (dimod.BQM({"a": 3}, {}, 1, "SPIN"), -2),
        (dimod.BQM({}, {}, 1, "SPIN"), 1),
        (dimod.BQM({0: 0, 1: 0}, {(0, 1): 0}, 0, "BINARY"), 0),
    ],
)
def test_degenerate_models(bqm, energy, options):
    result = sample(bqm, **options)
    dimod.testing.assert_sampleset_energies(result, bqm)
    assert result.record.energy.tolist() == [energy] * options.get("num_reads", 1)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_coefficients_that_are_not_finite_are_named(value):
    with pytest.raises(ValueError, match=rf"coupling of \('[ab]', '[ab]'\) is {value}"):
        Annealer().sample_ising({}, {("a", "b"): value, ("b", "c"): 1})
    with pytest.raises(ValueError, match=f"variable 'c' is {value}"):
        Annealer().sample_ising({"c": value}, {("a", "b"): 1})


@pytest.mark.parametrize(
    "options",
    [
        {"initial_states": [0, 10]},
        {"initial_states": {0: 1}},
        {"initial_states_generator": "guess"},
        {"num_reads": 0},
        {"num_reads": 1.5},
        {"num_sweeps": -1},
        {"num_sweeps": 10, "num_sweeps_per_beta": 3},
        {"num_replicas": 1},
        {"seed": -1},
        {"beta_range": (0, 1)},
        {"beta_range": (1, 2, 3)},
        {"beta_range": (np.nan, 1)},
        {"beta_range": (1, 3), "beta_schedule": [1, 2]},
        {"beta_schedule": [1, -1]},
        {"beta_schedule": [1], "beta_schedule_type": "linear"},
        {"beta_schedule_type": "cubic"},
        {"proposal_acceptance_criteria": "always"},
        {"interrupt_function": 3},
        {"time_limit": np.inf},
        {"clamped": {5: 1}},
        {"clamped": {0: 0}},
    ],
    ids=str,
)
def test_bad_arguments_are_named(options):
    with pytest.raises((ValueError, TypeError), match=next(iter(options))):
        sample(random_bqm(2, 0), **options)


def test_a_misspelt_parameter_is_named():
    with pytest.warns(dimod.exceptions.SamplerUnknownArgWarning, match="num_read"):
        sample(random_bqm(2, 0), num_read=50)


def test_processes_agree_on_string_labels_and_import_no_torch():
    program = """
import sys, boltzkit
from boltzkit.cli import solve
from boltzkit.io import problems
pairs = {(f"v{i}", f"v{(i * 7 + 1) % 30}") for i in range(30)} | {("v0", 5)}
result = boltzkit.Annealer().sample_ising({}, dict.fromkeys(pairs, 1), num_reads=3, num_sweeps=9, seed=1)
assert not {"torch", "sklearn"} & set(sys.modules)
print(list(result.variables), result.record.sample.tolist())
"""
    outputs = [
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    ]
    assert outputs[0] == outputs[1] != b""


@pytest.mark.parametrize(
    "options",
    [{"num_sweeps": 10**7, "num_reads": 128}, {"time_limit": 1e5}, {"time_limit": 1e5, "num_replicas": 4}],
    ids=str,
)
def test_ctrl_c_keeps_the_best_so_far(options, monkeypatch):
    calls, share = iter(range(10**9)), tasks.share

    def interrupting(task, n_tasks, nanoseconds):
        def watched(index):
            for _ in task(index):
                if next(calls) == 12:
                    _thread.interrupt_main()
                yield

        share(watched, n_tasks, nanoseconds)

    monkeypatch.setattr("boltzkit.sampling.sweeper.share", interrupting)
    bqm = lattice(30, 0)
    with pytest.warns(RuntimeWarning, match="Interrupted"):
        result = sample(bqm, seed=0, **options)
    assert result.info["interrupted"]
    assert result.first.energy == bqm.energy(result.first.sample) < -1.3 * 30**2  # a random state has about 0
