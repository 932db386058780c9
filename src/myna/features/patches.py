"""The featurizer that gives a grid of features for each photo, a block at a time, so that memory stays bounded."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from myna import ranks
from myna.config import Config
from myna.data.dataset import Dataset
from myna.data.images.photo import Photo, read_again
from myna.features import cache
from myna.features.backbones.encoder import engine_identity
from myna.features.backbones.licences import licence_remarks
from myna.features.backbones.loading import pretrained_backbone
from myna.features.backbones.patch_encoder import PatchEncoder, patch_of
from myna.features.photos import RECIPE, PhotoFeatures, PhotoFeaturizer
from myna.messages import progress
from myna.state import key_of, saved_as
from myna.threads import in_threads, worker_count

CELL = 16  # Pixels per patch in the copy of a photo that a head sees.
_BLOCK = 40_000  # Patches in memory at once, and in a cache entry.


@dataclass(frozen=True, eq=False)
class Resized:
    """A photo at a size in patches, as the backbone is to see it."""

    photo: Photo
    rows: int
    columns: int
    mirrored: bool = False

    @classmethod
    def of(cls, photo: Photo, patches: float, mirrored: bool = False) -> Self:
        """About that many patches, in the photo's own proportions."""
        width, height = photo.size
        sides = (math.sqrt(patches * a / b) for a, b in ((height, width), (width, height)))
        rows, columns = (round(min(max(side, 1), patches)) for side in sides)
        return cls(photo, rows, columns, mirrored)

    @property
    def key(self) -> bytes:
        return hashlib.sha256(self.photo.digest + f"{self.rows} {self.columns} {self.mirrored}".encode()).digest()


class Embedded(NamedTuple):
    features: np.ndarray  # rows × columns × features, int8
    pixels: np.ndarray  # CELL times as many rows and columns × 3, uint8


@saved_as("patches")
@dataclass(frozen=True, eq=False)
class PatchFeaturizer(PhotoFeaturizer):
    @classmethod
    def fit(cls, dataset: Dataset, config: Config) -> Self:
        backbone = None if config.from_scratch else pretrained_backbone(config.backbone, None, any_size=True)
        return cls(backbone, dataset.photos.intensity_range())

    @property
    def patch(self) -> int:
        """Its side in the pixels that the backbone sees."""
        return patch_of(self.backbone) if self.backbone else CELL

    def encoder(self, device: str) -> PatchEncoder:
        assert self.backbone
        return self.engines.get(device) or self.engines.setdefault(device, PatchEncoder(self.backbone, device))

    def pixels(self, resized: Resized) -> np.ndarray:
        pixels = read_again(resized.photo, (resized.columns * CELL, resized.rows * CELL), self.intensity_range)
        return np.ascontiguousarray(pixels[:, ::-1]) if resized.mirrored else pixels

    def remarks(self, device: str) -> Iterator[str]:
        yield from super().remarks(device)
        if self.backbone:
            yield f"Using {self.backbone.spec.name}, frozen, in {self.encoder(device).precision} on {device}."
            yield from licence_remarks(self.backbone.spec)

    def transform(self, dataset: Dataset, device: str, use_cache: bool) -> tuple[Dataset, "PatchFeatures"]:
        dataset, signatures = self.signatures(dataset, use_cache)
        return dataset, PatchFeatures(self, dataset.photos.hashes(), dataset.photos, signatures, device, use_cache)


@dataclass(frozen=True, eq=False)
class PatchFeatures(PhotoFeatures):
    """A photo's features are megabytes, so they are computed on request."""

    featurizer: PatchFeaturizer
    device: str
    use_cache: bool

    def embed(self, inputs: Sequence[Resized], description: str | None = "Embedding photos") -> Iterator[Embedded]:
        encoder, key, index = self.featurizer.encoder(self.device), "", {}
        if use_cache := self.use_cache:
            engine = engine_identity(encoder.backbone, self.device, encoder.precision)
            index = cache.index(key := key_of(patch_recipe=RECIPE, reading=self.featurizer.intensity_range, **engine))

        def embed(known: dict[bytes, np.ndarray], resized: Resized) -> Embedded:
            pixels = self.featurizer.pixels(resized)
            if (features := known.get(resized.key)) is None:
                size = resized.columns * encoder.patch, resized.rows * encoder.patch
                features = encoder(np.asarray(Image.fromarray(pixels).resize(size)))
            return Embedded(features, pixels)

        with progress(description, len(inputs)) as advance:
            for own in map(ranks.share, _blocks(inputs)):
                known, results = cache.fetch(index, {resized.key for resized in own}), []
                for result in in_threads(partial(embed, known), own):
                    results.append(result)
                    advance(ranks.count())
                new = {r.key: result.features for r, result in zip(own, results, strict=True) if r.key not in known}
                if use_cache and new:
                    use_cache = cache.store(key, new)
                yield from ranks.collect(results)


def _blocks(inputs: Sequence[Resized]) -> Iterator[list[Resized]]:
    block: list[Resized] = []
    patches, multiple = 0, ranks.by_first(worker_count) * ranks.count()  # So that no core waits.
    for resized in inputs:
        block.append(resized)
        patches += resized.rows * resized.columns
        if patches >= _BLOCK and len(block) % multiple == 0:
            yield block
            block, patches = [], 0
    if block:
        yield block
