"""The one loop that trains every network by backpropagation."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, replace
from typing import Any, cast

import numpy as np
import torch
from torch import nn

from boltzkit import team
from boltzkit.kernels.blas import MOST_SERIAL_PRODUCTS, serial_blas
from boltzkit.kernels.cpu.jit import working_time
from boltzkit.kernels.cpu.rows import shuffle
from boltzkit.kernels.streams import derive
from boltzkit.learning.interrupts import uninterrupted
from boltzkit.nets.chain import numpy_form
from boltzkit.nets.examples import Examples
from boltzkit.nets.losses import ByHand, Loss
from boltzkit.nets.optimizers import Optimizer, SerialAdam
from boltzkit.nets.plan import Plan
from boltzkit.nets.seeding import reseed, seeded
from boltzkit.nets.watch import FEWEST_ROWS_TO_WATCH, Watch
from boltzkit.nets.weights import export_weights, import_weights

_STRETCH_SECONDS = 0.1
_LONGEST_HELD_STEP = 0.3  # seconds that Ctrl-C may wait, because a forward pass changes buffers
_RUNNING_MEANS = ("running_mean", "running_var")
_CURVE_POINTS = 50
_FEWEST_STEPS = 30
_FEWEST_OWN_ROWS = 16  # of a batch; fewer save no time, and give batch normalisation poor statistics


class Training:
    """Call ``advance`` until ``done``. Between calls, ``state`` is all that a later one needs to go on.

    The network is changed in place. It must come with its first weights, also when there is a state.
    In a shared job each process takes a part of every batch, and all go by the first one's plan and clock.
    """

    history: list[dict[str, float]]
    _losses: list[float]  # since the last point of the history
    _by_hand: ByHand | None
    _optimizer: Optimizer
    _watch: Watch | None

    def __init__(
        self,
        network: nn.Module,
        examples: Examples,
        loss: Loss,
        plan: Plan,
        seed: int,
        device: torch.device,
        state: dict[str, Any] | None = None,
    ) -> None:
        self.network, self._examples, self._loss = network.to(device).eval(), examples, loss
        self._seed, self._device = seed, device
        self._is_small = 3 * plan.batch_size * sum(map(torch.numel, network.parameters())) < MOST_SERIAL_PRODUCTS
        self._team, self._pace = team.current(), 0.0  # seconds a step
        if self._team.size > 1:
            self._team.require_same(device=device.type, checkpoint=(seed, state and state["n_steps"]))
            import_weights(network, self._team.first(export_weights(network)))
        self._begin(Plan(**state["plan"]) if state else plan)
        self._first_weights = export_weights(network) if self._watch else {}
        if state:
            import_weights(network, state["weights"])
            if state["optimizer"] is not None:
                self._optimizer.restore(state["optimizer"])
            self.n_steps, self.progress, self.history = state["n_steps"], state["progress"], list(state["history"])
            self._losses, self._zero_time = list(state["losses"]), working_time() - state["elapsed"]
            self._watch = None if state["errors"] is None else Watch(examples, derive(seed, 0), state["errors"])

    def _begin(self, plan: Plan) -> None:
        plan = self._team.first(plan)
        self.plan, self.n_steps, self.progress = plan, 0, float(plan.n_steps == 0)
        self.history, self._losses = [], []
        is_by_hand = hasattr(self._loss, "by_hand") and self._device.type == "cpu" and not plan.mixed_precision
        self._by_hand = cast(Any, self._loss).by_hand(self.network) if is_by_hand else None
        self._optimizer = (SerialAdam if self._by_hand else Optimizer)(self.network, plan)
        self._zero_time = working_time()
        watches = plan.watches and len(self._examples.labelled) >= FEWEST_ROWS_TO_WATCH
        self._watch = Watch(self._examples, derive(self._seed, 0), []) if watches else None

    def state(self) -> dict[str, Any]:
        return {
            "plan": asdict(self.plan),
            "weights": export_weights(self.network),
            "optimizer": None if self.done else self._optimizer.state(),
            "errors": self._watch and list(self._watch.errors),
            "n_steps": self.n_steps,
            "progress": self.progress,
            "history": list(self.history),
            "losses": list(self._losses),
            "elapsed": self._elapsed,
        }

    @property
    def done(self) -> bool:
        return self.progress >= 1

    @property
    def n_passes(self) -> int:
        """Over the labelled rows, rounded up. The last batch may reach into a pass that was never meant."""
        n_rows = len(self._examples.labelled)
        return math.ceil(max((self.n_steps - 1) * min(self.plan.batch_size, n_rows) + 1, 0) / n_rows)

    @property
    def _elapsed(self) -> float:
        return working_time() - self._zero_time

    @property
    def _owes_look(self) -> bool:
        return self._watch is not None and self._watch.is_due(self.progress)

    def advance(self) -> None:
        """The next small piece of work. If it is interrupted, each step is either complete or not begun."""
        with serial_blas() if self._by_hand and self._is_small else nullcontext():
            if self._watch and self._owes_look:
                self._look(self._watch)
            else:
                self._stretch()

    def _stretch(self) -> None:
        elapsed = self._team.first(self._elapsed)
        until = elapsed + _STRETCH_SECONDS
        # Ctrl-C waits for the whole stretch if steps are short, and otherwise only for an update.
        stretch, update = (
            (uninterrupted, nullcontext) if self._pace < _LONGEST_HELD_STEP else (nullcontext, uninterrupted)
        )
        with seeded(0, self._device), torch.enable_grad(), stretch():
            try:
                self.network.train()
                while not (self.done or self._owes_look or elapsed > until):
                    before, elapsed = elapsed, self._step(update)
                    self._pace = elapsed - before
                self._average_buffers()
            finally:
                self.network.eval()
                self._optimizer.forget_gradients()

    def _step(self, holding: Callable[[], Any]) -> float:
        """Returns the time since the run began."""
        plan, rows = self.plan, self._watch.others if self._watch else self._examples.labelled
        size = min(plan.batch_size, len(rows))
        picks = shuffle(np.arange(self.n_steps * size, (self.n_steps + 1) * size), len(rows), derive(self._seed, 1))
        seed, share = derive(self._seed, 2, self.n_steps), 1.0
        if self._team.size > 1:
            seed, (picks, share) = derive(seed, self._team.rank), self._own_part(picks)
        reseed(seed, self._device)
        self._optimizer.forget_gradients()
        value = self._find_gradients(rows[picks])
        value, elapsed = (value, self._elapsed) if self._team.size == 1 else self._sum_gradients(value, share)
        if not math.isfinite(value):
            raise ValueError("Training diverged. Lower learning_rate, or leave it at 'auto'.")
        with holding():
            self._optimizer.step(plan.rate(self.progress), self.n_steps)
            self._count_step(value, elapsed)
        return elapsed

    def _find_gradients(self, rows: np.ndarray) -> float:
        """Returns the loss."""
        inputs, targets = self._examples.batch(rows, self._device)
        if self._by_hand:
            with np.errstate(all="ignore"):  # a run that diverges is told by its loss
                return self._by_hand(inputs.numpy(), targets.numpy(), self.progress)
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self.plan.mixed_precision):
            loss = self._loss(self.network, inputs, targets, self.progress)
        torch.clear_autocast_cache()  # inside another autocast, the bfloat16 copies would outlive this step
        loss.backward()
        return loss.item()

    def _own_part(self, picks: np.ndarray) -> tuple[np.ndarray, float]:
        """This process's rows of a batch, and the weight of their loss. Several may take one part of a small batch."""
        n_parts = min(max(len(picks) // _FEWEST_OWN_ROWS, 1), self._team.size)
        part = self._team.rank % n_parts
        own = picks[part::n_parts]
        return own, len(own) / len(picks) / len(range(part, self._team.size, n_parts))

    def _sum_gradients(self, loss: float, share: float) -> tuple[float, float]:
        """The whole batch's loss and the first process's clock travel with them."""
        parameters = [values for values in self.network.parameters() if values.requires_grad]
        gradients = [
            torch.zeros_like(values) if values.grad is None else values.grad.mul_(share) for values in parameters
        ]
        facts = [share * loss, self._elapsed * (self._team.rank == 0), *(each.grad is not None for each in parameters)]
        totals = torch.tensor(facts, device=self._device, dtype=torch.float32)
        self._team.sum([totals, *gradients])
        value, elapsed, *are_used = totals.tolist()
        for values, gradient, is_used in zip(parameters, gradients, are_used, strict=True):
            values.grad = gradient if is_used else None
        return value, elapsed

    def _average_buffers(self) -> None:
        """Running means are linear in the batches, so it does not matter how often. Other buffers stay apart."""
        if self._team.size > 1:
            buffers = [part for name, part in self.network.named_buffers() if name.endswith(_RUNNING_MEANS)]
            self._team.sum(buffers)
            for buffer in buffers:
                buffer /= self._team.size

    def _count_step(self, loss: float, elapsed: float) -> None:
        before, self.n_steps = self.progress, self.n_steps + 1
        by_clock = 0.0 if self.plan.max_time is None else elapsed / max(self.plan.max_time, 1e-9)
        self.progress = min(max(self.n_steps / self.plan.n_steps, by_clock), 1.0)
        self._losses.append(loss)
        if int(self.progress * _CURVE_POINTS) > int(before * _CURVE_POINTS):
            mean = sum(self._losses) / len(self._losses)
            self.history.append({"updates": self.n_steps, "progress": self.progress, "loss": mean})
            self._losses = []

    def _look(self, watch: Watch) -> None:
        in_numpy = numpy_form(self.network) if self._by_hand else None
        errors = self._team.first(watch.measure(self.network, self._device, in_numpy))
        with uninterrupted():
            watch.errors.append(errors)
            if (best := watch.best_progress()) is not None:
                self._start_shorter(best)
            elif watch.is_over:
                self._watch = None

    def _start_shorter(self, progress: float) -> None:
        """Afresh on all rows, for a whole run whose rates add up to what this one's had at that progress."""
        points = np.linspace(0, 1, 1000, endpoint=False)
        rates = np.array([self.plan.rate(point) for point in points])
        n_steps = round(self.n_steps / self.progress * rates[points <= progress].sum() / rates.sum())
        time_left = None if self.plan.max_time is None else self.plan.max_time - self._elapsed
        import_weights(self.network, self._first_weights)
        self._begin(replace(self.plan, n_steps=max(n_steps, _FEWEST_STEPS), watches=False, max_time=time_left))
