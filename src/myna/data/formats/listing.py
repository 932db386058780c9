"""A data folder's files, sorted into photos, masks and the rest once, for all the readers."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from myna.data.dataset import Split
from myna.data.files import clean_name, is_photo
from myna.data.formats.mask_files import find_masks, find_pictures
from myna.data.formats.pairing import folders_of, split_named
from myna.data.formats.photo_index import PhotoIndex
from myna.data.formats.yolo_config import YAML_SUFFIXES
from myna.data.targets import Targets


@dataclass(frozen=True, eq=False)
class Listing:
    root: Path
    top: Path  # Below the levels of folders that only wrap the data, and whose names mean nothing.
    photos: list[Path]  # Without masks, and without pictures of labels.
    masks: list[Path]
    files: list[Path]  # All that are no images.
    named: Path | None = None  # The file of labels that the user passed. No other is read then.
    _folder_splits: dict[Path, Split | None] = field(default_factory=dict)

    @classmethod
    def of(cls, root: Path, paths: list[Path], wanted: type[Targets] | None, named: Path | None = None) -> "Listing":
        images, files = list(filter(is_photo, paths)), [path for path in paths if not is_photo(path)]
        top, pictures = _look_through(root, paths), find_pictures(images)
        images = [path for path in images if path not in pictures]
        masks = find_masks(top, images, wanted)
        is_mask = set(masks).__contains__
        return cls(root, top, [path for path in images if not is_mask(path)], masks, files, named)

    def ending(self, *suffixes: str) -> list[Path]:
        """The files that a reader of this type of file may read."""
        return [path for path in self.offered if path.suffix.lower() in suffixes and path.is_file()]

    @property
    def offered(self) -> list[Path]:
        """A data.yaml only leads to the labels, so with it all the files count."""
        return [self.named] if self.named and not self.config else self.files

    @property
    def config(self) -> Path | None:
        return self.named if self.named and self.named.suffix.lower() in YAML_SUFFIXES else None

    @cached_property
    def index(self) -> PhotoIndex:
        return PhotoIndex(self.photos, self.masks)

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        by_name = defaultdict(list)
        for photo in self.photos:
            for name in (photo.stem, photo.name):
                by_name[clean_name(name).casefold()].append(photo)
        return by_name

    def called(self, name: str) -> list[Path]:
        """The photos of this name, which may lack its ending."""
        return self._by_name.get(clean_name(name).casefold(), [])

    def is_sidecar(self, path: Path) -> bool:
        """Whether a file has a photo's name, as a.txt and a.jpg.json have that of a.jpg."""
        return bool(self.called(path.stem))

    def folder_split(self, path: Path) -> Split | None:
        if (folder := path.parent) not in self._folder_splits:
            self._folder_splits[folder] = split_named(folders_of(self.top, path))
        return self._folder_splits[folder]

    def file_split(self, path: Path) -> Split | None:
        """The split of a file that labels or lists several photos."""
        return split_named([*folders_of(self.top, path), path.stem])


def _look_through(root: Path, paths: list[Path]) -> Path:
    """The deepest folder that holds every image, and every other file that is not loose on the way to it."""
    folders = {(folders_of(root, path), is_photo(path)) for path in paths}
    depth = 0
    while len(inner := {steps[: depth + 1] for steps, is_image in folders if is_image or len(steps) > depth}) == 1:
        if len(steps := inner.pop()) == depth:
            break
        root, depth = root / steps[depth], depth + 1
    return root
