"""The metrics as charts: learning, classes, confusions, calibration and deferral."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from myna.report.charts import MOST_BARS, Bar, Bars, Chart, axis, log_axis
from myna.report.headline import spell_score
from myna.report.subject import Subject, amount
from myna.report.text import number, percent, short

_MOST_CURVES = 8
_MOST_DOTS = 1000
_WIDEST_MATRIX = 12  # Classes that fit across a phone.


def curves(subject: Subject) -> Iterator[Chart]:
    for curve in (subject.training.get("curves") or ())[:_MOST_CURVES]:
        lines = {name: np.array(points, float) for name, points in (curve.get("lines") or {}).items() if len(points)}
        if log := curve.get("log_x"):
            positive = {name: points[points[:, 0] > 0] for name, points in lines.items()}
            lines = {name: np.c_[np.log10(points[:, 0]), points[:, 1]] for name, points in positive.items()}
        if lines := {name: points for name, points in lines.items() if len(points)}:
            x, y = np.concatenate(list(lines.values())).T
            across = (log_axis if log else axis)(curve.get("x") or "", x)
            yield Chart(curve.get("title") or "", across, axis(curve.get("y") or "", y), lines)


def finetuning(subject: Subject) -> str:
    trial = subject.training.get("finetune") or {}
    if trial.get("frozen") is None or trial.get("finetuned") is None:
        return ""
    before, after, kept = number(trial["frozen"]), number(trial["finetuned"]), trial.get("kept")
    return (
        f"Held-out {trial.get('measure') or 'score'}: {before} frozen and {after} fine-tuned, "
        f"so Myna kept the {'fine-tuned' if kept else 'frozen'} model."
    )


def by_class(subject: Subject) -> Bars | None:
    rows = [
        Bar(entry.name, 0, "–", "not measured")
        if entry.score is None
        else Bar(entry.name, entry.score, percent(entry.score), amount(entry.size, subject.counted))
        for entry in subject.class_scores[:MOST_BARS]
    ]
    return Bars(rows, len(subject.class_scores)) if rows else None


def confusions(subject: Subject) -> Bars | None:
    pairs = subject.get("confusions") or []
    sizes = [pair.get(subject.counted_key) or 0 for pair in pairs[:MOST_BARS]]
    if not (most := max(sizes, default=0)):
        return None
    rows = [
        Bar(pair.get("label") or "nothing", size / most, f"{size:,}", other=pair.get("predicted") or "nothing")
        for pair, size in zip(pairs, sizes, strict=False)
    ]
    return Bars(rows, len(pairs))


def matrix(subject: Subject) -> list[tuple[str, list[float]]] | None:
    """Each true class with the shares of it that went to each class. Only labels have one answer per example."""
    if subject.task != "classify" or not 2 <= len(subject.class_scores) <= _WIDEST_MATRIX:
        return None
    mistakes = {
        (p.get("label"), p.get("predicted")): p.get(subject.counted_key) for p in subject.get("confusions") or ()
    }
    entries = sorted(subject.class_scores, key=lambda entry: entry.name)
    return [
        (a.name, [a.score or 0 if a is b else (mistakes.get((a.name, b.name)) or 0) / max(a.size, 1) for b in entries])
        for a in entries
    ]


def predictions(subject: Subject) -> Chart | None:
    if subject.task != "regress":
        return None
    verdicts = subject.judged_when_scored
    # Verdicts are sorted by surprise, so even steps keep the mix of good and bad ones.
    sample = [verdicts[i] for i in np.linspace(0, len(verdicts) - 1, min(len(verdicts), _MOST_DOTS), dtype=int)]
    dots = np.array([(verdict.label, verdict.suggested) for verdict in sample], float).reshape(-1, 2)
    if not len(dots := dots[np.isfinite(dots).all(1)]):
        return None
    target = short(subject.dataset.target or "value", 40)
    return Chart("", axis(f"True {target}", dots), axis(f"Predicted {target}", dots), dots=dots, diagonal=True)


def spreads(subject: Subject) -> Bars | None:
    kinds = {"aleatoric_std": "Noise in the data", "epistemic_std": "Doubt of the model"}
    sizes = {name: size for key, name in kinds.items() if (size := subject.get(key))}
    rows = [Bar(name, size / max(sizes.values()), f"±{number(size)}") for name, size in sizes.items()]
    return Bars(rows, len(rows)) if rows else None


def _rows(table: Any) -> np.ndarray | None:
    """Without the rows that have a gap, such as empty bins."""
    rows = np.array(table or [[None]], float)
    return rows if len(rows := rows[np.isfinite(rows).all(1)]) else None


def calibration(subject: Subject) -> Chart | None:
    if (bins := _rows(subject.get("reliability"))) is None or not len(bins := bins[bins[:, 2] > 0][:_MOST_DOTS]):
        return None
    x, y = (axis(name, [0, 1], percent=True) for name in (subject.words.promised, subject.words.observed))
    return Chart("", x, y, dots=bins[:, :2], radii=2.5 + 5.5 * np.sqrt(bins[:, 2] / bins[:, 2].max()), diagonal=True)


def deferral(subject: Subject) -> tuple[Chart, str] | None:
    """The chart, and one of its points in words."""
    if (points := _rows(subject.get("deferral"))) is None:
        return None
    words = subject.words
    x = axis("Left to a person", [0, *points[:, 0]], percent=True)
    y = axis(f"The {words.quality} of the rest", points[:, 1], percent=subject.task != "regress")
    (none, before), (share, after) = (points[np.abs(points[:, 0] - near).argmin()] for near in (0, 0.1))
    text = (
        f"Leave the least sure {percent(share)} of {subject.counted_key} to a person, and the {words.quality} "
        f"of the rest goes from {spell_score(subject, before)} to {spell_score(subject, after)}."
    )
    return Chart("", x, y, {"": points}), text if share > none else ""
