"""Boxes, proposals and warps."""

import cv2
import numpy as np
import pytest
import torch
from detection.samples import scene, tiny_backbone
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_sample_image

from boltzkit.estimators.vision.proposals import propose, warp
from boltzkit.estimators.vision.selective_search import search
from boltzkit.nets import boxes as geometry
from boltzkit.nets.regions import Describer, training_regions, trunk_of


def random_boxes(count, seed):
    corners = np.random.default_rng(seed).integers([0, 0, 5, 5], [12, 12, 18, 18], (count, 4))
    return np.c_[corners[:, :2], corners[:, :2] + corners[:, 2:]]


def test_overlaps_count_pixels():
    boxes, masks = random_boxes(12, 0), np.zeros((12, 30, 30), bool)
    for mask, (left, top, right, bottom) in zip(masks, boxes, strict=True):
        mask[top:bottom, left:right] = True
    assert_allclose(
        geometry.overlaps(boxes, boxes), (masks & masks[:, None]).sum((2, 3)) / (masks | masks[:, None]).sum((2, 3))
    )


def test_corrections_lead_to_their_goals():
    boxes, goals = random_boxes(50, 0), random_boxes(50, 1)
    assert_allclose(geometry.corrected(boxes, geometry.corrections(boxes, goals)), goals, atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_a_box_is_suppressed_exactly_if_a_better_kept_one_overlaps_it(seed):
    boxes, scores = random_boxes(60, seed), np.random.default_rng(seed).random(60)
    kept = geometry.suppress(boxes, scores, 0.4, 100)
    is_beaten = ((geometry.overlaps(boxes, boxes[kept]) > 0.4) & (scores[:, None] < scores[kept])).any(1)
    assert_array_equal(np.flatnonzero(~is_beaten), np.sort(kept))


def test_average_precision_with_a_repeat_a_difficult_object_and_a_miss():
    truth = np.array([[0, 0, 9, 9]]) + 20 * np.arange(4)[:, None]
    verdicts = geometry.hits(truth[[0, 0, 1, 2]], truth, np.array([False, True, False, False]), 0.5)
    assert_array_equal(verdicts, [1, 0, np.nan, 1])
    assert geometry.average_precision(-np.arange(4), verdicts, 3) == pytest.approx((1 + 2 / 3) / 3)


@pytest.mark.parametrize("zoom", [1, 9])
def test_proposals_cover_the_objects_and_repeat(zoom):
    picture, objects = scene(0)
    picture = picture.repeat(zoom, 0).repeat(zoom, 1)
    boxes = propose(picture, 96, 30)
    assert len(boxes) <= 30
    assert geometry.overlaps(zoom * objects["boxes"], boxes).max(1).min() > 0.6
    assert_array_equal(propose(picture, 96, 30), boxes)


@pytest.mark.parametrize("half", [4, 20, 80])
def test_a_warp_is_centred_on_its_box_at_any_scale(half):
    ramp = np.tile(np.arange(256, dtype=np.uint8), (256, 1))
    region = warp(
        np.dstack([ramp, ramp.T, ramp]), np.array([[128, 120, 128, 120]]) + half * np.array([-1, -1, 1, 1]), 16
    )[0]
    offsets = (np.arange(16) - 7.5) * 2.8 * half / 16 - 0.5
    assert_allclose(region[8, 1:-1, 0], 128 + offsets[1:-1], atol=1)
    assert_allclose(region[1:-1, 8, 1], 120 + offsets[1:-1], atol=1)


def test_regions_on_a_difficult_object_are_not_learned_from():
    truth = np.array([[0, 0, 10, 10], [15, 15, 28, 28]])
    boxes, targets = training_regions(
        random_boxes(99, 0), truth, np.array([0, 1]), np.array([1, 0]), (30, 30), 500, np.random.default_rng(0)
    )
    assert geometry.overlaps(boxes, truth).max(0).tolist() == [1, pytest.approx(0.15, abs=0.15)]
    assert set(targets[targets[:, 1] > 0.3, 0]) == {0}


@pytest.mark.parametrize(("mixes", "tolerance"), [(False, 1e-5), (True, 0.03)])
def test_the_tuned_trunk_gives_the_networks_own_features(mixes, tolerance):
    trunk, generator = trunk_of(tiny_backbone(None)), torch.Generator().manual_seed(0)
    for name, values in trunk.state_dict().items():
        if "running" in name:
            values.uniform_(0.5, 1, generator=generator)
    regions = torch.randint(256, (5, 16, 16, 3), generator=generator, dtype=torch.uint8)
    wanted = trunk.feature_maps((regions.permute(0, 3, 1, 2) / 255 - 0.5) / 0.25).permute(0, 2, 3, 1).flatten(1)
    assert (Describer(trunk, torch.device("cpu"), mixes)(regions) - wanted).norm() < tolerance * wanted.norm()


@pytest.mark.parametrize("scale", [50, 150])
def test_the_search_finds_the_regions_that_opencvs_does(scale):
    segmentation = cv2.ximgproc.segmentation
    picture = np.ascontiguousarray(load_sample_image("flower.jpg")[::8, ::8])
    theirs = segmentation.createSelectiveSearchSegmentation()
    theirs.addImage(picture)
    theirs.addGraphSegmentation(segmentation.createGraphSegmentation(0.8, scale, 20))
    kinds = (
        getattr(segmentation, f"createSelectiveSearchSegmentationStrategy{kind}")()
        for kind in ("Color", "Fill", "Size")
    )
    theirs.addStrategy(segmentation.createSelectiveSearchSegmentationStrategyMultiple(*kinds))
    (boxes,) = search(picture, cv2.GaussianBlur(picture.astype(np.float32), (0, 0), 0.8), [scale])
    assert {(x, y, right - x, bottom - y) for x, y, right, bottom in boxes} == set(map(tuple, theirs.process()))
