"""Deep belief networks that are fine-tuned on labels."""

from collections.abc import Generator, Iterator, Mapping
from numbers import Real
from typing import Any, ClassVar, cast

import numpy as np
import torch
from sklearn.utils._param_validation import Interval
from torch import nn

from boltzkit.estimators.common.budget import Budget
from boltzkit.estimators.common.layer_sizes import SIZES_CONSTRAINT, layer_sizes
from boltzkit.estimators.common.resumable import Moment
from boltzkit.estimators.common.settings import AUTO, LOOP_CONSTRAINTS, chosen
from boltzkit.estimators.deep.slot_inputs import SLOT_CONSTRAINTS, SlotInputs, SlotRows
from boltzkit.estimators.deep.stack import passes_for_features, train_stack
from boltzkit.estimators.restricted.rbm import RBM
from boltzkit.estimators.supervised.feed_forward import FeedForward
from boltzkit.estimators.supervised.job import Job
from boltzkit.estimators.supervised.predictors import Classifier
from boltzkit.kernels.cpu.rows import shuffle
from boltzkit.kernels.streams import derive
from boltzkit.nets.fine_tuning import Wishes, choose_lesson
from boltzkit.nets.losses import Loss
from boltzkit.nets.plan import Plan
from boltzkit.nets.seeding import seeded
from boltzkit.nets.unrolled import Unrolled

_PRETRAINING_SHARE = 0.3  # of max_time
_CENTRING_CELLS = 2**20
_DROPOUT, _INPUT_DROPOUT, _FEWEST_REDUNDANT_INPUTS = 0.05, 0.25, 48


