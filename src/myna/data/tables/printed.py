"""Tables as database clients print them: a rule below the header, bars or aligned columns, and a count of the rows."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from pathlib import Path

from myna.errors import InputError

_TOP_LINES = 20
_TAIL_BYTES = 500
_BAR = re.compile("[|│]")
_RULE = re.compile(r"(?=.*(---|-[+|]-|─))[-+|:,;\s\u2500-\u257f]+")
_ALIGNED_RULE = re.compile(r"-+( +-+)+\s*")
_FOOTER = re.compile(
    rb"([\r\n](\(\d+ (rows?|Zeilen?|lignes?|filas?|rows? affected)\)"  # psql, SQL Server
    rb"|\d+ rows? in set.*|(Completion time|Time): .*|```)\s*?)+\Z"  # MySQL, timings, Markdown
)


def without_footer(utf8: bytes) -> bytes:
    footer = _FOOTER.search(utf8, max(0, len(utf8) - _TAIL_BYTES))
    return utf8[: footer.start()] if footer else utf8


def as_delimited(path: Path, lines: Iterable[str]) -> Iterator[str]:
    """A printed table as tab-separated lines, and any other as it is. Rules become blank, so lines keep their place."""
    top = list(islice(lines := iter(lines), _TOP_LINES))
    rule = next((i for i in range(1, len(top)) if _underlines(top[i], top[i - 1])), None)
    if rule is None or any(_is_row(line) for line in top[: rule - 1]):  # Further down, dashes are missing values.
        return chain(top, lines)
    above, header, body = top[: rule - 1], top[rule - 1], chain(top[rule + 1 :], lines)
    if _BAR.search(header):
        return (_between_bars(line, header) for line in chain(above, [header, "\n"], body))
    if _ALIGNED_RULE.fullmatch(top[rule]):
        starts = [dashes.start() for dashes in re.finditer("-+", top[rule])]
        numbered = enumerate(chain([header, "\n"], body), rule)
        return chain(above, (_at_places(line, starts, path, number) for number, line in numbered))
    return chain(above, [header, "\n"], body)


def _underlines(line: str, above: str) -> bool:
    """A box's top border may follow a title or a query."""
    is_border = line.startswith(("+", "┌")) and not _BAR.search(above)
    return bool(_RULE.fullmatch(line) and re.search(r"\w", above)) and not is_border


def _is_row(line: str) -> bool:
    """Unlike a border, or the query that a client echoes."""
    return bool(re.search(r"\w\W*[,;|\t]", line)) and "select" not in line.casefold()


def _between_bars(line: str, header: str) -> str:
    if not line.strip() or (_RULE.fullmatch(line) and not _BAR.search(line)):
        return "\n"
    cells = _BAR.split(line)
    return _joined(cells[1:] if _BAR.match(header) and _BAR.match(line) else cells)


def _at_places(line: str, starts: list[int], path: Path, number: int) -> str:
    if any(line[start - 1 : start].strip() for start in starts[1:]):
        raise InputError(f"{path}, line {number}: the cells do not line up with the header. Export the table as CSV.")
    return _joined([line[start:end] for start, end in pairwise([*starts, len(line)])] if line.strip() else [])


def _joined(cells: list[str]) -> str:
    quoted = ['"' + cell.strip().replace('"', '""') + '"' for cell in cells]
    return "\t".join(quoted) + "\n"
