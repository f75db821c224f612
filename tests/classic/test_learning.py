"""Each network learns what it should, and its attributes mean what they say."""

import numpy as np
import pytest
import scipy.special
import torch
from classic.samples import blobs, spirals
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeCV

import boltzkit as bk
from boltzkit.nets.ridge import Ridge

SPINS = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])


def test_hebbs_rule_gives_the_textbook_weights_for_and():
    model = bk.Perceptron("hebb").fit(SPINS, [-1, -1, -1, 1])
    assert (model.coef_.tolist(), model.intercept_.tolist()) == ([[2, 2]], [-2])


@pytest.mark.parametrize(("seed", "n_classes"), [(0, 2), (1, 2), (2, 4)])
def test_the_perceptron_rule_separates_what_can_be_separated(seed, n_classes):
    random = np.random.default_rng(seed)
    X = random.normal(size=(200, 6))
    levels = X @ random.normal(size=(6, n_classes)) + random.normal(size=n_classes) / 2
    is_clear = np.diff(np.sort(levels)[:, -2:])[:, 0] > 0.3
    X, y = 5 * X[is_clear] + 40, levels[is_clear].argmax(1)
    model = bk.Perceptron(random_state=0).fit(X, y)
    assert model.converged_
    assert_array_equal(model.predict(X), y)
    assert_allclose(model.decision_function(X), (X @ model.coef_.T + model.intercept_).squeeze(), atol=1e-6)


def test_a_perceptron_cannot_learn_xor_and_has_no_probabilities():
    model = bk.Perceptron(n_iter=7).fit(SPINS, [0, 1, 1, 0])
    assert (model.converged_, model.n_iter_, hasattr(model, "predict_proba")) == (False, 7, False)


def test_a_perceptron_is_steady_where_classes_overlap():
    scores = [bk.Perceptron(random_state=s).fit(*blobs(300, 0, 1.5)).score(*blobs(3000, 1, 1.5)) for s in range(5)]
    assert min(scores) > 0.84  # the best possible is 0.866


@pytest.mark.parametrize("cls", [bk.MLPClassifier, bk.RBFClassifier])
def test_spirals_are_learned_past_their_plateau(cls):
    assert cls(random_state=0).fit(*spirals(500, 0)).score(*spirals(500, 1)) > 0.97


def test_only_inputs_that_repeat_each_other_are_dropped():
    X, y = load_digits(return_X_y=True)
    noise = np.random.default_rng(0).normal(size=X.shape)
    models = [bk.MLPClassifier(n_iter=15, random_state=0).fit(table[:500], y[:500]) for table in (X, noise)]
    assert models[0].network_[0].p > 0.1 > 0.01 > models[1].network_[0].p
    assert models[0].score(X[500:], y[500:]) > 0.87


@pytest.mark.parametrize(
    ("name", "activation"), [("relu", lambda x: x.clip(0)), ("tanh", np.tanh), ("sigmoid", scipy.special.expit)]
)
def test_coefs_the_module_and_predict_agree(name, activation):
    X = 7 * blobs()[0] + 100
    model = bk.MLPRegressor((9, 4), name, dropout=0.2, n_iter=5).fit(X, 3 * X[:, :2])
    values = X
    for weights, biases in zip(model.coefs_[:-1], model.intercepts_[:-1], strict=True):
        values = activation(values @ weights + biases)
    assert_allclose(values @ model.coefs_[-1] + model.intercepts_[-1], model.predict(X))
    outputs = model.network_(model._inputs.module(torch.tensor(X)).float()).detach().numpy()
    assert_allclose(model._targets.restore(outputs), model.predict(X), rtol=1e-5)


@pytest.mark.parametrize("cls", [bk.MLPRegressor, bk.RBFRegressor])
def test_a_noisy_table_is_not_learned_by_heart(cls):
    X = np.random.default_rng(0).normal(size=(3400, 20))
    y = X[:, 0] + np.random.default_rng(1).normal(size=3400)
    assert cls(random_state=0).fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.38  # the best possible is 0.5


