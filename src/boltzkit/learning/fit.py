"""A whole fit: trial runs that choose the penalty, the main run, and the balancing of modes."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from boltzkit.evaluation.equilibrium import Equilibrium
from boltzkit.evaluation.likelihood import ROUGH_SWEEPS, log_masses
from boltzkit.kernels.base import Backend
from boltzkit.kernels.cpu.jit import working_time
from boltzkit.kernels.streams import derive
from boltzkit.learning.balance import balance
from boltzkit.learning.interrupts import uninterrupted
from boltzkit.learning.recipe import DEFAULT_SECONDS, MANY_ROWS, Recipe, Settings, choose_recipe
from boltzkit.learning.rows import Feed, Rows
from boltzkit.learning.trainer import Trainer, first_state
from boltzkit.models.layers import Bipartite
from boltzkit.team import ALONE, Team

_MOST_HELD_OUT = 2000
_FEWEST_ROWS_FOR_TRIALS, _TRIAL_FRACTION = 50, 0.15
_MOST_TRIALS, _PENALTY_FACTOR = 6, 3.0
_CLEAR_GAIN = 0.003  # as a share of the log-likelihood
_CURVE = (0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0)  # the progress at which the learning curve gets a point


class Fit:
    """Call ``advance`` until ``done``. Between calls, ``state`` is all that a later ``Fit`` needs to go on.

    The processes of a team make every call together, and go by the first one's clock and estimates.
    """

    def __init__(
        self,
        backend: Backend,
        rows: Rows,
        settings: Settings,
        seed: int,
        state: dict[str, Any] | None = None,
        team: Team = ALONE,
    ) -> None:
        position = state and (len(state["trials"]), state["trainer"]["n_updates"])
        team.require_same(device=backend.device.type, checkpoint=(seed, position))
        self._team, settings = team, team.first(settings)
        self.backend, self.rows, self.settings, self.seed = backend, rows, settings, seed
        everything = Feed(rows, 0, rows.n_places, derive(seed, 0))
        self.held_out, self._feed = everything.split(settings.validation_fraction, _MOST_HELD_OUT, by_row=True)
        self._recipe = choose_recipe(settings, self._feed, backend=backend)
        self._is_open = settings.n_passes is None
        budget = settings.max_time or DEFAULT_SECONDS
        self._seconds = self._recipe.within(budget).n_updates * self._recipe.update_cost
        quick = replace(self._recipe, gibbs_steps=settings.gibbs_steps or min(self._recipe.gibbs_steps, 2))
        self._trial_recipe = quick.within(min(self._seconds / 4, budget / 14))
        state = state or {"trials": [], "history": [], "elapsed": 0.0, "run_began": 0.0, "trainer": None}
        self.trials: list[list[float]] = list(state["trials"])  # [penalty, held-out log-likelihood]
        self.history: list[dict[str, float]] = list(state["history"])
        self._zero_time: float = working_time() - state["elapsed"]
        self._run_began: float = state["run_began"]
        self.done = False
        self._begin_run(state["trainer"])
        self.progress: float = state.get("progress", self.progress)

    def state(self) -> dict[str, Any]:
        clock = {"elapsed": self._elapsed, "run_began": self._run_began, "progress": self.progress}
        record = {"trials": list(self.trials), "history": list(self.history), "trainer": self.trainer.state()}
        return {"settings": asdict(self.settings), **clock, **record}

    @property
    def _elapsed(self) -> float:
        return working_time() - self._zero_time

    @property
    def stage(self) -> str:
        return f"Trying penalty {self.trainer.recipe.sparsity:.1g}" if self._is_trial else "Training"

    def _next_penalty(self) -> float | None:
        """Climb from the rule of thumb while the held-out likelihood clearly rises, then halve the step once."""
        start, layer = self._recipe.sparsity, self.rows.layer
        passes = self._trial_recipe.n_updates * self._trial_recipe.batch_size / self.rows.n_effective
        wanted = self._is_open and self.settings.is_penalty_open
        # The rule of thumb serves many rows, or a narrow table of real values, as well as trials do.
        wanted &= self.rows.n_effective < min(MANY_ROWS, layer.n_units**2 if layer.is_square.any() else MANY_ROWS)
        enough = min(self.rows.n_effective, len(self._feed)) >= _FEWEST_ROWS_FOR_TRIALS
        # A trial too short to overfit would say nothing about regularisation.
        if not (wanted and enough and passes >= 20) or len(self.trials) == _MOST_TRIALS or self._is_late():
            return None
        if len(self.trials) < 2:
            return start * _PENALTY_FACTOR ** len(self.trials)
        penalties, scores = np.array(sorted(self.trials)).T
        best = int(scores.argmax())
        rival = max((at for at in (best - 1, best + 1) if 0 <= at < len(scores)), key=scores.__getitem__)
        if np.ptp(scores) < _CLEAR_GAIN * abs(scores[best]) or np.diff(np.log(penalties)).min() < 1:
            return None
        if best in (0, len(scores) - 1):
            return float(penalties[best] ** 2 / penalties[rival])
        return float(np.sqrt(penalties[best] * penalties[rival]))

    def _is_late(self) -> bool:
        return self.settings.max_time is not None and self._run_began > self.settings.max_time / 2

    def _best_penalty(self) -> float:
        return max(self.trials, key=lambda trial: trial[1])[0]

    def _begin_run(self, state: dict[str, Any] | None = None) -> None:
        penalty = self._next_penalty()
        self._is_trial = penalty is not None
        if penalty is None:
            self._judge, self._teacher = self.held_out, self._feed
            recipe = self._recipe.with_penalty(self._best_penalty()) if self.trials else self._recipe
        else:
            self._judge, self._teacher = self._feed.split(_TRIAL_FRACTION, _MOST_HELD_OUT, by_row=False)
            recipe = self._trial_recipe.with_penalty(penalty)
        state = state or self._team.first(self._first_state(recipe))
        self.trainer = Trainer(self.backend, state, self._team)
        self.model: Bipartite = self.trainer.model
        self._pace = recipe.update_cost  # seconds an update, until measured
        self.progress = float(recipe.n_rows == 0)

    def _first_state(self, recipe: Recipe) -> dict[str, Any]:
        return first_state(self.backend, recipe, self._teacher, derive(self.seed, 1))

    def advance(self) -> None:
        """The next small piece of work. If it is interrupted, it is either complete or has changed nothing."""
        if self._owes_point():
            self._record_point()
        elif self.progress < 1:
            with uninterrupted():
                self._learn()
        elif self._is_trial:
            (score,) = self._log_likelihoods([self._judge], self._seconds / 20)
            with uninterrupted():
                self.trials.append([self.trainer.recipe.sparsity, score])
                self._run_began = self._team.first(self._elapsed)
                self._begin_run()
        else:
            if self._is_open and self._recipe.algorithm in ("jump", "ptt") and self._recipe.adaptive:
                self.model = balance(self._equilibrium(), self._feed.rows.means, min(self._seconds / 4, self._spare()))
            if self._team.size > 1:  # processors of two kinds round differently
                self.model.assign(*self._team.first([part.cpu() for part in self.model.tensors()]))
            self.done = True

    def _learn(self) -> None:
        began, recipe = self._elapsed, self.trainer.recipe
        progress = self._team.first(self._coming_progress(recipe))
        first_row = self.trainer.n_updates * recipe.batch_size
        self.trainer.learn(self._teacher, first_row, recipe.n_rows or 0, progress[:-1], derive(self.seed, 2))
        self._pace = (self._elapsed - began) / (len(progress) - 1)
        self.progress = float(progress[-1])

    def _owes_point(self) -> bool:
        if self._is_trial or not (self._is_open or len(self.held_out)):
            return False
        last = self.history[-1]["progress"] if self.history else 0.0
        return any(last < mark <= self.progress for mark in _CURVE)

    def _spare(self) -> float:
        """The time kept back for balancing."""
        return 0.04 * (self.settings.max_time or DEFAULT_SECONDS)

    def _coming_progress(self, recipe: Recipe) -> np.ndarray:
        """Progress before each of the next updates, and after the last. Under ``max_time`` the clock counts too."""
        done = self.trainer.n_updates
        steps = np.arange(self.trainer.stretch + 1)
        progress = (done + steps) / recipe.n_updates
        if self.settings.max_time is not None:
            allowed = self.settings.max_time - self._run_began - 3 * self._spare() * self._is_open
            allowed = self.settings.max_time / 6 if self._is_trial else max(allowed, 1e-9)
            by_clock = (self._elapsed - self._run_began + steps * self._pace) / allowed
            progress = np.maximum(progress, by_clock)
        return np.minimum(progress[: max(int(np.searchsorted(progress, 1.0)), 1) + 1], 1.0)

    def starts(self) -> Tensor:
        return self.trainer.starts(self._teacher)

    def n_passes(self) -> int:
        n_rows = min(self.trainer.n_updates * self._recipe.batch_size, self._recipe.n_rows or 0)
        return -(-n_rows // len(self._feed))

    def _equilibrium(self) -> Equilibrium:
        return Equilibrium(self.trainer.model.copy(), self.starts(), derive(self.seed, 3), self.trainer.negative.kept)

    def _record_point(self) -> None:
        feeds = {"train": self._teacher, "held_out": self.held_out} if len(self.held_out) else {"train": self._teacher}
        values = self._log_likelihoods(list(feeds.values()), self._seconds / 200)
        position = {"updates": self.trainer.n_updates, "progress": self.progress}
        self.history.append(position | dict(zip(feeds, values, strict=True)))

    def _log_likelihoods(self, feeds: list[Feed], seconds: float) -> list[float]:
        """Rough means, on the same rows every time."""
        equilibrium, means = self._equilibrium(), []
        log_partition = equilibrium.rough_log_partition(seconds)
        for feed in feeds:
            slots, known = feed.draw(self.backend, _MOST_HELD_OUT, derive(self.seed, 4))
            most_gapped = max(seconds / (ROUGH_SWEEPS * self._recipe.sweep_cost), 128)
            n_rows = int(((~known).any(1).cumsum(0) <= most_gapped).sum())
            rows = self.rows.layer.cells(torch.where(known[:n_rows], slots[:n_rows].double(), torch.nan)).cpu().numpy()
            volume = self.rows.mean_log_volume(feed.row_numbers(0, len(rows), derive(self.seed, 4)))
            means.append(float(log_masses(equilibrium, rows, is_rough=True).mean()) + volume - log_partition)
        return self._team.first(means)
