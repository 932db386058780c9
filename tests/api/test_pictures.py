import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from myna.api.pictures import OutputFolder
from myna.data.annotations.masks import MaskScheme
from myna.data.images.scan import in_threads, scan
from myna.data.read import read_dataset, read_inputs
from myna.errors import InputError

SCHEME = MaskScheme("grey", ("background", "รอยแตก"), (0, 255))
BOX = {"label": "猫\n=1+1", "score": 0.75, "xyxy": [6, 10, 18, 16]}


def inputs(*paths):
    return scan(read_inputs(paths))[0].examples


def write_masks(out, examples):
    folder = OutputFolder(out, examples, "segment")

    def write(example):
        indices = np.zeros(example.size[::-1], np.uint8)
        indices[:, example.size[0] // 2 :] = 1
        return folder.write_mask(example, indices, indices * 99, SCHEME, None)

    return list(in_threads(write, examples))


def pixels(path):
    with Image.open(path) as image:
        return np.array(image)


def test_masks_keep_their_size_and_values_and_pictures_are_capped(tmp_path, photos):
    [paths] = write_masks(tmp_path / "out", inputs(photos.one(tmp_path / "a.png", size=(5000, 20))))
    assert pixels(paths["mask"]).shape == pixels(paths["uncertainty"]).shape == (20, 5000)
    assert [pixels(paths[key])[0, [0, -1]].tolist() for key in ("mask", "uncertainty")] == [[0, 255], [0, 99]]
    assert pixels(paths["overlay"]).shape == (16, 4000, 3)


def test_no_output_overwrites_another_or_leaves_the_folder(tmp_path, photos):
    names = [
        "a/1.jpg",
        "b/1.jpg",
        "a/1.png",
        "A_1.jpg",
        "a_1-2.jpg",
        "b/../1.png",
        "é" * 120 + "/" + "é" * 120 + ".jpg",
    ]
    written = write_masks(tmp_path / "out", inputs(*(photos.one(tmp_path / "in" / name) for name in names)))
    paths = [Path(path) for entry in written for path in entry.values()]
    assert len({path.name.casefold() for path in paths}) == 3 * len(names)
    assert all(path.parent == tmp_path / "out" and path.is_file() for path in paths)


def test_only_mynas_own_outputs_are_replaced(tmp_path, photos):
    examples = inputs(photos.one(tmp_path / "in/a.png"))
    [paths] = write_masks(tmp_path / "out", examples)
    assert write_masks(tmp_path / "out", examples) == [paths]
    assert write_masks(shutil.copytree(tmp_path / "out", tmp_path / "copy"), examples)
    photos.one(Path(paths["mask"]))  # Corrected by the user.
    photos.one(tmp_path / "theirs/b.png")
    for out, given, message in [
        ("out", examples, "a_mask.png was added or changed"),
        ("theirs", examples, "not empty"),
        ("in", examples, "holds the input"),
        ("copy", inputs(tmp_path / "copy"), "holds the input"),
        ("in/a.png", examples, "is a file"),
        ("in/a.png/out", examples, "Cannot write"),
    ]:
        with pytest.raises(InputError, match=message):
            OutputFolder(tmp_path / out, given, "segment")


def test_outputs_inside_a_folder_of_photos_are_not_inputs_next_time(tmp_path, photos):
    examples = inputs(photos.one(tmp_path / "a.png"))
    write_masks(tmp_path / "out", examples)
    assert inputs(tmp_path) == examples


def test_a_box_is_drawn_where_it_is(tmp_path):
    Image.new("RGB", (32, 20)).save(tmp_path / "a.png")
    [example] = inputs(tmp_path / "a.png")
    drawn = pixels(OutputFolder(tmp_path / "out", [example], "detect").write_boxes(example, [BOX], None)).max(2)
    rows, columns = np.nonzero(drawn[205:] > 128)
    assert (drawn.shape, columns.min(), columns.max(), 205 + rows.max()) == ((400, 640), 120, 360, 320)


def test_the_coco_file_reads_back_with_the_users_ids(tmp_path, photos):
    examples = inputs(*(photos.one(tmp_path / "in" / name) for name in ("a/1.png", "b/1.png")))
    folder = OutputFolder(tmp_path / "out", examples, "detect")
    path = folder.write_coco(examples, [[BOX], []], ["a", "b", BOX["label"]], {BOX["label"]: 90, "b": 90})
    assert [entry["id"] for entry in json.loads(Path(path).read_text())["categories"]] == [91, 92, 90]
    shutil.copy(path, tmp_path / "in")
    dataset, _ = scan(read_dataset(tmp_path / "in"))
    assert [example.boxes.xyxy.tolist() for example in dataset.examples] == [[BOX["xyxy"]], []]
    assert dataset.category_ids == {BOX["label"]: 90}