@pytest.mark.parametrize(
    ("cls", "n_rows"), [(bk.MLPClassifier, 900), (bk.RBFClassifier, 900), (bk.RBFClassifier, 4500)]
)
def test_probabilities_are_near_the_true_ones(cls, n_rows):
    model, X = cls(random_state=0).fit(*blobs(n_rows, 0, 2.0)), blobs(2000, 1, 2.0)[0]
    assert np.abs(model.predict_proba(X) - scipy.special.softmax(3 * X[:, :3] / 2.0**2, axis=1)).mean() < 0.05


@pytest.mark.parametrize("cls", [bk.MLPClassifier, bk.RBFClassifier])
def test_random_labels_give_no_confidence_and_a_rare_one_stays_rare(cls):
    X, y = np.random.default_rng(0).normal(size=(1200, 30)), np.arange(600) % 20 == 0
    chances = cls(random_state=0).fit(X[:600], y).predict_proba(X[600:])[:, 1]
    assert 0.02 < chances.mean() < 0.1
    assert (chances > 0.5).mean() < 0.01


def test_leave_one_out_ridge_matches_scikit_learn():
    X, y = blobs(40, spread=3)
    theirs = RidgeCV([0.1, 10.0, 100.0, 1e4]).fit(X, y)
    ours = Ridge(X, y[:, None].astype(float), theirs.alphas)
    assert (ours.penalty, ours.error / 40) == pytest.approx((theirs.alpha_, -theirs.best_score_))
    assert_allclose(ours.solve()[0][0], theirs.coef_)


def test_an_rbf_regressor_is_ridge_regression_on_gaussians_for_each_outputs_known_rows():
    X = blobs(2600)[0]
    X = (X - X.mean(0)) / X.std(0)
    y = np.c_[np.sin(X[:, 0]), np.where(np.arange(2600) % 9, np.nan, X[:, 1] * X[:, 2]), X[:, 3]]
    model = bk.RBFRegressor(15, gamma=0.2, alpha=0.5, random_state=0).fit(X, y)
    features = np.exp(-model.gamma_ * cdist(X, model.centers_, "sqeuclidean"))
    for ours, wanted in zip(model.predict(X).T, y.T, strict=True):
        known = ~np.isnan(wanted)
        assert_allclose(ours, RidgeCV([0.5]).fit(features[known], wanted[known]).predict(features), atol=1e-4)


@pytest.mark.parametrize("waves", [1, 12])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_width_follows_the_targets_detail(waves, dtype):
    X = np.random.default_rng(0).random((900, 1)).astype(dtype)
    y = np.sin(2 * np.pi * waves * X[:, 0])
    assert bk.RBFRegressor(random_state=0).fit(X[:600], y[:600]).score(X[600:], y[600:]) > 0.999


def test_an_rbf_module_and_predict_agree():
    X, y = blobs()
    model = bk.RBFClassifier(12, random_state=0).fit(X, y)
    logits = model.network_(model._inputs.module(torch.tensor(X)).float()).detach()
    assert_allclose(logits.softmax(1), model.predict_proba(X), atol=1e-4)


def test_there_is_at_most_one_centre_for_each_distinct_row():
    model = bk.RBFClassifier(50).fit(np.tile(SPINS, (30, 1)), [0, 1, 1, 0] * 30)
    assert (len(model.centers_), model.predict(SPINS).tolist()) == (4, [0, 1, 1, 0])


@pytest.mark.parametrize("seed", [1, 4])
def test_a_plateau_at_chance_is_not_taken_for_overfitting(seed):
    bits = np.random.default_rng(seed + 5).integers(2, size=(900, 10))
    y = bits[:, 0] ^ bits[:, 1]
    assert bk.DBNClassifier(random_state=seed).fit(bits[:480], y[:480]).score(bits[480:], y[480:]) > 0.95
