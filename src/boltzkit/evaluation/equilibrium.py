"""A trained model's equilibrium: its normaliser and its samples, each worked out on first use."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from boltzkit.evaluation.enumeration import Enumeration, enumeration_cost
from boltzkit.evaluation.exploration import Findings, explore, scout, settle
from boltzkit.evaluation.partition import LogPartition, RoundTrip, anneal_forward, round_trip, steps_within
from boltzkit.evaluation.pilots import N_PILOT_CHAINS, count_owners, race, with_model_shares, witnessed
from boltzkit.kernels.streams import derive
from boltzkit.models.layers import Bipartite
from boltzkit.models.mixture import Mixture, fit_mixture, independent_model, smoothed_means
from boltzkit.sampling import posterior
from boltzkit.sampling.completions import Completions, Sums
from boltzkit.sampling.gibbs import Chains, Stepper
from boltzkit.sampling.tempering import Cooling, Path
from boltzkit.sampling.trajectory import Trajectory
from boltzkit.sampling.weights import effective_count, log_mean_exp, resample

# Budgets are in the seconds of ``sweep_cost``.
_EXACT_SECONDS = 2.5
_PARTITION_SECONDS, _PARTITION_TOLERANCE = 10.0, 0.03
_PILOT_SECONDS, _SAMPLING_SECONDS = 0.5, 3.0
_N_CHAINS = 128
_HEAVIEST = 16  # a weight beyond this calls for slower annealing, not for more chains
_CHAINS_PER_SAMPLE = 8  # where no pilot has light weights
_FEWEST_SAMPLES = 32  # that chains are annealed for: resampling from a handful would be biased
_N_COMPONENTS, _N_SCOUTED_COMPONENTS = 32, 16
_PARTING_SWEEPS = 200  # after resampling, copies of one chain move apart
_SAMPLES_AT_ONCE = 512


class Equilibrium:
    """Everything is a function of the model, the seed and the starts, so it repeats exactly.

    Parameters
    ----------
    starts : (rows, slots)
        States in the modes that training knew of. Random starts are added, to find others.
    checkpoints : parameters
        Some of the models that training passed through, from an independent one on.
    n_rows : float
        The size of the training data. Filling the gaps of as many rows should not take longer than training did.
    training_seconds : float
        A model that trained for long is harder to measure, and worth more of a wait.
    """

    def __init__(
        self,
        model: Bipartite,
        starts: Tensor,
        seed: int,
        checkpoints: Sequence[Sequence[Tensor]] = (),
        n_rows: float = 1,
        training_seconds: float = 0,
    ) -> None:
        self.model, self.backend, self.seed = model, model.backend, seed
        self._starts, self._checkpoints = starts, checkpoints
        self._partition_seconds = max(_PARTITION_SECONDS, training_seconds / 7)
        affordable = 1 / n_rows / model.sweep_cost  # in a second
        self.sweeps_per_row = int(max(48, min(20 * affordable, 576), min(0.15 * affordable, 2304)))

    @cached_property
    def stepper(self) -> Stepper:
        return Stepper(self.model)

    @cached_property
    def _explored(self) -> Findings:
        return explore(self.model, self._starts, self.seed)

    @cached_property
    def _scouted(self) -> Findings:
        return scout(self.model, derive(self.seed, 10))

    @property
    def explorers(self) -> Tensor:
        """States of the model that owe nothing to annealing. Those from random starts come last."""
        return self._explored.states

    @cached_property
    def _witnesses(self) -> Tensor:
        """States in every mode that is known of."""
        return torch.cat([self.explorers, self._scouted.states], dim=1)

    @cached_property
    def mixture(self) -> Mixture:
        """A coarse map of the model's modes."""
        return fit_mixture(self.backend, self.model.visible, self._explored.rows, _N_COMPONENTS)

    @cached_property
    def _weighed_mixture(self) -> Mixture:
        """With the model's shares of the modes, as far as a short annealing can tell, not the explorers'.

        A row's known cells choose between its components, and noise in those would mislead them.
        """
        rows = self._explored.rows
        means = Chains(self.model, self.backend.pack(rows)).finish(0, derive(self.seed, 11))[1]
        mixture = self.mixture.denoised(rows, means)
        n_steps = min(steps_within(_PILOT_SECONDS / 2, self.model, 4 * _N_CHAINS), 100)
        counts = count_owners(Cooling(self.model, mixture), n_steps, derive(self.seed, 6))
        return mixture.with_shares(counts + 8 * mixture.log_shares.exp())

    @cached_property
    def _completions(self) -> Completions:
        return Completions(self.model, self._starts, self.seed)

    def sum_gaps(self, cells: np.ndarray, n_sweeps: int, visible: bool = False, hidden: bool = False) -> Sums:
        return self._completions.sum(cells, lambda: self.mixture, n_sweeps, visible, hidden)

    def posterior_means(
        self, cells: Tensor, n_sweeps: int | None = None, visible: bool = True
    ) -> tuple[Tensor, Tensor]:
        """The means of the visible and of the hidden slots, given the cells that are not NaN.

        Without ``visible`` the first has no columns. Chains take the rows whose gaps are too hard to sum over.
        """
        n_sweeps = n_sweeps or self.sweeps_per_row
        log_masses, *means = map(torch.from_numpy, self.sum_gaps(cells.numpy(), n_sweeps, visible, True))
        if (left := log_masses.isnan()).any():
            rows = self.model.visible.expand(cells[left].float())
            averages = posterior.means(self.model, self._weighed_mixture, rows, n_sweeps, self.seed)
            for found, average in zip(means, averages, strict=True):
                found[left] = average[:, : found.shape[1]].to(found.dtype)
        return means[0], means[1]

    def posterior_draws(self, cells: Tensor, seed: int) -> tuple[Tensor, Tensor]:
        return posterior.draws(self.model, self._weighed_mixture, self.model.visible.expand(cells.float()), seed)

    @cached_property
    def _plain_paths(self) -> list[Path]:
        """From an independent model of the explorers, and from a neutral one."""
        rows, layer = self._explored.rows, self.model.visible
        means = smoothed_means(layer, rows.sum(0).double(), len(rows), 2), layer.mean(layer.neutral_fields)
        return [Cooling(self.model, independent_model(self.backend, layer, part)) for part in means]

    @cached_property
    def _trajectories(self) -> list[Path]:
        checkpoints = [self.model.like(*tensors) for tensors in self._checkpoints]
        return [Trajectory([*checkpoints, self.model])] if checkpoints else []

    @cached_property
    def _mixture_path(self) -> Path:
        return _path_into_modes(self.model, self.mixture, self._scouted, derive(self.seed, 7))

    def _paths(self) -> Iterator[Path]:
        """Where annealing can start. Each is prepared only if those before it did not do.

        The mixture or the course of training is the only way into far-apart modes. Where modes are joined, as between
        digits, the mixture holds chains in place, and an independent model or a neutral one does better.
        """
        independent, neutral = self._plain_paths
        yield independent
        yield self._mixture_path
        yield neutral
        yield from self._trajectories

    @property
    def _training_paths(self) -> list[Path]:
        """The mixture keeps the explorers' shares, so that chains also visit the modes that the model underrates."""
        return [*self._trajectories, Cooling(self.model, self.mixture), *self._plain_paths]

    @cached_property
    def _enumeration(self) -> Enumeration:
        return Enumeration(self.model)

    @cached_property
    def log_partition(self) -> LogPartition:
        """Exact, or from ever slower annealing until the uncertainty is small or the budget is spent."""
        if enumeration_cost(self.model) <= _EXACT_SECONDS:
            value = self._enumeration.log_partition
            return LogPartition(value, 0.0, "exact", value, value)
        seconds, seed = self._partition_seconds, derive(self.seed, 3)

        def confirm(pilot: RoundTrip) -> RoundTrip | None:
            """By a new run, since the best of several pilots is lucky too."""
            if pilot.log_partition.uncertainty > 1.5 * _PARTITION_TOLERANCE:
                return None
            trip = round_trip(pilot.path, self.explorers, _N_CHAINS, pilot.n_steps, derive(seed, 1, pilot.n_steps))
            is_precise = trip.log_partition.uncertainty < _PARTITION_TOLERANCE
            return _if_light(trip, self._witnesses, derive(seed, 2)) if is_precise else None

        n_chains = _N_CHAINS // 2 if seconds > 3 * _PARTITION_SECONDS else _N_CHAINS
        most_steps = min(steps_within(seconds, self.model, 2 * n_chains), math.ceil(3200 * seconds))
        trip, is_done = race(self._paths(), self.explorers, math.ceil(most_steps / 8), derive(seed, 0), confirm)
        trip = trip if is_done else round_trip(trip.path, self.explorers, n_chains, most_steps, derive(seed, 3))
        return trip.log_partition

    def rough_log_partition(self, seconds: float) -> float:
        """log Z within a small budget. Forward annealing errs low, so the higher of two paths counts."""
        if enumeration_cost(self.model) <= max(seconds, 2e-3):
            return self._enumeration.log_partition
        n_steps, paths = min(steps_within(seconds, self.model, _N_CHAINS), 1000), self._training_paths[:2]
        return max(log_mean_exp(anneal_forward(path, N_PILOT_CHAINS, n_steps, self.seed)[1]) for path in paths)

    def population(self, seconds: float) -> tuple[Tensor, Tensor, float]:
        """Visible states and their log weights, within about a budget, and the nats by which such annealing is off."""
        n_steps, seed = min(steps_within(seconds / 10, self.model, _N_CHAINS), 1000), derive(self.seed, 3)
        pilots = (round_trip(path, self.explorers, N_PILOT_CHAINS, n_steps, seed) for path in self._training_paths)
        pilot = min(pilots, key=lambda pilot: pilot.log_partition.uncertainty)
        n_chains = _affordable(self.model, 4096, seconds, n_steps)[0]
        return *_anneal_population(pilot.path, n_chains, n_steps, derive(self.seed, 4)), pilot.log_partition.uncertainty

    def sample(self, n_samples: int, values: Tensor, seed: int) -> tuple[Tensor, Tensor]:
        """Draws of the visible slots that are NaN in ``values``, and the means that they were drawn with."""
        model = self.model.given(values)
        if enumeration_cost(model) <= _EXACT_SECONDS:
            enumeration = self._enumeration if model is self.model else Enumeration(model)
            starts, n_sweeps = enumeration.samples(n_samples, derive(seed, 0)), 0
        else:
            # Gibbs sampling cannot set the shares of modes that it does not cross between; importance weights do.
            states, log_weights = self._candidates(model, n_samples, values, derive(seed, 0))
            starts, n_sweeps = states[:, resample(log_weights, n_samples, derive(seed, 1))], _PARTING_SWEEPS
        blocks = enumerate(starts.contiguous().split(_SAMPLES_AT_ONCE, dim=1))
        draws, means = zip(
            *(Chains(model, block).finish(n_sweeps, derive(seed, 2, i)) for i, block in blocks), strict=True
        )
        return torch.cat(draws).cpu(), torch.cat(means).cpu()

    def _candidates(self, model: Bipartite, n_samples: int, values: Tensor, seed: int) -> tuple[Tensor, Tensor]:
        """Weighted states of ``model``, which is given ``values``: as many as the pilots ask for, within the budget."""
        pilot, is_light = self._sampling_pilot if model is self.model else self._pilot_given(model, values)
        path = pilot.path
        seconds = _SAMPLING_SECONDS * max(n_samples / 2000, 1)
        most_chains, most_steps = _affordable(model, _CHAINS_PER_SAMPLE * n_samples, seconds)
        if is_light:
            n_chains = math.ceil(pilot.heaviest * max(n_samples, _FEWEST_SAMPLES))
            if n_chains * pilot.n_steps < most_chains * most_steps:
                states, log_weights = _anneal_population(path, n_chains, pilot.n_steps, derive(seed, 0))
                if effective_count(log_weights) >= n_chains / pilot.heaviest:  # or they met what the pilots did not
                    return states, log_weights
        return _anneal_population(path, most_chains, most_steps, derive(seed, 1))

    @cached_property
    def _sampling_pilot(self) -> tuple[RoundTrip, bool]:
        return self._race_for_samples(self._paths(), self._witnesses)

    def _pilot_given(self, model: Bipartite, values: Tensor) -> tuple[RoundTrip, bool]:
        """The heaviest mode may now be one that was too light to have a witness, so modes are sought anew."""
        rows = self.backend.unpack(self._witnesses, self.model.n_visible)[:, values.isnan()]
        settled = settle(model, self.backend.pack(rows), derive(self.seed, 9))
        scouted = scout(model, derive(self.seed, 12))

        def paths() -> Iterator[Path]:
            yield self._sampling_pilot[0].path.given(values)
            mixture = fit_mixture(self.backend, model.visible, settled.rows, _N_COMPONENTS)
            yield _path_into_modes(model, mixture, scouted, derive(self.seed, 13))

        return self._race_for_samples(paths(), torch.cat([settled.states, scouted.states], dim=1))

    def _race_for_samples(self, paths: Iterable[Path], witnesses: Tensor) -> tuple[RoundTrip, bool]:
        def confirm(pilot: RoundTrip) -> RoundTrip | None:
            # A trajectory resamples on the way, which hides how uneven its weights were.
            return None if isinstance(pilot.path, Trajectory) else _if_light(pilot, witnesses, derive(self.seed, 8, 1))

        n_steps = min(steps_within(_PILOT_SECONDS, self.model, _N_CHAINS), 1024)
        return race(paths, witnesses, n_steps, derive(self.seed, 8, 0), confirm)


