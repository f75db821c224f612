"""A column's real and sampled values on one axis."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from boltzkit.report.parts import axis_label, natural_order
from boltzkit.report.variables import Variable

_MOST_LEVELS = 10


@dataclass(frozen=True)
class Compared:
    """``real`` and ``drawn`` say where on the axis each value lies, with NaN for a gap.

    Labels, and numbers with few values, lie at the positions of their ``ticks``. Without ticks, it is a number line.
    """

    variable: Variable
    real: np.ndarray
    drawn: np.ndarray
    ticks: list[str]

    @classmethod
    def of(cls, variable: Variable, real: pd.Series, drawn: pd.Series) -> "Compared":
        codes, values = pd.factorize(np.concatenate([real, drawn]))
        if len(values) > _MOST_LEVELS and not variable.is_label:
            return cls(variable, real.to_numpy(float), drawn.to_numpy(float), [])
        if has_rest := len(values) > _MOST_LEVELS:
            counts = np.bincount(codes[: len(real)] + 1, minlength=len(values) + 1)[1:]
            shown = np.argsort(-counts, kind="stable")[: _MOST_LEVELS - 1].tolist()
        else:
            keys = list(map(natural_order, values) if variable.is_label else values)
            shown = sorted(range(len(values)), key=keys.__getitem__)
        places = np.append(np.full(len(values), len(shown)), np.nan)  # the code of a gap is -1
        places[shown] = range(len(shown))
        ticks = [axis_label(variable.show(value), 18) for value in values[shown]] + ["(all others)"] * has_rest
        return cls(variable, places[codes[: len(real)]], places[codes[len(real) :]], ticks)

    @property
    def sides(self) -> tuple[np.ndarray, np.ndarray]:
        return self.real, self.drawn
