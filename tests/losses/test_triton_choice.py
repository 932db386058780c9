"""A CUDA tensor gets Triton where that can run, and plain torch elsewhere. Card and tensor are made up."""

import sys
from types import SimpleNamespace

import pytest
import torch

from myna import losses
from myna.kernels import backends

TENSOR = SimpleNamespace(dtype=torch.float32, device=torch.device("cuda", 1), is_cpu=False, is_cuda=True)
LAUNCH = "myna.kernels.cuda.launch"


def no_compiler(device):
    raise RuntimeError("Failed to find C compiler")


OBSTACLES = {
    "compute capability": lambda patch: patch.setattr(torch.cuda, "get_device_capability", lambda device: (7, 5)),
    "NVIDIA": lambda patch: patch.setattr(torch.version, "hip", "7.0"),
    "ModuleNotFoundError": lambda patch: patch.setitem(sys.modules, LAUNCH, None),
    "C compiler": lambda patch: patch.setitem(sys.modules, LAUNCH, SimpleNamespace(try_out=no_compiler)),
}


@pytest.fixture(autouse=True)
def working_card(monkeypatch):
    monkeypatch.delenv("MYNA_KERNELS", raising=False)
    monkeypatch.setattr(torch.version, "hip", None)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (8, 0))
    monkeypatch.setitem(sys.modules, LAUNCH, SimpleNamespace(try_out=lambda device: None))
    backends._against_triton.cache_clear()
    yield
    backends._against_triton.cache_clear()


def test_triton_is_the_default(monkeypatch):
    assert losses.backend(TENSOR) == "triton"
    for forced in ("torch", "numba"):
        monkeypatch.setenv("MYNA_KERNELS", forced)
        assert losses.backend(TENSOR) == "torch"


@pytest.mark.parametrize("reason", OBSTACLES)
def test_where_it_cannot_run(reason, monkeypatch):
    OBSTACLES[reason](monkeypatch)
    assert losses.backend(TENSOR) == "torch"
    monkeypatch.setenv("MYNA_KERNELS", "triton")
    with pytest.raises(RuntimeError, match=f"cannot run on cuda:1: .*{reason}"):
        losses.backend(TENSOR)
