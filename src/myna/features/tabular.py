"""From a table's cells to a perceptron's inputs, with statistics of the training rows alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from myna.data.dataset import Column

_RAMPS, _MOST_RAMPS = 16, 192  # For a column, and for all of them.
_MOST_CATEGORIES = 200
_SAMPLE = 100_000


@dataclass(frozen=True)
class Expansion:
    """A number gives its standard score, a flag for a gap, and a ramp between each two of its quantiles.

    The ramps let a small network bend where the data does (Gorishniy et al. 2022). A text gives a flag for each common
    value. Each `*_of` array holds the column that an input comes from.
    """

    number_of: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    gap_of: np.ndarray  # Among the numbers, as is the next.
    ramp_of: np.ndarray
    ramp_ends: np.ndarray
    category_of: np.ndarray
    categories: np.ndarray

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        scores = ((cells[:, self.number_of] - self.centre) / self.scale).clip(-1e9, 1e9).astype(np.float32)
        gaps = np.isnan(scores)
        scores[gaps] = 0
        low, high = self.ramp_ends
        parts = (
            3 * np.arcsinh(scores / 3),  # One wild value must not drown the rest, yet still shows as wild.
            gaps[:, self.gap_of],
            ((scores[:, self.ramp_of] - low) / (high - low)).clip(0, 1) - 0.5,
            cells[:, self.category_of] == self.categories,
        )
        return np.concatenate(parts, 1, dtype=np.float32)

    def unknown_texts(self, cells: np.ndarray) -> dict[int, int]:
        """For each column of text, how many of its cells have a value that no input stands for."""
        return {
            i: int((~np.isnan(cells[:, i]) & ~np.isin(cells[:, i], self.categories[self.category_of == i])).sum())
            for i in np.unique(self.category_of).tolist()
        }

    @classmethod
    def fit(cls, columns: Sequence[Column], cells: np.ndarray) -> "Expansion":
        if len(cells) > _SAMPLE:
            cells = cells[np.random.default_rng(0).choice(len(cells), _SAMPLE, replace=False)]
        known = [values[~np.isnan(values)] for values in cells.T]
        numbers = [i for i, column in enumerate(columns) if column.kind != "text"]
        ramps = min(_RAMPS, _MOST_RAMPS // max(len(numbers), 1), int(len(cells) ** 0.5 / 2))
        places, ends, spreads = [], [np.empty((2, 0), np.float32)], []
        for k, values in enumerate(known[i] if len(known[i]) else np.zeros(1) for i in numbers):
            centre, scale = np.median(values), values.clip(*np.quantile(values, [0.01, 0.99])).std()
            # A column that was constant must not move predictions later, since its weights have learned nothing.
            spreads.append(
                (centre, (scale if scale > 1e-12 * abs(centre) else values.std()) if np.ptp(values) else np.inf)
            )
            knots = np.quantile(values, np.linspace(0, 1, ramps + 1), method="nearest")
            knots = np.unique(((knots - centre) / spreads[-1][1]).clip(-1e9, 1e9).astype(np.float32))
            if len(knots) > 2:
                places += [k] * (len(knots) - 1)
                ends.append(np.stack([knots[:-1], knots[1:]]))
        categories = []
        for i in (i for i, column in enumerate(columns) if column.kind == "text"):
            codes, counts = np.unique(known[i], return_counts=True)
            categories += [
                (i, codes[k]) for k in np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES] if counts[k] > 1
            ]
        centres, scales = np.array(spreads, float).reshape(-1, 2).T.copy()
        return cls(
            np.array(numbers, np.int64),
            centres,
            scales,
            np.array([k for k, i in enumerate(numbers) if len(known[i]) < len(cells)], np.int64),
            np.array(places, np.int64),
            np.concatenate(ends, 1),
            np.array([i for i, _ in categories], np.int64),
            np.array([code for _, code in categories], float),
        )
