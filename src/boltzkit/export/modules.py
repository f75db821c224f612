"""A whole model as one torch module: from a table of numbers, or from pixels, to its answers."""

import math
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from boltzkit.estimators.anatomy import encoding_of, inputs_of, region_side, takes_pictures, targets_of
from boltzkit.estimators.deep.fitted_dbn import FittedDBN
from boltzkit.estimators.deep.slot_inputs import SlotInputs
from boltzkit.estimators.restricted.fitted_rbm import FittedRBM
from boltzkit.estimators.supervised.standardised import Standardised
from boltzkit.estimators.supervised.targets import Quantities
from boltzkit.export.cells import cells_module, outgrows_float32
from boltzkit.export.slots import TracedLayer
from boltzkit.io.model_columns import column_types
from boltzkit.units.layer import HIDDEN_UNITS

_MILLS_TERMS, _MILLS_START = 24, 2.0


class Whole(nn.Module):
    """``front`` takes the user's values, in float64 if float32 cannot tell them apart. All after it is float32."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.front, needs_doubles = _front(model)
        self.dtype = torch.float64 if needs_doubles else torch.float32
        self.front.to(self.dtype)
        self.shape = model.input_shape_ if takes_pictures(model) else (len(column_types(model)),)
        self.body = _body(model)
        self.head, self.output_names = _head(model)
        self.eval().requires_grad_(False)

    def forward(self, values: Tensor) -> tuple[Tensor, ...]:
        return self.head(self.body(self.front(values).float()))


class RegionScorer(nn.Module):
    """R-CNN from warped RGB regions of 0 to 255 on. The first probability is that of the background."""

    dtype, output_names = torch.float32, ("probabilities", "corrections")

    def __init__(self, detector: Any) -> None:
        super().__init__()
        self.shape = 3, region_side(detector), region_side(detector)
        self.trunk, self.head = deepcopy(detector.backbone_), deepcopy(detector.head_)
        self.mean, self.std = (255 * torch.tensor(part).view(3, 1, 1) for part in (self.trunk.mean, self.trunk.std))
        self.grid = math.isqrt(self.head.sizes[0] // self.trunk.feature_maps(torch.zeros(1, *self.shape)).shape[1])
        self.eval().requires_grad_(False)

    def forward(self, regions: Tensor) -> tuple[Tensor, ...]:
        maps = nn.functional.adaptive_avg_pool2d(self.trunk.feature_maps((regions - self.mean) / self.std), self.grid)
        logits, corrections = self.head(maps.permute(0, 2, 3, 1).flatten(1))
        return logits.softmax(1), corrections


def _front(model: Any) -> tuple[nn.Module, bool]:
    if (encoding := encoding_of(model)) is not None:
        cells = cells_module(encoding)
        return cells, cells.needs_doubles
    if not isinstance(inputs := inputs_of(model), Standardised):
        return nn.Identity(), False
    module = deepcopy(inputs.module)
    labels = torch.stack([module.label_columns, module.labels], 1)
    have_merged = len(labels) and len(labels.float().unique(dim=0)) < len(labels)
    return module, bool(have_merged) or outgrows_float32(module.centres.numpy(), module.gains.numpy())


def _body(model: Any) -> nn.Module:
    if isinstance(model, FittedRBM):
        return _HiddenMeans(model)
    network = deepcopy(model.network_).to(memory_format=torch.contiguous_format)
    if isinstance(model, FittedDBN):
        return _TopMeans(network)
    return (
        nn.Sequential(_FilledSlots(inputs), network) if isinstance(inputs := inputs_of(model), SlotInputs) else network
    )


def _head(model: Any) -> tuple[nn.Module, list[str]]:
    if (targets := targets_of(model)) is None:
        return _Outputs(), ["features"]
    if isinstance(targets, Quantities):
        return _InUnits(targets), ["prediction"]
    has_probabilities = hasattr(model, "predict_proba")
    return _Choice(has_probabilities), ["label", "probabilities" if has_probabilities else "scores"]


class _FilledSlots(nn.Module):
    """The rest of ``SlotInputs.encode``."""

    means: Tensor
    weighted: Tensor

    def __init__(self, inputs: SlotInputs) -> None:
        super().__init__()
        self.layer = TracedLayer(inputs.layer)
        self.register_buffer("means", torch.tensor(inputs.means).float())
        self.register_buffer("weighted", torch.tensor(~inputs.layer.is_square).float())

    def forward(self, cells: Tensor) -> Tensor:
        slots = self.layer.expand(cells)
        return torch.where(slots.isnan(), self.means, slots) * self.weighted


class _HiddenMeans(nn.Module):
    """``RBM.transform``. That samples a row's gaps, so here such a row gives NaN."""

    weights: Tensor
    biases: Tensor

    def __init__(self, rbm: FittedRBM) -> None:
        super().__init__()
        self.layer, self.units = TracedLayer(encoding_of(rbm).layer), rbm.hidden_units
        self.register_buffer("weights", torch.tensor(np.array(rbm.components_, np.float32)))
        self.register_buffer("biases", torch.tensor(np.array(rbm.intercept_hidden_, np.float32)))

    def forward(self, cells: Tensor) -> Tensor:
        fields = nn.functional.linear(self.layer.expand(cells), self.weights, self.biases)
        means = _rectified_mean(fields) if self.units == "relu" else HIDDEN_UNITS[self.units].mean(fields[..., None])
        means = means.flatten(1) * 2 - 1 if self.units == "spin" else means.flatten(1)
        return torch.where(cells.sum(1, keepdim=True).isnan(), torch.nan, means)


