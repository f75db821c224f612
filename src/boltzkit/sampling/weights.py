"""Importance weights."""

import math

import torch
from torch import Tensor


def log_mean_exp(estimates: Tensor) -> float:
    return float(estimates.logsumexp(0)) - math.log(len(estimates))


def effective_count(log_weights: Tensor) -> float:
    """The number of unweighted samples that would tell as much."""
    return float(1 / log_weights.softmax(0).square().sum())


def resample(log_weights: Tensor, count: int, seed: int) -> Tensor:
    """Indices in random order, each as often as its weight demands, give or take one."""
    generator = torch.Generator().manual_seed(seed)
    points = (torch.randperm(count, generator=generator) + torch.rand((), generator=generator).double()) / count
    return torch.searchsorted(log_weights.softmax(0).cumsum(0)[:-1], points.to(log_weights.device), right=True)
