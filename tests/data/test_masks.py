import json

import numpy as np
import pytest
from label_files import CAT, DOG, boxes_in, coco, masks_of, photo, read, reasons, save, voc, write
from PIL import Image, ImageFilter

from myna.data.annotations.scheme import IGNORED
from myna.data.targets import Labels, Masks, Objects
from myna.errors import InputError
from myna.state import State, from_state, to_state

RED, GREEN, BLACK = (200, 0, 0), (0, 200, 0), (0, 0, 0)


def stripes(values, dtype=np.uint8):
    """A 40 × 20 mask with a vertical stripe of each value."""
    return np.array(values, dtype)[np.tile(np.arange(40) * len(values) // 40, (20, 1))]


def with_palette(indices, colours):
    image = Image.fromarray(indices)
    image.putpalette([channel for colour in colours + [(9, 9, 9)] * (256 - len(colours)) for channel in colour])
    return image


def folder(root, *masks, suffix=".png"):
    for i, mask in enumerate(masks):
        photo(root / f"images/{i}.jpg")
        save(root / f"masks/{i}{suffix}", mask)
    return root


@pytest.mark.parametrize(
    ("mask", "classes", "indices"),
    [
        (with_palette(stripes([0, 1, 2, 255]), [BLACK, RED, GREEN]), ["0", "1", "2"], [0, 1, 2, IGNORED]),
        (stripes([0, 1, 255]), ["background", "foreground"], [0, 1, IGNORED]),
        (stripes([0, 255]), ["background", "foreground"], [0, 1]),
        (stripes([0, 1], bool), ["background", "foreground"], [0, 1]),
        (stripes([0, 85, 170, 255]), ["0", "85", "170", "255"], [0, 1, 2, 3]),
        (stripes([1, 2, 300], np.uint16), ["1", "2", "300"], [0, 1, 2]),
        (stripes([BLACK, RED, GREEN]), ["#000000", "#00c800", "#c80000"], [0, 2, 1]),
    ],
)
def test_values_become_classes_and_come_back(tmp_path, mask, classes, indices):
    dataset = read(folder(tmp_path, mask))
    (found,) = masks_of(dataset)
    assert (type(dataset.targets), dataset.targets.classes) == (Masks, classes)
    assert (dataset.repairs, found.dtype) == ((), np.int16)
    assert np.array_equal(found, stripes(indices, np.int16))
    scheme = from_state(State(json.loads(json.dumps(to_state(dataset.targets.scheme).metadata)), {}), {})
    assert scheme == dataset.targets.scheme
    with Image.open(tmp_path / "masks/0.png") as original:
        written = scheme.to_image(found)
        assert np.array_equal(written, original.convert("L") if original.mode == "1" else original)
        assert np.array_equal(
            np.array(written.convert("RGB"))[found >= 0], np.array(original.convert("RGB"))[found >= 0]
        )


def test_255_is_decided_once_and_stated(tmp_path):
    dataset = read(folder(tmp_path, stripes([0, 255]), stripes([0, 1, 2])))
    assert np.array_equal(masks_of(dataset)[0], stripes([0, IGNORED], np.int16))
    assert "255 marks pixels to ignore" in dataset.notes[0]


@pytest.mark.parametrize(
    "masks",
    [
        [with_palette(stripes([0, 1]), [BLACK, RED]), with_palette(stripes([1, 0]), [RED, BLACK])],
        [with_palette(stripes([0, 1]), [BLACK, RED]), stripes([BLACK, RED]), stripes([(9, 9, 9, 0), (*RED, 255)])],
        [stripes([0, 255]), stripes([BLACK, (255,) * 3]), with_palette(stripes([0, 1]), [BLACK, (255,) * 3])],
        [stripes([0, 1]), with_palette(stripes([0, 1]), [BLACK, RED])],
        [stripes([(*BLACK, 0), (*BLACK, 255)])],
    ],
)
def test_masks_saved_in_different_modes_agree(tmp_path, masks):
    dataset = read(folder(tmp_path, *masks))
    assert len(dataset.targets.classes) == 2
    assert (masks_of(dataset) == stripes([0, 1])).all()


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_a_noisy_binary_mask_is_thresholded(tmp_path, suffix):
    rows, columns = np.mgrid[:20, :40]
    disc = np.hypot(rows - 10, columns - 18) < 8
    soft = Image.fromarray(disc.astype(np.uint8) * 255).filter(ImageFilter.GaussianBlur(0.6))
    dataset = read(folder(tmp_path, soft, suffix=suffix))
    assert (dataset.targets.scheme.values, dataset.targets.scheme.thresholded) == ((0, 255), True)
    assert (masks_of(dataset) == disc).mean() > 0.99


def test_a_jpeg_of_three_classes_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"0\.jpg is a JPEG.*PNG"):
        read(folder(tmp_path, stripes([0, 128, 255]), suffix=".jpg"))


@pytest.mark.parametrize(
    ("values", "strays"), [([0, 255], [7, 128, 250]), ([BLACK, RED], [(9, 0, 0), (99, 0, 0), GREEN])]
)
def test_stray_values_are_ignored_and_counted(tmp_path, values, strays):
    mask = stripes(values)
    mask[:3, 20] = strays
    dataset = read(folder(tmp_path, stripes(values), mask))
    assert (len(dataset.targets.classes), [entry.name for entry in dataset.repairs]) == (2, ["images/1.jpg"])
    assert (masks_of(dataset) == IGNORED).sum() == 3


def test_a_thin_rare_index_is_a_class(tmp_path):
    mask = stripes([0, 1])
    mask[3, :4] = 2
    assert read(folder(tmp_path, mask)).targets.classes == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("picture", "mask"),
    [
        ("images/{}/a.jpg", "labels/{}/a.png"),
        ("{}/images/a.JPG", "{}/annotations/a.png"),
        ("{}/a.jpg", "{}/a_mask.png"),
        ("{}/a.bmp", "{}/a.png"),
        ("{}/a.png", "{}_labels/a_L.png"),
        ("{}/img/image_1.png", "{}/gt/mask_1.png"),
        ("mask data/{}_images/a.jpg", "mask data/{}_masks/a.jpg.png"),
    ],
)
def test_pairing(tmp_path, picture, mask):
    for split, values in (("train", [0, 1]), ("val", [1, 0])):
        photo(tmp_path / picture.format(split))
        save(tmp_path / mask.format(split), stripes(values))
    dataset = read(tmp_path)
    assert (dataset.splits.tolist(), dataset.skipped) == (["train", "validation"], ())
    assert masks_of(dataset)[:, 0, 0].tolist() == [0, 1]


