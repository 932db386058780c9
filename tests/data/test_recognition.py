"""Folder names are classes only when nothing else labels the photos."""

import json

import numpy as np
import pytest
from label_files import (
    CAT,
    DOG,
    boxes_of,
    coco,
    labelled,
    labelme,
    masks_of,
    photo,
    read,
    reasons,
    save,
    voc,
    write,
    yolo,
)

from myna.data.targets import Labels, Masks
from myna.errors import InputError

MASK = np.pad(np.full((8, 16), 255, np.uint8), ((2, 10), (4, 20)))
NAMES = [f"{('cat', 'dog')[i % 2]}/p{i}.jpg" for i in range(12)]


@pytest.fixture
def root(tmp_path):
    for name in NAMES:
        photo(tmp_path / name)
    return tmp_path


def lines(form):
    return "\n".join(
        form.format(path=name, name=name[4:], folder=name[:3], i=i, k=i % 3) for i, name in enumerate(NAMES)
    )


@pytest.mark.parametrize(
    "places",
    [
        ("training_set/{}", "dev/{}", "test_set/{}"),
        ("trainingset/{}", "Validation Data/{}", "TestImages/{}"),
        ("archive/pets/train/{}", "archive/pets/eval/{}", "archive/pets/test/{}"),
        ("test/train/{}", "test/val/{}", "test/test/{}"),
        ("seg_train/seg_train/{}", "seg_val/seg_val/{}", "seg_test/seg_test/{}"),
        ("train/images/{}", "val/images/{}", "test/images/{}"),
        ("{}/train", "{}/val", "{}/test"),
        ("training_set/train/{}", "training_set/val/{}", "test_set/{}"),
        ("{}_train", "{}_val", "{}_test"),
    ],
)
def test_splits_as_people_name_and_nest_them(tmp_path, places):
    expected = {}
    for place, split in zip(places, ("train", "validation", "test"), strict=True):
        for label in ("cat", "dog"):
            photo(tmp_path / (name := f"{place.format(label)}/1.jpg"))
            expected[name] = (split, label)
    write(tmp_path / "README.md", "Pets")
    assert labelled(read(tmp_path)) == expected


@pytest.mark.parametrize(
    "classes",
    [("valid", "invalid"), ("test_tube", "flask"), ("freight_train", "passenger_train"), ("dev_board", "chip")],
)
def test_classes_that_sound_like_splits(tmp_path, classes):
    for label in classes:
        photo(tmp_path / "extra/levels" / label / "1.jpg")
    photo(tmp_path / "extra/preview.jpg")
    assert set(labelled(read(tmp_path)).values()) == {("train", label) for label in classes}


@pytest.mark.parametrize("unlabelled", ["single_prediction", "val", "val/val", "val/unknown"])
def test_photos_without_a_class_beside_splits_are_skipped(tmp_path, unlabelled):
    for folder in ("train/cat", "train/dog", "test/cat/persian", unlabelled):
        photo(tmp_path / folder / "1.jpg")
    dataset = read(tmp_path)
    assert sorted(labelled(dataset).values()) == [("test", "cat"), ("train", "cat"), ("train", "dog")]
    assert reasons(dataset.skipped) == ["not in a class folder"]


