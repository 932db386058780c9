"""LabelMe, CVAT and Label Studio, with files as they export them."""

import base64
import io
import json

import numpy as np
import pytest
from label_files import CAT, DOG, boxes_in, boxes_of, coco, labelled, labelme, masks_of, photo, read, reasons, write
from PIL import Image

from myna.data.annotations.scheme import IGNORED
from myna.data.targets import Labels, Masks, Objects
from myna.errors import InputError

Y, X = np.mgrid[:20, :40] + 0.5
TRIANGLE = (X > 4) & (Y > 2) & ((X - 4) / 16 + (Y - 2) / 8 < 1)
PATCH = np.array([[0, 1, 1], [1, 1, 0]], bool)
PAINTED = np.pad(PATCH, ((3, 15), (5, 32)))


def drawn(label, kind, points, **extra):
    return {"label": label, "shape_type": kind, "points": points, "group_id": None} | extra


def test_labelme_boxes_in_folders_that_are_no_classes(tmp_path):
    for name, box in (("day1/a", CAT), ("day2/b", DOG)):
        photo(tmp_path / f"{name}.jpg")
        labelme(tmp_path / f"{name}.json", [box])
    assert boxes_of(read(tmp_path)) == [("train", [CAT]), ("train", [DOG])]
    assert masks_of(read(tmp_path, targets=Masks))[0].sum() == 16 * 8


def test_labelme_files_in_a_folder_of_their_own_go_by_their_image_path(tmp_path):
    photo(tmp_path / "images/a.jpg")
    labelme(tmp_path / "json/1.json", [CAT], imagePath="..\\images\\a.jpg")
    assert boxes_of(read(tmp_path)) == [("train", [CAT])]


def png(pixels):
    Image.fromarray(pixels.astype(np.uint8)).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (drawn("cat", "polygon", [[4, 2], [20, 2], [4, 10]]), TRIANGLE),
        ({"label": "cat", "points": [[4, 2], [20, 2], [4, 10]]}, TRIANGLE),
        (drawn("cat", "circle", [[20, 10], [23, 14]]), np.hypot(X - 20, Y - 10) < 5),
        (drawn("cat", "mask", [[5, 3], [7, 4]], mask=png(PATCH)), PAINTED),
        (drawn("cat", "linestrip", [[4, 10], [12, 10], [30, 10]]), (abs(Y - 10) < 5) & (X > 4) & (X < 30)),
    ],
)
def test_labelme_outlines(tmp_path, shape, expected):
    photo(tmp_path / "a.jpg")
    labelme(tmp_path / "a.json", [shape])
    assert np.array_equal(masks_of(read(tmp_path))[0], expected)


def test_labelme_groups_keypoints_and_ignored_regions(tmp_path):
    photo(tmp_path / "a.jpg")
    parts = [drawn("cat", "polygon", [[x, 2], [x + 6, 2], [x, 10]], group_id=0) for x in (4, 14)]
    void = drawn("__ignore__", "polygon", [[30, 0], [40, 0], [40, 20]])
    labelme(tmp_path / "a.json", [*parts, void, drawn("nose", "point", [[5, 5]])])
    dataset = read(tmp_path)
    assert (dataset.targets.classes, masks_of(dataset)[0, 0, -1]) == (["background", "cat"], IGNORED)
    assert reasons(dataset.repairs) == ["keypoint ignored"]
    assert boxes_of(read(tmp_path, targets=Objects)) == [("train", [CAT])]


def test_labelme_flags_are_classes(tmp_path):
    for name, flags in (("a", {"cat": True, "dog": False}), ("b", {"cat": False, "dog": True})):
        photo(tmp_path / f"{name}.jpg")
        labelme(tmp_path / f"{name}.json", [], flags=flags)
    assert labelled(read(tmp_path)) == {"a.jpg": ("train", "cat"), "b.jpg": ("train", "dog")}
    labelme(tmp_path / "a.json", [], flags={"cat": True, "dog": True})
    with pytest.raises(InputError, match=r"a\.json gives a\.jpg several classes"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        (drawn("cat", "spline", [[1, 1]]), r"shapes\[0\].*'spline'"),
        ({"label": "cat"}, r"shapes\[0\] has no 'points'"),
        (drawn("nose", "point", [[5, 5]]), "but no keypoint"),
    ],
)
def test_a_labelme_file_that_cannot_be_used_is_named(tmp_path, shape, message):
    photo(tmp_path / "a.jpg")
    labelme(tmp_path / "a.json", [shape])
    with pytest.raises(InputError, match=rf"a\.json.*{message}"):
        read(tmp_path)


