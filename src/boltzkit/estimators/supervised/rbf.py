"""Radial basis function networks."""

import math
from collections.abc import Generator, Iterator, Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import scipy.sparse
import torch
from sklearn.utils._param_validation import Interval
from torch import Tensor, nn

from boltzkit.estimators.common.resumable import Moment
from boltzkit.estimators.common.settings import AUTO, COMMON_CONSTRAINTS, chosen
from boltzkit.estimators.supervised.feed_forward import FeedForward
from boltzkit.estimators.supervised.inputs import InputRows
from boltzkit.estimators.supervised.job import Job
from boltzkit.estimators.supervised.predictors import Classifier, Regressor
from boltzkit.kernels.blas import MOST_SERIAL_PRODUCTS, serial_blas
from boltzkit.kernels.cpu.rows import shuffle
from boltzkit.nets.cost import cpu_seconds
from boltzkit.nets.losses import StiffLoss
from boltzkit.nets.plan import Plan
from boltzkit.nets.radial import Gaussians, Radial
from boltzkit.nets.ridge import Ridge, calibrate

_MOST_CENTERS = 10_000
_K_MEANS_ROUNDS, _K_MEANS_ROWS = 6, 20  # rows for each centre
_SEARCH_ROWS, _FEWEST_SEARCH_ROWS = 5, 2000  # for each centre; in all
_FEWEST_ROWS_TO_VALIDATE = 10
_PENALTIES = (10.0 ** np.arange(-6, 3.1, 0.5)).tolist()  # less would need weights too large for float32
_WIDTH_STEP, _MOST_WIDTH_STEPS, _LEAST_GAIN = 3.0, 8, 0.01
_PIECE_CELLS = 2**20
_SOFTENING = 30  # of the penalty, from squared errors to the cross-entropy, whose logits are far larger than 0 and 1

Group = tuple[np.ndarray, Ridge]  # outputs that are known in the same rows, and their regression


