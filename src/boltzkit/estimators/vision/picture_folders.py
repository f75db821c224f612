"""A folder of pictures for each class."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# With some that cannot be read, so that they are named and not passed over.
_KINDS = "png jpg jpeg jpe jfif bmp gif tif tiff webp ppm pgm pbm pnm avif jp2 heic heif"
PICTURE_SUFFIXES = tuple(f".{kind}" for kind in _KINDS.split())


def is_folder(X: Any) -> bool:
    return isinstance(X, str | os.PathLike) and Path(X).expanduser().is_dir()


def list_pictures(folder: str | os.PathLike[str]) -> tuple[list[Path], list[str | None]]:
    """The pictures at any depth, sorted by path, and the subfolder of each: None for those beside the subfolders."""
    root = Path(folder).expanduser()
    if not (found := list(_pictures_below(root, None))):
        raise ValueError(f"{folder} holds no pictures.")
    return [path for path, _ in found], [label for _, label in found]


def _pictures_below(folder: Path, label: str | None) -> Iterator[tuple[Path, str | None]]:
    """A class's folder may be a link. Links to folders further down are not followed, because they can form a loop."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.name.startswith((".", "__MACOSX", "@eaDir")):
            continue
        if not entry.is_dir():
            if entry.name.lower().endswith(PICTURE_SUFFIXES):
                yield folder / entry.name, label
        elif label is None or not entry.is_symlink():
            yield from _pictures_below(folder / entry.name, label or entry.name)


def with_labels(X: Any, y: Any) -> tuple[Any, Any]:
    """A folder as its pictures and their labels. Anything else stays as it is."""
    if not is_folder(X):
        if isinstance(X, str | os.PathLike) and not Path(X).exists():
            raise FileNotFoundError(f"There is no folder {X}.")
        return X, y
    if y is not None:
        raise ValueError("A folder's labels are the names of its subfolders. To give y, pass a list of paths.")
    paths, labels = list_pictures(X)
    if not any(labels):
        raise ValueError(f"{X} needs a subfolder of pictures for each class.")
    for path, label in zip(paths, labels, strict=True):
        if str(label).lower() in ("train", "training") and path.parent.name != label and len(set(labels)) <= 4:
            raise ValueError(f"{X} seems to hold a split and not classes. Pass {Path(X) / str(label)}.")
    return paths, labels
