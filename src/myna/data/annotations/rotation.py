"""Deciding whether a file's labels were drawn before or after their photos' EXIF rotation.

Only a photo that is turned on its side and is not square can tell. What those show holds for the rest of the file.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from myna.data.annotations.frames import fits, same_shape
from myna.data.annotations.masks import mask_size
from myna.data.annotations.shapes import SHARES, Drawing, StoredMask
from myna.data.images.decode import open_photo, orientation, turned_size
from myna.data.images.photo import attempt
from myna.threads import in_batches


def in_one_frame(
    photos: Sequence[Path], labels: Sequence[Drawing | Path], files: Sequence[object]
) -> list[Drawing | Path | StoredMask]:
    """The labels, marked as stored where their file's are. A file that cannot tell goes with all the others."""

    def vote_all(rows: Sequence[int]) -> list[object]:
        return [attempt(partial(_vote, photos[row], labels[row])) for row in rows]

    votes: Counter[object] = Counter()
    for file, vote in zip(files, in_batches(vote_all, range(len(photos)), 256), strict=True):
        votes[file] += vote if isinstance(vote, int) else 0
    overall = votes.total()
    return [_stored(own) if (votes[file] or overall) > 0 else own for own, file in zip(labels, files, strict=True)]


def _stored(labels: Drawing | Path) -> Drawing | StoredMask:
    return StoredMask(labels) if isinstance(labels, Path) else replace(labels, stored=True)


def _vote(photo: Path, labels: Drawing | Path) -> int:
    """1 if the labels suit only the stored photo, -1 if only the upright one, and else 0."""
    if isinstance(labels, Drawing) and (labels.frame == SHARES or not (labels.frame or labels.shapes)):
        return 0
    if not photo.is_file():
        return 0
    with photo.open("rb") as file, open_photo(file, str(photo)) as image:
        stored, upright = image.size, turned_size(image.size, orientation(image))
    if stored == upright:
        return 0
    if isinstance(labels, Path):
        size = mask_size(labels)
        return (size == stored) - (size == upright)
    if labels.frame:
        return same_shape(labels.frame, stored) - same_shape(labels.frame, upright)
    return fits(labels, stored) - fits(labels, upright)
