"""Running a backbone for boxes and masks: a grid of features for a whole photo of any size."""

import itertools
import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from myna.errors import InputError
from myna.features.backbones.backbone import Backbone
from myna.features.backbones.encoder import choose_precision
from myna.features.backbones.networks import normalise, to_network
from myna.features.backbones.pooling import adaptive_average

_TAPS = 4  # Early blocks know where an edge is, and late ones what lies on either side of it.
STEPS_PER_STD = 10  # Features are normalised, and kept as bytes.
WINDOW, MARGIN = 40, 2  # In patches. Attention is quadratic, so a larger photo is read in overlapping windows.


class PatchEncoder:
    """Turns H × W × 3 bytes, whose sides are multiples of `patch`, into rows × columns × features int8."""

    def __init__(self, backbone: Backbone, device: str) -> None:
        self.backbone, self.device = backbone, device
        self.precision = choose_precision(backbone, device)
        self.patch = patch_of(backbone)
        self._turn = threading.Lock()

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        with self._turn:
            engine, patch = self._engine, self.patch
        rows, columns = pixels.shape[0] // patch, pixels.shape[1] // patch
        if rows * columns <= WINDOW**2:
            return _to_bytes(engine(pixels))

        def window(down: tuple[int, ...], across: tuple[int, ...]) -> np.ndarray:
            part = pixels[down[0] * patch : down[3] * patch, across[0] * patch : across[3] * patch]
            kept = (slice(start - first, end - first) for first, start, end, _ in (down, across))
            return _to_bytes(engine(np.ascontiguousarray(part)))[tuple(kept)]

        return np.vstack([np.hstack([window(down, across) for across in _spans(columns)]) for down in _spans(rows)])

    @cached_property
    def _engine(self) -> Callable[[np.ndarray], list[np.ndarray]]:
        """Gives a rows × columns × features array for each tap. A warm cache never needs it."""
        spec, patch = self.backbone.spec, self.patch
        if self.precision == "int8" and spec.graph:
            from myna.features.backbones.vit_session import VitSession

            taps = _spread(spec.graph["depth"])
            graph = VitSession(self.backbone, spec.graph, taps=taps)

            def run_graph(pixels: np.ndarray) -> list[np.ndarray]:
                rows, columns = pixels.shape[0] // patch, pixels.shape[1] // patch
                return np.split(graph.tokens(pixels)[-rows * columns :].reshape(rows, columns, -1), len(taps), -1)

            return run_graph

        dtype = getattr(torch, self.precision)
        network = PatchNetwork(self.backbone).to(self.device, dtype)

        def run_network(pixels: np.ndarray) -> list[np.ndarray]:
            grid = pixels.shape[0] // patch, pixels.shape[1] // patch
            with self._turn, torch.inference_mode():  # torch spreads one photo over all the cores by itself.
                photo = normalise(torch.tensor(pixels[None], device=self.device), spec).to(dtype)
                return [stage[0].cpu().numpy() for stage in network.stages(photo, grid)]

        return run_network


class PatchNetwork(nn.Module):
    """The same features in torch, and not rounded, so that the backbone can learn."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.spec, self.patch = backbone.spec, patch_of(backbone)
        network: Any = to_network(backbone)
        self.network: Any = network
        if not hasattr(self.network, "forward_intermediates"):
            raise InputError(f"{self.spec.name} does not give the inner features that boxes and masks need.")
        self._indices = _spread(len(network.blocks)) if "pos_embed" in backbone.weights else None

    def stages(self, photos: Tensor, grid: tuple[int, int]) -> list[Tensor]:
        maps = self.network.forward_intermediates(photos, indices=self._indices, intermediates_only=True)[-_TAPS:]
        if self._indices is None:  # A transformer's are on the grid already.
            maps = [adaptive_average(stage.float(), grid) for stage in maps]
        return [stage.float().permute(0, 2, 3, 1) for stage in maps]

    def forward(self, pixels: Tensor, grid: tuple[int, int]) -> Tensor:
        photos = normalise(pixels, self.spec)
        if photos.shape[2:] != (size := (grid[0] * self.patch, grid[1] * self.patch)):
            photos = F.interpolate(photos, size, mode="bicubic", antialias=True)
        return self.features(photos, grid)

    def features(self, photos: Tensor, grid: tuple[int, int]) -> Tensor:
        stages = (F.layer_norm(stage, [int(stage.shape[-1])], eps=1e-6) for stage in self.stages(photos, grid))
        return torch.cat(list(stages), -1) * STEPS_PER_STD


def patch_of(backbone: Backbone) -> int:
    kernel = backbone.weights.get("patch_embed.proj.weight")
    return kernel.shape[-1] if kernel is not None and "pos_embed" in backbone.weights else 16


def _spread(depth: int) -> list[int]:
    return sorted({-(-depth * k // _TAPS) - 1 for k in range(1, _TAPS + 1)})


def _spans(length: int) -> list[tuple[int, ...]]:
    """Along one side: where each window starts, where the part that is kept starts and ends, and where it ends."""
    edges = np.linspace(0, length, -(-length // (WINDOW - 2 * MARGIN)) + 1).round().astype(int).tolist()
    return [(max(a - MARGIN, 0), a, b, min(b + MARGIN, length)) for a, b in itertools.pairwise(edges)]


def _to_bytes(stages: list[np.ndarray]) -> np.ndarray:
    parts = []
    for stage in stages:
        centred = stage - stage.mean(-1, keepdims=True)
        variance = np.einsum("ijk,ijk->ij", centred, centred)[..., None] / stage.shape[-1]
        if not np.isfinite(variance).all():
            raise InputError("The backbone gives features that are not numbers.")
        centred *= STEPS_PER_STD / np.sqrt(variance + 1e-6)
        parts.append(np.rint(centred, out=centred).clip(-127, 127, out=centred).astype(np.int8))
    return np.concatenate(parts, -1)