class RBF(FeedForward):
    """
    Parameters
    ----------
    n_centers : int or "auto", default="auto"
        Basis functions, placed by k-means; at most one for each distinct row. "auto" is from 100 to 1,000.
    gamma : float or "auto", default="auto"
        A basis function is exp(-gamma |x - c|²), on standardised inputs. "auto" searches by leave-one-out error.
    alpha : float or "auto", default="auto"
        The penalty on the squared output weights. "auto" searches by leave-one-out error.
    column_types : mapping, optional
        As for ``RBM``. "categorical" makes a flag of each value, and "ignore" leaves a column out.
    max_time : float, optional
        Seconds for the fit. Each stage is cut short, but one solve is always made.
    random_state : int, RandomState or None
    device : str, default="auto"
        For prediction and gradient steps. k-means and the solve run on the CPU.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    centers_ : ndarray of shape (n_centers, n_inputs)
        In standardised units.
    gamma_, alpha_ : float
    network_ : torch.nn.Module
        From standardised inputs to logits, or to standardised targets.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = COMMON_CONSTRAINTS | {
        "n_centers": [Interval(Integral, 1, _MOST_CENTERS, closed="both"), AUTO],
        "gamma": [Interval(Real, 0, None, closed="neither"), AUTO],
        "alpha": [Interval(Real, 0, None, closed="neither"), AUTO],
        "column_types": [Mapping, None],
    }
    _stored = (*FeedForward._stored, "alpha_")
    mixed_precision = False  # output weights are large and cancel each other
    network_: Radial

    def __init__(
        self,
        n_centers: int | str = "auto",
        *,
        gamma: float | str = "auto",
        alpha: float | str = "auto",
        column_types: Mapping[Any, str] | None = None,
        max_time: float | None = None,
        random_state: Any = None,
        device: str | torch.device = "auto",
        verbose: bool | int = 0,
    ) -> None:
        self.n_centers, self.gamma, self.alpha, self.column_types = n_centers, gamma, alpha, column_types
        self.max_time, self.random_state, self.device, self.verbose = max_time, random_state, device, verbose

    @property
    def centers_(self) -> np.ndarray:
        return self.network_.basis.weight.numpy().copy()

    @property
    def gamma_(self) -> float:
        return float(self.network_.basis.gamma)

    def _build(self, **architecture: Any) -> nn.Module:
        return Radial(**architecture)

    def _teach(self, job: Job) -> Iterator[Moment]:
        wanted = chosen(self.n_centers, int(np.clip(4 * math.sqrt(len(job.labelled)), 100, 1000)))
        is_small = _FEWEST_SEARCH_ROWS * wanted * max(wanted, job.rows.width) < MOST_SERIAL_PRODUCTS
        stages = self._stages(job, wanted)
        return iter(serial_blas()(lambda: next(stages, None)), None) if is_small else stages

    def _stages(self, job: Job, wanted: int) -> Iterator[Moment]:
        order = job.labelled[shuffle(np.arange(len(job.labelled)), len(job.labelled), job.seed)]
        centres = _distinct_rows(job.rows, order, wanted)
        network: Any = self._new_network(job, n_inputs=job.rows.width, n_centers=len(centres), n_outputs=job.n_outputs)
        del job.learned["network_"]  # it is of no use before the first solve
        network.basis.move(centres)
        if len(centres) == wanted < len(order):
            yield from self._place_centres(job, network.basis, order[: _K_MEANS_ROWS * wanted])
        sample = _sample(job, order, max(_SEARCH_ROWS * len(centres), _FEWEST_SEARCH_ROWS))
        groups = yield from self._choose_width(job, network.basis, sample)
        job.learned["alpha_"] = groups[0][1].penalty
        yield from self._fit_output(job, network, groups, sample, order[~np.isin(order, sample)])
        job.learned["network_"] = network

    def _moment(self, job: Job, stage: str, progress: float) -> Moment:
        """A stage that is repeated, with the same result, when the fit is resumed."""
        return Moment(stage, progress, lambda: self._publish(job, is_finished=False))

    def _place_centres(self, job: Job, basis: Gaussians, rows: np.ndarray) -> Iterator[Moment]:
        """Lloyd's k-means, a piece at a time, so that sparse rows are never dense all at once."""
        for done in range(_K_MEANS_ROUNDS):
            centres = basis.weight.numpy()
            sums, counts = np.zeros_like(centres), np.zeros((len(centres), 1), np.float32)
            for piece in _pieces(rows, basis):
                yield self._moment(job, "Placing centres", done / _K_MEANS_ROUNDS)
                if job.budget.has_used(0.3):
                    return
                inputs = job.examples.read(piece).numpy()
                nearest, starts = basis.nearness(inputs).argmax(1), np.arange(len(piece) + 1)
                members = scipy.sparse.csc_array((np.ones(len(piece), "f4"), nearest, starts), (len(sums), len(piece)))
                sums += members @ inputs
                counts[:, 0] += np.bincount(nearest, minlength=len(counts))
            basis.move(np.where(counts > 0, sums / np.maximum(counts, 1), centres))

    def _choose_width(self, job: Job, basis: Gaussians, sample: np.ndarray) -> Generator[Moment, None, list[Group]]:
        """From a width like the data's spread, go narrower or else wider, while the leave-one-out error falls."""
        pieces = (job.examples.read(piece).numpy().astype(np.float64) for piece in _pieces(sample, basis))
        nearness, targets = np.concatenate(list(map(basis.nearness, pieces))), job.targets.numpy()[sample]
        targets = (targets if targets.ndim == 2 else targets[:, None] == np.arange(job.n_outputs)).astype(np.float64)
        patterns: dict[bytes, list[int]] = {}
        for column, known in enumerate(~np.isnan(targets.T)):
            patterns.setdefault(known.tobytes(), []).append(column)
        is_tiny = len(sample) < _FEWEST_ROWS_TO_VALIDATE
        penalties = [chosen(self.alpha, 1e-3)] if is_tiny or self.alpha != "auto" else _PENALTIES

        def attempt(gamma: float) -> tuple[float, float, list[Group]]:
            basis.gamma.fill_(gamma)
            features, groups = basis.respond(nearness), []
            for pattern, columns in patterns.items():
                known = np.frombuffer(pattern, bool) if 0 in pattern else slice(None)
                groups.append((np.array(columns), Ridge(features[known], targets[known][:, columns], penalties)))
            return sum(ridge.error for _, ridge in groups), gamma, groups

        middle = (nearness.size - 1) // 2
        spread = -2 * float(np.partition(nearness, middle, None)[middle]) or -2 * float(nearness.mean())
        best = first = attempt(chosen(self.gamma, 1 / spread if spread > 1e-12 else 1.0))
        for factor in () if is_tiny or self.gamma != "auto" else (_WIDTH_STEP, 1 / _WIDTH_STEP):
            trial, is_blind = first, True
            for done in range(_MOST_WIDTH_STEPS):
                yield self._moment(job, "Choosing the width", done / _MOST_WIDTH_STEPS)
                if job.budget.has_used(0.6):
                    break
                last, trial = trial, attempt(trial[1] * factor)
                best = min(best, trial, key=lambda tried: tried[0])
                # Widths far above the target's detail are all about equally bad, so a plateau is crossed.
                is_blind &= factor > 1 and abs(trial[0] - last[0]) < _LEAST_GAIN * last[0] and done < 4
                if trial[0] > (1 - _LEAST_GAIN) * last[0] and not is_blind:
                    break
            if best[0] < (1 - _LEAST_GAIN) * first[0]:
                break
        basis.gamma.fill_(best[1])
        return best[2]

    def _fit_output(
        self, job: Job, network: Radial, groups: list[Group], sample: np.ndarray, others: np.ndarray
    ) -> Iterator[Moment]:
        raise NotImplementedError


