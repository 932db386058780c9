"""Seeded damage to every kind of file that Myna parses: each gives a result or a clear error."""

import json
import random
import re
import shutil
from contextlib import suppress

import pytest
from label_files import boxes_in, read
from made_up import write_rings, write_shapes, write_table

import myna
from myna import InputError
from myna.data.exclusion import exclude
from myna.data.formats.probabilities import read_probabilities
from myna.data.targets import Labels, Masks, Objects

SPLINTERS = [
    *(b"", b"-1", b"0", b"1e999", b"NaN", b"null", b"true", b"[]", b"{}", b'""', b"[[]]", b'"../../x"', b"9" * 30),
    *(b"\xff", b"\0", b"\n", b"\r", b",", b";", b"\t", b'"', b"<", b"&", b":", b"*a", b"1.5", "猫".encode()),
]
BOX = "<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>9</xmax><ymax>8</ymax></bndbox>"
VOC = f"<annotation><size><width>24</width><height>20</height></size><object><name>a</name>{BOX}</object></annotation>"
COCO = {
    "images": [{"id": i, "file_name": f"{i}.png", "width": 24, "height": 20} for i in range(2)],
    "categories": [{"id": 1, "name": "a"}],
    "annotations": [
        {"id": i, "image_id": i, "category_id": 1, "bbox": [1, 2, 8, 6], "iscrowd": 0, "segmentation": outline}
        for i, outline in enumerate([[[1, 2, 9, 2, 5, 8]], {"size": [20, 24], "counts": [30, 50, 400]}])
    ],
}
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGP4DwABAQEAsTj2FAAAAABJRU5ErkJggg=="
LABELME = {
    "flags": {"a": True},
    "shapes": [
        {"label": "a", "points": [[1, 2], [9, 8]], "group_id": 1, "shape_type": kind, "mask": PNG}
        for kind in ("rectangle", "circle", "line", "polygon", "mask", "point")
    ],
    "imagePath": "0.png",
    "imageWidth": 24,
    "imageHeight": 20,
}
CVAT = """<annotations><image name="0.png" subset="train" width="24" height="20"><tag label="a"/>
<box label="a" xtl="1" ytl="2" xbr="9" ybr="8" rotation="10"/><polygon label="a" points="1,2;9,2;5,8" group_id="1"/>
<ellipse label="a" cx="9" cy="9" rx="3" ry="2"/><mask label="a" rle="1, 5" left="2" top="3" width="3" height="2"/>
</image><image name="1.png"/><track label="a"><box frame="0" xtl="1" ytl="2" xbr="9" ybr="8"/></track></annotations>"""
REGIONS = [
    {"x": 5, "y": 5, "width": 50, "height": 50, "rotation": 10, "rectanglelabels": ["a"]},
    {"x": 50, "y": 50, "radiusX": 10, "radiusY": 20, "ellipselabels": ["a"]},
    {"points": [[5, 5], [50, 5], [25, 50]], "polygonlabels": ["a"]},
    {"rle": [0, 0, 7, 128, 57, 27, 255, 240, 119, 255, 240], "brushlabels": ["a"]},
    {"choices": ["a"]},
]
RESULTS = [{"id": i, "original_width": 24, "original_height": 20, "value": value} for i, value in enumerate(REGIONS)]
TASKS = [{"data": {"image": f"/data/upload/1/{i}.png"}, "annotations": [{"result": RESULTS}]} for i in range(2)]
ROWS = [{"file_name": f"{i}.png", "label": "ab"[i]} for i in range(2)]
OBJECTS = {"objects": {"bbox": [[1, 2, 8, 6]], "categories": [0]}}
FILES = {
    "labelme": {"0.json": json.dumps(LABELME), "1.json": json.dumps(LABELME)},
    "cvat": {"annotations.xml": CVAT},
    "label studio": {"export.json": json.dumps(TASKS)},
    "jsonl": {"metadata.jsonl": "\n".join(json.dumps(row | OBJECTS) for row in ROWS)},
    "json": {"labels.json": json.dumps(ROWS)},
    "tables": {"train.csv": "id,kind\n0,a\n1,b\n", "test.csv": "image,kind\n1.png,b\n"},
    "box table": {"boxes.csv": "image,class,xmin,ymin,xmax,ymax\n0.png,a,1,2,9,8\n1.png,b,1,2,9,8\n"},
    "darknet": {"0.txt": "0 .5 .5 .2 .2", "1.txt": "0 .5 .5 .2 .2", "train.txt": "x/0.png", "test.txt": "x/1.png"},
    "coco": {"labels.json": json.dumps(COCO)},
    "voc": {"0.xml": VOC, "1.xml": VOC},
    "yolo": {
        "data.yaml": "path: .\ntrain: .\nnames:\n  0: a\n  1: b\n",
        "0.txt": "0 0.5 0.5 0.2 0.2\n",
        "1.txt": "1 0.1 0.1 0.5 0.1 0.3 0.6\n",
    },
    "metadata": {"metadata.csv": "file_name,label,split\n0.png,a,train\n1.png,b,train\n"},
}