def cvat(root, body):
    meta = "<meta><original_size><width>40</width><height>20</height></original_size></meta>"
    head = '<?xml version="1.0" encoding="utf-8"?>\n<annotations><version>1.1</version>'
    return write(root / "annotations.xml", f"{head}{meta}{body}</annotations>")


def image(name, body, extra=""):
    return f'<image id="0" name="{name}" {extra} width="40" height="20">{body}</image>'


def box(shape, extra=""):
    return '<box label="{}" occluded="0" xtl="{}" ytl="{}" xbr="{}" ybr="{}" {}></box>'.format(*shape, extra)


def test_a_cvat_project_with_subsets(tmp_path):
    for name in ("Train/a.jpg", "Train/b.jpg", "Test/a.jpg"):
        photo(tmp_path / "images" / name)
    images = [("a.jpg", box(CAT), "Train"), ("b.jpg", "", "Train"), ("a.jpg", box(DOG), "Test")]
    source = cvat(tmp_path, "".join(image(name, body, f'subset="{subset}"') for name, body, subset in images))
    assert boxes_of(read(tmp_path)) == boxes_of(read(source)) == [("test", [DOG]), ("train", [CAT]), ("train", [])]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ('<polygon label="cat" points="4.00,2.00;20.00,2.00;4.00,10.00"/>', TRIANGLE),
        ('<mask label="cat" rle="1, 4, 1" left="5" top="3" width="3" height="2"/>', PAINTED),
        (
            '<ellipse label="cat" cx="20" cy="10" rx="3" ry="6" rotation="90"/>',
            np.hypot((X - 20) / 6, (Y - 10) / 3) < 1,
        ),
    ],
)
def test_cvat_outlines(tmp_path, body, expected):
    photo(tmp_path / "images/a.jpg")
    cvat(tmp_path, image("a.jpg", body))
    assert np.array_equal(masks_of(read(tmp_path))[0], expected)


def test_a_cvat_box_turns_about_its_centre_and_a_polyline_is_no_background(tmp_path):
    for name in "ab":
        photo(tmp_path / f"{name}.jpg")
    line = '<polyline label="cat" points="1,1;5,5"/>'
    cvat(tmp_path, image("a.jpg", box(("cat", 12, 8, 28, 12), 'rotation="90"')) + image("b.jpg", line))
    dataset = read(tmp_path)
    assert boxes_of(dataset) == [("train", [("cat", 18, 2, 22, 18)])]
    assert reasons(dataset.skipped) == ["no box or outline among its labels"]


def test_cvat_tracks_and_tags(tmp_path):
    for i in range(2):
        photo(tmp_path / f"images/frame_00000{i}.PNG")
    boxes = "".join(box(CAT, f'frame="{i}" outside="{i}"').replace('label="cat"', "") for i in range(2))
    cvat(tmp_path, f'<track id="0" label="cat">{boxes}</track>')
    assert boxes_of(read(tmp_path)) == [("train", [CAT]), ("train", [])]
    cvat(tmp_path, "".join(image(f"frame_00000{i}.PNG", f'<tag label="{k}"/>') for i, k in enumerate("xy")))
    assert read(tmp_path).targets.names.tolist() == ["x", "y"]


def test_cvats_brush_masks_are_objects_and_cocos_crowds_are_not(tmp_path):
    photo(tmp_path / "a.jpg")
    source = coco(tmp_path / "a.json", {"a.jpg": [CAT, DOG]}, iscrowd=0)
    content = json.loads(source.read_text())
    content["annotations"][0] |= {"iscrowd": 1, "segmentation": {"size": [20, 40], "counts": [82, 8, 710]}}
    for attributes, ignored in (({}, True), ({"attributes": {"occluded": False}}, False)):
        source.write_text(json.dumps(content | {"annotations": [a | attributes for a in content["annotations"]]}))
        assert boxes_in(read(tmp_path))[0].ignored.tolist() == [ignored, False]


def result(kind, value, **extra):
    frame = {"original_width": 40, "original_height": 20, "image_rotation": 0}
    return frame | {"type": kind, "from_name": "label", "to_name": "image", "value": value} | extra


