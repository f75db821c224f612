"""A deep Boltzmann machine's equilibrium, seen from its visible layer."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from boltzkit.evaluation.equilibrium import Equilibrium
from boltzkit.evaluation.stratified import Stratified, log_mean_weights
from boltzkit.kernels.deep.draws import N_DRAWS
from boltzkit.models.deep import Folding
from boltzkit.sampling.mean_field import MeanField, mean_field
from boltzkit.sampling.settler import Settler, can_settle

_N_ROUNDS = 12
_LEAST_UNIFORM = 1e-7  # zero would put a Gaussian unit infinitely far out


class DeepEquilibrium:
    """Samples and fills in as ``Equilibrium`` does, with the even hidden layers as gaps, and bounds log p(v) + log Z.

    Parameters
    ----------
    whole
        Of the folded model.
    means
        Of the even side, over the training data.
    """

    def __init__(self, folding: Folding, whole: Equilibrium, means: Tensor) -> None:
        self.folding, self.whole, self._means = folding, whole, means
        self.model, self.backend = whole.model, whole.backend
        self._parameters = {torch.float32: list(self.model.tensors())}

    @cached_property
    def _settler(self) -> Settler:
        return Settler(self.folding, self._parameters[torch.float32], self._means)

    def _by_kind(self, slots: Tensor, settled: Callable[[Any], Tensor], general: Callable[[Any], Tensor]) -> Tensor:
        """Joins the answers for the rows that the kernels take, and for the others. Each function gets an index."""
        if not can_settle(self.folding, self.backend.device):
            return general(slice(None))
        if not np.isnan(slots.numpy().max()):
            return settled(slice(None))
        has_gaps = np.isnan(slots.numpy()).any(1)
        some = general(has_gaps)
        answers = some.new_empty(len(slots), *some.shape[1:])
        answers[has_gaps] = some
        if not has_gaps.all():
            answers[~has_gaps] = settled(~has_gaps).to(some)
        return answers

    def layer_means(self, slots: Tensor, level: int) -> Tensor:
        """A hidden layer's, by mean field. The lowest is level 1."""

        def settled(rows: Any) -> Tensor:
            return self.folding.hidden_layer(level, *self._settler.settle(slots[rows], _N_ROUNDS)[:2])

        def general(rows: Any) -> Tensor:
            even = self._infer(slots[rows]).even
            odd = even.new_empty(len(even), self.model.n_hidden)
            self.model.hidden_means(even, odd)
            return self.folding.layers(even, odd)[level].cpu()

        return self._by_kind(slots, settled, general)

    def _infer(self, slots: Tensor) -> MeanField:
        if slots.dtype not in self._parameters:
            self._parameters[slots.dtype] = [part.to(slots.dtype) for part in self._parameters[torch.float32]]
        return mean_field(self.folding, self._parameters[slots.dtype], slots, self._means, _N_ROUNDS)

    def importance_bound(self, slots: Tensor, draws: Stratified) -> Tensor:
        """``log_mass_bound`` with these draws."""
        n_visible = self.folding.visible.n_units

        def general(rows: Any) -> Tensor:
            widths = {1: n_visible, 0: self.folding.even.n_units - n_visible}
            uniforms = [draws[rows].uniforms(level, width, self.backend.device) for level, width in widths.items()]
            return self.log_mass_bound(slots[rows], torch.cat(uniforms, 2))

        return self._by_kind(slots, lambda rows: self._settled_bound(slots[rows], draws[rows]), general)

    def _settled_bound(self, slots: Tensor, draws: Stratified) -> Tensor:
        settler, log_weights = self._settler, torch.from_numpy(np.zeros((len(slots), N_DRAWS)))
        backend, posterior, n_units = settler.backend, settler.settle(slots, _N_ROUNDS), len(settler.even_bias)
        states = backend.states(N_DRAWS * len(slots), n_units)

        def step() -> None:
            backend.add_log_probabilities(
                log_weights, -1, posterior.even_fields, states, None, draws.drawing(0, n_units)
            )
            backend.add_log_masses(log_weights, states, settler.even_bias, settler.to_odd, posterior.steady)

        backend.once(step)
        return log_mean_weights(log_weights) + backend.dot(slots, self.model.visible_bias[: slots.shape[1]].double())

    def log_mass_bound(self, slots: Tensor, uniforms: Tensor | None = None) -> Tensor:
        """For float64 slots: the plain mean-field bound, or a tighter one from draws of the unknown even units.

        With (draws, rows, even units) ``uniforms``, the odd layers are summed out exactly, and the draws from the
        mean-field distribution are weighted by importance. In expectation that too is a lower bound.
        """
        layer, posterior = self.folding.even, self._infer(slots)
        unknown = self.folding.pad(slots).isnan().to(self.backend.device)
        fields = layer.neutral_fields.to(posterior.fields).repeat(len(slots), 1)
        fields[:, layer.n_slots - posterior.fields.shape[1] :] = posterior.fields
        normalisers = torch.where(unknown[:, layer.starts[:-1]], layer.log_normalisers(fields), 0).sum(1)

        def log_weights(states: Tensor) -> Tensor:
            return self.model.log_mass(states) - (fields * states * unknown).sum(1) + normalisers

        if uniforms is None:
            return log_weights(posterior.even).cpu()
        draws = (layer.draw(fields, part.clamp(min=_LEAST_UNIFORM)) for part in uniforms.to(fields))
        weights = torch.stack([log_weights(torch.where(unknown, draw, posterior.even)) for draw in draws])
        return weights.logsumexp(0).cpu() - math.log(len(weights))

    def sample(self, n_samples: int, values: Tensor, seed: int) -> tuple[Tensor, Tensor]:
        n_free = int(values.isnan().sum())
        states, means = self.whole.sample(n_samples, self.folding.pad(values), seed)
        return states[:, :n_free], means[:, :n_free]

    def posterior_means(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        even, odd = self.whole.posterior_means(self.folding.pad(cells))
        return even[:, : self.folding.visible.n_slots], odd

    def posterior_draws(self, cells: Tensor, seed: int) -> tuple[Tensor, Tensor]:
        states, means = self.whole.posterior_draws(self.folding.pad(cells), seed)
        return states[:, : self.folding.visible.n_slots], means[:, : self.folding.visible.n_slots]
