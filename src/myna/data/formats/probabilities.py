"""The reader for another model's predictions: a label and one probability for each class."""

import re
from pathlib import Path

import numpy as np

from myna.console import some
from myna.data.columns import is_id
from myna.data.dataset import Dataset, Example, Skipped
from myna.data.tables.header import column_key
from myna.data.tables.numbers import parse_numbers
from myna.data.tables.table import Table, has_column, is_table, read_table
from myna.data.tables.targets import class_name
from myna.errors import InputError

_WRAPPED = re.compile(r"[pP]\((.+)\)", re.DOTALL)
_LEAST_SLACK, _MOST_SLACK = 0.011, 0.25  # How far from 1 rounding may take a row's sum.


def read_probabilities(path: Path) -> tuple[Dataset, np.ndarray] | None:
    """The examples and their rows × classes of probabilities, or None if the path is no table of that kind."""
    if not (is_table(path) and path.is_file() and has_column(path, "label")):
        return None
    table = read_table(path, ["label"])
    own = table.place("label", exact_first=True)
    cells = table.cells(own)
    wrapped = {i: match[1].strip() for i, name in enumerate(table.columns) if (match := _WRAPPED.fullmatch(name))}
    offered = wrapped or {i: name for i, name in enumerate(table.columns) if i != own and name}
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
        if not surely and (is_id(name) or column_key(name) == "input"):
            continue
        texts = table.cells(place)
        parsed = parse_numbers(table, place, texts, small=True)
        if not surely and 2 * parsed.filled <= len(table):  # Such as the predicted class, or a remark.
            continue
        if name in classes.values():
            raise InputError(f"{path} has two columns for the class '{name}'.")
        for wrong, why in (
            (np.isnan(parsed.values), ""),
            (parsed.values < 0, " If these are logits, apply a softmax. If features, pass --target label."),
        ):
            if wrong.any():
                row = int(wrong.argmax())
                raise InputError(f"{table.where(row)}: '{texts[row]}' for '{name}' is not a probability.{why}")
        classes[place] = name
        columns.append(parsed.checked())
    if len(classes) < 2:
        raise InputError(f"{path} has probabilities for only one class. Give each class a column.")

    names = _names(table, {own, *classes})
    kept = [row for row, cell in enumerate(cells) if cell]
    dataset = Dataset(
        path,
        "a table of predictions",
        tuple(
            Example(path, names[row], labels[cells[row]], row=i, line=table.lines[row]) for i, row in enumerate(kept)
        ),
        tuple(Skipped(name, "no label") for name, cell in zip(names, cells, strict=True) if not cell),
        table.columns[own],
        names=tuple(classes.values()),
        cells=np.empty((len(kept), 0)),
    )
    return dataset, _normalised(table, np.stack(columns, 1))[kept]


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


def _names(table: Table, taken: set[int]) -> list[str]:
    places = {column_key(name): i for i, name in enumerate(table.columns) if i not in taken}
    place = places.get("id", places.get("input"))
    if place is None:
        return list(map(str, range(len(table))))
    names = table.cells(place)
    seen = {""}
    for row, name in enumerate(names):
        if name in seen:
            problem = f"'{name}' was used before" if name else "is empty"
            raise InputError(f"{table.where(row)}: the {table.columns[place]} {problem}. Give each row its own.")
        seen.add(name)
    return names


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
            "remove other columns of numbers, and apply a softmax to logits. For features, pass --target label."
        )
    return values / sums[:, None]
