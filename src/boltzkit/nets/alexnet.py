"""AlexNet."""

import torch
from torch import Tensor, nn


class _ResponseNormalisation(nn.Module):
    """Each map over ``(2 + 1e-4 * the sum of the squares of five neighbouring maps) ** 0.75``.

    ``nn.LocalResponseNorm`` is several times slower, and has no bfloat16 on a CPU.
    """

    def forward(self, maps: Tensor) -> Tensor:
        numbers = torch.arange(maps.shape[1], device=maps.device)
        neighbours = ((numbers[:, None] - numbers).abs() <= 2).to(maps.dtype)
        root = (2 + nn.functional.conv2d(maps.square(), 1e-4 * neighbours[..., None, None])).rsqrt()
        return maps * root * root.sqrt()


class AlexNet(nn.Module):
    """The network of Krizhevsky, Sutskever and Hinton (2012), with its two groups and 60,965,224 parameters.

    It takes pictures of 224x224 or 227x227.

    Parameters
    ----------
    n_classes : int, default=1000
    n_channels : int, default=3
    dropout : float, default=0.5
    """

    def __init__(self, n_classes: int = 1000, n_channels: int = 3, dropout: float = 0.5) -> None:
        super().__init__()
        self.settings = {"n_classes": n_classes, "n_channels": n_channels, "dropout": dropout}
        self.convolutions = nn.Sequential(
            *(nn.Conv2d(n_channels, 96, 11, 4, 2), nn.ReLU(True), _ResponseNormalisation(), nn.MaxPool2d(3, 2)),
            *(nn.Conv2d(96, 256, 5, 1, 2, groups=2), nn.ReLU(True), _ResponseNormalisation(), nn.MaxPool2d(3, 2)),
            *(nn.Conv2d(256, 384, 3, 1, 1), nn.ReLU(True)),
            *(nn.Conv2d(384, 384, 3, 1, 1, groups=2), nn.ReLU(True)),
            *(nn.Conv2d(384, 256, 3, 1, 1, groups=2), nn.ReLU(True), nn.MaxPool2d(3, 2)),
        )
        self.dense = nn.Sequential(
            *(nn.Linear(256 * 6 * 6, 4096), nn.ReLU(True), nn.Dropout(dropout)),
            *(nn.Linear(4096, 4096), nn.ReLU(True), nn.Dropout(dropout)),
        )
        self.fc = nn.Linear(4096, n_classes)
        for layer in self.convolutions:
            if isinstance(layer, nn.Conv2d):  # PyTorch's smaller default lets the signal die out in five layers
                nn.init.kaiming_uniform_(layer.weight)

    def forward(self, pictures: Tensor) -> Tensor:
        maps = self.convolutions(pictures).flatten(1)
        if not torch.is_autocast_enabled("cpu"):
            return self.fc(self.dense(maps))
        with torch.autocast("cpu", enabled=False):  # converting so many weights costs more than a batch's products
            return self.fc(self.dense(maps.to(self.fc.weight.dtype)))
