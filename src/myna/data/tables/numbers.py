"""Columns of numbers, as people and spreadsheets in any country write them."""

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from myna.data.tables.table import Table
from myna.errors import InputError

_GAP_WORDS = {"", "na", "n/a", "n.a.", "<na>", "null", "none", "nan", "nat", "?", ".", "-", "--", "–", "—", "\\n"}
_GAP_WORDS |= {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "inf", "+inf", "-inf", "infinity", "-infinity"}
_USUAL_GAPS = dict.fromkeys(_GAP_WORDS | {word.upper() for word in _GAP_WORDS}, "nan")
_SIGNS = str.maketrans("−–’", "--'")
_UNIT = re.compile(r" ?(%|(?:US|R|A|C)?\$|[€£¥₹₩₽₺฿]|USD|EUR|GBP|CHF) ?")
_PADDED = re.compile(r"\x000\d+\0")
_STYLES = {
    mark: re.compile(
        rf"[-+]?(\d*|[1-9]\d{{0,2}}([{other} ']\d{{3}})+|[1-9]\d?({other}\d\d)+{other}\d{{3}})"
        rf"({own}\d*)?([eE][-+]?\d+)?"
    )
    for mark, own, other in ((".", r"\.", ","), (",", ",", r"\."))
}


@dataclass(frozen=True)
class Parsed:
    values: np.ndarray  # NaN for gaps and words.
    words: list[int]  # The rows that hold neither a value nor a gap.
    problem: str = ""  # Why the values cannot be trusted. It matters only if the column is used as this kind.

    @property
    def filled(self) -> int:
        return int(np.isfinite(self.values).sum())

    @property
    def fits(self) -> bool:
        """Whether words are rare enough to be slips."""
        return not self.words or (self.filled >= 4 and len(self.words) <= max(1, self.filled // 20))

    def checked(self) -> np.ndarray:
        if self.problem:
            raise InputError(self.problem)
        return self.values


def is_gap(cell: str) -> bool:
    return cell.casefold() in _GAP_WORDS


def has_codes(cells: list[str]) -> bool:
    """Leading zeros, as in 007, mark names, unless the column has fractions."""
    text = "\0".join(["", *cells, ""])
    return "." not in text and "," not in text and bool(_PADDED.search(text))


def by_spelling(cells: list[str], known: dict[str, float], problem: str = "") -> Parsed:
    """A column from the values of its distinct cells. The other cells are gaps or words."""
    values = np.array([known.get(cell, math.nan) for cell in cells], np.float64)
    values[np.isinf(values)] = math.nan
    words = {cell for cell in set(cells).difference(known) if not is_gap(cell)}
    return Parsed(values, [row for row, cell in enumerate(cells) if cell in words] if words else [], problem)


def parse_numbers(table: Table, place: int, cells: list[str], small: bool = False) -> Parsed:
    """`small` says that no value has a thousands mark."""
    if (values := _plain(cells, small)) is not None:
        return Parsed(values, [])
    readings = {cell: found for cell in dict.fromkeys(cells) if (found := _readings(cell))}
    doubtful = [cell for cell, found in readings.items() if len(set(found.values())) > 1]
    marks = (_marks(readings.values()) or _marks_of_file(table)) if doubtful and not small else set()
    if not marks and table.delimiter != ";" and not any("," in cell for cell in doubtful):
        marks = {"."}
    known = {cell: min(found.values(), key=abs) for cell, found in readings.items()}
    problem = ""
    if len(marks) == 1:
        known |= {cell: readings[cell][min(marks)] for cell in doubtful}
    elif doubtful and not small:
        low, high = sorted(readings[doubtful[0]].values(), key=abs)
        problem = (
            f"{table.where(cells.index(doubtful[0]))}: '{doubtful[0]}' in '{table.columns[place]}' may be {low:g} or "
            f"{high:g}. Save the column without thousands marks, and with another number of decimals than three."
        )
    units = {unit[1] if (unit := _UNIT.search(cell)) else "": cell for cell, value in known.items() if value}
    if len(units.keys() - {""}) > 1 or ("%" in units and "" in units):
        *_, one, other = units.values()
        where = table.where(cells.index(other))
        problem = f"{where}: '{table.columns[place]}' mixes units, as in '{one}' and '{other}'. Use one throughout."
    return by_spelling(cells, known, problem)


def _plain(cells: list[str], small: bool) -> np.ndarray | None:
    """The quick way, for bare numbers with one kind of mark that is surely the decimal one."""
    text = "\0".join(cells)
    marks = [mark for mark in ".," if mark in text]
    if "_" in text or len(marks) > 1:
        return None
    bare = text.replace(",", ".").split("\0") if "," in text else cells
    values = _floats(bare)
    if values is None and (values := _floats(map(_USUAL_GAPS.get, bare, bare))) is None:
        return None
    if marks and not small and not any(len(_readings(cell)) == 1 for cell in cells if marks[0] in cell):
        return None
    values[np.isinf(values)] = math.nan
    return values


def _floats(cells: Iterable[str]) -> np.ndarray | None:
    try:
        return np.fromiter(map(float, cells), np.float64)
    except ValueError:
        return None


def _readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that it allows."""
    text = _UNIT.sub("", unicodedata.normalize("NFKC", cell).translate(_SIGNS), count=1).removeprefix("'")
    if text.startswith("(") and text.endswith(")"):  # An accountant's minus.
        text = "-" + text[1:-1]
    elif text.endswith("-") and not text.endswith((".-", ",-")):
        text = "-" + text[:-1]
    found = {}
    for mark, style in _STYLES.items():
        if style.fullmatch(text):
            with suppress(ValueError):  # No digit.
                found[mark] = float(re.sub(rf"[^-+\deE{mark}]", "", text).replace(",", "."))
    return found


def _marks(readings: Iterable[dict[str, float]]) -> set[str]:
    """The decimal marks that these cells prove."""
    return {mark for found in readings if len(found) == 1 for mark in found}


def _marks_of_file(table: Table) -> set[str]:
    marks: set[str] = set()
    for place in range(len(table.columns)):
        readings = [_readings(cell) for cell in set(table.cells(place, first_rows_only=True)) if not is_gap(cell)]
        if 2 * sum(map(bool, readings)) > len(readings):
            marks |= _marks(readings)
    return marks
