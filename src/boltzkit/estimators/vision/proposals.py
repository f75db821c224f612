"""Where objects may be, by OpenCV's selective search, and those regions warped to squares."""

import math

import numpy as np

from boltzkit.extras import needs_extra
from boltzkit.nets.boxes import centres, overlaps, sizes

with needs_extra("detection"):
    import cv2

    if not hasattr(cv2, "ximgproc"):
        raise ModuleNotFoundError(name="OpenCV's contrib build, so first uninstall any other opencv package")

_SCALES = (50, 150)  # Felzenszwalb's k: the larger, the larger the first segments
_FEWEST_SEGMENT_PIXELS, _BLUR = 20, 0.8
_MOST_STRETCH, _SAME_BOX = 8.0, 0.75
_SLACK = 8  # pixels around a box, so that small ones that differ by a pixel are copies too
_MOST_COMPARED = 3000
_CONTEXT = 1.4  # a region is this much wider and taller than its box
_GREY = (124, 116, 104)  # beyond the picture's edge


def propose(picture: np.ndarray, search_size: int, limit: int) -> np.ndarray:
    """Distinct boxes in the picture's pixels. The search sees it with an area of at most ``search_size`` squared."""
    height, width = picture.shape[:2]
    shrink = min(search_size / math.sqrt(height * width), 1.0)
    size = max(round(width * shrink), 8), max(round(height * shrink), 8)
    small, segmentation = cv2.resize(picture, size, interpolation=cv2.INTER_AREA), cv2.ximgproc.segmentation
    search = segmentation.createSelectiveSearchSegmentation()
    for space in (cv2.COLOR_RGB2HSV, cv2.COLOR_RGB2Lab):
        search.addImage(cv2.cvtColor(small, space))
    for scale in _SCALES:
        search.addGraphSegmentation(segmentation.createGraphSegmentation(_BLUR, scale, _FEWEST_SEGMENT_PIXELS))
    search.addStrategy(
        segmentation.createSelectiveSearchSegmentationStrategyMultiple(
            segmentation.createSelectiveSearchSegmentationStrategyColor(),
            segmentation.createSelectiveSearchSegmentationStrategyFill(),
            segmentation.createSelectiveSearchSegmentationStrategySize(),
        )
    )
    # OpenCV's order comes from C's global generator, so it is dropped.
    found = np.unique(np.r_[np.reshape(search.process(), (-1, 4)), [[0, 0, *size]]], axis=0).astype(np.float32)
    boxes = np.c_[found[:, :2], found[:, :2] + found[:, 2:]]
    is_plausible = found[:, 2:].max(1) <= _MOST_STRETCH * found[:, 2:].min(1)
    boxes = boxes[is_plausible] if is_plausible.any() else boxes
    return _most_agreed(boxes, limit) * np.tile([width / size[0], height / size[1]], 2)


def _most_agreed(boxes: np.ndarray, limit: int) -> np.ndarray:
    """One of each group of near copies. A box that several searches find is likelier to be an object."""
    boxes = boxes[np.random.default_rng(0).permutation(len(boxes))[: max(_MOST_COMPARED, limit)]]
    grown = boxes + np.array([-_SLACK, -_SLACK, _SLACK, _SLACK], np.float32)
    is_copy = overlaps(grown, grown) > _SAME_BOX
    is_left, kept = np.ones(len(boxes), bool), []
    for index in np.argsort(-is_copy.sum(1), kind="stable"):
        if is_left[index]:
            kept.append(index)
            is_left &= ~is_copy[index]
    return boxes[kept[:limit]]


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