def task(url, *results, **extra):
    return {"id": 1, "data": {"image": url}, "annotations": [{"result": results, "was_cancelled": False}]} | extra


RECTANGLE = {"x": 10, "y": 10, "width": 40, "height": 40, "rotation": 0}
CAT_RESULT = result("rectanglelabels", RECTANGLE | {"rectanglelabels": ["cat"]})


@pytest.mark.parametrize(
    "url",
    [
        "/data/upload/3/0fe1a2b3-my cat.jpg",
        "/data/local-files/?d=pets%5Cimages%5Cmy%20cat.jpg",
        "https://example.com/pets/my%20cat.jpg?token=1",
        "s3://bucket/my cat.jpg",
    ],
)
def test_label_studio_finds_its_photos(tmp_path, url):
    photo(tmp_path / "images/my cat.jpg")
    source = write(tmp_path / "project-3-at-2024.json", json.dumps([task(url, CAT_RESULT)]))
    assert boxes_of(read(tmp_path)) == boxes_of(read(source)) == [("train", [CAT])]


def test_label_studio_uses_neither_predictions_nor_cancelled_work(tmp_path):
    for name in "abc":
        photo(tmp_path / f"{name}.jpg")
    apart = [result("rectangle", RECTANGLE, id="x"), result("labels", RECTANGLE | {"labels": ["cat"]}, id="x")]
    tasks = [
        task("a.jpg", *apart),
        task("b.jpg", predictions=[{"result": [CAT_RESULT]}]),
        task("c.jpg", annotations=[]),
    ]
    tasks[0]["annotations"].append({"result": [], "was_cancelled": True})
    write(tmp_path / "export.json", json.dumps(tasks))
    dataset = read(tmp_path)
    assert (boxes_of(dataset), reasons(dataset.skipped)) == ([("train", [CAT]), ("train", [])], ["no labels"])


def test_a_label_studio_rectangle_turns_about_its_corner_and_json_min_is_read(tmp_path):
    photo(tmp_path / "a.jpg")
    value = RECTANGLE | {"x": 50, "rotation": 90, "rectanglelabels": ["cat"]}
    minimal = {"image": "a.jpg", "annotation_id": 1, "label": [value | {"original_width": 40, "original_height": 20}]}
    for entry in (task("a.jpg", result("rectanglelabels", value)), minimal):
        write(tmp_path / "export.json", json.dumps([entry]))
        assert boxes_of(read(tmp_path)) == [("train", [("cat", 12, 2, 20, 18)])]


def packed(mask):
    """Each pixel as a run of its four channels."""
    header = f"{4 * mask.size:032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}"
    bits = header + "".join(f"100011{255 * int(on):08b}" for on in mask.ravel())
    return [int(bits[i : i + 8].ljust(8, "0"), 2) for i in range(0, len(bits), 8)]


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        ("polygonlabels", {"points": [[10, 10], [50, 10], [10, 50]]}, TRIANGLE),
        ("brushlabels", {"format": "rle", "rle": packed(PAINTED)}, PAINTED),
        ("ellipselabels", {"x": 50, "y": 50, "radiusX": 15, "radiusY": 15}, np.hypot((X - 20) / 6, (Y - 10) / 3) < 1),
    ],
)
def test_label_studio_outlines(tmp_path, kind, value, expected):
    photo(tmp_path / "a.jpg")
    write(tmp_path / "export.json", json.dumps([task("a.jpg", result(kind, value | {kind: ["cat"]}))]))
    assert np.array_equal(masks_of(read(tmp_path))[0], expected)


@pytest.mark.parametrize("targets", [None, Labels])
def test_label_studio_choices_are_classes(tmp_path, targets):
    classes = {"day1/a.jpg": "cat", "day1/b.jpg": "dog", "day2/c.jpg": "cat"}
    urls = {f"/data/upload/1/12345678-{photo(tmp_path / name).name}": label for name, label in classes.items()}
    full = [task(url, result("choices", {"choices": [label]})) for url, label in urls.items()]
    minimal = [{"image": url, "choice": label, "annotator": 1, "annotation_id": 1} for url, label in urls.items()]
    for tasks in (full, minimal):
        write(tmp_path / "export.json", json.dumps(tasks))
        assert labelled(read(tmp_path, targets=targets)) == {name: ("train", k) for name, k in classes.items()}
