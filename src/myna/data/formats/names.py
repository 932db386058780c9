"""Class names, from the small files that tools put beside labels and masks."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from myna.data.annotations.scheme import BACKGROUND, MaskScheme
from myna.data.annotations.shapes import NO_CLASS
from myna.data.files import clean_name, read_lines
from myna.data.tables.files import read_table
from myna.errors import InputError
from myna.messages import option
from myna.text import count

_LISTS = {"classes.txt", "class_names.txt", "_darknet.labels"}
_LABELMAP_ROW = re.compile(r"(.+?):\s*(\d+)\s*,\s*(\d+)\s*,\s*(\d+)\s*(:.*)?")


def is_name_list(path: Path) -> bool:
    return path.name.casefold() in _LISTS or path.suffix.lower() == ".names"


def read_name_list(path: Path) -> list[str]:
    return list(map(clean_name, read_lines(path).values()))


def labelme_class(name: str) -> str:
    return BACKGROUND if name == "_background_" else name


@dataclass(frozen=True)
class MaskNames:
    source: Path | None = None
    listed: list[str] = field(default_factory=list)
    by_number: dict[int, str] = field(default_factory=dict)
    by_colour: dict[int, str] = field(default_factory=dict)

    def stated(self, scheme: MaskScheme, values: list[int]) -> dict[int, str]:
        """The names that the file ties to these values outright."""
        shown = MaskScheme(scheme.mode, (), tuple(values), palette=scheme.palette).colours
        names = {v: self.by_colour[c] for v, c in zip(values, shown, strict=True) if c in self.by_colour}
        return names | {v: self.by_number[v] for v in values if v in self.by_number and scheme.mode != "colour"}

    def name(self, scheme: MaskScheme) -> tuple[str, ...]:
        """A different name for each value."""
        values = list(scheme.values)
        known = self.stated(scheme, values)
        if len(known) < len(values) and self.listed and scheme.mode != "colour":
            known = self._by_position(values, scheme.ignored) | known
        if not known and len(values) == 2 and values[0] == 0:
            known = {0: BACKGROUND, values[1]: "foreground"}
        names = [known.get(value) or scheme.spell(value) for value in values]
        uses = Counter(names)
        return tuple(n if uses[n] == 1 else f"{n} ({scheme.spell(v)})" for n, v in zip(names, values, strict=True))

    def _by_position(self, values: list[int], ignored: tuple[int, ...]) -> dict[int, str]:
        listed = self.listed
        if max(values) < len(listed):
            return dict(enumerate(listed))
        if len(listed) == len(values):
            return dict(zip(values, listed, strict=True))
        if max(values) == len(listed) and BACKGROUND not in map(str.casefold, listed):
            return dict(enumerate([BACKGROUND, *listed]))
        if len(listed) == len(values) - 1 and values[0] == 0 and max(values) > len(listed):
            return dict(zip(values, [BACKGROUND, *listed], strict=True))
        raise InputError(
            f"{self.source} names {count(len(listed), 'class')}, but the masks hold {len(values)} values, up to "
            f"{max(values)}. Give each value a line" + ("." if ignored else f", or pass {option('ignore_index')}.")
        )


def find_mask_names(files: list[Path]) -> MaskNames:
    """From CVAT's labelmap.txt, Roboflow's _classes.csv or a plain list, whichever lies highest."""
    for path in sorted(files, key=lambda path: len(path.parts)):
        if path.name.casefold() == "labelmap.txt":
            rows = [_LABELMAP_ROW.fullmatch(line) for line in read_lines(path).values() if not line.startswith("#")]
            colours = {int(r[2]) << 16 | int(r[3]) << 8 | int(r[4]): clean_name(r[1]) for r in rows if r}
            if colours:
                return MaskNames(path, list(colours.values()), by_colour=colours)
        if path.name.casefold() == "_classes.csv":
            table = read_table(path, ["Pixel Value"])
            pairs = zip(table.values("Pixel Value"), table.values("Class"), strict=True)
            return MaskNames(path, by_number={int(value): name for value, name in pairs if value.isdecimal()})
        if is_name_list(path):
            return MaskNames(path, [labelme_class(name) for name in read_name_list(path) if name != NO_CLASS])
    return MaskNames()
