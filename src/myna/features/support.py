"""Which values a table's training rows cover, and how much a model's outputs are in doubt for any others.

A learner says nothing useful about a value that it never saw: a network guesses and a tree repeats its last leaf. So
such a row is predicted several times, from values that the learner does know, and the task mixes these draws.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from myna.features.schema import UNKNOWN, CategoryColumn, Column, DateColumn
from myna.state import saved_as

_DRAWS = 16
_FAR = 0.1  # Of a column's range. Every large sample has a few values just outside an earlier one.
_USUAL = 0.01  # Of the rows.


@saved_as("table-support")
@dataclass(frozen=True, eq=False)
class Support:
    """Each array has an entry for each column, on its last axis."""

    rows: int
    low: np.ndarray  # Infinite for categories, as is the next.
    high: np.ndarray
    is_time: np.ndarray  # New rows are expected to pass `high`, by up to the range again.
    missing: np.ndarray  # How many training rows had no value,
    rare: np.ndarray  # and how many a category too rare to learn. Infinite for numbers.
    stand_ins: np.ndarray  # Draws × columns: evenly spaced quantiles, in another order in each column.

    @classmethod
    def fit(cls, columns: Sequence[Column], cells: np.ndarray, time: str | None) -> Self:
        rng, levels, described = np.random.default_rng(0), (np.arange(_DRAWS) + 0.5) / _DRAWS, []
        for column, values in zip(columns, cells.T, strict=True):
            known = np.nan_to_num(values[:1]) if np.isnan(values).all() else values[~np.isnan(values)]
            is_category = isinstance(column, CategoryColumn)
            bounds = (-np.inf, np.inf) if is_category or not np.ptp(known) else (known.min(), known.max())
            rare = np.sum(values == UNKNOWN) if is_category else np.inf
            quantiles = rng.permutation(np.quantile(known, levels, method="inverted_cdf"))
            described.append([*bounds, np.isnan(values).sum(), rare, *quantiles])
        low, high, missing, rare, *stand_ins = np.array(described, float).T
        is_time = np.array([isinstance(column, DateColumn) or column.name == time for column in columns])
        return cls(len(cells), low, high, is_time, missing, rare, np.array(stand_ins))

    def _times_seen(self, cells: np.ndarray) -> np.ndarray:
        """How often training had a missing value or a rare category where these cells have one. Otherwise infinite."""
        return np.where(np.isnan(cells), self.missing, np.where(cells == UNKNOWN, self.rare, np.inf))

    def _excess(self, cells: np.ndarray) -> np.ndarray:
        """How far each cell is outside its column's range."""
        high = np.where(self.is_time, self.high + (self.high - self.low), self.high)
        return np.nan_to_num(cells - cells.clip(self.low, high))

    def covers(self, cells: np.ndarray) -> np.ndarray:
        return ((self._times_seen(cells) >= _DRAWS) & (self._excess(cells) == 0)).all(1)

    def reasons(self, cells: np.ndarray, names: Sequence[str]) -> list[str]:
        """For each row, the first cell that makes it unfamiliar, or ""."""
        is_new = self._times_seen(cells) < min(_DRAWS, _USUAL * self.rows)
        odd = is_new | (np.abs(self._excess(cells)) > _FAR * (self.high - self.low))
        kinds = np.where(np.isnan(cells), 0, np.where(is_new, 1, 2))
        words = "is missing", "has a category that was rare or absent in training", "is beyond the training range"
        firsts = enumerate(odd.argmax(1).tolist())
        return [f"'{names[k]}' {words[kinds[row, k]]}" if odd[row, k] else "" for row, k in firsts]

    def draws(self, cells: np.ndarray, predict: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Rows × draws × members × outputs."""

        def predict_all(variants: np.ndarray) -> np.ndarray:
            outputs = predict(variants.reshape(-1, cells.shape[1]))
            return outputs.reshape(-1, _DRAWS, *outputs.shape[1:]).astype(float, order="C")  # For sums in one order.

        # Multiple imputation. A gap may mean something, so it stays in as many draws as training had of its kind.
        replaced = np.arange(_DRAWS)[:, None] >= self._times_seen(cells)[:, None]
        filled, excess = np.where(replaced, self.stand_ins, cells[:, None]), self._excess(cells)
        outputs = predict_all(filled)
        if (outside := excess.any(1)).any():
            # Past the range, the truth may change either way, by about as much as the outputs do that far inside it.
            excess, ranges = excess[outside, None], self.high - self.low
            edge = np.where(excess == 0, filled[outside], filled[outside].clip(self.low, self.high))
            stretch = np.maximum((np.abs(excess) / ranges).max(2, keepdims=True), 1)
            steps = (np.arange(_DRAWS)[:, None] // 2 + 0.5) / (_DRAWS // 2)
            change = predict_all(edge - steps * excess / stretch) - predict_all(edge)
            signs = np.resize([1, -1], (_DRAWS, 1, 1))
            outputs[outside] += 3**0.5 * signs * stretch.clip(max=1e6)[..., None] * change
        return outputs
