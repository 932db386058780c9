"""Cross-entropy under learned noise on the logits."""

import torch
from torch import Tensor

from myna.losses.arguments import (
    Normalizer,
    broadcast,
    check_labels,
    check_reduction,
    check_tensor,
    class_axis,
    per_sample,
    presence,
    reduce,
    widen,
)
from myna.losses.softmax import cross_entropy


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

    `target` holds class indices. `log_variance` has one value per logit or per row.

    >>> heteroscedastic_cross_entropy(torch.zeros(1, 2), torch.tensor([0]), torch.ones(1))
    tensor(0.6931)
    """
    check_reduction(reduction, normalizer)
    dim, rows = class_axis(input, dim)
    check_labels(target, input, rows)
    check_tensor("log_variance", log_variance, input)
    if not isinstance(samples, int) or samples < 1:
        raise ValueError(f"samples must be a whole number of at least 1, but is {samples}")
    x = widen(input)
    log_variance = (log_variance.unsqueeze(dim) if log_variance.shape == rows else log_variance).to(x.dtype)
    log_variance = broadcast("log_variance", log_variance, input, input.shape)
    weights = presence(target, ignore_index, per_sample(sample_weight, input, rows), x.select(dim, 0))
    live = weights != 0

    x = torch.where(live.unsqueeze(dim), x - x.detach().amax(dim, keepdim=True), 0)
    std = (0.5 * torch.where(live.unsqueeze(dim), log_variance, 0)).exp()
    # Each draw is also used negated, which halves the random numbers and cancels the estimate's first-order error.
    noise = torch.randn((samples + 1) // 2, *x.shape, dtype=x.dtype, device=x.device, generator=generator)
    surprises = torch.cat(
        [
            cross_entropy(
                torch.addcmul(x, scale, draws),
                target.expand(len(draws), *rows),
                reduction="none",
                ignore_index=ignore_index,
                dim=dim + 1,
                sample_weight=live.expand(len(draws), *rows),
            )
            for scale, draws in ((std, noise), (-std, noise[: samples // 2]))
        ]
    )
    return reduce(_surprise_of_mean(surprises) * weights, weights, reduction, normalizer)


def _surprise_of_mean(surprises: Tensor) -> Tensor:
    """-log mean exp(-surprises) along the first axis, keeping the digits of a result near 0."""
    least = surprises.detach().amin(0).nan_to_num()
    mean, shortfall = (least - surprises).exp().mean(0), (least - surprises).expm1().mean(0)
    return least - torch.where(mean > 0.5, shortfall.clamp(min=-0.6).log1p(), mean.log())