def test_voc_segmentation_beside_its_boxes(tmp_path):
    for stem, split in (("a", "train"), ("b", "val")):
        photo(tmp_path / f"JPEGImages/{stem}.jpg")
        voc(tmp_path / f"Annotations/{stem}.xml", [CAT])
        save(tmp_path / f"SegmentationClass/{stem}.png", stripes([BLACK, RED]))
        save(tmp_path / f"SegmentationObject/{stem}.png", stripes([BLACK, GREEN]))
        write(tmp_path / f"ImageSets/Segmentation/{split}.txt", stem)
    write(tmp_path / "labelmap.txt", "# label:color_rgb:parts:actions\nbackground:0,0,0::\ncat:200,0,0::\n")
    dataset = read(tmp_path)
    assert (dataset.targets.classes, set(dataset.splits)) == (["background", "cat"], {"train", "validation"})
    assert read(tmp_path, targets=Objects).ids.tolist() == ["JPEGImages/a.jpg", "JPEGImages/b.jpg"]


@pytest.mark.parametrize("names", [("photos", "masks"), ("mask", "no_mask"), ("labels", "bottles")])
def test_class_folders_with_the_names_of_masks(tmp_path, photos, names):
    dataset = read(photos.classes(tmp_path, dict.fromkeys(names, 3)))
    assert (type(dataset.targets), dataset.targets.classes) == (Labels, sorted(names))


def test_a_class_called_images_needs_the_task(tmp_path, photos):
    photos.classes(tmp_path, {"images": 3, "masks": 3})
    with pytest.raises(InputError, match=r'\(images, masks\) really are classes, pass task="classify"'):
        read(tmp_path)
    assert read(tmp_path, targets=Labels).targets.classes == ["images", "masks"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("classes.txt", "background\nroad\ncar\nvoid"),
        ("classes.txt", "road\ncar"),
        ("_classes.csv", "Pixel Value, Class\n0, background\n2, car\n1, road"),
    ],
)
def test_class_names_and_ignore_index(tmp_path, name, text):
    write(folder(tmp_path, stripes([0, 1, 2, 3])) / name, text)
    dataset = read(tmp_path, ignore_index=3)
    assert (dataset.targets.classes, dataset.repairs) == (["background", "road", "car"], ())
    assert np.array_equal(masks_of(dataset)[0], stripes([0, 1, 2, IGNORED], np.int16))


def test_masks_that_pair_with_no_photo_are_not_a_class(tmp_path):
    (folder(tmp_path, stripes([0, 1])) / "masks/0.png").rename(tmp_path / "masks/task-7.png")
    with pytest.raises(InputError, match="no labels that go with them"):
        read(tmp_path)


def test_a_model_reads_masks_by_its_own_scheme(tmp_path):
    label_format = read(folder(tmp_path / "a", stripes([0, 1, 2, 255]))).label_format
    dataset = read(folder(tmp_path / "b", stripes([2, 255]), stripes([0, 7])), label_format=label_format)
    assert masks_of(dataset)[:, 0, [0, -1]].tolist() == [[2, IGNORED], [0, IGNORED]]
    assert [entry.name for entry in dataset.repairs] == ["images/1.jpg"]


def test_masks_that_cannot_be_used(tmp_path):
    with pytest.raises(InputError, match=r"masks.0\.png is 40 × 10, but its photo .*images.0\.jpg is 40 × 20"):
        read(folder(tmp_path / "size", stripes([0, 1])[:10]))
    with pytest.raises(InputError, match="two or more classes"):
        read(folder(tmp_path / "blank", stripes([0])))
    with pytest.raises(InputError, match="over the limit of 255 classes"):
        read(folder(tmp_path / "many", *(stripes(range(i, i + 10), np.uint16) for i in range(0, 300, 10))))


