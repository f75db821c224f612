"""DBNs that learn from few labels."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from deep.samples import arc, clusters, interrupted, only, table
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC
from sklearn.utils import estimator_checks

import boltzkit as bk
from boltzkit.nets.dropout import Dropout

QUICK = {"hidden_layer_sizes": (16, 8), "pretrain_iter": 20, "n_iter": 15, "learning_rate": 0.03, "random_state": 0}
FILES = Path(__file__).parent / "files"


def test_unlabelled_rows_pay():
    X, y = load_digits(return_X_y=True)
    known = np.arange(len(y)) < 30
    errors = [
        np.mean(model.predict(X[~known]) != y[~known])
        for model in (
            bk.DBNClassifier(unlabeled=-1, random_state=0).fit(X, only(y, 30)),
            bk.DBNClassifier(random_state=0).fit(X[known], y[known]),
            SVC().fit(X[known], y[known]),
        )
    ]
    assert errors[0] < 0.7 * min(errors[1:])


def test_equal_labels_of_unequal_classes_do_not_split_the_large_one():
    X, y = clusters(1500)
    rows = np.r_[np.arange(9), np.flatnonzero((y == 0) | (np.arange(1500) < 150))]
    model = bk.DBNClassifier(unlabeled=-1, random_state=0).fit(X[rows], only(y[rows], 9))
    assert model.score(X[rows], y[rows]) > 0.95


@pytest.mark.parametrize(
    ("marker", "make"),
    [
        (-1, lambda y: only(y, 30)),
        (None, lambda y: only(y, 30, np.nan)),
        (None, lambda y: pd.array([*y[:30], *[None] * 270], "Int64")),
        (-1, lambda y: np.array([*np.array(list("012"))[y[:30]], *[-1] * 270])),
        ("?", lambda y: pd.Series(only(y.astype(str), 30, "?"), dtype="category")),
        (None, lambda y: [*map(str, y[:30]), *[float("nan"), None, "", " "] * 67, None, None]),
    ],
)
def test_no_kind_of_marker_is_learned_or_scored(marker, make):
    X, y = clusters()
    model = bk.DBNClassifier(unlabeled=marker, **QUICK).fit(X, make(y))
    assert_array_equal(model.classes_.astype(float), [0, 1, 2])
    assert model.score(X, make(y)) == np.mean(model.predict(X[:30]).astype(float) == y[:30]) > 0.9


def test_grid_search_over_a_pipeline_scores_labelled_rows_alone():
    X, y = clusters()
    pipeline = make_pipeline(MinMaxScaler(), bk.DBNClassifier(unlabeled=-1, **QUICK))
    search = GridSearchCV(pipeline, {"dbnclassifier__dropout": [0.0, 0.2]}, cv=2).fit(X, only(y, 30))
    assert search.best_score_ > 0.9
    assert_array_equal(search.classes_, [0, 1, 2])
    score = bk.labeled_scorer("f1_macro", unlabeled=-1)(search, X, only(y, 30))
    assert score == f1_score(y[:30], search.predict(X[:30]), average="macro")


def test_a_raw_table_with_text_labels(tmp_path):
    (frame, group), names = table(), np.array(["z", "a", "m"])
    model = bk.DBNClassifier((16, 8), random_state=0).fit(frame, only(names[group], 30, None))
    unseen, truth = table(seed=1)
    unseen.loc[0, "colour"] = "mauve"
    assert_array_equal(model.classes_[model.predict_proba(unseen).argmax(1)], model.predict(unseen))
    assert model.score(unseen, names[truth]) > 0.9
    model.save(tmp_path / "m")
    assert_array_equal(bk.load(tmp_path / "m").predict_proba(unseen), model.predict_proba(unseen))


def test_no_label_at_all_is_an_error():
    with pytest.raises(ValueError, match="No row has a target"):
        bk.DBNClassifier(unlabeled=-1).fit(np.eye(4), [-1] * 4)


@pytest.fixture(scope="module")
def process():
    X, y = arc()
    return bk.DBNRegressor((32, 16), head="gp", random_state=0).fit(X, only(y, 100, np.nan))


def test_regression_from_few_labels():
    X, y = arc()
    assert bk.DBNRegressor(unlabeled=-1, random_state=0).fit(X, only(y, 25)).score(*arc(seed=1)) > 0.97


def test_the_process_knows_its_errors(process):
    X, y = arc(seed=1)
    means, spreads = process.predict(X, return_std=True)
    assert process.score(X, y) > 0.97
    assert 0.5 < np.sqrt(np.mean(((means - y) / spreads) ** 2)) < 2
    assert_array_equal(means, process.predict(X))


def test_the_posterior_is_the_textbook_one(process):
    (X, y), unseen, network = arc(), arc(20, seed=1)[0], process.network_
    seen, new = (process._outputs(rows, "embed") for rows in (X[:100], unseen))
    length, scale, noise = (
        part.item() for part in (network.kernel.base_kernel.lengthscale, network.kernel.outputscale, network.noise)
    )

    def kernel(some, others):
        return scale * np.exp(-((some[:, None] - others) ** 2).sum(2) / 2 / length**2)

    weights = np.linalg.solve(kernel(seen, seen) + noise * np.eye(100), kernel(seen, new)).T
    means, spreads = process.predict(unseen, return_std=True)
    assert_allclose(means, y[:100].mean() + weights @ (y[:100] - y[:100].mean()), atol=0.3)
    variances = scale + noise - (weights * kernel(new, seen)).sum(1)
    assert_allclose(spreads, process._widening * y[:100].std() * np.sqrt(variances), rtol=0.02)


def test_the_process_is_saved_whole(process, tmp_path):
    X = arc(20, seed=1)[0]
    process.save(tmp_path / "m")
    for twin in (bk.load(tmp_path / "m"), pickle.loads(pickle.dumps(process))):
        assert_array_equal(twin.predict(X, return_std=True), process.predict(X, return_std=True))


def test_a_process_of_several_outputs_and_more_rows_than_anchors(monkeypatch):
    monkeypatch.setattr("boltzkit.nets.gaussian_process.MOST_ANCHORS", 40)
    X, y = arc(120)
    Y, model = np.c_[y, -1e3 * y], bk.DBNRegressor(16, head="gp", n_iter=100, random_state=0)
    means, spreads = model.fit(X, Y).predict(X, return_std=True)
    assert means.shape == spreads.shape == Y.shape
    assert model.score(X, Y) > 0.95
    assert_allclose(spreads[:, 1], 1e3 * spreads[:, 0])
    with pytest.raises(ValueError, match="finished fit with head='gp'"):
        model.set_params(head="linear").fit(X, Y).predict(X, return_std=True)
    Y[7, 0] = np.nan
    with pytest.raises(ValueError, match="row 7"):
        model.set_params(head="gp").fit(X, Y)


@pytest.mark.parametrize(("head", "stage"), [("linear", 1), ("linear", 2), ("linear", 3), ("gp", 2), ("gp", 4)])
def test_resuming_from_any_stage_ends_as_an_unbroken_fit(head, stage, tmp_path, monkeypatch):
    monkeypatch.setattr("boltzkit.nets.training._STRETCH_SECONDS", 0)
    monkeypatch.setattr("boltzkit.estimators.deep.dbn_regressor._PROCESS_STEPS", 5)
    (X, y), model = arc(100), bk.DBNRegressor(head=head, **QUICK)
    interrupted(model, stage, X, only(y, 60, np.nan), checkpoint=tmp_path / "c")
    resumed, unbroken = bk.load(tmp_path / "c").resume(X, only(y, 60, np.nan)), clone(model).fit(X, only(y, 60, np.nan))
    assert_array_equal(resumed.predict(X), unbroken.predict(X))


@estimator_checks.parametrize_with_checks(
    [cls(16, pretrain_iter=1, n_iter=12, learning_rate=0.05) for cls in (bk.DBNClassifier, bk.DBNRegressor)]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_dropout_keeps_the_mean_and_drops_independently(dtype):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        first, second = (Dropout(0.2)(torch.ones(301, 333, dtype=dtype)).float() for _ in range(2))
    assert set(first.unique().round(decimals=2).tolist()) == {0, 1.25}
    for product in (first, first * second, first[:, 1:] * first[:, :-1]):
        assert abs(product.mean() - 1) < 0.015


@pytest.mark.parametrize("name", ["dbn", "classifier", "process"])
def test_files_of_format_1_open(name):
    model, frame = bk.load(FILES / f"{name}-format-1.safetensors"), table(5, seed=1)[0]
    method = {"dbn": "score_samples", "classifier": "predict_proba", "process": "predict"}[name]
    assert_allclose(getattr(model, method)(frame), np.load(FILES / "format-1-results.npz")[name], rtol=1e-4)
