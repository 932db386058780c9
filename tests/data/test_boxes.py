import json
from pathlib import Path

import numpy as np
import pytest
from label_files import CAT, DOG, boxes_in, boxes_of, coco, photo, read, reasons, save, voc, write, yolo
from PIL import Image, ImageOps

from myna.console import reporting
from myna.data.targets import Labels, Masks, Objects
from myna.errors import InputError

TWO_SPLITS = [("train", [CAT]), ("validation", [DOG])]


def one_yolo_file(root, rows):
    photo(root / "a.jpg")
    write(root / "classes.txt", "cat\ndog\n")
    write(root / "a.txt", rows)
    return root


def test_the_same_boxes_in_three_formats_give_the_same_dataset(tmp_path):
    boxes = {"a": [DOG, CAT], "b": [], "c": [("cat", 1.25, 3, 7, 11.5)]}
    for stem, found in boxes.items():
        for name in ("coco", "yolo", "voc"):
            photo(tmp_path / name / f"{stem}.jpg")
        yolo(tmp_path / "yolo" / f"{stem}.txt", found, ("dog", "unused", "cat"))
        voc(tmp_path / "voc" / f"{stem}.xml", found)
    write(tmp_path / "yolo/classes.txt", "dog\nunused\ncat")
    coco(tmp_path / "coco/all.json", {f"{stem}.jpg": found for stem, found in boxes.items()}, {"dog": 1, "cat": 7})
    datasets = [read(tmp_path / name) for name in ("coco", "yolo", "voc")]
    examples = [
        (
            dataset.ids.tolist(),
            [photo.header for photo in dataset.photos],
            boxes_of(dataset),
            [boxes.ignored.tolist() for boxes in boxes_in(dataset)],
        )
        for dataset in datasets
    ]
    assert examples[0] == examples[1] == examples[2]
    assert [(type(d.targets), d.targets.classes) for d in datasets] == [(Objects, ["cat", "dog"])] * 3
    assert boxes_of(datasets[0]) == [("train", found) for found in boxes.values()]


@pytest.mark.parametrize(
    ("picture", "labels", "file_name"),
    [
        ("{}/1.jpg", "{}/_annotations.coco.json", "1.jpg"),
        ("{}2017/1.jpg", "annotations/instances_{}2017.json", "1.jpg"),
        ("images/{}/1.JPG", "annotations/instances_{}.json", "1.jpg"),
        ("{}/images/1.jpg", "{}/result.json", "..\\..\\label-studio\\upload\\1.jpg"),
        ("{}/data/1.jpg", "{}/labels.json", "/home/someone/1.jpg"),
    ],
)
def test_coco_layouts(tmp_path, picture, labels, file_name):
    for split, box, ids in (("Train", CAT, {"cat": 1, "dog": 2}), ("val", DOG, {"dog": 1, "cat": 2})):
        photo(tmp_path / picture.format(split))
        source = coco(tmp_path / labels.format(split), {file_name: [box]}, ids)
    assert boxes_of(read(tmp_path)) == TWO_SPLITS
    assert boxes_of(read(source)) == [("train", [DOG])]


def test_coco_ids_stay_outside_and_an_unused_parent_is_dropped(tmp_path):
    photo(tmp_path / "a.jpg")
    coco(tmp_path / "a.json", {"a.jpg": [DOG, CAT]}, {"pets": 5, "dog": 0, "cat": 90})
    dataset = read(tmp_path)
    assert (dataset.targets.category_ids, boxes_in(dataset)[0].labels.tolist()) == ({"cat": 90, "dog": 0}, [1, 0])


