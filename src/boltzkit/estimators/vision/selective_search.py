"""Selective search (Uijlings et al. 2013): a picture is cut into segments, and the most alike neighbours are joined.

The segments are those of Felzenszwalb and Huttenlocher (2004). Likeness is of colour, size and fill.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from boltzkit.kernels.cpu.jit import inline, kernel

_FEWEST_SEGMENT_PIXELS = 20
_BINS = 25  # of each channel's histogram
_GONE = -1.0  # the likeness of regions that have become one


def search(picture: np.ndarray, blurred: np.ndarray, scales: Sequence[float]) -> Iterator[np.ndarray]:
    """For each scale, the boxes of all regions on the way. The larger it is, the larger the first segments."""
    (height, width, _), bins = picture.shape, (picture.reshape(-1, 3) * np.uint16(_BINS) >> 8).astype(np.uint8)
    edges, contrasts = _sorted_edges(blurred)
    for scale in scales:
        labels = np.empty(height * width, np.int64)
        n_segments = _segment(edges, contrasts, width, float(scale), labels)
        n_regions = 2 * n_segments - 1
        sizes, counts = np.zeros(n_regions), np.zeros((n_regions, 3 * _BINS), np.float32)
        boxes = np.tile([width, height, 0, 0], (n_regions, 1))
        _measure(labels, bins, width, sizes, counts, boxes)
        _join(_neighbours(labels.reshape(height, width), n_segments), sizes, counts, boxes, height * width)
        yield boxes


def _sorted_edges(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By rising contrast. Edge 2p goes from pixel p to the right, and 2p + 1 down."""
    contrasts = np.full((*pixels.shape[:2], 2), np.inf, np.float32)
    for steps, out in (np.diff(pixels, axis=1), contrasts[:, :-1, 0]), (np.diff(pixels, axis=0), contrasts[:-1, :, 1]):
        steps *= steps
        np.sqrt(steps[..., 0] + steps[..., 1] + steps[..., 2], out=out)
    # Positive floats sort as their bits do, and the edge's number breaks ties in the same way on every processor.
    keys = np.sort(contrasts.ravel().view(np.int32).astype(np.int64) << 32 | np.arange(contrasts.size))
    keys = keys[: -sum(pixels.shape[:2])]  # without those that leave the picture
    return keys & 2**32 - 1, (keys >> 32).astype(np.int32).view(np.float32)


def _neighbours(labels: np.ndarray, count: int) -> np.ndarray:
    """The pairs of segments that touch, one after another."""
    codes = []
    for one, other in (labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1]), (labels[1:, 1:], labels[:-1, :-1]):
        codes.append((np.minimum(one, other) * count + np.maximum(one, other))[one != other])
    found = np.sort(np.concatenate(codes))
    return np.stack(np.divmod(found[np.diff(found, prepend=-1) > 0], count), 1).ravel()


@inline
def _root(parents: np.ndarray, pixel: int) -> int:
    while parents[pixel] >= 0:
        parent = parents[pixel]
        if parents[parent] >= 0:
            parents[pixel] = parents[parent]
        pixel = parent
    return pixel


@kernel
def _segment(edges: np.ndarray, contrasts: np.ndarray, width: int, scale: float, labels: np.ndarray) -> int:
    """Numbers the segments, and returns their count. A second pass absorbs those that are too small."""
    parents, limits = np.empty_like(labels), np.empty(len(labels))  # a root holds its size, negated
    for pixel in range(len(labels)):
        parents[pixel], limits[pixel] = -1, scale
    for absorbs in (False, True):
        for index in range(len(edges)):
            pixel = edges[index] >> 1
            one, other = _root(parents, pixel), _root(parents, pixel + (width if edges[index] & 1 else 1))
            if one == other:
                continue
            if parents[one] > parents[other]:
                one, other = other, one
            if (
                -parents[other] < _FEWEST_SEGMENT_PIXELS
                if absorbs
                else contrasts[index] <= min(limits[one], limits[other])
            ):
                parents[one] += parents[other]
                parents[other], limits[one] = one, contrasts[index] - scale / parents[one]
    count = 0
    for pixel in range(len(labels)):
        labels[pixel] = count
        count += parents[pixel] < 0
    for pixel in range(len(labels)):
        labels[pixel] = labels[_root(parents, pixel)]
    return count


