"""The geometry of charts. The templates turn it into SVG and HTML."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from myna.tasks.display import Grid, Plot
from myna.text import short

_MOST_POINTS = 200
_MOST_LINES = 5  # As many as the style sheet has colours.
_HALF_PAGE = 60  # Letters.


@dataclass(frozen=True)
class Axis:
    name: str
    ticks: Sequence[tuple[float, str]]
    low: float
    high: float

    def shares(self, values: ArrayLike) -> np.ndarray:
        return (np.asarray(values, float) - self.low) / (self.high - self.low)


def axis(name: str, values: ArrayLike, percent: bool = False) -> Axis:
    """Round ticks that take in all the values."""
    low, high = float(np.min(values)), float(np.max(values))
    if high - low <= 1e-9 * abs(high):
        margin = abs(high) / 20 or 1
        low, high = (max(low - margin, 0), min(high + margin, 1)) if percent else (low - margin, high + margin)
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(k * power for k in (1, 2, 5, 10, 20) if 5.001 * k * power >= high - low)
    places = [k * step for k in range(math.floor(low / step + 1e-6), math.ceil(high / step - 1e-6) + 1)]
    ticks = [(place, f"{100 * place:.6g}%" if percent else _compact(place)) for place in places]
    if max(len(label) for _, label in ticks) > 6:
        ticks = ticks[::2]
    return Axis(short(name), ticks, places[0], places[-1])


def log_axis(name: str, exponents: np.ndarray) -> Axis:
    low = math.floor(exponents.min())
    high = max(math.ceil(exponents.max()), low + 1)
    ticks = [(k, _compact(10.0**k)) for k in range(low, high + 1, math.ceil((high - low) / 5))]
    return Axis(short(name), ticks, low, high)


def _compact(value: float) -> str:
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if size <= abs(value) < 1e9 and value % (size / 100) == 0:
            return f"{value / size:g}{suffix}"
    return f"{value:.10g}" if 1e-3 <= abs(value) < 1e10 else f"{value:.4g}".replace("e-0", "e-")


_AXES: dict[str, Callable[[str, np.ndarray], Axis]] = {
    "linear": axis,
    "log": log_axis,
    "percent": lambda name, values: axis(name, values, percent=True),
    "unit": lambda name, _: axis(name, [0, 1], percent=True),
}


class Chart:
    width, height, top, right, bottom = 360, 236, 10, 340, 214

    def __init__(self, plot: Plot) -> None:
        lines = {name: np.array(points, float) for name, points in list(plot.lines.items())[:_MOST_LINES]}
        dots, marks = np.array(plot.dots or np.empty((0, 2)), float), np.array(plot.marks, float)
        if plot.scales[0] == "log":
            lines, marks = {name: np.c_[np.log10(p[:, 0]), p[:, 1]] for name, p in lines.items()}, np.log10(marks)
        points = np.concatenate([*lines.values(), dots[:, :2]])
        spans = (points, points) if plot.diagonal else (np.r_[points[:, 0], marks], points[:, 1])
        x, y = (
            _AXES[scale](name, span) for scale, name, span in zip(plot.scales, (plot.x, plot.y), spans, strict=True)
        )
        self.title, self.x, self.y, self.diagonal = short(plot.title), x, y, plot.diagonal
        self.left = 12 + 7 * max(len(label) for _, label in y.ticks)
        self.x_ticks = [(self._across(place), label) for place, label in x.ticks]
        self.y_ticks = [(self._up(place), label) for place, label in y.ticks]
        self.lines = [(short(name), self._place(_thin(line))) for name, line in lines.items()]
        self.marks = self._across(marks).tolist()
        radii = 2.5 + 5.5 * np.sqrt(dots[:, 2] / dots[:, 2].max()) if dots.shape[1] > 2 else np.full(len(dots), 2.2)
        self.dots = list(zip(self._place(dots), radii.round(1).tolist(), strict=True))

    def _across(self, values: ArrayLike) -> np.ndarray:
        return (self.left + self.x.shares(values) * (self.right - self.left)).round(1)

    def _up(self, values: ArrayLike) -> np.ndarray:
        return (self.bottom - self.y.shares(values) * (self.bottom - self.top)).round(1)

    def _place(self, points: np.ndarray) -> list[list[float]]:
        return np.c_[self._across(points[:, 0]), self._up(points[:, 1])].tolist()


def is_crowded(grid: Grid) -> bool:
    """Whether the names of a matrix's columns have to run upwards."""
    longest = max(map(len, grid.header[1:]))
    return longest > 3 and longest * len(grid.header) > _HALF_PAGE / 2


def is_wide(grid: Grid) -> bool:
    """Whether a table needs the whole width of the page."""
    names, *cells = (max(map(len, column)) for column in zip(*grid.rows, strict=True))
    return names + len(cells) * (max(cells) + 3) > _HALF_PAGE


def _thin(points: np.ndarray) -> np.ndarray:
    """Means of neighbours, between the true ends."""
    if len(points) <= _MOST_POINTS:
        return points
    return np.array([points[0], *(part.mean(0) for part in np.array_split(points[1:-1], _MOST_POINTS - 2)), points[-1]])
