"""Embedding photos through the cache, so that each goes through a backbone once."""

from collections.abc import Callable
from dataclasses import asdict

import numpy as np

from myna import ranks
from myna.console import count, say
from myna.data.dataset import Dataset
from myna.data.images import Preprocessing
from myna.data.photos import distinct, gather, map_photos
from myna.data.sketches import SKETCH_LENGTH, SKETCH_SIDE, sketch
from myna.errors import InputError
from myna.models import cache
from myna.models.bundle import key_of
from myna.models.encoder import Encoder

_RECIPE = 2  # Raise this when decoding, an engine or a sketch gives other numbers.
_ROWS_PER_ENTRY = 512  # An interrupted run loses at most this many.


def embed(
    dataset: Dataset, encoder: Encoder, preprocessing: Preprocessing, use_cache: bool = True
) -> tuple[Dataset, np.ndarray, np.ndarray]:
    """The examples that could be read, with a row of features for each, and a sketch while its pixels are at hand."""

    def both(pixels: np.ndarray) -> np.ndarray:
        if not np.isfinite(features := encoder.engine()(pixels)).all():
            raise InputError(f"The backbone {encoder.backbone.spec.name} gives features that are not numbers.")
        return np.hstack([features.view(np.uint8), sketch(pixels)])

    key = None
    if use_cache:
        facts = {"backbone": encoder.backbone.bundle.fingerprint, "precision": encoder.precision}
        key = key_of(recipe=_RECIPE, preprocessing=asdict(preprocessing), **facts)
    dataset, rows = _map(dataset, preprocessing, both, encoder.batch_size, key, "Embedding photos")
    if not len(rows):
        return dataset, np.empty((0, 0), np.float32), rows
    return dataset, rows[:, :-SKETCH_LENGTH].copy().view(np.float32), rows[:, -SKETCH_LENGTH:]


def sketch_photos(dataset: Dataset, deep_range: tuple[float, float] | None) -> tuple[Dataset, np.ndarray]:
    preprocessing = Preprocessing(SKETCH_SIDE, 1.0, deep_range)
    key = key_of(sketch_recipe=_RECIPE, preprocessing=asdict(preprocessing))
    return _map(dataset, preprocessing, sketch, 16, key, "Comparing photos")


def _map(
    dataset: Dataset,
    preprocessing: Preprocessing,
    function: Callable[[np.ndarray], np.ndarray],
    batch_size: int,
    key: str | None,
    description: str,
) -> tuple[Dataset, np.ndarray]:
    """A row for each photo, from the cache if there is a key. Each rank sees to its share."""
    examples = ranks.share(distinct(dataset.examples))
    results: dict[bytes, np.ndarray | str] = {}
    if key:
        results |= cache.fetch(cache.index(key), {example.digest for example in examples})
    if results and function is not sketch:
        say(f"The cache has the features of {count(len(results), 'photo')}.")
    missing = [example for example in examples if example.digest not in results]
    unsaved: dict[bytes, np.ndarray] = {}
    try:
        for digest, row in map_photos(missing, preprocessing, function, batch_size, description):
            results[digest] = row
            if key and not isinstance(row, str):
                unsaved[digest] = row
                if len(unsaved) == _ROWS_PER_ENTRY:
                    key, unsaved = key if cache.store(key, unsaved) else None, {}
    finally:
        if key and unsaved:
            cache.store(key, unsaved)
    return gather(dataset, dict(ranks.collect(list(results.items()))))
