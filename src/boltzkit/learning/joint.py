"""Joint training of a deep Boltzmann machine: an RBM's fit, on rows that mean field has completed."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from boltzkit.evaluation.deep_equilibrium import DeepEquilibrium
from boltzkit.kernels.base import Backend, Parameters
from boltzkit.kernels.streams import derive, generator
from boltzkit.learning.fit import Fit
from boltzkit.learning.recipe import DEFAULT_SECONDS, Recipe, Settings
from boltzkit.learning.rows import Feed, Rows
from boltzkit.learning.trainer import Trainer, first_state
from boltzkit.models.deep import Folding
from boltzkit.sampling.mean_field import mean_field
from boltzkit.sampling.settler import Settler, can_settle

_COUPLING = 0.1  # the strength of the upper RBMs' weights at the start
_N_ROUNDS = 4
_DEFAULT_SECONDS = DEFAULT_SECONDS / 2
_PATIENT_SECONDS = 5 * DEFAULT_SECONDS
_OTHER_SWEEPS = 5  # what the rest of an update costs
_STRETCH = 8  # updates whose rows are completed at once, with the same parameters
_SURVEY_UPDATES, _SCORED_ROWS = 500, 512
_FROZEN = 1e30  # as Adam's second moment, it leaves a weight no step
_ROWS_FOR_A_SWEEP, _MOST_SWEEPS = 800_000, 15
_LEAST_MEAN = 1e-3
_MEANS_RATE = 0.2  # in each stretch
_UPPER_RATE = 0.25  # of an RBM's
_UPPER_WANDERING = 60.0  # costs the plain bound about a nat


class Start(NamedTuple):
    """What pretraining hands over."""

    arrays: dict[str, Tensor]  # from ``joined``
    n_shown: int  # rows, to the first RBM
    penalty: float  # its ``sparsity``


def sweeps_for(n_shown: int) -> int:
    """Gibbs steps in an update, when so many rows are shown in all. In a long run, mixing is what limits a model."""
    return min(1 + n_shown // _ROWS_FOR_A_SWEEP, _MOST_SWEEPS)


def patient_passes(n_rows: int, most: int, sweep_cost: float) -> int | None:
    """As many passes of the first RBM as a long wait buys, or None if not one. A short run's bound is loose."""
    rows_shown = [n_passes * n_rows for n_passes in range(1, most + 1)]
    costs = [n_shown * (sweeps_for(n_shown) + _OTHER_SWEEPS) * sweep_cost for n_shown in rows_shown]
    return sum(cost <= _PATIENT_SECONDS for cost in costs) or None


def joined(folding: Folding, rbms: Sequence[Sequence[Tensor]], means: Sequence[Tensor]) -> dict[str, Tensor]:
    """A start from greedily trained RBMs, each as (weights, lower bias, upper bias), and every layer's means.

    The first RBM already holds a prior on its hidden layer. The next one at full strength would count that twice, so
    upper weights are weakened, and the biases make up for their mean effect. The start is then close to the first RBM.
    """
    means = [means[0].float(), *(part.float().clamp(_LEAST_MEAN, 1 - _LEAST_MEAN) for part in means[1:])]
    weights = [rbms[0][0], *(_COUPLING * rbm[0] for rbm in rbms[1:])]
    biases = [rbms[0][1], rbms[0][2]]
    for matrix, (below, above) in zip(weights[1:], pairwise(means[1:]), strict=True):
        biases[-1] = biases[-1] - matrix @ above
        biases.append(above.logit() - below @ matrix)
    parameters = dict(zip(Parameters._fields, folding.fold(weights, biases), strict=True))
    return parameters | {"means": torch.cat(means[::2]), "hidden_offset": torch.cat(means[1::2])}


class _Completed:
    """``Rows`` of the even side: the data, and beside it the probabilities of the even hidden layers' units."""

    def __init__(self, rows: Rows, fit: "JointFit") -> None:
        self._rows, self._fit, self.layer = rows, fit, fit.folding.even

    def __getattr__(self, name: str) -> Any:
        return getattr(self._rows, name)

    @property
    def means(self) -> np.ndarray:
        return np.concatenate([self._rows.means.astype(np.float32), self._fit.hidden_means])

    def split_by_row(self, *arguments: Any) -> Any:
        parts = self._rows.split_by_row(*arguments)
        return parts and [_Completed(part, self._fit) for part in parts]

    def read(self, rows: np.ndarray) -> tuple[Tensor, None]:
        values, picks = self._rows.read(rows)
        return self._fit.complete(values if picks is None else torch.from_numpy(values.numpy().take(picks, 0))), None


