"""Embedding photos through the cache, so that each goes through a backbone once."""

from collections.abc import Callable
from dataclasses import asdict

import numpy as np

from myna import ranks
from myna.console import count, log
from myna.data.dataset import Dataset
from myna.data.images.decode import Preprocessing
from myna.data.images.scan import distinct, gather, map_photos
from myna.data.images.signatures import SIGNATURE_LENGTH, SIGNATURE_SIDE, signature
from myna.errors import InputError
from myna.features import cache
from myna.features.backbones.encoder import Encoder
from myna.state import key_of

_RECIPE = 2  # Raise this when decoding, an engine or a sketch gives other numbers.
_ROWS_PER_ENTRY = 512  # An interrupted run loses at most this many.


def embed(
    dataset: Dataset, encoder: Encoder, preprocessing: Preprocessing, use_cache: bool = True
) -> tuple[Dataset, np.ndarray, np.ndarray]:
    """The examples that could be read, with a row of features for each, and a sketch while its pixels are at hand."""

    def both(pixels: np.ndarray) -> np.ndarray:
        if not np.isfinite(features := encoder.engine()(pixels)).all():
            raise InputError(f"The backbone {encoder.backbone.spec.name} gives features that are not numbers.")
        return np.hstack([features.view(np.uint8), signature(pixels)])

    key = None
    if use_cache:
        facts = {"backbone": encoder.backbone.state.fingerprint, "precision": encoder.precision}
        key = key_of(recipe=_RECIPE, preprocessing=asdict(preprocessing), **facts)
    dataset, rows = _map(dataset, preprocessing, both, encoder.batch_size, key, "Embedding photos")
    if not len(rows):
        return dataset, np.empty((0, 0), np.float32), rows
    return dataset, rows[:, :-SIGNATURE_LENGTH].copy().view(np.float32), rows[:, -SIGNATURE_LENGTH:]


def sketch_photos(dataset: Dataset, deep_range: tuple[float, float] | None) -> tuple[Dataset, np.ndarray]:
    preprocessing = Preprocessing(SIGNATURE_SIDE, 1.0, deep_range)
    key = key_of(sketch_recipe=_RECIPE, preprocessing=asdict(preprocessing))
    return _map(dataset, preprocessing, signature, 16, key, "Comparing photos")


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
    if results and function is not signature:
        log(f"The cache has the features of {count(len(results), 'photo')}.")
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
