"""Boltzmann machines for Python."""

from importlib import import_module
from typing import Any

__version__ = "0.3.0"

# Imported on first use, so that ``boltzkit --help`` does not wait for torch.
_HOMES = {
    "Annealer": "estimators.graphs.annealer",
    "BoltzmannAssociator": "estimators.graphs.associator",
    "BoltzmannMachine": "estimators.graphs.boltzmann_machine",
    "DBM": "estimators.deep.dbm",
    "DBMClassifier": "estimators.deep.dbm_classifier",
    "DBN": "estimators.deep.dbn",
    "DBNClassifier": "estimators.deep.dbn_supervised",
    "DBNRegressor": "estimators.deep.dbn_regressor",
    "Hopfield": "estimators.graphs.hopfield",
    "ImageClassifier": "estimators.vision.image_classifier",
    "MLPClassifier": "estimators.supervised.mlp",
    "MLPRegressor": "estimators.supervised.mlp",
    "Perceptron": "estimators.supervised.perceptron",
    "RBFClassifier": "estimators.supervised.rbf",
    "RBFRegressor": "estimators.supervised.rbf",
    "RBM": "estimators.restricted.rbm",
    "RBMImputer": "estimators.restricted.imputer",
    "RCNN": "estimators.vision.rcnn",
    "export_onnx": "export.files",
    "labeled_scorer": "estimators.supervised.scorer",
    "load": "estimators.common.model_file",
}
_MODULES = ("nets", "team")
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"boltzkit.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'boltzkit' has no attribute {name!r}")
    return getattr(import_module(f"boltzkit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_HOMES, *_MODULES])
