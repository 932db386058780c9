"""The featurizer for tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from myna.config import Config
from myna.data.columns import objects
from myna.data.dataset import Dataset, Remark
from myna.data.duplicates import mark_duplicate_rows
from myna.data.tables.table import Table, is_id
from myna.errors import InputError
from myna.features.base import Featurizer, VectorFeatures, unit_length
from myna.features.schema import UNKNOWN, CategoryColumn, Column, infer_columns
from myna.features.tabular_encoder import TabularEncoder
from myna.state import saved_as
from myna.text import count, some


@saved_as("table")
@dataclass(frozen=True, eq=False)
class TableFeaturizer(Featurizer):
    unit = "row"
    columns: tuple[Column, ...]
    encoder: TabularEncoder
    id_column: str | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def fit(cls, dataset: Dataset, config: Config) -> Self:
        rows = dataset.rows
        columns, notes = infer_columns(first := rows.files[0], rows.reserved)
        _check_columns(rows.files, columns)
        columns = [column.fitted(rows) if isinstance(column, CategoryColumn) else column for column in columns]
        encoder = TabularEncoder.fit(columns, cells := _read(dataset, columns)[0])
        if not encoder(cells[:1]).size:
            raise InputError(f"No value of a feature occurs twice in the training rows of {dataset.source}.")
        ids = [p for p, name in enumerate(first.names) if is_id(name) and name != dataset.label_format.column]
        best = max(ids, key=lambda place: first.column(place).n_unique(), default=None)
        return cls(tuple(columns), encoder, None if best is None else first.names[best], tuple(notes))

    def transform(self, dataset: Dataset, device: str, use_cache: bool) -> tuple[Dataset, "TableFeatures"]:
        _check_columns([table for table, _ in dataset.rows.parts], self.columns)
        cells, hashes, repairs = _read(dataset, self.columns)
        return replace(dataset, repairs=(*dataset.repairs, *repairs)), TableFeatures(self, hashes, cells)

    def remarks(self, device: str) -> Iterator[str]:
        return iter(self.notes)

    @property
    def column_names(self) -> list[str]:
        return [column.name for column in self.columns]

    def identifiers(self, dataset: Dataset) -> dict[str, np.ndarray]:
        names, values = [], list[Any]()
        for table, rows in dataset.rows.parts:
            name = (self.id_column and table.find(self.id_column)) or next(filter(is_id, table.names), None)
            names += [name] if name else []
            values += table.column(table.names.index(name))[rows].to_list() if name else [None] * len(rows)
        return {names[0]: objects(None if v == "" or v != v else v for v in values)} if names else {}


@dataclass(frozen=True, eq=False)
class TableFeatures(VectorFeatures):
    tabular = True
    featurizer: TableFeaturizer
    cells: np.ndarray  # Rows × columns of float64: a number, a date in days, or a category's code. NaN is missing.

    def vectors(self) -> np.ndarray:
        return self.featurizer.encoder(self.cells)

    def embeddings(self) -> np.ndarray:
        """A constant beside a row's vector keeps how far out it lies."""
        return unit_length(np.c_[self.vectors(), np.full(len(self), self.cells.shape[1] ** 0.5, np.float32)])

    def mark_duplicates(self, dataset: Dataset) -> Dataset:
        return mark_duplicate_rows(dataset, self.hashes, self.cells)

    def remarks(self) -> Iterator[str]:
        columns = zip(self.featurizer.columns, (self.cells == UNKNOWN).sum(0).tolist(), strict=True)
        if found := [
            f"'{c.name}' in {count(rows, 'row')}" for c, rows in columns if rows and isinstance(c, CategoryColumn)
        ]:
            yield f"Values that were rare or absent in training count as missing: {some(found)}."


def _check_columns(tables: Sequence[Table], columns: Sequence[Column]) -> None:
    for table in tables:
        if missing := [f"'{column.name}'" for column in columns if not table.find(column.name)]:
            raise InputError(
                f"{table.source} lacks {count(len(missing), 'column')} of the training data: {some(missing, 20)}. "
                f"Its columns are: {some(table.names, 20)}."
            )


def _read(dataset: Dataset, columns: Sequence[Column]) -> tuple[np.ndarray, np.ndarray, list[Remark]]:
    """The rows' cells, their hashes, and the repairs that they took."""
    cells, hashes = np.empty((len(columns), len(dataset))), np.zeros(len(dataset), np.uint64)
    start, repairs = 0, []
    for table, rows in dataset.rows.parts:
        span, start = slice(start, start + len(rows)), start + len(rows)
        for values, column in zip(cells, columns, strict=True):
            read = column.read(table, table.place(column.name, exact_first=True))
            values[span], hashes[span] = read.values[rows], _mix(hashes[span], read.identity[rows])
            reason = f"a word in '{column.name}' is read as missing"
            repairs += [Remark(str(name), reason) for name in dataset.ids[span][np.isin(rows, read.words)]]
    return np.ascontiguousarray(cells.T), hashes, repairs


def _mix(state: np.ndarray, column: np.ndarray) -> np.ndarray:
    """SplitMix64's mixer, which gives the same hash on every machine."""
    state = state ^ np.where(np.isnan(column), np.inf, column).view(np.uint64)  # NaN has many bit patterns.
    state += np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        state = (state ^ state >> np.uint64(shift)) * np.uint64(factor)
    return state
