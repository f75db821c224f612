"""The general Boltzmann machine, for auto-association and inverse Ising fits."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_scalar

from boltzkit.estimators.columns.training_rows import check_weights
from boltzkit.estimators.common.settings import seed_for
from boltzkit.estimators.graphs.cells import Columns, draw_cells, mean_by_row
from boltzkit.estimators.graphs.learned_graph import Checkpoint, LearnedGraph
from boltzkit.estimators.restricted.fitted_rbm import MOST_SAMPLED_CELLS
from boltzkit.evaluation.partition import LogPartition
from boltzkit.kernels.blas import serial_blas


class BoltzmannMachine(ClassNamePrefixFeaturesOutMixin, TransformerMixin, LearnedGraph):
    """Binary units on any graph: p(s) is proportional to exp(sum_{i<j} w_ij s_i s_j + sum_i b_i s_i).

    There is one visible unit for each column, and the hidden units are numbered after them. Without hidden units this
    is an inverse Ising fit. Input is an array, a SciPy sparse matrix or a DataFrame; NaN is a missing cell. A column
    with two values, numbers or labels, is binary. Other numbers are intensities, whose place in their column's range
    is the probability that its unit is on.

    Parameters
    ----------
    n_components : int or "auto"
        Hidden units. "auto" is as many as ``edges`` names. Without ``edges``, it adds them for as long as they pay,
        where sums are exact, and uses none in a larger machine.
    edges : sequence of pairs, or square boolean array, optional
        The units to join, by number or column name, in either order. By default all pairs, hidden ones included.
    algorithm : {"auto", "exact", "persistent", "annealing", "pseudolikelihood"}
        Where the two phases' statistics come from: sums over all states, chains that are kept between updates, or
        chains annealed afresh for each. Sampling starts from a fit of the pseudo-likelihood, and the last choice stops
        there. "auto" is "exact" up to about 22 units, or more with few edges, and otherwise "persistent".
    n_iter : int or "auto"
        Updates of the weights. A climb of the exact likelihood or the pseudo-likelihood ends sooner at its top.
    learning_rate : float or "auto"
        A number gives the textbook rule ``w_ij += learning_rate * (p_ij - p'_ij)`` for 0/1 units, from independent
        visible units, and without weight decay unless you ask for it.
    weight_decay : float or "auto"
        The gradient of the mean log-likelihood loses ``weight_decay * w``, for 0/1 units. "auto" is almost none for a
        short list of patterns, and is chosen on held-out rows for a sample.
    n_chains, n_sweeps : int or "auto"
        Chains in each phase, and their sweeps at temperature 1 in each update.
    max_time : float, optional
        Seconds for ``fit``, compiling aside. The schedule ends by then, so the result depends on the machine's speed.
    random_state : int, RandomState or None
        An integer gives the same model on any number of threads.
    device : str or torch.device
        Where the sweeps run. Exact sums and the steps of the weights are always on the CPU.
    verbose : bool or int
        Whether to show a progress bar on standard error.

    Attributes
    ----------
    couplings_ : ndarray of shape (n_units, n_units)
    biases_ : ndarray of shape (n_units,)
        w and b. Units are ±1 if the data was, and otherwise 0 or 1.
    edges_ : ndarray of shape (n_edges, 2)
    n_components_ : int
    n_iter_ : int
    recipe_ : dict
        The algorithm and weight decay that training used.

    Examples
    --------
    >>> import numpy as np, boltzkit as bk
    >>> patterns = [[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]]
    >>> bm = bk.BoltzmannMachine(random_state=0).fit(patterns, sample_weight=[0.7, 0.3])
    >>> np.exp(bm.score_samples(patterns)).round(2)
    array([0.7, 0.3])
    >>> bm.recall([[0, 1, 1, 0, 0, 0]])
    array([[1, 1, 1, 0, 0, 0]])
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return int(self.n_components_)

    def fit(self, X: Any, y: None = None, sample_weight: Any = None, *, checkpoint: Checkpoint = None) -> Self:
        """Train from the start. After Ctrl-C the model is usable as it stands, and ``resume`` finishes the fit.

        Parameters
        ----------
        sample_weight : array of shape (n_samples,), optional
            The patterns' probabilities, on any scale. Whole numbers count as repeated rows.
        checkpoint : path, optional
            Where to save the unfinished model every 30 seconds and on Ctrl-C.
        """
        return self._fit(X, sample_weight, checkpoint, None)

    def resume(self, X: Any, sample_weight: Any = None, *, checkpoint: Checkpoint = None) -> Self:
        """Finish an interrupted fit on the same data. Unless ``max_time`` is set, it ends as an unbroken one would."""
        return self._fit(X, sample_weight, checkpoint, self._interrupted_fit())

    def _fit(self, X: Any, sample_weight: Any, checkpoint: Checkpoint, paused: dict[str, Any] | None) -> Self:
        self._check_settings()
        columns, table = Columns.learn(X)
        plan, weights = self._wire(columns.names, len(columns)), check_weights(sample_weight, table.shape[0])
        patterns = self._patterns(columns.chances(table), weights, table.shape[0])
        return self._learn(patterns, plan, columns, {}, checkpoint, paused)

    def _answers(self, table: Any, question: Callable[[np.ndarray], np.ndarray]) -> Iterator[tuple[Any, ...]]:
        """For each block: its rows, their probabilities of being on, and the answers for them."""
        for rows, chances in self._columns.chances(table, self._graph.n_units):
            cells, owners = draw_cells(chances)
            with serial_blas():
                answers = question(self._padded(cells))
            yield rows, chances, mean_by_row(answers, owners)

    def transform(self, X: Any) -> np.ndarray:
        """The probability that each hidden unit is on, given each row's known cells.

        Returns
        -------
        ndarray of shape (n_samples, n_components_), float32 for float32 input and otherwise float64
        """
        table, means = self._check(X), self._equilibrium().means
        hidden = slice(table.shape[1], None)
        parts = self._answers(table, lambda cells: means(cells, hidden) if self.n_components_ else cells[:, hidden])
        return np.vstack([part[2] for part in parts], dtype=np.float32 if table.dtype == np.float32 else np.float64)

    def log_partition(self) -> LogPartition:
        """log Z for ``couplings_`` and ``biases_``, with its uncertainty and method.

        It is exact for up to 24 units, or more with few edges, and otherwise comes from annealed importance sampling
        in both directions, which takes some seconds. It is computed once.
        """
        with serial_blas():
            found = self._equilibrium().log_partition
        # The model for 0/1 units has no energy with all units off; that for spins has.
        couplings, biases = self._coefficients()
        shift = couplings.sum() - biases.sum() if self._is_spin else 0.0
        value, forward, reverse = (float(figure + shift) for figure in (found.value, found.forward, found.reverse))
        return LogPartition(value, found.uncertainty, found.method, forward, reverse)

    def score_samples(self, X: Any) -> np.ndarray:
        """log p(x) of each row in nats, with hidden units and missing cells summed over.

        A row of intensities gets the mean log-probability of 16 binary rows that it stands for.
        """
        table = self._check(X)
        return np.concatenate([part[2] for part in self._answers(table, self._equilibrium().log_probabilities)])

    def independent_score_samples(self, X: Any) -> np.ndarray:
        """``score_samples`` for the model to beat: independent columns, fitted to the same training data."""
        table, odds, offs = self._check(X), np.log(self._means / (1 - self._means)), np.log1p(-self._means)
        return np.concatenate([np.nansum(part * odds + offs, axis=1) for _, part in self._columns.chances(table)])

    def score(self, X: Any, y: None = None, sample_weight: Any = None) -> float:
        """The weighted mean of ``score_samples``."""
        weights = check_weights(sample_weight, self._check(X).shape[0])
        return float(np.average(self.score_samples(X), weights=weights))

    def impute(self, X: Any, expected: bool = False) -> Any:
        """A copy of ``X``, in the same container, with each NaN replaced and every other cell untouched.

        A binary cell gets its likelier value, and an intensity its mean. With ``expected``, all get their means.
        """
        table, equilibrium = self._check(X), self._equilibrium()

        visible = slice(table.shape[1])

        def visible_means(cells: np.ndarray) -> np.ndarray:
            means, is_gapped = cells[:, visible].astype(np.float64), (cells[:, visible] < 0).any(axis=1)
            if is_gapped.any():
                means[is_gapped] = equilibrium.means(cells[is_gapped], visible)
            return means

        found = []
        for rows, chances, means in self._answers(table, visible_means):
            at = np.nonzero(np.isnan(chances))
            values = self._columns.encoding.decode(means, None if expected else means > 0.5)
            found.append((rows.start + at[0], at[1], values[at]))
        return self._columns.fill(X, table, *(np.concatenate(part) for part in zip(*found, strict=True)))

    def sample(self, n_samples: int = 1, given: Mapping[Any, Any] | None = None, random_state: Any = None) -> Any:
        """Draws at temperature 1, in the units, dtypes and container of the training data.

        ``given`` maps column names or positions to values that stay clamped. ``random_state`` defaults to the
        estimator's. Draws are independent where sums are exact, and otherwise come from up to 2,048 chains.
        """
        equilibrium, columns, key = self._equilibrium(), self._columns, seed_for(self, random_state)
        most = MOST_SAMPLED_CELLS // self._graph.n_units
        check_scalar(n_samples, "n_samples", (int, np.integer), min_val=1, max_val=most)
        held = columns.given({} if given is None else given)
        # A given intensity stands for several binary rows, which share the samples.
        cells = self._padded(draw_cells(columns.encoding.encode(held[None], np.float32))[0])
        with serial_blas():
            states = equilibrium.sample(np.tile(cells, (-(-n_samples // len(cells)), 1))[:n_samples], key)
        values = columns.values(states[:, : len(columns)])
        if not columns.encoding.binary.all():
            chances = expit(equilibrium.nets(states)[:, : len(columns)])
            values = np.where(np.isnan(held), columns.encoding.decode(chances, states[:, : len(columns)]), held)
        return columns.schema.new_table(values)
