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

_DRAWS, _STEPS = 16, 4
# Of a column's range. Every large sample has a few values just outside an earlier one, and new rows are always later.
_FAR, _FAR_IN_TIME = 0.1, 0.3
# A missing value or a rare category is a gap. So many of them teach a model what one means, and how unsure to be.
_MEANING, _DOUBT = 16, 200
_USUAL, _COMMON = 0.01, 0.1  # Of the rows.


@saved_as("table-support")
@dataclass(frozen=True, eq=False)
class Support:
    """Each array has an entry for each column, on its last axis."""

    rows: int
    low: np.ndarray  # Infinite for categories, as is the next.
    high: np.ndarray
    is_time: np.ndarray
    missing: np.ndarray  # How many training rows had no value,
    rare: np.ndarray  # and how many a category too rare to learn. Infinite for numbers.
    stand_ins: np.ndarray  # Draws × columns: evenly spaced quantiles, in another order in each column.

    @classmethod
    def fit(cls, columns: Sequence[Column], cells: np.ndarray, time: str | None) -> Self:
        rng, levels, described = np.random.default_rng(0), (np.arange(_DRAWS) + 0.5) / _DRAWS, []
        times = cells[:, [column.name == time for column in columns]].ravel()
        for column, values in zip(columns, cells.T, strict=True):
            known = np.nan_to_num(values[:1]) if np.isnan(values).all() else values[~np.isnan(values)]
            is_category = isinstance(column, CategoryColumn)
            bounds = (-np.inf, np.inf) if is_category or not np.ptp(known) else (-_top(-known), _top(known))
            is_time = column.name == time or (isinstance(column, DateColumn) and _moves_with(values, times))
            rare = np.sum(values == UNKNOWN) if is_category else np.inf
            quantiles = rng.permutation(np.quantile(known, levels, method="inverted_cdf"))
            described.append([*bounds, is_time, np.isnan(values).sum(), rare, *quantiles])
        low, high, are_times, missing, rare, *stand_ins = np.array(described, float).T
        return cls(len(cells), low, high, are_times > 0, missing, rare, np.array(stand_ins))

    def _times_seen(self, cells: np.ndarray) -> np.ndarray:
        """How often training had each cell's kind of gap. Infinite if it is no gap, or a common one."""
        seen = np.where(np.isnan(cells), self.missing, np.where(cells == UNKNOWN, self.rare, np.inf))
        return np.where(seen >= max(_MEANING, _COMMON * self.rows), np.inf, seen)

    def _excess(self, cells: np.ndarray) -> np.ndarray:
        """How far each cell is outside its column's range."""
        return np.nan_to_num(cells - cells.clip(self.low, self.high))

    def covers(self, cells: np.ndarray) -> np.ndarray:
        return (np.isinf(self._times_seen(cells)) & (self._excess(cells) == 0)).all(1)

    def reasons(self, cells: np.ndarray, names: Sequence[str]) -> list[str]:
        """For each row, the first cell that makes it unfamiliar, or ""."""
        is_new = self._times_seen(cells) < min(_MEANING, _USUAL * self.rows)
        far = np.where(self.is_time, _FAR_IN_TIME, _FAR) * (self.high - self.low)
        odd = is_new | (np.abs(self._excess(cells)) > far)
        kinds = np.where(np.isnan(cells), 0, np.where(is_new, 1, 2))
        words = "is missing", "has a category that was rare or absent in training", "is beyond the training range"
        firsts = enumerate(odd.argmax(1).tolist())
        return [f"'{names[k]}' {words[kinds[row, k]]}" if odd[row, k] else "" for row, k in firsts]

    def draws(self, cells: np.ndarray, predict: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Rows × draws × members × outputs."""

        def predict_all(variants: np.ndarray) -> np.ndarray:
            """A draw that repeats the one before it costs nothing."""
            bits, is_new = variants.view(np.int64), np.ones(variants.shape[:2], bool)
            is_new[:, 1:] = (bits[:, 1:] != bits[:, :-1]).any(2)
            outputs = predict(variants[is_new]).astype(float, order="C")  # So that every call sums in one order.
            return outputs[is_new.cumsum().reshape(is_new.shape) - 1]

        def imputed(enough: int) -> np.ndarray:
            """A gap stays in more of the draws, the more often training had it."""
            replaced = np.arange(_DRAWS)[:, None] * enough / _DRAWS >= self._times_seen(cells)[:, None]
            return np.where(replaced, self.stand_ins, cells[:, None])

        # Multiple imputation. The draws' centre and their spread come to trust the model at different rates.
        filled, varied, excess = imputed(_MEANING), imputed(_DOUBT), self._excess(cells)
        outputs = predict_all(filled)
        if (partly := (filled.view(np.int64) != varied.view(np.int64)).any((1, 2))).any():
            spread = predict_all(varied[partly])
            outputs[partly] = spread + (outputs[partly] - spread).mean(1, keepdims=True)
        if (outside := excess.any(1)).any():
            # Past the range, the truth may change either way, by about as much as the outputs do that far inside it.
            excess, ranges = excess[outside, None], self.high - self.low
            edge = np.where(excess == 0, filled[outside], filled[outside].clip(self.low, self.high))
            stretch = np.maximum((np.abs(excess) / ranges).max(2, keepdims=True), 1)
            steps = (np.arange(_DRAWS)[:, None] * _STEPS // _DRAWS + 0.5) / _STEPS
            change = predict_all(edge - steps * excess / stretch) - predict_all(edge)
            signs = np.resize([1, -1], (_DRAWS, 1, 1))
            outputs[outside] += 3**0.5 * signs * stretch.clip(max=1e6)[..., None] * change
        return outputs


def _top(values: np.ndarray) -> float:
    """The largest, but for a few that lie beyond an empty stretch as wide as the range of the rest."""
    ordered, spared = np.sort(values), max(len(values) // 100, 1)
    tail = ordered[-1 - spared :]
    widths = tail[:-1] - ordered[spared]
    stretches = np.flatnonzero((np.diff(tail) > widths) & (widths > 0) & (len(values) >= 20))
    return float(tail[stretches[0] if len(stretches) else -1])


def _moves_with(dates: np.ndarray, times: np.ndarray) -> bool:
    """As a date of delivery does with that of the order."""
    return bool(len(times) and np.isfinite(dates - times).any() and np.nanstd(dates - times) < np.nanstd(times) / 2)
