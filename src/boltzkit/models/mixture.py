"""A mixture of independent-unit models.

Its normaliser is 1 and it can be sampled exactly, so it is the hot end of every tempering path. With one component in
each mode, a path reaches all the modes of a model; from a single independent model it tends to find only the largest.
"""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from boltzkit.kernels.base import Backend
from boltzkit.units.layer import Layer

_EM_ROUNDS = 12
_SMOOTHING = 1.0  # rows' worth of the overall mean in each component, so that no state is impossible
_SMOOTHING_OF_MEANS = 0.2


class Mixture:
    """``fields`` is (components, slots). A state's scores, log p(component, state), are ``state @ weights + bias``."""

    def __init__(self, backend: Backend, layer: Layer, fields: Tensor, log_shares: Tensor) -> None:
        self.backend, self.layer = backend, layer
        self.fields = fields.to(backend.device, torch.float32)
        self.base, self.weights = backend.as_matrix(self.fields), backend.as_matrix(self.fields.T)
        self.log_shares = backend.as_vector(log_shares.log_softmax(0))
        self.unit_normalisers = layer.log_normalisers(self.fields.double())
        self.bias = backend.as_vector(self.log_shares - self.unit_normalisers.sum(1))
        self.n_components = len(fields)

    @cached_property
    def means(self) -> np.ndarray:
        """Of the slots, in each component."""
        return self.layer.mean(self.fields.double()).contiguous().cpu().numpy()

    def log_evidence(self, rows: Tensor) -> Tensor:
        """log p(component, known cells) for rows in which NaN is unknown, as (rows, components)."""
        backend, double = self.backend, torch.float64
        known = ~rows[:, self.layer.starts[:-1]].isnan()
        terms = backend.as_matrix(torch.cat([self.fields, -self.unit_normalisers], dim=1).T, double)
        inputs = (torch.cat([rows.nan_to_num(0.0), known], dim=1).double(), terms)
        evidence = torch.empty(len(rows), self.n_components, dtype=double, device=backend.device)
        backend.once(lambda: backend.fields(*inputs, backend.as_vector(self.log_shares, double), evidence))
        return evidence

    def with_shares(self, counts: Tensor) -> "Mixture":
        return Mixture(self.backend, self.layer, self.fields, counts.log())

    def joined(self, other: "Mixture", share: float) -> "Mixture":
        """With the components of ``other`` too, which together get ``share``."""
        shares = torch.cat([(1 - share) * self.log_shares.exp(), share * other.log_shares.exp()])
        return Mixture(self.backend, self.layer, torch.cat([self.fields, other.fields]), shares.log())

    def denoised(self, rows: Tensor, means: Tensor) -> "Mixture":
        """Each component refitted to the ``means`` that stand for its ``rows``. Means need far less smoothing."""
        owners, means = self.log_evidence(rows.float()).softmax(1), means.double()
        prior = _SMOOTHING_OF_MEANS * smoothed_means(self.layer, means.sum(0), len(means))
        centres = (owners.T @ means + prior) / (owners.sum(0)[:, None] + _SMOOTHING_OF_MEANS)
        return Mixture(self.backend, self.layer, self.layer.field_for(centres), self.log_shares)

    def given(self, values: Tensor) -> "Mixture":
        """The mixture over the slots that are NaN in ``values``, when the others hold their values."""
        free = values.isnan()
        return Mixture(self.backend, self.layer.only(free), self.fields[:, free], self.log_evidence(values[None])[0])


def smoothed_means(layer: Layer, totals: Tensor, count: Tensor | float, prior_count: float = 1.0) -> Tensor:
    """The slots' means, with some rows' worth of the neutral distribution, so that no value is impossible."""
    return (totals + prior_count * layer.mean(layer.neutral_fields.to(totals))) / (count + prior_count)


def independent_model(backend: Backend, layer: Layer, means: Tensor) -> Mixture:
    return Mixture(backend, layer, layer.field_for(means)[None], torch.zeros(1))


def fit_mixture(
    backend: Backend, layer: Layer, rows: Tensor, n_components: int, most_rounds: int | None = None
) -> Mixture:
    """Fit by expectation-maximisation to rows of slots, from centres that lie far apart."""
    n_rows, n_slots = rows.shape
    states, ones = backend.pack(rows), backend.as_vector(torch.ones(n_rows))
    scores = backend.as_matrix(-_distances_to_spread_rows(backend, layer, rows, n_components))
    totals, sizes = backend.parameters(n_slots, scores.n_columns), backend.vector(scores.n_columns)
    weights, bias = backend.matrix(n_slots, scores.n_columns), backend.vector(scores.n_columns)
    count = backend.loop(lambda: backend.correlate(states, scores, ones, totals, sizes))
    compare = backend.loop(lambda: backend.project(states, weights, bias, scores))
    n_rounds = min(most_rounds or _EM_ROUNDS, _EM_ROUNDS)
    for n_left in reversed(range(n_rounds)):
        backend.write(backend.read(scores).softmax(1), scores)
        count.run(1, 0)
        if n_left == n_rounds - 1:
            prior = _SMOOTHING * smoothed_means(layer, totals.visible_bias.double(), n_rows)
        smoothed = sizes + _SMOOTHING
        fields = layer.field_for((backend.read(totals.weights).T + prior) / smoothed[:, None]).float()
        if n_left:
            backend.write(fields.T, weights)
            bias.copy_(smoothed.log().log_softmax(0) - layer.log_normalisers(fields.double()).sum(1))
            compare.run(1, 0)
    return Mixture(backend, layer, fields, smoothed.log())


def _distances_to_spread_rows(backend: Backend, layer: Layer, rows: Tensor, count: int) -> Tensor:
    """Squared distances to up to ``count`` centres. Every other one is the farthest row; the rest are typical."""
    if not layer.is_binary:
        rows = rows[:, ~layer.is_square]
    values = rows.cpu().numpy()
    states, lengths = backend.pack(rows), np.einsum("ij,ij->i", values, values, dtype=np.float32)
    centre, nothing, overlaps = backend.matrix(rows.shape[1], 1), backend.vector(1), backend.matrix(len(rows), 1)
    compare = backend.loop(lambda: backend.project(states, centre, nothing, overlaps))
    nearest = np.full(len(rows), np.inf, np.float32)
    distances: list[np.ndarray] = []
    chosen = 0
    while len(distances) < count and nearest.max() > 1e-3:
        backend.write(rows[chosen, :, None], centre)
        compare.run(1, 0)
        products = backend.read(overlaps).cpu().numpy()[:, 0]
        distances.append(np.maximum(lengths + lengths[chosen] - 2 * products, 0))
        nearest = np.minimum(nearest, distances[-1])
        spent = nearest.cumsum(dtype=np.float64)
        typical = spent[:-1].searchsorted(spent[-1] * len(distances) / count)
        chosen = int(nearest.argmax() if len(distances) % 2 else typical)
    return torch.from_numpy(np.stack(distances, axis=1)).to(rows.device)