def test_a_wrapper_called_test_does_not_pool_the_splits_of_boxes(tmp_path):
    for split, box in (("TrainingSet", CAT), ("dev", DOG)):
        photo(tmp_path / "test" / split / "a.jpg")
        voc(tmp_path / "test" / split / "a.xml", [box])
    assert boxes_of(read(tmp_path)) == [("train", [CAT]), ("validation", [DOG])]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("README.txt", lines("{path} was taken by someone")),
        ("LICENSE", "MIT"),
        ("metadata.json", '{"title": "Pets", "version": 2, "labels": ["cat", "dog"], "example": "cat/p0.jpg"}'),
        ("labels.txt", "0 cat\n1 dog"),
        ("labels.json", '{"0": "cat", "1": "dog"}'),
        ("class_labels.csv", "id,name\n0,cat\n1,dog"),
        ("files.txt", lines("{path}")),
        ("files.json", json.dumps(NAMES)),
        ("manifest.json", json.dumps({"files": [{"path": name, "size": 5} for name in NAMES]})),
        ("sums.json", json.dumps({name: f"a{i:031}" for i, name in enumerate(NAMES)})),
        ("md5.txt", lines("a{i:031}  {path}")),
        ("credits.csv", "file,author,license,url\n" + lines("{path},ann{k},CC,https://example.com/{i}")),
        ("index.csv", "file,label\n" + lines("{path},{folder}")),
        ("history.csv", "epoch,loss\n1,0.5\n2,0.4"),
        ("predictions.csv", "input,label\n" + lines("{path},x{k}")),
        ("cat/p0.jpg.json", '{"title": "p0.jpg", "photoTakenTime": {"timestamp": "1"}}'),
        ("dataset.yaml", "names: [cat, dog]\ntrain: gone"),
    ],
)
def test_files_that_label_nothing_leave_the_folders_as_classes(root, name, text):
    write(root / name, text)
    dataset = read(root)
    assert (dataset.layout, len(dataset), dataset.targets.classes) == ("class folders", 12, ["cat", "dog"])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("via.json", json.dumps({n: {"filename": n[4:], "size": 5, "regions": []} for n in NAMES})),
        ("export.json", json.dumps([{"image": n, "annotations": [{"label": "a", "coordinates": {}}]} for n in NAMES])),
        ("groups.json", json.dumps({"ill": NAMES[:6], "well": NAMES[6:]})),
        ("faces.xml", "<dataset>" + lines("<image file='{path}'><box top='1' label='a'/></image>") + "</dataset>"),
        ("wider.lst", lines("{path} 1,2,3,4,{k} 5,6,7,8,0")),
        ("labels.csv", "key,grade\n" + lines("x{i},g{k}")),
        ("train.csv", "key,grade\n" + lines("x{i},g{k}")),
        ("annotations.json", "{"),
        ("frame.json", json.dumps({"img": dict(enumerate(NAMES)), "kind": dict(enumerate("abcabcabcabc"))})),
        ("default.json", json.dumps({"items": [{"id": name[4:-4], "annotations": []} for name in NAMES]})),
        ("boxes.csv", lines("{path},1,2,9,9,a")),
        ("imagelabels.mat", "MATLAB"),
        ("cat/p0.json", '{"objects": [{"classTitle": "a"}]}'),
        ("dog/p1.txt", "1,2,3,4;text"),
    ],
)
def test_labels_that_myna_cannot_read_stop_the_run_by_name(root, name, text):
    write(root / name, text)
    with pytest.raises(InputError, match=name.rpartition("/")[2]):
        read(root)
    if not name.endswith(".csv"):
        assert name.rpartition("/")[2] in read(root, targets=Labels).notes[-1]


@pytest.mark.parametrize(
    ("ending", "text", "stops"),
    [
        (".txt", "ill", True),
        (".npy", "", True),
        (".json", '{"diagnosis": "ill"}', True),
        (".json", '{"width": 40}', False),
        (".txt", "a pet on a rug", False),
    ],
)
def test_a_file_beside_every_photo(root, ending, text, stops):
    for name in NAMES:
        write((root / name).with_suffix(ending), text)
    if stops:
        with pytest.raises(InputError, match=rf"p0\{ending}"):
            read(root)
    else:
        assert len(read(root)) == 12


def test_boxes_for_some_photos_do_not_leave_the_folders_as_classes(root):
    for name in NAMES[:4]:
        labelme((root / name).with_suffix(".json"), [("scratch", *CAT[1:])])
    with pytest.raises(InputError, match=r'8 of the 12 photos .* no LabelMe labels.*task="classify"'):
        read(root)


def test_labels_for_other_photos_stop_the_run(root):
    coco(root / "export.json", {f"other{i}.jpg": [CAT] for i in range(12)})
    with pytest.raises(InputError, match=r"export\.json"):
        read(root)


@pytest.mark.parametrize("broken", [True, False])
def test_a_photo_is_no_background_while_its_labels_go_unread(root, broken):
    for name in NAMES[1:]:
        voc((root / name).with_suffix(".xml"), [CAT])
    odd = write(root / "cat/p0.xml", "") if broken else yolo(root / "cat/p0.txt", [DOG])
    with pytest.raises(InputError, match=rf'{odd.name}.*unlabelled="skip"'):
        read(root)
    assert len(read(root, unlabelled="skip")) == 11


@pytest.mark.parametrize(
    ("picture", "mask"),
    [
        ("{}.jpg", "{}.png"),
        ("{}.png", "{}_mask.png"),
        ("images/{}.jpg", "masks/{}.png"),
        ("raw/{}.jpg", "outlines/{}.png"),
        ("set/photos/{}.png", "set/Ground Truth/{}_gt.png"),
    ],
)
def test_masks_are_never_photos(tmp_path, picture, mask):
    stems = ["cat/1", "cat/2", "dog/1", "dog/2"]
    for stem in stems:
        photo(tmp_path / picture.format(stem))
        save(tmp_path / mask.format(stem), MASK)
    assert labelled(read(tmp_path, targets=Labels)) == {picture.format(stem): ("train", stem[:3]) for stem in stems}
    assert (type(read(tmp_path).targets), len(read(tmp_path))) == (Masks, 4)


def test_masks_for_a_few_photos_leave_the_classes_and_are_no_photos(root):
    for name in ("dog/p1_mask.png", "dog/p3_mask.png", "dog/p5_mask.png"):
        save(root / name, MASK)
    dataset = read(root)
    assert (sorted(dataset.ids), reasons(dataset.skipped)) == (sorted(NAMES), ["a mask, not a photo"] * 3)