class RBFClassifier(Classifier, RBF):
    __doc__ = f"""Gaussian basis functions on learned centres, with a linear output and calibrated probabilities.

    The output layer is a ridge regression whose scale is fitted to leave-one-out predictions. On long tables it goes on
    to minimise the cross-entropy of all rows.
    {RBF.__doc__}
    Examples
    --------
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> RBFClassifier().fit(X, [0, 1, 1, 0]).predict(X).tolist()
    [0, 1, 1, 0]
    """

    def _fit_output(
        self, job: Job, network: Radial, groups: list[Group], sample: np.ndarray, others: np.ndarray
    ) -> Iterator[Moment]:
        ridge, classes = groups[0][1], job.targets[sample].numpy()
        is_tiny = len(sample) < _FEWEST_ROWS_TO_VALIDATE
        scale, offsets = calibrate(np.eye(job.n_outputs)[classes] if is_tiny else ridge.guesses, classes)
        weights, biases = ridge.solve()
        weights, biases = scale * weights, scale * biases + offsets
        network.output = _layer(weights, biases)
        job.learned["network_"] = network
        if len(others) and not job.budget.has_used(0.9):
            yield from self._descend(job, network, ridge, len(sample))

    def _descend(self, job: Job, network: Radial, ridge: Ridge, n_sampled: int) -> Iterator[Moment]:
        """Basis functions overlap so much that gradient steps only get anywhere on whitened ones."""
        scales = np.sqrt(n_sampled / (ridge.spectrum + ridge.penalty))
        whitening, (weights, biases) = ridge.axes * scales, _arrays(network.output)
        head = nn.Sequential(_layer(weights @ ridge.axes / scales, biases + weights @ ridge.centre))
        loss = StiffLoss(
            job.targets[job.labelled], job.n_outputs, ridge.penalty * scales**2 / (_SOFTENING * len(job.labelled))
        )
        whitened = _Whitened(job, network.basis, ridge.centre.astype("f4"), whitening.astype("f4"))
        seconds = cpu_seconds(len(whitened) * (job.learned["_n_products"] + whitening.size))
        stage, has_time_for_all = replace(job), seconds < (job.seconds_left(0.3) or math.inf)
        stage.examples = replace(job.examples, read=whitened.reader() if has_time_for_all else whitened.read)
        n_steps = max(math.ceil(6 * len(job.labelled) / 256), 200)
        yield from self._train(stage, head, loss, Plan(n_steps, batch_size=256, learning_rate=0.01))
        weights, biases = _arrays(head)
        weights = weights @ whitening.T
        network.output = _layer(weights, biases - weights @ ridge.centre)


