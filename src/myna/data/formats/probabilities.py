"""The reader for another model's predictions: a label and one probability for each class."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from myna.data.columns import objects
from myna.data.dataset import Dataset, all_training
from myna.data.in_memory import as_table, is_path
from myna.data.tables.files import is_table, only_table, read_tables
from myna.data.tables.header import column_key
from myna.data.tables.in_memory import table_of
from myna.data.tables.numbers import NumberReadings
from myna.data.tables.probability_columns import LEAST_SLACK, MOST_SLACK, Prediction, find_prediction, probabilities_in
from myna.data.tables.probability_names import match_classes
from myna.data.tables.table import Rows, Table
from myna.data.tables.targets import class_names
from myna.data.targets import Labels
from myna.errors import InputError
from myna.messages import option
from myna.text import some


@dataclass(frozen=True, eq=False)
class PredictedLabels(Labels):
    predicted_classes: tuple[str, ...]
    probabilities: np.ndarray


def read_probabilities(data: Any, target: str | None = None) -> Dataset | None:
    """A data set with `PredictedLabels`, or None if the data is no table of that kind. `target` has the true labels."""
    if is_path(data):
        tables = read_tables(path, ["label"]) if is_table(path := Path(data)) and path.is_file() else []
    else:
        tables = [] if (given := as_table(data)) is None else [table_of(given)]
    found = {table: prediction for table in tables if len(table) and (prediction := find_prediction(table, target))}
    if not found:
        return None
    table = only_table(data, list(found))
    truth, classes, _ = prediction = found[table]
    cells = class_names([(table, truth)])
    if len(set(classes.values())) < len(classes):
        twice = Counter(classes.values()).most_common(1)[0][0]
        raise InputError(f"{table.source} has two columns for the class '{twice}'.")
    known, values = tuple(classes.values()), np.stack([_column(table, place) for place in classes], 1)
    if len(classes) == 1:
        known, values = _with_other_class(table, prediction, cells, values[:, 0])

    labels = match_classes(set(cells) - {""}, known) | {"": ""}
    for row, cell in enumerate(cells):
        if cell not in labels:
            raise InputError(f"{table.where(row)}: the label '{cell}' has no column among {some(known, 20)}.")
    targets = PredictedLabels(objects(map(labels.__getitem__, cells)), known, _normalised(table, values))
    ids, splits = _ids(table, {truth, *classes}), all_training(len(table))
    layout = f"a table of predictions, with true labels in '{table.names[truth]}'"
    return Dataset(table.source, layout, ids, Rows.of([table]), splits, targets).skip(cells == "", "no label")


def _column(table: Table, place: int) -> np.ndarray:
    parsed = NumberReadings(table, place)
    for wrong, why in (
        (np.isnan(values := probabilities_in(parsed)), ""),
        (values < 0, f" If these are logits, apply a softmax. If features, pass {option('target')}."),
    ):
        if wrong.any():
            raise InputError(f"{parsed.quote(int(wrong.argmax()))} is not a probability.{why}")
    parsed.unit()
    return values


def _with_other_class(
    table: Table, prediction: Prediction, labels: np.ndarray, values: np.ndarray
) -> tuple[tuple[str, ...], np.ndarray]:
    """Of two classes, one's probability gives the other's."""
    (own,) = prediction.classes.values()
    others = set(labels) - {"", *match_classes(labels, [own])}
    if len(others) != 1 or values.max() > 1:
        raise InputError(f"{table.source} has probabilities for only one class. Give each class a column.")
    if prediction.predicted is not None:
        values = np.where(class_names([(table, prediction.predicted)]) == own, values, 1 - values)
    return (others.pop(), own), np.c_[1 - values, values]


def _ids(table: Table, taken: set[int]) -> np.ndarray:
    places = {column_key(name): i for i, name in enumerate(table.names) if i not in taken}
    # tidymodels' `id` is the fold. Myna's own `input` is what leaves a row out.
    keys = (".row", "input" if "entropybits" in places else "id", "id", "input")
    place = next((places[key] for key in keys if key in places), None)
    if place is None:
        return table.numbers
    names = table.cells(place).to_list()
    seen = {""}
    for row, name in enumerate(names):
        if name in seen:
            problem = f"'{name}' was used before" if name else "is empty"
            raise InputError(f"{table.where(row)}: the {table.names[place]} {problem}. Give each row its own.")
        seen.add(name)
    return objects(int(name) if name.isdecimal() and str(int(name)) == name else name for name in names)


def _normalised(table: Table, values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        sums = values.sum(1)
        whole = 100 if 75 < np.median(sums) < 125 else 1
        shares = values[:1000] / whole
        # Each class may be off by half of the last digit that the file keeps.
        digits = next((d for d in range(1, 6) if np.allclose(shares, shares.round(d), rtol=0, atol=1e-9)), 6)
    slack = np.clip(0.5 * values.shape[1] * 10.0**-digits + 1e-9, LEAST_SLACK, MOST_SLACK)
    if (wrong := np.abs(sums / whole - 1) > slack).any():
        row = int(wrong.argmax())
        raise InputError(
            f"{table.where(row)}: the probabilities add up to {sums[row]:.4g}, not {whole}. Give every class a column, "
            "remove other columns of numbers, and apply a softmax to logits. "
            f"For features, pass {option('target')}."
        )
    return values / sums[:, None]
