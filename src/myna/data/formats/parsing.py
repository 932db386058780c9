"""What the readers of JSON and XML share: loading a file, checking its values, and saying where it is broken."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self, TypeVar
from xml.etree import ElementTree

import numpy as np

from myna.data.annotations.shapes import Corners
from myna.data.files import clean_name
from myna.errors import InputError

Item = TypeVar("Item")

_MALFORMED = (TypeError, ValueError, AttributeError, OverflowError, IndexError)
_FARTHEST = 1e9  # No coordinate is this large, and NaN is not below it.


def raw_text(path: Path, limit: int = -1) -> bytes:
    """For a quick look at what a file is. Without its NUL bytes, UTF-16 shows its ASCII words too."""
    with path.open("rb") as file:
        return file.read(limit).replace(b"\0", b"")


def read_json(path: Path) -> Any:
    return parse_json(path.read_bytes(), str(path))


def parse_json(text: str | bytes, where: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where} is not valid JSON: {error}.") from None


class _NoEntities(ElementTree.TreeBuilder):
    def doctype(self, name: str, pubid: str | None, system: str | None) -> None:
        raise ElementTree.ParseError("it has a DOCTYPE, which Myna does not expand")


def read_xml(path: Path) -> ElementTree.Element:
    try:
        return ElementTree.parse(path, ElementTree.XMLParser(target=_NoEntities())).getroot()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path} is not valid XML: {error}.") from None


class Place:
    """Follows a reader through a file, and turns a missing or malformed value into an InputError that says where."""

    def __init__(self, path: Path, layout: str) -> None:
        self._path, self._layout, self._steps = path, layout, list[str]()

    def each(self, name: str, items: Iterable[Item]) -> Iterator[Item]:
        for i, item in enumerate(items):
            self._steps.append(f"{name}[{i}]")
            yield item
            self._steps.pop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        where = f"{self._path}: {'.'.join(self._steps)}" if self._steps else str(self._path)
        if isinstance(error, KeyError):
            raise InputError(f"{where} has no {error}.") from None
        if isinstance(error, _MALFORMED) and not isinstance(error, InputError):
            raise InputError(f"{where} is not valid {self._layout}: {error}.") from None


def numbers(values: Any) -> np.ndarray:
    found = np.array(values, np.float64).ravel()
    if not (np.abs(found) < _FARTHEST).all():
        raise ValueError("a coordinate is not a usable number")
    return found


def corners(box: Any) -> Corners:
    if len(box) != 4:
        raise ValueError("bbox must be [x, y, width, height]")
    x, y, width, height = numbers(box).tolist()
    return x, y, x + width, y + height


def class_of(value: object) -> str:
    if not isinstance(value, str | int | float) or not (name := clean_name(str(value))):
        raise ValueError("the name of its class is empty, or no text")
    return name
