"""The graph's resizing against Pillow's and torch's, at other sizes than the traced ones."""

import io
import warnings

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from torch.nn import functional as F

from myna.data.images.photo import Photo
from myna.export.graph import trace
from myna.export.resizing import resize_photo


def traced(function, example):
    with warnings.catch_warnings(action="ignore"):
        session = onnxruntime.InferenceSession(trace(function, example)[0])
    return lambda array: session.run(None, {"in0": array})[0]


@pytest.mark.parametrize("crop", [None, 1.0, 0.875])
def test_photos_are_resized_as_in_training(crop):
    size = (32, 32) if crop else (48, 16)
    resize = traced(lambda x: resize_photo(x, *size[::-1], crop), torch.zeros(60, 80, 3, dtype=torch.uint8))
    # Pillow's order of the two axes varies. In mid greys nothing is clipped between them, so only rounding differs.
    for shape in [(1, 1), (3, 7), (32, 32), (57, 90), (191, 192), (700, 333), (1013, 1500), (40, 9000)]:
        photo, file = np.random.default_rng(0).integers(64, 192, (*shape, 3), np.uint8), io.BytesIO()
        Image.fromarray(photo).save(file, "BMP")
        expected = Photo(file.getvalue(), "photo").pixels(size, None, crop)
        error = np.abs(resize(photo).astype(int) - expected)
        assert error.max() <= 2, shape
        assert error.mean() < 0.35, shape


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.adaptive_avg_pool2d(x, 2),
        lambda x: F.adaptive_avg_pool2d(x, (5, 3)),
        lambda x: F.interpolate(x, (9, 4), mode="bicubic", antialias=True),
    ],
)
def test_substitutes_give_torchs_results(function):
    run = traced(function, torch.zeros(1, 2, 6, 8))
    for shape in [(1, 1), (3, 3), (9, 4), (7, 37)]:
        x = torch.randn(1, 2, *shape)
        np.testing.assert_allclose(run(x.numpy()), function(x), atol=1e-5)
