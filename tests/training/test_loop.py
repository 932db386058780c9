import pytest
import torch

from myna import InputError
from myna.training.loop import Objective, fit
from myna.training.optimisers import AdamW, Lbfgs


def ridge(count):
    """Weighted ridge regression, its parameter, and its answer in closed form."""
    generator = torch.Generator().manual_seed(0)
    x, y = torch.randn(count, 4, generator=generator).double(), torch.randn(count, generator=generator).double()
    y += x.sum(1)
    weights, beta = torch.rand(count, generator=generator).double(), torch.zeros(4).double().requires_grad_()
    shares = weights / weights.sum()
    answer = torch.linalg.solve((x.T * shares) @ x + 0.1 * torch.eye(4), (x.T * shares) @ y)
    goal = Objective(
        lambda rows, normalizer: weights[rows] @ (x[rows] @ beta - y[rows]) ** 2 / normalizer,
        weights,
        penalty=lambda: 0.1 * beta @ beta,
    )
    return goal, beta, answer


@pytest.mark.parametrize("count", [50, 20_000], ids=["one part", "several parts"])
def test_lbfgs_finds_the_exact_answer_and_stops(count):
    goal, beta, answer = ridge(count)
    with torch.no_grad():  # The caller's mode must not matter.
        curve = fit(goal, Lbfgs([beta], 1e-14), epochs=100)
    assert len(curve) < 30
    assert curve == sorted(curve, reverse=True)
    torch.testing.assert_close(beta.detach(), answer)


def test_lbfgs_follows_a_curved_valley():
    x, y = torch.tensor(-1.2).double().requires_grad_(), torch.tensor(1.0).double().requires_grad_()
    goal = Objective(lambda *_: 1 + (1 - x) ** 2 + 10 * (y - x * x) ** 2, torch.ones(1))
    fit(goal, Lbfgs([x, y], 1e-14), epochs=1000)
    assert (x.item(), y.item()) == pytest.approx((1, 1), abs=1e-4)


def test_adamw_comes_close_in_batches():
    goal, beta, answer = ridge(640)
    fit(goal, AdamW([beta], 0.05, steps=200), 20, 64, torch.Generator().manual_seed(0))
    torch.testing.assert_close(beta.detach(), answer, atol=0.05, rtol=0)


def test_divergence_is_an_error():
    x = torch.ones(1, requires_grad=True)
    with pytest.raises(InputError, match="diverged in epoch 1"):
        fit(Objective(lambda *_: (-x).log().sum(), torch.ones(1)), AdamW([x], 0.1, 5), 5)
