"""What deep belief networks and deep Boltzmann machines share."""

import zlib
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from boltzkit.estimators.columns.training_rows import check_weights
from boltzkit.estimators.common.attributes import export_attributes, import_attributes
from boltzkit.estimators.common.resumable import Checkpoint, Moment, Resumable
from boltzkit.estimators.deep.slot_inputs import SlotInputs
from boltzkit.estimators.restricted.rbm import RBM
from boltzkit.kernels.reference.noise import uniforms
from boltzkit.kernels.streams import derive

N_DRAWS = 16  # of each row's hidden states, for the bound


class Layered(Resumable, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A generative model that begins as a stack of RBMs. A subclass writes ``_fitting`` and ``score_samples``."""

    score_is_bound = True
    rbms_: list[RBM]
    device: Any
    _inputs: SlotInputs
    _seed: int
    _stored: ClassVar[tuple[str, ...]] = ("n_features_in_", "n_iter_", "rbms_", "_seed", "_paused")  # saved as they are

    def _fitting(self, X: Any, sample_weight: Any, paused: dict[str, Any] | None) -> Iterator[Moment]:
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

    def _uniforms(self, cells: np.ndarray, widths: Sequence[int], device: torch.device) -> Iterator[Tensor]:
        """For each unit one number in each stratum, shifted by a hash of the row: rows' errors average out."""
        plain = np.nan_to_num(cells, nan=-1).astype(np.float32, order="C") + 0.0
        streams = torch.tensor([zlib.crc32(row) for row in plain]).to(device)
        for level, width in enumerate(widths):
            strata = uniforms(derive(self._seed, 4, level), torch.arange(N_DRAWS, device=device), width).argsort(0)
            yield (uniforms(derive(self._seed, 5, level), streams, width) + strata[:, None] / N_DRAWS).frac()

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
