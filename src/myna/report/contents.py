"""What the data holds, and what was skipped or repaired."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

import numpy as np

from myna.console import some
from myna.data.dataset import Skipped
from myna.report.charts import MOST_BARS, Bar, Bars
from myna.report.subject import Subject, amount
from myna.report.text import file_name, number, percent, short

_MOST_REMARKS = 20


@dataclass(frozen=True)
class Contents:
    summary: str
    splits: Bars
    spread_title: str
    spread: Bars | None
    remarks: list[str]


def contents(subject: Subject) -> Contents:
    dataset = subject.dataset
    total, sizes = len(dataset.examples), Counter(example.split for example in dataset.examples)
    splits = [
        Bar(split, size / total, f"{size:,}", percent(size / total))
        for split in ("train", "validation", "test")
        if (size := sizes[split])
    ]
    summary, remarks = amount(total, subject.unit), list(dataset.notes[:_MOST_REMARKS])
    if subject.task == "regress":
        title, spread = f"Values of {short(dataset.target or 'the target')}", _histogram(subject)
    else:
        counts = _class_counts(subject)
        title, spread = (
            f"{subject.counted_key.capitalize()} by class",
            _bars(counts.most_common(MOST_BARS), len(counts)),
        )
        summary += f" of {amount(len(dataset.names or counts), 'class')}"
        if dataset.names and not counts:
            remarks.insert(0, f"Classes: {some(map(short, dataset.names), _MOST_REMARKS)}.")
    if dataset.columns:
        summary += f", with {amount(len(dataset.columns), 'feature')}"
    remarks += _by_reason("Skipped", dataset.skipped) + _by_reason("Repaired", dataset.repairs)
    if dataset.root.is_absolute() and dataset.root.name:  # A reader's note may name a file in full.
        remarks = [remark.replace(str(dataset.root), "DATA") for remark in remarks]
    remarks = [short(remark, 1500) for remark in remarks]
    return Contents(f"{summary} ({dataset.layout}).", Bars(splits, len(splits)), title, spread, remarks)


def _class_counts(subject: Subject) -> Counter[str]:
    """Masks are not read again just to count their pixels."""
    dataset = subject.dataset
    if not subject.dense:
        return Counter(example.label for example in dataset.examples)
    if labels := [example.boxes.labels for example in dataset.examples if example.boxes is not None]:
        counts = np.bincount(np.concatenate(labels).astype(int), minlength=len(dataset.names))
        return Counter(dict(zip(dataset.names, counts.tolist(), strict=False)))
    return Counter()


def _histogram(subject: Subject) -> Bars | None:
    values = np.array([example.value for example in subject.dataset.examples], float)
    if not len(values := values[np.isfinite(values)]):
        return None
    distinct, counts = np.unique(values, return_counts=True)
    names = [number(value, 5) for value in distinct[:11]]
    if len(distinct) > 10:
        edges = np.unique(np.linspace(distinct[0], distinct[-1], 9))
        counts, names = np.histogram(values, edges)[0], [f"{number(a)} to {number(b)}" for a, b in pairwise(edges)]
    return _bars(list(zip(names, counts.tolist(), strict=True)), len(names))


def _bars(counts: Sequence[tuple[str, int]], total: int) -> Bars | None:
    most = max((size for _, size in counts), default=0)
    return Bars([Bar(name, size / most, f"{size:,}") for name, size in counts], total) if most else None


def _by_reason(verb: str, entries: Sequence[Skipped]) -> list[str]:
    names = defaultdict(list)
    for entry in entries:
        names[entry.reason].append(entry.name)
    remarks = [
        f"{verb} {len(found):,} ({reason}): {', '.join(map(file_name, found[:3]))}{', …' if found[3:] else '.'}"
        for reason, found in islice(names.items(), _MOST_REMARKS)
    ]
    if (rest := len(names) - _MOST_REMARKS) > 0:
        remarks.append(f"{verb} others for {amount(rest, 'more reason')}.")
    return remarks
