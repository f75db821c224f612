"""Fitted attributes, by name. scikit-learn's ``feature_names_in_``, which only some fits have, always goes along."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from boltzkit.learning.interrupts import uninterrupted


def replace_attributes(model: Any, names: Iterable[str], learned: dict[str, Any]) -> None:
    """Nothing of an earlier fit stays, and Ctrl-C cannot leave a mixture of the two."""
    with uninterrupted():
        for name in (*names, "feature_names_in_"):
            vars(model).pop(name, None)
        vars(model).update(learned)


def export_attributes(model: Any, names: Iterable[str]) -> dict[str, Any]:
    """Those that the model has, for its file."""
    state = {name.lstrip("_"): getattr(model, name) for name in names if hasattr(model, name)}
    return state | {"feature_names": list(model.feature_names_in_) if hasattr(model, "feature_names_in_") else None}


def import_attributes(model: Any, names: Iterable[str], state: dict[str, Any]) -> None:
    vars(model).update({name: state[name.lstrip("_")] for name in names if name.lstrip("_") in state})
    if state["feature_names"] is not None:
        model.feature_names_in_ = np.array(state["feature_names"], object)
