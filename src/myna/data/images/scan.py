"""A quick first pass over a data set's photos, so that refusals come before the long work."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from myna.data.dataset import Dataset, Remark
from myna.data.images.decode import UnreadableError
from myna.data.images.photo import Photos, attempt
from myna.threads import in_batches


def scan(dataset: Dataset) -> Dataset:
    """Hash each photo, read its header and fit its labels to it. Those that fail are skipped."""
    photos = dataset.inputs
    if not isinstance(photos, Photos):
        return dataset

    def check(row: int) -> list[str]:
        photo = photos.items[row]
        photo.header  # noqa: B018 - It is read now, and kept.
        return dataset.targets.check(row, photo)

    def check_all(rows: Sequence[int]) -> list[list[str] | UnreadableError]:
        return [attempt(partial(check, row)) for row in rows]

    results = list(in_batches(check_all, range(len(dataset)), 32, "Checking photos"))
    good = [(str(name), found) for name, found in zip(dataset.ids, results, strict=True) if isinstance(found, list)]
    used = {name for name, _ in good}
    repairs = [entry for entry in dataset.repairs if entry.name in used]
    repairs += [Remark(name, repair) for name, found in good for repair in found]
    faulty = {row: photos.items[row] for row, found in enumerate(results) if isinstance(found, list) and found}
    return replace(dataset, targets=dataset.targets.repaired(faulty), repairs=tuple(repairs)).skip_failures(results)
