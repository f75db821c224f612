"""A table as networks of RBMs read it: the slots of the first RBM's visible layer."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from boltzkit.estimators.columns.encoding import Encoding
from boltzkit.estimators.columns.mixed_encoding import MixedEncoding, encoding_from_state
from boltzkit.estimators.columns.schema import Schema
from boltzkit.estimators.columns.tables import blocks
from boltzkit.estimators.columns.training_rows import TrainingRows
from boltzkit.estimators.restricted.rbm import RBM
from boltzkit.estimators.supervised.inputs import TableInputs, TableRows

SLOT_CONSTRAINTS = {name: RBM._parameter_constraints[name] for name in ("visible_units", "column_types")}


class SlotInputs(TableInputs):
    """``encode`` gives a gap its slot's mean, and leaves squares at zero: they have no weights in an RBM."""

    def __init__(self, schema: Schema, encoding: Encoding | MixedEncoding, means: np.ndarray) -> None:
        self.schema, self.encoding, self.means = schema, encoding, means
        self.layer, self.width = encoding.layer, encoding.layer.n_slots

    @classmethod
    def learn(
        cls, probe: Any, X: Any, visible_units: str, column_types: Mapping[Any, str] | None, sample_weight: Any = None
    ) -> tuple[Self, "SlotRows"]:
        template = RBM(visible_units=visible_units, column_types=column_types)
        training, learned = template._read(X, sample_weight, reset=True)
        probe.n_features_in_ = learned["n_features_in_"]
        if learned["feature_names_in_"] is not None:
            probe.feature_names_in_ = learned["feature_names_in_"]
        inputs = cls(learned["_schema"], learned["_fitted_encoding"], training.means)
        return inputs, SlotRows(inputs, template, training, learned)

    def check(self, table: Any) -> None:
        for rows, block in blocks(table):
            self.encoding.check(block, rows.start, self.schema.names)

    def cells(self, block: np.ndarray, dtype: torch.dtype, first_row: int = 0) -> np.ndarray:
        block = self.encoding.check(block, first_row, self.schema.names)
        return self.encoding.encode(block, np.float32 if dtype == torch.float32 else np.float64)

    def slots(self, block: np.ndarray, dtype: torch.dtype, first_row: int = 0) -> Tensor:
        """With NaN for gaps."""
        cells = torch.from_numpy(self.cells(block, dtype, first_row))
        return cells if self.layer.is_binary else self.layer.expand(cells)

    def encode(self, block: np.ndarray, dtype: torch.dtype) -> Tensor:
        slots = self.slots(block, dtype).numpy()
        if np.isnan(slots.max()):
            slots = np.where(np.isnan(slots), self.means.astype(slots.dtype), slots)
        return torch.from_numpy(slots * ~self.layer.is_square if self.layer.is_square.any() else slots)

    def state(self) -> dict[str, Any]:
        return {"schema": self.schema.state(), "encoding": self.encoding.state(), "means": self.means}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(Schema.from_state(state["schema"]), encoding_from_state(state["encoding"]), state["means"])


class SlotRows(TableRows):
    """Training data, together with what the first RBM has read of it."""

    def __init__(self, inputs: SlotInputs, template: RBM, training: TrainingRows, learned: dict[str, Any]) -> None:
        super().__init__(training._table, inputs)
        self.inputs, self.template, self.training, self.learned = inputs, template, training, learned
