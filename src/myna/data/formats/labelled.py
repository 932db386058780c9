"""From what a reader of boxes or masks found to a Dataset: the steps that all their formats share."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from myna.data.annotations.scheme import BACKGROUND, MOST_CLASSES, MaskScheme
from myna.data.annotations.shapes import Drawing, Shape
from myna.data.columns import objects
from myna.data.dataset import Dataset, LabelFormat, Remark, Split, all_training
from myna.data.formats.pairing import folders_of, name_in, split_named
from myna.data.images.photo import Photo, Photos
from myna.data.targets import Masks, Objects
from myna.errors import InputError
from myna.messages import option
from myna.text import count, some


class Entry(NamedTuple):
    name: str
    split: Split
    photo: Path
    labels: Drawing | Path | None  # A path is a mask's.


@dataclass
class Found:
    root: Path
    layout: str
    entries: list[Entry] = field(default_factory=list)
    skipped: list[Remark] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    category_ids: dict[str, int] = field(default_factory=dict)
    few_are_background: bool = False  # In YOLO and VOC, a photo with no object needs no file.

    def add(self, photo: Path, split: Split | None, labels: Drawing | Path | None = None) -> None:
        split = split or split_named(folders_of(self.root, photo)) or "train"
        self.entries.append(Entry(name_in(self.root, photo), split, photo, labels))

    def skip(self, paths: Iterable[Path], reason: str) -> None:
        self.skipped += [Remark(name_in(self.root, path), reason) for path in paths]

    @property
    def labelled(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.labels]

    @property
    def shapes(self) -> list[Shape]:
        return [shape for entry in self.entries if isinstance(entry.labels, Drawing) for shape in entry.labels.shapes]


def assemble(found: Found, unlabelled: str | None) -> tuple[Dataset, np.ndarray]:
    """The photos that are used, still without targets, and the drawing or mask of each."""
    ids, splits, paths, labels = map(objects, zip(*sorted(found.entries, key=lambda entry: entry[:2]), strict=True))
    dataset = Dataset(str(found.root), found.layout, ids, Photos(objects(map(Photo, paths))), splits)
    dataset = replace(dataset, skipped=tuple(found.skipped), notes=tuple(found.notes))
    if unlabelled is None:
        # A split without a single label, such as a contest's test photos, is plainly not background.
        bare = ~np.isin(splits, list({entry.split for entry in found.labelled}))
        dataset, labels = dataset.skip(bare, "its split has no labels"), labels[~bare]
    missing = ~labels.astype(bool)
    if unlabelled is None and (missing.mean() >= 0.5 or (missing.mean() > 0.1 and missing.sum() > 2)):
        raise InputError(
            f"{missing.sum():,} of the {count(len(dataset), 'photo')} in {found.root} have no labels: "
            f"{some(dataset.ids[missing], 3)}. Pass {option('unlabelled', 'background')} if they show no object, "
            f"or {option('unlabelled', 'skip')} to leave them out."
        )
    if unlabelled == "background" or (unlabelled is None and found.few_are_background):
        labels[missing] = Drawing()
        dataset = replace(
            dataset, repairs=tuple(Remark(n, "no labels, taken as background") for n in dataset.ids[missing])
        )
    else:
        dataset, labels = dataset.skip(missing, "no labels"), labels[~missing]
    if len(dataset.split_sizes) == 1:  # One export called "test" is simply the data.
        dataset = replace(dataset, splits=all_training(len(dataset)))
    return dataset, labels


def _class_names(found: Found) -> list[str]:
    """Those that have shapes, in name order, so that neither ids nor unused categories matter."""
    if not (names := sorted({shape.label for shape in found.shapes})):
        raise InputError(f"The {found.layout} labels of {found.root} hold no object.")
    return names


def with_boxes(dataset: Dataset, drawings: np.ndarray, found: Found) -> Dataset:
    names = _class_names(found)
    ids = {name: found.category_ids[name] for name in names if name in found.category_ids}
    return replace(dataset, targets=Objects(drawings, tuple(names), ids))


def with_outlines(dataset: Dataset, drawings: np.ndarray, found: Found, scheme: MaskScheme | None) -> Dataset:
    names, notes = _class_names(found), dataset.notes
    if not any(shape.has_outline for shape in found.shapes):
        raise InputError(f"{found.root} has only boxes, and a segmenter needs polygons or masks.")
    if scheme is None:  # The scored split has no say in what the classes are.
        learned = {shape.label for drawing in drawings[~dataset.is_scored] for shape in drawing.shapes}
        classes = (BACKGROUND, *sorted(learned - {BACKGROUND}))
        if len(classes) > MOST_CLASSES:
            raise InputError(f"{found.root} has {len(classes):,} classes, over the limit of {MOST_CLASSES} for masks.")
        scheme = MaskScheme("grey", classes, tuple(range(len(classes))))
    if unknown := [name for name in names if name not in scheme.names]:
        if len(unknown) == len(names):
            raise InputError(f"{found.root} has none of the model's classes: {some(scheme.names)}.")
        notes += (f"Ignoring the pixels of classes that the model does not know: {some(unknown)}.",)
    return replace(dataset, targets=Masks(drawings, scheme), label_format=LabelFormat(scheme=scheme), notes=notes)
