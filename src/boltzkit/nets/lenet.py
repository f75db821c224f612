"""LeNet-5."""

import torch
from torch import Tensor, nn

# The maps of S2 that each map of C3 reads: three neighbours, four neighbours, two pairs, and all.
_TABLE = [
    *([(first + step) % 6 for step in range(count)] for count in (3, 4) for first in range(6)),
    *([(first + step) % 6 for step in (0, 1, 3, 4)] for first in range(3)),
    list(range(6)),
]
_SIDE, _CODE_BITS, _TEMPERATURE = 32, 84, 16
_HEIGHT = 1.7159


class ScaledTanh(nn.Module):
    """The squashing function that maps 1 to 1. It may overwrite an input that needs no gradient."""

    def forward(self, values: Tensor) -> Tensor:
        if values.requires_grad or values.dtype != torch.float32:
            return _HEIGHT * (values * (2 / 3)).tanh_()
        # By way of a sigmoid, which takes a third of the time on AMD, but is too coarse for fewer bits.
        return values.mul_(4 / 3).sigmoid_().mul_(2 * _HEIGHT).sub_(_HEIGHT)


ACTIVATIONS = {"tanh": ScaledTanh, "relu": nn.ReLU}


def padded_to(pictures: Tensor, side: int) -> Tensor:
    """Smaller pictures are centred, and their edges continued."""
    down, across = (side - length for length in pictures.shape[2:])
    if min(down, across) < 0:
        raise ValueError(f"This network takes pictures of up to {side}x{side}, not {tuple(pictures.shape[2:])}.")
    return nn.functional.pad(pictures, (across // 2, -(-across // 2), down // 2, -(-down // 2)), "replicate")


class _Subsampling(nn.Module):
    """The mean of each 2x2 square, with a trainable gain and bias for each map."""

    def __init__(self, n_maps: int) -> None:
        super().__init__()
        self.gain, self.bias = nn.Parameter(torch.ones(n_maps)), nn.Parameter(torch.zeros(n_maps))

    def forward(self, maps: Tensor) -> Tensor:
        gain, bias = (values.view(-1, 1, 1).to(maps.dtype) for values in (self.gain, self.bias))
        return bias.addcmul(nn.functional.avg_pool2d(maps, 2), gain)


class _SparseConvolution(nn.Module):
    """C3, with a filter only for each pair of maps in the table."""

    places: Tensor

    def __init__(self) -> None:
        super().__init__()
        places = torch.tensor([6 * target + source for target, sources in enumerate(_TABLE) for source in sources])
        self.register_buffer("places", places, persistent=False)
        self.weight, self.bias = nn.Parameter(torch.randn(len(places), 5, 5) / 10), nn.Parameter(torch.zeros(16))

    def forward(self, maps: Tensor) -> Tensor:
        filters = self.weight.new_zeros(16 * 6, 5, 5).index_copy(0, self.places, self.weight)
        return nn.functional.conv2d(maps, filters.view(16, 6, 5, 5), self.bias)


class _Distances(nn.Module):
    """Logits that fall with the squared distance from each class's fixed code, less the part that all classes share."""

    codes: Tensor

    def __init__(self, n_classes: int) -> None:
        super().__init__()
        self.register_buffer("codes", torch.randn(n_classes, _CODE_BITS).sign())

    def forward(self, features: Tensor) -> Tensor:
        return nn.functional.linear(features, self.codes) * (2 / _TEMPERATURE)


class LeNet5(nn.Module):
    """The network of LeCun, Bottou, Bengio and Haffner (1998), with its 60,000 trainable parameters.

    It takes pictures of up to 32x32. Each output unit measures the distance from a fixed code of 84 signs. The codes
    are random, where the paper draws them as characters, so that they suit any classes.

    Parameters
    ----------
    n_classes : int, default=10
    n_channels : int, default=1
    activation : {"tanh", "relu"}, default="tanh"
    pooling : {"trainable", "max"}, default="trainable"
    """

    def __init__(
        self, n_classes: int = 10, n_channels: int = 1, activation: str = "tanh", pooling: str = "trainable"
    ) -> None:
        super().__init__()
        if activation not in ACTIVATIONS or pooling not in ("trainable", "max"):
            raise ValueError("activation must be 'tanh' or 'relu', and pooling 'trainable' or 'max'.")
        self.settings = {"n_classes": n_classes, "n_channels": n_channels, "activation": activation, "pooling": pooling}
        self.squash = ACTIVATIONS[activation]()
        self.c1 = nn.Conv2d(n_channels, 6, 5)
        self.s2 = _Subsampling(6) if pooling == "trainable" else nn.MaxPool2d(2)
        self.c3 = _SparseConvolution()
        self.s4 = _Subsampling(16) if pooling == "trainable" else nn.MaxPool2d(2)
        self.c5 = nn.Linear(16 * 5 * 5, 120)  # a 5x5 filter fits its 5x5 maps once
        self.f6 = nn.Linear(120, _CODE_BITS)
        self.output = _Distances(n_classes)

    def forward(self, pictures: Tensor) -> Tensor:
        maps = padded_to(pictures, _SIDE)
        for layer in self.c1, self.s2, self.c3, self.s4:
            maps = self.squash(layer(maps))
        return self.output(self.squash(self.f6(self.squash(self.c5(maps.flatten(1))))))