def damaged(content, rng):
    pieces = re.findall(rb'"[^"]*"|\[[^\[\]]*\]|[\w.]+|.', content, re.DOTALL)
    for _ in range(rng.choice([1, 1, 2, 4])):
        pieces[rng.randrange(len(pieces))] = rng.choice([*SPLINTERS, rng.choice(pieces)])
    return b"".join(pieces)


def fuzz(paths, attempt, rounds=300):
    rng = random.Random(0)
    attempt()
    for _ in range(rounds):
        path = rng.choice(paths)
        original = path.read_bytes()
        path.write_bytes(content := damaged(original, rng))
        try:
            with suppress(InputError):
                attempt()
        except Exception as error:
            pytest.fail(f"{error!r} for {path.name}: {content[:700]!r}")
        path.write_bytes(original)


def read_whole(root, targets):
    dataset = read(root, targets=targets)
    if isinstance(dataset.targets, Objects):
        boxes_in(dataset)
    for row, photo in enumerate(dataset.photos if isinstance(dataset.targets, Masks) else ()):
        dataset.targets.read(row, photo)


@pytest.mark.parametrize(
    ("kind", "targets"),
    [
        *((kind, None) for kind in ("voc", "yolo", "metadata", "json", "tables", "box table", "darknet")),
        *((kind, Objects) for kind in ("coco", "labelme", "cvat", "label studio", "jsonl")),
        *((kind, Masks) for kind in ("coco", "yolo", "labelme", "cvat", "label studio")),
        *((kind, Labels) for kind in ("cvat", "label studio", "jsonl")),
    ],
)
def test_label_files(kind, targets, tmp_path, photos):
    for i in range(2):
        photos.one(tmp_path / f"{i}.png")
    for name, text in FILES[kind].items():
        (tmp_path / name).write_text(text)
    fuzz([tmp_path / name for name in FILES[kind]], lambda: read_whole(tmp_path, targets))


def test_masks_and_their_names(tmp_path):
    write_shapes(tmp_path, "segment", train=2, test=0)
    (tmp_path / "labelmap.txt").write_text(
        "# label:color_rgb\nbackground:0,0,0::\ndisc:40,40,40::\ntile:200,200,200::\n"
    )
    fuzz([tmp_path / "labelmap.txt", tmp_path / "train/masks/0.png"], lambda: read_whole(tmp_path, Masks), 100)


def test_predictions_and_exclusions(tmp_path):
    table = write_table(tmp_path / "p.csv", id=["x", "y"], label=["a", "b"], a=[0.9, 0.25], b=[0.1, 0.75])
    dataset, listed = (
        read_probabilities(table),
        write_table(tmp_path / "x.csv", input=["x", "y"], flagged=["true", "false"]),
    )
    fuzz([table, listed], lambda: (read_probabilities(table), exclude(dataset, listed)))


def test_a_run_folder(tmp_path):
    table = write_rings(tmp_path / "t.csv", 30)
    myna.train(table, tmp_path / "run", epochs=1, hidden="2")
    paths = [tmp_path / "run" / name for name in ("model.json", "metrics.json", "model.safetensors")]
    fuzz(paths, lambda: myna.load(tmp_path / "run").predict(table))


def test_a_path_in_an_annotation_leads_to_no_write_outside_out(tmp_path, photos, train):
    for i in range(2):
        photos.one(tmp_path / "data" / f"{i}.png")
    shutil.move(tmp_path / "data/1.png", tmp_path / "1.png")
    text = json.dumps(COCO).replace('"1.png"', '"../1.png"').replace('"name": "a"', '"name": "../../a"')
    (tmp_path / "data/labels.json").write_text(text)
    before = set(tmp_path.rglob("*"))
    model = train(tmp_path / "data", tmp_path / "out/run", task="detect", size=32, epochs=1)
    model.predict([tmp_path / "data" / ".." / "1.png", tmp_path / "data"], tmp_path / "out/found", min_score=0)
    assert all(tmp_path / "out" in (path, *path.parents) for path in set(tmp_path.rglob("*")) - before)
