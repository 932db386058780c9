"""What a report says, and what it leaves out."""

import html
import re
import subprocess
import sys
from dataclasses import replace
from statistics import NormalDist

import numpy as np
import pytest
from report_cases import HOSTILE, SIZE, TASKS, case, classifier, judged, made_up, photo, rows

from myna.data.annotations.scheme import MaskScheme
from myna.data.annotations.shapes import Drawing
from myna.data.columns import objects
from myna.data.dataset import Dataset, Remark
from myna.data.duplicates import Copies
from myna.data.images.photo import Photos
from myna.data.targets import Labels
from myna.findings import Findings
from myna.report.charts import Chart, axis
from myna.report.galleries import GALLERY
from myna.report.page import render
from myna.tasks.base import LabelIssues
from myna.tasks.classify.predictions import Alert
from myna.tasks.overlay import MaskOverlay


def sections(page):
    return dict(re.findall(r'<section id="(\w+)"[^>]*>(.*?)</section>', page, re.S))


def text(markup):
    return " ".join(html.unescape(re.sub("<.*?>", " ", markup)).split())


def figures(page):
    found = re.findall("<dt>(.*?)</dt><dd><b>(.*?)</b>(.*?)</dd>", page)
    return {title: (text(value), text(meaning)) for title, value, meaning in found}


def grade(page):
    return re.search(r'<p class="brand">.*?<span.*?>(.*?)</span>', page)[1]


def cells(section):
    return [list(map(text, re.findall("<t[hd].*?</t[hd]>", row))) for row in re.findall("<tr>.*?</tr>", section, re.S)]


def lines(section):
    """Each line's points, as shares of its chart's axes."""
    left = float(re.search(r'class="grid" d="M(\d+)', section)[1])
    found = (np.array([p.split(",") for p in line.split()], float) for line in re.findall('points="(.*?)"', section))
    return [(points - (left, Chart.bottom)) / (Chart.right - left, Chart.top - Chart.bottom) for points in found]


def without_gaps(findings, metrics):
    page = render(findings, metrics)
    assert not re.search(r"\b(None|nan|inf)\b", re.sub('src=".*?"', "", page))
    return page


def classified(root, names, labels, chances, **calibration):
    """The page of a table in which each label and its chances are in one test row and two training rows."""
    made = classifier(names, np.repeat(labels, 3), np.repeat(chances, 3, 0), **calibration)
    return without_gaps(*judged("classify", root, *made, rows(3 * len(labels))))


@pytest.mark.parametrize(
    ("task", "middle", "end"),
    [
        ("classify", "classes confusions curves", ""),
        ("detect", "classes confusions", "overlays"),
        ("segment", "classes confusions", "overlays"),
        ("regress", "predictions", ""),
    ],
)
def test_sections_come_in_order(tmp_path, task, middle, end):
    page = without_gaps(*case(task, tmp_path))
    assert (
        list(sections(page))
        == f"data learning {middle} calibration deferral mistakes suspects duplicates {end}".split()
    )
    assert ("<img" in page) == (task != "regress")


