"""The reader for another model's predictions: a label and one probability for each class."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from myna.data.columns import objects
from myna.data.dataset import Dataset, all_training
from myna.data.files import class_name
from myna.data.in_memory import as_table, is_path
from myna.data.tables.csv_file import has_column, is_table, read_table
from myna.data.tables.header import column_key
from myna.data.tables.in_memory import table_of
from myna.data.tables.numbers import NumberReadings
from myna.data.tables.table import Rows, Table, is_id, is_nameless
from myna.data.targets import Labels
from myna.errors import InputError
from myna.messages import option
from myna.text import some

_WRAPPED = re.compile(r"[pP]\((.+)\)", re.DOTALL)
_LEAST_SLACK, _MOST_SLACK = 0.011, 0.25  # How far from 1 rounding may take a row's sum.


@dataclass(frozen=True, eq=False)
class PredictedLabels(Labels):
    predicted_classes: tuple[str, ...]
    probabilities: np.ndarray


def read_probabilities(data: Any) -> Dataset | None:
    """A data set with `PredictedLabels`, or None if the data is no table of that kind."""
    if is_path(data):
        is_labelled = is_table(path := Path(data)) and path.is_file() and has_column(path, "label")
        table = read_table(path, ["label"]) if is_labelled else None
    else:
        table = None if (given := as_table(data)) is None else table_of(given)
    if table is None or not table.find("label"):
        return None
    own = table.place("label", exact_first=True)
    cells = table.cells(own).to_list()
    wrapped = {i: match[1].strip() for i, name in enumerate(table.names) if (match := _WRAPPED.fullmatch(name))}
    offered = wrapped or {i: name for i, name in enumerate(table.names) if i != own and name}
    labels = _match(set(cells) - {""}, list(offered.values()))
    if not labels:
        return None
    for row, cell in enumerate(cells):
        if cell and cell not in labels:
            raise InputError(
                f"{table.where(row)}: the label '{cell}' has no column among {some(offered.values(), 20)}."
            )

    used = set(labels.values())
    classes: dict[int, str] = {}
    columns = []
    for place, name in offered.items():
        surely = bool(wrapped) or name in used
        if not surely and (is_id(name) or is_nameless(name) or column_key(name) == "input"):
            continue
        parsed = NumberReadings(table, place)
        values = np.fmin(*parsed.values)  # No probability has a thousands mark.
        if not surely and 2 * parsed.filled <= len(table):  # Such as the predicted class, or a remark.
            continue
        if name in classes.values():
            raise InputError(f"{table.source} has two columns for the class '{name}'.")
        for wrong, why in (
            (np.isnan(values), ""),
            (values < 0, f" If these are logits, apply a softmax. If features, pass {option('target', 'label')}."),
        ):
            if wrong.any():
                row = int(wrong.argmax())
                raise InputError(f"{table.where(row)}: '{parsed.cell(row)}' for '{name}' is not a probability.{why}")
        classes[place] = name
        parsed.unit()
        columns.append(values)
    if len(classes) < 2:
        raise InputError(f"{table.source} has probabilities for only one class. Give each class a column.")

    names = objects(labels.get(cell, "") for cell in cells)
    targets = PredictedLabels(names, tuple(classes.values()), _normalised(table, np.stack(columns, 1)))
    ids, splits = _ids(table, {own, *classes}), all_training(len(table))
    return Dataset(table.source, "a table of predictions", ids, Rows.of([table]), splits, targets).skip(
        names == "", "no label"
    )


def _match(labels: set[str], names: list[str]) -> dict[str, str]:
    """The class that each label names. Another spelling counts only where it can mean no other class."""
    alike: dict[str, list[str]] = {}
    for name in names:
        alike.setdefault(_loosely(name), []).append(name)
    found = {label: same[0] for label in labels if len(same := alike.get(_loosely(label), [])) == 1}
    exact = {label: label for label in labels.intersection(names)}
    return {label: name for label, name in found.items() if name not in exact or _is_respelt(label, name)} | exact


def _is_respelt(label: str, name: str) -> bool:
    """Beside `cat`, the label `Cat` may be a class of its own. Beside 3, 3.0 is not."""
    return class_name(label.removeprefix("'")) == class_name(name)


def _loosely(name: str) -> str:
    return class_name(name.removeprefix("'")).casefold().replace("_", " ")


def _ids(table: Table, taken: set[int]) -> np.ndarray:
    places = {column_key(name): i for i, name in enumerate(table.names) if i not in taken}
    place = places.get("id", places.get("input"))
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
    slack = np.clip(0.5 * values.shape[1] * 10.0**-digits + 1e-9, _LEAST_SLACK, _MOST_SLACK)
    if (wrong := np.abs(sums / whole - 1) > slack).any():
        row = int(wrong.argmax())
        raise InputError(
            f"{table.where(row)}: the probabilities add up to {sums[row]:.4g}, not {whole}. Give every class a column, "
            "remove other columns of numbers, and apply a softmax to logits. "
            f"For features, pass {option('target', 'label')}."
        )
    return values / sums[:, None]
