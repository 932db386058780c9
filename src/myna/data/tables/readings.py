"""A column that two conventions may read differently: `1.101` by its decimal mark, `01/02/2024` by its order."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import ClassVar

import numpy as np

from myna.data.tables.table import Table, factorise
from myna.errors import InputError

_MISSING = {"", "na", "n/a", "n.a.", "<na>", "null", "none", "nan", "nat", "?", ".", "-", "--", "–", "—", "\\n"}
_MISSING |= {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!", "(null)"}
_MISSING |= {"inf", "+inf", "-inf", "infinity", "-infinity"}
_PROVING_ROWS = 1000


def is_missing(cell: str) -> bool:
    """Whether a cell among numbers or dates stands for no value."""
    return cell.casefold() in _MISSING


class Readings(ABC):
    conventions: ClassVar[dict[str, str]]  # Both, with words for each.

    def __init__(self, table: Table, place: int) -> None:
        self.table, self.place = table, place
        self.values = np.full((2, len(table)), np.nan)  # Under each convention. NaN where it cannot read the cell.
        self.words = np.empty(0, int)  # The rows that hold neither a value nor a missing one.
        self._read()
        self.values[np.isinf(self.values)] = np.nan

    @abstractmethod
    def _read(self) -> None: ...

    @abstractmethod
    def _ambiguity(self, row: int) -> str:
        """What a cell may mean, and how to settle it."""

    def _read_distinct(self, rows: np.ndarray, read: Callable[[str], dict[str, float]]) -> None:
        if len(rows):
            distinct, places = factorise(self.table.cells(self.place)[rows])
            found = list(map(read, distinct))
            values = np.array([[f.get(way, np.nan) for f in found] for way in self.conventions])
            self.values[:, rows] = values[:, places]
            is_word = [not f and not is_missing(cell) for cell, f in zip(distinct, found, strict=True)]
            self.words = rows[np.array(is_word)[places]]

    @cached_property
    def filled(self) -> int:
        return int(np.isfinite(self.values).any(0).sum())

    @property
    def fits(self) -> bool:
        """Whether words are rare enough to be slips."""
        return not len(self.words) or (self.filled >= 4 and len(self.words) <= max(1, self.filled // 20))

    @cached_property
    def ambiguous(self) -> np.ndarray:
        return np.flatnonzero(np.abs(self.values[0] - self.values[1]) > 0)

    def _proven_here(self) -> set[str]:
        read = np.isfinite(self.values)
        return {way for way, alone in zip(self.conventions, read & ~read[::-1], strict=True) if alone.any()}

    def proven(self) -> set[str]:
        """The conventions that some cell allows alone: in this column or, failing that, in its table."""
        if (here := self._proven_here()) or self.table.column(self.place).dtype.is_numeric():
            return here
        if type(self) not in self.table.memo:
            head = self.table[:_PROVING_ROWS]
            columns = (type(self)(head, place) for place in range(len(head.names)))
            self.table.memo[type(self)] = {way for c in columns if c.filled > len(c.words) for way in c._proven_here()}
        return self.table.memo[type(self)]

    def _shown(self) -> str | None:
        return min(proven) if len(proven := self.proven()) == 1 else None

    def infer(self) -> str | None:
        """The column's convention, if the table shows it."""
        return self._shown()

    def under(self, convention: str | None) -> np.ndarray:
        """The values. `convention` decides the cells that have two. Without one, other cells must prove it."""
        if len(self.ambiguous):
            row, convention = int(self.ambiguous[0]), convention or self._shown()
            if convention is None:
                raise InputError(f"{self.quote(row)} {self._ambiguity(row)}")
            if (proven := self.proven()) and convention not in proven:
                now, then = self.conventions[min(proven)], self.conventions[convention]
                raise InputError(
                    f"{self.quote(row)} has two readings: the training data has {then}, and other cells here have "
                    f"{now}. Write this table as the training data was written."
                )
        chosen, other = self.values[::-1] if convention == list(self.conventions)[1] else self.values
        return np.add(np.where(np.isnan(chosen), other, chosen), 0.0)  # This turns -0 into 0.

    def cell(self, row: int) -> str:
        return self.table.cells(self.place)[int(row)]

    def quote(self, row: int) -> str:
        return f"{self.table.where(row)}: '{self.cell(row)}' in '{self.table.names[self.place]}'"
