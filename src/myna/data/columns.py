"""The base of whatever holds one value for each example in each of several arrays."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Columns:
    """Fields that are arrays, or `Columns` themselves, have a row for each example. The others describe them all."""

    def _columns(self) -> dict[str, Any]:
        values = ((field.name, getattr(self, field.name)) for field in fields(self))
        return {name: value for name, value in values if isinstance(value, np.ndarray | Columns)}

    def __len__(self) -> int:
        return len(next(iter(self._columns().values())))

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return replace(self, **{name: column[rows] for name, column in self._columns().items()})

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        joined = {}
        for name, first in parts[0]._columns().items():
            join = type(first).concat if isinstance(first, Columns) else np.concatenate
            joined[name] = join([getattr(part, name) for part in parts])
        return replace(parts[0], **joined)


def objects(items: Iterable[Any]) -> np.ndarray:
    """A column of Python objects, even where they are sequences themselves."""
    return np.fromiter(items, object)
