"""From examples with a number each to a regressor with calibrated error bars, and its scores."""

from dataclasses import replace

import numpy as np

from myna import ranks
from myna.console import count, log
from myna.data.dataset import Dataset
from myna.data.splits import FOLDS, assign_folds, families
from myna.errors import InputError
from myna.learners.base import Fit
from myna.learners.mlp_network import EnsembleHead
from myna.tasks.findings import Verdict, ranked
from myna.tasks.regress.metrics import judge_values, score, values_of
from myna.tasks.regress.objective import HowMuch
from myna.tasks.regress.regressor import Regressor
from myna.tasks.regress.transform import fences, fit_transform
from myna.tasks.trained import Trained, advice_for_more, all_metrics, seen_hashes, short_hashes
from myna.tasks.vector.source import Source
from myna.training.trainer import Trainer
from myna.uncertainty.variance import FEWEST_EXAMPLES, fit_spread


def check_values(training: Dataset) -> None:
    values = values_of(training.examples)
    if len(values) < 2 or not np.ptp(values):
        raise InputError(
            f"{training.root} needs training {training.unit}s with two different values of '{training.target}'."
        )
    if not 1e-100 < np.abs(values).max() < 1e100:
        raise InputError(
            f"The values of '{training.target}' in {training.root} are too large or too small. Rescale them."
        )


def train_regressor(source: Source, trainer: Trainer) -> Trained:
    dataset, settings = source.dataset, trainer.settings
    training, unit = dataset.learning(), dataset.unit
    check_values(training)
    values = values_of(training.examples)
    transform = fit_transform(values)
    if transform.softness:
        log(f"'{dataset.target}' is skewed, so Myna learns it on a logarithmic scale. Results are in its own units.")
    targets, folds = transform.to_standard(values), _folds(training, values, settings.seed)
    question = HowMuch(targets, np.ones(len(values), np.float32), folds, settings.loss_name, trainer.own_loss)
    if settings.optimizer == "lbfgs":  # Its line search needs the gradient of the very loss that it sees.
        question = replace(question, beta=0.0)
    fit, question = _fit(source, question, trainer)
    if settings.finetune:
        fit = source.finetune(fit, question, trainer)
    assert isinstance(fit.head, EnsembleHead)

    if len(fit.held_out) < FEWEST_EXAMPLES:
        log(
            f"Only {count(len(fit.held_out), unit)} can be held out, too few to vouch for the intervals. "
            + advice_for_more(settings, unit)
        )
    outputs = fit.held_out_outputs.astype(float)
    spread = fit_spread(outputs, targets[fit.held_out], question.learns_variance)
    seen = seen_hashes(dataset, [training.examples[row] for row in fit.trained_on.tolist()])
    usual, never_negative = (
        float(values.mean()),
        bool(values.min() >= 0 and (transform.softness or np.sum(values == 0) > 1)),
    )
    regressor = Regressor(fit.head, transform, spread, settings.loss == "laplace", usual, never_negative, seen)

    held_out = scored = None
    verdicts: list[Verdict] = []
    if len(fit.held_out):
        held_out = score(regressor, outputs, values[fit.held_out], np.zeros(len(outputs), bool), unit)
        verdicts += judge_values(regressor, [training.examples[row] for row in fit.held_out.tolist()], outputs)
    if dataset.scored_split:
        examples = dataset.only(dataset.scored_split).examples
        outputs = regressor.outputs(source.features_under(fit, source.rows(scored=True), trainer.device))
        scored = score(regressor, outputs, values_of(examples), np.isin(short_hashes(examples), seen), unit)
        verdicts += judge_values(regressor, examples, outputs)
    facts = {f"{unit}s": len(values), "grouped": settings.group is not None, **fit.facts}
    metrics = all_metrics(dataset, held_out, scored, facts)
    return Trained(fit.backbone, regressor.to_bundle(), metrics, dataset.skipped, ranked(verdicts))


def _fit(source: Source, question: HowMuch, trainer: Trainer) -> tuple[Fit, HowMuch]:
    """Wild targets are learned at a fence, unless held-out predictions show that the inputs foretell them."""
    fenced = replace(question, targets=question.targets.clip(*fences(question.targets)))
    fit, is_wild = source.fit(fenced, trainer), fenced.targets != question.targets
    wild = is_wild[fit.held_out]
    foretold = fit.held_out_outputs[wild, :, 0].mean(1) / fenced.targets[fit.held_out[wild]] > 0.5
    if wild.any() and ranks.by_first(lambda: bool(foretold.mean() > 0.5)):
        return source.fit(question, trainer), question
    return fit, fenced


def _folds(training: Dataset, values: np.ndarray, seed: int) -> np.ndarray:
    """Stratified by the size of the value, unless groups are so large that a whole stratum would be in one fold."""
    family, strata = families(training.examples), min(max(len(values) // (4 * FOLDS), 1), 10)
    folds = assign_folds(np.argsort(np.argsort(values, kind="stable")) * strata // len(values), family, seed)
    return folds if folds.min() >= 0 else assign_folds(np.zeros(len(values), int), family, seed)
