"""The update loop."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor

from boltzkit.kernels.backends import backend_for
from boltzkit.kernels.base import Backend, Matrix, Packed, Parameters
from boltzkit.kernels.streams import derive, generator
from boltzkit.learning.checkpoints import REVIEW_UPDATES, TrajectoryTempered
from boltzkit.learning.optimizer import can_blow_up, keep_normalisable, moment_correction, new_optimizer, new_precisions
from boltzkit.learning.phases import Contrastive, DataPhase, Jumping, Persistent, Tempered
from boltzkit.learning.placement import Shelf
from boltzkit.learning.recipe import Recipe
from boltzkit.learning.rows import Feed
from boltzkit.models.layers import Bipartite
from boltzkit.models.mixture import Mixture, fit_mixture
from boltzkit.sampling.gibbs import Chains
from boltzkit.team import ALONE, Team
from boltzkit.units.layer import HIDDEN_UNITS, Layer

_STRETCH_SECONDS = 0.05
_MOST_STARTS = 256
_LAYERS = ("visible", "hidden")
_N_COMPONENTS, _MIXTURE_ROWS, _UPDATES_PER_ROUND = 16, 2048, 20


def first_state(backend: Backend, recipe: Recipe, feed: Feed, seed: int) -> dict[str, Any]:
    """Where training starts: close to the independent model."""
    layer, means = feed.rows.layer, torch.from_numpy(feed.rows.means).float()
    hidden_mean = HIDDEN_UNITS[recipe.hidden_units].mean(torch.zeros(1))
    spread = 0.05 if recipe.adaptive and HIDDEN_UNITS[recipe.hidden_units].n_values == 2 else 0.01
    # Uniform, not normal, numbers: they are several times quicker, which shows in a short fit.
    noise = generator(seed).random((recipe.n_visible, recipe.n_hidden), np.float32)
    noise -= 0.5
    noise *= spread * math.sqrt(12)
    noise[layer.is_square] = 0
    weights = torch.from_numpy(noise)
    prior_share = feed.rows.prior_share * (recipe.adaptive and recipe.n_rows is not None)
    arrays = {
        "weights": weights,
        "visible_bias": layer.field_for(means) - torch.from_numpy(noise.sum(1)) * hidden_mean,
        "hidden_bias": -backend.dot(weights.T, means.to(backend.device)),
        "hidden_offset": (hidden_mean * recipe.centered).repeat(recipe.n_hidden),
        "means": means,
        "visible_pull": (layer.mean(layer.neutral_fields) - means) * prior_share,
    }
    if recipe.algorithm not in ("cd", "pcd"):
        rows = feed.draw(backend, _MIXTURE_ROWS, derive(seed, 0))[0]
        # A few updates leave no deep modes to jump between, so a rough mixture does.
        most_rounds = math.ceil(recipe.n_updates / _UPDATES_PER_ROUND) if recipe.n_rows else None
        mixture = fit_mixture(backend, layer, rows, _N_COMPONENTS, most_rounds)
        arrays |= {"mixture_fields": mixture.fields, "mixture_shares": mixture.log_shares}
    return {"recipe": asdict(recipe), "layer": layer.describe(), "seed": seed, "n_updates": 0, "arrays": arrays}


class Trainer:
    """A model in training. It is built from ``first_state`` or from ``state``, and goes on exactly from there.

    In a team, each process takes a part of every batch and of the chains, and all take the same step along the summed
    gradient. A state does not depend on the team that wrote it. Trajectory tempering needs a team of one.
    """

    def __init__(self, backend: Backend, state: dict[str, Any], team: Team = ALONE) -> None:
        self.backend, self.team = backend, team
        self.recipe = recipe = Recipe(**state["recipe"])
        self.seed: int = state["seed"]
        self._own_seed = self.seed if team.size == 1 else derive(self.seed, 7, team.rank)
        self.n_updates: int = state["n_updates"]
        arrays = {name: torch.as_tensor(values) for name, values in state["arrays"].items()}
        self._constants = {name: arrays[name] for name in arrays if name.startswith(("mixture", "means"))}
        layers = Layer.from_description(state["layer"]), Layer([(HIDDEN_UNITS[recipe.hidden_units], recipe.n_hidden)])
        self.model = Bipartite(backend, *layers, *(arrays[name] for name in Parameters._fields))
        self._fill, self._shelf = backend.as_vector(arrays["means"]), Shelf(backend)
        self.optimizer = new_optimizer(self.model, recipe, arrays["means"])
        self._precisions = new_precisions(self.model, recipe)

        batch_size, shape = recipe.batch_size, (recipe.n_visible, recipe.n_hidden)
        most_updates = backend.cells_at_once / batch_size / shape[0]
        self.stretch = max(int(min(_STRETCH_SECONDS / recipe.update_cost, most_updates)), 1)
        if recipe.algorithm == "ptt" or can_blow_up(self.model):
            self.stretch = min(self.stretch, REVIEW_UPDATES)
        self._own_rows, self._own_chains = _places(team, batch_size), _places(team, recipe.n_chains)
        batch_size = len(self._own_rows)
        # The batch and the chains share buffers, so that one product gives the difference of the two phases.
        stop = batch_size + len(self._own_chains)
        visible = backend.states_of(layers[0], stop + batch_size * (recipe.contrast > 0))
        means = backend.matrix(visible.shape[1], recipe.n_hidden, backend.rough_dtype)
        self._shares, self._rates = backend.vector(len(means)), backend.vector(self.stretch)[:, None]
        self._data = DataPhase(self.model, visible[:, :batch_size], self.stretch, recipe.gap_sweeps)
        self.chains = Chains(self.model, visible[:, batch_size:stop])
        echoes = Contrastive(Chains(self.model, visible[:, stop:]), 1, self._data.chains) if recipe.contrast else None
        self.negative = self._negative_phase()
        gradient, activity = backend.parameters(*shape), backend.vector(recipe.n_hidden)

        def measure() -> None:
            self._data.record(means[:batch_size])
            self.negative.record(means[batch_size:stop])
            if echoes:
                echoes.record(means[stop:])
            backend.correlate(visible, means, self._shares, gradient, activity)

        def ascend() -> None:
            if self._precisions:
                backend.sharpen(self.model.parameters, gradient, self.optimizer, self._precisions, self._rates)
            backend.ascend(
                self.model.parameters, self.model.transposed, gradient, activity, self.optimizer, self._rates
            )

        def update() -> None:
            measure()
            ascend()

        self._loops = [backend.loop(step) for step in ([update] if team.size == 1 else [measure, ascend])]
        self._summed = gradient.weights.data, gradient.visible_bias, gradient.hidden_bias, activity
        arrays = self._with_own_chains(arrays, state.get("shards", []))
        for name, buffer in self._memory().items():
            if name in arrays:
                _restore(backend, arrays[name], buffer)
        if "checkpoints" in state:
            self.negative.kept = [tuple(map(torch.as_tensor, parts)) for parts in state["checkpoints"]]

    def _with_own_chains(self, arrays: dict[str, Tensor], shards: list[dict[str, Any]]) -> dict[str, Tensor]:
        """A team of another size than the one that wrote the state deals out the chains, and starts new ladders."""
        if self.team.size == 1:
            return arrays
        if len(shards) == self.team.size:
            return arrays | {name: torch.as_tensor(values) for name, values in shards[self.team.rank].items()}
        dealt = {name: arrays[name][self._own_chains % self.recipe.n_chains] for name in _LAYERS if name in arrays}
        return {name: arrays[name] for name in arrays.keys() - self.negative.memory().keys()} | dealt

    def _negative_phase(self) -> Persistent:
        recipe, seed = self.recipe, derive(self._own_seed, 1)
        if recipe.algorithm == "pcd":
            return Persistent(self.chains, recipe.gibbs_steps)
        if recipe.algorithm == "cd":
            return Contrastive(self.chains, recipe.gibbs_steps, self._data.chains)
        fields, log_shares = self._constants["mixture_fields"], self._constants["mixture_shares"]
        mixture = Mixture(self.backend, self.model.visible, fields, log_shares)
        if recipe.algorithm == "pt":
            return Tempered(self.chains, recipe.gibbs_steps, mixture, recipe.n_temperatures, seed)
        phase = TrajectoryTempered if recipe.algorithm == "ptt" else Jumping
        return phase(self.chains, recipe.gibbs_steps, mixture, seed)

    def _memory(self) -> dict[str, Tensor | Matrix | Packed]:
        optimizer = self.optimizer
        memory: dict[str, Tensor | Matrix | Packed] = {
            "hidden_offset": optimizer.hidden_offset,
            "visible_pull": optimizer.visible_pull,
            "visible": Packed(self.chains.visible, self.recipe.n_visible),
            **self.negative.memory(),
        }
        for order, moment in (("first", optimizer.first_moment), ("second", optimizer.second_moment)):
            memory |= {f"{order}_{name}": buffer for name, buffer in moment._asdict().items()} if moment else {}
        return memory | ({"precision_moments": self._precisions.moments} if self._precisions else {})

    def state(self) -> dict[str, Any]:
        buffers = {**self.model.parameters._asdict(), **self._constants, **self._memory()}
        arrays = {name: _export(self.backend, buffer).cpu().numpy() for name, buffer in buffers.items()}
        fixed = {"recipe": asdict(self.recipe), "layer": self.model.visible.describe(), "seed": self.seed}
        state = {**fixed, "n_updates": self.n_updates, "arrays": arrays, "checkpoints": self.checkpoints()}
        if self.team.size > 1:
            state["shards"] = self.team.gather(
                {name: arrays.pop(name) for name in ["visible", *self.negative.memory()]}
            )
            arrays |= {name: self.chain_rows(name).numpy() for name in _LAYERS}
        return state

    def chain_rows(self, layer: str) -> Tensor:
        """The "visible" or "hidden" states of the whole team's chains, on the CPU."""
        own = _export(self.backend, self._memory()[layer]).cpu()
        return torch.cat(self.team.gather(own))[: self.recipe.n_chains]

    def checkpoints(self) -> list[list[np.ndarray]]:
        return [[part.cpu().numpy() for part in parts] for parts in self.negative.kept]

    def __reduce__(self) -> tuple[Any, ...]:
        return Trainer.on_device, ("cpu", self.state())  # it may be opened on another machine

    @staticmethod
    def on_device(device: str, state: dict[str, Any]) -> "Trainer":
        return Trainer(backend_for(device), state)

    def starts(self, feed: Feed) -> Tensor:
        """States in each mode that training knows of: the chains, and rows after some sweeps, so that none is kept."""
        most = min(max(self.n_updates * self.recipe.batch_size // 500, 8), _MOST_STARTS)  # a small part of the work
        rows = Chains(self.model, self.backend.pack(feed.draw(self.backend, most, derive(self.seed, 4))[0]))
        rows.run(10, derive(self.seed, 5))
        return torch.cat([rows.visible_rows().cpu(), self.chain_rows("visible")[:most]])

    def learn(self, feed: Feed, first_row: int, n_rows: int, progress: np.ndarray, order_seed: int) -> None:
        """One update for each entry of ``progress``, at most ``stretch``, on rows from a feed that ends at ``n_rows``.

        A short last batch takes a shorter step, so that its rows count no more than any others.
        """
        batch_size = self.recipe.batch_size
        n_whole = min(len(progress), (n_rows - first_row) // batch_size)
        for part, batch_rows in ((progress[:n_whole], batch_size), (progress[n_whole:], n_rows % batch_size)):
            if len(part):
                self._set_shares(batch_rows, min(batch_size, n_rows), self.recipe.contrast_at(part[0]))
                rows = self._shelf.row_numbers(feed, first_row, len(part) * batch_size, order_seed)
                if self.team.size > 1:
                    rows = rows.reshape(-1, batch_size).take(self._own_rows, axis=1, mode="wrap").ravel()
                self._load(*self._shelf.read(feed, rows, n_rows), len(rows))
                self._update(part)
                first_row += len(part) * batch_size

    def _set_shares(self, n_rows: int, full_size: int, contrast: float) -> None:
        recipe, shares = self.recipe, self._shares.zero_()
        start, stop = len(self._own_rows), len(self._own_rows) + len(self._own_chains)
        n_own_rows, n_own_chains = (self._own_rows < n_rows).sum(), (self._own_chains < recipe.n_chains).sum()
        shares[:n_own_rows] = 1 / full_size
        shares[start : start + n_own_chains] = -(1 - contrast) * n_rows / full_size / recipe.n_chains
        shares[stop : stop + n_own_rows] = -contrast / full_size

    def _load(self, values: Tensor, picks: Tensor | None, n_rows: int) -> None:
        pool, known = self._data.pool[:, :n_rows], self._data.known_pool
        seed = derive(self._own_seed, 2, self.n_updates)
        self.backend.once(
            lambda: self.backend.binarize(
                self.model.visible, values, picks, self._fill, pool, None if known is None else known[:, :n_rows]
            ),
            seed,
        )

    def _update(self, progress: np.ndarray) -> None:
        updates = self.n_updates + 1 + np.arange(len(progress))
        rates = self.recipe.rates(updates, progress) * self.negative.prepare(self.n_updates)
        if self.recipe.adaptive:
            rates *= moment_correction(updates)
        self._rates[: len(rates), 0] = torch.from_numpy(rates)
        if self.team.size == 1:
            self._loops[0].run(len(rates), derive(self._own_seed, 3), self.n_updates)
        else:
            self._update_together(len(rates))
        self.n_updates += len(rates)
        watched = (self.model.visible_bias, self.model.hidden_bias, self.model.weights.data[0])  # enough to show it
        if not all(float(values.abs().max()) < 1e9 for values in watched):
            raise ValueError("Training diverged. Lower learning_rate or weight_decay, or leave them at 'auto'.")
        keep_normalisable(self.model)
        self.negative.review(self.n_updates, len(rates))

    def _update_together(self, n_steps: int) -> None:
        """A run of one step reads the start of each table, so every step's rows and rate are moved there."""
        measure, ascend = self._loops
        pools = [pool for pool in (self._data.pool, self._data.known_pool) if pool is not None]
        width, seed = len(self._own_rows), derive(self._own_seed, 3)
        for step in range(n_steps):
            if step:
                self._rates[0] = self._rates[step]
                for pool in pools:
                    pool[:, :width] = pool[:, step * width : (step + 1) * width]
            measure.run(1, seed, self.n_updates + step)
            self.team.sum(self._summed)
            ascend.run(1, seed)


def _places(team: Team, count: int) -> np.ndarray:
    """Which of so many rows are this process's. All get equally many, and those past the end count for nothing."""
    width = -(-count // team.size)
    return np.arange(team.rank * width, (team.rank + 1) * width)


def _export(backend: Backend, buffer: Tensor | Matrix | Packed) -> Tensor:
    if isinstance(buffer, Packed):
        return backend.unpack(*buffer)
    return backend.read(buffer) if isinstance(buffer, Matrix) else buffer.clone()


def _restore(backend: Backend, values: Tensor, buffer: Tensor | Matrix | Packed) -> None:
    if isinstance(buffer, Packed):
        buffer.states.copy_(backend.pack(values))
    elif isinstance(buffer, Matrix):
        backend.write(values, buffer)
    else:
        buffer.copy_(values)