def test_a_missing_photo_is_not_replaced_by_another_splits(tmp_path):
    for name in ("train/1.jpg", "val/2.jpg"):
        photo(tmp_path / name)
    coco(tmp_path / "train/a.json", {"1.jpg": [CAT]})
    coco(tmp_path / "val/a.json", {"1.jpg": [CAT], "2.jpg": [DOG]})
    dataset = read(tmp_path)
    assert (boxes_of(dataset), reasons(dataset.skipped)) == (TWO_SPLITS, ["no such file"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bbox": [1, 2, 3]}, "bbox must be"),
        ({"bbox": [1, 2, 3, float("nan")]}, "not a usable number"),
        ({"bbox": None}, "has no 'bbox'"),
        ({"category_id": 9}, "no category 9"),
        ({"image_id": 9}, "no image has the id 9"),
        ({"segmentation": {"size": [20, 40], "counts": [3, 4]}}, "do not fill"),
    ],
)
def test_a_broken_coco_annotation_is_named(tmp_path, change, message):
    photo(tmp_path / "a.jpg")
    coco(tmp_path / "a.json", {"a.jpg": [CAT]}, **change)
    with pytest.raises(InputError, match=rf"a\.json: annotations\[0\].*{message}"):
        read(tmp_path)


def test_two_coco_files_for_one_photo_and_a_file_cut_short(tmp_path):
    photo(tmp_path / "a.jpg")
    first, second = (coco(tmp_path / name, {"a.jpg": [CAT]}) for name in ("v1.json", "v2.json"))
    with pytest.raises(InputError, match="Pass one of them"):
        read(tmp_path)
    second.write_text(first.read_text()[:-9])
    with pytest.raises(InputError, match=r"v2\.json is not valid JSON"):
        read(tmp_path)


def test_crowds_and_difficult_objects_are_ignored(tmp_path):
    for name in ("coco", "voc"):
        photo(tmp_path / name / "a.jpg")
    coco(tmp_path / "coco/a.json", {"a.jpg": [CAT]}, iscrowd=1)
    voc(tmp_path / "voc/a.xml", [CAT], extra="<difficult>1</difficult>")
    assert [boxes_in(read(tmp_path / name))[0].ignored.tolist() for name in ("coco", "voc")] == [[True]] * 2


@pytest.mark.parametrize(
    ("place", "config"),
    [
        ("{split}/{kind}", "train: ../train/images\nval: ../val/images\ntest: ../test/images\nnames: [cat, dog]"),
        ("{split}/{kind}", "path: ./\ntrain: train/images\nnames:\n  1: dog\n  0: cat"),
        ("{split}/{kind}", "train: C:\\set\\train\\images\nval: /content/set/val/images\nnames: [cat, dog]"),
        ("{kind}/{split}", "path: ../datasets/pets\ntrain: [images/train]\nval: images/val\ntest:\nnames: [cat, dog]"),
        ("{kind}/{split}", "train: train.txt\nval: images/val\nnames: [cat, dog]"),
    ],
)
def test_data_yaml_is_resolved_from_its_own_folder(tmp_path, monkeypatch, place, config):
    root = tmp_path / "pets"
    for split, box in (("train", CAT), ("val", DOG)):
        photo(root / place.format(split=split, kind="images") / "1.jpg")
        yolo(root / place.format(split=split, kind="labels") / "1.txt", [box])
    photo(tmp_path / "train/images/of another data set.jpg")
    write(root / "train.txt", "data/images/train/1.jpg\n")
    write(root / "data.yaml", config)
    monkeypatch.chdir(tmp_path)
    for data in (root, Path("pets/data.yaml"), Path("train/../pets")):
        dataset = read(data)
        assert (boxes_of(dataset), dataset.skipped) == (TWO_SPLITS, ())


def test_data_yaml_may_point_outside_its_folder(tmp_path):
    photo(tmp_path / "set/images/1.jpg")
    yolo(tmp_path / "set/labels/1.txt", [CAT, DOG])
    config = write(tmp_path / "config/pets.yml", "path: ../set\ntrain: images\nval: images\nnames: [no, 007]")
    assert boxes_of(read(config)) == [("train", [("no", *CAT[1:]), ("007", *DOG[1:])])]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("train: ../gone/images\nnames: [cat]", r"Tried .*set.gone.images, .*gone.images"),
        ("names: [cat", "not valid YAML"),
        ("names: !!python/object/apply:os.getcwd [[]]", "needs 'names'"),
    ],
)
def test_a_bad_data_yaml(tmp_path, config, message):
    write(one_yolo_file(tmp_path / "set", "0 .5 .5 .2 .2") / "data.yaml", config)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "set")


