"""Deciding, once for a data set, which values of its masks are classes."""

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from myna.data.annotations.masks import Pixels, brightness, classify_values, read_pixels
from myna.data.annotations.scheme import GREY, IGNORED, MOST_CLASSES, MaskScheme
from myna.data.dataset import Dataset, LabelFormat, ReadOptions, Remark
from myna.data.formats.names import MaskNames
from myna.data.images.decode import UnreadableError
from myna.data.images.photo import attempt
from myna.data.targets import Masks
from myna.errors import InputError
from myna.messages import option
from myna.text import some
from myna.threads import in_threads

_MOST_VALUES = 1 << 17  # Far more than soft edges make. It bounds the tally.
_LISTED_VALUES = 64  # A mask with more surely has strays, so its values need not be kept.


@dataclass
class _Tally:
    """Pixels by value. Solid ones start a 2 × 2 block of their value, which those on a soft edge do not."""

    pixels: Counter[int] = field(default_factory=Counter)
    solid: Counter[int] = field(default_factory=Counter)

    def add(self, other: "_Tally", keys: tuple[int, ...] | None = None, factor: int = 1) -> None:
        for mine, theirs in ((self.pixels, other.pixels), (self.solid, other.solid)):
            for value, number in theirs.items():
                mine[(keys[value] if keys else value) * factor] += number


