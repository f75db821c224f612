"""Model files, interrupted fits, and repeatability."""

import itertools
import pickle
import signal
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import pytest
from machines.exact import XOR, draw_rows, parity, random_machine, random_patterns
from numpy.testing import assert_allclose, assert_array_equal
from rbm.exact import with_gaps

import boltzkit as bk
from boltzkit.learning.graph_fit import GraphFit

FILES = Path(__file__).parent / "files"
ROWS = with_gaps(draw_rows(random_machine(6, 0, scale=2.0), 200), 0.05)


def test_format_1_files_still_open():
    bm = bk.load(FILES / "machine-format-1.safetensors")
    frame = pd.DataFrame(2 * XOR - 1, columns=list("abc"))
    assert_allclose(np.exp(bm.score_samples(frame)), [0.1, 0.2, 0.3, 0.4], atol=0.01)
    assert list(bm.sample(2)) == list("abc")
    associator = bk.load(FILES / "associator-format-1.safetensors")
    assert associator.predict(parity(2)[0]).tolist() == ["same", "differ", "differ", "same"]
    assert bk.load(FILES / "hopfield-format-1.safetensors").recall([[0, 1, 1, 0, 0, 0]]).tolist() == [
        [1, 1, 1, 0, 0, 0]
    ]


@pytest.mark.parametrize(
    ("model", "y", "methods"),
    [
        (bk.BoltzmannMachine(edges={(0, 6), (6, 1), (2, 3)}), None, ["score_samples", "transform", "impute", "recall"]),
        (bk.BoltzmannMachine(25, n_iter=5), None, ["transform", "impute"]),
        (bk.BoltzmannAssociator(1), np.array(["x", "y", "z", "x"] * 50, object), ["predict", "predict_proba"]),
        (bk.BoltzmannAssociator(1), 2 * random_patterns(200, 2) - 1, ["predict", "sample", "recall"]),
        (bk.BoltzmannAssociator(0), np.array(["2020", "2021"] * 100, "M8[D]"), ["predict"]),
        (bk.Hopfield(), None, ["recall", "impute"]),
    ],
)
def test_saved_and_pickled_models_answer_the_same(model, y, methods, tmp_path):
    model.set_params(random_state=0).fit(ROWS, y).save(tmp_path / "model")
    for copy, method in itertools.product([bk.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))], methods):
        assert_array_equal(getattr(copy, method)(ROWS[:6]), getattr(model, method)(ROWS[:6]), strict=True)


def interrupt(work, at, monkeypatch):
    """Send Ctrl-C after so many steps of the fit. Returns how many there were."""
    run, steps = GraphFit.run, []

    def counted(fit):
        for step in run(fit):
            steps.append(step)
            if len(steps) == at:
                signal.default_int_handler(signal.SIGINT, None)
            yield step

    with monkeypatch.context() as patch:
        patch.setattr(GraphFit, "run", counted)
        if at is None:
            work()
        else:
            with pytest.raises(KeyboardInterrupt):
                work()
    return len(steps)


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (bk.BoltzmannMachine(2, random_state=0), (ROWS,)),
        (bk.BoltzmannMachine(random_state=0), (XOR,)),
        (bk.BoltzmannMachine(2, algorithm="persistent", n_iter=40, n_chains=64, random_state=0), (ROWS,)),
        (bk.BoltzmannAssociator(2, algorithm="annealing", n_iter=20, random_state=0), (ROWS[:, :4], ROWS[:, 4:])),
    ],
)
def test_resuming_ends_in_the_same_model(model, data, tmp_path, monkeypatch):
    n_steps, path = interrupt(lambda: model.fit(*data), None, monkeypatch), tmp_path / "checkpoint"
    for at in (1, n_steps // 2, n_steps - 3):
        interrupt(lambda: type(model)(**model.get_params()).fit(*data, checkpoint=path), at, monkeypatch)
        paused = bk.load(path)
        assert np.isfinite(paused.score(*data))
        assert_array_equal(paused.resume(*data).couplings_, model.couplings_)
        assert paused.n_iter_ == model.n_iter_


def test_resuming_refuses_other_data_or_settings(monkeypatch):
    bm = bk.BoltzmannMachine(2, random_state=0)
    interrupt(lambda: bm.fit(ROWS), 5, monkeypatch)
    with pytest.raises(ValueError, match="was given: data"):
        bm.resume(ROWS[1:])
    with pytest.raises(ValueError, match="was given: n_components"):
        bm.set_params(n_components=3).resume(ROWS)


def test_a_long_fit_leaves_checkpoints_on_its_way(tmp_path, monkeypatch):
    monkeypatch.setattr("boltzkit.estimators.common.resumable.CHECKPOINT_SECONDS", -1)
    bm = bk.BoltzmannMachine(0, algorithm="persistent", n_iter=4, weight_decay=0.1, random_state=0)
    bm.fit(ROWS, checkpoint=tmp_path / "checkpoint")
    assert_array_equal(bk.load(tmp_path / "checkpoint").resume(ROWS).couplings_, bm.couplings_)


def test_the_thread_count_changes_nothing(monkeypatch):
    rows, results = random_patterns(5000, 60), []
    for n_threads in (1, 2):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", n_threads)
        bm = bk.BoltzmannMachine(2, n_iter=5, random_state=0).fit(rows)
        results.append((bm.couplings_, bm.sample(100)))
    for first, second in zip(*results, strict=True):
        assert_array_equal(first, second)
