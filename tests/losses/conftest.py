"""Runs the loss tests on every back end."""

import importlib.util
from typing import NamedTuple

import pytest
import torch


class Backend(NamedTuple):
    name: str
    device: str

    @property
    def interpreted(self):
        return self == ("triton", "cpu")


TRITON = Backend("triton", "cuda" if torch.cuda.is_available() else "cpu")
BACKENDS = [Backend("torch", "cpu"), Backend("numba", "cpu")]
if importlib.util.find_spec("triton"):
    BACKENDS.append(TRITON)


@pytest.fixture(params=BACKENDS, ids="-".join)
def backend(request, monkeypatch):
    monkeypatch.setenv("MYNA_KERNELS", request.param.name)
    return request.param


@pytest.fixture
def set_threads():
    """torch.set_num_threads, undone after the test."""
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)
