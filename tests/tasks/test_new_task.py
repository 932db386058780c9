"""A task that Myna lacks, Poisson counts, needs only this module and a line in the registry."""

import json
import math
import sys
from dataclasses import dataclass

import numpy as np
import onnxruntime
import pytest
import torch
from made_up import write_brightness, write_table
from PIL import Image

import myna
from myna import losses, tasks
from myna.data.splits import assign_folds
from myna.data.targets import Numbers
from myna.learners.base import ExampleObjective
from myna.state import saved_as
from myna.tasks.base import LabelIssues, Predictions
from myna.tasks.display import Metric, grade_of
from myna.tasks.per_example import PerExampleTask


def bits(rates, counts):
    return (rates - counts * np.log(rates) + np.vectorize(math.lgamma)(counts + 1)) / math.log(2)


class CountObjective(ExampleObjective):
    weights = initial_bias = None

    def __init__(self, counts, config):
        self.counts, self.config = counts, config
        self.weights, self.initial_bias = np.ones(len(counts), np.float32), np.log([counts.mean()], dtype=np.float32)

    def folds(self, groups, seed, has_test_split):
        return assign_folds(self.strata(len(groups)), groups, seed)

    def loss(self, outputs, rows, weights, epoch):
        target = torch.tensor(self.counts).float()[rows, None].expand(outputs.shape[:2])
        return {"poisson": losses.poisson_nll(outputs[..., 0], target, sample_weight=weights)}

    def surprise(self, outputs, rows):
        return bits(np.exp(outputs.mean((1, 2))), self.counts[rows])


@saved_as("count-calibration")
@dataclass(frozen=True)
class CountCalibration:
    classes = ()
    gain: float


@dataclass(frozen=True, eq=False)
class Rates(Predictions):
    rates: np.ndarray
    counts: np.ndarray | None = None

    def records(self):
        return ({"rate": rate} for rate in self.rates.tolist())

    def table(self):
        return {"rate": self.rates}


class Counting(PerExampleTask):
    noun, targets, linear, may_zoom = "counter", Numbers, False, False
    metrics, claim = (Metric("bits", "Surprise", "{:.2f} bits".format),), "A count costs {}"

    def objective(self, dataset, config):
        return CountObjective(dataset.targets.values, config)

    def calibrate(self, objective, outputs, rows):
        return CountCalibration(float(objective.counts[rows].sum() / np.exp(outputs.mean((1, 2))).sum()))

    def predict(self, calibration, outputs, features, draw):
        return Rates(calibration.gain * np.exp(outputs.mean((1, 2))))

    def compare(self, calibration, outputs, dataset):
        return Rates(self.predict(calibration, outputs, None, False).rates, dataset.targets.values)

    def score(self, calibration, compared, unit):
        return {"bits": float(bits(compared.rates, compared.counts).mean())}

    def label_issues(self, calibration, compared, objective):
        surprise = bits(compared.rates, compared.counts)
        return LabelIssues.of(compared.counts, compared.rates, surprise, surprise > 20)

    def export(self, calibration, graph, outputs, image):
        return {"rate": (graph.call(lambda x: calibration.gain * x.mean().exp(), outputs)[0], [])}

    def describe(self, prediction):
        yield f"about {prediction['rate']:.0f}"

    def figures(self, scores):
        yield self.metrics[0].figure(scores, "for each count")

    def grade(self, scores):
        return grade_of(-scores["bits"], -2, -4)

    def sections(self, scores, issues):
        yield from ()


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    monkeypatch.setitem(sys.modules, "myna.tasks.count", sys.modules[__name__])
    monkeypatch.setitem(tasks.TASKS, "count", ("count:Counting", "poisson"))
    yield
    tasks.get_task.cache_clear()


def test_the_commands_serve_it(tmp_path, myna_command):
    rng, run = np.random.default_rng(0), tmp_path / "run"
    x = rng.uniform(0, 3, 500)
    table = write_table(tmp_path / "t.csv", x=x, y=np.r_[90, rng.poisson(np.exp(x[1:]))])
    assert "Surprise" in myna_command("train", table, "--task", "count", "--epochs", 20, "--out", run).out
    assert "A count costs" in (run / "report.html").read_text("utf-8")
    assert (run / "held_out.csv").read_text("utf-8").startswith("input,rate,unfamiliar,scored")
    assert myna.load(run).predict({"x": 2})[0]["rate"] == pytest.approx(math.exp(2), rel=0.15)
    assert json.loads(myna_command("evaluate", run, table, "--json").out)["bits"] < 4
    assert myna.audit(table, task="count", epochs=20)["items"][0]["input"] == 0


def test_it_fine_tunes_and_exports(tmp_path, train, monkeypatch):
    monkeypatch.setenv("MYNA_PRECISION", "float32")
    monkeypatch.setattr("myna.learners.mlp._FEATURE_STEPS", 20)
    data = write_brightness(tmp_path / "data")
    model = train(data, task="count", finetune=True, epochs=1)
    assert "finetune" in model.metrics["training"]
    session = onnxruntime.InferenceSession(model.export(tmp_path / "m.onnx"))
    (rate,) = session.run(None, {"image": np.asarray(Image.open(data / "0.png"))})
    assert rate == pytest.approx(model.predict(data / "0.png")[0]["rate"], rel=1e-3)
