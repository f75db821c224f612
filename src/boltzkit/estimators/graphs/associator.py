"""The Boltzmann machine that maps input patterns to output patterns."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.special import logsumexp, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import assert_all_finite, check_consistent_length
from sklearn.utils.multiclass import check_classification_targets

from boltzkit.estimators.columns.tables import is_frame
from boltzkit.estimators.columns.training_rows import check_weights
from boltzkit.estimators.common.settings import seed_for
from boltzkit.estimators.graphs.cells import Columns, draw_cells, mean_by_row
from boltzkit.estimators.graphs.learned_graph import Checkpoint, LearnedGraph
from boltzkit.kernels.blas import serial_blas
from boltzkit.kernels.streams import derive
from boltzkit.models.pairs import FREE
from boltzkit.sampling.annealing import Annealing
from boltzkit.sampling.recall import complete
from boltzkit.sampling.sweeper import Sweeper


class BoltzmannAssociator(ClassifierMixin, LearnedGraph):
    """A Boltzmann machine whose inputs stay clamped in both phases, so that it learns p(outputs | inputs).

    Units are numbered inputs first, then outputs, then hidden. ``X`` is read as by ``BoltzmannMachine``, except that a
    missing input counts as its column's mean. ``y`` is either a table of two-valued columns, with one output unit for
    each and NaN for a missing cell; or one label for each row, with one unit for two classes and else one for each.

    Parameters
    ----------
    n_components, algorithm, n_iter, learning_rate, weight_decay, n_chains, n_sweeps
        As for ``BoltzmannMachine``. Exact sums run over the outputs and hidden units only.
    edges : sequence of pairs, or square boolean array, optional
        By default all pairs but those of two inputs, or of two classes.
    max_time, random_state, device, verbose
        As for ``BoltzmannMachine``.

    Attributes
    ----------
    classes_ : ndarray
        The sorted labels; for a table, the numbers of its columns.
    couplings_, biases_, edges_, n_components_, n_iter_, recipe_
        As for ``BoltzmannMachine``. Units are ±1 if the inputs were, and otherwise 0 or 1.

    Examples
    --------
    >>> import boltzkit as bk
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> bk.BoltzmannAssociator(n_components=2, random_state=0).fit(X, [0, 1, 1, 0]).predict(X)
    array([0, 1, 1, 0])
    """

    classes_: np.ndarray
    _outputs: Columns | None  # None for labels
    _is_column: bool  # the labels came in shape (n, 1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = True
        tags.classifier_tags.poor_score = True  # on real-valued inputs, each of which reaches it as one random bit
        return tags

    @property
    def _labels(self) -> list[Any] | None:
        return _joined_names(self._columns, self._outputs, self._output_units.stop)

    @property
    def _output_units(self) -> slice:
        return slice(self.n_features_in_, self._graph.n_units - self.n_components_)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, checkpoint: Checkpoint = None) -> Self:
        """Train from the start. ``sample_weight``, ``checkpoint`` and Ctrl-C work as in ``BoltzmannMachine.fit``."""
        return self._fit(X, y, sample_weight, checkpoint, None)

    def resume(self, X: Any, y: Any, sample_weight: Any = None, *, checkpoint: Checkpoint = None) -> Self:
        """Finish an interrupted fit on the same data."""
        return self._fit(X, y, sample_weight, checkpoint, self._interrupted_fit())

    def _fit(self, X: Any, y: Any, sample_weight: Any, checkpoint: Checkpoint, paused: dict[str, Any] | None) -> Self:
        self._check_settings()
        columns, table = Columns.learn(X)
        targets, learned = self._read_outputs(y)
        check_consistent_length(table, targets)
        outputs, n_inputs, weights = learned["_outputs"], len(columns), check_weights(sample_weight, len(targets))
        n_visible = n_inputs + targets.shape[1]
        names = _joined_names(columns, outputs, n_visible)
        plan = self._wire(names, n_visible, n_inputs=n_inputs, joins_outputs=outputs is not None)
        means = self._patterns(columns.chances(table), weights, len(targets)).means
        targets = np.where(targets == FREE, np.nan, targets).astype(np.float32)
        chances = ((rows, np.hstack([_filled(block, means), targets[rows]])) for rows, block in columns.chances(table))
        patterns = self._patterns(chances, weights, len(targets), n_inputs)
        return self._learn(patterns, plan, columns, learned, checkpoint, paused)

    def _read_outputs(self, y: Any) -> tuple[np.ndarray, dict[str, Any]]:
        """The cells of the output units, and the attributes that describe them."""
        if y is None:
            raise ValueError("BoltzmannAssociator requires y to be passed, but the target y is None.")
        y = y if is_frame(y) or scipy.sparse.issparse(y) else np.asarray(y)
        is_column = y.shape[1:] == (1,) and not scipy.sparse.issparse(y) and _holds_labels(pd.DataFrame(y).iloc[:, 0])
        if y.ndim == 1 or is_column:
            y = np.asarray(y)
            assert_all_finite(y, input_name="y")
            check_classification_targets(y)
            classes, numbers = np.unique(y.ravel(), return_inverse=True)
            return _codes(len(classes))[numbers], {"classes_": classes, "_outputs": None, "_is_column": is_column}
        outputs, table = Columns.learn(y)
        if not outputs.encoding.binary.all():
            column = int(outputs.encoding.binary.argmin())
            name = column if outputs.names is None else repr(outputs.names[column])
            raise ValueError(f"Unknown label type: each column of a table y must be two-valued, and {name} is not.")
        learned = {"classes_": np.arange(len(outputs)), "_outputs": outputs, "_is_column": False}
        return outputs.nearest_cells(table), learned

    def _ask(self, table: Any, question: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        """The mean answer for each row. ``question`` gets binary rows, and the position in ``table`` of each."""
        with serial_blas():
            parts = [mean_by_row(question(cells, owners), owners - owners[0]) for cells, owners in self._draws(table)]
        return np.concatenate(parts)

    def _draws(self, table: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for rows, chances in self._columns.chances(table, self._graph.n_units):
            cells, owners = draw_cells(_filled(chances, self._means[: self.n_features_in_]))
            yield self._padded(cells), rows.start + owners

    def _log_masses(self, cells: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        clamped = cells.copy()
        clamped[:, self._output_units] = outputs
        return self._equilibrium().log_masses(clamped)

    def _class_log_masses(self, cells: np.ndarray) -> np.ndarray:
        return np.column_stack([self._log_masses(cells, code) for code in _codes(len(self.classes_))])

    def predict_proba(self, X: Any) -> np.ndarray:
        """For labels, the probability of each of ``classes_``. For a table, that of each output's higher value.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples, n_outputs)
        """
        table = self._check(X)
        if self._outputs is None:
            return self._ask(table, lambda cells, _: softmax(self._class_log_masses(cells), axis=1))
        return self._ask(table, lambda cells, _: self._equilibrium().means(cells, self._output_units))

    def predict(self, X: Any) -> Any:
        """The likeliest label, or the likelier value of each output, in the form of the training ``y``.

        Where one input has several output patterns, this may mix them; ``recall`` and ``sample`` give whole ones.
        """
        probabilities = self.predict_proba(X)
        return self._answer(X, probabilities if self._outputs is None else probabilities > 0.5)

    def _answer(self, X: Any, found: np.ndarray) -> Any:
        """From the states of a table's outputs, or from a figure for each class."""
        if self._outputs is not None:
            table = self._outputs.schema.new_table(self._outputs.values(found))
            return table.set_axis(X.index) if is_frame(X) and is_frame(table) else table
        labels = self.classes_[found.argmax(axis=1)]
        return labels[:, None] if self._is_column else labels

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows for which ``predict`` gets every known output right."""
        chances = self.predict_proba(X)
        truth = self._truth(y, len(chances))
        if self._outputs is None:
            is_right = truth == self.classes_[chances.argmax(axis=1), None]
        else:
            is_right = (truth == (chances > 0.5)) | (truth == FREE)
        return float(np.average(is_right.all(axis=1), weights=check_weights(sample_weight, len(truth))))

    def _truth(self, y: Any, n_rows: int) -> np.ndarray:
        """A column of labels, or the cells of a table's output units."""
        outputs = self._outputs
        y = y if is_frame(y) or scipy.sparse.issparse(y) else np.asarray(y)
        shape = n_rows, 1 if outputs is None else len(outputs)
        if y.shape != shape and (*y.shape, 1) != shape:
            raise ValueError(f"y has shape {y.shape}, but these inputs have outputs of shape {shape}.")
        if outputs is None:
            return np.asarray(y).reshape(shape)
        if is_frame(y) and outputs.names and list(y.columns) != outputs.names:
            raise ValueError(f"y has the columns {list(y.columns)}, but in fit it had {outputs.names}.")
        unnamed = y.set_axis(range(len(outputs)), axis=1) if is_frame(y) else y.reshape(shape)
        return outputs.nearest_cells(outputs.read(BaseEstimator(), unnamed))

    def log_likelihoods(self, X: Any, y: Any) -> np.ndarray:
        """log p(y | x) of each row in nats, with hidden units and missing outputs summed over."""
        table = self._check(X)
        truth = self._truth(y, table.shape[0])
        if self._outputs is not None:
            masses = self._equilibrium().log_masses
            return self._ask(table, lambda cells, at: np.minimum(self._log_masses(cells, truth[at]) - masses(cells), 0))
        matches = truth == self.classes_
        if not matches.any(axis=1).all():
            raise ValueError(f"y has the label {truth[matches.any(axis=1).argmin()].item()!r}, which fit did not see.")

        def of_labels(cells: np.ndarray, at: np.ndarray) -> np.ndarray:
            log_masses = self._class_log_masses(cells)
            return log_masses[matches[at]] - logsumexp(log_masses, axis=1)

        return self._ask(table, of_labels)

    def sample(self, X: Any, random_state: Any = None) -> Any:
        """One draw from p(y | x) for each row, in the form of the training ``y``."""
        table, key = self._check(X), seed_for(self, random_state)
        random = np.random.default_rng(key)
        if self._outputs is None:
            chances = self.predict_proba(X)
            return self._answer(X, chances / random.standard_exponential(chances.shape))
        drawn = []
        for cells, owners in self._draws(table):
            counts = np.bincount(owners - owners[0])
            drawn.append(cells[counts.cumsum() - 1 - random.integers(counts)])
        with serial_blas():
            states = self._equilibrium().sample(np.vstack(drawn), derive(key, 0))
        return self._answer(X, states[:, self._output_units])

    def _recall(
        self, X: Any, cells: np.ndarray, held: np.ndarray, sweeper: Sweeper, settings: Annealing, warm: bool, seed: Any
    ) -> Any:
        inputs = np.where(cells == FREE, self._means[: cells.shape[1]] > 0.5, cells)
        states = complete(sweeper, self._padded(inputs), settings, seed_for(self, seed))
        if self._outputs is not None:
            return self._answer(X, states[:, self._output_units])
        # The class units may end all off, or several on; the one with the strongest input wins.
        nets = self._equilibrium().nets(states)[:, self._output_units]
        return self._answer(X, nets @ _codes(len(self.classes_)).T)

    def _export_state(self) -> dict[str, Any]:
        state, outputs = super()._export_state(), self._outputs and self._outputs.state()
        values = self.classes_.view(np.int64) if self.classes_.dtype.kind in "Mm" else self.classes_
        classes = {"values": values.tolist(), "dtype": self.classes_.dtype.str}
        return state | {"outputs": outputs, "classes": classes, "is_column": self._is_column}

    def _import_state(self, state: dict[str, Any]) -> Self:
        self._outputs, self._is_column = state["outputs"] and Columns.from_state(state["outputs"]), state["is_column"]
        self.classes_ = np.array(state["classes"]["values"], state["classes"]["dtype"])
        return super()._import_state(state)


def _holds_labels(column: pd.Series) -> bool:
    """A column of two numbers, or with gaps, is a table with one output."""
    return not column.hasnans and (column.dtype.kind not in "biuf" or column.nunique() > 2)


def _codes(n_classes: int) -> np.ndarray:
    """The cells of the output units for each class."""
    return np.eye(n_classes, dtype=np.int8)[:, int(n_classes == 2) :]


def _filled(chances: np.ndarray, means: np.ndarray) -> np.ndarray:
    return np.where(gaps, means.astype(np.float32), chances) if (gaps := np.isnan(chances)).any() else chances


def _joined_names(inputs: Columns, outputs: Columns | None, n_visible: int) -> list[Any] | None:
    """If only one side has names, the other's units are "input0" or "output0" and so on."""
    output_names = outputs and outputs.names
    if not (inputs.names or output_names):
        return None
    input_names = inputs.names or [f"input{number}" for number in range(len(inputs))]
    return input_names + (output_names or [f"output{number}" for number in range(n_visible - len(inputs))])
