"""Cross-entropy under learned noise on the logits."""

import math
from typing import Any

import torch
from torch import Tensor

from myna.kernels import Operands
from myna.losses.arguments import Normalizer, broadcast_spread, check_labels, class_axis, evaluate, per_sample

_POOL = 1 << 17  # Random numbers drawn per call, unless one row needs more. Drawing costs far more than the loss.


def heteroscedastic_cross_entropy(
    input: Tensor,
    target: Tensor,
    log_variance: Tensor,
    *,
    samples: int = 50,
    generator: torch.Generator | None = None,
    reduction: str = "mean",
    ignore_index: int = -100,
    dim: int = 1,
    sample_weight: Tensor | None = None,
    normalizer: Normalizer = None,
) -> Tensor:
    """Minus the log of the right class's mean probability over draws of Gaussian noise (Kendall and Gal 2017).

    `target` holds class indices. `log_variance` has one value per logit or per row. Draws come in pairs of opposite
    sign. A row's pairs are independent of each other, but the rows of a large batch share one pool of random numbers.

    >>> heteroscedastic_cross_entropy(torch.zeros(1, 2), torch.tensor([0]), torch.ones(1))
    tensor(0.6931)
    """
    dim, rows = class_axis(input, dim)
    check_labels(target, input, rows)
    if not isinstance(samples, int) or samples < 1:
        raise ValueError(f"samples must be a whole number of at least 1, but is {samples}")
    if isinstance(log_variance, Tensor) and log_variance.shape == rows:
        log_variance = log_variance.unsqueeze(dim)
    log_variance = broadcast_spread("log_variance", log_variance, input)

    # `formulas.noisy` says how the pool is read.
    per_row, period = (samples + 1) // 2 * input.shape[dim], 64
    while period < min(math.prod(rows), _POOL // 2):
        period *= 2
    wrap = min(per_row * period, max(per_row, _POOL)) // 2 * 2 + 1
    source: Any = {} if generator is None else {"generator": generator}  # Even None stops a dynamic compile.
    pool = torch.randn(wrap + period, dtype=torch.float32, device=input.device, **source)
    operands = Operands(input, target, log_variance, pool, per_sample(sample_weight, input, rows))
    settings = float(samples), float(period), float(wrap)
    return evaluate("noisy", settings, operands, reduction, normalizer, dim, ignore_index)
