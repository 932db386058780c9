"""Regression as the registry holds it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np

from myna.config import Config
from myna.data.dataset import Dataset
from myna.data.targets import Numbers
from myna.errors import InputError
from myna.features.base import Features
from myna.tasks import display
from myna.tasks.base import LabelIssues
from myna.tasks.display import Bar, Bars, Figure, Metric, Plot, Scores, Section
from myna.tasks.per_example import PerExampleTask
from myna.tasks.regress.predictions import NumberCalibration, NumberComparison, NumberPredictions
from myna.tasks.regress.transform import fit_transform
from myna.text import count, number, percent
from myna.uncertainty.calibration import deferral
from myna.uncertainty.variance import COVERAGE, VarianceCalibration, conformal_radius, fit_variances

if TYPE_CHECKING:
    from myna.export.graph import Graph, Outputs, Value
    from myna.tasks.regress.objective import NumberObjective

_FLAGGED = 4.0  # Standard deviations.
_LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_MOST_DOTS = 1000
_RMSE, _LOG_LIKELIHOOD = Metric("rmse", "RMSE", number), Metric("log_likelihood", "Log-likelihood", "{:.3f}".format)


class Regression(PerExampleTask[NumberCalibration]):
    noun, targets, distribution = "regressor", Numbers, "Values of the target"
    metrics, claim = (_RMSE, _LOG_LIKELIHOOD), "The model's root mean square error is {}"
    linear = may_zoom = False  # Size or brightness may be the very number that is asked for.

    def configure(self, config: Config, dataset: Dataset) -> Config:
        values, name = _numbers(dataset).values, _numbers(dataset).name
        if not np.ptp(values):
            raise InputError(
                f"{dataset.source} needs two different values of '{name}', "
                f"and has one in {count(len(values), f'training {dataset.unit}')}."
            )
        if not 1e-100 < np.abs(values).max() < 1e100:
            raise InputError(f"The values of '{name}' in {dataset.source} are too large or too small. Rescale them.")
        return super().configure(config, dataset)

    def objective(self, dataset: Dataset, config: Config) -> "NumberObjective":
        from myna.tasks.regress.objective import NumberObjective
        from myna.training.custom_loss import custom_loss

        numbers = _numbers(dataset)
        return NumberObjective(numbers, fit_transform(numbers.values), dataset.unit, config, custom_loss(config))

    def calibrate(self, objective: "NumberObjective", outputs: np.ndarray, rows: np.ndarray) -> NumberCalibration:
        values, transform, mass = objective.numbers.values, objective.transform, objective.point_mass
        never_negative = bool(values.min() >= 0 and (transform.softness or np.sum(values == 0) > 1))
        is_laplace, outputs = objective.config.loss == "laplace", outputs.astype(float)
        variance = VarianceCalibration(outputs.shape[1])
        calibration = NumberCalibration(transform, variance, is_laplace, float(values.mean()), never_negative, mass)
        if not len(rows):
            return calibration
        targets = (objective.targets if mass else objective.standard)[rows]
        variance = fit_variances(outputs, targets, objective.learns_variance, robust=not mass)
        mass = mass and mass.fitted(variance.moments(outputs)[0], targets)
        calibration = replace(calibration, variance=variance, point_mass=mass)
        radius = conformal_radius(calibration.conformity(outputs, values[rows]))
        if outputs.ndim == 4:  # A forecast's errors all lean one way, so they show too little of how errors vary.
            radius = max(radius, VarianceCalibration.radius)
        return replace(calibration, variance=replace(variance, radius=radius))

    def predict(
        self, calibration: NumberCalibration, outputs: Any, features: Features, draw: bool
    ) -> NumberPredictions:
        return NumberPredictions(*calibration.moments(outputs.astype(float)))

    def compare(self, calibration: NumberCalibration, outputs: Any, dataset: Dataset) -> NumberComparison:
        return calibration.compare(outputs.astype(float), _numbers(dataset).values)

    def score(self, calibration: NumberCalibration, compared: NumberComparison, unit: str) -> Scores:
        values, low, high, z = compared.target, compared.interval_low, compared.interval_high, compared.z
        errors = values - compared.mean

        def radius(level: float) -> float:
            return -math.log(1 - level) / 2**0.5 if calibration.is_laplace else NormalDist().inv_cdf((1 + level) / 2)

        return {
            "rmse": _rms(errors),
            "mae": float(np.abs(errors).mean()),
            "r2": float(1 - np.mean(errors**2) / values.var()) if np.ptp(values) else None,
            "guessing_rmse": _rms(values - calibration.training_mean),
            "log_likelihood": float(compared.log_likelihood.mean()),
            "coverage": float(((low <= values) & (values <= high)).mean()),
            "interval_width": float((high - low).mean()),
            "aleatoric_std": _rms(compared.aleatoric_std),
            "epistemic_std": _rms(compared.epistemic_std),
            "reliability": [[level, float((z <= radius(level)).mean()), len(z)] for level in _LEVELS],
            "deferral": [[share, mse**0.5] for share, mse in deferral(-compared.std, errors**2)],
        }

    def label_issues(self, calibration: NumberCalibration, compared: NumberComparison, objective: Any) -> LabelIssues:
        """A density depends on the units, so the surprise is that of an error at least this large."""
        import torch

        gaussian = -torch.special.log_ndtr(torch.from_numpy(-compared.z)).numpy() - math.log(2)
        nats = compared.z * 2**0.5 if calibration.is_laplace else gaussian
        flagged = nats > -math.log(2 * NormalDist().cdf(-_FLAGGED))
        if (mass := calibration.point_mass) and (rest := compared.target != mass.value).any():
            # Any of these may be far from a mean that is mostly the point mass. So each is compared with the others:
            # the step from their median to their 90th percentile, taken again, gives 4 for a Gaussian.
            median, high = np.quantile(compared.z[rest], [0.5, 0.9])
            flagged &= ~rest | (compared.z * median > high**2)
        return LabelIssues.of(compared.target, compared.mean, np.abs(nats / math.log(2)), flagged)

    def export(self, calibration: NumberCalibration, graph: "Graph", outputs: "Value", image: "Value") -> "Outputs":
        mean, std = graph.call(lambda x: [column[0].float() for column in calibration.moments(x.double())[:2]], outputs)
        return {"mean": (mean, []), "std": (std, [])}

    def describe(self, prediction: dict[str, Any]) -> Iterator[str]:
        # Enough digits for the ends of a narrow interval to differ.
        digits = 3 + min(max(int(math.log10(abs(prediction["mean"]) / (prediction["std"] or 1) + 1)), 0), 12)
        mean, low, high = (number(x, digits) for x in (prediction["mean"], *prediction["interval"]))
        yield f"{mean} (90% interval {low} to {high})"

    def figures(self, scores: Scores) -> Iterator[Figure]:
        yield _RMSE.figure(scores, f"root mean square error; guessing the mean gives {number(scores['guessing_rmse'])}")
        yield Figure("MAE", number(scores["mae"]), "mean absolute error")
        yield Metric("r2", "R²", "{:.3f}".format).figure(scores, "the share of the variance that is explained")
        yield _LOG_LIKELIHOOD.figure(scores, f"nats per {scores['unit']}; more is better")
        width = number(scores["interval_width"])
        yield Figure("90% intervals", percent(scores["coverage"]), f"hold the truth; {width} wide on average")
        noise, ignorance = number(scores["aleatoric_std"]), number(scores["epistemic_std"])
        yield Figure("Aleatoric std", noise, f"noise in the data; the model's ignorance (epistemic) is {ignorance}")

    def grade(self, scores: Scores) -> str:
        ratio = scores["rmse"] / (scores["guessing_rmse"] or 1e-300)
        return display.GUESSING if ratio >= 0.98 else display.grade_of(1 - ratio**2, 0.85, 0.5)

    def cautions(self, scores: Scores) -> Iterator[tuple[str, str]]:
        return display.shortfall(scores, COVERAGE, "intervals")

    def sections(self, scores: Scores, issues: LabelIssues) -> Iterator[Section]:
        # They are sorted by surprise, so even steps keep the mix of good and bad ones.
        sample = issues[np.linspace(0, len(issues) - 1, min(len(issues), _MOST_DOTS), dtype=int)]
        plot = Plot("True value", "Predicted value", dots=np.c_[sample.label, sample.suggested].tolist(), diagonal=True)
        sizes = {"Aleatoric: noise": scores["aleatoric_std"], "Epistemic: ignorance": scores["epistemic_std"]}
        bars = [Bar(name, size / (max(sizes.values()) or 1), f"±{number(size)}") for name, size in sizes.items()]
        text = f"More {scores['unit']}s shrink the model's ignorance. Only more telling inputs shrink the noise."
        yield Section("predictions", "Predictions", text, [plot, Bars(bars, len(bars), "Why the model is unsure")])
        yield from display.calibration_sections(scores, "Interval level", "True values inside", _RMSE, scores["unit"])


def _numbers(dataset: Dataset) -> Numbers:
    assert isinstance(dataset.targets, Numbers)
    return dataset.targets


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))
