"""Pictures as people store them."""

import struct
import zlib

import numpy as np
import pytest
from images.samples import stripes, write_folder
from PIL import Image

from boltzkit.estimators.vision.picture_folders import list_pictures, with_labels
from boltzkit.estimators.vision.pictures import read_picture

COLOUR = stripes(1)[0][0, :12]
GREY = COLOUR[..., :1]


@pytest.mark.parametrize(
    ("name", "image", "expected"),
    [
        ("colour.bmp", Image.fromarray(COLOUR), COLOUR),
        ("grey.pgm", Image.fromarray(GREY[..., 0]), GREY),
        ("opaque.png", Image.fromarray(COLOUR).convert("RGBA"), COLOUR),
        ("palette.gif", Image.fromarray(COLOUR).quantize(256), COLOUR),
        ("cmyk.tiff", Image.fromarray(COLOUR).convert("CMYK"), COLOUR),
        ("deep.png", Image.fromarray(GREY[..., 0].astype(np.uint16) * 257), GREY),
        ("deep.pgm", Image.fromarray(GREY[..., 0].astype(np.uint16) * 257), GREY),
        ("float.tiff", Image.fromarray(GREY[..., 0] / np.float32(255)), GREY),
        ("bits.png", Image.fromarray(GREY[..., 0] > 128), (GREY > 128) * 255),
        ("ink.png", Image.fromarray(np.dstack([0 * GREY, 255 - GREY])), GREY),
    ],
)
def test_every_storage_gives_the_same_pixels(name, image, expected, tmp_path):
    image.save(tmp_path / name)
    for source in (tmp_path / name, image):
        assert read_picture(source).dtype == np.uint8
        np.testing.assert_array_equal(read_picture(source), expected)


def test_arrays_in_any_layout_and_scale():
    for array in (COLOUR / 255, COLOUR.astype(float), COLOUR.astype(int), COLOUR.transpose(2, 0, 1)):
        np.testing.assert_array_equal(read_picture(array), COLOUR)


def test_a_turned_camera_gives_an_upright_picture(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(COLOUR)).save(tmp_path / "turned.jpg", exif=exif, quality=100, subsampling=0)
    np.testing.assert_allclose(read_picture(tmp_path / "turned.jpg"), COLOUR.astype(int), atol=5)


@pytest.mark.parametrize("kept", [0, 10, 200])
def test_a_damaged_file_is_named(kept, tmp_path):
    Image.fromarray(COLOUR).save(path := tmp_path / "broken.png")
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ValueError, match=r"broken\.png"):
        read_picture(path)


@pytest.mark.parametrize("side", [9000, 10_000, 2**30])
def test_an_absurd_header_is_refused(side, tmp_path):
    Image.fromarray(COLOUR).save(path := tmp_path / "huge.png")
    content = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(ValueError, match=r"huge\.png is too large: the limit is 80,000,000"):
        read_picture(path)


def test_stray_files_are_passed_over(tmp_path):
    root = write_folder(tmp_path / ".cache", *stripes(2))
    strays = ".DS_Store", "lying/._001.png", "lying/Thumbs.db", "__MACOSX/a.png", ".git/b.png"
    for name in (*strays, "lying/more.png/C.JPG", "d.png"):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).touch()
    paths, labels = list_pictures(root)
    assert [path.name for path in paths] == ["d.png", "001.png", "C.JPG", "000.png"]
    assert labels == [None, "lying", "lying", "standing"]


def test_folders_that_are_not_classes_are_refused(tmp_path):
    with pytest.raises(ValueError, match="no pictures"):
        with_labels(tmp_path, None)
    for part in ("train", "test"):
        write_folder(tmp_path / part, *stripes(2))
    with pytest.raises(ValueError, match="a split"):
        with_labels(tmp_path, None)
    with pytest.raises(ValueError, match="a subfolder"):
        with_labels(tmp_path / "train" / "lying", None)
    with pytest.raises(ValueError, match="list of paths"):
        with_labels(tmp_path / "train", [0, 1])
    with pytest.raises(FileNotFoundError, match="absent"):
        with_labels(tmp_path / "absent", None)
