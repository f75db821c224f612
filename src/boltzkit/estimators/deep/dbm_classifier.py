"""A deep Boltzmann machine that is fine-tuned on labels."""

import math
from collections.abc import Generator
from dataclasses import replace
from functools import partial
from typing import Any, cast

import torch
from torch import nn

from boltzkit.estimators.common.budget import Budget
from boltzkit.estimators.common.resumable import Moment
from boltzkit.estimators.common.settings import chosen
from boltzkit.estimators.deep.dbm import DBM
from boltzkit.estimators.deep.dbn_supervised import SupervisedDBN, centring_sample
from boltzkit.estimators.deep.slot_inputs import SlotRows
from boltzkit.estimators.deep.stack import passes_for_features
from boltzkit.estimators.supervised.feed_forward import FeedForward
from boltzkit.estimators.supervised.job import Job
from boltzkit.estimators.supervised.predictors import Classifier
from boltzkit.kernels.streams import derive
from boltzkit.nets.losses import Loss
from boltzkit.nets.plan import Plan
from boltzkit.nets.unrolled_mean_field import UnrolledMeanField

_PRETRAINING_SHARE = 0.3  # of max_time
_CENTRING_ROWS = 512
_PASSES, _MOST_STEPS = 32, 16_000


class DBMClassifier(Classifier, SupervisedDBN):
    """A deep Boltzmann machine learns from all rows; its mean field is then unrolled and fine-tuned on the labels.

    The network makes two rounds of mean field, so that lower layers hear the higher ones, and a linear head reads all
    hidden layers. The parameters are those of ``DBNClassifier``, except that ``pretrain_iter`` counts the passes of
    the first RBM, of which joint training makes a third as many, and that inputs get no more dropout than hidden
    units.

    Attributes
    ----------
    dbm_ : DBM
        As it was before fine-tuning.
    network_ : torch.nn.Module
        From slots to logits.
    classes_, n_iter_, recipe_, history_
        As for ``DBNClassifier``.

    Examples
    --------
    >>> import numpy as np, boltzkit as bk
    >>> X = np.repeat([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]], 20, axis=0)
    >>> y = np.full(40, -1)
    >>> y[[0, 20]] = 0, 1
    >>> bk.DBMClassifier((8, 4), unlabeled=-1, random_state=0).fit(X, y).predict(X[[19, 39]])
    array([0, 1])
    """

    _stored = (*FeedForward._stored, "dbm_")
    dbm_: DBM

    def _shares_work(self) -> bool:
        return False

    def _build(self, **architecture: Any) -> nn.Module:
        return UnrolledMeanField(**architecture)

    def _dropout(self, job: Job) -> dict[str, float]:
        """Inputs are dropped no more often than hidden units."""
        rates = super()._dropout(job)
        return rates | {"input_dropout": min(rates.values())}

    def _lesson(self, job: Job) -> tuple[Loss, Plan]:
        """Joint training leaves the upper weights weak, so many labels repay a longer run than a belief network's."""
        loss, plan = super()._lesson(job)
        n_steps = min(_PASSES * len(job.labelled) // plan.batch_size, _MOST_STEPS) * (self.n_iter == "auto")
        return loss, replace(plan, n_steps=max(plan.n_steps, n_steps))

    def _pretrain(self, job: Job) -> Generator[Moment, None, Any]:
        dbm = yield from self._train_machine(job)
        shape = {"sizes": dbm._widths, "n_outputs": job.n_outputs, **self._dropout(job)}
        network = cast(UnrolledMeanField, self._new_network(job, **shape))
        sample = centring_sample(job, dbm._widths, _CENTRING_ROWS)
        hidden = (dbm._equilibrium().layer_means(sample, level) for level in range(1, len(dbm._widths)))
        means = [layer.mean(0) for layer in (sample, *hidden)]
        network.adopt(list(map(torch.tensor, dbm.weights_)), list(map(torch.tensor, dbm.biases_)), means)
        return network

    def _train_machine(self, job: Job) -> Generator[Moment, None, DBM]:
        def pause(moment: Moment) -> None:
            moment.pause()
            job.notes["is_begun"] = True
            self._publish(job, is_finished=False)

        if job.notes:
            dbm = self.dbm_
        else:
            n_passes = chosen(self.pretrain_iter, passes_for_features(len(job.rows)))
            dbm = DBM(self.hidden_layer_sizes, pretrain_iter=n_passes, n_iter=math.ceil(n_passes / 3))
            dbm.set_params(visible_units=self.visible_units, column_types=self.column_types)
            dbm.set_params(max_time=job.seconds_left(_PRETRAINING_SHARE), random_state=derive(job.seed, 2) % 2**32)
        job.learned["dbm_"] = dbm.set_params(device=self.device)
        if not job.notes or dbm._paused:
            features = {name: part for name, part in job.learned.items() if name.endswith("_in_")}
            budget = Budget(dbm.max_time, dbm._paused["elapsed"] if dbm._paused else 0.0)
            for moment in dbm._fitting_rows(cast(SlotRows, job.rows), features, budget, dbm._paused):
                yield moment._replace(pause=partial(pause, moment))
        return dbm
