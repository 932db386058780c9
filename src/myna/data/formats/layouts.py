"""Telling whether a folder holds boxes or masks, in which format, and which of the two to learn."""

from pathlib import Path

from myna.data.annotations.outlines import is_just_its_box
from myna.data.dataset import SPLIT_NAMES, Dataset, ReadOptions
from myna.data.files import is_photo, walk
from myna.data.formats.coco import read_coco
from myna.data.formats.labelled import Found, assemble, with_boxes, with_outlines
from myna.data.formats.mask_folders import read_mask_folders
from myna.data.formats.mask_values import looks_like_a_mask, with_masks
from myna.data.formats.names import find_mask_names
from myna.data.formats.pairing import LABEL_WORDS, PHOTO_WORDS, folders_of, words
from myna.data.formats.voc import read_voc
from myna.data.formats.yolo import read_yolo
from myna.data.formats.yolo_config import YAML_SUFFIXES
from myna.data.targets import Masks, Objects, Targets
from myna.errors import InputError
from myna.messages import log, option
from myna.text import count, some


def is_annotation_file(path: Path) -> bool:
    return path.suffix.lower() in (".json", *YAML_SUFFIXES) and path.is_file()


def read_annotation_file(path: Path) -> Found:
    """A data.yaml or a COCO file that the user named."""
    root = path.parent
    files = list(walk(root))
    if path.suffix.lower() in YAML_SUFFIXES:
        found = read_yolo(root, files, path)
    else:
        if not any(map(is_photo, files)):  # annotations/ lies beside the photos' folder.
            root = root.parent if root.name not in ("", "..") else root / ".."
            files = list(walk(root))
            path = root / path.absolute().parent.name / path.name
        found = read_coco(root, files, path)
    assert found
    return found


def find_annotations(root: Path, files: list[Path], wanted: type[Targets] | None) -> Found | None:
    """The format that labels the most photos. None leaves the folder to the reader of class folders."""
    formats = [read_coco(root, files), read_yolo(root, files), read_voc(root, files)]
    masks = None if wanted is Objects else read_mask_folders(root, files, sure=wanted is Masks)
    present = [found for found in (masks, *formats) if found]
    if wanted is Masks:
        present = [f for f in present if f is masks or any(shape.has_outline for shape in f.shapes)] or present
    if not present:
        return None
    segment, detect = option("task", "segment"), option("task", "detect")
    best = max(present, key=lambda found: len(found.labelled))
    if wanted is None and _has_class_folders(root, files):
        if 2 * len(best.labelled) < len(best.entries) or not best.labelled:
            if best.labelled:
                labelled, other = count(len(best.labelled), "photo"), segment if best is masks else detect
                log(f"Reading class folders. For the labels of {labelled} ({best.layout}), pass {other}.")
            return None
        best.notes.append(f"To take the folders' names as classes instead, pass {option('task', 'classify')}.")
    for found in present:
        if found is not best and found.labelled:
            hint = f" {segment} reads them." if found is masks else f" {detect} reads them." * (best is masks)
            best.notes.append(f"Not using the other labels in this folder ({found.layout}).{hint}")
    return best


def refuse_lost_labels(dataset: Dataset) -> None:
    """Labels that pair with no photo must not leave a classifier of `images` against `masks`."""
    classes, examples = dataset.targets.classes, zip(dataset.targets.answers, dataset.ids, strict=True)
    photos = [name for name in classes if name.casefold() in PHOTO_WORDS]
    others = {label: Path(dataset.source, name) for label, name in dict(examples).items() if label not in photos}
    if photos and all(LABEL_WORDS.intersection(words(name)) and looks_like_a_mask(p) for name, p in others.items()):
        raise InputError(
            f"{dataset.source} has photos in {photos[0]}/, but no labels that go with them. Myna reads COCO, YOLO, "
            "Pascal VOC and mask images. A label file or mask needs its photo's name, as a.png or a_mask.png for a.jpg."
        )
    if {"images", "jpegimages"} & {label.casefold() for label in classes}:
        raise InputError(
            f"{dataset.source} looks like photos with boxes or masks, but Myna found none that it reads. "
            f"If its folders ({some(classes)}) really are classes, pass {option('task', 'classify')}."
        )


def build(found: Found, options: ReadOptions) -> Dataset:
    if not found.labelled:
        lost = some((f"{entry.name} ({entry.reason})" for entry in found.skipped), 3)
        raise InputError(f"No photo in {found.root} has {found.layout} labels." + (f" Skipped: {lost}." * bool(lost)))
    if any(isinstance(entry.labels, Path) for entry in found.entries):
        return with_masks(*assemble(found, options.unlabelled), find_mask_names(list(walk(found.root))), options)
    if options.ignore_index is not None:
        raise InputError(f"{option('ignore_index')} is for mask files, and {found.root} has {found.layout} labels.")
    if (options.targets or _usual_targets(found)) is Masks:
        return with_outlines(*assemble(found, options.unlabelled), found, options.label_format.scheme)
    return with_boxes(*assemble(found, options.unlabelled), found)


def _usual_targets(found: Found) -> type[Targets]:
    segment, detect = option("task", "segment"), option("task", "detect")
    outlined = [shape.has_outline and not is_just_its_box(shape) for shape in found.shapes]
    if found.layout == "COCO" and outlined and all(outlined):
        found.notes.append(f"Every object has an outline, so the task is to segment. {detect} finds boxes instead.")
        return Masks
    if any(outlined):
        found.notes.append(f"Using the boxes around the outlines. {segment} learns the outlines instead.")
    return Objects


def _has_class_folders(root: Path, files: list[Path]) -> bool:
    names = set()
    for path in {path.parent: path for path in files if is_photo(path)}.values():
        folders = [name for name in folders_of(root, path) if name.casefold() not in SPLIT_NAMES]
        names.update(folders[:1])
    roles = {*PHOTO_WORDS, *LABEL_WORDS, *SPLIT_NAMES, "segmentationobject"}
    return sum(roles.isdisjoint(words(name)) for name in names) > 1
