"""Saying what was found in the data."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from myna.console import count, say, some
from myna.data.dataset import Dataset, Skipped


def say_contents(dataset: Dataset) -> None:
    examples = dataset.examples
    sizes = Counter(example.split for example in examples)
    splits = ", ".join(f"{sizes[split]:,} {split}" for split in ("train", "validation", "test") if split in sizes)
    say(
        f"Found {count(len(examples), 'photo')} of {count(len(dataset.classes), 'class')} ({dataset.layout}): "
        f"{splits if dataset.scored_split else 'no splits'}."
        + (f" Skipping {count(len(dataset.skipped), 'file')}." if dataset.skipped else "")
    )
    if dataset.task == "detect":
        boxes = [example.boxes for example in examples if example.boxes is not None]
        ignored, empty = sum(int(found.ignored.sum()) for found in boxes), sum(not len(found) for found in boxes)
        say(
            f"Boxes: {sum(map(len, boxes)):,}."
            + (f" Marked crowd or difficult, and not scored: {ignored:,}." if ignored else "")
            + (f" Background, with no box: {count(empty, 'photo')}." if empty else "")
        )
    if scheme := dataset.scheme:
        meanings = zip(map(scheme.spell, scheme.values), scheme.names, strict=True)
        say(f"Mask values: {some((value if value == name else f'{value} {name}' for value, name in meanings), 12)}.")
    for note in dataset.notes:
        say(note)
    if dataset.repairs:
        repairs = Counter(entry.reason for entry in dataset.repairs)
        say(f"Repairs: {'; '.join(f'{reason} ({number:,})' for reason, number in repairs.items())}.")
    spellings, labels_of, splits_of = defaultdict(list), defaultdict(set), defaultdict(set)
    for name in dataset.classes:
        spellings[name.casefold()].append(name)
    for example in examples:
        labels_of[example.digest].add(example.label)
        splits_of[example.group].add(example.split)
    if alike := [" and ".join(names) for names in spellings.values() if len(names) > 1]:
        say(f"These differ only in letter case, and count as separate classes: {some(alike)}.")
    if copies := len(examples) - len(labels_of):
        say(f"Identical to another photo: {count(copies, 'file')}. Myna's folds keep copies together.")
    if disputed := [example.name for example in examples if len(labels_of[example.digest]) > 1]:
        say(f"Identical photos with different labels: {some(disputed, 4)}.")
    if straddling := sorted(group for group, found in splits_of.items() if group and len(found) > 1):
        say(f"These groups are in more than one split, so the score may flatter: {some(straddling)}.")


def say_skipped(skipped: Sequence[Skipped]) -> None:
    by_reason = defaultdict(list)
    for entry in skipped:
        by_reason[entry.reason].append(entry.name)
    for reason, names in by_reason.items():
        say(f"Skipped {count(len(names), 'file')} ({reason}): {some(names, 3)}.")
