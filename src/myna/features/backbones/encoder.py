"""Running a backbone: on which device, in which precision and by which engine."""

import ctypes
import os
import runpy
import sys
import threading
from collections.abc import Callable
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from myna.errors import InputError
from myna.features.backbones.backbone import PATCH_CNN, SMALL_CNN, Backbone
from myna.messages import option
from myna.threads import in_threads

_AUTOMATIC = ("cuda", "xpu")  # AMD's cards count as cuda. Apple's GPU lacks operators that a backbone may use.


def choose_device(name: str) -> str:
    """`auto` is a GPU if there is one, except on a Mac. Any other name is checked."""
    if name == "cpu":
        return name
    import torch

    gpu = torch.accelerator.current_accelerator(check_available=True)
    if name == "auto":
        return gpu.type if gpu and gpu.type in _AUTOMATIC else "cpu"
    devices = [gpu.type, *(f"{gpu.type}:{i}" for i in range(torch.accelerator.device_count()))] if gpu else []
    if name not in devices:
        raise InputError(
            f"{option('device')} '{name}' is not available. Here there is: {', '.join(['auto', 'cpu', *devices])}."
        )
    return name


def prediction_device(name: str) -> str:
    """The same device, but where torch cannot have a GPU it spares a few predictions the wait for its import."""
    return "cpu" if name == "auto" and "torch" not in sys.modules and not _may_have_gpu() else choose_device(name)


def _may_have_gpu() -> bool:
    """By what torch was built for and, since the usual build is for CUDA, whether the driver that it needs loads."""
    package = find_spec("torch")
    assert package and package.origin
    build = runpy.run_path(str(Path(package.origin).with_name("version.py")))
    if not build.get("cuda"):
        return bool(build.get("hip") or build.get("xpu"))
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return True


def engine_identity(backbone: Backbone, device: str, precision: str) -> dict[str, str]:
    """For cache keys. Each kind of device rounds in its own way, and a cached answer must equal a fresh one."""
    return {"backbone": backbone.fingerprint, "precision": precision, "device": device.partition(":")[0]}


def choose_precision(backbone: Backbone, device: str) -> str:
    has_graph = device == "cpu" and backbone.spec.graph is not None
    if forced := os.environ.get("MYNA_PRECISION"):
        choices = ["float32", "bfloat16", *(["int8"] if has_graph else [])]
        if forced not in choices:
            raise InputError(f"MYNA_PRECISION is '{forced}'. This backbone runs on {device} in {', '.join(choices)}.")
        return forced
    if has_graph:
        return "int8"
    return (
        "bfloat16" if backbone.spec.architecture not in (SMALL_CNN, PATCH_CNN) and has_bfloat16(device) else "float32"
    )


def has_bfloat16(device: str) -> bool:
    """Whether it is native: emulated, it is slower than float32."""
    import torch

    if device.startswith("cuda"):
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == "cpu" and torch.cpu._is_avx512_bf16_supported()


class Encoder:
    """A backbone ready to turn N × H × W × 3 bytes into N rows of float32 features.

    Rounding depends on the batch's size, so that is always the same: a photo's features do not depend on the others.
    """

    def __init__(self, backbone: Backbone, device: str, use_cache: bool = True) -> None:
        self.backbone, self.device, self._use_cache = backbone, device, use_cache
        self.precision = choose_precision(backbone, device)
        self.batch_size = 1 if device == "cpu" and backbone.spec.architecture != SMALL_CNN else 16
        self._building = threading.Lock()

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """The features of photos that are already in memory."""
        batches = [pixels[start : start + self.batch_size] for start in range(0, len(pixels), self.batch_size)]
        return np.concatenate(list(in_threads(self.engine(), batches)))

    def engine(self) -> Callable[[np.ndarray], np.ndarray]:
        """Safe to call from several threads. It is built on first use, since a warm cache never needs it."""
        with self._building:
            return self._engine

    @cached_property
    def _engine(self) -> Callable[[np.ndarray], np.ndarray]:
        spec = self.backbone.spec
        if self.precision == "int8" and spec.graph:
            from myna.features.backbones.vit_session import VitSession

            return VitSession(self.backbone, spec.graph, use_cache=self._use_cache)

        import torch

        from myna.features.backbones.networks import normalise, to_network

        dtype = getattr(torch, self.precision)
        network = to_network(self.backbone).to(self.device, dtype)
        turn = threading.Lock()  # torch spreads one batch over all the cores by itself.

        def run(pixels: np.ndarray) -> np.ndarray:
            padded = np.resize(pixels, (self.batch_size, *pixels.shape[1:]))
            with turn, torch.inference_mode():
                photos = normalise(torch.tensor(padded, device=self.device), spec)
                return network(photos.to(dtype)).float().flatten(1).cpu().numpy()[: len(pixels)]

        return run
