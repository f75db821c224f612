"""A deep belief network that predicts numbers, by a linear head or a Gaussian process."""

import math
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from sklearn.utils._param_validation import StrOptions
from torch import nn

from boltzkit.estimators.common.resumable import Moment
from boltzkit.estimators.deep.dbn_supervised import SupervisedDBN
from boltzkit.estimators.supervised.job import Job
from boltzkit.estimators.supervised.predictors import Regressor
from boltzkit.kernels.cpu.rows import shuffle
from boltzkit.kernels.streams import derive
from boltzkit.nets.plan import Plan
from boltzkit.nets.posterior import Evidence
from boltzkit.nets.weights import prepared

_ROWS_AT_ONCE = 1024
_FEWEST_TO_CALIBRATE, _ENOUGH_TO_CALIBRATE = 5, 10
_PROCESS_STEPS, _PROCESS_BATCH, _KERNEL_RATE, _FEATURE_RATE = 120, 256, 0.1, 3e-4


class DBNRegressor(Regressor, SupervisedDBN):
    __doc__ = f"""A deep belief network that predicts one or more numbers from few labels.

    With ``head="gp"``, a Gaussian process (the extra "gp") then takes the linear head's place, and the layers are tuned
    further through its marginal likelihood. ``predict`` can then give standard deviations.
    {SupervisedDBN.__doc__}
    Examples
    --------
    >>> import numpy as np, boltzkit as bk
    >>> X = np.repeat([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]], 20, axis=0)
    >>> y = [10, *[np.nan] * 38, 20]
    >>> bk.DBNRegressor(random_state=0).fit(X, y).predict(X[18:22]).round().tolist()
    [10.0, 10.0, 20.0, 20.0]
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = SupervisedDBN._parameter_constraints | {
        "head": [StrOptions({"linear", "gp"})]
    }
    _stored = (*SupervisedDBN._stored, "_posterior", "_widening")
    _posterior: dict[str, np.ndarray]
    _widening: float

    def __init__(
        self,
        hidden_layer_sizes: Any = "auto",
        *,
        head: str = "linear",
        unlabeled: float | str | None = None,
        pretrain_iter: int | str = "auto",
        n_iter: int | str = "auto",
        learning_rate: float | str = "auto",
        batch_size: int | str = "auto",
        dropout: float | str = "auto",
        weight_decay: float | str = "auto",
        consistency: float | str = "auto",
        visible_units: str = "auto",
        column_types: Mapping[Any, str] | None = None,
        mixed_precision: bool | str = "auto",
        max_time: float | None = None,
        random_state: Any = None,
        device: str | torch.device = "auto",
        verbose: bool | int = 0,
    ) -> None:
        shared = {name: value for name, value in locals().items() if name in SupervisedDBN._parameter_constraints}
        super().__init__(**shared)
        self.head = head

    def _build(self, has_kernel: bool = False, **architecture: Any) -> nn.Module:
        if not has_kernel:
            return super()._build(**architecture)
        from boltzkit.nets.gaussian_process import DeepKernel

        return DeepKernel(**architecture)

    def _new_network(self, job: Job, **architecture: Any) -> nn.Module:
        return super()._new_network(job, has_kernel=self.head == "gp", **architecture)

    def _teach(self, job: Job) -> Iterator[Moment]:
        yield from self._teach_process(job) if self.head == "gp" else super()._teach(job)

    def _teach_process(self, job: Job) -> Iterator[Moment]:
        from boltzkit.nets.gaussian_process import MarginalLoss  # before any training, in case the extra is missing

        if (partial := job.targets[job.labelled].isnan().any(1)).any():
            raise ValueError(
                f"head='gp' needs all of a row's targets or none, but row {job.labelled[partial][0]} has some."
            )
        # Features that were tuned on a row make it look easy, so some rows are kept back to measure the spread.
        rows = job.labelled[shuffle(np.arange(len(job.labelled)), len(job.labelled), derive(job.seed, 4))]
        n_held = min(max(len(rows) // 10, _ENOUGH_TO_CALIBRATE), len(rows) // 4, _ROWS_AT_ONCE)
        held, taught = np.split(rows, [n_held * (n_held >= _FEWEST_TO_CALIBRATE)])
        lesson = replace(job, labelled=taught)
        network: Any = yield from self._pretrain(lesson)
        loss, plan = self._lesson(lesson)
        yield from self._train(lesson, network, loss, replace(plan, max_time=job.seconds_left(0.6)), "Fine-tuning")
        network.start_kernel(*lesson.examples.batch(taught[:_ROWS_AT_ONCE], network.head.weight.device))
        # If the first run had to be cut short, the features would overfit now as well.
        factors = {"features": _FEATURE_RATE / _KERNEL_RATE * (job.learned["recipe_"]["n_steps"] == plan.n_steps)}
        plan = Plan(_PROCESS_STEPS, _PROCESS_BATCH, _KERNEL_RATE, rate_factors=factors, max_time=job.seconds_left(0.7))
        yield from self._train(lesson, network, MarginalLoss(), plan, "Gaussian process")
        job.learned |= _conclude(deepcopy(network).cpu().double(), job, taught, held)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """In the units and shape of the training targets.

        Parameters
        ----------
        return_std : bool
            With ``head="gp"``, whether to return the standard deviation of each row's target too, noise included.
        """
        self._check_fitted()
        if not hasattr(self, "_posterior"):
            if return_std:
                raise ValueError("return_std needs a finished fit with head='gp'.")
            return super().predict(X)
        network: Any = self.network_
        outputs = prepared(network, "prior", network.prior).predict(
            self._posterior, self._outputs(X, "embed"), return_std
        )
        if not return_std:
            return self._targets.restore(outputs)
        spreads = self._widening * outputs[:, -1:]
        return self._targets.restore(outputs[:, :-1]), self._targets.restore(spreads, are_spreads=True)


def _conclude(network: Any, job: Job, taught: np.ndarray, held: np.ndarray) -> dict[str, Any]:
    from boltzkit.nets.gaussian_process import MOST_ANCHORS

    def batch(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return network.embed_in_numpy(job.rows.read(rows, torch.float64).numpy()), job.targets.numpy()[rows]

    evidence, widening = Evidence(network.prior(), batch(np.r_[taught, held][:MOST_ANCHORS])[0], job.n_outputs), 1.0
    for rows in np.array_split(taught, math.ceil(len(taught) / _ROWS_AT_ONCE)):
        evidence.add(*batch(rows))
    if len(held):
        # The scale is itself a guess from these rows, so a new miss follows Student's t.
        widening = math.sqrt(np.square(evidence.misses(*batch(held))).mean() * len(held) / (len(held) - 2))
        evidence.add(*batch(held))
    if len(held) < _ENOUGH_TO_CALIBRATE:  # so few may all be easy ones
        widening = max(widening, 1.0)
    return {"_posterior": evidence.posterior(), "_widening": widening}
