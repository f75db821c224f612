"""What classifiers and regressors answer. Rows without a target never enter a score."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.special
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score

from boltzkit.estimators.columns.training_rows import check_weights
from boltzkit.estimators.supervised.targets import Classes, Quantities, as_array, known_labels, known_numbers


class Chooser(ClassifierMixin):
    """Answers with the class whose output is largest."""

    _targets_class = Classes
    _targets: Classes
    _outputs: Callable[..., np.ndarray]

    @property
    def classes_(self) -> np.ndarray:
        return self._targets.labels

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest of ``classes_`` for each row."""
        best = self._outputs(X).argmax(1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the rows that have a label."""
        predicted = self.predict(X)
        rows, labels = known_labels(as_array(y, len(predicted)), getattr(self, "unlabeled", None))
        weights = check_weights(sample_weight, len(predicted))
        return float(accuracy_score(labels, predicted[rows], sample_weight=None if weights is None else weights[rows]))


class Classifier(Chooser):
    """Its outputs are logits."""

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, in the order of ``classes_``."""
        return scipy.special.softmax(self._outputs(X), axis=1)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of ``predict_proba``."""
        return scipy.special.log_softmax(self._outputs(X), axis=1)


class Regressor(RegressorMixin):
    _targets_class = Quantities
    _targets: Quantities
    _outputs: Callable[..., np.ndarray]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def predict(self, X: Any) -> np.ndarray:
        """In the units and shape of the training targets."""
        outputs = self._outputs(X)
        return self._targets.restore(outputs)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² on the targets that are known, averaged over the outputs."""
        predicted = self.predict(X)
        numbers = known_numbers(as_array(y, len(predicted)), getattr(self, "unlabeled", None))[1]
        weights, scores = check_weights(sample_weight, len(predicted)), []
        for truth, guesses in zip(numbers.T, predicted.reshape(len(numbers), -1).T, strict=True):
            if (known := ~np.isnan(truth)).any():
                shares = None if weights is None else weights[known]
                scores.append(r2_score(truth[known], guesses[known], sample_weight=shares))
        return float(np.mean(scores))
