"""Backpropagation networks."""

import math
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import torch
from sklearn.utils._param_validation import Interval, StrOptions
from torch import nn

from boltzkit.estimators.common.layer_sizes import SIZES_CONSTRAINT, layer_sizes
from boltzkit.estimators.common.resumable import Moment
from boltzkit.estimators.common.settings import AUTO, LOOP_CONSTRAINTS, chosen
from boltzkit.estimators.supervised.feed_forward import FeedForward
from boltzkit.estimators.supervised.job import Job
from boltzkit.estimators.supervised.predictors import Classifier, Regressor
from boltzkit.estimators.supervised.standardised import Standardised
from boltzkit.kernels.cpu.rows import shuffle
from boltzkit.nets.dense import ACTIVATIONS, Dense
from boltzkit.nets.losses import DenseLoss
from boltzkit.nets.plan import Plan

_FEWEST_STEPS = 100
_DOUBT = 0.01
_WORST_LOSS = 50  # an untrained network has 0.5 for numbers, and the logarithm of the number of classes
_SAMPLED_ROWS, _SAMPLED_CELLS = 512, 2**20
_FEWEST_REDUNDANT, _MOST_PROBED = 48, 101  # inputs


class MLP(FeedForward):
    """
    Inputs and targets are standardised. ``X`` may be sparse, or a DataFrame with text, dates and gaps.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int or "auto", default="auto"
        "auto" is two layers: (64, 64) for a small table, and up to (512, 256) for a large one.
    activation : {"relu", "tanh", "sigmoid"}, default="relu"
    dropout : float, default=0
        The share of hidden units that each step leaves out.
    input_dropout : float or "auto", default="auto"
        The share of inputs. "auto" is more than 0 for a classifier whose many inputs repeat each other, as pixels do.
    learning_rate : float or "auto", default="auto"
        AdamW's highest rate. It rises for 5% of the run, and then falls to zero.
    batch_size : int or "auto", default="auto"
    n_iter : int or "auto", default="auto"
        Passes over the rows. "auto" holds some rows out at first; if their error rises, it starts again on all rows
        with a shorter run.
    weight_decay : float or "auto", default="auto"
    column_types : mapping, optional
        As for ``RBM``. "categorical" makes a flag of each value, and "ignore" leaves a column out.
    mixed_precision : bool or "auto", default="auto"
        Train in bfloat16; by default where the hardware and the network's size make it faster.
    max_time : float, optional
        Seconds for the fit. The whole schedule of rates is pressed into them.
    random_state : int, RandomState or None
    device : str, default="auto"
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    coefs_, intercepts_ : list of ndarray
        Copies of each layer's (inputs, units) weights and its biases, for inputs and targets in their own units. The
        inputs are the numeric columns, then a flag for each label, and then one for each column with gaps.
    n_iter_ : int
    recipe_ : dict
        The settings that training used.
    history_ : list of dict
        The training loss.
    network_ : torch.nn.Module
        From standardised inputs to logits, or to standardised targets.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = LOOP_CONSTRAINTS | {
        "hidden_layer_sizes": SIZES_CONSTRAINT,
        "activation": [StrOptions(set(ACTIVATIONS))],
        "dropout": [Interval(Real, 0, 1, closed="left")],
        "input_dropout": [Interval(Real, 0, 1, closed="left"), AUTO],
        "column_types": [Mapping, None],
        "mixed_precision": ["boolean", AUTO],
    }
    _inputs: Standardised

    def __init__(
        self,
        hidden_layer_sizes: Any = "auto",
        activation: str = "relu",
        *,
        dropout: float = 0.0,
        input_dropout: float | str = "auto",
        learning_rate: float | str = "auto",
        batch_size: int | str = "auto",
        n_iter: int | str = "auto",
        weight_decay: float | str = "auto",
        column_types: Mapping[Any, str] | None = None,
        mixed_precision: bool | str = "auto",
        max_time: float | None = None,
        random_state: Any = None,
        device: str | torch.device = "auto",
        verbose: bool | int = 0,
    ) -> None:
        self.hidden_layer_sizes, self.activation, self.dropout = hidden_layer_sizes, activation, dropout
        self.input_dropout, self.learning_rate = input_dropout, learning_rate
        self.batch_size, self.n_iter = batch_size, n_iter
        self.weight_decay, self.column_types, self.mixed_precision = weight_decay, column_types, mixed_precision
        self.max_time, self.random_state, self.device, self.verbose = max_time, random_state, device, verbose

    @property
    def coefs_(self) -> list[np.ndarray]:
        return [weights for weights, _ in self._layers()]

    @property
    def intercepts_(self) -> list[np.ndarray]:
        return [biases for _, biases in self._layers()]

    def _layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        self._check_fitted()
        first, *others = (layer for layer in self.network_.children() if isinstance(layer, nn.Linear))
        later = [(layer.weight.detach().double().numpy().T, layer.bias.detach().double().numpy()) for layer in others]
        return [self._inputs.module.unscale(first), *later]

    def _shares_work(self) -> bool:
        return True

    def _build(self, **architecture: Any) -> nn.Module:
        return Dense(**architecture)

    def _teach(self, job: Job) -> Iterator[Moment]:
        n_rows, width = len(job.labelled), job.rows.width
        batch_size = min(chosen(self.batch_size, _power_of_two(math.sqrt(n_rows), 128, 1024)), n_rows)
        n_steps = round(np.clip(2.4 * n_rows**0.75, _FEWEST_STEPS, max(20 * math.sqrt(n_rows), _FEWEST_STEPS)))
        n_steps = n_steps if self.n_iter == "auto" else math.ceil(int(self.n_iter) * n_rows / batch_size)
        hidden = layer_sizes(self.hidden_layer_sizes, fewest=0)
        if hidden is None:
            n_units = _power_of_two(math.sqrt(n_rows * min(width, 1024)) / 13, 64, 512)
            hidden = [n_units, max(n_units // 2, 64)]
        n_sampled = min(_SAMPLED_ROWS, _SAMPLED_CELLS // width + 1, n_rows)
        sample = job.examples.read(job.labelled[shuffle(np.arange(n_sampled), n_rows, 0)]).numpy()
        # Noise pays only where rows come round often, and on a regression's last digits it never does.
        noise = 0.0 if job.targets.is_floating_point() else min(max(n_steps * batch_size / n_rows - 4, 0) / 10, 1)
        network = self._new_network(
            job,
            sizes=[width, *hidden, job.n_outputs],
            activation=self.activation,
            dropout=float(self.dropout),
            input_dropout=chosen(self.input_dropout, round(0.3 * noise * _redundancy(sample), 2) if noise else 0.0),
        )
        # Adam moves every weight alike, so units move with the number and size of its inputs. Sparse rows bear more.
        fan_in = min(width, math.sqrt(3 * width * float(abs(sample).sum(1).mean())))
        rate = chosen(self.learning_rate, min(0.03, 2 / max(fan_in, *hidden, 1)))
        plan = Plan(
            n_steps=n_steps,
            batch_size=batch_size,
            learning_rate=rate,
            weight_decay=chosen(self.weight_decay, min(0.3, 1.5 / (rate * max(n_steps, 1)))),
            watches=self.n_iter == "auto",
        )
        yield from self._train(
            job, network, DenseLoss(job.targets[job.labelled], job.n_outputs, _DOUBT), plan, is_last=True
        )
        history = job.learned["history_"]
        if self.learning_rate != "auto" and history and history[-1]["loss"] > _WORST_LOSS:
            raise ValueError("Training diverged. Lower learning_rate, or leave it at 'auto'.")


class MLPClassifier(Classifier, MLP):
    __doc__ = f"""A fully connected network that classifies, trained by backpropagation.
    {MLP.__doc__}
    Examples
    --------
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> MLPClassifier(random_state=0).fit(X, ["no", "yes", "yes", "no"]).predict(X).tolist()
    ['no', 'yes', 'yes', 'no']
    """


class MLPRegressor(Regressor, MLP):
    __doc__ = f"""A fully connected network that predicts one or more numbers, trained by backpropagation.
    {MLP.__doc__}
    Examples
    --------
    >>> X = np.linspace(-3, 3, 50)[:, None]
    >>> MLPRegressor(random_state=0).fit(X, X[:, 0] ** 2).predict([[2.0]]).round().tolist()
    [4.0]
    """

    def _layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        *others, (weights, biases) = super()._layers()
        return [*others, (weights * self._targets.spreads, biases * self._targets.spreads + self._targets.means)]


def _power_of_two(near: float, least: int, most: int) -> int:
    return min(max(2 ** round(math.log2(near)), least), most)


def _redundancy(sample: np.ndarray) -> float:
    """How much of a typical input's variance its closest fellow explains: about 0.7 for pixels."""
    n_rows, width = sample.shape
    if width < _FEWEST_REDUNDANT or n_rows < _SAMPLED_ROWS / 4:
        return 0.0
    sample = sample - sample.mean(0)
    variances, step = np.einsum("ij,ij->j", sample, sample), -(-width // _MOST_PROBED)
    columns = sample / np.maximum(np.sqrt(variances), 1e-12)
    explained = np.partition(np.square(columns[:, ::step].T @ columns), -2)[:, -2]  # the most is the input's own
    return float(explained @ variances[::step] / max(variances[::step].sum(), 1e-30))