def test_a_damaged_mask_stops_the_run_unless_it_may_be_skipped(tmp_path):
    folder(tmp_path, *[stripes([0, 1])] * 4)
    (tmp_path / "masks/0.png").write_bytes((tmp_path / "masks/0.png").read_bytes()[:50])
    (tmp_path / "masks/1.png").unlink()
    with pytest.raises(InputError, match=r'masks.0\.png .*truncated.*unlabelled="skip"'):
        read(tmp_path)
    assert reasons(read(tmp_path, unlabelled="skip").skipped) == ["mask: truncated or damaged", "no labels"]
    save(tmp_path / "masks/0.png", stripes([0, 1]))
    assert not masks_of(read(tmp_path, unlabelled="background"))[1].any()


def test_the_mask_of_a_rotated_photo_may_be_in_either_frame(tmp_path):
    upright = np.rot90(stripes([0, 1, 2]), -1)
    folder(tmp_path, stripes([0, 1, 2]), upright)
    for i in range(2):
        photo(tmp_path / f"images/{i}.jpg", orientation=6)
    assert (masks_of(read(tmp_path)) == upright).all()


def test_coco_polygons_cover_the_pixels_whose_centres_are_inside(tmp_path):
    photo(tmp_path / "a.jpg")
    coco(tmp_path / "a.json", {"a.jpg": [CAT]}, segmentation=[[4, 2, 20, 2, 4, 10]])
    dataset, (y, x) = read(tmp_path), np.mgrid[:20, :40] + 0.5
    assert (dataset.targets.classes, read(tmp_path, targets=Objects).targets.classes) == (
        ["background", "cat"],
        ["cat"],
    )
    assert np.array_equal(masks_of(dataset)[0], (x > 4) & (y > 2) & ((x - 4) / 16 + (y - 2) / 8 < 1))
    coco(tmp_path / "a.json", {"a.jpg": [CAT]}, segmentation=[[4, 2, 20, 2, 20, 10, 4, 10]])
    assert isinstance(read(tmp_path).targets, Objects)
    assert masks_of(read(tmp_path, targets=Masks)).sum() == 16 * 8


def test_run_length_masks_match_cocos_own_code(tmp_path):
    from faster_coco_eval.core import mask as coco_mask

    truth = np.zeros((20, 40), np.uint8)
    truth[3:15, 6:31] = np.random.default_rng(0).random((12, 25)) < 0.8
    encoded = coco_mask.encode(np.asfortranarray(truth))
    plain = np.diff(np.flatnonzero(np.diff(np.r_[2, truth.T.ravel(), 2]))).tolist()
    photo(tmp_path / "a.jpg")
    for counts in (encoded["counts"].decode(), plain):
        coco(tmp_path / "a.json", {"a.jpg": [DOG]}, segmentation={"size": [20, 40], "counts": counts}, bbox=[])
        assert np.array_equal(masks_of(read(tmp_path))[0], truth)
        assert boxes_in(read(tmp_path, targets=Objects))[0].xyxy.tolist() == [[6, 3, 31, 15]]


def test_yolo_polygons_put_small_shapes_on_top_and_ignore_bare_boxes(tmp_path):
    photo(tmp_path / "a.jpg")
    write(tmp_path / "a.txt", "0 0 0 .1 0 .1 .5 0 .5\n1 0 0 .5 0 .5 1 0 1\n1 .9 .5 .2 1")
    mask = masks_of(read(tmp_path, targets=Masks))[0]
    assert mask[0, [0, 10, 25, 39]].tolist() == [1, 2, 0, IGNORED]


def test_a_speck_of_1_does_not_make_255_ignored(tmp_path, photos):
    for i in range(3):
        photos.one(tmp_path / "images" / f"{i}.png")
        mask = np.zeros((20, 24), np.uint8)
        mask[2:9, 2:9], mask[11:18, 11:18], mask[0, 0] = 128, 255, i == 0
        (tmp_path / "masks").mkdir(exist_ok=True)
        Image.fromarray(mask).save(tmp_path / "masks" / f"{i}.png")
    assert read(tmp_path).targets.scheme.values == (0, 128, 255)


def test_masks_in_stored_pixels_are_turned_by_180_degrees_too(tmp_path):
    folder(tmp_path, *[stripes([0, 1, 2])] * 2)
    for i, orientation in enumerate((6, 3)):
        photo(tmp_path / f"images/{i}.jpg", orientation=orientation)
    dataset = read(tmp_path)
    assert np.array_equal(dataset.targets.read(1, dataset.photos.items[1]), np.rot90(stripes([0, 1, 2]), 2))
    assert dataset.targets.digest(1)


def test_a_folder_for_each_photo_and_its_mask(tmp_path):
    for name in "ab":
        photo(tmp_path / name / "img.png")
        save(tmp_path / name / "label.png", stripes([0, 1]))
    assert (type(read(tmp_path).targets), read(tmp_path).ids.tolist()) == (Masks, ["a/img.png", "b/img.png"])
