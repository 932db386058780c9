"""Look-alikes share a fold. Only true copies are conflicts, leaks or seen in training."""

import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageOps
from test_near_duplicates import texture

from myna.data import duplicates
from myna.data.columns import objects
from myna.data.duplicates import list_copies, mark_duplicate_photos
from myna.data.images.signatures import SIGNATURE_SIDE, signature
from myna.data.in_memory import photos_of
from myna.data.splits import linked_groups
from myna.data.targets import Labels


def jpeg(image, quality=90):
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return file.getvalue()


def marked(files, labels):
    dataset = replace(photos_of(files, with_folders=False), targets=Labels(objects(labels)))
    pixels = np.stack([photo.pixels((SIGNATURE_SIDE,) * 2, None, crop=1.0) for photo in dataset.photos])
    return mark_duplicate_photos(dataset, dataset.photos, signature(pixels))


def conflicts(dataset):
    return [copies.rows.tolist() for copies in list_copies(dataset) if copies.conflict]


def drawn(image, shape="ellipse", place=(90, 70, 92, 72), colour=(70, 70, 70)):
    getattr(ImageDraw.Draw(image := image.copy()), shape)(place, colour)
    return image


def brighter(image):
    return ImageEnhance.Brightness(image).enhance(1.2)


@pytest.mark.parametrize(
    ("change", "quality"),
    [
        (lambda image: image, 30),
        (lambda image: image.resize((67, 53)), 90),
        (lambda image: image.resize((150, 120), Image.Resampling.NEAREST), 90),
        (brighter, 90),
        (lambda image: ImageEnhance.Contrast(image).enhance(1.3), 90),
        (lambda image: image.crop((6, 5, 194, 155)), 90),
        (lambda image: image.crop((20, 0, 180, 160)), 90),
        (lambda image: ImageOps.mirror(image.crop((4, 0, 198, 156)).resize((97, 78))), 60),
    ],
)
def test_copies_with_other_labels_are_conflicts(change, quality):
    images = [texture(seed) for seed in range(3)]
    files = [*map(jpeg, images), *(jpeg(change(image), quality) for image in images)]
    assert conflicts(marked(files, "aaabbb")) == [[0, 3], [1, 4], [2, 5]]


@pytest.mark.parametrize(
    "change",
    [
        drawn,
        lambda image: brighter(drawn(image, colour="white")),
        lambda image: drawn(image, "line", (80, 60, 95, 66)),
        lambda image: drawn(image, place=(4, 70, 7, 73)),
        lambda image: drawn(image, place=(90, 70, 95, 75), colour=(255, 70, 70)),
    ],
    ids=["spot", "glint", "scratch", "outside-the-signature", "red"],
)
def test_a_small_defect_shares_the_fold_and_is_no_conflict(change):
    images = [texture(seed) for seed in range(3)]
    dataset = marked([*map(jpeg, images), *map(jpeg, map(change, images))], "aaabbb")
    assert linked_groups(dataset).tolist() == [0, 1, 2, 0, 1, 2]
    assert list_copies(dataset) == []


def test_a_shot_of_other_exposure_and_framing_is_no_copy():
    first, second = texture(0).crop((0, 0, 197, 160)), texture(0).crop((3, 0, 200, 160))
    assert conflicts(marked([jpeg(first), jpeg(second)], "ab")) == [[0, 1]]
    dataset = marked([jpeg(first), jpeg(brighter(second))], "ab")
    assert (linked_groups(dataset).tolist(), conflicts(dataset)) == ([0, 0], [])


def test_a_conflict_holds_the_copies_and_not_their_look_alikes():
    good, other = texture(0), drawn(texture(0), place=(50, 50, 52, 52))
    files = [jpeg(good), jpeg(other), jpeg(drawn(good)), jpeg(good, 50), jpeg(other)]
    assert conflicts(marked(files, "aabbc")) == [[0, 3], [1, 4]]


def test_files_are_read_again_only_where_that_decides_something(monkeypatch):
    monkeypatch.setattr(duplicates, "is_copy", None)
    files = [jpeg(texture(0)), jpeg(texture(0), 50), jpeg(texture(1)), jpeg(texture(1))]
    assert [copies.rows.tolist() for copies in list_copies(marked(files, "aaab"))] == [[2, 3], [0, 1]]


@pytest.mark.parametrize("size", [(1, 1), (40, 40), (3000, 40), (40, 3000)])
def test_flat_photos_of_odd_sizes(size):
    image = Image.new("RGB", size, "white")
    assert conflicts(marked([jpeg(image), jpeg(image, 50)], "ab")) == [[0, 1]]


def test_only_a_copy_is_seen_in_training(train, tmp_path, capsys):
    images = {f"train/{'ab'[seed % 2]}/{seed}.jpg": texture(seed) for seed in range(12)}
    images |= {"test/a/copy.jpg": brighter(texture(0)), "test/b/alike.jpg": drawn(texture(1))}
    for name, image in images.items():
        (path := tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(path, quality=90)
    assert train(tmp_path / "data").metrics["seen_in_training"] == 1
    assert "alike.jpg" not in (tmp_path / "run/duplicates.csv").read_text()
    assert "scored as new: test/b/alike.jpg." in capsys.readouterr().err
