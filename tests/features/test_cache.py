import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from myna.console import reporting
from myna.data.dataset import ReadOptions
from myna.data.images.scan import scan
from myna.data.read import read_dataset
from myna.features import cache
from myna.features.backbones.backbone import Backbone, Spec
from myna.features.image import ImageFeaturizer
from myna.state import State, key_of

pytestmark = pytest.mark.usefixtures("empty_cache")
MEGABYTE = State({}, {"zeros": np.zeros(10**6, np.uint8)})


class MeanColour:
    """An encoder that counts its photos."""

    batch_size = 1

    def __init__(self, precision="float32", weight=1.0, stop_after=None):
        self.backbone = Backbone(Spec("mean", "mean", 8), {"weight": np.array([weight])})
        self.precision, self.stop_after, self.photos = precision, stop_after, []

    def engine(self):
        return self.function

    def function(self, pixels):
        if self.stop_after and len(self.photos) >= self.stop_after:
            raise KeyboardInterrupt
        self.photos.append(pixels)
        return pixels.mean((1, 2), dtype=np.float32)


def read(data):
    return scan(read_dataset(data, ReadOptions()))


def embed(dataset, encoder, size=8):
    featurizer = ImageFeaturizer(encoder.backbone, None, size, 1.0)
    featurizer.engines["cpu"] = encoder
    return featurizer.transform(dataset, "cpu", use_cache=True)


def run(data, size=8, **options):
    """The features, and how many photos went through the encoder."""
    encoder = MeanColour(**options)
    return embed(read(data), encoder, size)[1].pooled, len(encoder.photos)


def test_a_photo_is_known_by_its_content(data, photos):
    first, count = run(data)
    second, recount = run(data.rename(data.with_name("moved")))
    assert (count, recount) == (20, 0)
    assert (first == second).all()
    photos.one(data.with_name("moved") / "red" / "0.png")
    assert run(data.with_name("moved"))[1] == 1


@pytest.mark.parametrize("change", [{"precision": "int8"}, {"weight": 2.0}, {"size": 9}], ids=str)
def test_other_settings_miss(data, change):
    run(data)
    assert run(data, **change)[1] == 20


def test_an_interrupted_run_keeps_what_it_finished(data, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with pytest.raises(KeyboardInterrupt):
        run(data, stop_after=7)
    features, count = run(data)
    assert count == 13
    assert (features == run(data, weight=2.0)[0]).all()


def test_concurrent_writers_leave_whole_entries():
    states = [State({}, {"x": np.full(10**5, i)}) for i in range(16)]
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(cache.write, [key_of()] * 16, states))
    assert sorted(cache.read(path).arrays["x"].mean() for path in cache.find(key_of())) == list(range(16))


@pytest.mark.parametrize("damage", [lambda b: b[:-50], lambda b: b[:-700] + b"\x55" * 8 + b[-692:], lambda b: b""])
def test_a_damaged_entry_is_a_miss(data, empty_cache, damage):
    expected, _ = run(data)
    (entry,) = empty_cache.rglob("*.safetensors")
    entry.write_bytes(damage(entry.read_bytes()))
    features, count = run(data)
    assert count == 20
    assert (features == expected).all()


def test_a_file_that_changes_after_the_scan_is_not_cached_under_its_old_content(data, photos):
    dataset = read(data)
    photos.one(data / "red" / "0.png", colour=2)
    assert [entry.name for entry in embed(dataset, MeanColour())[0].skipped] == ["red/0.png"]


def test_the_least_recently_used_entry_goes_first(monkeypatch):
    monkeypatch.setenv("MYNA_CACHE_GB", "0.0025")
    keys = [key_of(n=n) for n in range(3)]
    for age, key in enumerate(keys[:2]):
        cache.write(key, MEGABYTE)
        os.utime(cache.find(key)[0], (age, age))
    cache.read(cache.find(keys[0])[0])
    cache.write(keys[2], MEGABYTE)
    assert [len(cache.find(key)) for key in keys] == [1, 0, 1]


def test_a_full_disk_costs_only_time(data, monkeypatch, capsys):
    usage = shutil.disk_usage(data)._replace(free=10**6)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with reporting():
        assert (len(run(data)[0]), cache.size()) == (20, 0)
    assert "under 1 GB free" in capsys.readouterr().err


def test_it_is_private_and_clearing_spares_other_files(empty_cache):
    cache.write(key_of(), MEGABYTE)
    assert [stat.S_IMODE(path.stat().st_mode) for path in sorted(empty_cache.rglob("*"))] == [0o700, 0o600]
    mine = empty_cache / "entries" / "myna-notes.safetensors"
    mine.touch()
    cache.clear()
    assert list(mine.parent.iterdir()) == [mine]


def test_arrays_in_any_layout_come_back_as_they_were(tmp_path):
    table = np.arange(12).reshape(3, 4)
    arrays = {"transposed": table.T, "strided": table[:, ::2], "scalar": np.array(3.0), "empty": np.empty((2, 0))}
    State({}, arrays).save(tmp_path / "file")
    np.testing.assert_equal(State.load(tmp_path / "file").arrays, arrays)
