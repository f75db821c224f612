"""Pascal VOC's files: an XML file of objects for each picture, and lists of names that split them."""

import math
import os
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

import numpy as np

from boltzkit.estimators.vision.picture_folders import PICTURE_SUFFIXES

_MOST_BYTES = 2**24
_FLAGS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}


@dataclass
class Objects:
    """Those of one picture."""

    boxes: np.ndarray  # left, top, right and bottom, in pixels from the top left corner
    labels: list
    difficult: np.ndarray
    origin: str  # for messages
    size: tuple[float, float] | None = None  # the picture's width and height, if the file gives them
    picture_name: str = ""


def read_voc(path: str | os.PathLike[str]) -> Objects:
    """VOC counts pixels from 1 and includes the last. A box whose corners coincide comes back with no area."""
    try:
        root = ElementTree.fromstring(_read(path).strip())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise ValueError(f"{path} cannot be read as XML: {error}.") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise ValueError(f"{path} is not a Pascal VOC file: it starts with <{root.tag}>, not <annotation>.")
    boxes, labels, difficult = [], [], []
    for number, element in enumerate(root.findall("object"), 1):
        where = f"{path}, object {number}"
        if not (label := _text(element, "name")):
            raise ValueError(f"{where} has no <name>.")
        if (flag := _text(element, "difficult").lower()) not in _FLAGS:
            raise ValueError(f"{where}: <difficult> must be 0 or 1, not {flag!r}.")
        corners = [_number(element, f"bndbox/{name}", where) for name in ("xmin", "ymin", "xmax", "ymax")]
        first, last = np.sort(np.reshape(corners, (2, 2)), axis=0)  # some tools keep the way that a box was dragged
        boxes.append([*(first - (first < last)), *last])
        labels.append(label)
        difficult.append(_FLAGS[flag])
    width, height = (_number(root, tag, str(path)) if _text(root, tag) else 0 for tag in ("size/width", "size/height"))
    size, name = (width, height) if width and height else None, PureWindowsPath(_text(root, "filename")).name
    return Objects(np.reshape(boxes, (-1, 4)), labels, np.array(difficult, bool), str(path), size, name)


def _read(path: str | os.PathLike[str]) -> bytes:
    with open(path, "rb") as file:
        if len(content := file.read(_MOST_BYTES + 1)) > _MOST_BYTES:
            raise ValueError(f"{path} is too large: the limit is {_MOST_BYTES // 2**20} MiB")
    return content


def _text(element: ElementTree.Element, tag: str) -> str:
    return element.findtext(tag, "").strip()


def _number(element: ElementTree.Element, tag: str, where: str) -> float:
    try:
        if math.isfinite(number := float(_text(element, tag))):
            return number
    except ValueError:
        pass
    raise ValueError(f"{where}: <{tag}> must hold a number, not {_text(element, tag)!r}.")


def _files(folder: Path, usual: str, suffixes: tuple[str, ...]) -> list[Path]:
    """Those in the folder's usual subfolder, or else in itself. Hidden files are not data."""
    folder = next((path for path in folder.iterdir() if path.name.lower() == usual and path.is_dir()), folder)
    return sorted(path for path in folder.iterdir() if path.suffix.lower() in suffixes and path.name[0] != ".")


def pictures_in(folder: Path) -> list[Path]:
    return _files(folder, "jpegimages", PICTURE_SUFFIXES) or _files(folder, "images", PICTURE_SUFFIXES)


def annotations_in(folder: Path) -> dict[str, Path]:
    return {path.stem: path for path in _files(folder, "annotations", (".xml",))}


def is_split(path: Path) -> bool:
    return path.suffix.lower() == ".txt"


def root_of(split: Path) -> Path:
    """The data set's folder, for a list in it or in its ImageSets."""
    parents = split.absolute().parents
    return next((path.parent for path in parents[:2] if path.name.lower() == "imagesets"), parents[0])


def names_in(split: Path) -> list[str]:
    """One picture a line, with or without its suffix."""
    try:
        lines = _read(split).decode("utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise ValueError(f"{split} is not UTF-8 text.") from error
    paths = [PureWindowsPath(line.strip()) for line in lines if line.strip()]
    return [path.stem if path.suffix.lower() in (*PICTURE_SUFFIXES, ".xml") else path.name for path in paths]
