"""Text as R writes it: all words are in quotes, so a bare NA is a missing value, and "NA" is Namibia."""

import re
from collections.abc import Iterable, Iterator

_TEXT = r'"(?:[^"\\]|\\"(?!{0}|$)|\\)*+"'  # write.table puts a backslash before a quote inside a text.
_CONSTANTS = {"NA", "NaN", "Inf", "TRUE", "FALSE"}


def is_from_r(head: list[str], delimiter: str) -> bool:
    """Whether the first lines, from the header on, have all names and all words in quotes."""
    text = re.compile(_TEXT.format(re.escape(delimiter)), re.MULTILINE)
    names, _, rows = text.sub("", "".join(head)).partition("\n")
    words = set(re.findall(r"\b[^\W\d]\w*", rows))
    return head[0].startswith('"') and not names.strip(delimiter) and words <= _CONSTANTS


def as_plain_csv(lines: Iterable[str], delimiter: str) -> Iterator[str]:
    mark = re.escape(delimiter)
    cell = re.compile(rf"{_TEXT.format(mark)}|(?<![^{mark}])NA(?={mark}|$)")

    def respell(found: re.Match[str]) -> str:
        return '""' if found[0] == "NA" else found[0][:-1].replace('\\"', '""') + '"'

    return (cell.sub(respell, line) if "NA" in line or "\\" in line else line for line in lines)