class JointFit(Fit):
    """Mean field gives the even hidden layers, the trainer draws them, and the odd layers are summed out exactly.

    Parameters
    ----------
    settings
        Here ``learning_rate`` is Adam's peak rate.
    start
        Trial runs do without it, because it has seen the rows that judge them.
    precision
        Of mean field's products.
    """

    def __init__(
        self,
        backend: Backend,
        rows: Rows,
        folding: Folding,
        settings: Settings,
        start: Start,
        precision: torch.dtype,
        seed: int,
        state: dict[str, Any] | None = None,
    ) -> None:
        self.folding, self._start, self._precision, self._rate = folding, start, precision, settings.learning_rate
        self._upper = slice(folding.visible.n_slots, None)  # the even hidden layers
        self.hidden_means: np.ndarray = state["hidden_means"] if state else start.arrays["means"].numpy()[self._upper]
        self._is_starting = True  # rows are then completed by the start, and not by the trainer
        settings = replace(settings, n_hidden=folding.odd.n_units, learning_rate=None)
        super().__init__(backend, cast(Rows, _Completed(rows, self)), settings, seed, state)

    def state(self) -> dict[str, Any]:
        return super().state() | {"hidden_means": self.hidden_means}

    @property
    def stage(self) -> str:
        return f"Joint training: {super().stage.lower()}" if self._is_trial else "Joint training"

    def complete(self, slots: Tensor) -> Tensor:
        """The even side's probabilities for these rows. Gaps in the data stay, for the trainer to draw."""
        if self._is_starting:
            (weights, *biases), n_updates = [self._start.arrays[name] for name in Parameters._fields], 0
        else:
            (weights, *biases), n_updates = self.trainer.model.tensors(), self.trainer.n_updates
        values, random = slots.numpy(), generator(self.seed, 7, n_updates)
        is_grey = (values > 0) & (values < 1) & self.folding.visible.is_bernoulli
        if is_grey.any():  # the hidden layers must answer the very states that the trainer sees
            values = np.where(is_grey, random.random(values.shape, np.float32) < values, values)
        slots, means = torch.from_numpy(values), torch.from_numpy(self.rows.means)
        # Means are surer than any chain, which would push the upper units to their ends; the last round draws.
        uniforms = random.random((len(slots), weights.shape[1]), np.float32)
        if self._precision == torch.float32 and not self.rows.has_gaps and can_settle(self.folding, weights.device):
            settler = Settler(self.folding, (weights, *biases), means)
            odd = settler.settle(slots, _N_ROUNDS - 1).odd
            np.less(uniforms, odd.numpy(), out=odd.numpy())
            upper = settler.even_means(odd).numpy()
        else:
            parameters, noise = (weights.to(self._precision), *biases), torch.from_numpy(uniforms)
            upper = (
                mean_field(self.folding, parameters, slots, means, _N_ROUNDS, noise).even[:, self._upper].cpu().numpy()
            )
        self._latest_means = upper.mean(0).clip(_LEAST_MEAN, 1 - _LEAST_MEAN)
        return torch.from_numpy(np.hstack([values, upper]))

    def _adapt_recipes(self) -> None:
        """An RBM's, made gentler the more of the whole work the first RBM has done: large steps would undo that."""
        recipe, settings = self._recipe, self.settings
        if self._is_open and not settings.max_time:
            recipe = recipe.within(_DEFAULT_SECONDS)
        elif not (self._is_open or settings.gibbs_steps):
            recipe = replace(recipe, gibbs_steps=sweeps_for((recipe.n_rows or 0) + self._start.n_shown))
        n_shown = (recipe.within(settings.max_time) if settings.max_time else recipe).n_rows or 1
        self._share = n_shown / (n_shown + self._start.n_shown)
        self._recipe = replace(
            recipe.with_penalty(self._start.penalty) if self._start.penalty > recipe.sparsity else recipe,
            learning_rate=self._rate or self._share * recipe.learning_rate,
            contrast=recipe.last_contrast + self._share * (recipe.contrast - recipe.last_contrast),
        )

    def _begin_run(self, state: dict[str, Any] | None = None) -> None:
        if not hasattr(self, "trainer"):
            self._adapt_recipes()
        super()._begin_run(state)
        self._use(self.trainer)
        if state:
            return
        if self._is_trial:
            self._survey()
        chains = self.trainer.chains  # they start at rows, not with all units off
        rows = self._teacher.draw(self.backend, chains.n_chains, derive(self.seed, 5))[0]
        chains.visible.copy_(self.backend.pack(rows[torch.arange(chains.n_chains) % len(rows)]))
        self.backend.once(chains.up, derive(self.seed, 6))

    def _first_state(self, recipe: Recipe) -> dict[str, Any]:
        self._is_starting = True
        if self._is_trial:
            return super()._first_state(recipe)
        self.hidden_means = self._start.arrays["means"].numpy()[self._upper]
        state, second_moments = super()._first_state(recipe), _FROZEN * self.folding.are_apart().float()
        state["arrays"] |= {name: self._start.arrays[name] for name in (*Parameters._fields, "hidden_offset")}
        state["arrays"]["second_weights"] = second_moments
        return state

    def _use(self, trainer: Trainer) -> None:
        self.trainer, self.model, self._is_starting = trainer, trainer.model, False
        trainer.stretch = min(trainer.stretch, _STRETCH)
        rules = trainer.optimizer.slot_rules
        rules.weight_rates[self._upper] = rules.bias_rates[self._upper] = self._upper_factor(trainer.recipe)
        rules.sparsities[self._upper] = 0  # it would cut units off for good, since they gain nothing to first order

    def _upper_factor(self, recipe: Recipe) -> float:
        """On the upper layers' steps. No data holds them in place, so large steps saturate units.

        Their weights also wander, by the rate times the root of the number of updates, and the square of each adds to
        the gap between the bound and the likelihood.
        """
        n_weights = len(self.hidden_means) * recipe.n_hidden
        n_steps = max(n_weights * recipe.within(self.settings.max_time or math.inf).n_updates, 1)
        quiet = _UPPER_WANDERING / math.sqrt(n_steps) / recipe.learning_rate
        return min(_UPPER_RATE / (1 if self._is_trial else self._share), quiet, 1)

    def _survey(self) -> None:
        """Renew the mixture that chains jump to, since the hidden layers have moved, and the zeros between layers."""
        seed, state = derive(self.seed, 8, self.trainer.n_updates), self.trainer.state()
        arrays, fresh = state["arrays"], first_state(self.backend, self.trainer.recipe, self._teacher, seed)["arrays"]
        arrays |= {name: fresh[name] for name in fresh if name.startswith(("mixture", "means"))}
        are_apart = self.folding.are_apart().numpy()
        arrays["weights"][are_apart], arrays["second_weights"][are_apart] = 0, _FROZEN
        self._use(Trainer(self.backend, state))

    def _learn(self) -> None:
        before = self.trainer.n_updates
        self.trainer.optimizer.visible_offset[self._upper].copy_(torch.tensor(self.hidden_means))
        super()._learn()
        self.hidden_means = self.hidden_means + _MEANS_RATE * (self._latest_means - self.hidden_means)
        if self.trainer.n_updates // _SURVEY_UPDATES > before // _SURVEY_UPDATES:
            self._survey()

    def _log_likelihoods(self, feeds: list[Feed], seconds: float) -> list[float]:
        """Rough means of the mean-field bound."""
        whole, n_visible = self._equilibrium(), self.folding.visible.n_slots
        equilibrium = DeepEquilibrium(self.folding, whole, torch.from_numpy(self.rows.means))
        log_partition, means = whole.rough_log_partition(seconds), []
        for feed in feeds:
            slots, known = feed.draw(self.backend, _SCORED_ROWS, derive(self.seed, 4))
            masses = equilibrium.log_mass_bound(torch.where(known, slots.double(), torch.nan)[:, :n_visible])
            volume = self.rows.mean_log_volume(feed.row_numbers(0, len(slots), derive(self.seed, 4)))
            means.append(float(masses.mean()) + volume - log_partition)
        return means
