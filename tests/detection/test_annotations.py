"""Pascal VOC files and plain boxes."""

import numpy as np
import pytest
from detection.samples import scene, write_voc, xml

from boltzkit.estimators.vision.scenes import EmptyBoxWarning, boxes_on, list_pictures, list_scenes
from boltzkit.estimators.vision.voc import read_voc

BOX = [[4, 9, 30, 40]]
CLEAN = xml(BOX, ["Bär"])
PART = "<part><name>hand</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>3</xmax><ymax>3</ymax></bndbox></part>"
PICTURE = np.zeros((48, 80, 3), np.uint8)


def names(scenes):
    return [picture.stem for picture, _ in scenes]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        ('\n<?xml version="1.0" encoding="ISO-8859-1"?>' + CLEAN).encode("latin-1"),
        CLEAN.replace("<annotation>", '<annotation xmlns="urn:voc">').encode(),
        CLEAN.replace(">5<", ">\n 5.0 <").replace("Bär", " Bär\n").encode(),
        xml([[29, 39, 5, 10]], ["Bär"]).encode(),  # dragged backwards
        xml(BOX, ["Bär"], extra=PART + "<difficult/>").encode(),
    ],
)
def test_files_as_tools_save_them(content, tmp_path):
    (tmp_path / "a.xml").write_bytes(content)
    objects = read_voc(tmp_path / "a.xml")
    assert (objects.boxes.tolist(), objects.labels, objects.difficult.tolist()) == (BOX, ["Bär"], [False])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN[:-20], "cannot be read as XML"),
        ("", "cannot be read as XML"),
        ("<svg/>", "not a Pascal VOC file"),
        (CLEAN.replace("Bär", ""), "object 1 has no <name>"),
        (CLEAN.replace(">5<", ">nan<"), "xmin> must hold a number, not 'nan'"),
        (CLEAN.replace("<ymax>40</ymax>", ""), "ymax> must hold a number"),
        (xml(BOX, ["a"], extra="<difficult>perhaps</difficult>"), "must be 0 or 1"),
        (xml(BOX, ["a"], size=(48, 80)), "resized or turned"),
        (xml([[90, 0, 99, 9]], ["a"]), "outside its 80 x 48 picture"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(text, message, tmp_path):
    (tmp_path / "a.xml").write_text(text, "utf-8")
    with pytest.raises(ValueError, match=rf"a\.xml.*{message}"):
        boxes_on(PICTURE, read_voc(tmp_path / "a.xml"))


def test_boxes_without_area_are_left_out_and_others_cut_to_the_picture(tmp_path):
    (tmp_path / "a.xml").write_text(xml([[7, 7, 8, 8], [-3, 5, 85, 20]], ["point", "wide"], size=(0, 0)))
    with pytest.warns(EmptyBoxWarning, match=r"a\.xml"):
        [(_, objects)] = list_scenes(PICTURE, tmp_path / "a.xml", False)
    assert (boxes_on(PICTURE, objects).tolist(), objects.labels) == ([[0, 5, 80, 20]], ["wide"])


@pytest.mark.parametrize(
    ("annotations", "message"),
    [
        (None, "Give annotations"),
        ([], "1 pictures, but 0 annotations"),
        ([{"boxes": BOX}], "a pair of boxes and labels"),
        ([(BOX, "a")], "a pair of boxes and labels"),
        ([(BOX, ["a", "b"])], "has 2 labels"),
        ([([[30, 30, 10, 10]], ["a"])], "left, top, right and bottom"),
        ([([[0.1, 0.1, 0.6, 0.6]], ["a"])], "in pixels"),
    ],
)
def test_bad_plain_annotations(annotations, message):
    with pytest.raises(ValueError, match=message):
        list_scenes([PICTURE], annotations, False)


def test_a_folders_test_list_keeps_training_and_testing_apart(tmp_path):
    root = write_voc(tmp_path, 4, test=[3, 1])
    (root / "Annotations/._p.0.xml").write_bytes(b"\0\5")
    assert names(list_scenes(root, None, for_test=False)) == ["p.0", "p.2"]
    assert names(list_scenes(root / "JPEGImages", root / "Annotations", for_test=False)) == ["p.0", "p.2"]
    assert names(list_scenes(root, None, for_test=True)) == ["p.3", "p.1"]
    assert len(list_pictures(root)) == 4
    (split := root / "ImageSets/Main/some.txt").write_text("\ufeffp.2.png\r\n\r\nJPEGImages\\p.1 \r\n", "utf-8")
    assert names(list_scenes(split, None, False)) == [path.stem for path in list_pictures(split)] == ["p.2", "p.1"]
    [(_, objects)] = list_scenes([root / "JPEGImages/p.3.png"], root, False)
    assert objects.boxes.tolist() == scene(3)[1]["boxes"].tolist()


def test_a_missing_picture_is_named_unless_the_file_gives_its_other_name(tmp_path):
    root = write_voc(tmp_path, 2)
    (root / "JPEGImages/p.1.png").rename(root / "JPEGImages/other.PNG")
    with pytest.raises(FileNotFoundError, match=r"p\.1\.xml has no picture"):
        list_scenes(root, None, False)
    with pytest.raises(FileNotFoundError, match=r"p\.1\.png"):
        list_pictures([root / "JPEGImages/p.1.png"])
    (root / "Annotations/p.1.xml").write_text(xml(BOX, ["a"], name="C:\\data\\other.png"))
    assert names(list_scenes(root, None, False)) == ["p.0", "other"]
