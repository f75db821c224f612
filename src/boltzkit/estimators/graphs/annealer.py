"""Simulated annealing and parallel tempering as a dimod sampler."""

import inspect
import math
import secrets
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from numbers import Real
from time import perf_counter_ns
from typing import Any

import dimod
import numpy as np

from boltzkit import team
from boltzkit.estimators.graphs.annealer_inputs import (
    SCHEDULE_TYPES,
    Problem,
    check_initial_values,
    checked_count,
    read_schedule,
)
from boltzkit.learning.interrupts import uninterrupted
from boltzkit.sampling.annealing import CoolingCurve, cooling_curve
from boltzkit.sampling.minimise import working_clock
from boltzkit.sampling.reads import Reads
from boltzkit.sampling.schedules import automatic_range
from boltzkit.sampling.sweeper import Acceptance, Device, Sweeper

_ACCEPTANCE: dict[str, Acceptance] = {"metropolis": "metropolis", "gibbs": "gibbs"}


class Annealer(dimod.Sampler, dimod.Initialized):
    """Finds low-energy states of a binary quadratic model, or samples its Boltzmann distribution.

    It takes the parameters of ``dwave.samplers.SimulatedAnnealingSampler``, and adds a time limit, clamped variables
    and parallel tempering. ``sample_ising`` and ``sample_qubo`` take the same. Under torchrun the processes share the
    reads, and each gets them all.

    Parameters
    ----------
    device : str or torch.device, default="auto"
        "cuda" sweeps on a GPU, which pays with thousands of reads. "auto" does so only for very large dense models.

    Examples
    --------
    >>> result = Annealer().sample_ising({"a": 1}, {("a", "b"): -1}, num_reads=10, seed=0)
    >>> float(result.first.energy)
    -2.0
    """

    parameters: dict[str, list[str]] = None  # type: ignore[assignment]
    properties: dict[str, Any] = None  # type: ignore[assignment]

    def __init__(self, device: Device = "auto") -> None:
        self.device = device
        self.parameters = {name: [] for name in _PARAMETERS} | {"beta_schedule_type": ["beta_schedule_options"]}
        self.properties = {"beta_schedule_options": SCHEDULE_TYPES}

    @team.joined()
    def sample(
        self,
        bqm: dimod.BinaryQuadraticModel,
        beta_range: Sequence[float] | None = None,
        num_reads: int | None = None,
        num_sweeps: int | None = None,
        num_sweeps_per_beta: int = 1,
        beta_schedule_type: str | None = None,
        seed: int | None = None,
        interrupt_function: Callable[[], bool] | None = None,
        beta_schedule: Sequence[float] | np.ndarray | None = None,
        initial_states: Any = None,
        initial_states_generator: str = "random",
        randomize_order: bool = False,
        proposal_acceptance_criteria: str = "Metropolis",
        *,
        time_limit: float | None = None,
        clamped: Mapping[Hashable, int] | None = None,
        num_replicas: int | None = None,
        device: "Device | None" = None,
        **kwargs: Any,
    ) -> dimod.SampleSet:
        """Anneal ``bqm``.

        Without ``beta_range`` or ``beta_schedule``, the aim is the lowest energy: each read is quenched, and is no
        worse than an initial state that was given for it. With either, each read is its chain's last state, so
        ``beta_range=(b, b)`` with Gibbs acceptance and enough sweeps draws from ``exp(-b * energy) / Z``.

        Parameters
        ----------
        bqm : dimod.BinaryQuadraticModel
        beta_range : (float, float), optional
            The first and last inverse temperature. By default, the range in which the model freezes.
        num_reads : int, optional
            The number of samples: by default one for each initial state, or else one.
        num_sweeps : int, optional
            Updates of every variable in one read; 1,000 by default.
        num_sweeps_per_beta : int, default=1
        beta_schedule_type : {"auto", "linear", "geometric", "custom"}, optional
            By default "geometric" with a ``beta_range``, "custom" with a ``beta_schedule``, and else "auto", which is
            close to linear in temperature.
        seed : int, optional
            Without a time limit, a seed gives the same samples on any number of threads.
        interrupt_function : callable, optional
            Called after each read, or each run under a time limit. If it returns True, sampling ends there.
        beta_schedule : sequence of float, optional
        initial_states : samples-like, optional
        initial_states_generator : {"random", "tile", "none"}, default="random"
            How too few initial states are made up to ``num_reads``.
        randomize_order : bool, default=False
            Pick each variable to update at random, rather than in the order of the sorted labels.
        proposal_acceptance_criteria : {"Metropolis", "Gibbs"}, default="Metropolis"
        time_limit : float, optional
            Search for this many seconds, and return the best ``num_reads`` states found. The one-off compilation and
            loading of kernels is not counted.
        clamped : mapping, optional
            Variables, and the values that they keep.
        num_replicas : int, optional
            Instead of cooling, run parallel tempering on this many betas of the schedule for each read.
        device : str or torch.device, optional
            For this call, in place of the sampler's.

        Returns
        -------
        dimod.SampleSet
            Its ``info`` has ``beta_range``, ``beta_schedule_type`` and ``timing``. After Ctrl-C it holds the best so
            far, with a warning and ``info["interrupted"]``.
        """
        started, clock = perf_counter_ns(), working_clock()
        self.remove_unknown_kwargs(**kwargs)
        crew = team.current()
        key = crew.first(secrets.randbits(63) if seed is None else checked_count("seed", seed, 0))
        acceptance = _ACCEPTANCE.get(str(proposal_acceptance_criteria).lower())
        if acceptance is None:
            raise ValueError(
                f"'proposal_acceptance_criteria' must be 'Metropolis' or 'Gibbs', not {proposal_acceptance_criteria!r}"
            )
        if interrupt_function is not None and not callable(interrupt_function):
            raise TypeError(f"'interrupt_function' must be callable, not {interrupt_function!r}")
        if time_limit is not None and not (isinstance(time_limit, Real) and 0 < time_limit < math.inf):
            raise ValueError(f"'time_limit' must be a positive, finite number of seconds, not {time_limit!r}")
        n_reads = 1 if num_reads is None else checked_count("num_reads", num_reads, 1)
        n_rungs = None if num_replicas is None else checked_count("num_replicas", num_replicas, 2)

        problem = Problem(bqm)
        held, held_state = problem.clamps(clamped)
        starts = None
        if initial_states is not None or initial_states_generator != "random":
            if initial_states is not None:
                check_initial_values(initial_states)
            parsed = self.parse_initial_states(bqm, initial_states, initial_states_generator, num_reads, key % 2**32)
            starts, n_reads = problem.states(parsed.initial_states), parsed.num_reads
        if acceptance == "metropolis" and beta_range is None and beta_schedule is None:
            acceptance = "damped"
        device = self.device if device is None else device
        sweeper = Sweeper(problem.graph, acceptance, "random" if randomize_order else "fixed", device=device)
        schedule = read_schedule(
            beta_schedule_type,
            beta_range,
            beta_schedule,
            num_sweeps,
            num_sweeps_per_beta,
            lambda: automatic_range(sweeper, held_state[None], held),
        )
        reads = Reads(sweeper, schedule, key, starts, held, held_state, n_rungs, interrupt_function)
        if crew.size > 1:
            crew.require_same(
                problem=problem.fingerprint(held, held_state, starts),
                seed=seed,
                num_reads=n_reads,
                schedule=(schedule.kind, schedule.n_sweeps, schedule.sweeps_per_beta, n_rungs, acceptance),
                betas=schedule.given and schedule.curve(np.linspace(0, 1, 9)).astype(np.float32).tolist(),
                time_limit=time_limit,
            )
        reads, n_own = reads.part(crew, n_reads, time_limit is not None)
        prepared = perf_counter_ns()
        states = reads.take(n_own) if time_limit is None else reads.search(n_own, clock, float(time_limit))
        if crew.size > 1:
            states = _pooled(crew, reads, states)
            states = states if time_limit is None else states[np.argsort(problem.graph.energies(states))[:n_reads]]
        sampled = perf_counter_ns()

        ends = schedule.curve(np.array([0.0, 1.0])).tolist() if beta_range is None else beta_range
        result = problem.sample_set(states, {"beta_range": ends, "beta_schedule_type": schedule.kind})
        result.info["timing"] = {
            "preprocessing_ns": prepared - started,
            "sampling_ns": sampled - prepared,
            "postprocessing_ns": perf_counter_ns() - sampled,
        }
        if reads.interrupted:
            result.info["interrupted"] = True
            warnings.warn("Interrupted; returning the best states so far", RuntimeWarning, stacklevel=3)
        return result

    def cooling_curve(self, bqm: dimod.BinaryQuadraticModel, seed: int = 0) -> CoolingCurve:
        """The energies of some chains at each temperature while ``bqm`` cools through its automatic range."""
        problem = Problem(bqm)
        temperatures, energies = cooling_curve(Sweeper(problem.graph, "metropolis"), checked_count("seed", seed, 0))
        return CoolingCurve(temperatures, energies + problem.offset)


def _pooled(crew: team.Team, reads: Reads, states: np.ndarray) -> np.ndarray:
    """Every process's states. Ctrl-C may come while one that has finished waits for the others."""
    with uninterrupted() as interrupts:
        parts, were_interrupted = zip(*crew.gather((states, reads.interrupted)), strict=True)
        interrupts.clear()
    reads.interrupted = any(were_interrupted)
    return np.concatenate(parts)


_PARAMETERS = list(inspect.signature(Annealer.sample).parameters)[2:-1]