@kernel
def _measure(
    labels: np.ndarray, bins: np.ndarray, width: int, sizes: np.ndarray, counts: np.ndarray, boxes: np.ndarray
) -> None:
    for y in range(len(labels) // width):
        for x in range(width):
            label = labels[y * width + x]
            sizes[label] += 1
            for channel in range(3):
                counts[label, channel * _BINS + bins[y * width + x, channel]] += 1
            boxes[label, 0], boxes[label, 1] = min(boxes[label, 0], x), min(boxes[label, 1], y)
            boxes[label, 2], boxes[label, 3] = max(boxes[label, 2], x + 1), y + 1


@inline
def _likeness(one: int, other: int, sizes: np.ndarray, counts: np.ndarray, boxes: np.ndarray, area: int) -> float:
    """The histograms' overlap, plus the share of the picture that lies outside a box around both.

    The paper's terms for size and for fill add up to the latter.
    """
    overlap = 0.0
    for place in range(3 * _BINS):
        overlap += min(counts[one, place] * sizes[other], counts[other, place] * sizes[one])
    width = max(boxes[one, 2], boxes[other, 2]) - min(boxes[one, 0], boxes[other, 0])
    height = max(boxes[one, 3], boxes[other, 3]) - min(boxes[one, 1], boxes[other, 1])
    return overlap / (3 * sizes[one] * sizes[other]) + 1 - width * height / area


@inline
def _rank(best: np.ndarray, scores: np.ndarray, pair: int, score: float) -> None:
    """``best`` is a tournament among the pairs, whose winner is at 1."""
    scores[pair], node = score, (len(scores) + pair) >> 1
    while node:
        left, right = best[2 * node], best[2 * node + 1]
        best[node] = left if scores[left] >= scores[right] else right
        node >>= 1


@kernel
def _join(ends: np.ndarray, sizes: np.ndarray, counts: np.ndarray, boxes: np.ndarray, area: int) -> None:
    """Each join fills the next free row. A region's ends are a list that runs from ``first`` through ``following``."""
    n_pairs = len(ends) // 2
    scores, best, following = np.empty(n_pairs), np.empty_like(ends), np.empty_like(ends)
    first, last_met = np.empty(len(sizes), np.int64), np.empty(len(sizes), np.int64)
    for region in range(len(sizes)):
        first[region] = last_met[region] = -1
    for end in range(len(ends)):
        following[end], first[ends[end]] = first[ends[end]], end
        best[end], scores[end >> 1] = end % n_pairs, _GONE
    for pair in range(n_pairs):
        _rank(best, scores, pair, _likeness(ends[2 * pair], ends[2 * pair + 1], sizes, counts, boxes, area))
    for new in range(len(sizes) // 2 + 1, len(sizes)):
        one, other = ends[2 * best[1]], ends[2 * best[1] + 1]
        sizes[new] = sizes[one] + sizes[other]
        for place in range(3 * _BINS):
            counts[new, place] = counts[one, place] + counts[other, place]
        for side in range(2):
            boxes[new, side] = min(boxes[one, side], boxes[other, side])
            boxes[new, side + 2] = max(boxes[one, side + 2], boxes[other, side + 2])
        last_met[one] = last_met[other] = new
        for end in (first[one], first[other]):
            while end >= 0:
                later, neighbour = following[end], ends[end ^ 1]
                if scores[end >> 1] != _GONE:
                    score = _GONE
                    if last_met[neighbour] != new:
                        score, last_met[neighbour] = _likeness(new, neighbour, sizes, counts, boxes, area), new
                        ends[end], following[end], first[new] = new, first[new], end
                    _rank(best, scores, end >> 1, score)
                end = later
