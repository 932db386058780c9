from dataclasses import replace

import pytest
import torch

from myna import InputError
from myna.training.checkpoint_file import read_checkpoint
from myna.training.checkpoints import Checkpoints
from myna.training.loop import Problem, Schedule, fit
from myna.training.optimisers import AdamW, Lbfgs, ParamGroup, Sgd

OPTIMISERS = {
    "adamw": lambda beta: AdamW([ParamGroup([beta], decay=0)], 0.05),
    "sgd": lambda beta: Sgd([ParamGroup([beta], decay=0)], 0.03),
    "lbfgs": lambda beta: Lbfgs([beta], 1e-14),
}


def ridge(count):
    """Weighted ridge regression, its parameter, and its answer in closed form."""
    generator = torch.Generator().manual_seed(0)
    x, y = torch.randn(count, 4, generator=generator).double(), torch.randn(count, generator=generator).double()
    y += x.sum(1)
    weights, beta = torch.rand(count, generator=generator).double(), torch.zeros(4).double().requires_grad_()
    shares = weights / weights.sum()
    answer = torch.linalg.solve((x.T * shares) @ x + 0.1 * torch.eye(4), (x.T * shares) @ y)
    problem = Problem(
        lambda rows, epoch: x[rows] @ beta,
        lambda outputs, rows, epoch: {"squares": weights[rows] @ (outputs - y[rows]) ** 2 / weights[rows].sum()},
        weights,
        penalty=lambda: 0.1 * beta @ beta,
    )
    return problem, beta, answer


def of_no_data(loss):
    return Problem(lambda *_: torch.zeros(1), lambda *_: loss(), torch.ones(1))


@pytest.mark.parametrize("count", [50, 20_000], ids=["one part", "several parts"])
def test_lbfgs_finds_the_exact_answer_and_stops(count):
    problem, beta, answer = ridge(count)
    with torch.no_grad():  # The caller's mode must not matter.
        curve = [loss for _, loss in fit(problem, Lbfgs([beta], 1e-14), Schedule(100)).losses]
    assert len(curve) < 30
    assert curve == sorted(curve, reverse=True)
    torch.testing.assert_close(beta.detach(), answer)


def test_lbfgs_follows_a_curved_valley():
    x, y = torch.tensor(-1.2).double().requires_grad_(), torch.tensor(1.0).double().requires_grad_()
    fit(of_no_data(lambda: {"valley": 1 + (1 - x) ** 2 + 10 * (y - x * x) ** 2}), Lbfgs([x, y], 1e-14), Schedule(1000))
    assert (x.item(), y.item()) == pytest.approx((1, 1), abs=1e-4)


@pytest.mark.parametrize("name", ["adamw", "sgd"])
@pytest.mark.parametrize("schedule", [Schedule(20, 64), Schedule(200, at_once=100)], ids=["batches", "full batch"])
def test_first_order_steps_come_close(name, schedule):
    problem, beta, answer = ridge(640)
    fit(problem, OPTIMISERS[name](beta), schedule)
    torch.testing.assert_close(beta.detach(), answer, atol=0.05, rtol=0)


def test_adamw_is_torchs():
    ours, theirs = (torch.tensor([0.3, -0.2], requires_grad=True) for _ in range(2))
    optimiser, oracle = AdamW([ParamGroup([ours], 0.5, 0.1)], 0.2), torch.optim.AdamW([theirs], 0.1, weight_decay=0.1)
    for _ in range(5):
        ours.grad, theirs.grad = ours.detach().cos(), theirs.detach().cos()
        optimiser.step(lambda: torch.zeros(()), 1.0)
        oracle.step()
    torch.testing.assert_close(ours, theirs)


def test_it_stops_early_with_the_best_weights():
    problem, beta, _ = ridge(64)
    scores, seen = iter([3, 1, 2, 2, 0]), []
    problem = replace(problem, validate=lambda: seen.append(beta.detach().clone()) or next(scores))
    history = fit(problem, OPTIMISERS["adamw"](beta), Schedule(10, 16, validations=10, patience=2))
    assert history.step == 16
    assert torch.equal(beta, seen[1])


@pytest.mark.parametrize("name", OPTIMISERS)
def test_resuming_after_any_step_gives_the_same_bits(name, tmp_path, monkeypatch):
    monkeypatch.setattr(Checkpoints, "are_due", lambda _: True)

    def run(folder, calls=None):
        problem, beta, _ = ridge(40)
        forward, left = problem.forward, iter(range(calls or 10**6))
        problem = replace(
            problem, forward=lambda *a: (next(left), forward(*a))[1], validate=lambda: float((beta - 0.2).norm())
        )
        checkpoints = Checkpoints(folder, {}, read_checkpoint(folder))
        for _ in range(2):  # Two stages.
            schedule = Schedule(3, None if name == "lbfgs" else 20, validations=3, patience=9)
            history = fit(problem, OPTIMISERS[name](beta), schedule, checkpoints)
        return beta.tolist(), history

    expected = run(tmp_path / "whole")
    for calls in range(1, 8):
        with pytest.raises(StopIteration):
            run(tmp_path / str(calls), calls)
        assert run(tmp_path / str(calls)) == expected


def test_divergence_names_the_step_and_the_term_and_keeps_good_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(Checkpoints, "are_due", lambda _: True)
    x = torch.ones(1, requires_grad=True)
    problem = of_no_data(lambda: {"calm": 0 * x.sum(), "wild": x.log().sum()})
    with pytest.raises(InputError, match=r"step 3 of 5: the term 'wild' is nan.*checkpoint.*lr="):
        fit(problem, AdamW([ParamGroup([x])], 0.6), Schedule(5), Checkpoints(tmp_path, {}, None))
    assert all(torch.tensor(array).isfinite().all() for array in read_checkpoint(tmp_path).arrays.values())
