"""Every loss on a simulated Apple GPU, which has no float64 and only the operators that torch lists for it."""

import pytest
import torch
from loss_problems import VARIANTS, make
from simulated_mps import simulated_mps, unlisted

from myna.kernels import ranking


@pytest.mark.parametrize("variant", VARIANTS)
def test_values_and_gradients(variant, monkeypatch):
    monkeypatch.delenv("MYNA_KERNELS", raising=False)
    monkeypatch.setattr("myna.losses.lovasz.jaccard_steps", ranking._steps)  # A custom operator hides what it calls.
    problem = make(variant, "cpu")
    with simulated_mps() as operators:
        found = [tensor.cpu() for tensor in problem.to("mps").run()]
    assert operators
    assert not unlisted(operators)
    monkeypatch.setenv("MYNA_KERNELS", "torch")
    torch.testing.assert_close(found, list(problem.run()), rtol=1e-4, atol=1e-5)
