"""The inner parts of any fitted model, for the layers above. It imports nothing heavy, so the command line may."""

from typing import Any


def inputs_of(model: Any) -> Any:
    """How a network reads its data, or None for a model that is no network."""
    return getattr(model, "_inputs", None)


def targets_of(model: Any) -> Any:
    """A supervised model's ``Classes`` or ``Quantities``, and otherwise None."""
    return getattr(model, "_targets", None)


def schema_of(model: Any) -> Any:
    """None unless the model takes tables."""
    return getattr(inputs_of(model), "schema", None) or getattr(model, "_schema", None)


def encoding_of(model: Any) -> Any:
    """From numbers to the cells of visible units, for an RBM or a model made of RBMs, and otherwise None."""
    return getattr(inputs_of(model), "encoding", None) or getattr(model, "_encoding", None)


def shares_work(model: Any) -> bool:
    """Whether the processes of torchrun fit it together."""
    return hasattr(model, "_shares_work") and model._shares_work()


def is_paused(model: Any) -> bool:
    """Whether it holds an interrupted fit."""
    return getattr(model, "_paused", None) is not None


def is_supervised(model: Any) -> bool:
    """Whether it is a classifier or a regressor, fitted or not."""
    return hasattr(model, "_targets_class")


def takes_pictures(model: Any) -> bool:
    """Whether it classifies pictures, and not rows."""
    return hasattr(type(model), "input_shape_")


def finds_objects(model: Any) -> bool:
    return hasattr(model, "n_proposals")


def predicts(model: Any) -> bool:
    return is_supervised(model) or finds_objects(model)


def edge_couplings(machine: Any) -> Any:
    """The entries of a graph's ``couplings_`` at its ``edges_``."""
    return machine._coefficients()[0]


def region_side(detector: Any) -> int:
    """Of the warped regions that it was fitted on."""
    return detector._side
