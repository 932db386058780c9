"""Users' names and the model's numbers as text, for the terminal and the report alike."""

import math
import unicodedata
from collections.abc import Iterable

_REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey rather than show."""
    if text.isprintable():
        return text
    return "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") or unicodedata.bidirectional(c) in _REORDERING else c
        for c in text
    )


def plural(noun: str) -> str:
    return noun + ("es" if noun.endswith(("s", "x")) else "s")


def count(number: int, noun: str) -> str:
    """`1 photo`, `1,200 photos`, `2 classes`."""
    return f"{number:,} {noun if number == 1 else plural(noun)}"


def some(names: Iterable[object], limit: int = 5) -> str:
    """The first few names, and how many more there are."""
    names = list(names)
    return ", ".join(map(str, names[:limit])) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def short(name: object, limit: int = 60) -> str:
    """Both ends stay, since long names often differ only at one of them."""
    text = str(name)
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[1 - limit // 2 :]}"


def percent(share: float) -> str:
    """Never rounds to all or nothing."""
    return ">99.9%" if 0.999 < share < 1 else "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def number(value: float, digits: int = 4) -> str:
    return f"{value:,.0f}" if math.isfinite(value) and 10**digits <= abs(value) < 1e15 else f"{value:.{digits}g}"


def answer(label: str | float) -> str:
    """A class, or the number that takes its place in regression."""
    return short(label) if isinstance(label, str) else number(label, 5)
