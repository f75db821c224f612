"""Limited-memory BFGS that hands back each step, so that its caller can watch the clock and stop at any time."""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg.blas import daxpy, ddot

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]  # the value, and its gradient

_MOST_STEPS_KEPT, _MOST_NUMBERS_KEPT = 12, 2**25
_PATIENCE = 4
_MOST_HALVINGS, _SUFFICIENT_RISE = 12, 1e-4
_LONGEST_MOVE = 2.0  # of one parameter; a longer one can saturate a unit for good


def climb(
    objective: Objective, point: np.ndarray, precondition: Callable[[np.ndarray], np.ndarray], tolerance: float
) -> Iterator[tuple[np.ndarray, float]]:
    """Yield ever higher points and their values, until a few steps together gain less than ``tolerance``.

    Examples
    --------
    >>> steps = climb(lambda x: (-((x - 3) ** 2).sum(), 2 * (3 - x)), np.zeros(1), lambda slope: slope, 1e-9)
    >>> list(steps)[-1][0].round(6).tolist()
    [3.0]
    """
    value, slope = objective(point)
    memory: deque = deque(maxlen=int(np.clip(_MOST_NUMBERS_KEPT // len(point), 3, _MOST_STEPS_KEPT)))
    values, scale, plain = deque([value], maxlen=_PATIENCE + 1), 1.0, precondition(slope)
    while len(values) <= _PATIENCE or value - values[0] > tolerance:
        direction = _direction(memory, slope, plain, scale)
        promise = float(slope @ direction)
        if not promise > 0:
            return
        length = min(1.0, _LONGEST_MOVE / np.abs(direction).max())
        for _ in range(_MOST_HALVINGS):
            step = length * direction
            new_value, new_slope = objective(point + step)
            if new_value >= value + _SUFFICIENT_RISE * length * promise:
                break
            length /= 3
        else:
            return
        new_plain = precondition(new_slope)
        bend, plain_bend = slope - new_slope, plain - new_plain
        if (curvature := float(step @ bend)) > 1e-10 * length * promise:
            memory.append((step, bend, plain_bend, curvature))
            scale = curvature / float(bend @ plain_bend)
        else:  # the surface curves upwards, as near the saddle where hidden units start
            scale *= 2
        point, value, slope, plain = point + step, new_value, new_slope, new_plain
        values.append(value)
        yield point, value


def _direction(memory: deque, slope: np.ndarray, plain: np.ndarray, scale: float) -> np.ndarray:
    """The two-loop recursion. The preconditioner is linear, so its results are updated rather than made again."""
    slope, direction, shares = slope.copy(), plain.copy(), []
    for step, bend, plain_bend, curvature in reversed(memory):
        shares.append(ddot(step, slope) / curvature)
        slope, direction = daxpy(bend, slope, a=-shares[-1]), daxpy(plain_bend, direction, a=-shares[-1])
    direction *= scale
    for (step, bend, _, curvature), share in zip(memory, reversed(shares), strict=True):
        direction = daxpy(step, direction, a=share - ddot(bend, direction) / curvature)
    return direction
