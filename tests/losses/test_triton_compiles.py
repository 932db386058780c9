"""The Triton kernels compile for real cards, and the tuned ones stay as lean as when they were tuned."""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

triton = pytest.importorskip("triton")

# What the kernels that the tiles were tuned on took, on sm_90 under Triton 3.8: bytes spilled, barriers, and the
# width in bits of the loads that read the logits, with how many loads had at least that width.
BUDGETS = {
    ("1,000 classes, smoothed", "short_rows"): (0, 41, 64, 18),
    ("1,000 classes, smoothed", "count_ahead"): (0, 1, 128, 4),
    ("50,257 classes", "long_rows"): (0, 5, 128, 2),
    ("50,257 classes, smoothed", "long_rows"): (0, 9, 128, 2),
    ("21 planes", "short_rows"): (0, 9, 32, 24),
    ("21 planes, weighted", "short_rows"): (0, 13, 32, 26),
    ("21 classes", "short_rows"): (0, 3, 16, 10),
    ("Dice", "overlap_sums"): (0, 87, 16, 22),
    ("Dice", "overlap_gradient"): (0, 0, 32, 21),
    ("binary focal", "pointwise"): (0, 3, 128, 2),
    ("Gaussian", "pointwise"): (0, 3, 128, 3),
    ("KL", "long_rows"): (8, 10, 128, 8),
}


@functools.cache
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


def test_tuned_kernels_keep_their_wide_loads():
    found = compiled(90, "tuned")
    for (work, kernel), (_, _, width, number) in BUDGETS.items():
        loads = found[work][kernel]["loads"]
        assert sum(bits >= width for bits in loads) >= number, (work, kernel, loads)


@pytest.mark.skipif(not triton.__version__.startswith("3.8."), reason="each Triton has its own spills and barriers")
def test_tuned_kernels_spill_and_wait_no_more():
    found = compiled(90, "tuned")
    for (work, kernel), (spilled, barriers, _, _) in BUDGETS.items():
        assert found[work][kernel]["spilled"] <= spilled, (work, kernel)
        assert found[work][kernel]["barriers"] <= barriers, (work, kernel)


def test_one_binary_serves_a_schedule_in_both_directions():
    assert compiled(90, "schedules") == {
        "label_smoothing": 1,
        "gamma": 1,
        "temperature": 1,
        "normalizer": 1,
        "alignment": 2,
    }
