"""Tables that list photos, whatever they are called."""

import json

import pytest
from label_files import CAT, DOG, boxes_of, labelled, photo, read, reasons, save, voc, write
from PIL import Image

from myna.data.targets import Labels, Masks, Numbers, Objects
from myna.errors import InputError

NAMES = ["day1/p1.jpg", "day1/p2.jpg", "day2/p3.jpg", "day2/p4.jpg"]
KINDS = ["cat", "dog", "dog", "cat"]
EXPECTED = {name: ("train", kind) for name, kind in zip(NAMES, KINDS, strict=True)}
RECORDS = [{"file_name": name, "label": kind} for name, kind in zip(NAMES, KINDS, strict=True)]


def rows(header, form):
    cells = (
        {"path": n, "name": n[5:], "stem": n[5:-4], "kind": k, "i": i} for i, (n, (_, k)) in enumerate(EXPECTED.items())
    )
    return "\n".join([*filter(None, [header]), *(form.format(**row) for row in cells)])


def jsonl(records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


@pytest.fixture
def root(tmp_path):
    for name in NAMES:
        photo(tmp_path / name)
    return tmp_path


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("metadata.jsonl", jsonl(RECORDS)),
        ("rows.json", json.dumps(RECORDS)),
        ("pets.json", json.dumps(dict(zip(NAMES, KINDS, strict=True)))),
        ("pets.csv", rows("snapshot,animal", "{path},{kind}")),
        ("pets.csv", rows(",image,width,animal", "{i},{name},4{i},{kind}")),
        ("labels.csv", rows("image,size", "{name},{kind}")),
        ("pets.csv", rows("image,label,box,points", "{name},{kind},{i},9{i}")),
        ("labels.csv", rows("id,breed", "{stem},{kind}")),
        ("labels.csv", rows("", "{name},{kind}")),
        ("labels.csv", rows("", "{stem},{kind}")),
        ("labels.tsv", rows("class\tpath\towner", "{kind}\tC:\\pets\\{path}\tann")),
        ("annotations/pets.csv", rows("path,label", "/content/drive/{path},{kind}")),
    ],
)
def test_a_table_of_photos_beats_the_folders_names(root, name, text):
    table = write(root / name, text)
    assert labelled(read(root)) == labelled(read(root, targets=Labels)) == EXPECTED
    if ".jpg" in text:
        assert labelled(read(table)) == EXPECTED


@pytest.mark.parametrize("folders", [("train", "test"), ("train_images", "test_images"), ("train/train", "test/test")])
@pytest.mark.parametrize("ending", ["", ".jpg"])
def test_a_contest(tmp_path, folders, ending):
    for folder in folders:
        for i in range(3):
            photo(tmp_path / folder / f"{i}.jpg")
    table = write(tmp_path / "train.csv", f"id,age,target\n0{ending},1,a\n1{ending},2,b\n2{ending},0,a\n")
    write(tmp_path / "test.csv", f"id,age\n0{ending},1\n1{ending},2\n2{ending},0\n")
    write(tmp_path / "sample_submission.csv", f"id,target\n0{ending},a\n1{ending},a\n2{ending},a\n")
    expected = {f"{folders[0]}/{i}.jpg": ("train", label) for i, label in enumerate("aba")}
    assert labelled(read(tmp_path)) == labelled(read(table)) == expected
    write(tmp_path / "test.csv", f"id,target\n0{ending},b\n1{ending},a\n")
    expected |= {f"{folders[1]}/{i}.jpg": ("test", label) for i, label in enumerate("ba")}
    assert labelled(read(tmp_path)) == expected


def test_tables_without_labels_give_the_splits(root):
    write(root / "labels.csv", rows("image,label", "{name},{kind}"))
    write(root / "train.csv", "image\np1.jpg\np2.jpg")
    write(root / "test.csv", "image\np3.jpg")
    dataset = read(root)
    assert (dataset.splits.tolist(), reasons(dataset.skipped)) == (
        ["train", "train", "test"],
        ["in no list of a split"],
    )


