"""The deep belief network."""

import math
from collections.abc import Iterator, Mapping
from copy import copy, deepcopy
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator

from boltzkit.estimators.columns.tables import dense_rows
from boltzkit.estimators.common.attributes import replace_attributes
from boltzkit.estimators.common.budget import Budget
from boltzkit.estimators.common.layer_sizes import SIZES_CONSTRAINT, layer_sizes
from boltzkit.estimators.common.resumable import Moment
from boltzkit.estimators.common.settings import COMMON_CONSTRAINTS, LOOP_CONSTRAINTS, chosen, draw_seed
from boltzkit.estimators.deep.fitted_dbn import FittedDBN
from boltzkit.estimators.deep.slot_inputs import SLOT_CONSTRAINTS, SlotInputs, SlotRows
from boltzkit.estimators.deep.stack import DEFAULT_DEPTH, train_stack
from boltzkit.estimators.restricted.rbm import RBM
from boltzkit.kernels.devices import device_for
from boltzkit.kernels.streams import derive
from boltzkit.nets.belief import BeliefNetwork
from boltzkit.nets.cost import cpu_seconds, gains_from_bfloat16
from boltzkit.nets.examples import Examples
from boltzkit.nets.plan import Plan
from boltzkit.nets.training import Training
from boltzkit.nets.up_down import UpDown
from boltzkit.nets.weights import export_weights, import_weights, undrawn

_RBM_SETTINGS = ("learning_rate", "batch_size", "n_iter", "algorithm", "gibbs_steps", "weight_decay")
_UP_DOWN_BATCH, _UP_DOWN_RATE, _UP_DOWN_PASSES, _MOST_UP_DOWN_STEPS = 128, 1e-3, 10, 4000
_TOP_RATE_FACTOR = 0.03  # contrastive divergence is biased, and at the full rate undoes better training
_UP_DOWN_SHARE = 0.25  # of max_time


