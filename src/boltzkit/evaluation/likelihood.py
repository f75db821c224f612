"""Log-probabilities of rows of cells that may be grey or have gaps."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from boltzkit.evaluation.equilibrium import Equilibrium
from boltzkit.models.layers import Bipartite
from boltzkit.sampling.completions import has_gaps
from boltzkit.sampling.posterior import annealed_log_masses
from boltzkit.units.layer import Layer

ROUGH_SWEEPS = 64  # for a row with gaps
_N_BINARISATIONS = 8


def log_probabilities(equilibrium: Equilibrium, rows: np.ndarray) -> np.ndarray:
    """log p(row) for float64 cells. NaN cells are summed or integrated over."""
    masses = mean_over_greys(equilibrium.model.visible, rows, partial(log_masses, equilibrium))
    scores = masses - equilibrium.log_partition.value
    # Two separate estimates can miss the certain facts that no probability exceeds 1, and that of no evidence is 1.
    scores = scores if equilibrium.model.visible.is_unbounded.any() else np.minimum(scores, 0.0)
    suspects = np.flatnonzero(np.isnan(rows[:, 0]))
    scores[suspects[np.isnan(rows[suspects]).all(1)]] = 0
    return scores


def mean_over_greys(layer: Layer, rows: np.ndarray, score: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """A Bernoulli unit's value between 0 and 1 is the probability that it is on.

    The result is the mean score over a fixed set of such draws. The free energy of the grey values themselves would
    not be the log-probability of anything.
    """
    is_grey = (rows > 0) & (rows < 1) & (layer.n_values == 2)
    if not is_grey.any():
        return score(rows)
    grey, masses = is_grey.any(1), np.zeros(len(rows))
    if not grey.all():
        masses[~grey] = score(rows[~grey])
    random, greys = np.random.default_rng(0), rows[grey]
    strata = random.permuted(np.tile(np.arange(_N_BINARISATIONS), (rows.shape[1], 1)), axis=1).T
    for thresholds in (strata + random.random(strata.shape)) / _N_BINARISATIONS:
        masses[grey] += score(np.where(is_grey[grey], greys > thresholds, greys))
    masses[grey] /= _N_BINARISATIONS
    return masses


def log_masses(equilibrium: Equilibrium, rows: np.ndarray, is_rough: bool = False) -> np.ndarray:
    """log p(row) + log Z for cells that are not grey. Gaps are summed over where that is sure, and else annealed."""
    model, gapped = equilibrium.model, has_gaps(rows)
    if not gapped.any():
        return _complete_log_masses(model, rows)
    masses, n_sweeps = np.empty(len(rows)), ROUGH_SWEEPS if is_rough else 2 * equilibrium.sweeps_per_row
    masses[~gapped] = _complete_log_masses(model, rows.compress(~gapped, axis=0))
    masses[gapped] = equilibrium.sum_gaps(rows.compress(gapped, axis=0), n_sweeps).log_masses
    left, n_chains = np.flatnonzero(np.isnan(masses)), max(round(1.5 * n_sweeps**0.5), 2)
    # Many gaps need slower annealing, except in a rough score. Rounding up lets rows share a run.
    needed = 2 ** np.ceil(np.log2(np.isnan(rows[left]).sum(1).clip(2, 512) / 2)) * (not is_rough)
    steps = np.maximum(needed, max(n_sweeps // n_chains, 1)).astype(int)
    for n_steps in np.unique(steps).tolist():
        chosen = left[steps == n_steps]
        slots = model.visible.expand(torch.from_numpy(rows[chosen]).float())
        masses[chosen] = annealed_log_masses(model, equilibrium.mixture, slots, n_chains, n_steps, equilibrium.seed)
    return masses


def _complete_log_masses(model: Bipartite, rows: np.ndarray) -> np.ndarray:
    return model.log_mass(model.visible.expand(torch.from_numpy(rows))).cpu().numpy() if len(rows) else np.zeros(0)
