"""Text as R writes it: all words are in quotes, so a bare NA is a missing value, and "NA" is Namibia."""

import re
from collections.abc import Iterable, Iterator

_CONSTANTS = {"NA", "NaN", "Inf", "TRUE", "FALSE"}


def is_from_r(head: list[str], delimiter: str) -> bool:
    """Whether the first lines, from the header on, have all names and all words in quotes."""
    names, _, rows = re.sub(_quoted(delimiter), "", "".join(head)).partition("\n")
    words = set(re.findall(r"\b[^\W\d]\w*", rows))
    return head[0].startswith('"') and not names.strip(delimiter) and words <= _CONSTANTS


def as_plain_csv(lines: Iterable[str], delimiter: str) -> Iterator[str]:
    mark = re.escape(delimiter)
    cell = re.compile(rf"{_quoted(delimiter)}|(?<![^{mark}])NA(?={mark}|$)")

    def respell(found: re.Match[str]) -> str:
        return '""' if found[0] == "NA" else found[0][:-1].replace('\\"', '""') + '"'

    return (cell.sub(respell, line) if "NA" in line or "\\" in line else line for line in lines)


def _quoted(delimiter: str) -> str:
    """write.table puts a backslash before a quote inside a text, and write.csv doubles the quote."""
    return r'"(?:\\"(?!\n)|[^"])*+"' if delimiter == " " else r'"[^"]*"'
