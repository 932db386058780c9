"""How large one table may be. The limits hold for what a compressed file expands to."""

from pathlib import Path

from myna.errors import InputError

MOST_BYTES = 10**9
MOST_ROWS = 5_000_000
MOST_CELLS = 50_000_000


def check_bytes(path: Path, size: float) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"{path} is over the limit of {MOST_BYTES / 1e9:g} GB for an uncompressed table. Take a sample of its rows."
        )


def check_shape(path: Path, rows: int, columns: int) -> None:
    if rows > MOST_ROWS or rows * columns > MOST_CELLS:
        raise InputError(
            f"{path} is over the limit of {MOST_ROWS:,} rows or {MOST_CELLS:,} cells. Take a sample of its rows."
        )
