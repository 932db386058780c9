"""Predictions as a CSV file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from myna.api.output_files import replacing
from myna.data.tables import csv_bytes
from myna.errors import InputError

_COLUMNS = ("input", "label", "probability", "set", "entropy_bits", "unfamiliar")


def check_table_destination(out: Path) -> None:
    """Earlier predictions may be replaced. Any other file may be the user's labels."""
    if out.suffix.lower() != ".csv" or out.is_dir():
        raise InputError(f"--out {out} must be a file whose name ends in .csv.")
    if out.exists():
        header = csv_bytes([_COLUMNS]).strip()
        with out.open("rb") as file:
            if file.read(len(header)) not in (header, b""):
                raise InputError(f"{out} exists and does not hold Myna's predictions. Choose another --out.")
    out.parent.mkdir(parents=True, exist_ok=True)


def write_table(out: Path, predictions: Sequence[dict[str, Any]], classes: list[str]) -> None:
    rows: list[Sequence[object]] = [(*_COLUMNS, *(f"p({name})" for name in classes))]
    for p in predictions:
        chances = p["probabilities"]
        flag = "true" if p["unfamiliar"] else "false"
        rows.append(
            (
                p["input"],
                p["label"],
                chances[p["label"]],
                "|".join(p["set"]),
                p["entropy_bits"],
                flag,
                *chances.values(),
            )
        )
    with replacing(out) as partial:
        partial.write_bytes(csv_bytes(rows))
