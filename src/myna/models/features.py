"""Embedding photos through the cache, so that each goes through a backbone once."""

from dataclasses import asdict

import numpy as np

from myna.console import count, say
from myna.data.dataset import Dataset
from myna.data.images import Preprocessing
from myna.data.photos import distinct, gather, map_photos
from myna.errors import InputError
from myna.models import cache
from myna.models.bundle import Bundle, key_of
from myna.models.encoder import Encoder

_RECIPE = 1  # Raise this when decoding or an engine gives other features.
_ROWS_PER_ENTRY = 512  # An interrupted run loses at most this many.


def embed(
    dataset: Dataset, encoder: Encoder, preprocessing: Preprocessing, use_cache: bool = True
) -> tuple[Dataset, np.ndarray]:
    """The examples that could be read, and a row of features for each."""
    key = key_of(
        recipe=_RECIPE,
        backbone=encoder.backbone.bundle.fingerprint,
        precision=encoder.precision,
        preprocessing=asdict(preprocessing),
    )
    examples = distinct(dataset.examples)
    results = _cached(key, {example.digest for example in examples}) if use_cache else {}
    if results:
        say(f"The cache has the features of {count(len(results), 'photo')}.")
    if not (missing := [example for example in examples if example.digest not in results]):
        return gather(dataset, results)

    unsaved: dict[bytes, np.ndarray] = {}
    try:
        for digest, row in map_photos(missing, preprocessing, encoder.function, encoder.batch_size, "Embedding photos"):
            results[digest] = row
            if isinstance(row, str):
                continue
            if not np.isfinite(row).all():
                raise InputError(f"The backbone {encoder.backbone.spec.name} gives features that are not numbers.")
            if use_cache:
                unsaved[digest] = row
            if len(unsaved) == _ROWS_PER_ENTRY:
                use_cache, unsaved = _store(key, unsaved), {}
    finally:
        if unsaved:
            _store(key, unsaved)
    return gather(dataset, results)


def _cached(key: str, wanted: set[bytes]) -> dict[bytes, np.ndarray | str]:
    found: dict[bytes, np.ndarray | str] = {}
    for path in cache.find(key):
        digests = cache.peek(path, "digests")
        if digests is not None and wanted.isdisjoint(row.tobytes() for row in digests):
            continue
        if entry := cache.read(path):
            pairs = zip(map(np.ndarray.tobytes, entry.arrays["digests"]), entry.arrays["features"], strict=True)
            found.update((digest, row.copy()) for digest, row in pairs if digest in wanted)
    return found


def _store(key: str, rows: dict[bytes, np.ndarray]) -> bool:
    digests = np.frombuffer(b"".join(rows), np.uint8).reshape(len(rows), -1)
    return cache.write(key, Bundle({}, {"digests": digests, "features": np.stack(list(rows.values()))}))
