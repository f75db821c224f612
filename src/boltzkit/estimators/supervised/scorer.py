"""scikit-learn's named scores, for data with unlabelled rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.utils import _safe_indexing, indexable

from boltzkit.estimators.supervised.targets import as_array, is_unknown, known_labels


@dataclass(frozen=True)
class _LabeledScorer:
    scorer: Any
    unlabeled: Any

    def __call__(self, estimator: Any, X: Any, y: Any) -> float:
        values, marker = as_array(y, len(y)), _marker_of(estimator) if self.unlabeled is None else self.unlabeled
        if values.ndim == 1:
            rows, known = known_labels(values, marker)
        else:
            rows = np.flatnonzero(~is_unknown(values, marker).any(1))
            known = values[rows]
        return self.scorer(estimator, _safe_indexing(indexable(X)[0], rows), known)


def _marker_of(estimator: Any) -> Any:
    """Its ``unlabeled``, also inside a pipeline or a search."""
    settings = estimator.get_params()
    return next((settings[name] for name in settings if name.rpartition("__")[2] == "unlabeled"), None)


def labeled_scorer(scoring: Any, unlabeled: Any = None) -> _LabeledScorer:
    """A ``scoring`` for GridSearchCV and ``cross_val_score`` that leaves out the rows without a target.

    An estimator's own ``score`` does so already. A named score such as ``"f1_macro"`` would not. ``unlabeled`` is
    by default the estimator's.
    """
    return _LabeledScorer(get_scorer(scoring), unlabeled)
