"""Ctrl-C leaves a usable model, and resuming ends where an unbroken fit does."""

import inspect
import pickle
import signal
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from rbm.exact import Machine, assert_same_model, patterns, with_gaps

import boltzkit as bk

PACKAGE = str(Path(bk.__file__).parent)
# Half of this is still long enough to start from the same mixture, which ``run_unbroken`` relies on.
LONG = {"n_components": 6, "n_iter": 300, "batch_size": 50, "random_state": 0}
ROWS = np.tile(patterns(80)[0], 40)  # wide rows make the pieces of work between chances to stop short


class Unbroken(NamedTuple):
    model: bk.RBM
    n_calls: int
    midway: int


@pytest.fixture(autouse=True)
def _ctrl_c_raises():
    """A process that was started in the background ignores the signal."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler


def calls_of(work, ctrl_c_at=None):
    """The package's function calls, which are a clock that repeats. A real Ctrl-C can be sent at one of them."""
    calls = []

    def watch(frame, event, _):
        code = frame.f_code
        if event == "call" and code.co_filename.startswith(PACKAGE) and not code.co_flags & inspect.CO_GENERATOR:
            calls.append(code)
            if len(calls) == ctrl_c_at:
                signal.raise_signal(signal.SIGINT)

    previous = sys.gettrace()
    sys.settrace(watch)
    try:
        work()
    finally:
        sys.settrace(previous)
    return calls


def interrupt(work, at):
    with pytest.raises(KeyboardInterrupt):
        calls_of(work, int(at))


def run_unbroken(settings, rows):
    """The model, its number of calls, and a call in mid-training: where a fit of half the length parts from it."""
    half, whole = bk.RBM(**settings | {"n_iter": settings["n_iter"] // 2}).fit(rows), bk.RBM(**settings)
    few, many = (calls_of(partial(rbm.fit, rows)) for rbm in (half, whole))
    return Unbroken(whole, len(many), next(at for at, call in enumerate(few) if call is not many[at]))


@pytest.fixture(scope="module")
def unbroken():
    return run_unbroken(LONG, ROWS)


def assert_resumes_to(whole, rows, at, path):
    """Returns the passes that were made before Ctrl-C."""
    interrupt(lambda: bk.RBM(**whole.get_params()).fit(rows, checkpoint=path), at)
    rbm, gapped = bk.load(path), with_gaps(rows[:3], 0.9)
    n_passes = rbm.n_iter_
    assert_same_model(rbm.resume(rows), whole)
    assert (rbm.history_, rbm.n_iter_) == (whole.history_, whole.n_iter_)
    assert_array_equal(rbm.impute(gapped, expected=True), whole.impute(gapped, expected=True))
    return n_passes


@pytest.mark.parametrize(
    ("settings", "rows"),
    [
        ({}, with_gaps(ROWS)),
        ({"algorithm": "pt", "n_temperatures": 3}, ROWS),
        ({"algorithm": "cd", "learning_rate": 0.01, "centered": True}, ROWS),
        ({"algorithm": "pcd", "learning_rate": 0.01}, 0.1 + 0.8 * ROWS),
    ],
    ids=["gaps", "pt", "cd", "pcd"],
)
def test_resuming_from_a_checkpoint_ends_as_an_unbroken_fit(tmp_path, settings, rows):
    whole, _, midway = run_unbroken(LONG | settings, rows)
    assert 0 < assert_resumes_to(whole, rows, midway, tmp_path / "checkpoint") < whole.n_iter_


def test_a_fit_of_automatic_length_resumes_from_any_stage(tmp_path):
    rows, whole = ROWS[:, :12:3], bk.RBM(2, validation_fraction=0.1, random_state=0)
    n_calls = len(calls_of(partial(whole.fit(rows).fit, rows)))
    for fraction in (0.2, 0.6, 0.97):
        assert_resumes_to(whole, rows, fraction * n_calls, tmp_path / str(fraction))


@pytest.mark.parametrize("before_end", [0, 1, 3, 10, 30])
def test_ctrl_c_in_the_last_moments_loses_nothing(unbroken, before_end):
    rbm = bk.RBM(**LONG)
    interrupt(lambda: rbm.fit(ROWS), unbroken.n_calls - before_end)
    assert_same_model(rbm.resume(ROWS), unbroken.model)


@pytest.fixture
def paused(unbroken):
    rbm = bk.RBM(**LONG)
    interrupt(lambda: rbm.fit(ROWS), unbroken.midway)
    return rbm


def test_an_interrupted_model_is_usable_and_can_be_pickled(paused, unbroken):
    assert 0 < paused.n_iter_ < LONG["n_iter"]
    assert paused.score(ROWS) > -0.5 * ROWS.shape[1]
    assert paused.sample(3).shape == (3, ROWS.shape[1])
    assert_same_model(pickle.loads(pickle.dumps(paused)).resume(ROWS), unbroken.model)


def test_a_resumed_fit_can_be_interrupted_again(paused, unbroken):
    n_calls = len(calls_of(partial(pickle.loads(pickle.dumps(paused)).resume, ROWS)))
    interrupt(lambda: paused.resume(ROWS), n_calls // 2)
    assert_same_model(paused.resume(ROWS), unbroken.model)


def test_ctrl_c_stops_a_fit_that_would_never_end(unbroken):
    rbm = bk.RBM(**LONG | {"n_iter": 10**9})
    interrupt(lambda: rbm.fit(ROWS), unbroken.n_calls)
    assert 0 < rbm.n_iter_ < 100 * LONG["n_iter"]


def test_ctrl_c_in_partial_fit_leaves_a_model_that_goes_on(fitted, X):
    n_calls = len(calls_of(partial(fitted.partial_fit(X).partial_fit, X)))
    for at in np.linspace(1, n_calls, 12):
        interrupt(lambda: fitted.partial_fit(X), at)
        assert np.isfinite(Machine.of(fitted).flat()).all()
    assert fitted.partial_fit(X).score(X) > -5


def test_resuming_needs_the_same_data_and_settings(paused, unbroken):
    changed = ROWS.copy()
    changed[40, 3] = 1 - changed[40, 3]
    for rows, weights in ((changed, None), (ROWS[1:], None), (ROWS, np.arange(80))):
        with pytest.raises(ValueError, match=r"resume.*data"):
            paused.resume(rows, weights)
    with pytest.raises(ValueError, match=r"resume.*batch_size"):
        paused.set_params(batch_size=51).resume(ROWS)
    assert_same_model(paused.set_params(batch_size=50).resume(ROWS), unbroken.model)


def test_only_an_interrupted_fit_can_be_resumed(paused):
    for rbm in (bk.RBM(), paused.resume(ROWS)):
        with pytest.raises(ValueError, match="no interrupted fit"):
            rbm.resume(ROWS)


def test_a_checkpoint_that_cannot_be_written_is_refused_before_training(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        bk.RBM(2, n_iter=1).fit(ROWS, checkpoint=tmp_path / "absent" / "checkpoint")
