"""Short annealing runs that find out which path suits a model, and how slowly it must be walked."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

import torch
from torch import Tensor

from boltzkit.evaluation.partition import RoundTrip, anneal_forward, round_trip
from boltzkit.kernels.streams import derive
from boltzkit.sampling.tempering import Cooling, Path
from boltzkit.sampling.weights import effective_count

N_PILOT_CHAINS = 64
_FIRST_STEPS, _SLOWING = 16, 4
_N_WEIGHING_CHAINS, _WEIGHING_STEPS = 512, (16, 32, 64)
_PRIOR_CHAINS = 8  # the worth of what was believed of a mixture's shares before


def race(
    paths: Iterable[Path],
    witnesses: Tensor,
    most_steps: int,
    seed: int,
    confirm: Callable[[RoundTrip], RoundTrip | None],
) -> tuple[RoundTrip, bool]:
    """Try the paths in ever slower rounds. Returns the first result of ``confirm`` and True, or else the best pilot.

    No path drops out: a mixture that leads in short runs may hold its chains in place however slowly they anneal.
    """
    schedule = [most_steps]
    while schedule[0] >= _SLOWING * _FIRST_STEPS:
        schedule.insert(0, schedule[0] // _SLOWING)
    floor = -math.inf  # that log Z is surely above. A path that ends below it has missed a mode, tight as it may be.
    courses: Iterable[tuple[Path, list[RoundTrip]]] = ((path, []) for path in paths)
    for n_steps in schedule:
        tried = []
        for path, pilots in courses:
            pilots.append(round_trip(path, witnesses, N_PILOT_CHAINS, n_steps, derive(seed, n_steps)))
            estimate = pilots[-1].log_partition
            floor = max(floor, estimate.forward - 3 * estimate.uncertainty)
            if estimate.value + 3 * estimate.uncertainty >= floor and (confirmed := confirm(pilots[-1])):
                return confirmed, True
            tried.append((path, pilots))
        courses = tried = sorted(tried, key=lambda course: _next_error(course[1], floor))
    return tried[0][1][-1], False


def _next_error(pilots: list[RoundTrip], floor: float) -> float:
    """What a path's error will be one round later, if it goes on shrinking as in the last two."""
    earlier, last = (pilot.log_partition for pilot in (pilots[-3:][0], pilots[-1]))
    trend = math.sqrt(last.uncertainty / earlier.uncertainty) if last.uncertainty < earlier.uncertainty else 1.0
    return max(last.uncertainty * max(trend, 1 / _SLOWING), floor - last.value)


def witnessed(trip: RoundTrip, witnesses: Tensor, seed: int) -> RoundTrip:
    """The trip, with the weights of all these states too in its ``heaviest``.

    The way back from a state gives the weight of a chain that ends there. So one state in a mode that forward chains
    reach too seldom, or never, shows up as a large weight.
    """
    states = trip.path.model.backend.states_of(trip.path.model.visible, witnesses.shape[1]).copy_(witnesses)
    returns = trip.path.anneal(states, trip.n_steps, seed, reverse=True)
    return replace(trip, heaviest=max(trip.heaviest, float((returns.max() - trip.log_partition.forward).exp())))


def count_owners(path: Cooling, n_steps: int, seed: int) -> Tensor:
    """How many samples of the model, in effect, an annealing run finds in each component of the mixture."""
    model = path.model
    states, log_weights = anneal_forward(path, _N_WEIGHING_CHAINS, n_steps, seed)
    owners = path.mixture.log_evidence(model.backend.unpack(states, model.n_visible).float()).softmax(1)
    return effective_count(log_weights) * (log_weights.softmax(0)[:, None] * owners).sum(0)


def with_model_shares(path: Cooling, most_steps: int, seed: int) -> Cooling:
    """The path from a mixture whose shares are the model's. No slow annealing mends those of far-apart modes.

    The first run gives all components alike, since the heaviest mode may be one that few explorers found.
    """
    shares = path.mixture.log_shares.exp()
    even = torch.full_like(shares, 1 / len(shares))
    counts, mixture = _PRIOR_CHAINS * (shares + even) / 2, path.mixture.with_shares(even)
    for turn, n_steps in enumerate(_WEIGHING_STEPS):
        counts = counts + count_owners(Cooling(path.model, mixture), min(n_steps, most_steps), derive(seed, turn))
        mixture = mixture.with_shares(counts)
    return Cooling(path.model, mixture)
