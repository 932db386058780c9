"""Measures one row of the loss benchmark: time, the memory floor, peak memory and the first call."""

import ctypes
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from loss_rows import ROWS, Loss, Row
from stopwatch import medians
from torch import Tensor


@dataclass(frozen=True)
class Times:
    """Seconds for forward plus backward. Each peer is the fastest of its kind, with its name."""

    myna: float
    floor: float
    eager: tuple[float, str]
    compiled: tuple[float, str] | None

    @property
    def speed_up(self) -> float:
        return min(self.eager, self.compiled or self.eager)[0] / self.myna


def step(loss: Loss, inputs: list[Tensor]) -> Callable[[], None]:
    """Forward and backward. Freeing the gradients is part of the step, as it is in training."""

    def run() -> None:
        value = loss(*inputs)
        (value.sum() if value.ndim else value).backward()
        for tensor in inputs:
            tensor.grad = None

    return run


def gradient_bytes(inputs: list[Tensor]) -> int:
    return sum(tensor.nbytes for tensor in inputs if tensor.requires_grad)


def memory_floor(inputs: list[Tensor]) -> Callable[[], object]:
    """A copy that moves as many bytes as reading each input and writing each gradient once."""
    traffic = sum(tensor.nbytes for tensor in inputs) + gradient_bytes(inputs)
    source, destination = torch.ones(2, traffic // 8, device=inputs[0].device)
    return lambda: destination.copy_(source)


def check_same_loss(row: Row, inputs: list[Tensor], myna: Loss, peers: dict[str, Loss]) -> None:
    """A race is fair only if everyone computes the same thing. The slack is for bfloat16, smoothing and sampling."""
    with torch.no_grad():
        ours = myna(*inputs).mean().item()
        for name, peer in peers.items():
            theirs = peer(*inputs).float().mean().item()
            if not abs(theirs - ours) <= 0.03 * abs(ours):
                raise SystemExit(f"{row.name}: {name} gives {theirs}, and Myna {ours}")


def race(row: Row, device: str, seconds: float, compile: str) -> Times:
    """Time Myna beside the eager peers and, as `compile` says, "none", the "fastest" or "all" of them compiled."""
    inputs, myna, peers = row.inputs(device), row.myna(device), row.peers(device)
    wait = torch.get_device_module(device).synchronize
    check_same_loss(row, inputs, myna, peers)
    eager = {name: step(peer, inputs) for name, peer in peers.items()}
    fastest = next(iter(eager))
    if len(eager) > 1:
        heat = medians(eager, 0, wait)
        fastest = min(heat, key=heat.__getitem__)

    chosen = [] if compile == "none" else list(peers) if compile == "all" or row.compile_all else [fastest]
    torch.compiler.reset()
    compiled = {name: step(torch.compile(peers[name], dynamic=False), inputs) for name in chosen}
    calls = {"myna": step(myna, inputs), "floor": memory_floor(inputs), "eager": eager[fastest], **compiled}
    times = medians(calls, seconds, wait)
    best_compiled = min(((times[name], name) for name in compiled), default=None)
    return Times(times["myna"], times["floor"], (times["eager"], fastest), best_compiled)


def peak_extra_bytes(call: Callable[[], None]) -> int:
    """How far a call raises resident memory. This needs Linux and glibc."""

    from myna.kernels.cpu import memory  # Not at the top: a first call must pay for importing Numba.

    def status(key: str) -> int:
        return int(re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024

    call()
    memory.spare.clear()  # Otherwise the call would reuse Myna's kept blocks, or freed pages, unseen.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets this process's high-water mark.
    before = status("VmRSS")
    call()
    return status("VmHWM") - before


def first_calls(row: Row) -> tuple[float, float]:
    """Seconds for the first step of a new process: with an empty kernel cache, then with the cache that it left."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache, "MYNA_CACHE": cache}
        command = [sys.executable, __file__, str(ROWS.index(row))]
        cold, warm = (float(subprocess.check_output(command, env=environment)) for _ in range(2))
    return cold, warm


if __name__ == "__main__":  # The new process of `first_calls`.
    row = ROWS[int(sys.argv[1])]
    call = step(row.myna("cpu"), row.inputs("cpu"))
    start = time.perf_counter()
    call()
    print(time.perf_counter() - start)
