"""The featurizer for tables."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from myna.config import Config
from myna.data.columns import objects
from myna.data.dataset import Dataset, Remark
from myna.data.duplicates import mark_duplicate_rows
from myna.data.leaks import giveaways
from myna.data.tables.table import Table, is_id
from myna.errors import InputError
from myna.features.base import Featurizer, VectorFeatures, unit_length
from myna.features.schema import CategoryColumn, Column, DateColumn, infer_columns, words_in
from myna.features.support import Support
from myna.features.tabular_encoder import TabularEncoder
from myna.messages import option
from myna.state import saved_as
from myna.text import count, some

_BIRTH = re.compile(r"birth|born|(?<![a-z])dob(?![a-z])", re.IGNORECASE)  # Such a date is not when the row arose.
_STAMPS = (19000101, 21991231), (190001, 219912), (5e8, 5e9), (5e11, 5e12)  # 20240131, 202401, and Unix times.
_WHEN = {"date", "time", "timestamp", "datetime", "ts", "day", "month", "at"}
_PERIODS = {"year", "week", "day", "time", "t", "step", "period"}
_PART = 50_000  # Rows.


@saved_as("table")
@dataclass(frozen=True, eq=False)
class TableFeaturizer(Featurizer):
    unit = "row"
    columns: tuple[Column, ...]
    encoder: TabularEncoder
    id_column: str | None = None
    notes: tuple[str, ...] = ()
    support: Support | None = None  # Run format 2 did not save it.
    time_column: str | None = None
    non_ids: tuple[str, ...] = ()  # Columns such as the target, whatever they are called.

    @classmethod
    def fit(cls, dataset: Dataset, config: Config) -> Self:
        rows = dataset.rows
        columns, ids, notes = infer_columns(first := rows.files[0], rows.reserved, config)
        _check_columns(rows.files, columns)
        columns = [column.fitted(rows) if isinstance(column, CategoryColumn) else column for column in columns]
        encoder = TabularEncoder.fit(columns, cells := _read(dataset, columns)[0])
        if not encoder(cells[:1]).size:
            raise InputError(f"No value of a feature occurs twice in the training rows of {dataset.source}.")
        id_column = max(ids, key=lambda name: first.column(first.names.index(name)).n_unique(), default=None)
        time = _time_column(first, columns, cells, config.time)
        non_ids = (*config.feature_names, *(first.names[place] for place in rows.reserved))
        return cls(tuple(columns), encoder, id_column, tuple(notes), Support.fit(columns, cells, time), time, non_ids)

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
            others = (name for name in table.names if is_id(name) and name not in self.non_ids)
            name = table.find(self.id_column) if self.id_column else next(others, None)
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
        """A constant beside a row's vector keeps how far out it lies. Time is left out: new rows are always later."""
        support = self.featurizer.support
        vectors = self.featurizer.encoder(
            np.where(support.is_time, support.stand_ins[0], self.cells) if support else self.cells
        )
        return unit_length(np.c_[vectors, np.full(len(self), self.cells.shape[1] ** 0.5, np.float32)])

    def mark_duplicates(self, dataset: Dataset) -> Dataset:
        return mark_duplicate_rows(dataset, self.hashes, self.cells)

    def needs_draws(self) -> np.ndarray:
        if not (support := self.featurizer.support):
            return super().needs_draws()
        return ~np.concatenate([support.covers(part) for part in np.array_split(self.cells, len(self) // _PART + 1)])

    def reasons(self) -> np.ndarray:
        reasons = super().reasons()
        if support := self.featurizer.support:
            rows = self.needs_draws()
            reasons[rows] = support.reasons(self.cells[rows], self.featurizer.column_names)
        return reasons

    def draws(self, predictor: Callable[[Self], np.ndarray]) -> np.ndarray:
        assert self.featurizer.support
        return self.featurizer.support.draws(
            self.cells, lambda cells: predictor(replace(self, cells=cells, hashes=np.zeros(len(cells), np.uint64)))
        )

    def times(self) -> np.ndarray | None:
        name = self.featurizer.time_column
        return None if name is None else self.cells[:, self.featurizer.column_names.index(name)]

    def refitted(self, rows: np.ndarray) -> Self:
        encoder = TabularEncoder.fit(self.featurizer.columns, self.cells[rows])
        support = Support.fit(self.featurizer.columns, self.cells[rows], self.featurizer.time_column)
        return replace(self, featurizer=replace(self.featurizer, encoder=encoder, support=support))

    def giveaways(self, answers: np.ndarray, groups: np.ndarray) -> list[str]:
        names = (self.featurizer.column_names[place] for place in giveaways(self.cells, answers, groups))
        return [name for name in names if name != self.featurizer.time_column]  # The forecast deals with that one.


def _time_column(table: Table, columns: Sequence[Column], cells: np.ndarray, wanted: str | None) -> str | None:
    """The one that the user names; or the first that tells the time, and rather one by which the rows are sorted."""
    if wanted:
        name = table.names[table.place(wanted)]
        if not any(column.name == name and not isinstance(column, CategoryColumn) for column in columns):
            raise InputError(f"{option('time')} must name a feature that holds dates or numbers, and '{name}' is none.")
        return name
    found = {}
    for column, values in zip(columns, cells.T, strict=True):
        known = values[~np.isnan(values)]
        if isinstance(column, CategoryColumn) or len(known) < max(2, 0.9 * len(values)) or _BIRTH.search(column.name):
            continue
        is_sorted, words = min((np.diff(known) < 0).mean(), (np.diff(known) > 0).mean()) < 0.02, words_in(column.name)
        is_stamp = any(low <= known.min() and known.max() <= high for low, high in _STAMPS) and _WHEN & set(words)
        if isinstance(column, DateColumn) or is_stamp or (is_sorted and len(words) == 1 and words[0] in _PERIODS):
            found[column.name] = is_sorted
    return max(found, key=found.__getitem__, default=None)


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
