"""What a task shows of its scores, as plain data. The report draws it, and the terminal prints some of it."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from myna.text import count, percent, plural

Scores = dict[str, Any]
Points = Sequence[Sequence[float]]

STRONG, FAIR, WEAK, GUESSING = "Strong", "Fair", "Weak", "No better than guessing"
MOST_ROWS = 500


class Metric(NamedTuple):
    key: str
    title: str
    spell: Callable[[float], str]

    def text(self, scores: Scores) -> str:
        return "not measured" if scores[self.key] is None else self.spell(scores[self.key])

    def figure(self, scores: Scores, meaning: str) -> "Figure":
        return Figure(self.title, self.text(scores), meaning)


class Figure(NamedTuple):
    title: str
    value: str
    meaning: str


class ClassScore(NamedTuple):
    name: str
    score: float | None
    size: int


class Bar(NamedTuple):
    name: str
    length: float  # From 0 to 1.
    value: str
    note: str = ""
    other: str = ""  # The second class of a pair.


@dataclass(frozen=True)
class Bars:
    rows: Sequence[Bar]
    total: int  # With those that did not fit.
    title: str = ""


@dataclass(frozen=True)
class Grid:
    """A table whose first column names the rows."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    total: int
    shades: Sequence[Sequence[float]] = ()  # For a confusion matrix: each cell's share of its row.


@dataclass(frozen=True)
class Plot:
    x: str
    y: str
    title: str = ""
    lines: Mapping[str, Points] = field(default_factory=dict)
    dots: Points = ()  # A third number is a dot's weight.
    marks: Sequence[float] = ()  # The places along x that were kept.
    diagonal: bool = False  # Both axes are alike, and the line of equality is drawn.
    scales: tuple[str, str] = ("linear", "linear")  # Or percent; or unit, which is 0 to 100%; or, for x, log.


class Section(NamedTuple):
    anchor: str
    title: str
    text: str
    items: Sequence[Bars | Grid | Plot]


def grade_of(skill: float, strong: float, fair: float) -> str:
    return STRONG if skill >= strong else FAIR if skill >= fair else WEAK


def points(share: float) -> str:
    return f"{100 * share:.1f} points"


def calibration_figure(scores: Scores, between: str) -> Figure:
    return Figure("Calibration error", points(scores["calibration_error"]), f"between {between}")


def weakest_first(scores: Scores, key: str, counted: str) -> list[ClassScore]:
    entries = (ClassScore(name, result[key], result[plural(counted)]) for name, result in scores["classes"].items())
    return sorted(entries, key=lambda entry: (entry.score is None, entry.score, -entry.size))


def class_bars(entries: list[ClassScore], measure: str, counted: str) -> Section:
    rows = [
        Bar(name, 0, "–", "not measured") if score is None else Bar(name, score, percent(score), count(size, counted))
        for name, score, size in entries[:MOST_ROWS]
    ]
    return Section("classes", "Scores by class", f"{measure}, the weakest class first.", [Bars(rows, len(entries))])


def class_grid(entries: list[ClassScore], measure: str, counted: str) -> Grid:
    rows = [[name, "–" if score is None else percent(score), f"{size:,}"] for name, score, size in entries]
    return Grid(["Class", measure, plural(counted).capitalize()], rows, len(rows))


def confusions(scores: Scores, counted: str, *matrix: Grid) -> Iterator[Section]:
    pairs, key = scores["confusions"], plural(counted)
    rows = [Bar(p["label"], p[key] / pairs[0][key], f"{p[key]:,}", other=p["predicted"]) for p in pairs[:MOST_ROWS]]
    bars = [Bars(rows, len(pairs), "Most often confused" * len(matrix))] * bool(pairs)
    if matrix or bars:
        text = f"The true class, what the model took it for, and how many {key}."
        yield Section("confusions", "Confusions", text, [*matrix, *bars])


def calibration_sections(
    scores: Scores, promised: str, observed: str, quality: Metric, counted: str
) -> Iterator[Section]:
    """The reliability diagram, and what is gained by leaving the least sure cases to a person."""
    if bins := scores["reliability"]:
        text = "On the dashed line, the model is as sure as it should be. Below it, it is too sure."
        plot = Plot(promised, observed, dots=bins, diagonal=True, scales=("unit", "unit"))
        yield Section("calibration", "Calibration", f"{text} Larger dots hold more cases.", [plot])
    if len(curve := scores["deferral"]) > 1:
        share, after = min(curve[1:], key=lambda point: abs(point[0] - 0.1))
        text = (
            f"Leave the least sure {percent(share)} of {plural(counted)} to a person. "
            f"{quality.title} of the rest then goes from {quality.spell(curve[0][1])} to {quality.spell(after)}."
        )
        scales = "percent", "percent" if quality.spell is percent else "linear"
        plot = Plot("Left to a person", f"{quality.title} of the rest", lines={"": curve}, scales=scales)
        yield Section("deferral", "Unsure cases", text, [plot])


def shortfall(scores: Scores, promise: float, kind: str) -> Iterator[tuple[str, str]]:
    if scores["coverage"] < promise - max(0.03, 0.6 * sampling_error(scores)):
        yield f"The {promise:.0%} {kind} fall short", f"Only {percent(scores['coverage'])} of them hold the truth."


def sampling_error(scores: Scores) -> float:
    """Few examples look badly calibrated by chance alone, so limits widen with this."""
    return 1 / math.sqrt(scores[plural(scores["unit"])])