def _path_into_modes(model: Bipartite, mixture: Mixture, scouted: Findings, seed: int) -> Path:
    """Scouts get components of their own. Scattered over a broad mode, they would take those that narrow ones need."""
    mixture = mixture.joined(fit_mixture(model.backend, model.visible, scouted.rows, _N_SCOUTED_COMPONENTS), 0.2)
    return with_model_shares(Cooling(model, mixture), steps_within(_PILOT_SECONDS, model, 4 * _N_CHAINS), seed)


def _if_light(trip: RoundTrip, witnesses: Tensor, seed: int) -> RoundTrip | None:
    """The trip, if neither its own chains nor any of the witnesses has a large weight."""
    if trip.heaviest <= _HEAVIEST:
        trip = witnessed(trip, witnesses, seed)
    return trip if trip.heaviest <= _HEAVIEST else None


def _affordable(model: Bipartite, wanted: int, seconds: float, n_steps: int = 1000) -> tuple[int, int]:
    """As many chains as can have ``n_steps`` each, up to the number wanted, and their steps."""
    n_chains = int(max(min(wanted, seconds / (2 * n_steps * model.sweep_cost)), 2 * _N_CHAINS))
    return n_chains, min(steps_within(seconds, model, n_chains), 2000)


def _anneal_population(path: Path, n_chains: int, n_steps: int, seed: int) -> tuple[Tensor, Tensor]:
    sizes = [min(_SAMPLES_AT_ONCE, n_chains - first) for first in range(0, n_chains, _SAMPLES_AT_ONCE)]
    runs = (anneal_forward(path, size, n_steps, derive(seed, i)) for i, size in enumerate(sizes))
    states, log_weights = zip(*runs, strict=True)
    return torch.cat(states, dim=1), torch.cat(log_weights)