@dataclass
class _Census:
    numbers: _Tally = field(default_factory=_Tally)
    colours: _Tally = field(default_factory=_Tally)
    indices: _Tally = field(default_factory=_Tally)
    shown: _Tally = field(default_factory=_Tally)  # The indices again, by their colours.
    palette: dict[int, int] = field(default_factory=dict)
    palettes_agree: bool = True
    lossy: Path | None = None

    def add(self, path: Path, mask: Pixels, tally: _Tally) -> None:
        self.lossy = self.lossy or (path if mask.lossy else None)
        if mask.palette:
            self.indices.add(tally)
            self.shown.add(tally, mask.palette)
            for index in tally.pixels:
                self.palettes_agree &= self.palette.setdefault(index, mask.palette[index]) == mask.palette[index]
        else:
            (self.colours if mask.coloured else self.numbers).add(tally)
        if len(self.colours.pixels) > _MOST_VALUES:
            raise InputError(f"The masks up to {path} hold over {_MOST_VALUES:,} colours. Are they photos?")

    def merged(self) -> tuple[str, _Tally]:
        """One tally of one kind, although tools save each mask in whichever mode is smallest."""
        tally = _Tally()
        greys = all(colour % GREY == 0 for colour in self.shown.pixels)
        by_index = self.palette and self.palettes_agree and not self.colours.pixels
        if by_index and not (greys and self.numbers.pixels) and max(self.numbers.pixels, default=0) < 256:
            tally.add(self.indices)
            tally.add(self.numbers)
            return "palette", tally
        tally.add(self.colours)
        tally.add(self.shown)
        if any(colour % GREY for colour in tally.pixels):
            tally.add(self.numbers, factor=GREY)
            return "colour", tally
        tally = _Tally(*(Counter({c // GREY: n for c, n in part.items()}) for part in (tally.pixels, tally.solid)))
        tally.add(self.numbers)
        return "grey", tally


def mask_values(path: Path) -> int | None:
    """How many values an image has if a few cover most of it, as in a mask. 0 for a photo, and None if unreadable."""
    try:
        pixels = _count(read_pixels(path).values).pixels
    except (UnreadableError, OSError):
        return None
    return len(pixels) if sum(number for _, number in pixels.most_common(24)) >= 0.8 * pixels.total() else 0


def with_masks(dataset: Dataset, sources: np.ndarray, names: MaskNames, options: ReadOptions) -> Dataset:
    """Read every mask once. Decide the scheme unless a model brings its own, and list the masks with stray values."""
    root, scheme, census, scored = dataset.source, options.label_format.scheme, _Census(), _Census()
    is_scored = dataset.is_scored | (scheme is not None)  # These have no say in what the classes are.
    rows, seen, problems = [row for row, source in enumerate(sources) if isinstance(source, Path)], {}, {}
    results = in_threads(lambda row: attempt(lambda: _inspect(sources[row])), rows, "Checking masks")
    for row, result in zip(rows, results, strict=True):
        if isinstance(result, UnreadableError):
            problems[row] = f"mask: {result}"
        else:
            (scored if is_scored[row] else census).add(sources[row], *result)
            seen[dataset.ids[row]] = result[0]
    if problems and options.unlabelled != "skip":
        raise InputError(
            f"Cannot read {some((f'{sources[row]} ({why})' for row, why in problems.items()), 3)}. "
            f"Export the masks again, or pass {option('unlabelled', 'skip')} to leave their photos out."
        )
    if not seen:
        raise InputError(
            f"No mask of {root} can be read: {some(f'{dataset.ids[k]} ({v})' for k, v in problems.items())}."
        )
    notes: list[str] = []
    if scheme is None:
        if not census.merged()[1].pixels:
            raise InputError(f"No training mask of {root} can be read.")
        scheme, notes = _decide(root, census, names, options.ignore_index)
    notes += _unknown_classes(root, scored, scheme)
    strays = (Remark(name, "stray mask values ignored") for name, mask in seen.items() if _has_strays(mask, scheme))
    dataset = replace(dataset, targets=Masks(sources, scheme), label_format=LabelFormat(scheme=scheme))
    dataset = replace(dataset, repairs=(*dataset.repairs, *strays), notes=(*dataset.notes, *notes))
    return dataset.skip(list(problems), list(problems.values()))


def _unknown_classes(root: str, census: _Census, scheme: MaskScheme) -> list[str]:
    """Pixels of other classes are not scored. If they are nearly all but the background, the score would be a lie."""
    kind, tally = census.merged()
    if scheme.thresholded and max(tally.pixels, default=255) >= 128:
        return []
    values = np.array(_without_strays(tally, set(), kind), np.uint32)
    palette = tuple(census.palette.get(i, 0) for i in range(256)) if kind == "palette" else ()
    mask = Pixels(values, kind == "colour", palette)
    classes, ignored = (
        classify_values(mask, replace(scheme, values=known, thresholded=False)) != IGNORED
        for known in (scheme.values, scheme.ignored)
    )
    if not (unknown := values[~classes & ~ignored].tolist()):
        return []
    spelt = some(f"#{value:06x}" if kind == "colour" else str(value) for value in unknown)
    if classes.sum() < 2:
        raise InputError(
            f"The masks to be scored in {root} hold the values {spelt}, "
            f"but the model's classes have {some(map(scheme.spell, scheme.values))}."
        )
    share = sum(tally.pixels[value] for value in unknown) / tally.pixels.total()
    return [f"Not scored, because no training mask has them: the values {spelt}, {share:.1%} of the scored pixels."]


def _inspect(path: Path) -> tuple[Pixels, _Tally]:
    """The mask with its rarest values in place of its pixels, and their tally."""
    mask = read_pixels(path)
    if mask.lossy:
        mask = Pixels(brightness(mask), lossy=True)
    tally = _count(mask.values)
    rarest = [value for value, _ in tally.pixels.most_common()[-_LISTED_VALUES:]]
    return replace(mask, values=np.array(rarest, np.uint32)), tally


def _count(values: np.ndarray) -> _Tally:
    """Count runs, not pixels: a mask has far fewer. Strips of rows bound the memory."""
    tally, step = _Tally(), max(1, 2**21 // values.shape[1])
    for top in range(0, len(values), step):
        strip = values[top : top + step + 1]
        corner = strip[:-1, :-1]
        solid = corner[(corner == strip[1:, :-1]) & (corner == strip[:-1, 1:]) & (corner == strip[1:, 1:])]
        for counter, flat in ((tally.pixels, strip[:step].ravel()), (tally.solid, solid)):
            if flat.size and len(counter) <= _MOST_VALUES:
                starts = np.flatnonzero(np.r_[True, flat[1:] != flat[:-1]])
                found, which = np.unique(flat[starts], return_inverse=True)
                sums = np.bincount(which, np.diff(starts, append=flat.size)).astype(int)
                counter.update(dict(zip(found.tolist(), sums.tolist(), strict=True)))
    return tally


def _has_strays(mask: Pixels, scheme: MaskScheme) -> bool:
    if scheme.thresholded:
        return False
    unclassed = replace(mask, values=mask.values[classify_values(mask, scheme) == IGNORED])
    return bool((classify_values(unclassed, replace(scheme, values=scheme.ignored)) == IGNORED).any())


def _decide(root: str, census: _Census, names: MaskNames, ignore_index: int | None) -> tuple[MaskScheme, list[str]]:
    kind, tally = census.merged()
    if kind == "grey" and _is_blurred_binary(tally, census.lossy is not None):
        if ignore_index is not None:
            raise InputError(f"The masks of {root} have two classes, so {option('ignore_index')} would leave only one.")
        scheme = MaskScheme("grey", (), (0, 255), thresholded=True)
        note = "The masks are black and white with noise or soft edges, so values from 128 up are the second class."
        return replace(scheme, names=names.name(scheme)), [note]
    if census.lossy:
        raise InputError(
            f"{census.lossy} is a JPEG, which blurs a mask's values, and the masks are not plain bright on dark. "
            "Export them as PNG."
        )
    palette = tuple(census.palette.get(i, i * GREY) for i in range(256)) if kind == "palette" else ()
    scheme = MaskScheme("palette" if palette else "colour" if kind == "colour" else "grey", (), (), palette=palette)
    named = set(names.stated(scheme, list(tally.pixels)))
    values = _without_strays(tally, named, kind)
    notes, ignored = [], set()
    if kind != "colour" and 255 in tally.pixels and ignore_index != 255:
        if 255 not in named and _are_indices([value for value in values if value != 255], kind):
            ignored.add(255)
            notes.append("In the masks, 255 marks pixels to ignore.")
        elif 255 in values:
            notes.append(f"In the masks, 255 is a class. {option('ignore_index', 255)} ignores it instead.")
    if ignore_index is not None:
        if not 0 <= ignore_index <= (65535 if kind == "grey" else 255):
            raise InputError(
                f"{option('ignore_index', ignore_index)} is not a value that the masks of {root} can hold."
            )
        ignored.add(value := ignore_index * (GREY if kind == "colour" else 1))
        notes.append(f"{'Ignoring' if value in tally.pixels else 'No mask has'} the value {scheme.spell(value)}.")
    kept = tuple(value for value in values if value not in ignored)
    if len(kept) > MOST_CLASSES:
        raise InputError(
            f"The masks of {root} hold {len(kept):,} values, over the limit of {MOST_CLASSES} classes. "
            "Each class needs one value, the same for all of its objects."
        )
    if len(kept) < 2:
        found = some(map(scheme.spell, kept)) or "none"
        raise InputError(f"The masks of {root} need two or more classes. The values that are not ignored: {found}.")
    if strays := sorted(tally.pixels.keys() - {*values, *ignored}):
        share = sum(tally.pixels[value] for value in strays) / tally.pixels.total()
        notes.append(f"Ignoring stray mask values, {share:.2%} of the pixels: {some(map(scheme.spell, strays))}.")
    scheme = replace(scheme, values=kept, ignored=tuple(sorted(ignored)))
    return replace(scheme, names=names.name(scheme)), notes


def _is_blurred_binary(tally: _Tally, lossy: bool) -> bool:
    nearly_white = sum(224 <= value < 255 for value in tally.pixels)
    if not 127 < max(tally.pixels) < 256 or not (lossy or (nearly_white >= 4 and len(tally.pixels) > 16)):
        return False
    # A third class would be a solid grey, where noise and edges are not.
    grey = sum(number for value, number in tally.solid.items() if 48 <= value < 208)
    return grey <= 0.05 * sum(number for value, number in tally.solid.items() if value >= 208)


def _without_strays(tally: _Tally, named: set[int], kind: str) -> list[int]:
    """A stray value is rare, and lies in specks or thin lines. Indices that count up from 0 or 1 are never strays."""
    counted = 1
    while kind != "colour" and counted in tally.pixels:
        counted += 1
    if not any(tally.solid[value] for value in range(1, counted)) and any(tally.solid[v] for v in tally.pixels if v):
        counted = 1  # Specks of 1 beside solid classes of 128 and 255 do not make the masks indices.
    total = tally.pixels.total()
    commonest = {value for value, _ in tally.pixels.most_common(2)}
    return sorted(
        value
        for value, number in tally.pixels.items()
        if value in named
        or value in commonest
        or (value < counted and (value == 0 or counted <= 32 or tally.solid[value]))
        or number >= 0.05 * total
        or tally.solid[value] >= max(4, 0.1 * number)
    )


def _are_indices(values: list[int], kind: str) -> bool:
    """As opposed to greys that were spread out to be seen."""
    return len(values) > 1 and max(values) < 255 and (kind == "palette" or int(np.diff(values).min()) < 8)
