"""What a report is about: a model, and rows whose part in its training is known or not."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import Any

import numpy as np

from boltzkit.estimators.anatomy import finds_objects, predicts, takes_pictures
from boltzkit.io.frames import take_rows
from boltzkit.io.images import is_picture
from boltzkit.io.labels import labelled_rows
from boltzkit.io.model_columns import column_names, modelled_columns
from boltzkit.report.compared import Compared
from boltzkit.report.likelihood import Likelihood
from boltzkit.report.predictions import Predictions
from boltzkit.report.variables import Variable, compared_variables

_MOST_ROWS, _MOST_SCENES = 2000, 40
N_PICTURES, N_LISTED_ROWS, _N_COMPARED_ROWS = 64, 8, 1000  # of samples
_FEWEST_CELLS = 3


class Role(Enum):
    HELD_OUT = auto()
    TRAINING = auto()
    UNKNOWN = auto()


@dataclass
class Group:
    """A random choice, in random order, from ``n_in_all`` rows."""

    label: str
    role: Role
    model: Any
    rows: Any
    n_in_all: int
    truth: Any = None  # each row's target, or each picture's annotation

    @classmethod
    def of(cls, label: str, role: Role, model: Any, rows: Any, numbers: np.ndarray, y: Any = None) -> "Group":
        """With ``y``, of the rows that have a target."""
        numbers = numbers if y is None else numbers[labelled_rows(y[numbers])]
        count = min(len(numbers), _MOST_SCENES if finds_objects(model) else _MOST_ROWS)
        chosen = np.random.default_rng(0).choice(numbers, count, replace=False)
        return cls(label, role, model, take_rows(rows, chosen), len(numbers), None if y is None else y[chosen])

    @property
    def caveat(self) -> str:
        """To follow a good result on these rows."""
        return {
            Role.TRAINING: " Rows that were trained on flatter a model.",
            Role.UNKNOWN: " The rows may have been trained on.",
        }.get(self.role, "")

    @cached_property
    def likelihood(self) -> Likelihood:
        return Likelihood.of(self.model, self.rows)

    @cached_property
    def predictions(self) -> Predictions:
        return Predictions.of(self.model, self.rows, self.truth)

    @property
    def title(self) -> str:
        return self.label[0].upper() + self.label[1:]

    @property
    def counted(self) -> str:
        count = self.rows.shape[0]
        return f"{count:,}" if count == self.n_in_all else f"{count:,} of {self.n_in_all:,}"


@dataclass
class Subject:
    """Whatever several sections need is worked out once, on first use. The group that says most comes first."""

    model: Any
    name: str
    groups: list[Group]

    @classmethod
    def after_fit(cls, model: Any, name: str, rows: Any, y: Any = None, held_out: Any = None) -> "Subject":
        """``held_out`` numbers the rows that training never saw. A model's own record fits only what it was given."""
        held_out = np.asarray(getattr(model, "held_out_rows_", ()) if held_out is None else held_out, int)
        parts = [
            ("held-out rows", Role.HELD_OUT, held_out),
            ("training rows", Role.TRAINING, np.delete(np.arange(rows.shape[0]), held_out)),
        ]
        groups = [Group.of(label, role, model, rows, numbers, y) for label, role, numbers in parts if len(numbers)]
        return cls(model, name, groups)

    @classmethod
    def from_files(cls, model: Any, name: str, files: dict[str, Any], y: Any = None) -> "Subject":
        """A model file does not say which rows it was trained on, so none of these counts as held out."""
        groups = [
            Group.of(f"rows of {file}", Role.UNKNOWN, model, rows, np.arange(rows.shape[0]), y)
            for file, rows in files.items()
        ]
        return cls(model, name, groups)

    def group(self, role: Role) -> Group | None:
        return next((group for group in self.groups if group.role is role), None)

    @property
    def history(self) -> list[dict[str, float]]:
        return getattr(self.model, "history_", [])

    @property
    def image_shape(self) -> tuple[int, ...]:
        """Empty unless rows can be shown as pictures."""
        shape = getattr(self.model, "image_shape_", ())
        return shape if is_picture(shape) else ()

    @property
    def outline(self) -> str:
        """What the model takes."""
        if self.image_shape:
            return f"Pictures of {' × '.join(map(str, self.image_shape))}"  # noqa: RUF001
        return f"{len(self.column_names):,} columns" if self.has_columns else "Picture files"

    @property
    def has_columns(self) -> bool:
        return not (takes_pictures(self.model) or finds_objects(self.model))

    @property
    def generator(self) -> Any:
        """The model or, if that predicts, the one that pretraining left in it, if any."""
        if not predicts(self.model):
            return self.model
        pretrained = getattr(self.model, "dbm_", None) or next(iter(getattr(self.model, "rbms_", ())), None)
        return pretrained if pretrained is not None and self.model.pretrain_iter != 0 else None

    @property
    def sampler_name(self) -> str:
        if self.generator is self.model:
            return "the model"
        return "the DBM that pretraining left" if hasattr(self.model, "dbm_") else "the first RBM that pretraining left"

    @property
    def column_names(self) -> list[str]:
        return column_names(self.model)

    @property
    def n_modelled(self) -> int:
        return len(modelled_columns(self.model))

    @property
    def largest_group(self) -> Group:
        return max(self.groups, key=lambda group: group.rows.shape[0])

    @cached_property
    def variables(self) -> list[Variable]:
        return compared_variables(self.model)

    @cached_property
    def samples(self) -> Any:
        """No more than the page shows or compares."""
        n_rows = _N_COMPARED_ROWS if self.groups and not predicts(self.model) else N_LISTED_ROWS
        return self.generator.sample(N_PICTURES if self.image_shape else n_rows, random_state=0)

    @cached_property
    def compared(self) -> list[Compared]:
        if not self.groups:
            return []
        reals = ((one, one.values(self.largest_group.rows)) for one in self.variables)
        return [
            Compared.of(one, real, one.values(self.samples)) for one, real in reals if real.count() >= _FEWEST_CELLS
        ]

    @cached_property
    def mixing(self) -> Any:
        return self.model.mixing() if hasattr(self.model, "mixing") else None
