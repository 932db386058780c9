"""Telling whether a folder holds boxes or masks, in which format, and for which task."""

from pathlib import Path

from myna.console import count, log, some
from myna.data.annotations.outlines import is_just_its_box
from myna.data.annotations.scheme import MaskScheme
from myna.data.dataset import SPLIT_NAMES, Dataset, Task
from myna.data.files import is_photo, walk
from myna.data.formats.coco import read_coco
from myna.data.formats.labelled import Found, assemble, name_classes
from myna.data.formats.mask_folders import read_mask_folders
from myna.data.formats.mask_values import apply_scheme, looks_like_a_mask
from myna.data.formats.names import find_mask_names
from myna.data.formats.pairing import LABEL_WORDS, PHOTO_WORDS, folders_of, words
from myna.data.formats.voc import read_voc
from myna.data.formats.yolo import read_yolo
from myna.data.formats.yolo_config import YAML_SUFFIXES
from myna.errors import InputError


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


def find_annotations(root: Path, files: list[Path], task: str | None) -> Found | None:
    """The format that labels the most photos. None leaves the folder to the reader of class folders."""
    formats = [read_coco(root, files), read_yolo(root, files), read_voc(root, files)]
    masks = None if task == "detect" else read_mask_folders(root, files, sure=task == "segment")
    present = [found for found in (masks, *formats) if found]
    if task == "segment":
        present = [f for f in present if f is masks or any(shape.has_outline for shape in f.shapes)] or present
    if not present:
        return None
    best = max(present, key=lambda found: len(found.labelled))
    if task is None and _has_class_folders(root, files):
        other = "segment" if best is masks else "detect"
        if 2 * len(best.labelled) < len(best.examples) or not best.labelled:
            if best.labelled:
                labelled = count(len(best.labelled), "photo")
                log(f"Reading class folders. For the labels of {labelled} ({best.layout}), pass --task {other}.")
            return None
        best.notes.append("To take the folders' names as classes instead, pass --task classify.")
    for found in present:
        if found is not best and found.labelled:
            hint = " --task segment reads them." if found is masks else " --task detect reads them." * (best is masks)
            best.notes.append(f"Not using the other labels in this folder ({found.layout}).{hint}")
    return best


def refuse_lost_labels(dataset: Dataset) -> None:
    """Labels that pair with no photo must not leave a classifier of `images` against `masks`."""
    photos = [name for name in dataset.classes if name.casefold() in PHOTO_WORDS]
    others = {example.label: example.path for example in dataset.examples if example.label not in photos}
    if photos and all(LABEL_WORDS.intersection(words(name)) and looks_like_a_mask(p) for name, p in others.items()):
        raise InputError(
            f"{dataset.root} has photos in {photos[0]}/, but no labels that go with them. Myna reads COCO, YOLO, "
            "Pascal VOC and mask images. A label file or mask needs its photo's name, as a.png or a_mask.png for a.jpg."
        )


def build(
    found: Found, task: str | None, ignore_index: int | None, unlabelled: str | None, scheme: MaskScheme | None
) -> Dataset:
    if not found.labelled:
        lost = some((f"{entry.name} ({entry.reason})" for entry in found.skipped), 3)
        raise InputError(f"No photo in {found.root} has {found.layout} labels." + (f" Skipped: {lost}." * bool(lost)))
    if any(example.mask for example in found.examples):
        names = find_mask_names(list(walk(found.root)))
        return apply_scheme(assemble(found, "segment", unlabelled), names, ignore_index, scheme)
    if ignore_index is not None:
        raise InputError(f"--ignore-index is for mask files, and {found.root} has {found.layout} labels.")
    chosen: Task = "segment" if task == "segment" else "detect" if task else _usual_task(found)
    return name_classes(assemble(found, chosen, unlabelled), found, scheme)


def _usual_task(found: Found) -> Task:
    outlined = [shape.has_outline and not is_just_its_box(shape) for shape in found.shapes]
    if found.layout == "COCO" and outlined and all(outlined):
        found.notes.append("Every object has an outline, so the task is to segment. --task detect finds boxes instead.")
        return "segment"
    if any(outlined):
        found.notes.append("Using the boxes around the outlines. --task segment learns the outlines instead.")
    return "detect"


def _has_class_folders(root: Path, files: list[Path]) -> bool:
    names = set()
    for path in {path.parent: path for path in files if is_photo(path)}.values():
        folders = [name for name in folders_of(root, path) if name.casefold() not in SPLIT_NAMES]
        names.update(folders[:1])
    roles = {*PHOTO_WORDS, *LABEL_WORDS, *SPLIT_NAMES, "segmentationobject"}
    return sum(roles.isdisjoint(words(name)) for name in names) > 1
