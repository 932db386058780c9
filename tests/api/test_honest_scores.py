"""What `train` claims without a test split, against what happens on fresh draws."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from made_up import write_shapes
from sklearn.metrics import log_loss

import myna
from myna.learners.base import ExampleObjective
from myna.tasks.classify.task import Classification
from myna.tasks.dense import ScoredObjective
from myna.tasks.regress.task import Regression

QUICK = {"epochs": 15, "hidden": 16, "quiet": True}


def classes(rng, n, signal=1.5):
    a, b = rng.normal(size=(2, n))
    logits = signal * np.c_[a, b, -a - b]
    return {"a": a, "b": b, "label": np.array(["x", "y", "z"])[(logits + rng.gumbel(size=(n, 3))).argmax(1)]}


def numbers(rng, n, signal=2):
    a, b = rng.normal(size=(2, n))
    return {"a": a, "b": b, "y": signal * a + np.exp(b / 3) * rng.normal(size=n)}


def held_out(run):
    return list(csv.DictReader((run / "held_out.csv").read_text("utf-8").splitlines()))


def gaps(draw, keys, n=200, repeats=8, **options):
    """The mean of claimed less real for each key, and the claims."""
    claims, reals = [], []
    for seed in range(repeats):
        rng = np.random.default_rng(seed)
        model = myna.train(draw(rng, n, **options), **QUICK)
        real = model.evaluate(draw(rng, 4000, **options))
        claims.append([model.metrics[key] for key in keys])
        reals.append([real[key] for key in keys])
    return dict(zip(keys, np.mean(claims, 0) - np.mean(reals, 0), strict=True)), np.array(claims)


# Each limit is about three standard errors of a mean over 1,600 rows.
@pytest.mark.parametrize("signal", [0, 1.5], ids=["noise", "signal"])
def test_a_classifiers_claims_hold_on_fresh_rows(signal):
    limits = {"coverage": 0.017, "accuracy": 0.037, "log_loss": 0.05, "unfamiliar": 0.008, "set_size": 0.2}
    found, claims = gaps(classes, list(limits), signal=signal)
    assert found["coverage"] < limits["coverage"]
    # On noise, all that tells classes apart is the members' own noise. The whole ensemble has less, and covers more.
    limits["coverage"] *= 1 if signal else 2.5
    assert {key: gap for key, gap in found.items() if abs(gap) > limits[key]} == {}
    assert len(set(claims[:, 0])) > 1  # Scored on the rows that fitted it, coverage is the same every time.


@pytest.mark.parametrize("signal", [0, 2], ids=["noise", "signal"])
def test_a_regressors_claims_hold_on_fresh_rows(signal):
    limits = {"coverage": 0.023, "rmse": 0.08, "log_likelihood": 0.07, "unfamiliar": 0.008}
    found, claims = gaps(numbers, list(limits), signal=signal)
    assert {key: gap for key, gap in found.items() if abs(gap) > limits[key]} == {}
    assert len(set(claims[:, 0])) > 1


def test_a_broken_calibration_shows(monkeypatch):
    calibrate_classes, calibrate_numbers = Classification.calibrate, Regression.calibrate

    def too_sure(*arguments):
        good = calibrate_classes(*arguments)
        return replace(good, temperature=good.temperature / 5)

    def too_narrow(*arguments):
        good = calibrate_numbers(*arguments)
        return replace(good, variance=replace(good.variance, radius=good.variance.radius / 2))

    monkeypatch.setattr(Classification, "calibrate", too_sure)
    monkeypatch.setattr(Regression, "calibrate", too_narrow)
    for draw, limit in ((classes, 0.85), (numbers, 0.7)):
        found, claims = gaps(draw, ["coverage"], n=1000, repeats=1)
        assert claims[0, 0] < limit
        assert abs(found["coverage"]) < 0.05


def test_no_row_is_scored_under_a_calibration_that_saw_it(monkeypatch):
    """A calibration that only suits its own rows must get no credit."""
    calibrate, compare, fitted_on = Classification.calibrate, Classification.compare, {}

    def remembering(task, objective, outputs, rows):
        calibration = calibrate(task, objective, outputs, rows)
        fitted_on[calibration] = rows.tolist()
        return calibration

    def cheating(task, calibration, outputs, dataset):
        known = np.isin(dataset.ids, list(fitted_on[calibration]))
        outputs = outputs + 50 * known[:, None, None] * np.eye(3)[dataset.targets.indices(calibration.classes)][:, None]
        return compare(task, calibration, outputs, dataset)

    monkeypatch.setattr(Classification, "calibrate", remembering)
    monkeypatch.setattr(Classification, "compare", cheating)
    assert myna.train(classes(np.random.default_rng(0), 300, signal=0), **QUICK).metrics["accuracy"] < 0.45


@pytest.mark.parametrize("options", [{"backbone": "none", "size": 8}, {"finetune": True}], ids=["scratch", "finetune"])
@pytest.mark.parametrize("task", ["classify", "segment"])
def test_examples_that_choose_a_checkpoint_never_score_it(task, options, photos, train, tmp_path, monkeypatch):
    selecting = set()
    for objective in (ExampleObjective, ScoredObjective):

        def watching(self, outputs, rows, loss=objective.validation_loss):
            selecting.update(rows.tolist())
            return loss(self, outputs, rows)

        monkeypatch.setattr(objective, "validation_loss", watching)
    if task == "classify":
        names = sorted(
            p.relative_to(tmp_path / "data")
            for p in photos.classes(tmp_path / "data", {"a": 20, "b": 20}).rglob("*.png")
        )
    else:
        names = sorted(
            p.relative_to(tmp_path / "data") for p in write_shapes(tmp_path / "data", task, train=20, test=0)
        )
        options = options | {"size": 48}
        monkeypatch.setattr("myna.learners.dense.plan.DensePlan.epochs", 1)
    metrics, rows = train(tmp_path / "data", epochs=2, **options).metrics, held_out(tmp_path / "run")
    scored = {row["input"] for row in rows if row["scored"] == "true"}
    assert selecting
    assert {names[row].as_posix() for row in selecting} == {row["input"] for row in rows} - scored
    assert metrics["photos"] == len(scored) > 0


def test_held_out_csv_gives_the_published_scores(tmp_path):
    table = {"case_id": [f"c{i}" for i in range(300)], **classes(np.random.default_rng(0), 300)}
    metrics, rows = myna.train(table, tmp_path / "run", **QUICK).metrics, held_out(tmp_path / "run")
    assert [(row["input"], row["case_id"], row["target"]) for row in rows] == [
        (str(i), f"c{i}", label) for i, label in enumerate(table["label"])
    ]
    assert metrics["accuracy"] == np.mean([row["label"] == row["target"] for row in rows])
    assert metrics["coverage"] == np.mean([row["target"] in row["set"].split("|") for row in rows])
    assert metrics["unfamiliar"] == np.mean([row["unfamiliar"] == "true" for row in rows])
    p = [[float(row[f"p({name})"]) for name in "xyz"] for row in rows]
    assert metrics["log_loss"] == pytest.approx(log_loss(table["label"], p))


@pytest.mark.parametrize("recall", ["x=0.95", "x,z=0.95", {"x": 0.95, "z": 0.95}], ids=str)
def test_an_alert_catches_its_share_of_fresh_cases(recall, tmp_path):
    rng, wanted = np.random.default_rng(0), ["x"] if recall == "x=0.95" else ["x", "z"]
    claimed = myna.train(classes(rng, 3000), tmp_path / "run", recall=recall, **QUICK | {"epochs": 4}).metrics["alert"]
    model, fresh = myna.load(tmp_path / "run"), classes(rng, 10_000)
    raised, cases = np.array([row["alert"] for row in model.predict(fresh)]), np.isin(fresh["label"], wanted)
    assert [claimed["recall"], raised[cases].mean()] == pytest.approx([0.95, 0.95], abs=0.02)
    assert claimed["false_alarm_rate"] == pytest.approx(raised[~cases].mean(), abs=0.06)
    assert model.evaluate(fresh)["alert"]["false_alarms"] == raised[~cases].sum() < 0.6 * (~cases).sum()


def test_too_few_cases_for_a_recall_are_said_to_be(capsys):
    myna.train(classes(np.random.default_rng(0), 60), recall="x=0.99", epochs=2)
    assert "a promise of 99% takes 99." in capsys.readouterr().err
