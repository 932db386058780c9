"""The training loop.

Nothing in it or in a problem draws from a running generator: what is random follows from the seed, the epoch and the
row. So a resumed run, and a run on several ranks, take the steps that one unbroken process would.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial

import numpy as np
import torch
from torch import Tensor

from myna import ranks
from myna.errors import InputError
from myna.messages import option, progress
from myna.training.checkpoints import Checkpoints
from myna.training.optimisers import Optimiser

Terms = dict[str, Tensor]

_POINTS = 100  # Of the learning curve.
_BLOWN_UP = 1e6  # Times the first loss.


@dataclass(frozen=True)
class Problem:
    """What a learner minimises. `forward` and `loss` also get the epoch."""

    forward: Callable[[Tensor, int], Tensor]  # From some rows to an output for each.
    loss: Callable[[Tensor, Tensor, int], Terms]  # From those outputs and rows to named terms, each a weighted mean.
    weights: Tensor  # Of each row in that mean. On the CPU.
    penalty: Callable[[], Tensor] | None = None
    memory: Sequence[Tensor] = ()  # What the loss carries from step to step.
    validate: Callable[[], float] | None = None  # The loss of the examples that select the weights.


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch_size: int | None = None  # None makes each epoch one step over all the rows.
    at_once: int = 8192  # A larger step is summed in parts, which bounds its memory.
    seed: int = 0
    validations: int = 0  # Evenly spread. The best weights are kept.
    patience: int = 2  # Validations in a row that may bring nothing.
    description: str | None = None


@dataclass
class History:
    step: int = 0
    over: bool = False
    losses: list[list[float]] = field(default_factory=list)  # Pairs of an epoch and a mean loss.
    scores: list[list[float]] = field(default_factory=list)  # Pairs of an epoch and a validation loss.
    recent: list[float] = field(default_factory=list)
    limit: float | None = None

    @property
    def since_best(self) -> int:
        return len(self.scores) - 1 - int(np.argmin([score for _, score in self.scores]))


def fit(problem: Problem, optimiser: Optimiser, schedule: Schedule, checkpoints: Checkpoints | None = None) -> History:
    """Train until the epochs are over, the optimiser has converged or held-out scores stop improving."""
    parameters, count = optimiser.parameters, len(problem.weights)
    per_epoch = -(-count // (schedule.batch_size or count))
    steps, history = schedule.epochs * per_epoch, History()
    best = [parameter.detach().clone() for parameter in parameters] if problem.validate else []
    ranks.wait()
    ranks.copy_from_first(parameters)
    if checkpoints and (saved := checkpoints.next_stage()):
        history = History(**saved.history)
        saved.restore([*parameters, *problem.memory], best, optimiser)

    batches: Sequence[Tensor] = ()
    with progress(schedule.description, steps) as advance, torch.enable_grad():
        advance(history.step)
        while not history.over:
            if checkpoints and checkpoints.are_due():
                checkpoints.capture(asdict(history), [*parameters, *problem.memory], best, optimiser)
            epoch, place = divmod(history.step, per_epoch)
            if not batches or (place == 0 and schedule.batch_size):
                batches = _batches(count, per_epoch, schedule, epoch)
            terms: Terms = {}
            evaluate = partial(_evaluate, problem, parameters, batches[place].split(schedule.at_once), epoch, terms)
            loss = float(optimiser.step(evaluate, _rate(history.step, steps)))
            history.step += 1
            history.limit = history.limit or _BLOWN_UP * (abs(loss) + 1)
            if not loss < history.limit or loss == -math.inf:
                raise _diverged(history.step, steps, terms, optimiser, checkpoints)
            if checkpoints:
                checkpoints.save_captured()
            history.over = history.step == steps or optimiser.converged
            history.recent.append(loss)
            if history.over or _is_due(history.step, steps, _POINTS):
                history.losses.append([history.step / per_epoch, sum(history.recent) / len(history.recent)])
                history.recent = []
            if problem.validate and (history.over or _is_due(history.step, steps, schedule.validations)):
                _drop_gradients(parameters)  # Validation needs the room.
                with torch.no_grad(), np.errstate(all="ignore"):
                    score = ranks.by_first(partial(float, np.nan_to_num(problem.validate(), nan=1e30, posinf=1e30)))
                history.scores.append([history.step / per_epoch, score])
                if not history.since_best:
                    _copy(parameters, best)
                history.over |= history.since_best >= schedule.patience
            advance(1)
            if history.over and best:
                _copy(best, parameters)
    if not all(parameter.isfinite().all() for parameter in parameters):
        raise _diverged(history.step, steps, {"gradient": torch.tensor(math.nan)}, optimiser, checkpoints)
    if checkpoints:
        checkpoints.finish_stage(asdict(history), [*parameters, *problem.memory])
    return history


def _batches(count: int, number: int, schedule: Schedule, epoch: int) -> Sequence[Tensor]:
    if schedule.batch_size is None:
        return [torch.arange(count)]
    # Of nearly one size: a last batch of one example would make a wild step.
    return torch.from_numpy(np.random.default_rng([schedule.seed, epoch]).permutation(count)).tensor_split(number)


def _rate(step: int, steps: int) -> float:
    """A warm-up over the first tenth, and a cosine decay to zero."""
    return min(1, 10 * (step + 1) / steps) * (1 + math.cos(math.pi * step / steps)) / 2


def _is_due(step: int, steps: int, times: int) -> bool:
    return step * times // steps > (step - 1) * times // steps


def _copy(sources: Sequence[Tensor], places: Sequence[Tensor]) -> None:
    for source, place in zip(sources, places, strict=True):
        place.detach().copy_(source.detach())


def _drop_gradients(parameters: Sequence[Tensor]) -> None:
    for parameter in parameters:
        parameter.grad = None


def _evaluate(problem: Problem, parameters: list[Tensor], parts: Sequence[Tensor], epoch: int, terms: Terms) -> Tensor:
    """Leave the gradient of one step's loss in the parameters and its terms in `terms`, and return the loss."""
    terms.clear()
    _drop_gradients(parameters)
    weights = [float(problem.weights[rows].sum()) for rows in parts] if len(parts) > 1 else [1.0]
    for rows, weight in zip(parts, weights, strict=True):
        named = problem.loss(ranks.forward(lambda own: problem.forward(own, epoch), rows), rows, epoch)
        if len(parts) > 1:
            named = {name: term * (weight / (sum(weights) or 1)) for name, term in named.items()}
        if problem.penalty and rows is parts[0]:
            penalty = problem.penalty()
            named["penalty"] = penalty if ranks.is_first() else penalty.detach()
        _total(named).backward()
        terms |= {name: terms[name] + term.detach() if name in terms else term.detach() for name, term in named.items()}
    for parameter in parameters:
        if parameter.grad is None:  # A backbone's last layers may feed nothing.
            parameter.grad = torch.zeros_like(parameter)
    loss = _total(terms).clone()
    ranks.add_up([parameter.grad for parameter in parameters if parameter.grad is not None])
    ranks.copy_from_first([loss])
    return loss


def _total(terms: Terms) -> Tensor:
    first, *others = terms.values()
    return sum(others, first)


def _diverged(step: int, steps: int, terms: Terms, optimiser: Optimiser, checkpoints: Checkpoints | None) -> InputError:
    name, value = max(terms.items(), key=lambda pair: float(pair[1].nan_to_num(math.inf).abs()))
    message = f"Training diverged at step {step:,} of {steps:,}: the term '{name}' is {float(value):.3g}."
    if step == 1:
        return InputError(f"{message} No weight had moved yet, so check the data and the {option('loss')}.")
    if checkpoints:
        checkpoints.is_worth_keeping = True
        message += f" The last good checkpoint stays in {checkpoints.path}; {option('overwrite', True)} starts again."
    rate = f"{option('lr', float(f'{optimiser.lr / 10:g}'))}, or " if optimiser.lr else ""
    return InputError(f"{message} Try {rate}another {option('optimizer')} or {option('loss')}.")
