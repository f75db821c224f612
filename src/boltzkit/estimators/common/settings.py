"""The settings that estimators share: what each may be, and how it is read."""

from numbers import Integral, Real
from typing import Any

import numpy as np
import torch
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions

AUTO = StrOptions({"auto"})
BASIC_CONSTRAINTS: dict[str, list[Any]] = {
    "random_state": ["random_state"],
    "device": [str, torch.device],
    "verbose": ["verbose"],
}
COMMON_CONSTRAINTS: dict[str, list[Any]] = BASIC_CONSTRAINTS | {
    "max_time": [Interval(Real, 0, None, closed="neither"), None]
}
LOOP_CONSTRAINTS: dict[str, list[Any]] = COMMON_CONSTRAINTS | {
    "learning_rate": [Interval(Real, 0, None, closed="neither"), AUTO],
    "batch_size": [Interval(Integral, 1, None, closed="left"), AUTO],
    "n_iter": [Interval(Integral, 0, None, closed="left"), AUTO],
    "weight_decay": [Interval(Real, 0, None, closed="left"), AUTO],
}


def chosen(setting: Any, automatic: Any) -> Any:
    """A setting as a plain Python value, unless it is "auto"."""
    return automatic if isinstance(setting, str) and setting == "auto" else np.asarray(setting).tolist()


def draw_seed(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**63, dtype=np.int64))


def seed_for(estimator: Any, random_state: Any) -> int:
    """From a method's own ``random_state``, or else from the estimator's."""
    return draw_seed(estimator.random_state if random_state is None else random_state)
