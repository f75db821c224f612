"""The deep Boltzmann machine."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any, ClassVar

import torch
from sklearn.base import BaseEstimator

from boltzkit.estimators.common.attributes import replace_attributes
from boltzkit.estimators.common.budget import Budget
from boltzkit.estimators.common.layer_sizes import SIZES_CONSTRAINT, layer_sizes
from boltzkit.estimators.common.resumable import Moment
from boltzkit.estimators.common.settings import LOOP_CONSTRAINTS, chosen, draw_seed
from boltzkit.estimators.deep.fitted_dbm import FittedDBM
from boltzkit.estimators.deep.slot_inputs import SLOT_CONSTRAINTS, SlotInputs, SlotRows
from boltzkit.estimators.deep.stack import passes_for_features, train_stack
from boltzkit.estimators.restricted.rbm import RBM
from boltzkit.kernels.backends import backend_for
from boltzkit.kernels.streams import derive
from boltzkit.learning.joint import JointFit, Start, joined, patient_passes, sweeps_for
from boltzkit.learning.recipe import MANY_ROWS, Settings
from boltzkit.models.deep import Folding
from boltzkit.models.layers import sweep_cost
from boltzkit.nets.cost import gains_from_bfloat16
from boltzkit.units.layer import Layer

_PRETRAINING_SHARE, _LARGE_PRETRAINING_SHARE = 0.3, 0.9  # of max_time
_JOINT_SETTINGS = ("learning_rate", "batch_size", "gibbs_steps", "weight_decay")
_USUAL_WIDTH, _PRETRAINING_RATIO = 512, 13
_ROWS_AT_ONCE = 512  # in mean field, roughly


class DBM(FittedDBM):
    """A deep Boltzmann machine: p(v, h1, h2, ...) is proportional to exp(v'W1 h1 + h1'W2 h2 + ... + the biases' terms).

    Its layers are pretrained as RBMs, and then trained jointly, with mean field for the data and persistent chains for
    the model. Input is whatever ``RBM`` takes. The likelihood cannot be computed, so ``score`` is a lower bound.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int or "auto"
        Binary hidden units in each layer, lowest first. "auto" is two layers of the size that an RBM would choose.
    pretrain_iter : int or "auto"
        Passes for the first RBM; those above take a few at most. On many rows, more give a better likelihood.
    n_iter : int or "auto"
        Passes of joint training.
    learning_rate : float or "auto"
        The peak of Adam's rate in joint training.
    batch_size : int or "auto"
        Rows in a joint update, and chains.
    gibbs_steps : int or "auto"
        Sweeps of the chains in each joint update. "auto" takes more in a longer run.
    weight_decay : float or "auto"
        As for ``RBM``, in all stages. With few rows, and "auto" here and for ``n_iter``, trials choose the penalty.
    visible_units, column_types
        As for ``RBM``.
    max_time : float, optional
        Seconds for the whole of ``fit``. With many rows and ``n_iter="auto"``, joint training uses what it is given.
    random_state : int, RandomState or None
    device : str or torch.device
    verbose : bool or int
        Whether to show a progress bar on standard error.

    Attributes
    ----------
    weights_ : list of ndarray of shape (n_below, n_above)
        W1, W2 and so on. The rows of the first are the slots of ``rbms_[0].slot_names_``.
    biases_ : list of ndarray
        Each layer's, from the visible one on. They are not centred.
    rbms_ : list of RBM
        As pretraining left them, lowest first.
    n_iter_ : int
        The passes of joint training, rounded up.
    recipe_ : dict
        The settings that joint training used.
    history_ : list of dict
        Rough means of the mean-field bound, if ``n_iter`` is "auto": ``updates``, ``progress`` and ``train``.

    Examples
    --------
    >>> import numpy as np, boltzkit as bk
    >>> X = np.repeat([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]], 20, axis=0)
    >>> bk.DBM((8, 4), random_state=0).fit(X).impute([[1, 1, np.nan, np.nan, 0, 0]])
    array([[1., 1., 1., 0., 0., 0.]])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **LOOP_CONSTRAINTS,
        **SLOT_CONSTRAINTS,
        "hidden_layer_sizes": SIZES_CONSTRAINT,
        "pretrain_iter": LOOP_CONSTRAINTS["n_iter"],
        "gibbs_steps": RBM._parameter_constraints["gibbs_steps"],
    }
    _stored = (
        *FittedDBM._stored,
        *("weights_", "biases_", "recipe_", "history_", "_means", "_starts", "_training_seconds"),
    )

    def __init__(
        self,
        hidden_layer_sizes: Any = "auto",
        *,
        pretrain_iter: int | str = "auto",
        n_iter: int | str = "auto",
        learning_rate: float | str = "auto",
        batch_size: int | str = "auto",
        gibbs_steps: int | str = "auto",
        weight_decay: float | str = "auto",
        visible_units: str = "auto",
        column_types: Mapping[Any, str] | None = None,
        max_time: float | None = None,
        random_state: Any = None,
        device: str | torch.device = "auto",
        verbose: bool | int = 0,
    ) -> None:
        self.hidden_layer_sizes, self.pretrain_iter, self.n_iter = hidden_layer_sizes, pretrain_iter, n_iter
        self.learning_rate, self.batch_size = learning_rate, batch_size
        self.gibbs_steps, self.weight_decay = gibbs_steps, weight_decay
        self.visible_units, self.column_types = visible_units, column_types
        self.max_time, self.random_state, self.device, self.verbose = max_time, random_state, device, verbose

    def _fitting(self, X: Any, sample_weight: Any, paused: dict[str, Any] | None) -> Iterator[Moment]:
        self._validate_params()
        budget, probe = Budget(self.max_time, paused["elapsed"] if paused else 0.0), BaseEstimator()
        rows = SlotInputs.learn(probe, X, self.visible_units, self.column_types, sample_weight)[1]
        yield from self._fitting_rows(rows, vars(probe), budget, paused)

    def _fitting_rows(
        self, rows: SlotRows, features: dict[str, Any], budget: Budget, paused: dict[str, Any] | None
    ) -> Iterator[Moment]:
        """``features`` is scikit-learn's record of them."""
        sizes, identity = layer_sizes(self.hidden_layer_sizes), self._identify(rows.training.fingerprint(), paused)
        seed = self._seed if paused else draw_seed(self.random_state)
        learned = {"_inputs": rows.inputs, "_seed": seed, "n_iter_": 0, **features}

        def pause(rbms: list[RBM], fit: JointFit | None = None) -> None:
            state = {"identity": identity, "elapsed": budget.elapsed, "joint": fit and fit.state()}
            self._publish(learned | {"rbms_": rbms, "_paused": state}, fit)

        # With many rows the cheap updates of the first RBM do most of the work. With few, the penalty matters most.
        is_large = rows.training.n_effective >= MANY_ROWS
        lowest, upper = self._pretraining(rows, sizes, is_large)
        seconds_left = budget.part(_LARGE_PRETRAINING_SHARE if is_large else _PRETRAINING_SHARE).seconds_left
        begun = self.rbms_ if paused else []
        rbms = yield from train_stack(rows, sizes, lowest, derive(seed, 0), seconds_left, begun, pause, upper)
        fit = self._joint_fit(rows, rbms, derive(seed, 1), budget, paused and paused["joint"])
        while not fit.done:
            yield Moment(fit.stage, fit.progress, lambda: pause(rbms, fit))
            fit.advance()
        self._publish(learned | {"rbms_": rbms, "_paused": None}, fit)

    def _pretraining(self, rows: SlotRows, sizes: list[int] | None, is_large: bool) -> tuple[dict[str, Any], ...]:
        """The first RBM's settings, and what differs for those above, whose weights will be weakened anyway."""
        n_rows, layer = rows.training.n_places, rows.inputs.layer
        n_passes = None if is_large else passes_for_features(n_rows)
        if is_large and layer.is_binary and self.max_time is None:
            cost = sweep_cost(layer, Layer.binary(sizes[0] if sizes else _USUAL_WIDTH))
            n_passes = patient_passes(n_rows, 10 * passes_for_features(n_rows), cost)
        n_passes = chosen(self.pretrain_iter, n_passes)
        lowest = {"weight_decay": self.weight_decay, "device": self.device}
        if n_passes is not None:
            lowest |= {"n_iter": n_passes, "gibbs_steps": sweeps_for(n_passes * n_rows)}
        n_brief = math.ceil(passes_for_features(n_rows) / 4)
        return lowest, {"n_iter": n_brief if n_passes is None else min(n_passes, n_brief), "gibbs_steps": 1}

    def _joint_fit(self, rows: SlotRows, rbms: list[RBM], seed: int, budget: Budget, state: Any) -> JointFit:
        backend, folding = backend_for(self.device), Folding(rows.inputs.layer, [len(rbm.components_) for rbm in rbms])
        layers = [(rbm.components_.T, rbm.intercept_visible_, rbm.intercept_hidden_) for rbm in rbms]
        means = [*(rbm._means for rbm in rbms), rbms[-1].h_samples_.mean(0)]
        arrays = joined(folding, [list(map(torch.tensor, layer)) for layer in layers], list(map(torch.tensor, means)))
        start = Start(arrays, rbms[0].n_iter_ * rows.training.n_places, rbms[0].recipe_["sparsity"])
        fixed = {name: chosen(getattr(self, name), None) for name in _JOINT_SETTINGS}
        seconds = state["settings"]["max_time"] if state else budget.seconds_left()
        # After a long pretraining, the few sweeps of an automatic recipe would undo it. A set length keeps them many.
        is_set = rows.training.n_effective >= MANY_ROWS and self.max_time is None and rbms[0].n_iter != "auto"
        n_passes = max(rbms[0].n_iter_ // _PRETRAINING_RATIO, 1) if is_set else None
        settings = Settings(n_passes=chosen(self.n_iter, n_passes), max_time=seconds, **fixed)
        mixes = folding.even.is_binary and gains_from_bfloat16(
            backend.device, _ROWS_AT_ONCE * arrays["weights"].numel()
        )
        precision = torch.bfloat16 if mixes else torch.float32
        return JointFit(backend, rows.training, folding, settings, start, precision, seed, state)

    def _publish(self, learned: dict[str, Any], fit: JointFit | None) -> None:
        if fit:
            joint, *biases = (part.cpu() for part in fit.model.tensors())
            recipe, first = fit.trainer.recipe, learned["rbms_"][0]
            # log Z needs as many annealing steps as the first RBM's would, though each now costs more.
            pretraining = first._training_seconds * recipe.sweep_cost / first.recipe_["sweep_cost"]
            learned |= {
                "weights_": [block.numpy().copy() for block in fit.folding.blocks(joint)],
                "biases_": [part.numpy().copy() for part in fit.folding.layers(*biases)],
                "recipe_": asdict(recipe),
                "history_": list(fit.history),
                "n_iter_": fit.n_passes(),
                "_means": fit.rows.means,
                "_starts": fit.starts().numpy(),
                "_training_seconds": pretraining + fit.trainer.n_updates * recipe.update_cost,
            }
        replace_attributes(self, self._stored, learned)
