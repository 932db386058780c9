"""Going through many photos on all cores: a quick survey first, then the decoding."""

import functools
import hashlib
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from myna.console import progress
from myna.data.annotations.frames import fit_to_photo
from myna.data.dataset import Dataset, Example, Skipped
from myna.data.images.decode import (
    Preprocessing,
    UnreadableError,
    decode,
    decoding,
    is_deep,
    open_photo,
    orientation,
    upright_size,
)

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Survey:
    """What the headers of the training photos say."""

    median_side: int
    deep_range: tuple[float, float] | None


@dataclass(frozen=True, slots=True)
class _Checked:
    example: Example
    repairs: list[str]
    extremes: tuple[float, ...]


def worker_count() -> int:
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdecimal() and int(limit) > 0:
        return int(limit)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like map, but only a little ahead of the consumer, which bounds memory and lets Ctrl-C act at once."""
    workers = worker_count()
    pending: deque[Future[Result]] = deque()
    with decoding(), ThreadPoolExecutor(workers) as pool:
        try:
            for item in items:
                pending.append(pool.submit(work, item))
                if len(pending) > 4 * workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)


def _batches(examples: Sequence[Example], size: int) -> list[Sequence[Example]]:
    return [examples[start : start + size] for start in range(0, len(examples), size)]


def attempt(read: Callable[[Example], Result], example: Example) -> Result | str:
    """The result, or the reason why there is none."""
    try:
        return read(example)
    except UnreadableError as error:
        return str(error)
    except OSError as error:
        return (error.strerror or "cannot be read").lower()


def read_bytes(example: Example) -> bytes:
    """The file that the survey saw. Other bytes would be cached under the old content."""
    data = example.path.read_bytes()
    if hashlib.sha256(data).digest() != example.digest:
        raise UnreadableError("changed while Myna was reading it")
    return data


def _check(example: Example, classes: dict[str, int] | None) -> _Checked:
    if not example.path.is_file():
        raise UnreadableError("no such file")
    if example.path.stat().st_size == 0:
        raise UnreadableError("empty file")
    with example.path.open("rb") as file, open_photo(file, example.path) as image:
        size, way = upright_size(image), orientation(image)
        file.seek(0)
        digest = hashlib.file_digest(file, "sha256").digest()
        extremes: tuple[float, ...] = ()
        if is_deep(image) and (finite := np.ma.masked_invalid(np.asarray(image)).compressed()).size:
            extremes = (float(finite.min()), float(finite.max()))
    return _Checked(*fit_to_photo(replace(example, digest=digest, size=size), way, classes), extremes)


def scan(dataset: Dataset) -> tuple[Dataset, Survey]:
    """Hash every file, read its header and fit its labels to it, so that refusals come before the long work."""
    classes = {name: i for i, name in enumerate(dataset.names)} if dataset.task == "detect" else None
    check = functools.partial(_check, classes=classes)
    results: list[_Checked | str] = []
    with progress("Checking photos", len(dataset.examples)) as advance:
        for batch in in_threads(lambda examples: [attempt(check, e) for e in examples], _batches(dataset.examples, 32)):
            results += batch
            advance(len(batch))
    good = [result for result in results if not isinstance(result, str)]
    problems = (Skipped(e.name, why) for e, why in zip(dataset.examples, results, strict=True) if isinstance(why, str))
    scored = dataset.scored_split
    training = [result for result in good if result.example.split != scored]
    extremes = [value for result in training for value in result.extremes]
    found = Survey(
        median_side=int(np.median([min(result.example.size) for result in training] or [0])),
        deep_range=(min(extremes), max(extremes)) if len(set(extremes)) > 1 else None,
    )
    used = {result.example.name for result in good}
    repairs = [entry for entry in dataset.repairs if entry.name in used]
    repairs += [Skipped(result.example.name, repair) for result in good for repair in result.repairs]
    examples = tuple(result.example for result in good)
    return replace(dataset, examples=examples, skipped=(*dataset.skipped, *problems), repairs=tuple(repairs)), found


def map_photos(
    examples: Sequence[Example],
    preprocessing: Preprocessing,
    function: Callable[[np.ndarray], np.ndarray],
    batch_size: int,
    description: str,
) -> Iterator[tuple[bytes, np.ndarray | str]]:
    """Yield each photo's digest with its row of `function(pixels)`, or with the reason why it is unreadable.

    Each thread decodes a batch and then calls the function, so one thread's decoding overlaps another's network.
    """

    def read(example: Example) -> np.ndarray:
        return decode(read_bytes(example), example.path, preprocessing)

    def work(batch: Sequence[Example]) -> list[tuple[bytes, np.ndarray | str]]:
        photos = [attempt(read, example) for example in batch]
        whole = [photo for photo in photos if not isinstance(photo, str)]
        rows = iter(function(np.stack(whole)) if whole else ())
        return [(e.digest, p if isinstance(p, str) else next(rows)) for e, p in zip(batch, photos, strict=True)]

    with progress(description, len(examples)) as advance:
        for results in in_threads(work, _batches(examples, batch_size)):
            yield from results
            advance(len(results))


def distinct(examples: Iterable[Example]) -> list[Example]:
    """One example for each content."""
    return list({example.digest: example for example in examples}.values())


def gather(dataset: Dataset, results: dict[bytes, np.ndarray | str]) -> tuple[Dataset, np.ndarray]:
    """Skip the unreadable examples, and stack the rows of the rest."""
    dataset = dataset.skip(lambda example: why if isinstance(why := results[example.digest], str) else None)
    return dataset, np.array([results[example.digest] for example in dataset.examples])