class RBFRegressor(Regressor, RBF):
    __doc__ = f"""Gaussian basis functions on learned centres, with a linear output found by ridge regression.
    {RBF.__doc__}
    Examples
    --------
    >>> X = np.linspace(0, 6, 50)[:, None]
    >>> RBFRegressor().fit(X, np.sin(X[:, 0])).predict([[np.pi / 2]]).round(2).tolist()
    [1.0]
    """

    def _fit_output(
        self, job: Job, network: Radial, groups: list[Group], sample: np.ndarray, others: np.ndarray
    ) -> Iterator[Moment]:
        pieces = _pieces(others, network.basis)
        for done, piece in enumerate(pieces):
            yield self._moment(job, "Solving", done / len(pieces))
            if job.budget.has_used(0.95):
                break
            features, targets = network.basis.in_numpy(job.examples.read(piece).numpy()), job.targets.numpy()[piece]
            for columns, ridge in groups:
                known = ~np.isnan(targets[:, columns]).any(1)
                ridge.add(features[known], targets[known][:, columns])
        weights, biases = (np.concatenate(parts) for parts in zip(*(ridge.solve() for _, ridge in groups), strict=True))
        places = np.concatenate([columns for columns, _ in groups]).argsort()
        network.output = _layer(weights[places], biases[places])


class _Whitened(InputRows):
    def __init__(self, job: Job, basis: Gaussians, centre: np.ndarray, whitening: np.ndarray) -> None:
        self._examples, self._basis, self._centre, self._whitening = job.examples, basis, centre, whitening
        self.width = len(centre)

    def __len__(self) -> int:
        return len(self._examples)

    def read(self, rows: np.ndarray, dtype: torch.dtype = torch.float32) -> Tensor:
        pieces = (self._examples.read(piece).numpy() for piece in _pieces(rows, self._basis))
        return torch.from_numpy(
            (np.concatenate(list(map(self._basis.in_numpy, pieces))) - self._centre) @ self._whitening
        )


def _layer(weights: np.ndarray, biases: np.ndarray) -> nn.Linear:
    layer = nn.Linear(weights.shape[1], len(weights), device="meta")  # so that it draws no random numbers
    layer.weight, layer.bias = (nn.Parameter(torch.from_numpy(part.astype("f4", "C"))) for part in (weights, biases))
    return layer


def _arrays(layer: nn.Module) -> list[np.ndarray]:
    return [part.detach().cpu().numpy().astype(np.float64) for part in layer.parameters()]


def _pieces(rows: np.ndarray, basis: Gaussians) -> list[np.ndarray]:
    size = max(_PIECE_CELLS // max(basis.weight.shape), 1)
    return [rows[first : first + size] for first in range(0, len(rows), size)]


def _distinct_rows(rows: InputRows, order: np.ndarray, count: int) -> np.ndarray:
    """The first ``count`` that differ, or all that do."""
    found: dict[bytes, np.ndarray] = {}
    for first in range(0, len(order), count):
        for row in rows.read(order[first : first + count]).numpy():
            found.setdefault(row.tobytes(), row)
            if len(found) == count:
                return np.array(list(found.values()))
    return np.array(list(found.values()))


def _sample(job: Job, order: np.ndarray, count: int) -> np.ndarray:
    """The first rows, and for an output that has gaps the first rows that know it."""
    if not job.targets.is_floating_point():
        return order[:count]
    known = ~job.targets[order].isnan().numpy()
    return order[(known & (known.cumsum(0) <= count)).any(1)]
