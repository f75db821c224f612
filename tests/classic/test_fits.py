"""Model files, interrupted fits, time limits and repeatability."""

import itertools
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch
from classic.samples import CLASSIFIERS, REGRESSORS, answers, blobs, orders
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_classifier

import boltzkit as bk
from boltzkit.estimators.common import budget, resumable
from boltzkit.nets import training

ALL = CLASSIFIERS + REGRESSORS
FILES = Path(__file__).parent / "files"


def watch_moments(monkeypatch, ctrl_c_at=None):
    """The stages that fits go through. A real Ctrl-C can be sent at one of them."""
    stages = []

    def show(stage, _):
        stages.append(stage)
        if len(stages) == ctrl_c_at:
            previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
            try:
                signal.raise_signal(signal.SIGINT)
            finally:
                signal.signal(signal.SIGINT, previous)

    monkeypatch.setattr(resumable, "progress_bar", contextmanager(lambda _: (yield show)))
    return stages


@pytest.fixture
def ticks(monkeypatch):
    """A clock that goes on by 0.01 seconds whenever it is read."""
    clock = itertools.count(0, 0.01)
    for module in (budget, training):
        monkeypatch.setattr(module, "working_time", lambda: next(clock))
    return clock


@pytest.mark.usefixtures("ticks")
@pytest.mark.parametrize(
    ("model", "n_rows"),
    [
        (bk.MLPClassifier(dropout=0.1), 120),
        (bk.MLPRegressor(), 120),
        (bk.Perceptron(), 120),
        (bk.Perceptron("hebb"), 9000),
        (bk.RBFClassifier(10), 2100),
        (bk.RBFRegressor(10), 2100),
    ],
)
def test_a_resumed_fit_ends_as_an_unbroken_one(model, n_rows, tmp_path, monkeypatch):
    (X, y), stages = blobs(n_rows, spread=3), watch_moments(monkeypatch)
    wanted = answers(clone(model.set_params(random_state=0)).fit(X, y), X)
    for at in (len(stages) // 2, len(stages) - 1):
        watch_moments(monkeypatch, at)
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y, checkpoint=tmp_path / "model")
        with pytest.raises(ValueError, match="the data is not"):
            model.resume(X + np.eye(*X.shape), y)
        for paused in (bk.load(tmp_path / "model"), model):
            assert_array_equal(answers(paused.resume(X, y), X), wanted)


@pytest.mark.parametrize("cls", ALL)
def test_saved_and_pickled_models_answer_the_same(cls, tmp_path):
    frame, y = orders(80)
    model = cls().fit(frame, np.where(y > 2, "high", "low") if is_classifier(cls()) else y)
    model.save(tmp_path / "model")
    for copy in (bk.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(answers(copy, frame), answers(model, frame))
        assert_array_equal(copy.predict(frame), model.predict(frame))


@pytest.mark.parametrize("cls", ALL)
def test_format_1_files_still_open(cls):
    model, (frame, y) = bk.load(FILES / f"{cls.__name__}-format-1.safetensors"), orders(seed=1)
    assert type(model) is cls
    assert model.score(frame, np.where(y > 2, "high", "low") if is_classifier(model) else y) > 0.9


def test_threads_get_the_same_models_and_leave_the_global_generators_alone(tmp_path):
    X, y = blobs()
    models = [bk.MLPClassifier(dropout=0.3, n_iter=30), bk.RBFClassifier(), bk.Perceptron()] * 2

    def fit(model):
        return answers(clone(model).set_params(random_state=0).fit(X, y), X)

    before = torch.get_rng_state()
    wanted = list(map(fit, models))
    with ThreadPoolExecutor(3) as pool:
        assert_array_equal(list(pool.map(fit, models)), wanted)
    clone(models[0]).fit(X, y).save(tmp_path / "model")
    bk.load(tmp_path / "model")
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("model", [bk.MLPClassifier(n_iter=10**6), bk.Perceptron(n_iter=10**6), bk.RBFClassifier(20)])
def test_max_time_ends_a_fit_with_a_usable_model(model, ticks):
    model.set_params(max_time=1.0, random_state=0).fit(*blobs(2500, spread=1.0))
    assert 0.9 < next(ticks) < 1.2
    assert model.score(*blobs(300, 1, 1.0)) > 0.9


@pytest.mark.parametrize("rate", [1e3, 1e20])
def test_divergence_is_an_error_that_keeps_the_earlier_model(rate):
    X, y = blobs()
    model = bk.MLPRegressor(n_iter=20, random_state=0).fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match="diverged"):
        model.set_params(learning_rate=rate).fit(X, y)
    assert_array_equal(model.predict(X), before)


def test_explicit_settings_are_obeyed():
    model = bk.MLPClassifier((7,), learning_rate=0.01, batch_size=10, n_iter=3, weight_decay=0).fit(*blobs())
    assert [model.recipe_[name] for name in ("n_steps", "learning_rate", "weight_decay")] == [36, 0.01, 0]
    assert ([weights.shape for weights in model.coefs_], model.n_iter_) == ([(5, 7), (7, 3)], 3)


@pytest.mark.parametrize("model", [bk.MLPClassifier(n_iter=3), bk.RBFClassifier(10), bk.Perceptron()])
def test_a_fit_on_a_gpu(model, plain_gpu):
    assert model.set_params(device=plain_gpu, random_state=0).fit(*blobs(2100)).score(*blobs(seed=1)) > 0.98


@pytest.mark.parametrize("cls", [bk.Perceptron, bk.RBFClassifier])
def test_the_bar_is_full_when_a_fit_ends_early(cls, capsys):
    cls(verbose=1).fit(*blobs())
    assert "100%" in capsys.readouterr().err