class DBN(FittedDBN):
    """A deep belief network: RBMs trained one on top of another, then tuned together by the up-down algorithm.

    p(v) sums p(v | h1) p(h1 | h2) ... p(top two layers), where the top two are an RBM. Input is whatever ``RBM``
    takes. The likelihood cannot be computed, so ``score`` is a lower bound.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int or "auto"
        Binary hidden units in each layer, lowest first. "auto" is two layers of the size that an RBM would choose.
    up_down_iter : int or "auto"
        Passes of up-down training. 0 keeps the RBMs as they are. "auto" is 10, or fewer for many rows.
    learning_rate, batch_size, n_iter, algorithm, gibbs_steps, weight_decay
        For each RBM.
    visible_units, column_types
        For the first RBM.
    max_time : float, optional
        Seconds for the whole of ``fit``.
    random_state : int, RandomState or None
    device : str or torch.device
    verbose : bool or int
        Whether to show a progress bar on standard error.

    Attributes
    ----------
    rbms_ : list of RBM
        As greedy training left them, lowest first.
    top_ : RBM
        The top one, after up-down training.
    network_ : torch.nn.Module
        The recognition weights ``up`` and the generative weights ``down``.
    n_iter_ : int
        The passes of up-down training, rounded up.

    Examples
    --------
    >>> import numpy as np, boltzkit as bk
    >>> X = np.repeat([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]], 20, axis=0)
    >>> dbn = bk.DBN((8, 4), random_state=0).fit(X)
    >>> dbn.inverse_transform(dbn.transform(X[:1])).round()
    array([[1., 1., 1., 0., 0., 0.]])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **COMMON_CONSTRAINTS,
        **SLOT_CONSTRAINTS,
        **{name: RBM._parameter_constraints[name] for name in _RBM_SETTINGS},
        "hidden_layer_sizes": SIZES_CONSTRAINT,
        "up_down_iter": LOOP_CONSTRAINTS["n_iter"],
    }

    def __init__(
        self,
        hidden_layer_sizes: Any = "auto",
        *,
        up_down_iter: int | str = "auto",
        learning_rate: float | str = "auto",
        batch_size: int | str = "auto",
        n_iter: int | str = "auto",
        algorithm: str = "auto",
        gibbs_steps: int | str = "auto",
        weight_decay: float | str = "auto",
        visible_units: str = "auto",
        column_types: Mapping[Any, str] | None = None,
        max_time: float | None = None,
        random_state: Any = None,
        device: str | torch.device = "auto",
        verbose: bool | int = 0,
    ) -> None:
        self.hidden_layer_sizes, self.up_down_iter = hidden_layer_sizes, up_down_iter
        self.learning_rate, self.batch_size, self.n_iter = learning_rate, batch_size, n_iter
        self.algorithm, self.gibbs_steps, self.weight_decay = algorithm, gibbs_steps, weight_decay
        self.visible_units, self.column_types = visible_units, column_types
        self.max_time, self.random_state, self.device, self.verbose = max_time, random_state, device, verbose

    def _shares_work(self) -> bool:
        return self.algorithm != "ptt"

    def _fitting(self, X: Any, sample_weight: Any, paused: dict[str, Any] | None) -> Iterator[Moment]:
        self._validate_params()
        sizes, probe = layer_sizes(self.hidden_layer_sizes), BaseEstimator()
        budget = Budget(self.max_time, paused["elapsed"] if paused else 0.0)
        inputs, rows = SlotInputs.learn(probe, X, self.visible_units, self.column_types, sample_weight)
        identity = self._identify(rows.training.fingerprint(), paused)
        seed = self._seed if paused else draw_seed(self.random_state)
        learned = {"_inputs": inputs, "_seed": seed, "n_iter_": 0, **vars(probe)}

        def pause(rbms: list[RBM], tuning: Training | None = None) -> None:
            state = {"identity": identity, "elapsed": budget.elapsed, "up_down": tuning and tuning.state()}
            self._publish(learned | {"_paused": state}, rbms, tuning)

        rbms = yield from train_stack(
            rows,
            sizes,
            {name: getattr(self, name) for name in (*_RBM_SETTINGS, "device")},
            derive(seed, 0),
            budget.part(1 - _UP_DOWN_SHARE * (self.up_down_iter != 0)).seconds_left,
            self.rbms_ if paused else [],
            pause,
        )
        tuning = self._up_down(rows, rbms, seed, budget, paused and paused["up_down"])
        while tuning and not tuning.done:
            yield Moment("Up-down", tuning.progress, lambda: pause(rbms, tuning))
            tuning.advance()
            learned["n_iter_"] = tuning.n_passes
        self._publish(learned | {"_paused": None}, rbms, tuning)

    def _up_down(self, rows: SlotRows, rbms: list[RBM], seed: int, budget: Budget, state: Any) -> Training | None:
        if len(rbms) == 1 or self.up_down_iter == 0:
            return None
        places = rows.training.locate(np.arange(rows.training.n_places), np.zeros(rows.training.n_places))
        batch_size, network = min(_UP_DOWN_BATCH, len(places)), _greedy_network(rows.inputs, rbms)
        n_passes = chosen(self.up_down_iter, min(_UP_DOWN_PASSES, _MOST_UP_DOWN_STEPS * batch_size / len(places)))
        n_steps = math.ceil(n_passes * len(places) / batch_size)
        products = 6 * batch_size * sum(rbm.components_.size for rbm in rbms)
        device = device_for(self.device, cpu_seconds(n_steps * products))
        mixes = rows.inputs.layer.is_binary and gains_from_bfloat16(device, products)
        factors = dict.fromkeys((f"network.up.{len(rbms) - 1}.", "network.top_bias"), _TOP_RATE_FACTOR)
        plan = Plan(
            n_steps,
            batch_size,
            _UP_DOWN_RATE,
            rate_factors=factors,
            mixed_precision=mixes,
            max_time=budget.seconds_left(),
        )

        def read(numbers: np.ndarray) -> torch.Tensor:
            return rows.inputs.slots(dense_rows(rows.table, numbers), torch.float32)

        examples = Examples(read, torch.zeros(len(rows), 0), places)
        return Training(
            UpDown(network), examples, lambda net, slots, *_: net(slots), plan, derive(seed, 1), device, state
        )

    def _publish(self, learned: dict[str, Any], rbms: list[RBM], tuning: Training | None) -> None:
        learned = learned | {"rbms_": rbms}
        if tuning:
            learned["network_"] = deepcopy(tuning.network.network).cpu()
        elif len(rbms) == len(layer_sizes(self.hidden_layer_sizes) or range(DEFAULT_DEPTH)):
            learned["network_"] = _greedy_network(learned["_inputs"], rbms)
        if "network_" in learned:
            learned["top_"] = _top_rbm(learned["network_"], rbms[-1])
        replace_attributes(self, ("network_", "top_"), learned)

    def _export_state(self) -> dict[str, Any]:
        network = export_weights(self.network_) if hasattr(self, "network_") else None
        return super()._export_state() | {"network": network}

    def _import_state(self, state: dict[str, Any]) -> Self:
        super()._import_state(state)
        if state["network"] is not None:
            self.network_ = _greedy_network(self._inputs, self.rbms_)
            import_weights(self.network_, state["network"])
            self.top_ = _top_rbm(self.network_, self.rbms_[-1])
        return self


def _greedy_network(inputs: SlotInputs, rbms: list[RBM]) -> BeliefNetwork:
    with undrawn():
        network = BeliefNetwork(inputs.layer, [len(rbm.components_) for rbm in rbms]).float()
    network.adopt([list(map(torch.tensor, rbm._parameter_arrays())) for rbm in rbms], torch.tensor(inputs.means))
    return network


def _top_rbm(network: BeliefNetwork, greedy: RBM) -> RBM:
    top = copy(greedy)
    top.components_, top.intercept_visible_, top.intercept_hidden_ = (p.detach().numpy().copy() for p in network.top())
    return top
