"""Runs that were saved in each format still open, whole, and predict what they did. Never make these archives again.

Each holds tiny runs on made-up data, with an input and what was predicted for it in float32.
"""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import myna
from myna.runs.format import FORMAT_VERSION


def near(value):
    if isinstance(value, dict):
        return {key: near(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(near, value))
    return pytest.approx(value, rel=2e-3, abs=1e-5) if isinstance(value, float) else value


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_saved_runs_predict_the_same(version, tmp_path, monkeypatch):
    monkeypatch.setenv("MYNA_PRECISION", "float32")
    with tarfile.open(Path(__file__).parent / "saved_runs" / f"format-{version}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    cases = sorted(tmp_path.iterdir())
    assert len(cases) >= 4
    for case in cases:
        model, (given,) = myna.load(case / "run"), case.glob("input.*")
        assert json.loads((case / "run" / "model.json").read_bytes())["format_version"] == version
        assert model.metrics == json.loads((case / "run" / "metrics.json").read_bytes())
        if model.task == "segment":
            found = np.array(Image.open(model.predict(given, case / "out")[0]["mask"]))
            assert (found == np.array(Image.open(case / "mask.png"))).mean() > 0.999
        else:
            found = [{key: value for key, value in row.items() if key != "input"} for row in model.predict(given)]
            assert found == near(json.loads((case / "expected.json").read_bytes()))
        again = myna.load(model.save(case / "again"))
        assert model.task == "segment" or again.predict(given) == model.predict(given)
        if given.suffix == ".png":
            assert model.export(case / "model.onnx").stat().st_size


def test_an_earlier_run_is_not_resumed(tmp_path):
    with tarfile.open(Path(__file__).parent / "saved_runs" / "format-2.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    with pytest.raises(myna.InputError, match="another version of Myna"):
        myna.train({"a": [0.5, 1.5, 4.0], "y": [0.1, 0.2, 0.4]}, tmp_path / "table-regress" / "run", resume=True)
