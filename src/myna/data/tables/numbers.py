"""Columns of numbers, as people and spreadsheets in any country write them."""

import re
import unicodedata
from contextlib import suppress
from typing import ClassVar

import numpy as np
import polars as pl

from myna.data.tables.readings import Readings
from myna.data.tables.table import Table, factorise
from myna.errors import InputError

_SIGNS = str.maketrans("−–’", "--'")
_UNIT = re.compile(r" ?(%|(?:US|R|A|C)?\$|[€£¥₹₩₽₺฿]|USD|EUR|GBP|CHF) ?")
_THOUSANDS = r"^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
_STYLES = {
    mark: re.compile(
        rf"[-+]?(\d*|[1-9]\d{{0,2}}([{other} ']\d{{3}})+|[1-9]\d?({other}\d\d)+{other}\d{{3}})"
        rf"({own}\d*)?([eE][-+]?\d+)?"
    )
    for mark, own, other in ((".", r"\.", ","), (",", ",", r"\."))
}
_TYPED = "typed"  # The convention of a column that held numbers and no text, as in Parquet, and so had no decimal mark.


class NumberReadings(Readings):
    conventions: ClassVar = {".": "a decimal point", ",": "a decimal comma"}

    def _read(self) -> None:
        self._decorated = np.empty(0, int)  # The rows that hold more than digits and one mark.
        if (column := self.table.column(self.place)).dtype.is_numeric():
            self.values[:] = column.cast(pl.Float64).to_numpy()
            return
        cells = self.table.cells(self.place)
        bare = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        values, thousands = bare.to_numpy(), cells.str.contains(_THOUSANDS).to_numpy()
        grouped = np.round(1000 * np.where(thousands, values, np.nan))
        for row, other in zip(self.values, ",.", strict=True):
            row[:] = np.where(cells.str.contains(other, literal=True).to_numpy(), grouped, values)
        self._decorated = np.flatnonzero(bare.is_null().to_numpy())
        self._read_distinct(self._decorated, _readings)

    def _ambiguity(self, row: int) -> str:
        low, high = sorted(self.values[:, row], key=abs)
        return (
            f"may be {low:g} or {high:g}. "
            "Save the column without thousands marks, and with another number of decimals than three."
        )

    def infer(self) -> str | None:
        """Without proof `1.234` is a fraction, except where semicolons hint at a decimal comma."""
        if self.table.column(self.place).dtype.is_numeric():
            return _TYPED
        if self.proven() or self.table.delimiter == ";":
            return super().infer()
        has_commas = len(self.ambiguous) and self.table.cells(self.place)[self.ambiguous].str.contains(",").any()
        return None if has_commas else "."

    def under(self, convention: str | None) -> np.ndarray:
        if convention == _TYPED:  # A file is written in one convention. In memory, each row stands for itself.
            convention = self.infer() if self.table.delimiter else "."
        return super().under(convention)

    def unit(self, usual: str | None = None) -> str:
        """The currency or % that the cells carry. They must agree with each other, and with the `usual` one."""
        counts = np.nan_to_num(np.fmax(*np.abs(self.values))) > 0  # Zero is the same in any unit.
        if usual == "%" and self.table.sheet:
            self._refuse_fractions(np.flatnonzero(counts & (np.abs(self.values[0]) <= 1)))
        if not len(rows := self._decorated[counts[self._decorated]]):
            return ""
        distinct, places = factorise(self.table.cells(self.place)[rows])
        units = {found[1] if (found := _UNIT.search(cell)) else "": i for i, cell in enumerate(distinct)}
        examples = {unit: rows[np.argmax(places == i)] for unit, i in units.items()}
        counts[rows] = False
        examples |= {"": counts.argmax()} if counts.any() else {}
        if len(examples.keys() - {""}) > 1 or {"%", ""} <= examples.keys():
            *_, one, other = examples.values()
            raise InputError(f"{self.quote(other)} mixes units with '{self.cell(one)}'. Use one throughout.")
        unit = max(examples)
        if unit and usual not in (None, unit) and (usual or unit == "%"):
            raise InputError(f"{self.quote(examples[unit])} has the unit {unit}, and training had {usual or 'none'}.")
        return unit

    def _refuse_fractions(self, rows: np.ndarray) -> None:
        if len(bare := np.setdiff1d(rows, self._decorated)):
            raise InputError(
                f"{self.quote(bare[0])} may be a fraction, since a workbook stores 12% as 0.12, and training read 12% "
                "as 12. Save the sheet as CSV, which keeps the % sign."
            )


def has_codes(table: Table, place: int) -> bool:
    """Whether digits are names: in a data frame's categorical, or with leading zeros as in 007 and no fractions."""
    column = table.column(place)
    if column.dtype != pl.String:
        return column.dtype == pl.Categorical
    return bool(column.str.contains(r"^0\d+$").any() and not column.str.contains("[.,]").any())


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
