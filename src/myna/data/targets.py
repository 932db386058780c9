"""What is to be predicted. Readers tell these types apart, and know nothing of tasks."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from myna.data.annotations.frames import Boxes, boxes_in, check_mask, read_mask
from myna.data.annotations.scheme import MaskScheme
from myna.data.annotations.shapes import Drawing, Shape
from myna.data.columns import Columns
from myna.data.images.photo import Photo
from myna.text import count, number, some


@dataclass(frozen=True, eq=False)
class Targets(Columns):
    """By itself it stands for no labels."""

    noun: ClassVar[str] = "labels"
    dense: ClassVar[bool] = False  # Whether they say where in a photo things are.

    @property
    def classes(self) -> list[str]:
        return []

    @property
    def answers(self) -> np.ndarray:
        """Each example's label or number, where it has a single one."""
        return np.array([""], object).repeat(len(self))

    def summary(self) -> str:
        return f"of {count(len(self.classes), 'class')}"

    def remarks(self) -> Iterator[str]:
        spellings = defaultdict(list)
        for name in self.classes:
            spellings[name.casefold()].append(name)
        if alike := [" and ".join(names) for names in spellings.values() if len(names) > 1]:
            yield f"These differ only in letter case, and count as separate classes: {some(alike)}."

    def histogram(self) -> list[tuple[str, int]]:
        return []

    def outside(self, classes: Sequence[str]) -> np.ndarray:
        """Which examples a model of these classes cannot be scored on."""
        return np.zeros(len(self), bool)

    def check(self, row: int, photo: Photo) -> list[str]:
        """The repairs that fitting an example's labels to its photo takes. Raises if they do not fit."""
        return []

    def repaired(self, photos: Mapping[int, Photo]) -> Self:
        """With the repairs that `check` found made in these rows, where they change what is counted."""
        return self

    def digest(self, row: int) -> bytes:
        return ascii(self.answers[row]).encode()


@dataclass(frozen=True, eq=False)
class Labels(Targets):
    """One class for each example."""

    noun = "classes"
    names: np.ndarray

    @cached_property
    def classes(self) -> list[str]:
        return sorted(set(self.names))

    @property
    def answers(self) -> np.ndarray:
        return self.names

    def indices(self, classes: Sequence[str]) -> np.ndarray:
        """-1 for a label that is not among the classes."""
        index = defaultdict(lambda: -1, {name: i for i, name in enumerate(classes)})
        for i, name in enumerate(classes):
            if name.casefold() in ("true", "false"):  # Each tool spells them its own way.
                index |= {each: i for each in (name.lower(), name.upper(), name.title()) if each not in classes}
        return np.fromiter(map(index.__getitem__, self.names), np.int64, len(self))

    def histogram(self) -> list[tuple[str, int]]:
        return Counter(self.names).most_common()

    def outside(self, classes: Sequence[str]) -> np.ndarray:
        return self.indices(classes) < 0


@dataclass(frozen=True, eq=False)
class Numbers(Targets):
    """One amount for each example."""

    noun = "numbers"
    values: np.ndarray
    name: str

    @property
    def answers(self) -> np.ndarray:
        return self.values

    def summary(self) -> str:
        return f"with a value of '{self.name}'"

    def histogram(self) -> list[tuple[str, int]]:
        distinct, counts = np.unique(self.values, return_counts=True)
        if len(distinct) <= 10:
            return [(number(value, 5), size) for value, size in zip(distinct, counts.tolist(), strict=True)]
        edges = np.unique(np.linspace(distinct[0], distinct[-1], 9))
        names = (f"{number(low, 3)} to {number(high, 3)}" for low, high in pairwise(edges))
        return list(zip(names, np.histogram(self.values, edges)[0].tolist(), strict=True))


@dataclass(frozen=True, eq=False)
class Objects(Targets):
    """A `Drawing` of labelled boxes for each photo."""

    noun, dense = "boxes", True
    drawings: np.ndarray
    names: tuple[str, ...]  # The classes, in all splits.
    category_ids: dict[str, int]  # The user's COCO ids.

    @property
    def classes(self) -> list[str]:
        return list(self.names)

    def boxes(self, row: int, photo: Photo, classes: Sequence[str]) -> Boxes:
        """Those of the given classes, in pixels of the upright photo."""
        return boxes_in(self.drawings[row], photo, classes)[0]

    def remarks(self) -> Iterator[str]:
        shapes = [shape for drawing in self.drawings for shape in drawing.shapes]
        ignored, empty = sum(shape.ignored for shape in shapes), sum(not drawing.shapes for drawing in self.drawings)
        yield (
            f"Boxes: {len(shapes):,}."
            + (f" Marked crowd or difficult, and not scored: {ignored:,}." if ignored else "")
            + (f" Background, with no box: {count(empty, 'photo')}." if empty else "")
        )
        yield from super().remarks()

    def histogram(self) -> list[tuple[str, int]]:
        return Counter(shape.label for drawing in self.drawings for shape in drawing.shapes).most_common()

    def check(self, row: int, photo: Photo) -> list[str]:
        return boxes_in(self.drawings[row], photo, self.names)[1]

    def repaired(self, photos: Mapping[int, Photo]) -> Self:
        drawings = self.drawings.copy()
        for row, photo in photos.items():
            boxes = self.boxes(row, photo, self.names)
            kept = zip(boxes.labels.tolist(), boxes.xyxy.tolist(), boxes.ignored.tolist(), strict=True)
            drawings[row] = Drawing(tuple(Shape(self.names[k], tuple(xyxy), ignored) for k, xyxy, ignored in kept))
        return replace(self, drawings=drawings)

    def digest(self, row: int) -> bytes:
        return self.drawings[row].digest()


@dataclass(frozen=True, eq=False)
class Masks(Targets):
    """A class for each pixel, from a mask's file or from a `Drawing` of outlines."""

    noun, dense = "masks or polygons", True
    sources: np.ndarray
    scheme: MaskScheme

    @property
    def classes(self) -> list[str]:
        return list(self.scheme.names)

    def read(self, row: int, photo: Photo) -> np.ndarray:
        return read_mask(self.sources[row], photo, self.scheme)

    def remarks(self) -> Iterator[str]:
        meanings = zip(map(self.scheme.spell, self.scheme.values), self.scheme.names, strict=True)
        yield f"Mask values: {some((value if value == name else f'{value} {name}' for value, name in meanings), 12)}."
        yield from super().remarks()

    def check(self, row: int, photo: Photo) -> list[str]:
        return check_mask(self.sources[row], photo)

    def digest(self, row: int) -> bytes:
        source = self.sources[row]
        return hashlib.sha256(source.read_bytes()).digest() if isinstance(source, Path) else source.digest()
