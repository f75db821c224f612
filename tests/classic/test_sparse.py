"""The short ways through sparse matrices give what their dense copies give."""

from dataclasses import astuple

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import boltzkit as bk
from boltzkit.estimators.columns.encoding import Summary
from boltzkit.estimators.supervised.standardised import Standardised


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
    dense = model.fit(X.toarray(), y).coef_, model.intercept_, model.n_iter_
    monkeypatch.setattr(Standardised, "encode", None)
    for ours, wanted in zip((model.fit(X, y).coef_, model.intercept_, model.n_iter_), dense, strict=True):
        assert_allclose(ours, wanted, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("oddity", ["none", "offset", "far", "gap", "repeats"])
def test_an_mlp_predicts_the_same_from_stored_cells(oddity, dtype, monkeypatch):
    random = np.random.default_rng(0)
    X = (random.poisson(2, (50, 30)) * (random.random((50, 30)) < 0.2)).astype(dtype)
    X[:, 0] += 10**5 * (oddity == "offset")
    model = bk.MLPRegressor((5,), n_iter=3, column_types={3: "ignore"}, random_state=0).fit(X, X[:, 1])
    X[20, 1] = {"far": 10**9, "gap": 0 if dtype == np.int64 else np.nan}.get(oddity, 1)
    stored = scipy.sparse.csr_array(X)
    if oddity == "repeats":
        stored = scipy.sparse.csr_array((stored.data.repeat(2), stored.indices.repeat(2), 2 * stored.indptr), X.shape)
    monkeypatch.setattr("boltzkit.estimators.supervised.standardised._SPARSE_FIELDS", 64)
    for _ in range(2):
        assert_allclose(model.predict(stored), model.predict(stored.toarray()), rtol=1e-5, atol=1e-5)
        model.network_[1].weight.detach().mul_(2)


def test_an_infinite_stored_cell_is_named():
    X = np.eye(40)
    model = bk.Perceptron().fit(X, np.arange(40) % 2)
    X[33, 7] = np.inf
    with pytest.raises(ValueError, match="infinity at row 33, column 7"):
        model.predict(scipy.sparse.csr_array(X))
