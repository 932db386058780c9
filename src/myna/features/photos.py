"""What the featurizers of photos share: a backbone, a pass over the photos through the cache, and signatures."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from myna import ranks
from myna.data.columns import objects
from myna.data.dataset import Dataset
from myna.data.duplicates import mark_duplicate_photos
from myna.data.images.decode import IntensityRange, UnreadableError
from myna.data.images.photo import Photo, Photos, attempt
from myna.data.images.signatures import SIGNATURE_SIDE, signature
from myna.features import cache
from myna.features.backbones.backbone import Backbone
from myna.features.base import Features, Featurizer
from myna.messages import log
from myna.state import key_of
from myna.text import count
from myna.threads import in_batches

RECIPE = 2  # Raise this when decoding, an engine or a signature gives other numbers.
_SLACK = 0.1  # Of the range of intensities.
_ROWS_PER_ENTRY = 512  # An interrupted run loses at most this many.


@dataclass(frozen=True, eq=False)
class PhotoFeaturizer(Featurizer):
    unit = "photo"
    backbone: Backbone | None  # None until one has been trained from scratch.
    intensity_range: IntensityRange
    engines: dict[str, Any] = field(default_factory=dict, init=False)  # By device. They stay warm between calls.

    def remarks(self, device: str) -> Iterator[str]:
        if self.intensity_range:
            black, white = self.intensity_range
            yield f"Photos of more than 8 bits are scaled so that {black:g} is black and {white:g} is white."

    def signatures(self, dataset: Dataset, use_cache: bool) -> tuple[Dataset, np.ndarray]:
        """This decodes every photo, so it also finds those that are damaged behind a good header."""
        key = key_of(signature_recipe=RECIPE, intensity_range=self.intensity_range) if use_cache else None
        read = partial(Photo.pixels, size=(SIGNATURE_SIDE,) * 2, intensity_range=self.intensity_range, crop=1.0)
        return map_photos(dataset, read, signature, 16, key, "Comparing photos")


@dataclass(frozen=True, eq=False)
class PhotoFeatures(Features):
    photos: Photos
    signatures: np.ndarray

    def reasons(self) -> np.ndarray:
        return objects(_clipping(photo.header.extremes, self.featurizer.intensity_range) for photo in self.photos)

    def mark_duplicates(self, dataset: Dataset) -> Dataset:
        return mark_duplicate_photos(dataset, self.photos, self.signatures)


def _clipping(extremes: tuple[float, ...], intensity_range: IntensityRange) -> str:
    """Why a photo of more than 8 bits is not seen as training's were, if so."""
    if not extremes:
        return ""
    if not intensity_range:
        return "it has more than 8 bits, and no training photo did"
    (darkest, brightest), (black, white) = extremes, intensity_range
    if brightest > white + _SLACK * (white - black):
        return f"it is brighter than the training photos: values up to {brightest:g} are cut off at {white:g}"
    if darkest < black - _SLACK * (white - black):
        return f"it is darker than the training photos: values down to {darkest:g} are cut off at {black:g}"
    return ""


def map_photos(
    dataset: Dataset,
    read: Callable[[Photo], np.ndarray],
    function: Callable[[np.ndarray], np.ndarray],
    batch_size: int,
    key: str | None,
    description: str,
) -> tuple[Dataset, np.ndarray]:
    """The photos that can be read, and a row of `function(pixels)` for each, from the cache if there is a key.

    Each thread decodes a batch and then calls the function, so one thread's decoding overlaps another's network.
    """

    def work(batch: Sequence[Photo]) -> list[np.ndarray | UnreadableError]:
        decoded = [attempt(partial(read, photo)) for photo in batch]
        whole = [pixels for pixels in decoded if isinstance(pixels, np.ndarray)]
        rows = iter(function(np.stack(whole)) if whole else ())
        return [next(rows) if isinstance(pixels, np.ndarray) else pixels for pixels in decoded]

    own = ranks.share(list({photo.digest: photo for photo in dataset.photos}.values()))
    results: dict[bytes, Any] = cache.fetch(cache.index(key), {photo.digest for photo in own}) if key else {}
    if results and function is not signature:
        log(f"The cache has the features of {count(len(results), 'photo')}.")
    missing, unsaved = [photo for photo in own if photo.digest not in results], {}
    try:
        for row, photo in zip(in_batches(work, missing, batch_size, description), missing, strict=True):
            results[photo.digest] = row
            if key and isinstance(row, np.ndarray):
                unsaved[photo.digest] = row
                if len(unsaved) == _ROWS_PER_ENTRY:
                    key, unsaved = key if cache.store(key, unsaved) else None, {}
    finally:
        if key and unsaved:
            cache.store(key, unsaved)
    results = dict(ranks.collect(list(results.items())))
    rows = [results[photo.digest] for photo in dataset.photos]
    return dataset.skip_failures(rows), np.array([row for row in rows if isinstance(row, np.ndarray)], np.uint8)
