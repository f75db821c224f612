"""From arrays, images, paths or a folder to batches of one shape, in the units that fitting saw."""

import math
import os
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from boltzkit.estimators.supervised.inputs import InputRows, Inputs
from boltzkit.estimators.vision.picture_folders import is_folder, list_pictures
from boltzkit.estimators.vision.pictures import CHANNEL_COUNTS, MOST_PIXELS, WHITES, has_colour, read_pixels, white_of
from boltzkit.kernels.cpu.tasks import in_parallel

LARGE_SIDE = 512  # files beyond this may be decoded smaller
_MOST_KEPT_CELLS, _CELLS_AT_ONCE = 2**28, 2**24
_SAMPLE_CELLS, _SAMPLE_PICTURES = 2**21, 32
_SHARED_BYTES = 2**13  # a smaller file's time goes on Python, where threads only get in each other's way
_LUMINANCE = (0.299, 0.587, 0.114)
_FAR = 16  # times the training range: pixels beyond are in other units


@dataclass(frozen=True)
class PictureInputs(Inputs):
    shape: tuple[int, int, int]  # channels, height, width
    white: float  # full brightness, in the network's units
    largest: float  # of a sample of pixels, without its sign

    @classmethod
    def learn(cls, X: Any) -> "PictureRows":
        """At the pictures' own, or typical, size."""
        sources = _as_sources(X)
        if isinstance(sources, np.ndarray):
            shape, rows = sources.shape[1:], _spread(len(sources), _SAMPLE_CELLS // sources[0].size + 2)
            sample = [np.nan_to_num(sources[rows], posinf=0, neginf=0)]  # reading names such a picture
        else:
            n_channels = 3 if sum(_named(has_colour, sources, row) for row in range(len(sources))) else 1
            rows = _spread(len(sources), _SAMPLE_PICTURES)
            sample = [_named(lambda source: read_pixels(source, LARGE_SIDE), sources, row) for row in rows]
            shape = n_channels, *(int(side) for side in np.median([part.shape[:2] for part in sample], 0))
        white = max(white_of(part) for part in sample)
        if any(part.dtype == np.uint8 or part.min() < -0.25 * part.max() for part in sample):
            white = 255.0  # standardised numbers have no white; like this, bytes are far from them and are refused
        largest = max(float(abs(part).max()) * white / WHITES.get(part.dtype.name, white) for part in sample)
        return PictureRows(sources, cls((shape[0], shape[1], shape[2]), white, largest), is_training=True)

    def rows(self, estimator: Any, X: Any) -> "PictureRows":
        return PictureRows(_as_sources(X, self.shape[0]), self, is_training=False)

    def encode(self, pixels: np.ndarray) -> Tensor:
        """From (n, channels, height, width) in any type, which it may overwrite."""
        pictures = torch.from_numpy(pixels.astype(np.float32, copy=False))
        if pixels.dtype.name in WHITES:
            pictures *= self.white / WHITES[pixels.dtype.name]
        elif pixels.dtype.kind == "f" and self.largest >= 32:  # floats from 0 to 1 are shares of white
            are_shares = (pictures.amin((1, 2, 3)) >= 0) & (pictures.amax((1, 2, 3)) <= 1.001)
            pictures[are_shares] *= self.white
        if pictures.shape[2:] != self.shape[1:]:
            pictures = nn.functional.interpolate(pictures, self.shape[1:], mode="bilinear", antialias=True)
        if (pictures.shape[1], self.shape[0]) == (3, 1):
            return (pictures * pictures.new_tensor(_LUMINANCE).view(3, 1, 1)).sum(1, keepdim=True)
        if pictures.shape[1] not in (1, self.shape[0]):
            raise ValueError(f"The pictures have {pictures.shape[1]} channels, and the network takes {self.shape[0]}.")
        return pictures.expand(-1, *self.shape).contiguous()

    def state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        if math.prod(state["shape"]) > 3 * MOST_PIXELS:
            raise ValueError(f"it claims pictures of {state['shape']}, and the limit is {MOST_PIXELS:,} pixels")
        return cls(tuple(state["shape"]), state["white"], state["largest"])


@dataclass
class PictureRows(InputRows):
    sources: np.ndarray | list[Any]  # an array is (n, channels, height, width)
    inputs: PictureInputs
    is_training: bool

    def __post_init__(self) -> None:
        self.width = math.prod(self.inputs.shape)

    def __len__(self) -> int:
        return len(self.sources)

    def read(self, rows: np.ndarray, dtype: torch.dtype = torch.float32) -> Tensor:
        if isinstance(self.sources, np.ndarray):
            parts = np.array_split(rows, min(len(rows), 1 + len(rows) * self.sources[0].size // _CELLS_AT_ONCE))
            encoded = [self.inputs.encode(self.sources[part]) for part in parts]
            pictures = torch.cat(encoded) if len(encoded) > 1 else encoded[0]
        else:
            pictures = self._read_each(rows)
        pixels = pictures.numpy().reshape(len(pictures), -1)
        largest = np.maximum(pixels.max(1), -pixels.min(1))
        if not np.isfinite(largest).all():
            raise ValueError(f"Picture {rows[np.isfinite(largest).argmin()]} holds NaN or infinity.")
        if not self.is_training and largest.max() > _FAR * self.inputs.largest > 0:
            raise ValueError(
                f"Picture {rows[largest.argmax()]} has pixels up to {largest.max():.3g}, and those of training went "
                f"up to {self.inputs.largest:.3g}. Scale it as they were scaled."
            )
        return pictures

    def _read_each(self, rows: np.ndarray) -> Tensor:
        pictures = np.empty((len(rows), *self.inputs.shape), np.float32)

        def fill(place: int) -> None:
            pictures[place] = _named(self._read_one, self.sources, rows[place]).numpy()[0]

        are_paths = all(isinstance(self.sources[row], str | os.PathLike) for row in rows)  # an image may occur twice
        are_large = are_paths and any(os.path.getsize(self.sources[row]) > _SHARED_BYTES for row in rows[:4])
        in_parallel(fill, range(len(rows)), math.inf if are_large else 0)
        return torch.from_numpy(pictures)

    def _read_one(self, source: Any) -> Tensor:
        pixels = read_pixels(source, 2 * max(self.inputs.shape[1:]))
        return self.inputs.encode(pixels.transpose(2, 0, 1)[None].copy("K"))

    def reader(self) -> Callable[[np.ndarray], Tensor]:
        """Pictures that must be decoded or resized are kept as they come by, as far as a gigabyte goes."""
        if isinstance(self.sources, np.ndarray) and self.sources.shape[2:] == self.inputs.shape[1:]:
            return self.read
        kept: dict[int, Tensor] = {}

        def read(rows: np.ndarray) -> Tensor:
            missing = [row for row in rows.tolist() if row not in kept]
            new = dict(zip(missing, self.read(np.array(missing)), strict=True)) if missing else {}
            if len(kept) * self.width < _MOST_KEPT_CELLS:
                kept.update(new)
            return torch.stack([new[row] if row in new else kept[row] for row in rows.tolist()])

        return read


def _spread(n_rows: int, count: int) -> np.ndarray:
    return np.linspace(0, n_rows - 1, min(count, n_rows)).astype(np.int64)


def _named(read: Callable[[Any], Any], sources: Any, row: int) -> Any:
    try:
        return read(sources[row])
    except (ValueError, OSError) as error:
        if isinstance(sources[row], str | os.PathLike):
            raise
        raise ValueError(f"Picture {row} cannot be used. {error}") from error


def _as_sources(X: Any, n_channels: int | None = None) -> np.ndarray | list[Any]:
    """One array with the channels first, if it can be read in batches, and otherwise a list of pictures."""
    if is_folder(X):
        return list_pictures(X)[0]
    if isinstance(X, str | os.PathLike | Image.Image):
        return [X]
    X = X.detach().cpu() if isinstance(X, Tensor) else X
    if not hasattr(X, "shape") and not isinstance(X, list | tuple):
        X = list(X)
    if not (X.shape[0] if hasattr(X, "shape") else len(X)):
        raise ValueError("X holds no pictures.")
    if isinstance(X, list | tuple) or ((array := np.asarray(X)).ndim == 1 and array.dtype.kind in "OU"):
        return list(X)
    if array.dtype.kind not in "buif" or array.ndim not in (3, 4) or not array.size or _is_one_picture(array):
        raise ValueError(
            "An array of pictures holds numbers in the shape (n, height, width), (n, channels, height, width) or "
            f"(n, height, width, channels), not {array.dtype} {np.shape(X)}. Reshape flat rows, and put a single "
            "picture in a list."
        )
    array = array[:, None] if array.ndim == 3 else array
    if array.shape[3] in CHANNEL_COUNTS and array.shape[1] not in CHANNEL_COUNTS:
        return array.transpose(0, 3, 1, 2) if array.shape[3] in (1, 3) else list(array)
    return list(array) if array.shape[1] in (2, 4) and n_channels in (1, 3) else array


def _is_one_picture(array: np.ndarray) -> bool:
    return array.ndim == 3 and array.shape[2] in CHANNEL_COUNTS and array.shape[1] not in CHANNEL_COUNTS
