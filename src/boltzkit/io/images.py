"""Rows as pictures, side by side in one PNG."""

import io
import math

import numpy as np
from PIL import Image

MAX_PICTURES = 10_000
_CHANNELS = (1, 3, 4)
_LEAST_SIDE = 40
_BACKGROUND = "#252c38"  # dark, or it would join up with white strokes


def is_picture(image_shape: tuple[int, ...] | None) -> bool:
    """Grey, or with the channels first or last."""
    shape = image_shape or ()
    return len(shape) == 2 or (len(shape) == 3 and (shape[0] in _CHANNELS or shape[2] in _CHANNELS))


def as_pictures(rows: np.ndarray, image_shape: tuple[int, ...]) -> np.ndarray:
    """(n, height, width, 3) floats."""
    pictures = np.asarray(rows, np.float64).reshape(len(rows), *image_shape[:2], -1)
    if pictures.shape[3] not in _CHANNELS:
        pictures = pictures.transpose(0, 2, 3, 1)
    return np.broadcast_to(pictures[..., :3], (*pictures.shape[:3], 3))


def brightness(values: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """From 0 to 1 over the range of ``reference``, which is taken to include 0. Gaps stay NaN."""
    known = np.nan_to_num(np.asarray(reference, np.float64))
    low, high = known.min(initial=0), known.max(initial=1)
    return np.clip((values - low) / (high - low), 0, 1)


def png_grid(pictures: np.ndarray, per_row: int | None = None) -> bytes:
    """``pictures`` run from 0 to 1. Each is enlarged by a whole factor, so that its pixels stay square and sharp."""
    per_row = min(per_row or math.ceil(math.sqrt(len(pictures))), len(pictures))
    zoom = math.ceil(_LEAST_SIDE / max(pictures.shape[1:3]))
    tiles = np.round(np.nan_to_num(pictures) * 255).astype(np.uint8).repeat(zoom, 1).repeat(zoom, 2)
    gap = min(max(2 * zoom, 4), 12)
    down, across = tiles.shape[1] + gap, tiles.shape[2] + gap
    sheet = Image.new("RGB", (per_row * across + gap, math.ceil(len(tiles) / per_row) * down + gap), _BACKGROUND)
    for index, tile in enumerate(tiles):
        sheet.paste(Image.fromarray(tile), (gap + index % per_row * across, gap + index // per_row * down))
    content = io.BytesIO()
    sheet.save(content, "png", compress_level=3)  # as small as the default for such pictures, in half the time
    return content.getvalue()
