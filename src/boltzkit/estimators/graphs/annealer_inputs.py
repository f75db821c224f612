"""Checks the annealer's arguments, and converts between dimod's objects and the engine's."""

import hashlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from numbers import Integral
from typing import Any

import dimod
import numpy as np

from boltzkit.models.graph import Graph, Topology
from boltzkit.sampling.schedules import BetaCurve, Schedule, automatic_cooling

SCHEDULE_TYPES = ("auto", "linear", "geometric", "custom")


def checked_count(name: str, value: Any, least: int) -> int:
    if not isinstance(value, Integral):
        raise TypeError(f"'{name}' must be an integer, not {value!r}")
    if int(value) < least:
        raise ValueError(f"'{name}' must be at least {least}, not {value}")
    return int(value)


class Problem:
    """A binary quadratic model as a graph, whose energy has the opposite sign convention and no offset."""

    def __init__(self, bqm: dimod.BinaryQuadraticModel) -> None:
        if not isinstance(bqm, dimod.BinaryQuadraticModel):
            raise TypeError(f"expected a dimod.BinaryQuadraticModel, not {type(bqm).__name__}")
        self.vartype = bqm.vartype
        self.labels: Sequence[Hashable] = range(bqm.num_variables)
        if getattr(bqm.variables, "is_range", False):  # a model of object dtype has plain dict keys
            vectors = bqm.to_numpy_vectors(sort_labels=False)
        else:  # sorted, so that a model built from a set gives the same samples in every process
            try:
                self.labels = sorted(bqm.variables)
            except TypeError:
                self.labels = sorted(bqm.variables, key=repr)
            vectors = bqm.to_numpy_vectors(self.labels, sort_indices=True)
        linear, (rows, columns, quadratic), offset = vectors
        linear, quadratic = np.asarray(linear, np.float64), np.asarray(quadratic, np.float64)
        self.offset = float(offset)
        for index in np.flatnonzero(~np.isfinite(linear)):
            raise ValueError(f"the bias of variable {self.labels[index]!r} is {linear[index]}; it must be finite")
        for index in np.flatnonzero(~np.isfinite(quadratic)):
            pair = self.labels[columns[index]], self.labels[rows[index]]
            raise ValueError(f"the coupling of {pair!r} is {quadratic[index]}; it must be finite")
        if not np.isfinite(self.offset):
            raise ValueError(f"the offset is {self.offset}; it must be finite")
        topology = Topology(len(linear), np.column_stack([rows, columns]))
        self.graph = Graph(topology, -quadratic, -linear, spin=self.vartype is dimod.SPIN)

    def clamps(self, given: Mapping[Hashable, int] | None) -> tuple[np.ndarray | None, np.ndarray]:
        """Which units are clamped, if any are, and a state in which they have their values."""
        clamped, state = np.zeros((2, len(self.labels)), bool)
        if given is None:
            return None, state
        if not isinstance(given, Mapping):
            raise TypeError(f"'clamped' must map variables to their values, not be a {type(given).__name__}")
        positions = {label: index for index, label in enumerate(self.labels)}
        for label, value in given.items():
            if label not in positions:
                raise ValueError(f"'clamped' names {label!r}, which is not a variable of the model")
            if value not in self.vartype.value:
                raise ValueError(f"'clamped' gives {label!r} the value {value!r}, not one of {set(self.vartype.value)}")
            clamped[positions[label]], state[positions[label]] = True, value == 1
        return clamped, state

    def states(self, samples: dimod.SampleSet) -> np.ndarray:
        columns = [samples.variables.index(label) for label in self.labels]
        return np.ascontiguousarray(samples.record.sample[:, columns] > 0)

    def sample_set(self, states: np.ndarray, info: dict[str, Any]) -> dimod.SampleSet:
        fields = [("sample", np.int8, (len(self.labels),)), ("energy", np.float64), ("num_occurrences", np.int64)]
        record = np.empty(len(states), fields)
        record["sample"] = self.graph.values(states)
        record["energy"] = self.graph.energies(states) + self.offset
        record["num_occurrences"] = 1
        return dimod.SampleSet(record.view(np.recarray), self.labels, info, self.vartype)

    def fingerprint(self, *states: np.ndarray | None) -> str:
        arrays = (self.graph.edges, self.graph.couplings, self.graph.biases, *states)
        digest = hashlib.sha256(self.vartype.name.encode())
        for array in arrays:
            digest.update(b"" if array is None else array.tobytes())
        return digest.hexdigest()