class TestFiguresThatAreNone:
    @pytest.mark.parametrize("task", TASKS)
    def test_nothing_is_measured(self, tmp_path, task):
        findings, metrics = case(task, tmp_path)
        task, dataset = findings.task, findings.dataset.learning()
        nothing = {"split": None, f"{dataset.unit}s": 0} | dict.fromkeys(metric.key for metric in task.metrics)
        page = without_gaps(Findings.ranked(task, dataset, [], []), nothing | {"training": metrics["training"]})
        assert all(words in page for words in ("has no score", f"too few {dataset.unit}s to hold any out"))
        assert (grade(page), figures(page), list(sections(page))) == ("Not measured", {}, ["data", "learning"])

    def test_a_real_run_that_holds_nothing_out(self, tmp_path, photos, train):
        train(photos.classes(tmp_path / "data", {"red": 1, "green": 1}))
        assert "has no score" in (tmp_path / "run/report.html").read_text("utf-8")

    def test_scored_photos_with_no_box(self, tmp_path):
        targets, *rest = made_up("detect", tmp_path)
        targets.drawings[::3] = Drawing()
        page = without_gaps(*judged("detect", tmp_path, targets, *rest))
        assert "The 10 test photos hold nothing that can be scored" in page
        assert (grade(page), figures(page)) == ("Not measured", {})
        assert "missing" in sections(page)["mistakes"]

    def test_no_box_above_the_cut(self, tmp_path):
        targets, calibration, outputs = made_up("detect", tmp_path)
        page = without_gaps(*judged("detect", tmp_path, targets, replace(calibration, min_score=0.999), outputs))
        assert list(figures(page)) == ["mAP50", "mAP50-95", "Recall"]
        assert figures(page)["Recall"][0] == "0.0%"
        assert not {"calibration", "deferral", "confusions"} & set(sections(page))

    def test_masks_with_no_labelled_pixel(self, tmp_path):
        targets, *rest = made_up("segment", tmp_path)
        for file in targets.sources[::3]:
            photo(file, np.full(SIZE[::-1], 255))
        page = without_gaps(*judged("segment", tmp_path, targets, *rest))
        assert "The 10 test photos hold nothing that can be scored" in page
        assert (grade(page), figures(page)) == ("Not measured", {})

    def test_one_class_among_the_scored_rows(self, tmp_path):
        page = classified(tmp_path, "ab", [0] * 9, [[0.9, 0.1]] * 9, alert=Alert(("b",), 0.9, 0.5))
        assert not {"ROC-AUC", "Average precision"} & set(figures(page))
        assert "curves" not in sections(page)
        assert figures(page)["Alert recall"][0] == "not measured"
        assert cells(sections(page)["classes"])[-1] == ["b", "–", "–", "–", "–", "0"]
        assert "No scored row holds b" in page

    def test_a_constant_target(self, tmp_path):
        targets, *rest = made_up("regress", tmp_path)
        targets.values[::3] = 50
        page = without_gaps(*judged("regress", tmp_path, targets, *rest))
        assert (figures(page)["R²"][0], grade(page)) == ("not measured", "No better than guessing")


@pytest.fixture(scope="module")
def large_classifier(tmp_path_factory):
    """With 400 test photos."""
    return case("classify", tmp_path_factory.mktemp("large"), count=1200)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, "Accuracy without them: 85.7%"),
        ({}, "--exclude RUN/suspects.csv"),
        ({}, "--finetune"),
        ({}, "crested serpent eagle (53.8%)"),
        ({}, "Training left out 7 labels"),
        ({"without_seen": None}, "says nothing about new photos"),
        ({"photos": 12}, "Few photos were scored"),
        ({"split": "held-out"}, "There is no test split"),
        ({"of_unknown_class": 3}, "The score leaves out their 3 photos"),
        ({"calibration_error": 0.2}, "poorly calibrated"),
        ({"coverage": 0.8}, "sets fall short"),
        ({"unfamiliar": 0.2}, "20.0% are unlike the training data"),
        ({"bits": 2.3, "accuracy": 0.2}, "No better than guessing"),
        ({"accuracy": 0.9999}, ">99.9%"),
        ({"seen_in_training": 0, "training": {}}, "no reason to doubt"),
        ({"training": {"whole_network": True}}, "myna audit"),
        (
            {"training": {"finetune": {"kept": False, "measure": "bits", "frozen": 1, "finetuned": 2}}},
            "kept the frozen",
        ),
    ],
)
def test_the_advice(large_classifier, changes, words):
    findings, metrics = large_classifier
    assert words in text(render(findings, metrics | changes, thumbnails=False))


@pytest.mark.parametrize(
    ("task", "changes", "expected"),
    [
        *[
            ("classify", {"accuracy": a, "roc_auc": 0.7}, g)
            for a, g in [(0.93, "Strong"), (0.7, "Fair"), (0.6, "Weak")]
        ],
        *[("detect", {"map50": x}, g) for x, g in [(0.8, "Strong"), (0.79, "Fair"), (0.5, "Fair"), (0.49, "Weak")]],
        *[("segment", {"miou": x}, g) for x, g in [(0.75, "Strong"), (0.74, "Fair"), (0.5, "Fair"), (0.49, "Weak")]],
        *[("regress", {"rmse": x, "guessing_rmse": 10}, g) for x, g in [(3.8, "Strong"), (7, "Fair"), (9.7, "Weak")]],
    ],
)
def test_the_grades(tmp_path, task, changes, expected):
    findings, metrics = case(task, tmp_path, count=15)
    assert grade(render(findings, metrics | {"guessing_bits": 99} | changes, thumbnails=False)) == expected


