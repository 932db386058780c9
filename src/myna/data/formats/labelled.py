"""From what a reader of boxes or masks found to a Dataset: the steps that all their formats share."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from myna.console import count, some
from myna.data.annotations.scheme import BACKGROUND, MOST_CLASSES, MaskScheme
from myna.data.annotations.shapes import Drawing, Shape
from myna.data.dataset import Dataset, Example, Skipped, Split, Task
from myna.data.formats.pairing import folders_of, name_in, split_named
from myna.errors import InputError


@dataclass
class Found:
    """An example with neither a drawing nor a mask is unlabelled."""

    root: Path
    layout: str
    examples: list[Example] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    category_ids: dict[str, int] = field(default_factory=dict)
    few_are_background: bool = False  # In YOLO and VOC, a photo with no object needs no file.

    def add(self, photo: Path, split: Split | None, drawing: Drawing | None = None, mask: Path | None = None) -> None:
        split = split or split_named(folders_of(self.root, photo)) or "train"
        self.examples.append(Example(photo, name_in(self.root, photo), split=split, drawing=drawing, mask=mask))

    def skip(self, paths: Iterable[Path], reason: str) -> None:
        self.skipped += [Skipped(name_in(self.root, path), reason) for path in paths]

    @property
    def labelled(self) -> list[Example]:
        return [example for example in self.examples if example.drawing or example.mask]

    @property
    def shapes(self) -> list[Shape]:
        return [shape for example in self.examples if example.drawing for shape in example.drawing.shapes]


def assemble(found: Found, task: Task, unlabelled: str | None) -> Dataset:
    examples = tuple(sorted(found.examples, key=lambda example: (example.name, example.split)))
    dataset = Dataset(found.root, found.layout, examples, tuple(found.skipped), task=task, notes=tuple(found.notes))
    if unlabelled is None:
        # A split without a single label, such as a contest's test photos, is plainly not background.
        with_labels = {example.split for example in found.labelled}
        dataset = dataset.skip(lambda e: None if e.split in with_labels else "its split has no labels")
    missing = [example.name for example in dataset.examples if not (example.drawing or example.mask)]
    share = len(missing) / max(len(dataset.examples), 1)
    if unlabelled is None and (share >= 0.5 or (share > 0.1 and len(missing) > 2)):
        raise InputError(
            f"{len(missing):,} of the {count(len(dataset.examples), 'photo')} in {found.root} have no labels: "
            f"{some(missing, 3)}. Pass --unlabelled background if they show no object, "
            "or --unlabelled skip to leave them out."
        )
    if unlabelled == "background" or (unlabelled is None and found.few_are_background):
        filled = tuple(e if e.drawing or e.mask else replace(e, drawing=Drawing()) for e in dataset.examples)
        repairs = tuple(Skipped(name, "no labels, taken as background") for name in missing)
        dataset = replace(dataset, examples=filled, repairs=repairs)
    dataset = dataset.skip(lambda example: None if example.drawing or example.mask else "no labels")
    if len(dataset.splits) == 1:  # One export called "test" is simply the data.
        dataset = replace(dataset, examples=tuple(replace(example, split="train") for example in dataset.examples))
    return dataset


def name_classes(dataset: Dataset, found: Found, scheme: MaskScheme | None) -> Dataset:
    """The classes that have shapes, in name order, so that neither ids nor unused categories matter."""
    names = sorted({shape.label for shape in found.shapes})
    if not names:
        raise InputError(f"The {found.layout} labels of {found.root} hold no object.")
    ids = {name: found.category_ids[name] for name in names if name in found.category_ids}
    if dataset.task == "detect":
        return replace(dataset, names=tuple(names), category_ids=ids)
    if not any(shape.has_outline for shape in found.shapes):
        raise InputError(f"{found.root} has only boxes, and a segmenter needs polygons or masks.")
    notes = dataset.notes
    if scheme is None:  # The scored split has no say in what the classes are.
        learned = {shape.label for e in dataset.learning().examples if e.drawing for shape in e.drawing.shapes}
        classes = (BACKGROUND, *sorted(learned - {BACKGROUND}))
        if len(classes) > MOST_CLASSES:
            raise InputError(f"{found.root} has {len(classes):,} classes, over the limit of {MOST_CLASSES} for masks.")
        scheme = MaskScheme("grey", classes, tuple(range(len(classes))))
    if unknown := [name for name in names if name not in scheme.names]:
        if len(unknown) == len(names):
            raise InputError(f"{found.root} has none of the model's classes: {some(scheme.names)}.")
        notes += (f"Ignoring the pixels of classes that the model does not know: {some(unknown)}.",)
    return replace(dataset, names=scheme.names, scheme=scheme, category_ids=ids, notes=notes)