def check_initial_values(initial_states: Any) -> None:
    values = set(np.unique(dimod.as_samples(initial_states)[0]).tolist())
    if not (values <= {0, 1} or values <= {-1, 1}):
        raise ValueError(f"'initial_states' must hold only 0 and 1, or only -1 and 1, but holds {sorted(values)[:6]}")


def _checked_betas(name: str, given: Any) -> np.ndarray:
    try:
        betas = np.array(given, np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"'{name}' must be a sequence of numbers, not {given!r}") from None
    if betas.ndim != 1 or not len(betas) or not (betas >= 0).all():
        raise ValueError(f"'{name}' must be a sequence of numbers, none of them negative or NaN")
    return betas


def _interpolation(kind: str, first: float, last: float) -> BetaCurve:
    if kind == "linear" or first == last == 0:
        return lambda progress: first * (1 - progress) + last * progress
    if min(first, last) <= 0:
        raise ValueError(f"'beta_range' must be positive for a schedule of type {kind!r}; 'linear' may start at 0")
    if kind == "geometric":
        return lambda progress: first * (last / first) ** progress
    return lambda progress: 1 / automatic_cooling(1 / first, 1 / last, progress)


def read_schedule(
    kind: str | None,
    beta_range: Any,
    beta_schedule: Any,
    num_sweeps: int | None,
    num_sweeps_per_beta: int,
    temperature_range: Callable[[], tuple[float, float]],
) -> Schedule:
    """The schedule that these arguments of ``Annealer.sample`` describe."""
    repeats = checked_count("num_sweeps_per_beta", num_sweeps_per_beta, 1)
    n_sweeps = None if num_sweeps is None else checked_count("num_sweeps", num_sweeps, 0)
    if kind is None:
        kind = "custom" if beta_schedule is not None else "auto" if beta_range is None else "geometric"
    if kind not in SCHEDULE_TYPES:
        raise ValueError(f"'beta_schedule_type' must be one of {SCHEDULE_TYPES}, not {kind!r}")
    if (kind == "custom") != (beta_schedule is not None):
        raise ValueError("'beta_schedule' is needed for the 'beta_schedule_type' 'custom', and allowed for no other")
    ends = None if beta_range is None else _checked_betas("beta_range", beta_range).tolist()
    if kind == "custom":
        betas = _checked_betas("beta_schedule", beta_schedule)
        if n_sweeps not in (None, len(betas) * repeats):
            raise ValueError(f"'num_sweeps' is {n_sweeps}, but 'beta_schedule' makes {len(betas) * repeats} sweeps")
        if ends not in (None, [betas[0], betas[-1]]):
            raise ValueError(f"'beta_range' is {ends}, but 'beta_schedule' leads from {betas[0]} to {betas[-1]}")
        last = len(betas) - 1
        return Schedule(kind, lambda at: betas[np.rint(at * last).astype(int)], len(betas) * repeats, repeats, True)
    if n_sweeps is not None and n_sweeps % repeats:
        raise ValueError(f"'num_sweeps' ({n_sweeps}) must be a multiple of 'num_sweeps_per_beta' ({repeats})")
    if ends is not None:
        if len(ends) != 2 or np.inf in ends:
            raise ValueError(f"'beta_range' must be two finite numbers, not {beta_range!r}")
        return Schedule(kind, _interpolation(kind, *ends), n_sweeps, repeats, True)
    hot, cold = temperature_range()
    return Schedule(kind, _interpolation(kind, 1 / hot, 1 / cold), n_sweeps, repeats, False)