def test_a_classifier_that_ranks_a_rare_class_well_is_fair(tmp_path):
    """Two bell curves, as far apart as gives a ROC-AUC of 0.85, and the chances that follow from them."""
    sizes, gap = (950, 50), 2**0.5 * NormalDist().inv_cdf(0.85)
    x = np.array([NormalDist(k * gap).inv_cdf((i + 0.5) / n) for k, n in enumerate(sizes) for i in range(n)])
    chance = 1 / (1 + 19 * np.exp(gap**2 / 2 - gap * x))
    page = classified(tmp_path, ("well", "ill"), np.repeat([0, 1], sizes), np.c_[1 - chance, chance])
    assert float(figures(page)["ROC-AUC"][0]) == pytest.approx(0.85, abs=0.002)
    assert float(figures(page)["Accuracy"][0][:-1]) < 96  # Always saying "well" gets 95%.
    assert grade(page) == "Fair"


class TestASmallClassifier:
    """Six rows are well and four are ill, so that each figure can be worked out by hand."""

    @pytest.fixture
    def page(self, tmp_path):
        ill = np.array([0.01, 0.1, 0.2, 0.3, 0.6, 0.7, 0.02, 0.8, 0.9, 0.99])
        alert = Alert(("ill",), 0.9, 0.25)
        return classified(tmp_path, ("well", "ill"), [0] * 6 + [1] * 4, np.c_[1 - ill, ill], alert=alert)

    def test_the_table_by_class(self, page):
        assert cells(sections(page)["classes"]) == [
            ["Class", "Precision", "Recall", "F1", "Coverage", "Rows"],
            ["well", "80.0%", "66.7%", "72.7%", "100.0%", "6"],
            ["ill", "60.0%", "75.0%", "66.7%", "75.0%", "4"],
        ]

    def test_the_confusion_matrix(self, page):
        section = sections(page)["confusions"]
        assert cells(section) == [["True \\ predicted", "well", "ill"], ["well", "4", "2"], ["ill", "1", "3"]]
        assert re.findall(r'<td class="(\w+)"', section) == ["right", "wrong", "wrong", "right"]
        assert text(section).endswith("well → ill 2 ill → well 1")

    def test_roc_and_precision_recall_curves(self, page):
        section = sections(page)["curves"]
        assert all(words in section for words in ("for ill", "ROC-AUC 0.792", "Average precision 0.861"))
        roc, precision = lines(section)
        np.testing.assert_allclose(roc[[0, 37, 38, -1]], [[0, 0], [0, 0.74], [5 / 6, 0.76], [1, 1]], atol=1e-3)
        np.testing.assert_allclose(precision[[0, 36, -1]], [[0.02, 1], [0.74, 1], [1, 4 / 9]], atol=1e-3)

    def test_the_alerts_figures(self, page):
        found = figures(page)
        assert found["Alert recall"] == ("75.0%", "of ill are caught, for a goal of 90%, from a chance of 0.25")
        assert found["False alarms"] == ("50.0%", "of the other rows raise an alert: 3 in all")


