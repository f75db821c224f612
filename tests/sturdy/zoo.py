"""A tiny fit of every public class, and what each answers."""

import hashlib
from functools import cache
from unittest.mock import patch

import dimod
import numpy as np
import pandas as pd
from detection.samples import QUICK, scenes, tiny_backbone

import boltzkit as bk
from boltzkit.nets.resnet import ResNet

_STACK = {"hidden_layer_sizes": (5, 4), "n_iter": 2}
_TUNED = _STACK | {"pretrain_iter": 2}
# By name: the class, its settings, and its kind of input and of target.
CASES = {
    "RBM": ("RBM", {"n_components": 5, "n_iter": 2}, "table", None),
    "RBMImputer": ("RBMImputer", {"n_components": 5, "n_iter": 2}, "table", None),
    "BoltzmannMachine": ("BoltzmannMachine", {"n_components": 1, "n_iter": 3}, "bits", None),
    "BoltzmannAssociator": ("BoltzmannAssociator", {"n_components": 1, "n_iter": 3}, "bits", "labels"),
    "Hopfield": ("Hopfield", {}, "bits", None),
    "DBN": ("DBN", _STACK | {"up_down_iter": 1}, "table", None),
    "DBM": ("DBM", _TUNED, "table", None),
    "DBNClassifier": ("DBNClassifier", _TUNED, "table", "labels"),
    "DBMClassifier": ("DBMClassifier", _TUNED, "table", "labels"),
    "DBNRegressor": ("DBNRegressor", _TUNED, "table", "numbers"),
    "gp": ("DBNRegressor", _TUNED | {"head": "gp"}, "table", "numbers"),
    "Perceptron": ("Perceptron", {"n_iter": 2}, "table", "labels"),
    "MLPClassifier": ("MLPClassifier", _STACK | {"dropout": 0.1}, "table", "labels"),
    "MLPRegressor": ("MLPRegressor", _STACK, "table", "numbers"),
    "RBFClassifier": ("RBFClassifier", {"n_centers": 4}, "table", "labels"),
    "RBFRegressor": ("RBFRegressor", {"n_centers": 4}, "table", "numbers"),
    "ImageClassifier": ("ImageClassifier", {"network": "resnet8", "n_iter": 1}, "pictures", "labels"),
    "RCNN": ("RCNN", QUICK | {"n_iter": 1}, "scenes", None),
}
_QUESTIONS = ("predict", "predict_proba", "transform", "score_samples", "impute", "recall")


def data_for(name, seed=0, n_rows=24):
    _, _, kind, target = CASES[name]
    if kind == "scenes":
        return scenes([seed, seed + 1])
    random = np.random.default_rng(seed)
    group = np.arange(n_rows) % 3
    if kind == "table":
        size = np.where(np.arange(n_rows) == 1, np.nan, random.normal(group))
        colour = random.permutation(np.array(["red", "grün", "=1+1"])[group])
        X = pd.DataFrame({"size": size, "colour": colour, "is odd": random.permutation(group == 1)})
    else:
        X = random.integers(2, size=(n_rows, 5)) if kind == "bits" else random.random((n_rows, 8, 8), np.float32)
    return X, {"labels": np.array(["b", "a", "c"])[group], "numbers": random.normal(group), None: None}[target]


def new(name, seed=0):
    class_name, settings, _, _ = CASES[name]
    return getattr(bk, class_name)(**settings | {"random_state": seed})


def stand_ins():
    """No download, and a short run of the Gaussian process."""
    return patch.object(ResNet, "from_pretrained", tiny_backbone), patch(
        "boltzkit.estimators.deep.dbn_regressor._PROCESS_STEPS", 3
    )


@cache
def fitted(name):
    return new(name).fit(*data_for(name))


def answers(model, X):
    """A digest of the answer to each question that the model takes."""
    found = {question: getattr(model, question)(X[:6]) for question in _QUESTIONS if hasattr(model, question)}
    if hasattr(model, "sample") and not hasattr(model, "predict"):
        found["sample"] = model.sample(3, random_state=0)
    return {question: _digest(answer) for question, answer in found.items()}


def _digest(answer):
    if isinstance(answer, list):
        answer = [[np.asarray(part).tolist() for part in found.values()] for found in answer]
    else:
        answer = np.asarray(answer).tolist()
    return hashlib.sha256(repr(answer).encode()).hexdigest()


def fit_and_answer(name):
    if name == "Annealer":
        problem = dimod.generators.ran_r(1, 40, seed=0)
        return _digest(bk.Annealer().sample(problem, num_reads=64, num_sweeps=100, seed=0).record.sample)
    X, y = data_for(name)
    return answers(new(name).fit(X, y), X)
