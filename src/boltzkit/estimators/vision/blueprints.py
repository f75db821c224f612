"""From the name or module that a user gives to a network that fits the data, and how it is best trained."""

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor, nn

from boltzkit.estimators.vision.picture_rows import LARGE_SIDE
from boltzkit.nets import AlexNet, LeNet5, MultiColumn, ResNet
from boltzkit.nets.resnet import IMAGENET_BLOCKS
from boltzkit.nets.weights import undrawn

OWN = "own"
_LONGEST_SIDE = 4096
FAMILIES: dict[str, Any] = {"lenet5": LeNet5, "alexnet": AlexNet, "multicolumn": MultiColumn, "resnet": ResNet}


class Habits(NamedTuple):
    sides: tuple[int, int]  # the range that pictures are resized into
    learning_rate: float
    weight_decay: float
    batch_size: int  # on much data
    n_passes: int
    fewest_steps: int


_HABITS = {
    "lenet5": Habits((28, 32), 0.01, 0.05, 256, 14, 400),
    "multicolumn": Habits((28, 29), 0.01, 0.05, 256, 16, 400),
    "alexnet": Habits((224, 224), 0.0002, 0.05, 64, 30, 100),
    "narrow": Habits((16, 64), 0.013, 0.08, 128, 30, 200),
    "wide": Habits((64, 224), 0.002, 0.1, 64, 30, 100),
    "pretrained": Habits((128, 224), 0.0001, 0.05, 32, 8, 40),
    OWN: Habits((1, 224), 0.002, 0.05, 64, 20, 200),
}


@dataclass(frozen=True)
class Blueprint:
    family: str
    settings: dict[str, Any] = field(default_factory=dict)  # its constructor's
    first_weights: dict[str, Tensor] = field(default_factory=dict)
    scaling: tuple[Sequence[float], Sequence[float]] | None = None  # the mean and std that pretrained weights expect

    @property
    def is_pretrained(self) -> bool:
        return self.scaling is not None

    @property
    def habits(self) -> Habits:
        if self.family != "resnet":
            return _HABITS[self.family]
        is_wide = self.settings["depth"] in IMAGENET_BLOCKS
        return _HABITS["pretrained" if self.is_pretrained else "wide" if is_wide else "narrow"]

    def input_shape(self, typical: tuple[int, int, int], size: Any) -> tuple[int, int, int]:
        n_channels, height, width = typical
        (least, most), side = self.habits.sides, math.sqrt(height * width)
        is_fixed = self.family not in ("resnet", OWN)
        if not isinstance(size, str):
            sides = size if isinstance(size, tuple | list) else (size, size)
            if len(sides) != 2 or not all(side in range(1, _LONGEST_SIDE + 1) for side in sides):
                raise ValueError(f"image_size is one side or (height, width), up to {_LONGEST_SIDE:,}, not {size!r}.")
            height, width = map(int, sides)
            if is_fixed and not least <= min(height, width) <= max(height, width) <= most:
                raise ValueError(f"{self.family} takes sides from {least} to {most}. Leave image_size at 'auto'.")
        elif is_fixed:
            height = width = least if max(height, width) <= least else most
        elif self.family != OWN or side >= LARGE_SIDE:
            zoom = min(max(side, least), most) / side
            height, width = max(round(height * zoom), 1), max(round(width * zoom), 1)
        return self.settings.get("n_channels", n_channels), height, width

    def for_data(self, n_classes: int, n_channels: int, is_drawn: bool) -> "Blueprint":
        if self.family == OWN:
            return self
        settings = self.settings | {"n_classes": n_classes, "n_channels": n_channels}
        if self.family == "multicolumn" and not is_drawn:
            settings.setdefault("widths", [None])  # without a plain background, there is no ink to measure
        return replace(self, settings=settings)

    def normalisation(self, pictures: Tensor) -> dict[str, list[float]]:
        """The mean and std, in the units of this sample."""
        if self.scaling is None:
            mean = pictures.mean((0, 2, 3), keepdim=True)
            return {"mean": mean.flatten().tolist(), "std": [float((pictures - mean).std(correction=0)) or 1.0]}
        black = min(float(pictures.min()), 0.0)
        span = float(pictures.max()) - black or 1.0
        return {"mean": [black + span * x for x in self.scaling[0]], "std": [span * x for x in self.scaling[1]]}

    def start(self, body: nn.Module) -> None:
        """Give it the first weights, but for an output layer of another size."""
        shapes = {name: values.shape for name, values in body.state_dict().items()}
        fitting = {name: values for name, values in self.first_weights.items() if values.shape == shapes[name]}
        body.load_state_dict(fitting, strict=False)


def blueprint_of(network: Any) -> Blueprint:
    if isinstance(network, nn.Module):
        return _of_module(network)
    name = re.sub(r"[-_ ]", "", network.lower()) if isinstance(network, str) else ""
    if name in ("lenet5", "alexnet"):
        return Blueprint(name)
    if match := re.fullmatch(r"multicolumn(\d*)", name):
        return Blueprint("multicolumn", {"n_columns": int(match[1] or 5), "activation": "relu"})  # learns sooner
    if match := re.fullmatch(r"resnet(\d+)", name):
        return Blueprint("resnet", {"depth": int(match[1])})
    if network is not None and ("/" in os.fspath(network) or Path(network).is_dir()):
        return _of_module(ResNet.from_pretrained(network))
    raise ValueError(
        "network must be 'lenet5', 'alexnet', 'multicolumn', a ResNet such as 'resnet20' or 'resnet18', pretrained "
        f"weights such as 'timm/resnet18.a1_in1k' or their folder, or a torch module, not {network!r}."
    )


def _of_module(module: Any) -> Blueprint:
    """One of ours can be rebuilt from its settings, unless its layers were changed."""
    for family, cls in FAMILIES.items():
        if type(module) is cls:
            with undrawn():
                is_unchanged = repr(cls(**module.settings)) == repr(module)
            if is_unchanged and all(values.requires_grad for values in module.parameters()):
                scaling = (module.mean, module.std) if hasattr(module, "mean") else None
                return Blueprint(family, module.settings, module.state_dict(), scaling)
    return Blueprint(OWN)
