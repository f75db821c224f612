"""A folder of pictures for each class."""

import os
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
    found = (path for entry in root.iterdir() for path in (entry.rglob("*") if entry.is_dir() else [entry]))
    names = sorted(path.relative_to(root).parts for path in found if path.suffix.lower() in PICTURE_SUFFIXES)
    names = [parts for parts in names if not any(part.startswith((".", "__MACOSX", "@eaDir")) for part in parts)]
    if not (names := [parts for parts in names if not root.joinpath(*parts).is_dir()]):
        raise ValueError(f"{folder} holds no pictures.")
    return [root.joinpath(*parts) for parts in names], [parts[0] if len(parts) > 1 else None for parts in names]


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