def test_each_split_may_list_the_classes_in_its_own_order(tmp_path):
    for split, box, names in (("obj_train_data", CAT, ("cat", "dog")), ("valid", DOG, ("dog", "cat"))):
        photo(tmp_path / split / "ภาพ v1.2.jpg")
        yolo(tmp_path / split / "ภาพ v1.2.txt", [box], names)
        write(tmp_path / split / "obj.names", "\r\n".join(names))
        write(tmp_path / split / "._ภาพ v1.2.txt", "\0")
    assert boxes_of(read(tmp_path)) == TWO_SPLITS


def test_yolo_rows_are_repaired_and_counted(tmp_path, capsys):
    dataset = read(one_yolo_file(tmp_path, "0 .5 .5 1.04 1\n0 .5 .5 0 .2\n\n1 .1 .1 .5 .2 .3 .6\n1 .5 .5 .5 .5 .93"))
    assert boxes_of(dataset) == [("train", [("cat", 0, 0, 40, 20), ("dog", 4, 2, 20, 12), ("dog", 10, 5, 30, 15)])]
    with reporting():
        dataset.log_contents()
    lines = capsys.readouterr().err.splitlines()
    assert "Repairs: box clipped to the photo (1), box of zero size dropped (1)." in lines
    assert "Boxes: 3." in lines
    assert dataset.targets.histogram() == [("dog", 2), ("cat", 1)]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("0 20 10 8 6", "If these are pixels"),
        ("2 .5 .5 .1 .1", "no class 2"),
        ("0 0,5 0,5 0,1 0,1", "decimal points"),
        ("0 nan .5 .1 .1", "not a share"),
    ],
)
def test_a_bad_yolo_row_is_named(tmp_path, row, message):
    with pytest.raises(InputError, match=rf"a\.txt, line 2: .*{message}"):
        read(one_yolo_file(tmp_path, f"\n{row}"))


def test_a_few_missing_label_files_are_background_and_many_are_a_question(tmp_path):
    for i in range(6):
        photo(tmp_path / f"images/{i}.jpg")
        yolo(tmp_path / f"labels/{i}.txt", [CAT] if i else [])
    (tmp_path / "labels/5.txt").unlink()
    dataset = read(tmp_path)
    assert [len(boxes.labels) for boxes in boxes_in(dataset)] == [0, 1, 1, 1, 1, 0]
    assert [entry.name for entry in dataset.repairs] == ["images/5.jpg"]
    for i in (3, 4):
        (tmp_path / f"labels/{i}.txt").unlink()
    with pytest.raises(InputError, match=r'3 of the 6 photos .*unlabelled="background" .*unlabelled="skip"'):
        read(tmp_path)
    assert [len(read(tmp_path, unlabelled=way)) for way in ("background", "skip")] == [6, 3]


def test_a_test_split_without_labels_is_left_out(tmp_path):
    photo(one_yolo_file(tmp_path / "train", "0 .5 .5 .2 .2").parent / "test/a.jpg")
    dataset = read(tmp_path)
    assert (set(dataset.splits), reasons(dataset.skipped)) == ({"train"}, ["its split has no labels"])


def test_voc_is_read_by_tag_name_with_its_image_sets(tmp_path):
    root, box = tmp_path / "VOCdevkit/VOC2007", ("猫", 0, 2.5, 20.25, 10)
    part = "<part><name>ear</name><bndbox><xmin>1</xmin></bndbox></part>"
    for stem in "abcd":
        photo(root / f"JPEGImages/{stem}.jpg")
        voc(root / f"Annotations/{stem}.xml", [box], (0, 0), "<filename>b.jpg</filename><path>/old/b.jpg</path>", part)
    for name, stems in (("trainval", "a\nb"), ("val", "b"), ("test", "c"), ("cat_train", "d -1")):
        write(root / f"ImageSets/Main/{name}.txt", stems)
    (root / "JPEGImages/a.jpg").write_bytes(b"")
    dataset = read(tmp_path)
    assert boxes_of(dataset) == [("validation", [box]), ("test", [box])]
    assert reasons(dataset.skipped) == ["empty file", "in no list of ImageSets"]


