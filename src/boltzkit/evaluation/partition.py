"""The partition function, by annealed importance sampling both ways."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from boltzkit.kernels.streams import derive
from boltzkit.models.layers import Bipartite
from boltzkit.sampling.tempering import Path
from boltzkit.sampling.weights import log_mean_exp, resample

_FEWEST_STEPS = 32


@dataclass(frozen=True)
class LogPartition:
    """log Z in nats. ``float()`` of it is ``value``.

    Attributes
    ----------
    value : float
        The exact figure, or the best estimate. For an RBM that is the mean of ``forward`` and ``reverse``. For a graph
        it is Bennett's acceptance ratio of the two directions, or comes from the share of samples on known minima.
    uncertainty : float
        Half the gap between the two directions, plus the standard error of their mean. Zero if exact.
    method : {"exact", "ais"}
    forward : float
        From annealing towards the model. It errs low, which flatters the likelihood.
    reverse : float
        From annealing away from the model. It errs high, which understates the likelihood.
    """

    value: float
    uncertainty: float
    method: str
    forward: float
    reverse: float

    def __float__(self) -> float:
        return self.value

    @property
    def pessimistic(self) -> float:
        """The estimate that gives the lower likelihood."""
        return max(self.forward, self.reverse)


@dataclass(frozen=True)
class RoundTrip:
    """What annealing to a model and back has shown.

    ``heaviest`` is the largest importance weight seen in either direction, where the mean is 1. It takes that many
    chains for each sample, if resampling is to pick none twice.
    """

    path: Path
    n_steps: int
    log_partition: LogPartition
    heaviest: float


def steps_within(seconds: float, model: Bipartite, n_chains: int) -> int:
    """The annealing steps that a budget buys. A tempered sweep costs about two plain ones."""
    return max(_FEWEST_STEPS, int(seconds / (2 * n_chains * model.sweep_cost)))


def anneal_forward(path: Path, n_chains: int, n_steps: int, seed: int) -> tuple[Tensor, Tensor]:
    """Visible states, and estimates of log Z, which are also the log weights that make them samples of the model."""
    states = path.start(n_chains, derive(seed, 0))
    return states, path.anneal(states, n_steps, derive(seed, 1))


def round_trip(path: Path, witnesses: Tensor, n_chains: int, n_steps: int, seed: int) -> RoundTrip:
    """Anneal to the model and back.

    Reverse chains start from the forward samples, and also from the states ``witnesses``, which were found another way
    and may know of a mode that the forward chains missed. Each group's mean bounds log Z from above in expectation if
    it samples the model; the higher counts.
    """
    states, estimates = anneal_forward(path, n_chains, n_steps, derive(seed, 0))
    half = n_chains // 2
    groups = (states[:, resample(estimates, half, derive(seed, 1))], witnesses[:, :half])
    returns = path.anneal(torch.cat(groups, dim=1), n_steps, derive(seed, 2), reverse=True)
    highest = max(returns[:half], returns[half:], key=lambda group: float(group.mean()))
    forward, reverse = log_mean_exp(estimates), float(highest.mean())
    variance = float((estimates - forward).exp().var() / n_chains + highest.var() / len(highest))
    uncertainty = (abs(reverse - forward) + math.sqrt(variance)) / 2
    estimate = LogPartition((forward + reverse) / 2, uncertainty, "ais", forward, reverse)
    return RoundTrip(path, n_steps, estimate, float((torch.cat([estimates, returns]).max() - forward).exp()))
