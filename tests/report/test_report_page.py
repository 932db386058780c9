"""What a report says, and what it leaves out."""

import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from report_cases import HOSTILE, TASKS, case, metrics_of, photo

from myna.data.dataset import Dataset, Example, Skipped
from myna.report.charts import axis
from myna.report.page import render
from myna.tasks.findings import GALLERY, Findings, Sight, Verdict


def sections(page):
    return dict(re.findall(r'<section id="(\w+)">(.*?)</section>', page, re.S))


@pytest.mark.parametrize(
    ("task", "middle", "end"),
    [
        ("classify", "classes confusions", ""),
        ("detect", "classes confusions", "sights"),
        ("segment", "classes confusions", "sights"),
        ("regress", "predictions", ""),
    ],
)
def test_sections_come_in_order(tmp_path, task, middle, end):
    page = render(*case(task, tmp_path))
    assert (
        list(sections(page))
        == f"data learning {middle} calibration deferral mistakes suspects duplicates {end}".split()
    )
    assert ("<img" in page) == (task != "regress")


@pytest.mark.parametrize("task", TASKS)
def test_any_figure_may_be_missing(tmp_path, task):
    dataset, metrics, findings = case(task, tmp_path)
    metrics["training"]["curves"] = [{"lines": {"a": [[0, 1]], "b": []}, "log_x": log} for log in (True, False)]
    for changed in [{}, *(metrics | {key: None} for key in metrics)]:
        assert not re.search(r"\b(None|nan)\b", render(dataset, changed, findings, thumbnails=False))
    assert "has no score" in render(replace(dataset, examples=()), {}, Findings([]))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, "Accuracy without them: 87%"),
        ({}, "--exclude RUN/suspects.csv"),
        ({}, "--finetune"),
        ({}, "crested serpent eagle (55%)"),
        ({}, "Training left out 7 labels"),
        ({"without_seen": None}, "says nothing about new photos"),
        ({"photos": 12}, "Few photos were scored"),
        ({"split": "held-out"}, "There is no test split"),
        ({"calibration_error": 0.2}, "poorly calibrated"),
        ({"coverage": 0.8}, "sets fall short"),
        ({"bits": 2.3, "accuracy": 0.2}, "No better than guessing"),
        ({"accuracy": 0.9999}, "&gt;99.9%"),
        ({"seen_in_training": 0, "training": {}}, "no reason to doubt"),
        ({"training": {"whole_network": True}}, "myna audit"),
        (
            {"training": {"finetune": {"kept": False, "measure": "bits", "frozen": 1, "finetuned": 2}}},
            "kept the frozen",
        ),
    ],
)
def test_the_verdict(tmp_path, changes, words):
    dataset, metrics, findings = case("classify", tmp_path, count=4)
    assert words in re.sub("<.*?>", "", render(dataset, metrics | changes, findings, thumbnails=False))


def test_galleries_choose_and_mark(tmp_path):
    dataset, metrics, findings = case("classify", tmp_path, count=12)
    findings.verdicts[3].suggested = findings.verdicts[3].label
    found = sections(render(dataset, metrics, findings))
    assert re.findall(r'alt="(\d+)', found["mistakes"]) == ["0", "6", "9"]
    assert re.findall(r'alt="(\d+)', found["suspects"]) == ["0", "1", "2", "3"]
    assert [found["duplicates"].count(mark) for mark in ("different labels", "across splits")] == [1, 2]


def test_an_audit_of_predictions_leads_with_the_labels(tmp_path):
    dataset, _, findings = case("classify", tmp_path)
    page = render(dataset, {"task": "classify", "unit": "row", "split": None}, findings, audit=True)
    assert list(sections(page)) == ["suspects", "mistakes", "duplicates", "data"]
    assert "<img" not in page
    assert "Try it" not in page


@pytest.mark.parametrize("task", TASKS)
def test_no_path_and_no_pixel(tmp_path, task):
    dataset, metrics, findings = case(task, tmp_path, HOSTILE)
    dataset = replace(dataset, notes=(f"Read {tmp_path}/a.",), repairs=(Skipped("/private/b.png", "clipped"),))
    page = render(dataset, metrics, findings, thumbnails=False)
    assert not any(text in page for text in (str(tmp_path), "/private", "data:image", "\0", "\u202e", "W" * 100))


def test_unreadable_photos_get_cards_without_pictures(tmp_path):
    dataset, metrics, findings = case("segment", tmp_path)
    dataset.examples[1].path.unlink()
    dataset.examples[2].path.write_bytes(b"changed")
    assert sections(render(dataset, metrics, findings))["suspects"].count("cannot be read") == 2


def test_full_galleries_of_noise_stay_small(tmp_path):
    rng = np.random.default_rng(0)
    noise = photo(tmp_path / "noise.png", 255 * rng.integers(0, 2, (320, 320, 3)))
    examples = [replace(noise, name=str(i), split="test") for i in range(4 * GALLERY)]
    mask = rng.integers(0, 7, (320, 320))
    findings = Findings(
        [Verdict(example, "a", "b", 1, i >= GALLERY) for i, example in enumerate(examples)],
        [examples[i : i + 8] for i in range(GALLERY)],
        {example.name: Sight(true_mask=mask, found_mask=mask) for example in examples},
    )
    dataset = Dataset(tmp_path, "noise", tuple(examples), task="segment", names=HOSTILE)
    assert len(render(dataset, metrics_of("segment", HOSTILE), findings).encode()) < 10_000_000


def test_the_page_does_not_grow_with_the_data(tmp_path):
    names = [f"class {i}" for i in range(10_000)]
    examples = tuple(Example(tmp_path, str(i), names[i % len(names)], "test") for i in range(50_000))
    findings = Findings([Verdict(example, example.label, "x", 1, True) for example in examples], [examples])
    skipped = tuple(Skipped(name, name) for name in names)
    assert len(render(Dataset(tmp_path, "big", examples, skipped), metrics_of("classify", names), findings)) < 500_000


@pytest.mark.parametrize("values", [[0, 0], [1, 1], [-3, -3], [1e-12, 3e-12], [1e9, 1e9 + 7], [-5e20, 2], [0.1, 0.3]])
def test_axes_take_in_their_values(values):
    found = axis("", values)
    assert ((found.shares(values) > -1e-6) & (found.shares(values) < 1 + 1e-6)).all()
    assert 2 <= len({label for _, label in found.ticks}) == len(found.ticks) <= 8


def test_it_needs_no_torch():
    subprocess.run(
        [sys.executable, "-c", "import sys, myna.report.page; assert 'torch' not in sys.modules"], check=True
    )
