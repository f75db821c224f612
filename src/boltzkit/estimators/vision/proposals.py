"""Where objects may be, by selective search, and those regions warped to squares."""

import math

import numpy as np

from boltzkit.estimators.vision.selective_search import search
from boltzkit.extras import needs_extra
from boltzkit.nets.boxes import centres, overlaps, sizes

with needs_extra("detection"):
    import cv2

_SCALES = (50, 150)  # Felzenszwalb's k
_BLUR = 0.8
_MOST_STRETCH, _SAME_BOX = 8.0, 0.75
_SLACK = 8  # pixels around a box, so that small ones that differ by a pixel are copies too
_MOST_COMPARED, _AT_ONCE = 3000, 64
_CONTEXT = 1.4  # a region is this much wider and taller than its box
_GREY = (124, 116, 104)  # beyond the picture's edge


def propose(picture: np.ndarray, search_size: int, limit: int) -> np.ndarray:
    """Distinct boxes in the picture's pixels. The search sees it with an area of at most ``search_size`` squared."""
    height, width = picture.shape[:2]
    shrink = min(search_size / math.sqrt(height * width), 1.0)
    size = max(round(width * shrink), 8), max(round(height * shrink), 8)
    small = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
    searches: list[np.ndarray] = []
    for space in (cv2.COLOR_RGB2HSV, cv2.COLOR_RGB2Lab):
        colours = cv2.cvtColor(small, space)
        searches += search(colours, cv2.GaussianBlur(colours.astype(np.float32), (0, 0), _BLUR), _SCALES)
    boxes = np.unique(np.concatenate(searches), axis=0).astype(np.float32)
    is_plausible = sizes(boxes).max(1) <= _MOST_STRETCH * sizes(boxes).min(1)
    boxes = boxes[is_plausible] if is_plausible.any() else boxes
    return _most_agreed(boxes, limit) * np.tile([width / size[0], height / size[1]], 2)


def _most_agreed(boxes: np.ndarray, limit: int) -> np.ndarray:
    """One of each group of near copies. A box that several searches find is likelier to be an object."""
    boxes = boxes[np.random.default_rng(0).permutation(len(boxes))[: max(_MOST_COMPARED, limit)]]
    grown = boxes + np.array([-_SLACK, -_SLACK, _SLACK, _SLACK], np.float32)
    order = np.argsort(sizes(grown).prod(1))
    grown, areas, is_copy = grown[order], sizes(grown[order]).prod(1), np.zeros((len(boxes), len(boxes)), bool)
    for first in range(0, len(boxes), _AT_ONCE):  # a copy has about the same area
        block = slice(first, first + _AT_ONCE)
        alike = slice(*areas.searchsorted([areas[first] * _SAME_BOX, areas[block][-1] / _SAME_BOX]))
        is_copy[block, alike] = overlaps(grown[block], grown[alike]) > _SAME_BOX
    is_taken = np.zeros(len(boxes), bool)
    kept: list[int] = []
    for index in np.lexsort([order, -is_copy.sum(1, np.int16)]).tolist():
        if len(kept) < limit and not is_taken[index]:
            kept.append(index)
            is_taken |= is_copy[index]
    return boxes[order[kept]]


def warp(picture: np.ndarray, boxes: np.ndarray, side: int) -> np.ndarray:
    """Each box and its surroundings as (side, side, 3). Large ones come from a smaller copy, against aliasing."""
    steps = sizes(boxes) * _CONTEXT / side
    corners = centres(boxes) - 0.5 - steps * (side - 1) / 2
    levels = (np.log2(steps).mean(1) + 0.25).clip(0).astype(int)
    pyramid, regions = [picture], np.empty((len(boxes), side, side, 3), np.uint8)
    for _ in range(levels.max(initial=0)):
        pyramid.append(cv2.pyrDown(pyramid[-1]))
    for region, (across, down), (left, top), level in zip(regions, steps, corners, levels, strict=True):
        matrix = np.array([[across, 0, left], [0, down, top]]) / 2**level
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        cv2.warpAffine(pyramid[level], matrix, (side, side), region, flags, borderValue=_GREY)
    return regions
