"""Leaving out the photos or rows that the user lists in a table."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from myna.data.dataset import Dataset
from myna.data.files import clean_name
from myna.data.images.photo import Photos
from myna.data.tables.files import read_table
from myna.data.tables.table import Table
from myna.data.tables.writing import as_text
from myna.errors import InputError
from myna.messages import log, option
from myna.text import count, some

# Spreadsheets rewrite true and false in their own language.
_TRUE = {"true", "1", "yes", "y", "x", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"}
_FALSE = {"false", "0", "no", "n", "", "falsch", "faux", "falso", "onwaar"}


def exclude(dataset: Dataset, path: Path) -> Dataset:
    """Skip the inputs that a table lists: by their names in the data, or photos by their paths."""
    table = read_table(path, ["input", "file_name"])
    cells = table.values(table.find("input", "file_name") or "input")
    ids, known = list(map(str, dataset.ids.tolist())), {}
    for name in ids:
        known[clean_name(name)] = known[as_text(clean_name(name))] = name
    if isinstance(dataset.inputs, Photos):
        files = ((photo.source, name) for photo, name in zip(dataset.inputs, ids, strict=True))
        known |= {clean_name(str(file.absolute())): name for file, name in files if isinstance(file, Path)}
    found = {
        cell: known.get(cell.replace("\\", "/")) or known.get(str(Path(cell).absolute())) for cell in cells if cell
    }
    unknown = [cell for cell, name in found.items() if name is None]
    if unknown and len(unknown) == len(found):
        raise InputError(f"{path} names no {dataset.unit} of {dataset.source}: {some(unknown, 3)}.")
    if unknown:
        log(f"{path} names {count(len(unknown), 'input')} not found in the data: {some(unknown, 3)}.")
    names = set(found.values()) - {None}
    if ranked := table.find("flagged"):
        names = {found.get(cell) for cell, flag in zip(cells, _flags(table), strict=True) if flag}
    listed = np.array([name in names for name in ids], bool)
    if ranked:  # A model flags the test examples that it gets wrong, so leaving those out would only raise its score.
        staying, listed = (listed & dataset.is_scored).sum(), listed & ~dataset.is_scored
        log(
            f"Leaving out the {count(listed.sum(), f'flagged training {dataset.unit}')} of {path}."
            + f" The {dataset.scored_split} split stays whole." * bool(staying)
        )
    return replace(dataset.skip(listed, f"left out by {option('exclude')}"), excluded=(dataset[listed],))


def _flags(table: Table) -> list[bool]:
    cells = table.values("flagged")
    for row, cell in enumerate(cells):
        if cell.casefold() not in _TRUE and cell.casefold() not in _FALSE:
            raise InputError(f"{table.where(row)}: flagged is '{cell}', not true or false.")
    return [cell.casefold() in _TRUE for cell in cells]