def centring_sample(job: Job, sizes: list[int], most: int) -> torch.Tensor:
    count = min(len(job.rows), most, _CENTRING_CELLS // max(sizes) + 64)
    return job.rows.read(shuffle(np.arange(count), len(job.rows), 0))


class SupervisedDBN(FeedForward):
    """
    RBMs are trained on all rows, one on top of another. They become the sigmoid layers of a network, which is
    fine-tuned on the labelled rows while its predictions for all rows are kept steady. Input is whatever ``RBM`` takes.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int or "auto"
        Lowest first. "auto" is two layers of the size that an RBM would choose.
    unlabeled : number or str, optional
        A value of y, such as -1, that marks a row without a target. NaN, None and empty text always do.
    pretrain_iter : int or "auto"
        Passes for each RBM. 0 starts from random weights.
    n_iter : int or "auto"
        Passes of fine-tuning over the rows that take part. "auto" also shortens a run that overfits held-out rows.
    learning_rate, batch_size, weight_decay : number or "auto"
        For AdamW. The rate is the peak of a schedule that rises and falls linearly.
    dropout : float or "auto"
        The share of hidden units dropped. Unless it is 0, a quarter of the inputs are too, if they are many and binary.
    consistency : float or "auto"
        The weight of the penalty on predictions that a small move of their row changes. With 0, unlabelled rows take no
        part in fine-tuning.
    visible_units, column_types
        For the first RBM.
    mixed_precision : bool or "auto"
        Whether fine-tuning multiplies in bfloat16. "auto" does where the hardware gains.
    max_time : float, optional
        Seconds for the whole of ``fit``.
    random_state : int, RandomState or None
    device : str or torch.device
    verbose : bool or int
        Whether to show a progress bar on standard error.

    Attributes
    ----------
    rbms_ : list of RBM
        As pretraining left them, lowest first.
    network_ : torch.nn.Module
        From the first RBM's slots to logits or standardised targets.
    n_iter_ : int
        Passes over the labelled rows, rounded up.
    recipe_ : dict
        The settings that fine-tuning used.
    history_ : list of dict
        Its ``updates``, ``progress`` and ``loss``.
    """

    rbms_: list[RBM]
    _inputs_class = SlotInputs
    _stored = (*FeedForward._stored, "rbms_")
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LOOP_CONSTRAINTS,
        **SLOT_CONSTRAINTS,
        "hidden_layer_sizes": SIZES_CONSTRAINT,
        "unlabeled": [Real, str, None],
        "pretrain_iter": LOOP_CONSTRAINTS["n_iter"],
        "dropout": [Interval(Real, 0, 1, closed="left"), AUTO],
        "consistency": [Interval(Real, 0, None, closed="left"), AUTO],
        "mixed_precision": ["boolean", AUTO],
    }

    def __init__(
        self,
        hidden_layer_sizes: Any = "auto",
        *,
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
        self.hidden_layer_sizes, self.unlabeled, self.pretrain_iter = hidden_layer_sizes, unlabeled, pretrain_iter
        self.n_iter, self.learning_rate, self.batch_size = n_iter, learning_rate, batch_size
        self.dropout, self.weight_decay, self.consistency = dropout, weight_decay, consistency
        self.visible_units, self.column_types, self.mixed_precision = visible_units, column_types, mixed_precision
        self.max_time, self.random_state, self.device, self.verbose = max_time, random_state, device, verbose

    def _shares_work(self) -> bool:
        return True

    def _learn_inputs(self, probe: Any, X: Any) -> tuple[SlotInputs, SlotRows]:
        return SlotInputs.learn(probe, X, self.visible_units, self.column_types)

    def _build(self, **architecture: Any) -> nn.Module:
        return Unrolled(**architecture)

    def _teach(self, job: Job) -> Iterator[Moment]:
        network = yield from self._pretrain(job)
        yield from self._train(job, network, *self._lesson(job), stage="Fine-tuning", is_last=True)

    def _pretrain(self, job: Job) -> Generator[Moment, None, Unrolled]:
        def keep(rbms: list[RBM]) -> None:
            job.learned["rbms_"], job.notes["is_begun"] = rbms, True
            self._publish(job, is_finished=False)

        n_passes = chosen(self.pretrain_iter, passes_for_features(len(job.rows)))
        rbms = job.learned["rbms_"] = yield from train_stack(
            cast(SlotRows, job.rows),
            layer_sizes(self.hidden_layer_sizes),
            {"n_iter": n_passes, "device": self.device},
            derive(job.seed, 2),
            Budget(job.seconds_left(_PRETRAINING_SHARE)).seconds_left,
            self.rbms_ if job.notes else [],
            keep,
        )
        return self._unroll(job, rbms, is_trained=n_passes > 0)

    def _unroll(self, job: Job, rbms: list[RBM], is_trained: bool) -> Unrolled:
        sizes, dropout = [job.rows.width, *(len(rbm.components_) for rbm in rbms)], self._dropout(job)
        network = cast(Unrolled, self._new_network(job, sizes=sizes, n_outputs=job.n_outputs, **dropout))
        layers = [(torch.tensor(rbm.components_), torch.tensor(rbm.intercept_hidden_)) for rbm in rbms]
        with seeded(derive(job.seed, 3)):
            network.adopt(layers if is_trained else [], centring_sample(job, sizes, len(job.rows)))
        return network

    def _dropout(self, job: Job) -> dict[str, float]:
        """Pixels can stand in for each other. A table's columns cannot."""
        dropout = chosen(self.dropout, _DROPOUT)
        is_redundant = cast(SlotRows, job.rows).inputs.layer.is_binary and job.rows.width >= _FEWEST_REDUNDANT_INPUTS
        return {"dropout": dropout, "input_dropout": _INPUT_DROPOUT * (is_redundant and dropout > 0)}

    def _lesson(self, job: Job) -> tuple[Loss, Plan]:
        settings = {name: chosen(getattr(self, name), None) for name in Wishes.__dataclass_fields__}
        return choose_lesson(job.examples, job.rows.width, Wishes(**settings))


class DBNClassifier(Classifier, SupervisedDBN):
    __doc__ = f"""A deep belief network that classifies from few labels.
    {SupervisedDBN.__doc__}
    Examples
    --------
    >>> import numpy as np, boltzkit as bk
    >>> X = np.repeat([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]], 20, axis=0)
    >>> y = ["left", *[None] * 38, "right"]
    >>> bk.DBNClassifier(random_state=0).fit(X, y).predict(X[18:22]).tolist()
    ['left', 'left', 'right', 'right']
    """
