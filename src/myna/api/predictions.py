"""Predictions as a CSV file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from myna.data.tables.table import csv_bytes
from myna.errors import InputError
from myna.runs.output_files import replacing

_LABEL_COLUMNS = ("input", "label", "probability", "set", "entropy_bits", "unfamiliar")
_NUMBER_COLUMNS = ("input", "mean", "std", "aleatoric_std", "epistemic_std", "interval_low", "interval_high")


def check_table_destination(out: Path) -> None:
    """Earlier predictions may be replaced. Any other file may be the user's labels."""
    if out.suffix.lower() != ".csv" or out.is_dir():
        raise InputError(f"--out {out} must be a file whose name ends in .csv.")
    if out.exists():
        with out.open("rb") as file:
            start = file.read(200)
        if start and not start.startswith(tuple(csv_bytes([row]).strip() for row in (_LABEL_COLUMNS, _NUMBER_COLUMNS))):
            raise InputError(f"{out} exists and does not hold Myna's predictions. Choose another --out.")
    out.parent.mkdir(parents=True, exist_ok=True)


def write_table(out: Path, predictions: Sequence[dict[str, Any]], classes: list[str]) -> None:
    header = (*_LABEL_COLUMNS, *(f"p({name})" for name in classes)) if classes else _NUMBER_COLUMNS
    with replacing(out) as partial:
        partial.write_bytes(csv_bytes([header, *map(_label_row if classes else _number_row, predictions)]))


def _label_row(p: dict[str, Any]) -> Sequence[object]:
    chances, flag = p["probabilities"], "true" if p["unfamiliar"] else "false"
    return p["input"], p["label"], chances[p["label"]], "|".join(p["set"]), p["entropy_bits"], flag, *chances.values()


def _number_row(p: dict[str, Any]) -> Sequence[object]:
    return p["input"], p["mean"], p["std"], p["aleatoric_std"], p["epistemic_std"], *p["interval"]
