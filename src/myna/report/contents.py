"""What the data holds, and what was skipped or repaired."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from myna.data.dataset import Remark, by_reason
from myna.report.subject import Subject, file_name
from myna.tasks.display import MOST_ROWS, Bar, Bars
from myna.text import count, percent, short, some

_MOST_REMARKS = 20


class Contents(NamedTuple):
    summary: str
    splits: Bars
    distribution: Bars
    remarks: list[str]


def contents(subject: Subject) -> Contents:
    dataset, targets = subject.dataset, subject.dataset.targets
    shares = ((split, size, size / len(dataset)) for split, size in dataset.split_sizes.items())
    splits = [Bar(split, share, f"{size:,}", percent(share)) for split, size, share in shares]
    counts = targets.histogram()
    most = max((size for _, size in counts), default=1)
    bars = [Bar(name, size / most, f"{size:,}") for name, size in counts[:MOST_ROWS]]
    remarks = [f"Classes: {some(map(short, targets.classes), _MOST_REMARKS)}."] * (not counts)
    remarks += [
        *dataset.notes[:_MOST_REMARKS],
        *_listed("Skipped", dataset.skipped),
        *_listed("Repaired", dataset.repairs),
    ]
    if (root := Path(dataset.source)).is_absolute() and root.name:  # A reader's note may name a file in full.
        remarks = [remark.replace(dataset.source, "DATA") for remark in remarks]
    return Contents(
        f"{count(len(dataset), subject.unit)} {short(targets.summary(), 80)} ({short(dataset.layout, 80)}).",
        Bars(splits, len(splits), "Splits"),
        Bars(bars, len(counts), subject.task.distribution),
        [short(remark, 1500) for remark in remarks],
    )


def _listed(verb: str, entries: Sequence[Remark]) -> list[str]:
    names = by_reason(entries)
    remarks = [
        f"{verb} {len(found):,} ({short(reason, 90)}): {some(map(file_name, found), 3)}."
        for reason, found in islice(names.items(), _MOST_REMARKS)
    ]
    if (rest := len(names) - _MOST_REMARKS) > 0:
        remarks.append(f"{verb} others for {count(rest, 'more reason')}.")
    return remarks