def test_voc_falls_back_on_the_filename_tag(tmp_path):
    photo(tmp_path / "images/a.jpg")
    voc(tmp_path / "Annotations/17.xml", [CAT], head="<filename>a.jpg</filename>")
    assert boxes_of(read(tmp_path)) == [("train", [CAT])]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE a [<!ENTITY x "y">]><annotation>&x;</annotation>', "DOCTYPE"),
        ("<annotation><object>", "not valid XML"),
        ("<annotation><object><name>a</name></object></annotation>", "has no <xmin>"),
    ],
)
def test_a_bad_voc_file_is_named(tmp_path, text, message):
    photo(tmp_path / "a.jpg")
    write(tmp_path / "a.xml", text)
    with pytest.raises(InputError, match=rf"a\.xml.*{message}"):
        read(tmp_path)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_the_declared_size_picks_the_frame_of_a_rotated_photo(tmp_path, orientation):
    stored, exif = np.zeros((20, 40), np.uint8), Image.Exif()
    stored[2:10, 4:20], exif[274] = 255, orientation
    with Image.open(save(tmp_path / "a.jpg", stored, exif=exif, quality=100)) as image:
        upright = ImageOps.exif_transpose(image)
    box = ("cat", *upright.point(lambda value: value > 128).getbbox())
    for frame, drawn in [(upright.size, box), ((0, 0), box), *[((40, 20), CAT)] * (orientation > 4)]:
        voc(tmp_path / "a.xml", [drawn], frame)
        dataset = read(tmp_path)
        assert (dataset.photos.items[0].size, boxes_of(dataset)) == (upright.size, [("train", [box])])


def test_a_declared_size_that_is_not_the_photos(tmp_path):
    cases = {"a": ((80, 40), ("cat", 8, 4, 40, 20)), "b": ((99, 99), CAT), "c": ((20, 40), ("cat", 1, 1, 9, 39))}
    for stem, (frame, box) in cases.items():
        photo(tmp_path / f"{stem}.jpg")
        voc(tmp_path / f"{stem}.xml", [box], frame)
    dataset = read(tmp_path)
    assert (boxes_of(dataset), len(dataset.repairs)) == ([("train", [CAT])] * 2, 2)
    assert reasons(dataset.skipped) == ["its labels are for a photo of another shape"]


def test_photos_of_masks_may_have_boxes(tmp_path):
    for folder, box in (("face", CAT), ("mask", DOG)):
        photo(tmp_path / folder / "1.jpg")
        voc(tmp_path / folder / "1.xml", [box])
    assert boxes_of(read(tmp_path)) == [("train", [CAT]), ("train", [DOG])]


def test_stray_files_in_class_folders_are_not_annotations(data):
    write(data / "red/0.txt", "a red square")
    write(data / "red/1.txt", "")
    write(data / "classes.txt", "red\ngreen")
    write(data / "notes.json", json.dumps({"images": 20, "categories": 2}))
    write(data / "broken.json", "{")
    write(data / "red/2.xml", "<meta>")
    voc(data / "green/0.xml", [CAT], (0, 0))
    assert (type(read(data).targets), read(data).targets.classes) == (Labels, ["green", "red"])
    assert read(data, targets=Objects, unlabelled="skip").targets.classes == ["cat"]


def test_options_that_do_not_apply_are_refused(tmp_path, data):
    boxes = one_yolo_file(tmp_path / "boxes", "0 .5 .5 .2 .2")
    for root, options, message in [
        (data, {"ignore_index": 0}, "ignore_index= is for masks"),
        (data, {"unlabelled": "skip"}, "unlabelled= is for boxes and masks"),
        (data, {"targets": Objects}, "has no boxes"),
        (boxes, {"ignore_index": 0}, "ignore_index= is for mask files"),
        (boxes, {"group": "site"}, "group= names a column"),
        (boxes, {"targets": Masks}, "has only boxes"),
        (boxes, {"unlabelled": "drop"}, "must be background or skip"),
    ]:
        with pytest.raises(InputError, match=message):
            read(root, **options)


