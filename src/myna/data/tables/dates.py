"""Columns of dates, as days since 1970."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import ClassVar

import numpy as np

from myna.data.tables.readings import Readings

# Not from `calendar`, whose names follow the locale.
_MONTHS = "january february march april may june july august september october november december"
_MONTH = {name[:length]: str(i) for i, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, None)}
_YEAR_AND_MONTH = re.compile(r"(19|20)\d\d-\d\d")
_DATE = re.compile(
    r"(?P<a>\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<mark>[-/. ]) ?(?P<b>\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?"
    r"(?:[-/.,] ?| )(?P<c>\d{1,4})"
    r"(?:,?[ t](?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?)"
    r" ?(?P<half>[ap]m)? ?(?P<zone>z|utc|[-+][\d:]{2,5})?)?"
)
_MILLISECONDS = re.compile(r"-?\d{12,13}")  # Since 1970, as pandas and JavaScript write a date in JSON.
MILLISECONDS_A_DAY = 86_400_000


class DateReadings(Readings):
    conventions: ClassVar = {"day": "the day first", "month": "the month first"}

    def _read(self) -> None:
        self._read_distinct(np.arange(len(self.table)), _readings)

    def _ambiguity(self, row: int) -> str:
        return "may have the day or the month first. Write dates as 2024-12-31."


def _readings(cell: str) -> dict[str, float]:
    """The cell's value under each order of day and month that it allows."""
    if _MILLISECONDS.fullmatch(cell):
        return dict.fromkeys(("day", "month"), int(cell) / MILLISECONDS_A_DAY)
    cell += "-01" * bool(_YEAR_AND_MONTH.fullmatch(cell))
    if not (match := _DATE.fullmatch(cell.lower().replace("\u202f", " "))):
        return {}
    a, mark, b, c = match.group("a", "mark", "b", "c")
    if a in _MONTH:
        orders = {"clear": (c, _MONTH[a], b)}
    elif len(a) == 4:
        orders = {"clear": (a, _MONTH.get(b, b), c)}
    elif b in _MONTH:
        orders = {"clear": (c, _MONTH[b], a)}
    elif mark == ".":  # Always day first. 1.2.10 is a version.
        orders = {"clear": (c, b, a)} if len(c) == 4 or len(a + b) == 4 else {}
    else:
        orders = {"day": (c, b, a), "month": (c, a, b)} if mark != " " else {}
    hour = int(match["hour"] or 0)
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"] == "pm")
    zone = match["zone"] if match["zone"] not in (None, "z", "utc") else "Z"
    found = {}
    for order, (year, month, day) in orders.items():
        if len(year) == 2:
            year = ("19" if year >= "69" else "20") + year
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{hour:02}{match['rest'] or ''}{zone}")
            found[order] = (moment - datetime(1970, 1, 1, tzinfo=UTC)).total_seconds() / 86_400
    return dict.fromkeys(("day", "month"), found["clear"]) if "clear" in found else found
