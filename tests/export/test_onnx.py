"""Exported graphs give the library's answers under ONNX Runtime, from the user's own values."""

import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
from sklearn.exceptions import NotFittedError

import boltzkit as bk
from boltzkit.estimators.anatomy import encoding_of
from boltzkit.export.cells import Lookup
from boltzkit.export.modules import Whole

DTYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64}
COMMON = {
    *("Add", "Sub", "Mul", "Div", "Pow", "Neg", "Abs", "Min", "Max", "Clip", "Exp", "Log", "Sqrt", "Reciprocal", "Erf"),
    *("Gemm", "MatMul", "Conv", "MaxPool", "AveragePool", "Pad", "Relu", "Sigmoid", "Tanh", "Softmax", "LogSoftmax"),
    *(
        "ArgMax",
        "ReduceSum",
        "ReduceMean",
        "ReduceLogSumExp",
        "Equal",
        "Greater",
        "Less",
        "And",
        "IsNaN",
        "IsInf",
        "Where",
    ),
    *("Cast", "Concat", "Gather", "Reshape", "Shape", "Slice", "Squeeze", "Unsqueeze", "Transpose", "Identity"),
    "LabelEncoder",
}


def table(n_rows, seed, gaps=0.1):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "name": [f"row {number}" for number in range(n_rows)],
            "size": random.lognormal(0, 1, n_rows),
            "label": random.choice(["007", "=1+1", "é"], n_rows),  # as an output is named
            "doors": random.choice([2, 4, 5.5], n_rows),
            "debt": np.where(random.random(n_rows) < 0.6, 0, random.exponential(100, n_rows).round(1)),
            "grade": pd.Categorical(random.choice(["low", "mid", "top"], n_rows), ["low", "mid", "top"], ordered=True),
            "code": pd.Categorical(random.choice([3, 17, 40], n_rows)),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 2000, n_rows), "D"),
            "flag": random.integers(0, 2, n_rows).astype(float),
        }
    )
    return frame.mask(random.random(frame.shape) < gaps)


TRAIN, NEW = table(200, 0), table(60, 1)
NEW.loc[:3, "label"], NEW.loc[4:6, "size"], NEW.loc[7:9, "doors"] = "unseen", [-3, 0, 900], [1, 3, 70]
CLASSES = np.where(TRAIN["size"] > 1, "007", np.where(TRAIN.flag > 0, "=1+1", "b"))
RANDOM = np.random.default_rng(2)
MATRIX = RANDOM.normal(size=(80, 4)) * [1, 10, 100, 0] + [0, 50, -300, 7]
PIXELS = RANDOM.integers(0, 256, (40, 64)).astype(np.uint8)


def column_values(column, kind):
    if kind == "tensor(string)":
        return column.astype(object).fillna("").to_numpy()
    if column.dtype.kind == "M":
        column = (column - pd.Timestamp(0)).dt.total_seconds()
    return column.astype(float).to_numpy(DTYPES[kind])


def run(path, X):
    session = onnxruntime.InferenceSession(path)
    inputs = {one.name: one.type for one in session.get_inputs()}
    if "X" in inputs:
        return session.run(None, {"X": np.asarray(X, DTYPES[inputs["X"]])})
    return session.run(None, {name: column_values(X[name.rstrip("_")], kind) for name, kind in inputs.items()})


@pytest.fixture
def exported(tmp_path):
    def export_and_run(model, X):
        bk.export_onnx(model, path := tmp_path / "model.onnx")
        onnx.checker.check_model(graph := onnx.load(path), full_check=True)
        assert {node.op_type for node in graph.graph.node} <= COMMON
        assert b"site-packages" not in path.read_bytes()
        outputs = run(path, X)
        np.testing.assert_allclose(run(path, X[:1])[-1], outputs[-1][:1], rtol=1e-4, atol=1e-5)
        return outputs

    return export_and_run


pytestmark = pytest.mark.filterwarnings("ignore::boltzkit.estimators.columns.schema.IgnoredColumnsWarning")


@pytest.mark.parametrize(
    "make",
    [
        lambda: bk.MLPClassifier(8, n_iter=20),
        lambda: bk.DBNClassifier((8, 6), pretrain_iter=5, n_iter=20),
    ],
)
def test_classifiers_of_a_table_with_text_dates_and_gaps(make, exported, tmp_path):
    train, new = (rows.rename(columns={"debt": "columns/1", "flag": "classes/best"}) for rows in (TRAIN, NEW))
    model = make().set_params(random_state=0).fit(train, CLASSES)  # those are names that the graph has itself
    labels, probabilities = exported(model, new)
    np.testing.assert_allclose(probabilities, model.predict_proba(new), atol=1e-4)
    assert labels.tolist() == model.predict(new).tolist()
    facts = {entry.key: entry.value for entry in onnx.load(tmp_path / "model.onnx").metadata_props}
    assert json.loads(facts["classes"]) == ["007", "=1+1", "b"]


