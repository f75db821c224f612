"""A detector's pictures and annotations, in every form that it takes them."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from boltzkit.estimators.vision import voc
from boltzkit.estimators.vision.pictures import CHANNEL_COUNTS, read_picture
from boltzkit.estimators.vision.voc import Objects
from boltzkit.nets.boxes import clipped, sizes


class EmptyBoxWarning(UserWarning):
    """Boxes without area were left out."""


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _is_collection(source: Any) -> bool:
    return _is_path(source) and (Path(source).is_dir() or voc.is_split(Path(source)))


def list_pictures(images: Any) -> list[Any]:
    """From a folder, a split's list, a sequence or one picture."""
    if _is_collection(images):
        path = Path(images)
        if path.is_dir():
            pictures: list[Any] = voc.pictures_in(path)
        else:
            known = {picture.stem: picture for picture in voc.pictures_in(voc.root_of(path))}
            pictures = [
                _find(known, name, f"{path} lists {name!r}, which has no picture.") for name in voc.names_in(path)
            ]
    else:
        shape = tuple(getattr(images, "shape", ()))
        is_array = len(shape) == 2 or (len(shape) == 3 and shape[2] in CHANNEL_COUNTS)
        pictures = [images] if is_array or _is_path(images) or isinstance(images, Image.Image) else list(images)
    if not pictures:
        raise ValueError(f"There are no pictures in {images}.")
    for picture in filter(_is_path, pictures):
        os.stat(picture)  # a missing one is named before any work is done
    return pictures


def list_scenes(images: Any, annotations: Any, for_test: bool) -> list[tuple[Any, Objects]]:
    """Pictures with their objects. A folder's ``ImageSets/Main/test.txt`` keeps testing and training apart."""
    if annotations is None and not _is_collection(images):
        raise ValueError("Give annotations, or give as images a Pascal VOC folder or one of its ImageSets lists.")
    if _is_collection(images) and (annotations is None or _is_collection(annotations)):
        scenes = _match(Path(images), annotations, for_test)
    else:
        pictures = list_pictures(images)
        if _is_collection(annotations):
            if not all(map(_is_path, pictures)):
                raise ValueError("A folder of annotations is matched by file name, so images must be paths.")
            known, why = voc.annotations_in(Path(annotations)), f"has no XML file in {annotations}."
            annotations = [_find(known, Path(path).stem, f"{path} {why}") for path in pictures]
        annotations = [annotations] if _is_path(annotations) or isinstance(annotations, Mapping) else list(annotations)
        if len(annotations) != len(pictures):
            raise ValueError(f"There are {len(pictures)} pictures, but {len(annotations)} annotations.")
        scenes = list(zip(pictures, map(_objects, annotations, range(len(pictures))), strict=True))
    if flawed := [objects.origin for _, objects in scenes if not _has_area(objects.boxes).all()]:
        message = f"Boxes without area are left out, in {len(flawed)} of the annotations: {', '.join(flawed[:5])}."
        warnings.warn(message, EmptyBoxWarning, stacklevel=3)
    return [(picture, _only(objects, _has_area(objects.boxes))) for picture, objects in scenes]


def _match(source: Path, annotations: Any, for_test: bool) -> list[tuple[Any, Objects]]:
    root = source if source.is_dir() else voc.root_of(source)
    top = root.absolute().parent if root.absolute().name.lower() == "jpegimages" else root
    files, test = voc.annotations_in(Path(annotations or top)), top / "ImageSets/Main/test.txt"
    if not source.is_dir() or (for_test and test.is_file()):
        names = voc.names_in(source if not source.is_dir() else test)
    else:
        names = sorted(set(files) - set(voc.names_in(test) if test.is_file() else ()))
    if not names:
        raise ValueError(f"{annotations or source} has no Pascal VOC annotations to use.")
    pictures, scenes = {path.stem: path for path in voc.pictures_in(root)}, []
    for name in names:
        objects = voc.read_voc(_find(files, name, f"{name!r} is listed, but has no XML file in {annotations or root}."))
        name = name if name in pictures else Path(objects.picture_name).stem
        scenes.append((_find(pictures, name, f"{objects.origin} has no picture in {root}."), objects))
    return scenes


def _find(known: dict[str, Path], name: str, complaint: str) -> Path:
    if name not in known:
        raise FileNotFoundError(complaint)
    return known[name]


def _objects(annotation: Any, index: int) -> Objects:
    if _is_path(annotation):
        return voc.read_voc(annotation)
    origin = f"annotation {index}"
    try:
        given = (
            annotation if isinstance(annotation, Mapping) else dict(zip(("boxes", "labels"), annotation, strict=True))
        )
        boxes, labels = np.asarray(given["boxes"], np.float64), [*np.asarray(given["labels"], object)]
        difficult = np.asarray(given.get("difficult", [False] * len(labels)), bool)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{origin} must be an XML path, a pair of boxes and labels, or a dict of both.") from error
    boxes = boxes if boxes.size else boxes.reshape(0, 4)
    if boxes.shape != (len(labels), 4) or difficult.shape != (len(labels),):
        raise ValueError(f"{origin} has {len(labels)} labels, and needs as many rows of four numbers: {boxes.shape}.")
    if not np.isfinite(boxes).all() or (sizes(boxes) < 0).any() or (boxes.size and 0 < boxes.max() <= 1):
        raise ValueError(f"{origin}: a box is left, top, right and bottom, in pixels. Got {boxes[:5].tolist()}.")
    return Objects(boxes, labels, difficult, origin)


def _has_area(boxes: np.ndarray) -> np.ndarray:
    return sizes(boxes).min(1) > 0


def _only(objects: Objects, kept: np.ndarray) -> Objects:
    labels = [label for label, is_kept in zip(objects.labels, kept, strict=True) if is_kept]
    return replace(objects, boxes=objects.boxes[kept], labels=labels, difficult=objects.difficult[kept])


def read_colour(source: Any) -> np.ndarray:
    picture = read_picture(source)
    return np.ascontiguousarray(picture.repeat(3, 2) if picture.shape[2] == 1 else picture)


def boxes_on(picture: np.ndarray, objects: Objects) -> np.ndarray:
    """The objects' boxes cut to the picture, or an error if they belong to another."""
    size = f"{picture.shape[1]} x {picture.shape[0]}"
    if objects.size not in (None, picture.shape[1::-1]):
        raise ValueError(
            f"{objects.origin} is for a picture of {objects.size[0]:g} x {objects.size[1]:g}, but its own is {size}. "
            "It may have been resized or turned since."
        )
    boxes = clipped(objects.boxes, picture.shape)
    if not (inside := _has_area(boxes)).all():
        raise ValueError(
            f"{objects.origin} has a box outside its {size} picture: {objects.boxes[~inside][0].tolist()}."
        )
    return boxes
