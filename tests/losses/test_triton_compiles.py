"""The Triton kernels compile for real cards, and the tuned ones stay as lean as when they were tuned."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

triton = pytest.importorskip("triton")

# The figures of the kernels that the tiles were tuned on, for sm_90 under Triton 3.8: bytes spilled, barriers, the bits
# of the narrowest load, and how many loads have at least 64 bits, and 128.
BUDGETS = {
    ("1,000 classes, smoothed", "short_rows"): (0, 41, 32, 18, 4),
    ("1,000 classes, smoothed", "count_ahead"): (0, 1, 32, 4, 4),
    ("50,257 classes", "long_rows"): (0, 5, 16, 3, 2),
    ("50,257 classes", "count_ahead"): (0, 1, 128, 4, 4),
    ("50,257 classes, smoothed", "long_rows"): (0, 9, 16, 3, 2),
    ("21 planes", "short_rows"): (0, 9, 32, 2, 1),
    ("21 planes, weighted", "short_rows"): (0, 13, 32, 2, 1),
    ("21 classes", "short_rows"): (0, 3, 16, 3, 0),
    ("21 classes", "finish"): (0, 1, 64, 1, 0),
    ("Dice", "overlap_sums"): (0, 87, 16, 1, 0),
    ("Dice", "overlap_gradient"): (0, 0, 32, 1, 1),
    ("binary focal", "pointwise"): (0, 3, 16, 2, 2),
    ("Gaussian", "pointwise"): (0, 3, 16, 3, 3),
    ("KL", "long_rows"): (8, 10, 16, 8, 8),
}


def compiled(capability, task):
    environment = {key: value for key, value in os.environ.items() if key != "TRITON_INTERPRET"}
    command = [sys.executable, "-W", "error", Path(__file__).with_name("triton_binaries.py"), str(capability), task]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("capability", [80, 90])
def test_every_kernel_compiles_without_atomics(capability):
    kernels = [item for call in compiled(capability, "everything").values() for item in call.items()]
    names = {
        "short_rows",
        "long_rows",
        "pointwise",
        "picks",
        "overlap_sums",
        "overlap_gradient",
        "count_ahead",
        "finish",
    }
    assert {name for name, _ in kernels} == names
    assert not any(figures["atomics"] for _, figures in kernels)


def test_tuned_kernels_stay_within_their_budgets():
    found = compiled(90, "tuned")
    for (work, kernel), (spilled, barriers, narrowest, wide, widest) in BUDGETS.items():
        figures, name = found[work][kernel], f"{work}: {kernel}"
        assert min(figures["loads"]) >= narrowest, name
        assert sum(bits >= 64 for bits in figures["loads"]) >= wide, name
        assert sum(bits >= 128 for bits in figures["loads"]) >= widest, name
        if triton.__version__.startswith("3.8."):  # Each release places its own spills and barriers.
            assert figures["spilled"] <= spilled, name
            assert figures["barriers"] <= barriers, name


def test_one_binary_serves_a_schedule_in_both_directions():
    assert compiled(90, "schedules") == {
        "label_smoothing": 1,
        "gamma": 1,
        "temperature": 1,
        "normalizer": 1,
        "alignment": 2,
    }
