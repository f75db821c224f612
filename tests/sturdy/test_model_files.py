"""Every class survives its file, and a file that lies is refused before it takes any memory."""

import json
from functools import reduce
from operator import getitem

import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from sturdy.zoo import CASES, answers, data_for, fitted, new

import boltzkit as bk
from boltzkit.estimators.common.model_file import _digest

REPEATABLY = settings(derandomize=True, database=None, deadline=None)


def test_every_class_is_tried():
    savable = {name for name in bk.__all__ if hasattr(getattr(bk, name), "save")}
    assert savable == {case[0] for case in CASES.values()}


@pytest.mark.parametrize("name", CASES)
@settings(REPEATABLY, max_examples=3)
@given(seed=st.integers(0, 2**32 - 1), n_rows=st.integers(6, 40))
def test_any_model_survives_a_file(tmp_path_factory, name, seed, n_rows):
    path, (X, y) = tmp_path_factory.getbasetemp() / "any.safetensors", data_for(name, seed, n_rows)
    model = new(name, seed).fit(X, y)
    model.save(path)
    bk.load(path).save(path)
    loaded = bk.load(path)
    assert type(loaded) is type(model)
    assert loaded.get_params() == model.get_params()
    assert answers(loaded, X) == answers(model, X)


@pytest.fixture(scope="module")
def contents(tmp_path_factory):
    path, found = tmp_path_factory.mktemp("models") / "model", {}
    for name in CASES:
        fitted(name).save(path)
        found[name] = path.read_bytes()
    return found


@settings(REPEATABLY, max_examples=150)
@given(name=st.sampled_from(list(CASES)), data=st.data())
def test_any_cut_or_hole_is_refused(tmp_path_factory, contents, name, data):
    path, content = tmp_path_factory.getbasetemp() / "cut.safetensors", contents[name]
    at = data.draw(st.integers(0, len(content) - 9))
    path.write_bytes(content[:at] + data.draw(st.sampled_from([b"", b"\xff" * 8 + content[at + 8 :]])))
    with pytest.raises(ValueError, match=r"cut\.safetensors .*damaged"):
        bk.load(path)


def rewritten(path, content, place, value):
    """With another value in its description, and the checksum to match."""
    path.write_bytes(content)
    with safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata()
    description, arrays = json.loads(metadata["model"]), safetensors.numpy.load(content)
    *parents, last = place.split()
    reduce(getitem, parents, description)[last] = value
    text = json.dumps(description)
    path.write_bytes(safetensors.numpy.save(arrays, metadata | {"model": text, "sha256": _digest(text, arrays)}))
    return path


@pytest.mark.parametrize(
    ("name", "place", "value", "cause"),
    [
        ("MLPClassifier", "state architecture sizes", [5, 10**12, 3], "over twice the 74 weights"),
        ("MLPRegressor", "state architecture sizes", [1] * 10**5, "over twice"),
        ("Perceptron", "state architecture sizes", [10**9, 10**9], "over twice"),
        ("RBFClassifier", "state architecture n_centers", 10**12, "over twice"),
        ("DBNClassifier", "state architecture sizes", [10**12, 5, 4], "over twice"),
        ("DBMClassifier", "state architecture n_outputs", 10**12, "over twice"),
        ("gp", "state architecture n_outputs", 10**12, "over twice"),
        ("ImageClassifier", "state architecture settings n_channels", 10**12, "over twice"),
        ("ImageClassifier", "state architecture settings depth", 152, "over twice"),
        ("RCNN", "state head sizes", [10**6, 10**6, 2], "over twice"),
        ("RCNN", "state side", 10**6, "the limit is 512"),
        ("MLPClassifier", "state architecture sizes", [5, 6, 4, 3], "size mismatch"),
        ("MLPClassifier", "state architecture sizes", [5, -1, 3], "negative"),
        ("RBM", "state", {}, "is missing"),
        ("RBM", "parameters of_tomorrow", 1, "'of_tomorrow'. It was written by version"),
        ("Hopfield", "class", "load", "does not have"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_false_description_is_refused_whatever_its_checksum(contents, tmp_path, name, place, value, cause):
    with pytest.raises(ValueError, match=rf"(?s)false\.safetensors does not describe a model.*{cause}"):
        bk.load(rewritten(tmp_path / "false.safetensors", contents[name], place, value))


def test_tensors_that_the_file_does_not_hold_are_refused(tmp_path):
    header = json.dumps({"x": {"dtype": "F32", "shape": [2**40], "data_offsets": [0, 2**42]}}).encode()
    for length in (len(header), 2**62):
        (tmp_path / "huge").write_bytes(length.to_bytes(8, "little") + header)
        with pytest.raises(ValueError, match="cut short or damaged"):
            bk.load(tmp_path / "huge")
