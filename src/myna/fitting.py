"""Dealing out the training examples' roles, and fitting any learner by them."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from myna import ranks
from myna.data.dataset import Dataset
from myna.data.splits import deal, linked_groups
from myna.errors import InputError
from myna.features.base import Features
from myna.learners.base import ExampleObjective, Fit, Learner, Objective, Roles
from myna.messages import log, option
from myna.tasks.base import Task
from myna.text import count

if TYPE_CHECKING:
    from myna.training.trainer import Trainer

_LATER_SHARE, _FEWEST_LATER = 0.2, 10
_FORECAST_OUTPUTS = 40_000  # Each has many draws and members.
_HARDER_BITS, _STANDARD_ERRORS = 0.05, 2.5


class Forecast(NamedTuple):
    """The latest training rows, as predicted from the earlier ones alone."""

    rows: np.ndarray
    outputs: np.ndarray  # With draws, as later rows will have.


@dataclass(frozen=True)
class Fitted:
    fit: Fit
    objective: Objective
    roles: Roles
    forecast: Forecast | None  # If the model is for later rows, and those are harder.


def fit(task: Task[Any], trainer: "Trainer", training: Dataset, features: Features, has_test_split: bool) -> Fitted:
    config, groups = trainer.config, linked_groups(training)
    objective, learner = task.objective(training, config), task.learner(trainer, training)
    folds = objective.folds(groups, config.seed, has_test_split)
    roles, first = Roles(groups, folds, np.zeros(len(folds), bool)), folds == 0
    if learner.selects or config.finetune:
        roles.selects[first] = deal(groups[first], 2, objective.strata(len(folds))[first], config.seed) == 0
    later = _latest_rows(features.times(), roles, required=config.time is not None)

    fits, again = 0, True
    while again:  # Held-out outputs may show that the targets should be learned otherwise, as without wrong labels.
        result, fits = learner.fit(features, objective, roles), fits + 1
        objective, again = objective.review(result.outputs, result.held_out, may_refit=fits <= learner.refits)
    if config.finetune:
        result, objective = _finetune(task.finetuner(trainer, result), result, features, objective, roles)
    if not len(result.held_out):
        more = f" with other values of {option('group')}" * (training.groups is not None)
        log(f"No {training.unit} can be held out, so the model is not calibrated. Add {training.unit}s{more}.")
    for remark in objective.remarks(folds, result.held_out):
        log(remark)
    if later is None:
        return Fitted(result, objective, roles, None)
    return _with_forecast(learner, features, Fitted(result, objective, roles, None), later)


def _finetune(
    learner: Learner, frozen: Fit, features: Features, objective: Objective, roles: Roles
) -> tuple[Fit, Objective]:
    """The better of the frozen model and a fine-tuned one, by the examples that select."""
    if not len(rows := np.flatnonzero(roles.selects)):
        log("No photo can be held out to validate fine-tuning, so the run keeps the frozen model.")
        return frozen, objective
    tuned = learner.fit(features, objective, roles)
    losses = (objective.validation_loss(fit.outputs[roles.selects[fit.held_out]], rows) for fit in (frozen, tuned))
    before, after = ranks.by_first(lambda: list(losses))
    kept = after < before - objective.least_gain(len(rows))
    measure, before, after = objective.measure, objective.sign * before, objective.sign * after
    log(
        f"On the photos that select, {measure} is {before:.3f} frozen and {after:.3f} fine-tuned, "
        f"so the run keeps the {'fine-tuned' if kept else 'frozen'} model."
    )
    info = frozen.info | {"whole_network": kept, "curves": frozen.info["curves"] + tuned.info["curves"]}
    info["finetune"] = {"kept": kept, "measure": measure, "frozen": before, "finetuned": after}
    if not kept:
        return replace(frozen, info=info), objective
    return replace(tuned, info=info), objective.review(tuned.outputs, tuned.held_out, may_refit=False)[0]


def _latest_rows(times: np.ndarray | None, roles: Roles, required: bool) -> np.ndarray | None:
    """A mask of about a fifth of the rows. Those of one time stay together."""
    if times is None:
        return None
    cut = np.nanquantile(times, 1 - _LATER_SHARE, method="lower")
    later = times > cut if cut < np.nanmax(times) else times == cut
    if min(later[roles.held_out].sum(), (~later).sum()) >= _FEWEST_LATER:
        return later
    if required:
        raise InputError(f"{option('time')} needs at least {_FEWEST_LATER} later rows, and as many earlier ones.")
    return None


def _with_forecast(learner: Learner, features: Features, fitted: Fitted, later: np.ndarray) -> Fitted:
    """Folds let a model fill in between the days that it knows. New rows come after them all, which may be harder."""
    objective, held_out = cast(ExampleObjective, fitted.objective), fitted.fit.held_out
    column, earlier, rows = features.featurizer.time_column, np.flatnonzero(~later), held_out[later[held_out]]
    rows = rows[:: len(rows) // max(_FORECAST_OUTPUTS // len(objective.initial_bias), 200) + 1]
    log(f"Learning again without the latest {count(later.sum(), 'row')} by '{column}', to test a forecast.")
    then = features.refitted(earlier)
    predictor = learner.fit(then[earlier], objective[earlier], fitted.roles[earlier]).predictor
    in_folds = fitted.fit.outputs[np.searchsorted(held_out, rows)]
    extra = objective.surprise(predictor(then[rows]), rows) - objective.surprise(in_folds, rows)
    is_harder = extra.mean() > max(_HARDER_BITS, _STANDARD_ERRORS * extra.std() / len(rows) ** 0.5)
    used = ranks.by_first(lambda: bool(is_harder or objective.config.time))
    log(
        f"Later rows are {'' if is_harder else 'not clearly '}harder."
        + " They give the held-out score, and calibrate the answers for later rows." * used
    )
    about = {"column": column, "rows": len(rows), "extra_bits": float(extra.mean()), "used": used}
    result = replace(fitted.fit, info=fitted.fit.info | {"time": about})
    return replace(fitted, fit=result, forecast=Forecast(rows, then[rows].draws(predictor)) if used else None)
