"""The sweep engine: single-unit updates of many chains on one graph. Learning, recall and optimisation all use it."""

import copy
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from boltzkit.kernels.cpu import sweep_rules
from boltzkit.kernels.cpu.tasks import share
from boltzkit.kernels.savings import LEAST_GPU_SECONDS, seconds_saved
from boltzkit.kernels.streams import derive
from boltzkit.models.graph import Graph
from boltzkit.sampling.sweep_plan import Planner

if TYPE_CHECKING:  # torch takes longer to import than most annealing does
    import torch

    from boltzkit.sampling.device_sweeps import DeviceSweeps

Device: TypeAlias = "str | torch.device"
Acceptance = Literal["gibbs", "metropolis", "damped", "threshold"]
Order = Literal["fixed", "shuffled", "random"]

RULES = {
    "gibbs": sweep_rules.GIBBS,
    "metropolis": sweep_rules.METROPOLIS,
    "damped": sweep_rules.METROPOLIS,
    "threshold": sweep_rules.THRESHOLD,
}
_DAMPING = 0.02
ORDERS = {"fixed": sweep_rules.FIXED, "shuffled": sweep_rules.SHUFFLED, "random": sweep_rules.RANDOM}
_CALL_NANOSECONDS = 30e6  # native code cannot be interrupted, so it returns about this often
_FEWEST_DEVICE_UPDATES = 10**7  # so that a small run spends no time on the choice
_BETA_LIMITS = 1e-30, 1e30  # inside float32; a beta of exactly zero would hide the sign of dE


