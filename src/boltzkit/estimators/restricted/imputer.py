"""The RBM as the imputer in a Pipeline."""

from typing import Any

from sklearn.base import OneToOneFeatureMixin

from boltzkit.estimators.restricted.rbm import RBM


class RBMImputer(RBM):
    """An ``RBM`` whose ``transform`` is ``impute``. It has the same parameters.

    Examples
    --------
    >>> import numpy as np, boltzkit as bk
    >>> X = np.repeat([[1, 1, 0], [0, 0, 1]], 20, axis=0)
    >>> bk.RBMImputer(random_state=0).fit(X).transform([[1, np.nan, 0]])
    array([[1., 1., 0.]])
    """

    def transform(self, X: Any) -> Any:
        """``X`` with its gaps filled."""
        return self.impute(X)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """The names of the input's columns."""
        return OneToOneFeatureMixin.get_feature_names_out(self, input_features)
