"""What every supervised estimator shares: reading X and y, the training loop, prediction and model files."""

import hashlib
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import asdict, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted
from torch import nn

from boltzkit import team
from boltzkit.estimators.common.attributes import export_attributes, import_attributes, replace_attributes
from boltzkit.estimators.common.budget import Budget
from boltzkit.estimators.common.resumable import Checkpoint, Moment, Resumable
from boltzkit.estimators.common.settings import chosen, draw_seed
from boltzkit.estimators.supervised.inputs import InputRows, Inputs
from boltzkit.estimators.supervised.job import Job
from boltzkit.estimators.supervised.standardised import Standardised
from boltzkit.estimators.supervised.targets import as_array
from boltzkit.kernels.devices import device_for
from boltzkit.kernels.streams import derive
from boltzkit.nets.chain import numpy_form
from boltzkit.nets.cost import count_products, cpu_seconds, gains_from_bfloat16
from boltzkit.nets.dense import Dense
from boltzkit.nets.losses import Loss
from boltzkit.nets.plan import Plan
from boltzkit.nets.precision import own_precision
from boltzkit.nets.seeding import seeded
from boltzkit.nets.training import Training
from boltzkit.nets.weights import converted, export_weights, layout_of, rebuilt


class FeedForward(Resumable, BaseEstimator):
    """A subclass writes ``_build`` and ``_teach``, and takes ``Classifier`` or ``Regressor`` as its first base."""

    _inputs_class: ClassVar[type[Inputs]] = Standardised
    _targets_class: ClassVar[Any]
    # Saved as they are, if present.
    _stored: ClassVar[tuple[str, ...]] = (
        *("n_features_in_", "n_iter_", "recipe_", "history_", "_architecture", "_n_products", "_seed", "_paused"),
    )
    network_: nn.Module  # from encoded inputs to logits or to standardised targets; float32, on the CPU
    device: Any
    random_state: Any
    _inputs: Inputs
    _targets: Any
    _architecture: dict[str, Any]
    _layout: list[tuple[Any, ...]] | None = None  # of ``network_`` as it was built, which its NumPy form assumes
    _n_products: float
    _seed: int

    def _build(self, **architecture: Any) -> nn.Module:
        """The untrained network. Its arguments are kept in model files."""
        raise NotImplementedError

    def _teach(self, job: Job) -> Iterator[Moment]:
        """Get a network from ``_new_network``, and train it, most simply by ``yield from self._train(...)``."""
        raise NotImplementedError

    def _learn_inputs(self, probe: BaseEstimator, X: Any) -> tuple[Inputs, InputRows]:
        """``probe`` gets scikit-learn's record of the features."""
        return Standardised.learn(probe, X, getattr(self, "column_types", None))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "network_")

    def fit(self, X: Any, y: Any, *, checkpoint: Checkpoint = None) -> Self:
        """Train from the start. After Ctrl-C, ``resume`` finishes the fit.

        Parameters
        ----------
        y : array of shape (n_samples,)
            NaN, None or empty text marks a row that has no target.
        checkpoint : path, optional
            Where to save the unfinished model every 30 seconds and on Ctrl-C.
        """
        return self._run(self._fitting(X, y, None), checkpoint)

    def resume(self, X: Any, y: Any, *, checkpoint: Checkpoint = None) -> Self:
        """Finish an interrupted fit on the same data. Unless ``max_time`` is set, it ends as an unbroken one would."""
        return self._run(self._fitting(X, y, self._interrupted_fit()), checkpoint)

    def _fitting(self, X: Any, y: Any, paused: dict[str, Any] | None) -> Iterator[Moment]:
        self._validate_params()
        device_for(self.device)
        budget, probe = Budget(getattr(self, "max_time", None), paused["elapsed"] if paused else 0.0), BaseEstimator()
        inputs, rows = self._learn_inputs(probe, X)
        targets, values, labelled = self._targets_class.learn(as_array(y, len(rows)), getattr(self, "unlabeled", None))

        def identify() -> dict[str, Any]:
            return self._identify(rows.fingerprint() + hashlib.sha256(values.numpy().tobytes()).hexdigest(), paused)

        if paused or team.current().size > 1:  # otherwise only a pause needs it
            identify = identify().copy
        seed = self._seed if paused else draw_seed(self.random_state)
        learned = {"_inputs": inputs, "_targets": targets, "_seed": seed, **vars(probe)}
        notes = dict(paused["notes"]) if paused else {}
        job = Job(rows, values, labelled, targets.n_outputs, seed, budget, identify, learned, notes)
        yield from self._teach(job)
        self._publish(job, is_finished=True)

    def _new_network(self, job: Job, **architecture: Any) -> nn.Module:
        with seeded(derive(job.seed, 0)):
            network = self._build(**architecture).float()
        n_products = getattr(network, "n_products", None) or count_products(network, job.rows.read(np.arange(1)))
        job.learned |= {"_architecture": architecture, "_n_products": n_products, "network_": network}
        return network

    def _train(
        self, job: Job, network: nn.Module, loss: Loss, plan: Plan, stage: str = "Training", is_last: bool = False
    ) -> Iterator[Moment]:
        """One run of the loop. It chooses the device and the precision, and keeps to ``max_time``."""
        products = 3 * job.learned["_n_products"] * plan.batch_size
        device = device_for(self.device, cpu_seconds(products * plan.n_steps))
        mixes = chosen(
            getattr(self, "mixed_precision", "auto"), gains_from_bfloat16(device, products, hasattr(loss, "by_hand"))
        )
        plan = replace(plan, mixed_precision=mixes, max_time=plan.max_time or job.seconds_left())
        training = Training(network, job.examples, loss, plan, derive(job.seed, 1), device, job.notes.get(stage))

        def record() -> None:
            job.learned |= {"recipe_": asdict(training.plan), "history_": list(training.history)}
            job.learned["n_iter_"] = training.n_passes

        def pause() -> None:
            record()
            job.notes[stage] = training.state()
            self._publish(job, is_finished=False)

        yield Moment(stage, training.progress, pause)
        while not training.done:
            training.advance()
            yield Moment(stage, training.progress, pause)
        record()
        if not is_last:  # a pause in a later stage must not repeat this one
            job.notes[stage] = training.state()

    def _publish(self, job: Job, is_finished: bool) -> None:
        learned: dict[str, Any] = job.learned | {"_paused": None if is_finished else job.state()}
        if "network_" in learned:
            learned["network_"] = (learned["network_"] if is_finished else deepcopy(learned["network_"])).cpu().eval()
            learned["_layout"] = layout_of(learned["network_"])
        replace_attributes(self, (*self._stored, "network_", "_layout"), learned)

    def _check_fitted(self) -> None:
        if self._paused and not hasattr(self, "network_"):
            raise NotFittedError("This fit was interrupted before it had a network. Call resume.")
        if not hasattr(self, "network_"):  # scikit-learn's check alone would take as long as a small prediction
            check_is_fitted(self)

    def _outputs(self, X: Any, method: str = "") -> np.ndarray:
        """The network's, or those of another method of it: float32 for float32 input, and otherwise float64."""
        self._check_fitted()
        rows = self._inputs.rows(self, X)
        device = device_for(self.device, cpu_seconds(self._n_products * len(rows)))
        inputs: Any = self._inputs
        takes_numpy = device.type == "cpu" and layout_of(self.network_) == self._layout
        if takes_numpy and isinstance(self.network_, Dense) and inputs.reads_stored_cells(rows):
            return np.concatenate(list(inputs.sparse_outputs(rows, self.network_)))
        network: Any = converted(self.network_, device, rows.dtype)
        if takes_numpy and (in_numpy := numpy_form(network, method)):
            return rows.mapped(in_numpy, 4 * network.width)  # so that a block stays in the cache
        work = getattr(network, method) if method else network
        blocks = rows.blocks(rows.dtype, self._widest_layer(device))
        with torch.no_grad(), own_precision():
            return np.concatenate([work(block.to(device)).cpu().numpy() for _, block in blocks])

    def _widest_layer(self, device: torch.device) -> int:
        """As assumed, to bound the memory of a prediction in PyTorch."""
        return 1024

    def _export_state(self) -> dict[str, Any]:
        if not self._paused:
            check_is_fitted(self)
        return export_attributes(self, self._stored) | {
            "inputs": self._inputs.state(),
            "targets": self._targets.state(),
            "network": export_weights(self.network_) if hasattr(self, "network_") else None,
        }

    def _import_state(self, state: dict[str, Any]) -> Self:
        import_attributes(self, self._stored, state)
        self._inputs = self._inputs_class.from_state(state["inputs"])
        self._targets = self._targets_class.from_state(state["targets"])
        if state["network"] is not None:
            self.network_ = rebuilt(lambda: self._build(**self._architecture), state["network"]).eval()
            self._layout = layout_of(self.network_)
        return self
