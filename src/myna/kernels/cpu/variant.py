"""Names that are fixed when a kernel is compiled, so that branches on them cost nothing. See `compiling`."""

from typing import Any

FORMULA: Any = None
WORK: Any = None  # The family's function for one tile.
ALONG = False  # A vector holds 32 classes of one row, and not one class of 32 rows.
LONG = False  # A row has so many vectors that sums over them need float64.
INDEXED = False  # The target holds class indices.
SCREENED = False  # The target has one number per row, which may be ignored or out of range.
THREE_INPUTS = False
SOFT_LABELS = False
SIGMOID = False
