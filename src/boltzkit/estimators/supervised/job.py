"""One supervised fit while it lasts."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from torch import Tensor

from boltzkit.estimators.common.budget import Budget
from boltzkit.estimators.supervised.inputs import InputRows
from boltzkit.nets.examples import Examples


@dataclass
class Job:
    rows: InputRows
    targets: Tensor
    labelled: np.ndarray
    n_outputs: int
    seed: int
    budget: Budget
    identify: Callable[[], dict[str, Any]]  # the data and the settings, which a resumed fit must share
    # The estimator's attributes to be. It gets them only at a pause and at the end, so a failed fit changes nothing.
    learned: dict[str, Any]
    # What each stage needs to go on after a pause, by its name: anything that a model file can hold.
    notes: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def examples(self) -> Examples:
        return Examples(self.rows.reader(), self.targets, self.labelled)

    def seconds_left(self, share: float = 1.0) -> float | None:
        """A share of what is left of ``max_time``."""
        return self.budget.seconds_left(share)

    def state(self) -> dict[str, Any]:
        return {"identity": self.identify(), "elapsed": self.budget.elapsed, "notes": dict(self.notes)}
