"""A backbone as plain data, and getting a pretrained one from the cache. Nothing here imports torch."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from myna.features import cache
from myna.state import State, key_of

DEFAULT_BACKBONE = "vit_small_patch14_dinov2.lvd142m"
SMALL_CNN, PATCH_CNN = "myna_small_cnn", "myna_patch_cnn"  # What `--backbone none` trains.
_RECIPE = 1  # Raise this when preparing a backbone gives another result.


@dataclass(frozen=True)
class Spec:
    """All that is needed, beside the weights, to run a backbone."""

    name: str
    architecture: str
    size: int
    crop: float = 1.0
    mean: tuple[float, ...] = (0.5, 0.5, 0.5)
    std: tuple[float, ...] = (0.25, 0.25, 0.25)
    arguments: dict[str, Any] = field(default_factory=dict)
    graph: dict[str, Any] | None = None  # The shape of a vision transformer that the int8 graph reproduces.


@dataclass(frozen=True)
class Backbone:
    state: State

    @property
    def spec(self) -> Spec:
        return Spec(**self.state.description)

    @property
    def weights(self) -> dict[str, np.ndarray]:
        return self.state.arrays


def pretrained_backbone(source: str, size: int | None, any_size: bool = False) -> Backbone:
    """The backbone with a timm name or in a folder. Only the first use imports timm or touches the network.

    With `any_size` it keeps the size that it was trained at, and adapts to each photo's.
    """
    folder = Path(source) if Path(source).is_dir() else None
    name = folder.resolve().name if folder else source.removeprefix("timm/")
    key = key_of(
        recipe=_RECIPE, name=name, size=size, any_size=any_size, files=_file_hashes(folder) if folder else None
    )
    for path in cache.find(key):
        if state := cache.read(path):
            return Backbone(state)

    from myna.features.backbones.pretrained import prepare

    backbone = prepare(name, folder, size, any_size)
    cache.write(key, backbone.state)
    return backbone


def _file_hashes(folder: Path) -> dict[str, str]:
    hashes = {}
    for path in filter(Path.is_file, folder.iterdir()):
        with path.open("rb") as file:
            hashes[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes
