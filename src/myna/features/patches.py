"""Embedding whole photos through the cache, a block at a time, so that memory does not grow with their number."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from myna import ranks
from myna.console import progress
from myna.data.dataset import Example
from myna.data.images.decode import decode_whole
from myna.data.images.scan import attempt, in_threads, read_bytes, worker_count
from myna.features import cache
from myna.features.backbones.patch_encoder import PatchEncoder
from myna.state import key_of

CELL = 16  # Pixels per patch in the copy of a photo that a head sees.
_RECIPE = 2  # Raise this when decoding or an engine gives other features.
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

    def pixels(self, deep_range: tuple[float, float] | None) -> np.ndarray:
        size = self.columns * CELL, self.rows * CELL
        pixels = decode_whole(read_bytes(self.example), self.example.path, size, deep_range)
        return np.ascontiguousarray(pixels[:, ::-1]) if self.mirrored else pixels


@dataclass(frozen=True)
class Embedded:
    view: View
    features: np.ndarray  # rows × columns × features, int8
    pixels: np.ndarray  # CELL times as many rows and columns × 3, uint8


@dataclass(frozen=True)
class ViewEmbedder:
    encoder: PatchEncoder
    deep_range: tuple[float, float] | None
    is_lasting: bool = True  # Whether its features are worth caching.

    def blocks(self, views: Sequence[View], problems: dict[str, str], use_cache: bool) -> Iterator[list[Embedded]]:
        """The views that can be read, in order. `problems` gets the reason for each other photo, by its name."""
        key, index = "", {}
        if use_cache := use_cache and self.is_lasting:
            facts = {"backbone": self.encoder.backbone.state.fingerprint, "precision": self.encoder.precision}
            key = key_of(patch_recipe=_RECIPE, deep_range=self.deep_range, **facts)
            index = cache.index(key)
        with progress("Embedding photos", len(views)) as advance:
            for block in _split(views):
                own, results, new = ranks.share(block), [], {}
                known = cache.fetch(index, {view.name for view in own})
                for view, result in zip(own, self._embed(own, known), strict=True):
                    results.append(result)
                    if not isinstance(result, str) and view.name not in known:
                        new[view.name] = result[0]
                    advance(ranks.count())
                if use_cache and new:
                    use_cache = cache.store(key, new)
                done = []
                for view, result in zip(block, ranks.collect(results), strict=True):
                    if isinstance(result, str):
                        problems[view.example.name] = result
                    else:
                        done.append(Embedded(view, *result))
                yield done

    def _embed(
        self, views: Sequence[View], known: dict[bytes, np.ndarray]
    ) -> Iterator[tuple[np.ndarray, np.ndarray] | str]:
        def embed(view: View) -> tuple[np.ndarray, np.ndarray]:
            pixels, patch = view.pixels(self.deep_range), self.encoder.patch
            if (features := known.get(view.name)) is None:
                resized = Image.fromarray(pixels).resize((view.columns * patch, view.rows * patch))
                features = self.encoder(np.asarray(resized))
            return features, pixels

        return in_threads(lambda view: attempt(lambda _: embed(view), view.example), views)


def _split(views: Sequence[View]) -> Iterator[list[View]]:
    block: list[View] = []
    patches, multiple = 0, ranks.by_first(worker_count) * ranks.count()  # So that no core waits.
    for view in views:
        block.append(view)
        patches += view.rows * view.columns
        if patches >= _BLOCK and len(block) % multiple == 0:
            yield block
            block, patches = [], 0
    if block:
        yield block
