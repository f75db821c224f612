"""The short ways through sparse matrices give what their dense copies give."""

from dataclasses import astuple

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import boltzkit as bk
from boltzkit.estimators.columns.encoding import Summary


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8, bool])
@pytest.mark.parametrize("seed", range(3))
def test_a_summary_of_stored_cells_is_that_of_all_cells(seed, dtype):
    random = np.random.default_rng(seed)
    X = random.choice([-2, 0, 0, 1, 1.5, 3], (4, 300)).astype(dtype)
    stored = scipy.sparse.csr_array(X)
    stored.data[::7] = 0
    for ours, dense in zip(
        *(astuple(Summary.of(table, None, None)) for table in (stored, stored.toarray())), strict=True
    ):
        assert_array_equal(ours, dense)


@pytest.mark.parametrize(("rule", "n_classes"), [("perceptron", 2), ("perceptron", 5), ("hebb", 3)])
@pytest.mark.parametrize("column_types", [None, {3: "ignore"}])
def test_a_perceptron_learns_the_same_from_stored_cells(rule, n_classes, column_types, monkeypatch):
    random = np.random.default_rng(0)
    X = scipy.sparse.csr_array(random.poisson(2, (700, 60)) * (random.random((700, 60)) < 0.1).astype(float))
    y = (X @ random.normal(size=(60, n_classes)) + random.normal(size=(700, n_classes))).argmax(1)
    model = bk.Perceptron(rule, n_iter=8, column_types=column_types, random_state=0)
    dense = model.fit(X, y).coef_, model.intercept_, model.n_iter_
    monkeypatch.setattr(
        "boltzkit.estimators.supervised.inputs._BLOCK_CELLS", 1000
    )  # so that this counts as a large matrix
    monkeypatch.setattr("boltzkit.estimators.supervised.perceptron.correct_mistakes", None)
    for ours, wanted in zip((model.fit(X, y).coef_, model.intercept_, model.n_iter_), dense, strict=True):
        assert_allclose(ours, wanted, rtol=1e-5, atol=1e-5)
