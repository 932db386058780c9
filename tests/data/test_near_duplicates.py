import io
import itertools
import tracemalloc

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps
from scipy.sparse.csgraph import connected_components
from sklearn.datasets import load_digits

from myna.data.images.near_duplicates import are_alike, duplicate_groups
from myna.data.images.photo import Photo
from myna.data.images.signatures import SIGNATURE_LENGTH, SIGNATURE_SIDE, colours, greys, signature


def texture(seed, size=(200, 160)):
    """Blotches at several scales, as in a photo."""
    rng = np.random.default_rng(seed)
    layers = (Image.fromarray(rng.integers(0, 256, (n, n, 3), np.uint8)).resize(size) for n in (4, 10, 24))
    return Image.fromarray(np.mean([np.asarray(layer) for layer in layers], 0).astype(np.uint8))


def signatures_of(images, side=SIGNATURE_SIDE, quality=95):
    def pixels(image):
        image.save(file := io.BytesIO(), "JPEG", quality=quality)
        return Photo(file.getvalue(), "photo").pixels((side, side), None, crop=1.0)

    return signature(np.stack([pixels(image) for image in images]))


def all_apart(groups):
    return groups.tolist() == list(range(len(groups)))


@pytest.mark.parametrize("side", [8, 30, 57, 224, 449, 518])
def test_a_signature_is_the_same_picture_at_any_size(side):
    ramp = (np.arange(side) + 0.5) / side * 255
    pixels = np.stack(np.broadcast_arrays(ramp[:, None], ramp, 100), -1).round().astype(np.uint8)
    rows = signature(pixels[None])
    assert rows.shape == (1, SIGNATURE_LENGTH) and rows.dtype == np.uint8
    ramp = (np.arange(30) + 0.5) / 30 * 255
    assert np.abs(greys(rows)[0] - (0.299 * ramp[:, None] + 0.587 * ramp + 11.4))[2:-2, 2:-2].max() < 2.5
    assert np.abs(colours(rows)[0, 1, 4] - np.array([64, 191, 100])).max() < 2


@pytest.mark.parametrize(
    ("change", "quality"),
    [
        (lambda image: image, 30),
        (lambda image: image.resize((67, 53)), 90),
        (lambda image: ImageEnhance.Brightness(image).enhance(1.2), 90),
        (lambda image: ImageEnhance.Contrast(image).enhance(0.7), 90),
        (lambda image: image.crop((6, 5, 194, 155)), 90),
        (lambda image: image.crop((6, 5, 200, 160)), 90),
        (ImageOps.mirror, 90),
    ],
)
def test_copies_are_found(change, quality):
    images = [texture(seed) for seed in range(12)]
    rows = np.concatenate([signatures_of(images), signatures_of(map(change, images), quality=quality)])
    assert duplicate_groups(rows).tolist() == 2 * list(range(12))


def test_the_search_agrees_with_checking_every_pair():
    rng = np.random.default_rng(0)
    boxes = rng.integers(0, 4, (40, 4)) * [1, 1, -1, -1] + [0, 0, 200, 160]
    images = [texture(rng.integers(12)).crop(tuple(map(int, box))) for box in boxes]
    rows = signatures_of(ImageOps.mirror(image) if rng.random() < 0.3 else image for image in images)
    first, second = np.triu_indices(40, 1)
    joined = np.zeros((40, 40), bool)
    for mirrored in (False, True):
        joined[first, second] |= are_alike(rows[first], rows[second], np.full(len(first), mirrored))
    expected, groups = connected_components(joined, directed=False)[1], duplicate_groups(rows)
    assert len(set(groups)) <= 12
    assert ((groups[:, None] == groups) == (expected[:, None] == expected)).all()


def test_copies_are_found_across_blocks():
    noise = np.random.default_rng(0).integers(0, 250, (400, 40, 40, 3), np.uint8)
    assert duplicate_groups(signature(np.concatenate([noise, noise + 3]))).tolist() == 2 * list(range(400))


def test_different_things_on_one_background_stay_apart():
    images = [texture(0) for _ in range(12)]
    for seed, image in enumerate(images, 1):
        image.paste(texture(seed).crop((0, 0, 60, 60)), (70, 50))
    assert all_apart(duplicate_groups(signatures_of(images)))


def test_one_shape_in_different_colours_stays_apart():
    grey = texture(0).convert("L")
    images = [ImageOps.colorize(grey, "black", "white", colour) for colour in ("red", "green", "blue", "grey")]
    assert all_apart(duplicate_groups(signatures_of(images)))


@pytest.mark.parametrize("noise", [2, 20])
@pytest.mark.parametrize("side", [24, 64, 224])
def test_one_colour_with_independent_noise_stays_apart(side, noise):
    pixels = np.random.default_rng(0).normal((200, 40, 40), noise, (30, side, side, 3)).clip(0, 255)
    assert all_apart(duplicate_groups(signature(pixels.astype(np.uint8))))


def test_flat_photos_are_joined_only_if_identical():
    shades = [*itertools.product((0, 120, 124, 255), repeat=3), (0, 0, 0)]
    pixels = np.broadcast_to(np.array(shades, np.uint8)[:, None, None], (65, 64, 64, 3))
    assert duplicate_groups(signature(pixels)).tolist() == [*range(64), 0]


@pytest.mark.parametrize(("stored", "side"), [(8, 8), (8, 64), (28, 28), (28, 64)])
def test_tiny_photos_are_joined_only_if_identical(stored, side):
    digits = (load_digits().images[[*range(400), 7]] * 15).astype(np.uint8)
    images = (Image.fromarray(digit).resize((stored, stored)).resize((side, side)).convert("RGB") for digit in digits)
    groups = duplicate_groups(signature(np.stack(list(images))), np.full(401, stored) if side > stored else None)
    assert groups.tolist() == [*range(400), 7]


def test_memory_is_linear_when_all_photos_are_alike():
    def peak(count):
        rows = signatures_of([texture(0)]) + np.random.default_rng(0).integers(
            0, 2, (count, SIGNATURE_LENGTH), np.uint8
        )
        tracemalloc.start()
        try:
            assert not duplicate_groups(rows).any()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(3000) < 3.5 * peak(1000)


@pytest.mark.parametrize("count", [0, 1])
def test_too_few_photos_for_a_pair(count):
    assert duplicate_groups(signature(np.zeros((count, 64, 64, 3), np.uint8))).tolist() == [0] * count
