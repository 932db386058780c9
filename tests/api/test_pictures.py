import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from report_cases import box_output

from myna.data.annotations.scheme import MaskScheme
from myna.data.dataset import LabelFormat, ReadOptions
from myna.data.images.scan import scan
from myna.data.in_memory import photos_of
from myna.data.read import read_dataset
from myna.errors import InputError
from myna.features.patches import PatchFeaturizer
from myna.model import FittedModel
from myna.runs.predictions import prediction_writer
from myna.tasks.detect.task import BoxCalibration
from myna.tasks.segment.task import MaskCalibration

SCHEME = MaskScheme("grey", ("background", "รอยแตก"), (0, 255))
BOX = {"label": "猫\n=1+1", "score": 0.75, "xyxy": [6, 10, 18, 16]}


def inputs(*paths):
    return scan(photos_of(paths, with_folders=True))


def made_up_model(task, calibration, outputs):
    featurizer, seen = PatchFeaturizer(None, None), np.empty(0, np.uint64)
    return FittedModel(task, featurizer, lambda _: outputs, calibration, None, seen, LabelFormat())


def write(out, model, examples):
    writer = prediction_writer(out, model, examples)
    examples, features = model.featurizer.transform(examples, "cpu", use_cache=False)
    return writer(examples, model.predict(features, draw=True))


def segmenter(examples):
    """It is sure of background on the left. On the right it sees a crack, with an entropy of 99/255 bits."""
    logits = np.float32([[[30, 0]], [[0, 2.495]]])
    return made_up_model("segment", MaskCalibration(SCHEME, 1.0), [logits] * len(examples))


def write_masks(out, examples):
    records = write(out, segmenter(examples), examples)
    return [{key: record[key] for key in ("mask", "uncertainty", "overlay")} for record in records]


def write_boxes(out, examples, classes, category_ids):
    """BOX is in the first photo, and nothing is in the others."""
    box, grid = (classes.index(BOX["label"]), BOX["score"], BOX["xyxy"]), examples.photos.items[0].size[::-1]
    outputs = [box_output(len(classes), grid, *[box] * (row == 0)) for row in range(len(examples))]
    return write(out, made_up_model("detect", BoxCalibration(classes, category_ids), outputs), examples)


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
        ("out", examples, "a_mask.png has changed"),
        ("theirs", examples, "not empty"),
        ("in", examples, "holds the input"),
        ("copy", inputs(tmp_path / "copy"), "holds the input"),
        ("in/a.png", examples, "names a file"),
        ("in/a.png/out", examples, "Cannot write"),
    ]:
        with pytest.raises(InputError, match=message):
            prediction_writer(tmp_path / out, segmenter(given), given)


def test_outputs_inside_a_folder_of_photos_are_not_inputs_next_time(tmp_path, photos):
    examples = inputs(photos.one(tmp_path / "a.png"))
    write_masks(tmp_path / "out", examples)
    assert inputs(tmp_path).ids.tolist() == examples.ids.tolist() == [str(tmp_path / "a.png")]
    assert not inputs(tmp_path).skipped


def test_a_box_is_drawn_where_it_is(tmp_path):
    Image.new("RGB", (32, 20)).save(tmp_path / "a.png")
    [record] = write_boxes(tmp_path / "out", inputs(tmp_path / "a.png"), (BOX["label"],), {})
    assert record["boxes"] == [BOX | {"score": pytest.approx(BOX["score"])}]
    drawn = pixels(record["overlay"]).max(2)
    rows, columns = np.nonzero(drawn[205:] > 128)
    assert (drawn.shape, columns.min(), columns.max(), 205 + rows.max()) == ((400, 640), 120, 360, 320)


def test_the_coco_file_reads_back_with_the_users_ids(tmp_path, photos):
    examples = inputs(*(photos.one(tmp_path / "in" / name) for name in ("a/1.png", "b/1.png")))
    write_boxes(tmp_path / "out", examples, ("a", "b", BOX["label"]), {BOX["label"]: 90, "b": 90})
    path = tmp_path / "out" / "predictions.coco.json"
    assert [entry["id"] for entry in json.loads(path.read_text())["categories"]] == [91, 92, 90]
    shutil.copy(path, tmp_path / "in")
    dataset = scan(read_dataset(tmp_path / "in", ReadOptions()))
    boxes = [dataset.targets.boxes(row, photo, dataset.targets.classes) for row, photo in enumerate(dataset.photos)]
    assert [found.xyxy.tolist() for found in boxes] == [[BOX["xyxy"]], []]
    assert dataset.targets.category_ids == {BOX["label"]: 90}
