"""Embedding whole photos through the cache, a block at a time, so that memory does not grow with their number."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from myna.console import progress
from myna.data.dataset import Example
from myna.data.images import decode_whole
from myna.data.photos import attempt, in_threads, read_bytes, worker_count
from myna.models import cache
from myna.models.bundle import Bundle, key_of
from myna.models.patches import PatchEncoder

CELL = 16  # Pixels per patch in the copy of a photo that a head sees.
_RECIPE = 1  # Raise this when decoding or an engine gives other features.
_BLOCK = 40_000  # Patches in memory at once, and in a cache entry.


@dataclass(frozen=True, eq=False)
class View:
    """A photo as the backbone is to see it."""

    example: Example
    rows: int
    columns: int
    mirrored: bool = False

    @classmethod
    def of(cls, example: Example, patches: float, mirrored: bool = False) -> "View":
        """About that many patches, in the photo's own proportions."""
        width, height = example.size
        sides = (math.sqrt(patches * a / b) for a, b in ((height, width), (width, height)))
        rows, columns = (round(min(max(side, 1), patches)) for side in sides)
        return cls(example, rows, columns, mirrored)

    @property
    def name(self) -> bytes:
        return hashlib.sha256(self.example.digest + f"{self.rows} {self.columns} {self.mirrored}".encode()).digest()


@dataclass(frozen=True)
class Embedded:
    view: View
    features: np.ndarray  # rows × columns × features, int8
    pixels: np.ndarray  # CELL times as many rows and columns × 3, uint8


@dataclass(frozen=True)
class ViewEmbedder:
    encoder: PatchEncoder
    deep_range: tuple[float, float] | None

    def blocks(self, views: Sequence[View], problems: dict[str, str], use_cache: bool) -> Iterator[list[Embedded]]:
        """The views that can be read, in order. `problems` gets the reason for each other photo, by its name."""
        facts = {"backbone": self.encoder.backbone.bundle.fingerprint, "precision": self.encoder.precision}
        key = key_of(patch_recipe=_RECIPE, deep_range=self.deep_range, **facts)
        index = _index(key) if use_cache else {}
        with progress("Embedding photos", len(views)) as advance:
            for block in _split(views):
                known = _load(index, {view.name for view in block})
                done = []
                for view, result in zip(block, self._embed(block, known), strict=True):
                    if isinstance(result, str):
                        problems[view.example.name] = result
                    else:
                        done.append(result)
                    advance(1)
                if use_cache and (new := {e.view.name: e.features for e in done if e.view.name not in known}):
                    names = np.frombuffer(b"".join(new), np.uint8).reshape(len(new), -1)
                    use_cache = cache.write(key, Bundle({}, {"names": names} | {k.hex(): v for k, v in new.items()}))
                yield done

    def _embed(self, views: Sequence[View], known: dict[bytes, np.ndarray]) -> Iterator[Embedded | str]:
        def embed(view: View) -> Embedded:
            example, patch = view.example, self.encoder.patch
            size = view.columns * CELL, view.rows * CELL
            pixels = decode_whole(read_bytes(example), example.path, size, self.deep_range)
            pixels = np.ascontiguousarray(pixels[:, ::-1]) if view.mirrored else pixels
            if (features := known.get(view.name)) is None:
                resized = Image.fromarray(pixels).resize((view.columns * patch, view.rows * patch))
                features = self.encoder(np.asarray(resized))
            return Embedded(view, features, pixels)

        return in_threads(lambda view: attempt(lambda _: embed(view), view.example), views)


def _split(views: Sequence[View]) -> Iterator[list[View]]:
    block: list[View] = []
    patches = 0
    for view in views:
        block.append(view)
        patches += view.rows * view.columns
        if patches >= _BLOCK and len(block) % worker_count() == 0:
            yield block
            block, patches = [], 0
    if block:
        yield block


def _index(key: str) -> dict[bytes, Path]:
    tables = ((path, cache.peek(path, "names")) for path in cache.find(key))
    return {name.tobytes(): path for path, names in tables if names is not None for name in names}


def _load(index: dict[bytes, Path], names: set[bytes]) -> dict[bytes, np.ndarray]:
    found: dict[bytes, np.ndarray] = {}
    for path in {index[name] for name in names if name in index}:
        if entry := cache.read(path):
            found |= {name: entry.arrays[name.hex()] for name in names if name.hex() in entry.arrays}
    return found