@pytest.mark.parametrize("classes", [30, 31])
def test_a_matrix_holds_up_to_30_classes(tmp_path, classes):
    names, labels = [f"kind {k}" for k in range(classes)], np.arange(classes)
    page = classified(tmp_path, names, labels, 1e-9 + np.eye(classes)[labels // 2])
    expected = [[name, *("1" * (j == k // 2) for j in range(classes))] for k, name in enumerate(names)]
    section = sections(page)["confusions"]
    assert cells(section) == [["True \\ predicted", *names], *expected] * (classes == 30)
    assert section.count("→") == classes - 1
    assert "Alert recall" not in figures(page)


def test_learning_curves_mark_what_was_kept(tmp_path):
    charts = sections(render(*case("regress", tmp_path)))["learning"].split("<figure")[1:]
    # The held-out points at steps 500 and 3,000, and the middle of three penalties on a log scale.
    for chart, kept in zip(charts, (slice(2), slice(1, 2)), strict=True):
        marks = re.findall(r'class="kept" d="M([\d.]+)', chart)
        assert marks == re.findall(r'<circle cx="([\d.]+)', chart)[kept] != []
        assert text(chart).endswith("kept")


def test_galleries_choose_and_mark(tmp_path):
    findings, metrics = case("classify", tmp_path, count=12)
    findings.issues.suggested[3] = findings.issues.label[3]
    found = sections(render(findings, metrics))
    assert re.findall(r'alt="(\d+)', found["mistakes"]) == ["0", "6", "9"]
    assert re.findall(r'alt="(\d+)', found["suspects"]) == ["0", "1", "2", "3"]
    assert [found["duplicates"].count(mark) for mark in ("different labels", "across splits")] == [1, 2]


@pytest.mark.parametrize("count", [30, 31, 90])
def test_more_photos_fill_their_gallery(tmp_path, count):
    found = sections(render(*case("detect", tmp_path, count=count)))
    more, worst = (
        set(re.findall(r'alt="(\d+)', part)) for part in (found["overlays"], found["mistakes"] + found["suspects"])
    )
    assert (len(more), more & worst) == (GALLERY, set())


def test_an_audit_of_predictions_leads_with_the_labels(tmp_path):
    findings, _ = judged("classify", tmp_path, *made_up("classify", tmp_path), rows(30))
    page = render(findings, None, audit=True)
    assert list(sections(page)) == ["suspects", "mistakes", "duplicates", "data"]
    assert "<img" not in page
    assert "Try it" not in page


@pytest.mark.parametrize("task", TASKS)
def test_no_path_and_no_pixel(tmp_path, task):
    findings, metrics = case(task, tmp_path, HOSTILE)
    dataset = replace(findings.dataset, notes=(f"Read {tmp_path}/a.",), repairs=(Remark("/private/b.png", "clipped"),))
    page = render(replace(findings, dataset=dataset), metrics, thumbnails=False)
    assert not any(text in page for text in (str(tmp_path), "/private", "data:image", "\0", "\u202e", "W" * 100))


def test_unreadable_photos_get_cards_without_pictures(tmp_path):
    findings, metrics = case("segment", tmp_path)
    (tmp_path / "1.png").unlink()
    (tmp_path / "2.png").write_bytes(b"changed")
    assert sections(render(findings, metrics))["suspects"].count("cannot be read") == 2


def test_full_galleries_of_noise_stay_small(tmp_path):
    findings, metrics = case("segment", tmp_path, HOSTILE, 4 * GALLERY)
    rng, places = np.random.default_rng(0), np.arange(4 * GALLERY)
    noise = photo(tmp_path / "noise.png", 255 * rng.integers(0, 2, (384, 384, 3)))
    mask = MaskOverlay(MaskScheme("grey", HOSTILE, tuple(range(7))), rng.integers(0, 7, (384, 384)))
    photos, splits, labels, suggested, overlays = (
        objects([value] * len(places)) for value in (noise, "test", "a", "b", (mask, mask))
    )
    dataset = replace(findings.dataset, inputs=Photos(photos), splits=splits)
    issues = LabelIssues.of(labels, suggested, np.ones(len(places)), places >= GALLERY, overlays=overlays)
    copies = [Copies(places[i : i + 8], False, False) for i in range(0, 4 * GALLERY, 4)]
    page = render(Findings(findings.task, dataset, copies, places, issues), metrics)
    assert page.count("<img") >= 150
    assert len(page.encode()) < 10_000_000


def test_the_page_does_not_grow_with_the_data(tmp_path):
    names, places = [f"class {i}" for i in range(10_000)], np.arange(50_000)
    findings, metrics = case("classify", tmp_path, names, 600)
    metrics["confusions"] = [{"label": name, "predicted": names[0], "photos": 1} for name in names[1:]]
    labels, splits, suggested = objects(names * 5), objects(["test"] * len(places)), objects("x" * len(places))
    photos, skipped = findings.dataset.photos[places % 30], tuple(Remark(name, name) for name in names)
    dataset = Dataset(str(tmp_path), "big", places, photos, splits, Labels(labels), skipped=skipped)
    issues = LabelIssues.of(labels, suggested, np.ones(len(places)), np.ones(len(places), bool))
    page = render(Findings(findings.task, dataset, [Copies(places, True, False)], places, issues), metrics)
    assert len(page) < 500_000


@pytest.mark.parametrize("values", [[0, 0], [1, 1], [-3, -3], [1e-12, 3e-12], [1e9, 1e9 + 7], [-5e20, 2], [0.1, 0.3]])
def test_axes_take_in_their_values(values):
    found = axis("", values)
    assert ((found.shares(values) > -1e-6) & (found.shares(values) < 1 + 1e-6)).all()
    assert 2 <= len({label for _, label in found.ticks}) == len(found.ticks) <= 8


def test_it_needs_no_torch():
    subprocess.run(
        [sys.executable, "-c", "import sys, myna.report.page; assert 'torch' not in sys.modules"], check=True
    )
