"""Fit a line through outliers and missing readings, with a loss of your own.

`@pointwise` gives a one-line formula masks, weights and reductions. Autograd gives its gradient.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from myna import losses


@losses.pointwise
def cauchy_loss(input: Tensor, target: Tensor, *, scale: float = 1.0) -> Tensor:
    """The surprise under a Cauchy distribution, up to a constant. Its heavy tails forgive outliers."""
    return torch.log1p(((input - target) / scale) ** 2)


def fit(loss: Callable[..., Tensor], x: Tensor, y: Tensor) -> list[float]:
    line = torch.zeros(2, requires_grad=True)
    optimizer = torch.optim.Adam([line], lr=0.05)
    for _ in range(300):
        optimizer.zero_grad()
        loss(line[0] * x + line[1], y, sample_weight=~y.isnan()).backward()
        optimizer.step()
    return line.tolist()


def main() -> None:
    torch.manual_seed(0)
    x = torch.linspace(-1, 1, 200)
    y = 2 * x + 1 + 0.1 * torch.randn(200)
    y[::10] += 30
    y[3::7] = torch.nan

    print("truth: slope 2.00, intercept 1.00")
    for name, loss in [("squared error", losses.mse_loss), ("Cauchy", cauchy_loss)]:
        slope, intercept = fit(loss, x, y)
        print(f"{name}: slope {slope:.2f}, intercept {intercept:.2f}")


if __name__ == "__main__":
    main()
