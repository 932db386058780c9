"""Recognising a folder of photos: each reader says what it can label, and their claims are weighed."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from myna.data.dataset import Dataset, ReadOptions
from myna.data.formats.box_tables import has_boxes, read_box_tables
from myna.data.formats.coco import read_coco
from myna.data.formats.cvat import read_cvat
from myna.data.formats.file_roles import is_metadata
from myna.data.formats.folders import ClassFolders
from myna.data.formats.found import Found
from myna.data.formats.label_studio import read_label_studio
from myna.data.formats.labelled import build_classes, build_dense
from myna.data.formats.labelme import read_labelme
from myna.data.formats.listed_photos import labelling, read_listed_photos, target_of
from myna.data.formats.listing import Listing
from myna.data.formats.mask_folders import read_mask_folders
from myna.data.formats.photo_tables import PhotoTable, find_photo_tables, listed_splits
from myna.data.formats.side_tables import folders_prevail, with_groups
from myna.data.formats.split_lists import Splits
from myna.data.formats.unread import find_unread
from myna.data.formats.voc import read_voc
from myna.data.formats.yolo import read_yolo
from myna.data.targets import Labels, Masks, Objects
from myna.errors import InputError
from myna.messages import option
from myna.text import count, some

# Each reader, and the targets that it is asked for. Of two that label as many photos, the earlier wins.
_READERS: dict[Callable[[Listing], Found | None], tuple[type, ...]] = {
    read_mask_folders: (Masks,),
    read_coco: (Objects, Masks),
    read_yolo: (Objects, Masks),
    read_voc: (Objects, Masks),
    read_labelme: (Objects, Masks, Labels),
    read_cvat: (Objects, Masks, Labels),
    read_label_studio: (Objects, Masks, Labels),
}
_FORMATS = "tables of photos, COCO, YOLO, Pascal VOC, LabelMe, Label Studio, CVAT XML and mask images"


@dataclass(frozen=True, eq=False)
class Claim:
    """What one reader makes of the folder."""

    layout: str
    task: str | None  # For boxes and masks, the one that asks for them.
    labels: dict[Path, Collection[str]]  # The photos that it labels, each with the classes that it names.
    sources: Collection[Path]
    read: Callable[[], Dataset]
    weight: float = 1  # Of each of its photos.
    lost: int = 0  # Labels that it could tie to no photo.
    tables: list[PhotoTable] = field(default_factory=list)  # If the labels are a column of these.


def read_photos(listing: Listing, options: ReadOptions) -> Dataset:
    wanted, named = options.targets, listing.named
    readers = [read_yolo] if listing.config else [r for r in _READERS if not (named and r is read_mask_folders)]
    found = [each for read in readers if (not wanted or wanted in _READERS[read]) and (each := read(listing))]
    understood = {path for each in found for path in each.sources}
    tables, problems = ([], {}) if listing.config else find_photo_tables(listing, understood)
    understood.update(each.path for each in tables if not _has_unread_parts(each))
    tables = [each for each in tables if each.path in understood]
    if (not wanted or wanted.dense) and not options.target and (boxes := read_box_tables(listing, tables)):
        found.append(boxes)
    splits, folders = Splits(listing, listed_splits(tables)), ClassFolders.of(listing)
    hint = f"To take the folders' names as classes instead, pass {option('task', 'classify')}."
    hints = [hint] if folders.are_plausible and not wanted and not named else []

    claims = [*_table_claims(listing, tables, splits, options), *_file_claims(found, splits, options, hints)]
    if options.target or options.group:
        claims = _of_tables(claims, listing, tables, problems, options)
    is_free = not (named or options.target or options.group or (wanted and wanted is not Labels))
    strong = [claim for claim in claims if not (is_free and _yields_to(folders, claim))]
    strong.sort(key=lambda claim: -claim.weight * len(claim.labels))
    best = next((c for c in strong if not (c.tables and folders_prevail(folders, c.tables, options))), None)
    if named and not best:
        raise _unknown_file(named, tables, options)

    classes = set(folders.classes.values())
    unread = {} if named else find_unread(listing, understood, classes, best.sources if best else ())
    if best:
        _refuse_left_out(listing, best, claims, unread, problems, options)
        dataset = best.read()
        notes = _choice_notes(best, claims)
        if best.tables and (folders.are_plausible or folders.look_like_classes):
            note = f"The labels come from {dataset.layout}, not from the folders' names ({some(sorted(classes))})."
            dataset = replace(dataset, notes=(*dataset.notes, note))
    else:
        _refuse_without_labels(listing, folders, tables, unread, problems, options)
        dataset = folders.read(splits, is_asked_for=wanted is Labels)
        if options.group:
            dataset = with_groups(dataset, listing.root, tables, options.group)
        notes = _folder_notes(claims, unread)
    if not dataset.targets.dense:
        refuse_dense_options(str(listing.root), options)
    return replace(dataset, notes=(*dataset.notes, *notes))


def refuse_dense_options(source: str, options: ReadOptions) -> None:
    if options.unlabelled:
        raise InputError(f"{option('unlabelled')} is for boxes and masks, and Myna found none in {source}.")
    if options.ignore_index is not None:
        raise InputError(f"{option('ignore_index')} is for masks, and Myna found none in {source}.")


def _has_unread_parts(each: PhotoTable) -> bool:
    """JSON whose labels, if it has any, lie in nested values."""
    has_nested = any(len(record) > len(each.table.names) for record in each.records)
    return has_nested and not (each.label_column or has_boxes(each) or (is_metadata(each.path) and each.likely))


def _table_claims(listing: Listing, tables: list[PhotoTable], splits: Splits, options: ReadOptions) -> Iterator[Claim]:
    wanted = options.targets
    usable = labelling([each for each in tables if wanted or options.target or not has_boxes(each)], options)
    if not usable or (wanted and wanted.dense):
        return
    first, target = usable[0], target_of(usable[0], options)
    labels: dict[Path, Collection[str]] = {}
    for each in reversed(usable):
        cells = each.table.values(target) if target and each.table.find(target) else [""] * len(each.table)
        labels |= {photo: (cell,) for photo, cell in zip(each.photos, cells, strict=True)}
    # A table beside boxes or masks mostly describes the photos, unless it is the file that Myna asks for.
    weight = 2 if is_metadata(first.path) and (first.label_column or target in first.likely) else 0.5
    read = partial(read_listed_photos, listing, usable, splits, options)
    yield Claim(first.path.name, None, labels, [each.path for each in usable], read, weight, tables=usable)


def _file_claims(found: list[Found], splits: Splits, options: ReadOptions, hints: list[str]) -> Iterator[Claim]:
    wanted = options.targets
    outlined = [each for each in found if each.layout == "masks" or any(s.has_outline for s in each.shapes)]
    for each in (outlined or found) if wanted is Masks else found:
        sheets = each.sheets
        tags: dict[Path, Collection[str]] = {photo: sheet.tags for photo, sheet in sheets.items() if sheet.tags}
        drawn = sum(bool(sheet.shapes) for sheet in sheets.values())
        if tags and (wanted is Labels or (not wanted and len(tags) > 2 * drawn)):
            yield Claim(each.layout, None, tags, each.sources, partial(build_classes, each, splits))
        elif wanted is not Labels:
            each.notes += hints
            names: dict[Path, Collection[str]] = {p: {s.label for s in sheet.shapes} for p, sheet in sheets.items()}
            task, read = "segment" if each.layout == "masks" else "detect", partial(build_dense, each, splits, options)
            yield Claim(each.layout, task, names, each.sources, read, lost=len(each.skipped))


def _of_tables(
    claims: list[Claim], listing: Listing, tables: list[PhotoTable], problems: dict[Path, str], options: ReadOptions
) -> list[Claim]:
    paths = {each.path for each in tables}
    if kept := [claim for claim in claims if not claim.task and paths.issuperset(claim.sources)]:
        return kept
    is_dense = any(claim.task for claim in claims) or (options.targets and options.targets.dense)
    why = "which boxes and masks do not use" if is_dense else f"and {listing.root} has none that has labels"
    raise InputError(
        f"{option('target' if options.target else 'group')} names a column of a table of photos, {why}. "
        f"{next(iter(problems.values()), '')}".strip()
    )


def _yields_to(folders: ClassFolders, claim: Claim) -> bool:
    """Folder names are the classes beside a few stray labels, and beside labels that only say the same."""
    size, total = len(claim.labels) + claim.lost, len(folders.classes)
    if not folders.are_plausible or any(map(is_metadata, claim.sources)):
        return False
    # Masks name no class, so they agree with any folder.
    if not all(folders.classes.get(photo) in names for photo, names in claim.labels.items() if names):
        return 10 * size < total
    return 2 * size < total if claim.task else True


def _unknown_file(path: Path, tables: list[PhotoTable], options: ReadOptions) -> InputError:
    if tables and not (options.targets and options.targets.dense):
        return _no_label_column(tables[0])
    noun = options.targets.noun if options.targets else "labels"
    return InputError(f"{path} holds no {noun} that Myna can read. It reads {_FORMATS}.")


def _no_label_column(each: PhotoTable) -> InputError:
    advice = f", or name one with {option('target')}: {some(each.candidates, 20)}" if each.candidates else ""
    return InputError(f"{each.path} lists photos, but has no column of labels. Add one called 'label'{advice}.")


def _cannot_read(paths: Collection[Path], problems: dict[Path, str], advice: str) -> InputError:
    cause = next((problems[path] for path in paths if path in problems), f"It reads {_FORMATS}.")
    return InputError(f"Myna cannot read what looks like labels: {some(paths, 3)}. {cause} {advice}".strip())


def _refuse_left_out(
    listing: Listing,
    best: Claim,
    claims: list[Claim],
    unread: dict[Path, set[str]],
    problems: dict[Path, str],
    options: ReadOptions,
) -> None:
    """A photo must not be skipped, or pass for background, while its labels lie in a file that goes unread."""
    if options.unlabelled or not best.labels:
        return
    left_out = [photo for photo in listing.photos if photo not in best.labels]
    names = {name.casefold() for photo in left_out for name in (photo.stem, photo.name)}
    splits = set(map(listing.folder_split, left_out)) - {None}
    advice = f"pass {option('unlabelled', 'skip')} to leave them out." if best.task else "pass one file as DATA."
    advice = f"Export all the labels as {best.layout}, or {advice}"
    if paths := [p for p, own in unread.items() if names & own or (not own and listing.file_split(p) in splits)]:
        raise _cannot_read(paths, problems, f"They are for photos that have no other labels. {advice}")
    for claim in claims:
        if claim.task and claim.task == best.task and (lost := [p for p in left_out if claim.labels.get(p)]):
            raise InputError(
                f"{count(len(lost), 'photo')} in {listing.root}, such as {lost[0]}, can only be read as {claim.layout} "
                f"({some(sorted(claim.sources), 3)}), and the others are {best.layout}. {advice}"
            )


def _refuse_without_labels(
    listing: Listing,
    folders: ClassFolders,
    tables: list[PhotoTable],
    unread: dict[Path, set[str]],
    problems: dict[Path, str],
    options: ReadOptions,
) -> None:
    """No reader labels the photos. Stop unless their folders may."""
    root, wanted, has_folders = listing.root, options.targets, bool(folders.classes)
    if not listing.photos:
        raise InputError(f"{root} holds no photos and no table.")
    if not wanted and listing.masks and not read_mask_folders(listing):
        raise InputError(
            f"{root} has photos, but no labels that go with them: the masks {some(listing.masks, 3)} fit none. "
            "A mask needs its photo's name, as a.png or a_mask.png for a.jpg. "
            f"If the folders' names are the classes, pass {option('task', 'classify')}."
        )
    # A table of whole numbers needs the task too, so with a table the task does not speak for the folders.
    if paths := [path for path in unread if wanted is not Labels or (path in problems and path.suffix != ".txt")]:
        if not has_folders:
            has_table = any(path in problems for path in paths)
            raise _cannot_read(paths, problems, "To learn from a table of features, pass the table itself." * has_table)
        is_settled = not wanted and not any(path in problems and path.suffix != ".txt" for path in paths)
        way = f"pass {option('task', 'classify')}" if is_settled else "move them away"
        raise _cannot_read(paths, problems, f"If the folders' names are the classes, {way}.")
    if wanted and wanted.dense:
        raise InputError(f"{root} has no {wanted.noun} that go with its photos. Myna reads {_FORMATS}.")
    needs_table = not has_folders or (wanted and wanted is not Labels)
    if bare := [each for each in tables if needs_table or (is_metadata(each.path) and not folders.look_like_classes)]:
        raise _no_label_column(bare[0])
    if wanted and wanted is not Labels:
        raise InputError(
            f"{root} has no {wanted.noun} to predict: class folders, boxes and masks give none. "
            f"Add a metadata.csv with file_name and a column of {wanted.noun}."
        )


def _choice_notes(best: Claim, claims: list[Claim]) -> Iterator[str]:
    for claim in claims:
        if claim is not best and claim.labels:
            hint = f" {option('task', claim.task)} reads them." if claim.task not in (None, best.task) else ""
            yield f"Not using the other labels in this folder ({claim.layout}).{hint}"


def _folder_notes(claims: list[Claim], unread: Collection[Path]) -> Iterator[str]:
    for claim in claims:
        if claim.tables:
            files = some((each.path.name for each in claim.tables), 3)
            columns = some(dict.fromkeys(name for each in claim.tables for name in each.candidates), 20)
            hint = f"To learn from {files} instead, name a column with {option('target')}: {columns}."
            yield f"The folders' names are the classes. {hint}"
        elif claim.labels:
            hint = f" {option('task', claim.task)} reads them." if claim.task else ""
            yield f"Not using the labels of {count(len(claim.labels), 'photo')} ({claim.layout}).{hint}"
    if unread:
        yield f"The folders' names are the classes. Not reading {some((path.name for path in unread), 3)}."
