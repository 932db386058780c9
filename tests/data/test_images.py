import base64
import io
import struct
import zlib

import numpy as np
import pytest
from label_files import read
from PIL import Image, ImageCms, JpegImagePlugin

from myna import InputError
from myna.config import Config
from myna.data.images.photo import Photo
from myna.data.images.scan import scan
from myna.data.in_memory import photos_of
from myna.features.image import ImageFeaturizer

# Four quarters, so that every turn and mirror image differs.
UPRIGHT = np.array([[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (255, 255, 255)]], np.uint8).repeat(32, 0).repeat(32, 1)
STORED = {
    1: UPRIGHT,
    2: UPRIGHT[:, ::-1],
    3: np.rot90(UPRIGHT, 2),
    4: UPRIGHT[::-1],
    5: UPRIGHT.swapaxes(0, 1),
    6: np.rot90(UPRIGHT),
    7: np.rot90(UPRIGHT, 2).swapaxes(0, 1),
    8: np.rot90(UPRIGHT, -1),
}
# UPRIGHT, stored on its side as a phone would. pi-heif has no encoder.
HEIC = base64.b64decode(
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAaFtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAAAAAAAAAAADRpbG9jAAAA"
    "AERAAAIAAQAAAAABxQABAAAAAAAAAEEAAgAAAAACBgABAAAAAAAAACQAAAA4aWluZgAAAAAAAgAAABVpbmZlAgAAAAABAABodmMxAAAAABVpbmZl"
    "AgAAAQACAABFeGlmAAAAAA5waXRtAAAAAAABAAAA4GlwcnAAAADAaXBjbwAAAHhodmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNgAAEAGEABDAH/"
    "/wNwAAADAJAAAAMAAAMAHroCQGEAAQArQgEBA3AAAAMAkAAAAwAAAwAeoCCBBZbqSSmubgIaDAgAAAMAyAAAAwAIQGIAAQAHRAHBcrAiQAAAABNj"
    "b2xybmNseAABAA0ABoAAAAAUaXNwZQAAAAAAAABAAAAAQAAAABBwaXhpAAAAAAMICAgAAAAJaXJvdAMAAAAYaXBtYQAAAAAAAAABAAEFgQIDBIUA"
    "AAAaaXJlZgAAAAAAAAAOY2RzYwACAAEAAQAAAG1tZGF0AAAAPSgBrwngITl1X1/5lX//+mbX//ycx1nnn8/vjnf0+RN/7mvHCf/85dEB9kaff+Ud"
    "iD3f/2tKdP1u1o/eVTAAAAAGRXhpZgAATU0AKgAAAAgAAQESAAMAAAABAAYAAAAAAAA="
)


def round_trip(image, kind, intensity_range=None, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return Photo(file.getvalue(), "photo").pixels((64, 64), intensity_range, crop=1.0).astype(int)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", STORED)
def test_exif_orientation(kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    assert np.abs(round_trip(Image.fromarray(STORED[orientation]), kind, exif=exif) - UPRIGHT).mean() < 8


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("P", "PNG"), ("P", "GIF"), ("RGBA", "WEBP"), ("RGB", "BMP"), ("RGB", "AVIF")],
)
def test_modes_and_formats(mode, kind):
    assert np.abs(round_trip(Image.fromarray(UPRIGHT).convert(mode), kind) - UPRIGHT).mean() < 8


def test_heic_is_read_upright():
    assert np.abs(Photo(HEIC, "photo").pixels((64, 64), None, crop=1.0).astype(int) - UPRIGHT).mean() < 8


def test_grey_and_transparency():
    assert (round_trip(Image.new("L", (9, 5), 77), "PNG") == 77).all()
    assert (round_trip(Image.new("RGBA", (9, 5), (0, 0, 0, 0)), "PNG") == 255).all()
    assert (round_trip(Image.new("LA", (9, 5), (0, 51)), "PNG") == 204).all()
    assert (round_trip(Image.new("P", (9, 5), 0), "PNG", transparency=0) == 255).all()


def test_colour_profiles_are_applied_and_broken_ones_ignored():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be"))
    red = Image.new("RGB", (8, 8), (255, 0, 0))
    assert np.abs(round_trip(red, "PNG", icc_profile=swapped) - (0, 0, 255)).max() < 3
    assert (round_trip(red, "PNG", icc_profile=b"nonsense") == (255, 0, 0)).all()


def test_the_centre_is_kept():
    wide = np.pad(UPRIGHT, ((0, 0), (50, 50), (0, 0)))
    assert (round_trip(Image.fromarray(wide), "PNG") == UPRIGHT).all()


@pytest.mark.parametrize(("kind", "dtype"), [("PNG", np.uint16), ("TIFF", np.uint16), ("TIFF", np.float32)])
def test_deep_photos_are_scaled_not_clipped(kind, dtype):
    assert (round_trip(Image.fromarray(np.full((8, 8), 1200, dtype)), kind, intensity_range=(1000, 2000)) == 51).all()


def test_a_large_jpeg_is_decoded_small(monkeypatch):
    sizes, load = [], JpegImagePlugin.JpegImageFile.load
    monkeypatch.setattr(JpegImagePlugin.JpegImageFile, "load", lambda image: sizes.append(image.size) or load(image))
    round_trip(Image.new("RGB", (4000, 3000)), "JPEG")
    assert set(sizes) == {(500, 375)}


def test_damaged_files_are_skipped_and_trailing_bytes_accepted(tmp_path, photos):
    whole = photos.one(tmp_path / "a" / "whole.jpg", size=(99, 99)).read_bytes()
    files = {"cut": whole[: len(whole) // 2], "empty": b"", "text": b"<html>", "trailing": whole + b"more"}
    for name, content in files.items():
        (tmp_path / "a" / f"{name}.jpg").write_bytes(content)
    featurizer = ImageFeaturizer.fit(dataset := read(tmp_path), Config(backbone="none"))
    dataset, signatures = featurizer.signatures(dataset, use_cache=True)
    assert dataset.ids.tolist() == ["a/trailing.jpg", "a/whole.jpg"]
    assert (signatures[0] == signatures[1]).all()
    assert {entry.name: entry.reason for entry in dataset.skipped} == {
        "a/cut.jpg": "truncated or damaged",
        "a/empty.jpg": "empty file",
        "a/text.jpg": "not a photo that Myna can read",
    }


@pytest.mark.parametrize(("side", "refused"), [(14_200, False), (16_000, True), (60_000, True)])
def test_the_pixel_limit_is_checked_from_the_header(tmp_path, photos, side, refused):
    path = photos.one(tmp_path / "a" / "huge.png")
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    if refused:
        with pytest.raises(InputError, match=r"huge\.png is over the limit of 250 megapixels"):
            read(tmp_path)
    else:
        assert read(tmp_path).photos.items[0].size == (side, side)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
def test_the_whole_photo_and_its_scanned_size_are_upright(tmp_path, suffix):
    stored, exif, path = np.zeros((200, 400, 3), np.uint8), Image.Exif(), tmp_path / f"a{suffix}"
    stored[:, :200], exif[274] = 255, 6
    Image.fromarray(stored).save(path, exif=exif)
    whole = Photo(path).pixels((10, 30), None)
    (scanned,) = scan(photos_of([path], with_folders=False)).photos
    assert (whole.shape, scanned.size) == ((30, 10, 3), (200, 400))
    assert whole[:12].min() > 240 > 15 > whole[18:].max()
