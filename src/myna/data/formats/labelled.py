"""From what a reader of annotation files found to a Dataset: the steps that all their formats share."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from myna.data.annotations.outlines import is_just_its_box
from myna.data.annotations.rotation import in_one_frame
from myna.data.annotations.scheme import BACKGROUND, MOST_CLASSES, MaskScheme
from myna.data.annotations.shapes import NO_CLASS, Drawing
from myna.data.columns import objects
from myna.data.dataset import Dataset, LabelFormat, ReadOptions, Remark, all_training
from myna.data.formats.found import Found
from myna.data.formats.mask_values import with_masks
from myna.data.formats.names import find_mask_names
from myna.data.formats.split_lists import UNLISTED, Splits
from myna.data.images.photo import Photo, Photos
from myna.data.targets import Labels, Masks, Objects, Targets
from myna.errors import InputError
from myna.messages import option
from myna.text import count, some


def build_classes(found: Found, splits: Splits) -> Dataset:
    """From the tags that a tool gives whole photos."""
    dataset, entries = _photos(found, splits)
    tags = [sorted(set(entry.sheet.tags)) if entry.sheet else [] for entry in entries]
    for entry, names in zip(entries, tags, strict=True):
        if len(names) > 1:
            raise InputError(f"{entry.source} gives {entry.name} several classes ({some(names)}). Myna learns one.")
    dataset = replace(dataset, targets=Labels(objects("".join(names) for names in tags)))
    return _without_a_lone_split(dataset.skip(dataset.targets.answers == "", "no label"))


def build_dense(found: Found, splits: Splits, options: ReadOptions) -> Dataset:
    """From boxes, outlines or masks."""
    sheets = found.sheets.values()
    if not sheets:
        lost = some((f"{entry.name} ({entry.reason})" for entry in found.skipped), 3)
        raise InputError(
            f"No photo in {found.root} has {found.layout} labels. Myna read {some(sorted(found.sources), 3)}."
            + f" Skipped: {lost}." * bool(lost)
        )
    if any(isinstance(sheet.labels, Path) for sheet in sheets):
        return _with_mask_files(*_assemble(found, splits, options.unlabelled), found, options)
    if options.ignore_index is not None:
        raise InputError(f"{option('ignore_index')} is for mask files, and {found.root} has {found.layout} labels.")
    if not _class_names(found):
        unused = some(sorted({kind for sheet in sheets for kind in sheet.unused}))
        raise InputError(
            f"The {found.layout} labels in {some(sorted(found.sources), 3)} hold no object."
            + f" Myna learns boxes, outlines and classes, but no {unused}." * bool(unused)
        )
    targets = options.targets or _usual_targets(found)
    dataset, entries = _assemble(found, splits, options.unlabelled)
    dataset, drawings = _drawings(dataset, entries)
    if targets is Masks:
        return _with_outlines(dataset, drawings, found, options.label_format.scheme)
    return _with_boxes(dataset, drawings, found)


def _usual_targets(found: Found) -> type[Targets]:
    segment, detect = option("task", "segment"), option("task", "detect")
    outlined = [shape.has_outline and not is_just_its_box(shape) for shape in found.shapes if shape.label != NO_CLASS]
    if found.layout != "YOLO" and all(outlined):
        found.notes.append(f"Every object has an outline, so the task is to segment. {detect} finds boxes instead.")
        return Masks
    if any(outlined):
        found.notes.append(f"Using the boxes around the outlines. {segment} learns the outlines instead.")
    return Objects


def _photos(found: Found, splits: Splits) -> tuple[Dataset, np.ndarray]:
    """The photos in their splits, still without targets, and the entry of each."""
    placed = (
        e._replace(split=e.split or splits.of(e.photo, found.listing.folder_split(e.photo))) for e in found.entries
    )
    entries = objects(sorted(placed, key=lambda entry: (entry.name, entry.split or "")))
    ids, names, paths, *_ = map(objects, zip(*entries, strict=True))
    dataset = Dataset(str(found.root), found.layout, ids, Photos(objects(map(Photo, paths))), names)
    listed = names.astype(bool)
    dataset = replace(dataset, skipped=tuple(found.skipped), notes=tuple(found.notes))
    return dataset.skip(~listed, UNLISTED), entries[listed]


def _assemble(found: Found, splits: Splits, unlabelled: str | None) -> tuple[Dataset, np.ndarray]:
    """The photos that are used, and their entries. One with no sheet is background."""
    dataset, entries = _photos(found, splits)
    # A photo with only keypoints, say, shows an object all the same.
    unusable = np.array([bool(e.sheet and e.sheet.unused and not e.sheet.shapes) for e in entries], bool)
    dataset, entries = dataset.skip(unusable, "no box or outline among its labels"), entries[~unusable]
    missing = np.array([not entry.sheet for entry in entries], bool)
    if missing.all():
        raise InputError(f"The lists of splits in {found.root} name no photo that has {found.layout} labels.")
    if unlabelled is None:
        # A split without a single label, such as a contest's test photos, is plainly not background.
        bare = ~np.isin(dataset.splits, list(set(dataset.splits[~missing])))
        dataset, entries, missing = dataset.skip(bare, "its split has no labels"), entries[~bare], missing[~bare]
    if unlabelled is None and (missing.mean() >= 0.5 or (missing.mean() > 0.1 and missing.sum() > 2)):
        raise InputError(
            f"{missing.sum():,} of the {count(len(dataset), 'photo')} in {found.root} have no {found.layout} labels: "
            f"{some(dataset.ids[missing], 3)}. Pass {option('unlabelled', 'background')} if they show no object, "
            f"or {option('unlabelled', 'skip')} to leave them out. {' '.join(found.notes)}".strip()
        )
    if unlabelled == "background" or (unlabelled is None and found.few_are_background):
        repairs = (Remark(name, "no labels, taken as background") for name in dataset.ids[missing])
        dataset = replace(dataset, repairs=tuple(repairs))
    else:
        dataset, entries = dataset.skip(missing, "no labels"), entries[~missing]
    return _without_a_lone_split(dataset), entries


def _without_a_lone_split(dataset: Dataset) -> Dataset:
    """One export called "test" is simply the data."""
    return replace(dataset, splits=all_training(len(dataset))) if len(dataset.split_sizes) == 1 else dataset


def _labels(entries: np.ndarray) -> list[Drawing | Path]:
    return [entry.sheet.labels if entry.sheet else Drawing() for entry in entries]


def _in_one_frame(entries: np.ndarray, labels: list[Drawing | Path]) -> np.ndarray:
    return objects(in_one_frame([entry.photo for entry in entries], labels, [entry.source for entry in entries]))


def _drawings(dataset: Dataset, entries: np.ndarray) -> tuple[Dataset, np.ndarray]:
    drawings: list[Drawing | Path] = []
    repairs = list(dataset.repairs)
    for entry, drawing in zip(entries, _labels(entries), strict=True):
        assert isinstance(drawing, Drawing)
        shapes = tuple({shape.key(): shape for shape in drawing.shapes}.values())
        repairs += [Remark(entry.name, "repeated object dropped")] * (len(drawing.shapes) - len(shapes))
        repairs += [Remark(entry.name, f"{kind} ignored") for kind in (entry.sheet.unused if entry.sheet else ())]
        drawings.append(replace(drawing, shapes=shapes))
    return replace(dataset, repairs=tuple(repairs)), _in_one_frame(entries, drawings)


def _with_mask_files(dataset: Dataset, entries: np.ndarray, found: Found, options: ReadOptions) -> Dataset:
    masks = _labels(entries)
    framed = dict(zip(dataset.ids, _in_one_frame(entries, masks), strict=True))
    dataset = with_masks(dataset, objects(masks), find_mask_names(found.listing.files), options)
    assert isinstance(dataset.targets, Masks)
    return replace(dataset, targets=replace(dataset.targets, sources=objects(map(framed.get, dataset.ids))))


def _class_names(found: Found) -> list[str]:
    """Those that have shapes, in name order, so that neither ids nor unused categories matter."""
    return sorted({shape.label for shape in found.shapes} - {NO_CLASS})


def _with_boxes(dataset: Dataset, drawings: np.ndarray, found: Found) -> Dataset:
    names = _class_names(found)
    ids = {name: found.category_ids[name] for name in names if name in found.category_ids}
    return replace(dataset, targets=Objects(drawings, tuple(names), ids))


def _with_outlines(dataset: Dataset, drawings: np.ndarray, found: Found, scheme: MaskScheme | None) -> Dataset:
    names, notes = _class_names(found), dataset.notes
    if not any(shape.has_outline for shape in found.shapes):
        raise InputError(f"{found.root} has only boxes, and a segmenter needs polygons or masks.")
    if scheme is None:  # The scored split has no say in what the classes are.
        learned = {shape.label for drawing in drawings[~dataset.is_scored] for shape in drawing.shapes}
        classes = (BACKGROUND, *sorted(learned - {BACKGROUND, NO_CLASS}))
        if len(classes) > MOST_CLASSES:
            raise InputError(f"{found.root} has {len(classes):,} classes, over the limit of {MOST_CLASSES} for masks.")
        scheme = MaskScheme("grey", classes, tuple(range(len(classes))))
    if unknown := [name for name in names if name not in scheme.names]:
        if len(unknown) == len(names):
            raise InputError(f"{found.root} has none of the model's classes: {some(scheme.names)}.")
        notes += (f"Ignoring the pixels of classes that the model does not know: {some(unknown)}.",)
    return replace(dataset, targets=Masks(drawings, scheme), label_format=LabelFormat(scheme=scheme), notes=notes)
