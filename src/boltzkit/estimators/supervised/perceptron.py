"""Threshold units, taught by Hebb's rule or by the perceptron rule."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
import scipy.sparse
import torch
from sklearn.utils._param_validation import StrOptions
from torch import nn

from boltzkit.estimators.common.resumable import Moment
from boltzkit.estimators.common.settings import COMMON_CONSTRAINTS, LOOP_CONSTRAINTS, chosen
from boltzkit.estimators.supervised.feed_forward import FeedForward
from boltzkit.estimators.supervised.job import Job
from boltzkit.estimators.supervised.predictors import Chooser
from boltzkit.estimators.supervised.standardised import Standardised
from boltzkit.kernels.cpu.rows import shuffle
from boltzkit.learning.interrupts import uninterrupted
from boltzkit.learning.perceptron import correct_mistakes
from boltzkit.nets.dense import Dense

_FEWEST_PASSES, _FEWEST_VISITS = 5, 20_000
_PIECE_CELLS, _PIECE_ROWS = 2**19, 8192
_ENDS = np.array([[0], [1]])  # of a row: its own start, and the next one's


class Perceptron(Chooser, FeedForward):
    """McCulloch-Pitts threshold units, one for each class. The most excited one answers.

    Parameters
    ----------
    rule : {"perceptron", "hebb"}, default="perceptron"
        The perceptron rule changes weights only after a mistake. It stops when a whole pass has none; if none does,
        the model is the mean of all weights on the way. Hebb's rule is one pass of dw = x y, with y = +1 for a row's
        own unit and -1 for the others. Both see standardised inputs, and neither needs a learning rate.
    n_iter : int or "auto", default="auto"
        The most passes of the perceptron rule. "auto" is 5, or as many as show 20,000 rows.
    column_types : mapping, optional
        As for ``RBM``. "categorical" makes a flag of each value, and "ignore" leaves a column out.
    max_time : float, optional
        Seconds after which training stops.
    random_state : int, RandomState or None
        Decides the order of the rows.
    device : str, default="auto"
        For prediction. Learning takes one row after another, on the CPU.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    classes_ : ndarray
    coef_, intercept_ : ndarray of shapes (n_classes, n_inputs) and (n_classes,)
        For inputs in their own units. Two classes have one row, which fires for the second.
    converged_ : bool
        Whether the perceptron rule made a pass without a mistake.
    n_iter_ : int
    network_ : torch.nn.Module
        From standardised inputs to excitations.

    Examples
    --------
    >>> X = [[-1, -1], [-1, 1], [1, -1], [1, 1]]
    >>> Perceptron("hebb").fit(X, [0, 0, 0, 1]).predict(X).tolist()
    [0, 0, 0, 1]
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = COMMON_CONSTRAINTS | {
        "rule": [StrOptions({"perceptron", "hebb"})],
        "n_iter": LOOP_CONSTRAINTS["n_iter"],
        "column_types": [Mapping, None],
    }
    _stored = (*FeedForward._stored, "converged_")
    _inputs: Standardised

    def __init__(
        self,
        rule: str = "perceptron",
        *,
        n_iter: int | str = "auto",
        column_types: Mapping[Any, str] | None = None,
        max_time: float | None = None,
        random_state: Any = None,
        device: str | torch.device = "auto",
        verbose: bool | int = 0,
    ) -> None:
        self.rule, self.n_iter, self.column_types, self.max_time = rule, n_iter, column_types, max_time
        self.random_state, self.device, self.verbose = random_state, device, verbose

    @property
    def coef_(self) -> np.ndarray:
        return self._units()[0]

    @property
    def intercept_(self) -> np.ndarray:
        return self._units()[1]

    def _units(self) -> tuple[np.ndarray, np.ndarray]:
        self._check_fitted()
        weights, biases = self._inputs.module.unscale(self.network_)
        return _contrast(weights).T, _contrast(biases)

    def decision_function(self, X: Any) -> np.ndarray:
        """Each unit's excitation. For two classes it is one number, which is positive for the second."""
        levels = self._outputs(X)
        return _contrast(levels)[:, 0] if levels.shape[1] == 2 else levels

    def _build(self, **architecture: Any) -> nn.Module:
        return Dense(**architecture)

    def _teach(self, job: Job) -> Iterator[Moment]:
        n_rows, width, is_hebb = len(job.labelled), job.rows.width, self.rule == "hebb"
        *_, layer = self._new_network(job, sizes=[width, job.n_outputs], activation="relu").children()
        sums = np.array(job.notes["sums"]) if job.notes else np.zeros((2, job.n_outputs, width + 1))
        counts = np.array(job.notes.get("counts", [0, 0]))
        n_passes = 1 if is_hebb else chosen(self.n_iter, max(_FEWEST_PASSES, _FEWEST_VISITS // n_rows))
        order, classes = job.labelled[shuffle(np.arange(n_rows), n_rows, job.seed)], job.targets.numpy()
        sparse = job.learned["_inputs"].split_sparse(job.rows)
        row_cells = sparse[0].nnz // len(job.rows) + 1 if sparse else width
        size = min(_PIECE_CELLS // row_cells + 1, _PIECE_ROWS)
        shared = np.append(sparse[1] if sparse else np.zeros(width), 1)

        def learn(rows: np.ndarray) -> None:
            if is_hebb:
                inputs = sparse[0][rows] if sparse else job.rows.read(rows).numpy()
                sums[0] += _coincidences(inputs, shared[:-1], classes[rows], job.n_outputs)
                counts[0] += len(rows)
                return
            if sparse:
                cells = sparse[0].data, sparse[0].indices, sparse[0].indptr[rows + _ENDS]
            else:
                cells = job.examples.read(rows).numpy().ravel(), None, width * (np.arange(len(rows)) + _ENDS)
            correct_mistakes(*cells, shared, classes[rows], sums, counts, n_rows)

        def record() -> None:
            has_converged = bool(counts[1] >= n_rows)
            kept = sums[0] if has_converged else sums[0] - sums[1] / max(counts[0], 1)
            layer.weight.data, layer.bias.data = (
                torch.from_numpy(part.astype("f4")) for part in (kept[:, :-1], kept[:, -1])
            )
            job.learned |= {"n_iter_": -(-int(counts[0]) // n_rows), "converged_": has_converged}

        def pause() -> None:
            record()
            job.notes |= {"sums": sums.copy(), "counts": counts.copy()}
            self._publish(job, is_finished=False)

        while counts[0] < n_passes * n_rows and counts[1] < n_rows and not (counts[0] and job.budget.has_used()):
            yield Moment("Training", counts[0] / (n_passes * n_rows), pause)
            rows = order.take(np.arange(counts[0], min(counts[0] + size, n_passes * n_rows)) % n_rows)
            with uninterrupted():
                learn(rows)
        record()


def _coincidences(inputs: Any, shared: Any, classes: np.ndarray, n_classes: int) -> np.ndarray:
    """The sum of x y for each unit, where x is a row of ``inputs`` plus ``shared``, and then a 1."""
    members = scipy.sparse.csr_array((np.ones(len(classes)), (classes, range(len(classes)))), (n_classes, len(classes)))
    sizes = members.sum(1)[:, None]
    sums = np.c_[members @ inputs + sizes * shared, sizes]
    return 2 * sums - sums.sum(0)


def _contrast(values: np.ndarray) -> np.ndarray:
    """Two units are each other's opposites, so one stands for both."""
    return (values[..., 1:] - values[..., :1]) / 2 if values.shape[-1] == 2 else values
