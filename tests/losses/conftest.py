"""Runs the loss tests on every back end."""

from typing import NamedTuple

import pytest
import torch


class Backend(NamedTuple):
    name: str
    device: str


BACKENDS = [Backend("torch", "cpu"), Backend("numba", "cpu")]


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