def test_masks_that_fit_no_photo_are_named(root):
    save(root / "cat/label.png", MASK)
    with pytest.raises(InputError, match=r"label\.png"):
        read(root)
    assert len(read(root, targets=Labels)) == 12


def test_drawings_in_a_class_called_mask_stay_photos(tmp_path):
    for name in ("mask/1.png", "hat/1.png"):
        save(tmp_path / name, MASK)
    assert read(tmp_path, targets=Labels).targets.classes == ["hat", "mask"]


@pytest.mark.parametrize("ending", ["", "PNG"])
def test_labelme2voc(tmp_path, ending):
    for stem in "ab":
        photo(tmp_path / f"JPEGImages/{stem}.jpg")
        for kind in ("Class", "Object"):
            save(tmp_path / f"Segmentation{kind}{ending}/{stem}.png", MASK // 255)
            write(tmp_path / f"Segmentation{kind}{'' if ending else 'Npy'}/{stem}.npy", "")
            photo(tmp_path / f"Segmentation{kind}Visualization/{stem}.jpg")
    write(tmp_path / "class_names.txt", "_background_\ncat")
    dataset = read(tmp_path)
    assert (dataset.targets.classes, dataset.skipped) == (["background", "cat"], ())
    assert np.array_equal(masks_of(dataset), [MASK // 255] * 2)


@pytest.mark.parametrize("folder", ["AnnotationsVisualization", "Visualization"])
def test_pictures_of_boxes_are_no_photos(tmp_path, folder):
    for place in ("JPEGImages", folder):
        photo(tmp_path / place / "a.jpg")
    voc(tmp_path / "Annotations/a.xml", [CAT])
    assert read(tmp_path).ids.tolist() == ["JPEGImages/a.jpg"]


def test_lists_of_photos_split_class_folders_too(root):
    write(root / "meta/train.txt", "\n".join(name.removesuffix(".jpg") for name in NAMES[:8]))
    write(root / "meta/test.txt", "\n".join(name.removesuffix(".jpg") for name in NAMES[8:]))
    assert {name for name, (split, _) in labelled(read(root)).items() if split == "test"} == set(NAMES[8:])


@pytest.mark.parametrize(
    ("places", "beside"), [(["part_1", "part_2"], "."), (["pets/train", "pets/test"], "figures"), (["dataset"], "docs")]
)
def test_parts_and_figures_are_no_classes(tmp_path, places, beside):
    for place in places:
        for label in ("cat", "dog"):
            photo(tmp_path / place / label / "1.jpg")
    photo(tmp_path / beside / "banner.jpg")
    dataset = read(tmp_path)
    assert (dataset.targets.classes, reasons(dataset.skipped)) == (["cat", "dog"], ["not in a class folder"])


def fill(root, places, classes=("cat", "dog")):
    for place in places:
        for label in classes:
            photo(root / place / label / "1.jpg")


@pytest.mark.parametrize(
    "places",
    [
        {"rps": "train", "rps-test-set": "test"},
        {"rps/rps": "train", "rps-test-set/rps-test-set": "test", "rps-validation": "validation"},
        {"horse-or-human": "train", "validation-horse-or-human": "validation"},
    ],
)
def test_an_unmarked_folder_beside_its_split_is_the_training_set(tmp_path, places):
    fill(tmp_path, places)
    expected = {f"{place}/{label}/1.jpg": (split, label) for place, split in places.items() for label in ("cat", "dog")}
    assert labelled(read(tmp_path)) == expected


def test_an_unmarked_folder_beside_a_training_set_is_named(tmp_path):
    fill(tmp_path, ["pets", "pets_train"])
    with pytest.raises(InputError, match=r"other folders of photos \(pets\)"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("classes", "inner"), [(["flask", "test_tube", "tube"], ["side", "top"]), (["1", "2", "3"], ["1", "2", "3"])]
)
def test_classes_that_are_divided_alike_stay_classes(tmp_path, classes, inner):
    fill(tmp_path, classes, inner)
    assert read(tmp_path).targets.classes == classes


@pytest.mark.parametrize("top", ["cell_images", "train"])
def test_a_nested_copy_is_no_class(tmp_path, top):
    fill(tmp_path, [top, f"{top}/cell_images", *["test"] * (top == "train")])
    with pytest.raises(InputError, match="'cell_images' that holds folders named like the classes"):
        read(tmp_path)


@pytest.mark.parametrize("name", ["test_image", "train_set"])
@pytest.mark.parametrize("places", [["."], ["train", "test"]])
def test_a_class_may_be_called_like_a_split(tmp_path, places, name):
    fill(tmp_path, places, ["ball", "doll", name])
    dataset = read(tmp_path)
    assert (dataset.targets.classes, dataset.skipped) == (["ball", "doll", name], ())


def test_photos_to_try_a_model_on_are_no_class(tmp_path):
    fill(tmp_path, ["."], ["ball", "doll", "test_images"])
    assert read(tmp_path).targets.classes == ["ball", "doll"]
