"""R-CNN's two networks: one describes a warped region, and one scores it and corrects its box."""

from copy import deepcopy
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from boltzkit.nets.boxes import clipped, corrected, corrections, overlaps, sizes
from boltzkit.nets.dense import Dense
from boltzkit.nets.resnet import ResNet

_GRID = 4
_PIXELS_AT_ONCE = 2**18
_SHAKEN_COPIES, _SHAKE = 4, 1.2
# A region counts as its object to a degree that rises between these overlaps, so that tighter boxes score higher.
_LEAST_OVERLAP, _FULL_OVERLAP = 0.3, 0.7


def trunk_of(network: ResNet) -> ResNet:
    """Its first three stages. On a small region a fourth would lose the positions that box regression needs."""
    for name in ("layer4", "fc"):
        setattr(network, name, nn.Identity())
    return network.eval().requires_grad_(False)


class Describer:
    """A trunk, tuned for one device: from uint8 (n, side, side, 3) regions to a grid of features for each."""

    def __init__(self, trunk: ResNet, device: torch.device, mixes: bool) -> None:
        self._device, self._dtype = device, torch.bfloat16 if mixes else torch.float32
        fused: Any = deepcopy(trunk)
        for block in list(fused.modules()):
            for (_, layer), (name, norm) in pairwise(list(block.named_children())):
                if isinstance(layer, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                    statistics: Any = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
                    layer.weight, layer.bias = fuse_conv_bn_weights(layer.weight, layer.bias, *statistics)
                    setattr(block, name, nn.Identity())
        self._trunk = fused.to(device, self._dtype, memory_format=torch.channels_last)
        self._mean, self._std = (255 * torch.tensor(part, device=device) for part in (trunk.mean, trunk.std))

    @torch.no_grad()
    def __call__(self, regions: Tensor) -> Tensor:
        parts, size = [], max(_PIXELS_AT_ONCE // regions.shape[1] ** 2, 1) * (1 if self._device.type == "cpu" else 16)
        for batch in regions.split(size):
            # oneDNN builds and keeps kernels for each batch size, so there are only a few.
            padded = nn.functional.pad(batch.to(self._device), (0,) * 7 + (-len(batch) % min(size, 8),))
            pixels = ((padded - self._mean) / self._std).to(self._dtype).permute(0, 3, 1, 2)
            maps = self._trunk.feature_maps(pixels)[: len(batch)]
            maps = maps if maps.shape[2] == _GRID else nn.functional.adaptive_avg_pool2d(maps, _GRID)
            parts.append(maps.permute(0, 2, 3, 1).flatten(1).cpu())
        return torch.cat(parts)


class Head(nn.Module):
    """Logits of the background and of each class, and each class's correction of the box."""

    centres: Tensor
    gain: Tensor

    def __init__(self, n_features: int, n_hidden: int, n_classes: int) -> None:
        super().__init__()
        self.sizes, self.n_classes = (n_features, n_hidden, n_classes), n_classes
        self.register_buffer("centres", torch.zeros(n_features))
        self.register_buffer("gain", torch.ones(()))
        self.layers = Dense([n_features, n_hidden, 1 + 5 * n_classes], "relu", dropout=0.1)

    def standardise(self, sample: Tensor) -> None:
        self.centres = sample.mean(0)
        self.gain = 1 / (sample - self.centres).square().mean().sqrt().clamp(min=1e-6)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.layers((features - self.centres).mul_(self.gain)).float()
        return outputs[:, : 1 + self.n_classes], outputs[:, 1 + self.n_classes :].unflatten(1, (-1, 4))


def training_regions(
    proposed: np.ndarray,
    truth: np.ndarray,
    classes: np.ndarray,
    shares: np.ndarray,
    shape: tuple[int, ...],
    count: int,
    random: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Some of a picture's proposals and of shaken true boxes, half of them on objects, and their targets.

    ``shares`` says how much each object is wanted. Regions on one that has no share are left out.
    """
    copies = truth.repeat(_SHAKEN_COPIES, 0)
    boxes = np.r_[proposed, truth, clipped(corrected(copies, random.normal(0, _SHAKE, copies.shape)), shape)]
    boxes = boxes[(sizes(boxes) > 0).all(1)]
    targets, weights = np.zeros((len(boxes), 6)), np.ones(len(boxes))
    if len(truth):
        table = overlaps(boxes, truth)
        nearest, overlap = table.argmax(1), table.max(1)
        targets, is_on = np.c_[classes[nearest], overlap, corrections(boxes, truth[nearest])], overlap > _LEAST_OVERLAP
        on = is_on * shares[nearest]
        weights = on / max(on.sum(), 1e-12) + ~is_on / max((~is_on).sum(), 1)
    wanted = np.flatnonzero(weights)
    picks = wanted[np.argsort(random.exponential(size=len(wanted)) / weights[wanted])[:count]]
    return boxes[picks], targets[picks]


def detection_loss(head: nn.Module, features: Tensor, targets: Tensor, _: float) -> Tensor:
    """A row of ``targets`` is the nearest object's class, the overlap with it, and the correction that leads to it."""
    logits, steps = head(features)
    rows, classes, overlap = torch.arange(len(targets)), targets[:, 0].long(), targets[:, 1]
    degree = ((overlap - _LEAST_OVERLAP) / (_FULL_OVERLAP - _LEAST_OVERLAP)).clamp(0, 1)
    logs = logits.log_softmax(1)
    misses = nn.functional.smooth_l1_loss(steps[rows, classes], targets[:, 2:], reduction="none", beta=0.5).mean(1)
    return ((degree > 0) * misses - degree * logs[rows, classes + 1] - (1 - degree) * logs[:, 0]).mean()
