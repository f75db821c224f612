"""Fits and predictions in the torch modes and the precisions of a user's own program."""

from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import numpy as np
import pytest
import scipy.sparse
import torch
from classic.samples import answers, blobs
from numpy.testing import assert_allclose
from sklearn.base import clone
from threadpoolctl import threadpool_info, threadpool_limits

import boltzkit as bk

X, Y = blobs(30)
PICTURES = np.random.default_rng(0).integers(256, size=(30, 12, 12), dtype=np.uint8)
CASES = [
    (bk.MLPClassifier(n_iter=3, random_state=0), X),
    (bk.RBFRegressor(random_state=0), X),
    (bk.DBNClassifier(4, n_iter=2, pretrain_iter=1, random_state=0), X),
    (bk.ImageClassifier("lenet5", n_iter=1, random_state=0), PICTURES),
]


@pytest.mark.parametrize(("model", "rows"), CASES)
def test_inference_mode_changes_nothing(model, rows, tmp_path):
    with torch.inference_mode():
        clone(model).fit(rows, Y).save(tmp_path / "model")
        found = answers(bk.load(tmp_path / "model"), rows)
    assert_allclose(found, answers(clone(model).fit(rows, Y), rows))


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        *CASES,
        (bk.RBFClassifier(5, random_state=0), X),
        (bk.DBMClassifier((4, 3), n_iter=2, pretrain_iter=1, random_state=0), X),
        (bk.MLPClassifier(mixed_precision=True, n_iter=5, random_state=0), X),
    ],
)
def test_a_callers_autocast_changes_nothing(model, rows):
    rows = rows.astype(np.float32)
    with torch.autocast("cpu", torch.bfloat16):
        found = answers(clone(model).fit(rows, Y), rows)
        assert torch.is_autocast_enabled("cpu")
    assert_allclose(found, answers(clone(model).fit(rows, Y), rows))


@pytest.mark.parametrize(("model", "rows"), CASES[:3])
def test_the_default_dtype_may_be_float64(model, rows):
    torch.set_default_dtype(torch.float64)
    try:
        found = answers(clone(model).fit(rows, Y), rows)
    finally:
        torch.set_default_dtype(torch.float32)
    assert np.isfinite(found).all()


def test_training_in_bfloat16_sees_its_new_weights_inside_another_autocast():
    model = bk.MLPClassifier(mixed_precision=True, n_iter=20, random_state=0)
    with torch.autocast("cpu", enabled=False):
        inside = clone(model).fit(X, Y)
    assert inside.history_[-1]["loss"] < inside.history_[0]["loss"] / 2
    assert_allclose(answers(inside, X), answers(model.fit(X, Y), X))


def test_fits_in_threads_leave_the_number_of_blas_threads_as_it_was():
    with threadpool_limits(3, "blas"), ThreadPoolExecutor(4) as pool:
        before = threadpool_info()
        list(pool.map(lambda case: clone(case[0]).fit(X, Y), CASES[:2] * 4))
        assert threadpool_info() == before


def test_float32_copies_of_the_rows_fall_in_the_same_levels():
    rows = np.random.default_rng(0).normal(size=(200, 3))
    model = bk.RBM(4, n_iter=5, column_types=dict.fromkeys(range(3), "ordinal"), random_state=0).fit(rows)
    assert_allclose(model.transform(rows.astype(np.float32)), model.transform(rows), atol=1e-5)


@pytest.mark.parametrize(("model", "rows"), CASES[:3])
def test_blocks_shared_among_threads_keep_their_order_and_name_a_bad_cell(model, rows, monkeypatch):
    model, rows = clone(model).fit(rows, Y), np.tile(rows, (20, 1))
    wanted = answers(model, rows)
    monkeypatch.setattr("boltzkit.estimators.supervised.inputs._BLOCK_CELLS", 2000)
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 2)
    assert_allclose(answers(model, rows), wanted, atol=1e-9)
    rows[400, 1] = np.inf
    with pytest.raises(ValueError, match="infinity at row 400, column 1"):
        model.predict(rows)


@pytest.mark.parametrize("form", [np.float32, np.float64, scipy.sparse.csr_array])
@pytest.mark.parametrize("model", [*(model for model, _ in CASES[:3]), bk.MLPClassifier((600, 240), n_iter=1)])
def test_predictions_follow_edits_that_torch_does_not_count(model, form):
    model = clone(model).fit(X, Y)
    before = answers(model, form(X))
    largest = max(model.network_.parameters(), key=torch.numel)
    largest.data[:, 2] += 1
    assert not np.array_equal(answers(model, form(X)), before)
    assert_allclose(answers(model, form(X)), answers(deepcopy(model), form(X)))


@pytest.mark.parametrize("form", [np.float32, np.float64, scipy.sparse.csr_array])
@pytest.mark.parametrize("model", [CASES[0][0], CASES[2][0]])
def test_predictions_follow_new_layers_and_hooks(model, form):
    model = clone(model).fit(X, Y)
    layers, rows = getattr(model.network_, "features", model.network_), form(X)
    before, inputs = answers(model, rows), model._inputs.rows(model, X).read(slice(None))
    with layers[2].register_forward_hook(lambda layer, inputs, outputs: 0 * outputs):
        assert_allclose(answers(model, rows), model.network_(inputs).detach().softmax(1), atol=1e-5)
    assert_allclose(answers(model, rows), before)
    layers[3] = torch.nn.GELU()
    assert_allclose(answers(model, rows), model.network_(inputs).detach().softmax(1), atol=1e-5)
