"""What the readers of annotation files give, and the two ways in which such files are tied to photos."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from myna.data.annotations.shapes import Drawing, Shape
from myna.data.dataset import Remark, Split
from myna.data.formats.listing import Listing
from myna.data.formats.pairing import name_in, pair
from myna.errors import InputError


class Sheet(NamedTuple):
    """What a file says about one photo."""

    labels: Drawing | Path  # A path is a mask's.
    tags: tuple[str, ...] = ()  # Classes of the whole photo.
    unused: tuple[str, ...] = ()  # The kind of each label that no task learns, such as a keypoint.
    name: str = ""  # What the file calls the photo.
    split: Split | None = None

    @property
    def shapes(self) -> tuple[Shape, ...]:
        return self.labels.shapes if isinstance(self.labels, Drawing) else ()


class Entry(NamedTuple):
    name: str
    split: Split | None  # None leaves it to lists of photos and to folders' names.
    photo: Path
    sheet: Sheet | None
    source: Path | None


@dataclass
class Found:
    listing: Listing
    layout: str
    entries: list[Entry] = field(default_factory=list)
    sources: set[Path] = field(default_factory=set)  # The files that the reader understood.
    skipped: list[Remark] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    category_ids: dict[str, int] = field(default_factory=dict)
    few_are_background: bool = False  # With a file for each photo, a photo with no object needs none.

    @property
    def root(self) -> Path:
        return self.listing.root

    def add(self, photo: Path, split: Split | None, sheet: Sheet | None = None, source: Path | None = None) -> None:
        self.entries.append(Entry(name_in(self.root, photo), split, photo, sheet, source))
        self.sources.update([source] if source else [])

    def add_all(self, sheets: Mapping[Path, tuple[Sheet, Path]], splits: Mapping[Path, Split] | None) -> None:
        """Every photo of the folder, with its sheet and that one's file. `splits` are those of ImageSets."""
        for photo in self.listing.photos:
            if splits and photo not in splits:
                self.skip([photo], "in no list of ImageSets")
            else:
                self.add(photo, (splits or {}).get(photo), *sheets.get(photo, (None, None)))

    def skip(self, paths: Iterable[Path], reason: str) -> None:
        self.skipped += [Remark(name_in(self.root, path), reason) for path in paths]

    def skip_labels(self, paths: Iterable[Path], reason: str = "labels without a photo") -> None:
        self.sources.update(paths := list(paths))
        self.skip(paths, reason)

    @property
    def sheets(self) -> dict[Path, Sheet]:
        return {entry.photo: entry.sheet for entry in self.entries if entry.sheet}

    @property
    def shapes(self) -> list[Shape]:
        return [shape for entry in self.entries if entry.sheet for shape in entry.sheet.shapes]


def collect_paired(
    listing: Listing, layout: str, sheets: dict[Path, Sheet], splits: Mapping[Path, Split] | None = None
) -> Found:
    """From a file for each photo. The file's own name comes first, since the one inside may be stale."""

    def inner_names(path: Path) -> list[str]:
        return [sheets[path].name.replace("\\", "/").rpartition("/")[2]]

    pairs = pair(listing.top, listing.photos, sheets)
    lost = sorted(sheets.keys() - pairs.values())
    pairs |= pair(listing.top, [photo for photo in listing.photos if photo not in pairs], lost, inner_names)
    found = Found(listing, layout, sources=set(sheets), few_are_background=True)
    found.add_all({photo: (sheets[path], path) for photo, path in pairs.items()}, splits)
    found.skip_labels(sorted(sheets.keys() - pairs.values()))
    return found


def collect_named(listing: Listing, layout: str, files: dict[Path, list[Sheet]]) -> Found | None:
    """From files that each name their photos."""
    if not files:
        return None
    found = Found(listing, layout, sources=set(files))
    parts: dict[tuple[Path, Split | None], list[Sheet]] = defaultdict(list)
    for source, sheets in files.items():
        own = listing.file_split(source)
        for sheet in sheets:
            parts[source, sheet.split or own].append(sheet)
    taken: dict[Path, dict[Split | None, Path]] = defaultdict(dict)
    # Files of a split come first, so that one of everything beside them adds nothing twice.
    for (source, split), sheets in sorted(parts.items(), key=lambda part: part[0][1] is None):
        photos = listing.index.locate(source, split, [sheet.name for sheet in sheets])
        for sheet in sheets:
            if (photo := photos[sheet.name]) is None:
                name = sheet.name if sheet.name.startswith("/") else name_in(listing.root, source.parent / sheet.name)
                found.skipped.append(Remark(name, "no such file"))
            elif taken[photo].get(split) == source:
                raise InputError(f"{source} labels {photo} twice. Remove one of the two.")
            elif split in taken[photo]:
                raise InputError(f"{taken[photo][split]} and {source} both label {photo}. Pass one of them as DATA.")
            elif split or not taken[photo]:
                taken[photo][split] = source
                found.add(photo, split, sheet, source)
    for photo in () if listing.named else listing.photos:
        if photo not in taken:
            found.add(photo, None)
    return found