def test_the_perceptron_gives_scores(exported):
    model = bk.Perceptron(random_state=0).fit(MATRIX, np.digitize(MATRIX[:, 0], [-0.5, 0.5]) * 10 - 5)
    labels, scores = exported(model, MATRIX)
    np.testing.assert_allclose(scores, model.decision_function(MATRIX), atol=1e-3)
    np.testing.assert_array_equal(labels, model.predict(MATRIX))


def test_a_regressor_answers_in_the_targets_units(exported):
    model = bk.RBFRegressor(10, random_state=0).fit(MATRIX, MATRIX[:, :2] * [1000, 1] + 5)
    (predicted,) = exported(model, MATRIX)
    assert predicted.dtype == np.float32
    np.testing.assert_allclose(predicted / [1000, 10], model.predict(MATRIX) / [1000, 10], atol=1e-3)


def test_values_that_float32_cannot_tell_apart_get_doubles(exported):
    X = MATRIX + 1e9
    model = bk.MLPRegressor(8, n_iter=30, random_state=0).fit(X, X[:, 0])
    np.testing.assert_allclose(exported(model, X)[0] - 1e9, model.predict(X) - 1e9, atol=1e-4)


def test_an_rbm_s_features_match_and_are_nan_where_it_would_sample(exported):
    model = bk.RBM(6, n_iter=20, random_state=0).fit(TRAIN)
    (features,) = exported(model, NEW)
    is_whole = (NEW.drop(columns="name").notna().all(axis=1) & (NEW.label != "unseen")).to_numpy()
    np.testing.assert_allclose(features[is_whole], model.transform(NEW[is_whole]), atol=1e-4)
    assert np.isnan(features[~is_whole]).all()


def test_a_dbn_fills_gaps_as_the_library_does(exported):
    model = bk.DBN((8, 5), n_iter=20, up_down_iter=2, random_state=0).fit(TRAIN)
    np.testing.assert_allclose(exported(model, NEW)[0], model.transform(NEW), atol=1e-4)


@pytest.mark.parametrize("units", ["bernoulli", "spin", "gaussian", "relu"])
def test_every_type_of_hidden_unit(units):
    model = bk.RBM(30, hidden_units=units, n_iter=1, random_state=0).fit(PIXELS)
    model.intercept_hidden_ = np.linspace(-12, 6, 30, dtype=np.float32)
    np.testing.assert_allclose(Whole(model)(torch.tensor(PIXELS).float())[0], model.transform(PIXELS), atol=2e-5)


@pytest.mark.parametrize("seed", range(3))
def test_the_tables_are_the_encodings_at_any_value(seed):
    random = np.random.default_rng(seed)
    columns = random.normal(size=(2500 if seed else 100, 7)) * 10.0 ** random.integers(-3, 4, 7)
    columns[:, 2], columns[:, 3] = np.abs(columns[:, 2]), np.maximum(columns[:, 3], 0)
    columns[:, 4:] = (columns[:, 4:] / columns[:, 4:].std(0) * [0.2, 3, 20]).round() / 10
    kinds = dict(enumerate(["continuous", "gaussian", "relu", "ordinal", "categorical", "categorical", "ordinal"]))
    encoding = encoding_of(bk.RBM(1, n_iter=0, column_types=kinds).fit(columns))
    values = np.vstack([columns, columns * 1.07, columns * 30, np.full(7, np.nan)])
    cells = Lookup(encoding)(torch.tensor(values))
    np.testing.assert_allclose(cells, encoding.encode(values, np.float64), atol=1e-4, rtol=5e-4)


@pytest.mark.parametrize("network", ["lenet5", "multicolumn2", "resnet8"])
def test_image_networks_take_raw_pixels(network, exported):
    pictures = np.zeros((12, 1, 28, 28), np.uint8)
    pictures[:, 0, 8:20, 8:20] = RANDOM.integers(0, 256, (12, 12, 12))
    model = bk.ImageClassifier(network, n_iter=2, augmentation={"mirror": network == "lenet5"}, random_state=0)
    model.fit(pictures, np.arange(12) % 3)
    np.testing.assert_allclose(exported(model, pictures)[1], model.predict_proba(pictures), atol=1e-4)


def test_what_has_no_graph_is_refused_and_leaves_no_file(tmp_path):
    with pytest.raises(ValueError, match="no feed-forward network"):
        bk.export_onnx(bk.Hopfield().fit(PIXELS > 128), tmp_path / "model.onnx")
    with pytest.raises(NotFittedError):
        bk.export_onnx(bk.MLPClassifier(), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
