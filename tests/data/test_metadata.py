import pytest

from myna import InputError
from myna.data.dataset import ReadOptions
from myna.data.read import read_dataset


@pytest.fixture
def read(tmp_path, photos):
    for name in ("a.png", "sub/b.png"):
        photos.one(tmp_path / name)

    def read(text, **options):
        (tmp_path / "metadata.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_dataset(tmp_path, ReadOptions(**options))

    return read


@pytest.mark.parametrize(
    "text",
    [
        "file_name,label\na.png,cat\nsub/b.png,dog\n",
        "file_name;weight;label\na.png;1,5;cat\nsub/b.png;2,5;dog",
        "\ufefffile_name,label\r\na.png,cat\r\nsub\\b.png,dog\r\n",
        "file_name\tlabel\na.png\tcat\nsub/b.png\tdog\n",
        'My "pets, 2024\n\nfile_name,label\n\na.png,cat\n,\nsub/b.png,dog\n\n',
        '"Label", "File Name",\n dog , ./sub/b.png,\ncat,a.png,\n',
        "id,file_name,animal\n1,a.png,cat\n2,sub/b.png,dog\n",
    ],
    ids=["clean", "semicolons", "windows", "tabs", "title", "typed", "id"],
)
def test_every_way_of_saving_gives_the_clean_result(read, text):
    dataset = read(text)
    assert list(zip(dataset.ids, dataset.targets.names, strict=True)) == [("a.png", "cat"), ("sub/b.png", "dog")]
    assert all(photo.source.exists() for photo in dataset.photos)


def test_a_no_break_space_makes_no_new_class(read):
    assert read("file_name,label\na.png,big cat\nsub/b.png,big\xa0cat\n").targets.classes == ["big cat"]


@pytest.mark.parametrize("label", ["NA", "None", "no", "007", "nan", "=1+1"])
def test_classes_stay_text(read, label):
    assert label in read(f"file_name,label\na.png,{label}\nsub/b.png,x\n").targets.classes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("photo,label\ngone.png,cat\n", "no column that names the photos"),
        ("file_name,kind,owner\na.png,cat,x\n", "target=: kind, owner"),
        ("file_name\na.png\n", "no column of labels"),
        ("file_name,label,Label\na.png,x,y\n", "2 columns called"),
        ("file_name,label\na.png,cat, tabby\n", "line 2: 3 cells"),
        ('file_name,label\na.png,"cat\nsub/b.png,dog\n', "broken quoting"),
        ("file_name,label\n,cat\n", "line 2: file_name is empty"),
        ("file_name,label,split\na.png,cat,later\n", "line 2: the split 'later'"),
    ],
)
def test_a_bad_table_is_refused_by_name_and_cause(read, text, message):
    with pytest.raises(InputError, match=f"metadata.csv.*{message}"):
        read(text)


def test_the_group_is_never_the_target(read):
    dataset = read("file_name,owner,kind,split\na.png,ann,cat,train\nsub/b.png,bo,dog,Test\n", group="Owner")
    found = zip(dataset.targets.names, dataset.groups, dataset.splits, strict=True)
    assert list(found) == [("cat", "ann", "train"), ("dog", "bo", "test")]


def test_unlabelled_and_unlisted_photos_are_skipped(read):
    skipped = read("file_name,label\na.png,\n").skipped
    assert {entry.name: entry.reason for entry in skipped} == {"a.png": "no label", "sub/b.png": "not in metadata.csv"}


def test_a_table_in_each_split(tmp_path, photos):
    for split in ("train", "test"):
        photos.one(tmp_path / split / "a.png")
        (tmp_path / split / "metadata.csv").write_text("file_name,label\na.png,cat\n")
    dataset = read_dataset(tmp_path, ReadOptions())
    found = list(zip(dataset.ids, dataset.splits, strict=True))
    assert found == [("test/a.png", "test"), ("train/a.png", "train")]
