"""Saying what was found in the data."""

from collections import Counter, defaultdict

from myna.console import count, log, some
from myna.data.dataset import Dataset
from myna.data.duplicates import twin_groups


def say_contents(dataset: Dataset) -> None:
    examples = dataset.examples
    sizes = Counter(example.split for example in examples)
    splits = ", ".join(f"{sizes[split]:,} {split}" for split in ("train", "validation", "test") if split in sizes)
    asked = (
        f"with a value of '{dataset.target}'"
        if dataset.task == "regress"
        else f"of {count(len(dataset.classes), 'class')}"
    )
    log(
        f"Found {count(len(examples), dataset.unit)} {asked} ({dataset.layout}): "
        f"{splits if dataset.scored_split else 'no splits'}."
        + (f" Skipping {count(len(dataset.skipped), _item(dataset))}." if dataset.skipped else "")
    )
    if dataset.task == "detect":
        boxes = [example.boxes for example in examples if example.boxes is not None]
        ignored, empty = sum(int(found.ignored.sum()) for found in boxes), sum(not len(found) for found in boxes)
        log(
            f"Boxes: {sum(map(len, boxes)):,}."
            + (f" Marked crowd or difficult, and not scored: {ignored:,}." if ignored else "")
            + (f" Background, with no box: {count(empty, 'photo')}." if empty else "")
        )
    if scheme := dataset.scheme:
        meanings = zip(map(scheme.spell, scheme.values), scheme.names, strict=True)
        log(f"Mask values: {some((value if value == name else f'{value} {name}' for value, name in meanings), 12)}.")
    say_notes(dataset)
    spellings = defaultdict(list)
    for name in dataset.classes if dataset.task != "regress" else ():
        spellings[name.casefold()].append(name)
    if alike := [" and ".join(names) for names in spellings.values() if len(names) > 1]:
        log(f"These differ only in letter case, and count as separate classes: {some(alike)}.")
    if straddling := dataset.groups_in_several_splits():
        log(f"These groups are in more than one split, so the score may flatter: {some(straddling)}.")


def say_notes(dataset: Dataset) -> None:
    for note in dataset.notes:
        log(note)
    if repairs := Counter(entry.reason for entry in dataset.repairs):
        log(f"Repairs: {some((f'{reason} ({number:,})' for reason, number in repairs.most_common()), 8)}.")


def say_twins(dataset: Dataset) -> None:
    groups, unit = twin_groups(dataset), dataset.unit
    if copies := sum(len(group) - 1 for group in groups):
        nearly = " or nearly the same" if unit == "photo" else ""
        log(f"The same{nearly} as another: {count(copies, unit)}. Myna's folds keep copies together.")
    if disputed := [e.name for group in groups if len({e.answer for e in group}) > 1 for e in group]:
        log(f"Copies with different labels: {some(disputed, 4)}.")
    if leaked := [e.name for group in groups if len({e.split for e in group}) > 1 for e in group]:
        log(f"Copies in more than one split: {some(leaked, 4)}.")


def say_skipped(dataset: Dataset) -> None:
    by_reason = defaultdict(list)
    for entry in dataset.skipped:
        by_reason[entry.reason].append(entry.name)
    for reason, names in by_reason.items():
        log(f"Skipped {count(len(names), _item(dataset))} ({reason}): {some(names, 3)}.")


def _item(dataset: Dataset) -> str:
    return "file" if dataset.unit == "photo" else "row"
