"""Residual networks. The layers have the names that published weights use."""

import os
from typing import Self

import torch
from torch import Tensor, nn

from boltzkit.nets.pretrained import read_pretrained
from boltzkit.nets.weights import undrawn

# By depth: the blocks of each stage.
IMAGENET_BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}
_DEEPEST = 1202


def _convolution(n_inputs: int, n_outputs: int, side: int, stride: int = 1) -> nn.Conv2d:
    layer = nn.Conv2d(n_inputs, n_outputs, side, stride, side // 2, bias=False)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out")
    return layer


class _PaddedShortcut(nn.Module):
    """The paper's option A: every other pixel, and zeros for the new maps."""

    def forward(self, maps: Tensor) -> Tensor:
        if torch.compiler.is_exporting():  # the form below takes an export twenty times as long
            return nn.functional.pad(maps[:, :, ::2, ::2], (0, 0, 0, 0, 0, maps.shape[1]))
        # With the channels last, or the gradient's layout would slow every layer below.
        kept = maps.permute(0, 2, 3, 1)[:, ::2, ::2]
        return nn.functional.pad(kept, (0, maps.shape[1])).permute(0, 3, 1, 2)


class _Block(nn.Module):
    """``layers`` are the maps, filter side and stride of each convolution."""

    def __init__(self, n_inputs: int, layers: list[tuple[int, int, int]], projects: bool, gain: float) -> None:
        super().__init__()
        self._n_layers, n_maps = len(layers), n_inputs
        for number, (n_outputs, side, stride) in enumerate(layers, 1):
            self.add_module(f"conv{number}", _convolution(n_maps, n_outputs, side, stride))
            self.add_module(f"bn{number}", norm := nn.BatchNorm2d(n_outputs))
            n_maps = n_outputs
        nn.init.constant_(norm.weight, gain)
        self.downsample: nn.Module = nn.Identity()
        if n_maps != n_inputs and projects:
            stride = max(stride for _, _, stride in layers)
            self.downsample = nn.Sequential(_convolution(n_inputs, n_maps, 1, stride), nn.BatchNorm2d(n_maps))
        elif n_maps != n_inputs:
            self.downsample = _PaddedShortcut()

    def forward(self, inputs: Tensor) -> Tensor:
        maps = inputs
        for number in range(1, self._n_layers + 1):
            maps = getattr(self, f"bn{number}")(getattr(self, f"conv{number}")(maps))
            maps = (maps if number < self._n_layers else maps.add_(self.downsample(inputs))).relu_()
        return maps


class ResNet(nn.Module):
    """The residual networks of He, Zhang, Ren and Sun (2016).

    Parameters
    ----------
    depth : int, default=50
        18, 34, 50, 101 or 152 for ImageNet's 224x224 pictures. Any other 6n+2, such as 20, 32, 44, 56 or 110, is the
        narrow network for 32x32 pictures.
    n_classes : int, optional
        By default 1,000 for the ImageNet depths and 10 for the others.
    n_channels : int, default=3
    late_stride : bool, default=False
        Whether a bottleneck shrinks its maps in the 3x3 layer, as pretrained weights expect, and not in its first.

    Attributes
    ----------
    n_features : int
        The number of final maps.
    mean, std : tuple of float
        Only after ``from_pretrained``: the input is to be ``(pixels / 255 - mean) / std``, by channel.
    """

    mean: tuple[float, ...]
    std: tuple[float, ...]

    def __init__(
        self, depth: int = 50, n_classes: int | None = None, n_channels: int = 3, late_stride: bool = False
    ) -> None:
        super().__init__()
        is_wide = depth in IMAGENET_BLOCKS
        if not is_wide and not (8 <= depth <= _DEEPEST and depth % 6 == 2):
            raise ValueError(f"A ResNet's depth is 18, 34, 50, 101, 152, or 6n+2 from 8 to {_DEEPEST}, not {depth}.")
        counts, width = (IMAGENET_BLOCKS[depth], 64) if is_wide else (((depth - 2) // 6,) * 3, 16)
        self.depth, self._n_stages, n_maps = depth, len(counts), width
        self.conv1 = _convolution(n_channels, width, *((7, 2) if is_wide else (3, 1)))
        self.bn1 = nn.BatchNorm2d(width)
        self.pool = nn.MaxPool2d(3, 2, 1) if is_wide else nn.Identity()
        for stage, count in enumerate(counts):
            blocks, maps = [], width * 2**stage
            for stride in [2 if stage else 1] + [1] * (count - 1):
                layers = [(maps, 3, stride), (maps, 3, 1)]
                if is_wide and depth >= 50:
                    early, late = (1, stride) if late_stride else (stride, 1)
                    layers = [(maps, 1, early), (maps, 3, late), (4 * maps, 1, 1)]
                # The deeper, the nearer each block starts to its shortcut, or the first steps would be slow.
                blocks.append(_Block(n_maps, layers, projects=is_wide, gain=6 / depth))
                n_maps = layers[-1][0]
            self.add_module(f"layer{stage + 1}", nn.Sequential(*blocks))
        self.n_features = n_maps
        self.fc = nn.Linear(n_maps, n_classes or (1000 if is_wide else 10))
        self.settings = {"depth": depth, "n_classes": n_classes, "n_channels": n_channels, "late_stride": late_stride}

    @classmethod
    def from_pretrained(cls, name_or_folder: str | os.PathLike[str]) -> Self:
        """A ResNet with timm's weights, ready to predict.

        Parameters
        ----------
        name_or_folder : str or path
            A model on the Hugging Face hub, such as ``"timm/resnet18.a1_in1k"``, or a folder that holds its
            ``config.json`` and ``model.safetensors``.
        """
        published = read_pretrained(name_or_folder)
        with undrawn():
            network = cls(published.depth, published.n_classes, late_stride=True)
        try:
            network.load_state_dict(published.weights)
        except RuntimeError as error:
            raise ValueError(f"The weights of {name_or_folder} are not those of a ResNet-{network.depth}.") from error
        network.mean, network.std = published.mean, published.std
        return network.eval()

    def feature_maps(self, pictures: Tensor) -> Tensor:
        """The last stage's output: (n, n_features, height / 32, width / 32), or / 4 for the narrow networks."""
        maps = self.pool(self.bn1(self.conv1(pictures)).relu_())
        for stage in range(1, self._n_stages + 1):
            maps = getattr(self, f"layer{stage}")(maps)
        return maps

    def features(self, pictures: Tensor) -> Tensor:
        """The mean of each final map: (n, n_features)."""
        return nn.functional.adaptive_avg_pool2d(self.feature_maps(pictures), 1).flatten(1)

    def forward(self, pictures: Tensor) -> Tensor:
        return self.fc(self.features(pictures))
