"""What deep belief networks and deep Boltzmann machines share."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from boltzkit.estimators.columns.tables import blocks
from boltzkit.estimators.columns.training_rows import check_weights
from boltzkit.estimators.common.attributes import export_attributes, import_attributes
from boltzkit.estimators.common.resumable import Checkpoint, Moment, Resumable
from boltzkit.estimators.deep.slot_inputs import SlotInputs
from boltzkit.estimators.restricted.rbm import RBM
from boltzkit.evaluation.likelihood import mean_over_greys
from boltzkit.evaluation.stratified import Stratified
from boltzkit.nets.precision import own_precision


class Layered(Resumable, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A generative model that begins as a stack of RBMs. A subclass writes the three methods that come first."""

    score_is_bound = True
    rbms_: list[RBM]
    device: Any
    _inputs: SlotInputs
    _seed: int
    _stored: ClassVar[tuple[str, ...]] = ("n_features_in_", "n_iter_", "rbms_", "_seed", "_paused")  # saved as they are

    def _fitting(self, X: Any, sample_weight: Any, paused: dict[str, Any] | None) -> Iterator[Moment]:
        raise NotImplementedError

    def _top_means(self, n_rows: int, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
        """From slots to features, both on the CPU."""
        raise NotImplementedError

    def score_samples(self, X: Any) -> np.ndarray:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit(self, X: Any, y: None = None, sample_weight: Any = None, *, checkpoint: Checkpoint = None) -> Self:
        """Train from the start. The arguments are those of ``RBM.fit``."""
        return self._run(self._fitting(X, sample_weight, None), checkpoint)

    def resume(self, X: Any, sample_weight: Any = None, *, checkpoint: Checkpoint = None) -> Self:
        """Finish an interrupted fit on the same data. Unless ``max_time`` is set, it ends as an unbroken one would."""
        return self._run(self._fitting(X, sample_weight, self._interrupted_fit()), checkpoint)

    @property
    def _widths(self) -> list[int]:
        return [self._inputs.width, *(len(rbm.components_) for rbm in self.rbms_)]

    @property
    def _n_features_out(self) -> int:
        return self._widths[-1]

    def _check_fitted(self) -> None:
        if self._paused and not self.__sklearn_is_fitted__():
            raise NotFittedError("This fit was interrupted before its last layer had begun. Call resume.")
        check_is_fitted(self)

    def _table(self, X: Any) -> Any:
        self._check_fitted()
        return self._inputs.rows(self, X).table

    def transform(self, X: Any) -> np.ndarray:
        """The top layer's means, given each row's known cells.

        A DBN fills the gaps by mean field, and passes the row up by its recognition weights. A DBM takes mean field
        over all layers.

        Returns
        -------
        ndarray of shape (n_samples, hidden_layer_sizes[-1]), float32 for float32 input and otherwise float64
        """
        table = self._table(X)
        dtype, kind = (torch.float32, np.float32) if table.dtype == np.float32 else (torch.float64, np.float64)
        top_means, widths = self._top_means(table.shape[0], dtype), self._widths
        features: np.ndarray = np.empty((table.shape[0], widths[-1]), kind)
        with torch.no_grad(), own_precision():
            for rows, block in blocks(table, max(widths)):
                features[rows] = top_means(self._inputs.slots(block, dtype, rows.start)).numpy()
        return features

    def _scores(self, table: Any, width: int, log_probabilities: Callable[[Tensor, Stratified], Tensor]) -> np.ndarray:
        """``log_probabilities`` takes float64 slots that are not grey, and makes ``width`` numbers for each row."""
        inputs, scores = self._inputs, np.empty(table.shape[0])

        @torch.no_grad()
        def of_cells(cells: np.ndarray) -> np.ndarray:
            slots = inputs.layer.expand(torch.from_numpy(cells))
            return log_probabilities(slots, Stratified.of(self._seed, cells)).cpu().numpy()

        for rows, block in blocks(table, width):
            scores[rows] = mean_over_greys(inputs.layer, inputs.cells(block, torch.float64, rows.start), of_cells)
            scores[rows] += inputs.encoding.log_volumes(block)
        return scores

    def independent_score_samples(self, X: Any) -> np.ndarray:
        """``score_samples`` for the model to beat: independent columns, fitted to the same training data."""
        self._check_fitted()
        return self.rbms_[0].independent_score_samples(X)

    def score(self, X: Any, y: None = None, sample_weight: Any = None) -> float:
        """The mean of ``score_samples``: a lower bound on the mean log-likelihood."""
        scores = self.score_samples(X)
        return float(np.average(scores, weights=check_weights(sample_weight, len(scores))))

    def _export_state(self) -> dict[str, Any]:
        if not self._paused:
            self._check_fitted()
        return export_attributes(self, self._stored) | {"inputs": self._inputs.state()}

    def _import_state(self, state: dict[str, Any]) -> Self:
        import_attributes(self, self._stored, state)
        self._inputs = SlotInputs.from_state(state["inputs"])
        return self