@pytest.mark.parametrize(
    ("lists", "splits"),
    [
        ({"train.txt": "ab", "test.txt": "c"}, ["train", "train", "test"]),
        ({"pets_train.txt": "a", "pets_val.txt": "b"}, ["train", "validation"]),
        ({"train.txt": "abc", "valid.txt": "c"}, ["train", "train", "validation"]),
        ({"train.txt": "abc", "test.txt": "abc"}, ["train"] * 3),
        ({"test.txt": "a"}, ["test", "train", "train"]),
        ({"train.txt": "a"}, ["train"] * 3),
    ],
)
def test_darknets_lists_are_splits(tmp_path, lists, splits):
    for stem in "abc":
        photo(tmp_path / f"obj/{stem}.jpg")
        yolo(tmp_path / f"obj/{stem}.txt", [CAT])
    for name, stems in lists.items():
        write(tmp_path / name, "".join(f"data/obj/{stem}.jpg\n" for stem in stems))
    assert read(tmp_path).splits.tolist() == splits


def test_data_yaml_may_only_count_its_classes(tmp_path):
    photo(tmp_path / "images/a.jpg")
    yolo(tmp_path / "labels/a.txt", [CAT, DOG])
    write(tmp_path / "data.yaml", "train: images\nval: images\nnc: 2")
    write(tmp_path / "yolov8.yaml", "nc: 80\nbackbone: []")
    assert read(tmp_path).targets.classes == ["class_0", "class_1"]


@pytest.mark.parametrize(
    ("place", "top"), [("project/datasets/pets", "pets"), ("datasets/pets", "pets"), ("elsewhere", "{}/elsewhere")]
)
@pytest.mark.parametrize("has_local_photos", [False, True])
def test_the_path_in_data_yaml_wins_where_it_exists(tmp_path, place, top, has_local_photos):
    for stem in "ab":
        photo(tmp_path / place / f"images/train/{stem}.jpg")
    yolo(tmp_path / place / "labels/train/a.txt", [CAT])
    for name in ("train/b", "val/c") if has_local_photos else ():
        photo(tmp_path / f"project/images/{name}.jpg")
        yolo(tmp_path / f"project/labels/{name}.txt", [DOG])
    config = write(
        tmp_path / "project/data.yaml", f"path: {top.format(tmp_path)}\ntrain: images/train\nnames: [cat, dog]"
    )
    for data in (config, config.parent):
        assert boxes_of(read(data, unlabelled="background")) == [("train", [CAT]), ("train", [])]


def test_an_object_given_twice_is_one(tmp_path):
    dataset = read(one_yolo_file(tmp_path, "0 .3 .3 .4 .4\n1 .3 .3 .4 .4\n0 0.30 0.3 0.4 0.400"))
    assert boxes_of(dataset) == [("train", [CAT, ("dog", *CAT[1:])])]
    assert reasons(dataset.repairs) == ["repeated object dropped"]


@pytest.mark.parametrize("layout", ["coco", "voc"])
@pytest.mark.parametrize("is_stored", [True, False])
def test_photos_on_their_side_decide_the_frame_of_the_whole_file(tmp_path, layout, is_stored):
    box = ("cat", 4, 2, 12, 10)
    photos = {"a": ((40, 20), 6), "b": ((40, 20), 3), "c": ((20, 20), 6), "d": ((40, 20), 1)}
    frames = {stem: size if is_stored or way != 6 else size[::-1] for stem, (size, way) in photos.items()}
    for stem, (size, way) in photos.items():
        photo(tmp_path / f"{stem}.jpg", size, way)
        if layout == "voc":
            voc(tmp_path / f"{stem}.xml", [box], frames[stem])
    if layout == "coco":
        content = json.loads(coco(tmp_path / "all.json", {f"{stem}.jpg": [box] for stem in photos}).read_text())
        for image, (width, height) in zip(content["images"], frames.values(), strict=True):
            image |= {"width": width, "height": height}
        write(tmp_path / "all.json", json.dumps(content))
    turned = [("cat", 10, 4, 18, 12), ("cat", 28, 10, 36, 18), ("cat", 10, 4, 18, 12), box]
    assert [boxes[0] for _, boxes in boxes_of(read(tmp_path))] == (turned if is_stored else [box] * 4)
