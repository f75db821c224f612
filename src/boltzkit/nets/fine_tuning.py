"""From the user's settings and the data's size to the loss and the plan that fine-tune a pretrained network."""

import math
from dataclasses import dataclass

from boltzkit import team
from boltzkit.nets.consistency import LabelsAlone, SteadyClasses, SteadyNumbers, class_shares, neighbour_distance
from boltzkit.nets.examples import Examples
from boltzkit.nets.losses import Loss
from boltzkit.nets.plan import Plan

_BATCH_SIZE, _FEWEST_STEPS = 128, 400
_VERY_FEW_LABELS = 30
_FEWEST_LABELS_TO_WATCH = 300  # beside unlabelled rows, which hold overfitting back


@dataclass(frozen=True)
class Wishes:
    """What the user fixed. None leaves the choice to ``choose_lesson``."""

    n_iter: int | None
    learning_rate: float | None
    batch_size: int | None
    weight_decay: float | None
    consistency: float | None


def _or(wish: float | None, automatic: float) -> float:
    return automatic if wish is None else wish


def choose_lesson(examples: Examples, width: int, wishes: Wishes) -> tuple[Loss, Plan]:
    """The fewer the labels, the nearer the network stays to its start, and the further its predictions must hold."""
    are_numbers, n_labelled = examples.targets.is_floating_point(), len(examples.labelled)
    weight, scarcity = _or(wishes.consistency, 5.0 if are_numbers else 1.0), min(_VERY_FEW_LABELS / n_labelled, 1)
    uses_unlabelled = weight > 0 and n_labelled < len(examples)
    n_rows = len(examples) if uses_unlabelled else n_labelled
    batch_size = min(wishes.batch_size or _BATCH_SIZE, n_rows)
    n_steps = max(math.sqrt(n_rows * min(max(width, 36), 600)), _FEWEST_STEPS)
    plan = Plan(
        n_steps=math.ceil(n_steps if wishes.n_iter is None else wishes.n_iter * n_rows / batch_size),
        batch_size=max(batch_size // 2, 1) if n_labelled < n_rows / 2 else batch_size,
        learning_rate=wishes.learning_rate or 1e-4 * min(max(n_labelled, _VERY_FEW_LABELS), 100),
        weight_decay=_or(wishes.weight_decay, max(scarcity, 0.1) if are_numbers else 0.03),
        watches=wishes.n_iter is None and (not uses_unlabelled or n_labelled >= _FEWEST_LABELS_TO_WATCH),
    )
    if weight == 0:
        return LabelsAlone(), plan
    n_drawn, distance = math.ceil(batch_size / team.current().size) * uses_unlabelled, neighbour_distance(examples)
    if are_numbers:
        return SteadyNumbers(examples, n_drawn, weight, (0.15 + 0.3 * scarcity) * distance), plan
    return SteadyClasses(examples, n_drawn, weight, (0.2 + 0.15 * scarcity) * distance, class_shares(examples)), plan
