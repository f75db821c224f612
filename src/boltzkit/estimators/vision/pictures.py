"""One picture, however it is stored, as an array."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from PIL import Image, ImageOps

MOST_PIXELS = 80_000_000  # just below where Pillow starts to warn
# Named, because Pillow would hand some other formats to outside programs.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "JPEG2000")
CHANNEL_COUNTS = (1, 2, 3, 4)  # grey or colour, without or with opacity
WHITES = {"bool": 1.0, "uint8": 255.0, "uint16": 65535.0}


def read_picture(source: Any) -> np.ndarray:
    """A path, a PIL image or an array as uint8 of shape (height, width, 3) or (height, width, 1).

    The picture is upright, and what was transparent is white. Floats run from 0 to 1, or from 0 to 255.
    """
    pixels = read_pixels(source)
    if pixels.dtype == np.uint8:
        return pixels
    return np.clip(np.rint(pixels * np.float32(255 / white_of(pixels))), 0, 255).astype(np.uint8)


def read_pixels(source: Any, least_side: int | None = None) -> np.ndarray:
    """Like ``read_picture``, in the source's own units. A JPEG file may come smaller, down to ``least_side``."""
    if isinstance(source, str | os.PathLike):
        with _opened(source) as image:
            if least_side:
                image.draft(None, (least_side, least_side))
            return _decode(image)
    if isinstance(source, Image.Image):
        return _decode(source)
    pixels = np.asarray(source)
    if pixels.dtype.kind not in "buif" or pixels.ndim not in (2, 3) or not pixels.size:
        raise ValueError(
            f"A picture is a path, a PIL image or a 2-D or 3-D array of numbers, not {pixels.dtype} {pixels.shape}."
        )
    pixels = pixels.reshape(*pixels.shape[:2], -1)
    if pixels.shape[2] not in CHANNEL_COUNTS:
        pixels = pixels.transpose(1, 2, 0)
    if pixels.shape[2] not in CHANNEL_COUNTS:
        raise ValueError(f"A picture has 1 to 4 channels, first or last, but this has the shape {np.shape(source)}.")
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        raise ValueError("A picture holds NaN or infinity.")
    return _on_white(pixels)


def white_of(pixels: np.ndarray) -> float:
    """The value of full brightness: by the type if that says, and otherwise by the largest value."""
    if pixels.dtype.name in WHITES:
        return WHITES[pixels.dtype.name]
    largest = pixels.max()
    return 1.0 if largest < 2 else 255.0 if largest < 512 else 65535.0  # resampling overshoots a little


def has_colour(source: Any) -> bool:
    """Of a file, only the header is read and checked."""
    if isinstance(source, str | os.PathLike):
        with _opened(source) as image:
            return has_colour(image)
    return (
        Image.getmodebase(source.mode) != "L" if isinstance(source, Image.Image) else read_pixels(source).shape[2] > 1
    )


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[Image.Image]:
    """Whatever goes wrong with the picture in this block names the file."""
    Image.init()
    with open(path, "rb") as file:
        try:
            with Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN]) as image:
                if image.width * image.height > MOST_PIXELS:
                    raise Image.DecompressionBombError
                yield image
        except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
            raise ValueError(f"{path} is too large: the limit is {MOST_PIXELS:,} pixels.") from error
        except Image.UnidentifiedImageError as error:
            raise ValueError(f"{path} is not a picture in one of the formats {', '.join(_FORMATS)}.") from error
        except Exception as error:  # decoders raise all kinds
            raise ValueError(f"{path} cannot be read as a picture: {error}") from error


def _decode(image: Image.Image) -> np.ndarray:
    if image.width * image.height > MOST_PIXELS:
        raise ValueError(f"The image is too large: the limit is {MOST_PIXELS:,} pixels.")
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        return read_pixels(np.array(image))
    mode = "RGB" if has_colour(image) else "L"
    return read_pixels(np.array(image.convert(mode + "A" * image.has_transparency_data)))


def _on_white(pixels: np.ndarray) -> np.ndarray:
    if pixels.shape[2] in (1, 3):
        return pixels
    white = white_of(pixels)
    opacity = pixels[..., -1:] / np.float32(white)
    blended = pixels[..., :-1] * opacity + white * (1 - opacity)
    return (blended if pixels.dtype.kind == "f" else np.rint(blended)).astype(pixels.dtype)
