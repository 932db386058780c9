"""From a table's cells to a network's inputs, with statistics of the training rows alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from myna.features.schema import CategoryColumn, Column
from myna.state import saved_as

_BINS, _MOST_BINS = 16, 192  # For a column, and for all of them.
_SAMPLE = 100_000


@saved_as("tabular-encoder")
@dataclass(frozen=True, eq=False)
class TabularEncoder:
    """A number gives its standard score, a flag for a missing value, and piecewise-linear bins between its quantiles.

    The bins let a small network bend where the data does (Gorishniy et al. 2022). Categories are one-hot. Each `*_of`
    array holds the column that an input comes from.
    """

    number_of: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    missing_of: np.ndarray  # Among the numbers, as is the next.
    bin_of: np.ndarray
    bin_edges: np.ndarray
    category_of: np.ndarray
    categories: np.ndarray

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        scores = ((cells[:, self.number_of] - self.centre) / self.scale).clip(-1e9, 1e9).astype(np.float32)
        missing = np.isnan(scores)
        scores[missing] = 0
        low, high = self.bin_edges
        parts = (
            3 * np.arcsinh(scores / 3),  # One wild value must not drown the rest, yet still shows as wild.
            missing[:, self.missing_of],
            ((scores[:, self.bin_of] - low) / (high - low)).clip(0, 1) - 0.5,
            cells[:, self.category_of] == self.categories,
        )
        return np.concatenate(parts, 1, dtype=np.float32)

    @classmethod
    def fit(cls, columns: Sequence[Column], cells: np.ndarray) -> "TabularEncoder":
        if len(cells) > _SAMPLE:
            cells = cells[np.random.default_rng(0).choice(len(cells), _SAMPLE, replace=False)]
        known = [values[~np.isnan(values)].clip(-1e150, 1e150) for values in cells.T]  # Squares must stay finite.
        numbers = [i for i, column in enumerate(columns) if not isinstance(column, CategoryColumn)]
        bins = min(_BINS, _MOST_BINS // max(len(numbers), 1), int(len(cells) ** 0.5 / 2))
        places, ends, spreads = [], [np.empty((2, 0), np.float32)], []
        for k, values in enumerate(known[i] if len(known[i]) else np.zeros(1) for i in numbers):
            centre, scale = np.median(values), values.clip(*np.quantile(values, [0.01, 0.99])).std()
            # A column that was constant must not move predictions later, since its weights have learned nothing.
            spreads.append(
                (centre, (scale if scale > 1e-12 * abs(centre) else values.std()) if np.ptp(values) else np.inf)
            )
            knots = np.quantile(values, np.linspace(0, 1, bins + 1), method="nearest")
            knots = np.unique(((knots - centre) / spreads[-1][1]).clip(-1e9, 1e9).astype(np.float32))
            if len(knots) > 2:
                places += [k] * (len(knots) - 1)
                ends.append(np.stack([knots[:-1], knots[1:]]))
        sizes = [len(column.categories) if isinstance(column, CategoryColumn) else 0 for column in columns]
        centres, scales = np.array(spreads, float).reshape(-1, 2).T.copy()
        return cls(
            np.array(numbers, np.int64),
            centres,
            scales,
            np.array([k for k, i in enumerate(numbers) if len(known[i]) < len(cells)], np.int64),
            np.array(places, np.int64),
            np.concatenate(ends, 1),
            np.repeat(np.arange(len(columns)), sizes),
            np.concatenate([np.arange(size, dtype=float) for size in sizes]),
        )
