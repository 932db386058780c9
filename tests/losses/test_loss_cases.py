"""Inputs that other libraries get wrong, against arithmetic of 150 digits."""

import json
import math
from pathlib import Path

import mpmath
import pytest
import torch
from loss_problems import assert_gradient
from mpmath import exp, log

from myna import losses

CASES = json.loads(Path(__file__).with_name("loss-cases.json").read_text())


def numbers(value):
    """JSON spells inf and NaN as strings."""
    if isinstance(value, list):
        return [numbers(item) for item in value]
    return float(value) if isinstance(value, str) else value


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['loss']}: {case['why']}")
def test_case(case, backend):
    args = [torch.tensor(numbers(arg), dtype=torch.float64, device=backend.device) for arg in case["args"]]
    dtype = getattr(torch, case["dtype"])
    # A target with fewer axes than the input holds labels.
    args = [arg.long() if arg.ndim < args[0].ndim else arg.to(dtype) for arg in args]
    kwargs = {
        key: torch.tensor(value, dtype=torch.float32, device=backend.device) if isinstance(value, list) else value
        for key, value in case["kwargs"].items()
    }
    value = getattr(losses, case["loss"])(args[0].requires_grad_(), *args[1:], **kwargs)
    value.backward()

    rtol = case.get("rtol", 1e-5)
    assert value.dtype == torch.float32
    assert value.item() == pytest.approx(case["value"], rel=rtol, abs=case.get("atol", 0))
    assert args[0].grad.isfinite().all()
    if "grad" in case:
        assert_gradient(args[0].grad.flatten(), torch.tensor(case["grad"], dtype=torch.float64), rtol)


def softmax(row):
    return [exp(x) / mpmath.fsum(map(exp, row)) for x in row]


def kl(p, q):
    return mpmath.fsum(a * log(a / b) for a, b in zip(p, q, strict=True))


def js(p, q):
    middle = [(a + b) / 2 for a, b in zip(p, q, strict=True)]
    return (kl(p, middle) + kl(q, middle)) / 2


def focal(p, gamma):
    return -((1 - p) ** gamma) * log(p)


def assert_exact(function, definition, row, target, device, slack=0.0, **options):
    """Compare one float32 row with its definition, whose slopes come from differences at 150 digits."""
    input = torch.tensor([row], dtype=torch.float32, device=device, requires_grad=True)
    value = function(input, *(torch.tensor([t], device=device) for t in target), **options)
    value.backward()
    with mpmath.workdps(150):
        x = [mpmath.mpf(item) for item in input[0].tolist()]
        expected = float(definition(x))
        slopes = [float(mpmath.diff(lambda v, i=i: definition([*x[:i], v, *x[i + 1 :]]), x[i])) for i in range(len(x))]
    assert value.item() == pytest.approx(expected, rel=1e-5, abs=slack)
    assert_gradient(input.grad[0], torch.tensor(slopes, dtype=torch.float64))


ROWS = [[0, 0, 0], [25, 0.5, -3], [-60, 20, 19.5], [7, 7, -70], [1e4 + 9, 1e4, 1e4 - 1], [-1e6, -1e6 + 2, -1e6]]


@pytest.mark.parametrize("row", ROWS, ids=str)
def test_extreme_rows(row, backend):
    on = backend.device
    assert_exact(losses.cross_entropy, lambda x: -log(softmax(x)[0]), row, [0], on)
    for gamma in (0.5, 2):
        assert_exact(losses.focal_loss, lambda x, g=gamma: focal(softmax(x)[0], g), row, [0], on, gamma=gamma)
    teacher = [1.0, -2.0, 0.5]
    assert_exact(losses.kl_loss, lambda x: kl(softmax(teacher), softmax(x)), row, [teacher], on, 1e-6)
    assert_exact(losses.js_loss, lambda x: js(softmax(teacher), softmax(x)), row, [teacher], on, 1e-6)


@pytest.mark.parametrize("row", [ROWS[1], ROWS[2], ROWS[4], ROWS[5]], ids=str)
def test_entropy_of_extreme_rows(row, backend):
    assert_exact(losses.entropy_loss, lambda x: -kl(softmax(x), [1] * 3), row, [], backend.device, 1e-6)


@pytest.mark.parametrize("logit", [-200, -25, -1e-4, 0, 1e-4, 9, 25])
@pytest.mark.parametrize("label", [0.0, 1.0])
def test_extreme_binary_logits(logit, label, backend):
    def right(x):
        return 1 / (1 + exp(-x[0]))

    sign = 1 if label else -1
    row, on = [logit * sign], backend.device
    assert_exact(losses.binary_cross_entropy_with_logits, lambda x: -log(right([x[0] * sign])), row, [[label]], on)
    assert_exact(losses.binary_focal_loss, lambda x: focal(right([x[0] * sign]), 2), row, [[label]], on)


@pytest.mark.parametrize(("rate", "count"), [(1e-9, 0.0), (1e-9, 3.0), (20, 25.0), (1100, 1000.0), (1.01e6, 1e6)])
def test_poisson_counts_large_and_small(rate, count, backend):
    def definition(x):
        return exp(x[0]) - count * x[0] + mpmath.loggamma(count + 1)

    assert_exact(losses.poisson_nll, definition, [math.log(rate)], [[count]], backend.device, 1e-6)