def _rectified_mean(fields: Tensor) -> Tensor:
    """Without erfcx, which ONNX lacks. Well below zero erf loses its digits, and a continued fraction takes over."""
    near, far = fields.clamp(min=-_MILLS_START), (-fields).clamp(min=_MILLS_START)
    direct = near + (2 / np.pi) ** 0.5 * (-near.square() / 2).exp() / (1 + (near / 2**0.5).erf())
    fraction = 1 / far
    for term in range(_MILLS_TERMS, 0, -1):
        fraction = term / (far + fraction)
    return torch.where(fields > -_MILLS_START, direct, fraction)


class _TopMeans(nn.Module):
    """``DBN.transform``."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        network.visible = TracedLayer(network.visible)
        self.network = network

    def forward(self, cells: Tensor) -> Tensor:
        return self.network(self.network.fill(self.network.visible.expand(cells)))


class _Outputs(nn.Module):
    def forward(self, outputs: Tensor) -> tuple[Tensor, ...]:
        return (outputs,)


class _Choice(nn.Module):
    """The class's number, and the probabilities or else the outputs as they are."""

    def __init__(self, has_probabilities: bool) -> None:
        super().__init__()
        self.has_probabilities = has_probabilities

    def forward(self, outputs: Tensor) -> tuple[Tensor, ...]:
        return outputs.argmax(1), outputs.softmax(1) if self.has_probabilities else outputs


class _InUnits(nn.Module):
    """``Quantities.restore``."""

    means: Tensor
    spreads: Tensor

    def __init__(self, targets: Quantities) -> None:
        super().__init__()
        gains = 1 / np.where(targets.spreads > 0, targets.spreads, np.inf)
        dtype = torch.float64 if outgrows_float32(targets.means, gains) else torch.float32
        self.register_buffer("means", torch.tensor(targets.means, dtype=dtype))
        self.register_buffer("spreads", torch.tensor(targets.spreads, dtype=dtype))
        self.is_flat = targets.is_flat

    def forward(self, outputs: Tensor) -> tuple[Tensor, ...]:
        values = outputs * self.spreads + self.means
        return (values.squeeze(1) if self.is_flat else values,)
