"""Users' names and the model's numbers, as text of bounded length."""

import math
from pathlib import PurePosixPath, PureWindowsPath


def short(name: object, limit: int = 60) -> str:
    """Both ends stay, since long names often differ only at one of them."""
    text = str(name)
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[1 - limit // 2 :]}"


def file_name(name: str) -> str:
    """A user's table may give absolute paths, which must not travel with the page."""
    if PurePosixPath(name).is_absolute() or PureWindowsPath(name).is_absolute():
        name = PureWindowsPath(name).name
    return short(name)


def percent(share: float) -> str:
    """Never rounds to all or nothing."""
    return ">99.9%" if 0.999 < share < 1 else "<0.1%" if 0 < share < 0.001 else f"{share:.1%}".replace(".0%", "%")


def number(value: float, digits: int = 3) -> str:
    return f"{value:,.0f}" if math.isfinite(value) and 10**digits <= abs(value) < 1e12 else f"{value:.{digits}g}"


def answer(label: str | float) -> str:
    """A class, or the number that takes its place in regression."""
    return short(label) if isinstance(label, str) else number(label, 5)