def test_a_missing_photo_is_not_replaced_by_a_namesake(root):
    write(root / "labels.csv", "image,label\nday1/p1.jpg,cat\nday1/p2.jpg,dog\nday1/p3.jpg,cat")
    assert list(read(root).ids) == NAMES[:2]


def test_another_column_may_hold_the_folder(tmp_path):
    for folder in ("north", "south"):
        photo(tmp_path / folder / "a.jpg")
    write(tmp_path / "labels.csv", "site,file,label\nnorth,a.jpg,cat\nsouth,a.jpg,dog")
    assert labelled(read(tmp_path)) == {"north/a.jpg": ("train", "cat"), "south/a.jpg": ("train", "dog")}


def test_which_column_and_which_table(root):
    write(root / "pets.csv", rows("image,animal,price", "{name},{kind},{i}.5"))
    with pytest.raises(InputError, match=r"pets\.csv: say which column .*animal, price"):
        read(root)
    assert type(read(root, target="price").targets) is Numbers
    write(root / "old.csv", rows("image,animal", "{name},{kind}s"))
    with pytest.raises(InputError, match=r"disagree about .*p1\.jpg\. Pass one"):
        read(root, target="animal")


def test_a_table_of_features_stays_one_beside_photos(tmp_path):
    for i in range(4):
        photo(tmp_path / f"{i}.jpg")
    table = write(tmp_path / "t.csv", "rooms,logo,y\n0,x.png,1.5\n1,y.png,2.5\n2,z.png,3.5\n3,x.png,4.5")
    assert read(table).unit == "row"


def test_a_table_beside_boxes_or_masks_only_describes_the_photos(root):
    write(root / "metadata.csv", rows("file_name,photographer", "{path},{kind}"))
    for name in NAMES:
        voc((root / name).with_suffix(".xml"), [CAT])
    assert (type(read(root).targets), type(read(root, target="photographer").targets)) == (Objects, Labels)
    write(root / "metadata.csv", rows("file_name,mask", "{path},day1/{stem}_mask.png"))
    for name in NAMES:
        (root / name).with_suffix(".xml").unlink()
        save(
            root / name.replace(".jpg", "_mask.png"),
            Image.linear_gradient("L").resize((40, 20)).point(lambda v: v > 99),
        )
    assert type(read(root).targets) is Masks


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "metadata.jsonl",
            jsonl(
                [
                    {
                        "file_name": "a.jpg",
                        "objects": {"bbox": [[4, 2, 16, 8], [10, 5, 20, 15]], "categories": ["cat", "dog"]},
                    },
                    {"file_name": "b.jpg", "objects": {"bbox": [], "categories": []}},
                ]
            ),
        ),
        (
            "_annotations.csv",
            "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,40,20,cat,4,2,20,10\na.jpg,40,20,dog,10,5,30,20\nb.jpg",
        ),
        ("boxes.csv", "ImageID,LabelName,XMin,XMax,YMin,YMax\na,cat,.1,.5,.1,.5\na,dog,.25,.75,.25,1\nb"),
    ],
)
def test_boxes_in_a_table(tmp_path, name, text):
    for stem in "ab":
        photo(tmp_path / f"{stem}.jpg")
    write(tmp_path / name, text)
    assert boxes_of(read(tmp_path)) == boxes_of(read(tmp_path / name)) == [("train", [CAT, DOG]), ("train", [])]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("train.csv", rows("image,label,bbox", '{name},{kind},"[1, 2, 3, 4]"'), "seems to hold shapes, in 'bbox'"),
        ("train.csv", rows("ImageId,ClassId,EncodedPixels", "{name},{kind},1 3"), "in 'EncodedPixels'"),
        ("metadata.jsonl", jsonl(RECORDS) + "{", "line 5 is not valid JSON"),
        ("metadata.jsonl", jsonl([*RECORDS, {"label": "cat"}]), "line 5: file_name is empty"),
    ],
)
def test_a_table_that_cannot_be_used_is_named(root, name, text, message):
    write(root / name, text)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(root)
