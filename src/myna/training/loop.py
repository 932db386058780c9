"""The training loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from myna.console import progress
from myna.errors import InputError
from myna.training.optimisers import Optimiser

Rows = Tensor | slice
_ROWS_AT_ONCE = 8192  # A step over all the examples is summed in parts, which bounds its memory.


@dataclass(frozen=True)
class Objective:
    """What a task minimises."""

    # The summed loss of some rows, divided by a normalizer. Parts of a step share one, so they add up exactly.
    loss: Callable[[Rows, float], Tensor]
    weights: Tensor  # What each example adds to the normalizer. On the CPU.
    penalty: Callable[[], Tensor] | None = None


def fit(
    objective: Objective,
    optimiser: Optimiser,
    epochs: int,
    batch_size: int | None = None,
    generator: torch.Generator | None = None,
    description: str | None = None,
) -> list[float]:
    """Train until the epochs are over or the optimiser has converged, and return each epoch's mean loss.

    Without a batch size, each epoch is one step over all the examples.
    """
    curve: list[float] = []
    with progress(description, epochs) as advance, torch.enable_grad():
        while len(curve) < epochs and not optimiser.converged:
            steps = _steps(len(objective.weights), batch_size, generator)
            losses = [optimiser.step(partial(_evaluate, objective, optimiser, parts)) for parts in steps]
            curve.append(float(torch.stack(losses).mean()))
            if not math.isfinite(curve[-1]):
                raise InputError(f"Training diverged in epoch {len(curve)}. Try a smaller --lr.")
            advance(1)
    return curve


def _steps(count: int, batch_size: int | None, generator: torch.Generator | None) -> list[list[Rows]]:
    if batch_size is None:
        return [[slice(start, start + _ROWS_AT_ONCE) for start in range(0, count, _ROWS_AT_ONCE)]]
    # Batches of nearly one size: a last batch of one example would make a wild step.
    return [[rows] for rows in torch.randperm(count, generator=generator).tensor_split(-(-count // batch_size))]


def _evaluate(objective: Objective, optimiser: Optimiser, parts: list[Rows]) -> Tensor:
    """Leave the gradient of one step's loss in the parameters, and return the loss."""
    for parameter in optimiser.parameters:
        parameter.grad = None
    normalizer = sum(float(objective.weights[rows].sum()) for rows in parts)
    losses = []
    for rows in parts:
        loss = objective.loss(rows, normalizer)
        if objective.penalty and rows is parts[0]:
            loss = loss + objective.penalty()
        loss.backward()
        losses.append(loss.detach())
    return sum(losses[1:], losses[0])
