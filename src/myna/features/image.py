"""The featurizer that gives one vector for each photo."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from myna.config import Config
from myna.data.dataset import Dataset
from myna.data.images.photo import Photo
from myna.data.images.signatures import SIGNATURE_LENGTH, SIGNATURE_SIDE, signature
from myna.errors import InputError
from myna.features.backbones.backbone import SMALL_CNN
from myna.features.backbones.encoder import Encoder, engine_identity
from myna.features.backbones.licences import licence_remarks
from myna.features.backbones.loading import pretrained_backbone
from myna.features.base import VectorFeatures, unit_length
from myna.features.photos import RECIPE, PhotoFeatures, PhotoFeaturizer, map_photos
from myna.state import key_of, saved_as

_SCRATCH_SIZES = (8, 64)


@saved_as("image")
@dataclass(frozen=True, eq=False)
class ImageFeaturizer(PhotoFeaturizer):
    size: int
    crop: float  # The share of the shorter side that is kept, around the centre.

    @classmethod
    def fit(cls, dataset: Dataset, config: Config) -> Self:
        if config.from_scratch:
            side = int(np.median([min(photo.size) for photo in dataset.photos]).clip(*_SCRATCH_SIZES))
            return cls(None, dataset.photos.intensity_range(), config.size or side, 1.0)
        backbone = pretrained_backbone(config.backbone, config.size)
        return cls(backbone, dataset.photos.intensity_range(), backbone.spec.size, backbone.spec.crop)

    def encoder(self, device: str) -> Encoder:
        assert self.backbone
        return self.engines.get(device) or self.engines.setdefault(device, Encoder(self.backbone, device))

    def pixels(self, photo: Photo) -> np.ndarray:
        return photo.pixels((self.size, self.size), self.intensity_range, self.crop)

    def remarks(self, device: str) -> Iterator[str]:
        yield from super().remarks(device)
        if self.backbone:
            name, precision = self.backbone.spec.name, self.encoder(device).precision
            yield f"Using {name}, frozen, at {self.size} px in {precision} on {device}."
            yield from licence_remarks(self.backbone.spec)

    def transform(self, dataset: Dataset, device: str, use_cache: bool) -> tuple[Dataset, "ImageFeatures"]:
        if (backbone := self.backbone) is None:
            dataset, rows = self.signatures(dataset, use_cache)
        else:
            encoder, key = self.encoder(device), None

            def embed(pixels: np.ndarray) -> np.ndarray:
                if not np.isfinite(features := encoder.engine()(pixels)).all():
                    raise InputError(f"The backbone {backbone.spec.name} gives features that are not numbers.")
                return np.hstack([features.view(np.uint8), signature(pixels)])  # While the pixels are at hand.

            if use_cache and backbone.spec.architecture != SMALL_CNN:
                reading = self.size, self.crop, self.intensity_range
                key = key_of(recipe=RECIPE, reading=reading, **engine_identity(backbone, device, encoder.precision))
            dataset, rows = map_photos(dataset, self.pixels, embed, encoder.batch_size, key, "Embedding photos")
        rows = rows if len(rows) else np.empty((0, SIGNATURE_LENGTH), np.uint8)
        pooled, signatures = rows[:, :-SIGNATURE_LENGTH].copy().view(np.float32), rows[:, -SIGNATURE_LENGTH:]
        return dataset, ImageFeatures(self, dataset.photos.hashes(), dataset.photos, signatures, pooled)


@dataclass(frozen=True, eq=False)
class ImageFeatures(PhotoFeatures, VectorFeatures):
    featurizer: ImageFeaturizer
    pooled: np.ndarray  # The backbone's output. Without a backbone it has no columns.

    def vectors(self) -> np.ndarray:
        return unit_length(self.pooled)

    def mark_duplicates(self, dataset: Dataset) -> Dataset:
        features = self
        if self.featurizer.backbone and self.featurizer.size < SIGNATURE_SIDE:  # Too small to tell copies apart.
            features = replace(self, signatures=self.featurizer.signatures(dataset, use_cache=True)[1])
        return PhotoFeatures.mark_duplicates(features, dataset)