def random_states(n_chains: int, n_units: int, key: int) -> np.ndarray:
    """Fair coin flips of shape (n_chains, n_units)."""
    words = np.random.SFC64(key % 2**64).random_raw(-(-n_chains * n_units // 64))
    return np.unpackbits(words.view(np.uint8), count=n_chains * n_units).view(bool).reshape(n_chains, n_units)


def scramble(states: np.ndarray, clamped: np.ndarray, key: int) -> np.ndarray:
    """A copy of ``states`` with coin flips for the units that are not clamped."""
    return np.ascontiguousarray(np.where(clamped, states, random_states(len(states), states.shape[1], key)))


class Sweeper:
    """Runs sweeps on a graph. It holds no chain state, and is cheap to make again when the coefficients change.

    Parameters
    ----------
    graph : Graph
    acceptance : {"gibbs", "metropolis", "threshold", "damped"}, default="gibbs"
        Flip with probability ``sigmoid(-beta * dE)``; with probability ``min(1, exp(-beta * dE))``; or whenever
        ``dE < 0`` or ``sigmoid(-beta * dE) > threshold``. A threshold does not give Boltzmann samples.
        Metropolis in a fixed order never mixes a unit that has no input, and moves the domain walls of a ring in
        step, so that they never meet. "damped" cures both for optimisation, at the price of the exact distribution:
        it is Metropolis with a small constant added to ``beta * dE``.
    order : {"fixed", "shuffled", "random"}, default="fixed"
        A sweep visits every unit once by index, every unit once in a new order, or ``n_units`` units drawn with
        replacement. Up to 64 chains may share one order; their noise is independent.
    threshold : float in (0, 1), default=0.5
    quiet : bool, default=False
        A promise that few units will flip. It picks the kernel whose cost is in the flips, however many chains run.
    device : str or torch.device, default="cpu"
        On any other, the order is one of colour classes, which are sets of units that share no edge; only the fixed
        order of a dense graph is still by index. "auto" decides for each run.

    Examples
    --------
    >>> from boltzkit.models.graph import Topology
    >>> graph = Graph(Topology.complete(3), couplings=[1, 1, 1], biases=[0, 0, 0])
    >>> states = np.array([[True, False, True]])
    >>> Sweeper(graph).run(states, [np.inf], key=0, clamped=np.array([True, False, False])).tolist()
    [True]
    >>> states.tolist()
    [[True, True, True]]
    """

    def __init__(
        self,
        graph: Graph,
        acceptance: Acceptance = "gibbs",
        order: Order = "fixed",
        threshold: float = 0.5,
        quiet: bool = False,
        device: Device = "cpu",
    ) -> None:
        if acceptance not in RULES:
            raise ValueError(f"acceptance must be one of {list(RULES)}, not {acceptance!r}")
        if order not in ORDERS:
            raise ValueError(f"order must be one of {list(ORDERS)}, not {order!r}")
        if not 0 < threshold < 1:
            raise ValueError(f"threshold must be between 0 and 1, not {threshold!r}")
        self.graph, self.order = graph, order
        self.planner = Planner(graph, quiet, in_order=order == "fixed")
        levels = {"damped": -_DAMPING, "threshold": max(0.0, math.log(1 / threshold - 1))}
        self._settings = RULES[acceptance], levels.get(acceptance, 0.0), ORDERS[order]
        self.device, self._sweeps = device, None if device in ("auto", "cpu") else self._open(device)

    def _open(self, device: Device, saving: float = 0.0) -> "DeviceSweeps | None":
        from boltzkit.kernels.devices import device_for
        from boltzkit.sampling.device_sweeps import DeviceSweeps

        if (chosen := device_for(device, saving)).type == "cpu":
            return None
        return DeviceSweeps(self.graph, self.planner, chosen, ORDERS[self.order], is_plain=device == "auto")

    @property
    def is_on_device(self) -> bool:
        """Whether all runs are."""
        return self._sweeps is not None and self.device != "auto"

    def on_cpu(self) -> "Sweeper":
        """For a small run whose result should not depend on the device."""
        twin = copy.copy(self)
        twin.device, twin._sweeps = "cpu", None
        return twin

    def with_biases(self, biases: np.ndarray) -> "Sweeper":
        """For the same couplings, whose arrays need not be laid out again."""
        twin = copy.copy(self)
        twin.graph = copy.copy(self.graph)
        twin.graph.biases = biases
        twin.planner = self.planner.with_biases(twin.graph)
        twin._sweeps = twin._open(self.device) if self.is_on_device else None
        return twin

    def sweep_nanoseconds(self, n_chains: int) -> float:
        """A guess at the time that one thread, or else the device, takes for one sweep of ``n_chains``."""
        if self._sweeps and self.is_on_device:
            return self._sweeps.nanoseconds(n_chains)
        return self.planner.sweep_nanoseconds(n_chains)

    def _device_sweeps(self, n_chains: int, betas: np.ndarray) -> "DeviceSweeps | None":
        if self.device != "auto":
            return self._sweeps
        graph = self.graph
        if self.order != "fixed" or n_chains * graph.n_units * len(betas) < _FEWEST_DEVICE_UPDATES:
            return None
        n_steps = graph.n_units / 64 if self.planner.dense else 2 + len(graph.edges) / graph.n_units
        sweep = 1e-9 * self.planner.sweep_nanoseconds(n_chains), n_chains * graph.n_units, n_steps
        if (saving := seconds_saved(*sweep) * max(np.isfinite(betas).sum(), 1)) <= LEAST_GPU_SECONDS:
            return None
        self._sweeps = self._sweeps or self._open("auto", saving)
        return self._sweeps

    def run(
        self,
        states: np.ndarray,
        betas: ArrayLike,
        key: int,
        clamped: np.ndarray | None = None,
        beta_factors: ArrayLike | None = None,
    ) -> np.ndarray:
        """Run one sweep at each of ``betas``, changing ``states`` in place. Ctrl-C leaves them valid.

        Parameters
        ----------
        states : C-contiguous boolean array of shape (n_chains, n_units)
        betas : array-like of shape (n_sweeps,)
            Inverse temperatures. At infinity a unit flips only if that lowers the energy, and sweeps are skipped
            once nothing moves.
        key : int
            Names the random stream; give each call its own, from ``kernels.streams.derive``.
        clamped : boolean array of shape (n_units,) or (n_chains, n_units), optional
            The units that keep the value they have in ``states``.
        beta_factors : array-like of shape (n_chains,), optional
            Each chain runs at ``betas`` times its own positive factor.

        Returns
        -------
        moved : boolean array of shape (n_chains,)
            The chains in which some unit flipped.
        """
        held = self._checked_clamps(states, clamped)
        n_chains = len(states)
        scaled, coldest = self._scaled(betas)
        factors = np.ones(n_chains, np.float32)
        if beta_factors is not None:
            factors[:] = beta_factors
            coldest *= float(factors.max(initial=0.0))
        moved = np.zeros(n_chains, bool)
        if sweeps := self._device_sweeps(n_chains, scaled):
            sweeps.run((states, held, factors, moved), scaled, coldest, *self._settings[:2], key)
            return moved
        plan = self.planner.plan(n_chains, len(scaled), coldest)
        stride = int(max(1, _CALL_NANOSECONDS // plan.nanoseconds))

        def task(index: int) -> Iterator[None]:
            group = slice(index * plan.group_size, (index + 1) * plan.group_size)
            chains, group_key = (states[group], held[group] if len(held) > 1 else held), derive(key, index)
            for first in range(0, len(scaled), stride):
                part = scaled[first : first + stride]
                plan.kernel(
                    *plan.arrays, *chains, part, factors[group], moved[group], *self._settings, group_key, first
                )
                yield

        n_groups = -(-n_chains // plan.group_size)
        share(task, n_groups, plan.nanoseconds * len(scaled) * n_groups)
        return moved

    def descend(self, states: np.ndarray, max_sweeps: int, clamped: np.ndarray | None = None, key: int = 0) -> None:
        """Sweep at zero temperature until nothing moves. ``key`` matters only to an order that is not fixed."""
        self.run(states, np.full(max_sweeps, np.inf), key, clamped)

    def _scaled(self, betas: ArrayLike) -> tuple[np.ndarray, float]:
        """The betas in the kernels' unit of energy, and the largest finite one, if any is."""
        values = np.asarray(betas, np.float64)
        if values.ndim != 1 or not (values >= 0).all():
            raise ValueError("betas must be a sequence of numbers that are not negative or NaN")
        finite = values < np.inf
        with np.errstate(over="ignore"):
            scaled = np.minimum(np.maximum(values * self.planner.energy_step, _BETA_LIMITS[0]), _BETA_LIMITS[1])
        coldest = float(values[finite].max()) if finite.any() else math.inf
        return np.where(finite, scaled, np.inf).astype(np.float32), coldest

    def _checked_clamps(self, states: np.ndarray, clamped: np.ndarray | None) -> np.ndarray:
        n_units = self.graph.n_units
        if states.dtype != bool or states.shape[1:] != (n_units,) or not (states.flags["C"] and states.flags["W"]):
            raise ValueError(f"states must be a writable, C-contiguous boolean array of shape (n_chains, {n_units})")
        if clamped is None:
            return np.empty((0, n_units), bool)
        if clamped.dtype != bool or clamped.shape not in ((n_units,), states.shape):
            raise ValueError(f"clamped must be a boolean array of shape ({n_units},) or {states.shape}")
        return np.atleast_2d(clamped if clamped.flags.carray else clamped.copy())
