"""How good the model is, in one sentence and a few figures."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from myna.report.subject import Subject, amount
from myna.report.text import number, percent, short

STRONG, FAIR, WEAK, GUESSING = "Strong", "Fair", "Weak", "No better than guessing"
_TONES = {STRONG: "good", FAIR: "warn", WEAK: "bad", GUESSING: "bad"}
_CUTS = {"classify": (0.9, 0.6), "detect": (0.8, 0.5), "segment": (0.75, 0.5), "regress": (0.85, 0.5)}


def _points(share: float) -> str:
    return f"{100 * share:.1f} points"


def _bits(bits: float) -> str:
    return f"{bits:.3f} bits"


# The key, the title, the format and the meaning. Each task has its own keys, or means the same by them.
_FIGURES: list[tuple[str, str, Callable[[float], str], str]] = [
    ("accuracy", "Accuracy", percent, "of answers are right"),
    ("map50", "mAP50", percent, "are the objects found?"),
    ("map", "mAP50-95", percent, "and how closely do the boxes fit?"),
    ("precision", "Precision", percent, "of the boxes shown are right"),
    ("recall", "Recall", percent, "of the objects are found"),
    ("miou", "Mean IoU", percent, "overlap, averaged over classes"),
    ("pixel_accuracy", "Pixel accuracy", percent, "of pixels are right"),
    ("rmse", "RMSE", number, "root mean square error"),
    ("mae", "MAE", number, "mean absolute error"),
    ("r2", "R²", number, "share of the variance explained"),
    ("bits", "Surprise", _bits, "at the right answer; less is better"),
    ("calibration_error", "Calibration", _points, "between promised and observed"),
]


@dataclass(frozen=True)
class Headline:
    grade: str
    tone: str
    claim: str
    detail: str


def headline(subject: Subject) -> Headline:
    if subject.audit:
        judged = f"Each of {amount(len(subject.findings.verdicts), subject.unit)} was judged by a model."
        if suspects := len(subject.suspects):
            detail = f"{judged} It can be wrong too, so look before you change a label."
            return Headline("Labels to check", "warn", f"Check the labels of {amount(suspects, subject.unit)}", detail)
        return Headline("Nothing flagged", "good", "No label looks wrong", f"{judged} Subtle errors can still hide.")
    if subject.score is None:
        reason = f"The {subject.scored_examples} hold nothing that can be scored."
        reason = reason if subject.split else f"There are too few {subject.unit}s to hold any out."
        return Headline("Not measured", "warn", "The model is trained, but has no score", reason)
    mark, claim = grade(subject), subject.words.claim.format(spell_score(subject, subject.score))
    return Headline(mark, _TONES[mark], claim, " ".join(_details(subject)))


def spell_score(subject: Subject, score: float) -> str:
    return number(score) if subject.task == "regress" else percent(score)


def grade(subject: Subject) -> str:
    """A rule of thumb, from how far the model gets on the way from guessing to perfection."""
    skill = subject.score or 0.0
    loss, guessing = (subject.get(key) for key in _losses(subject))
    is_lost = loss is not None and guessing and loss >= 0.98 * guessing
    if subject.task == "regress":
        skill = 1 - (skill / guessing) ** 2 if guessing else subject.get("r2") or 0.0
    elif subject.task == "classify" and (commonest := _commonest_share(subject)) < 1:
        skill = (skill - commonest) / (1 - commonest)
    if is_lost and (subject.task == "regress" or skill < 0.2):  # Wrong labels alone can make a good model surprised.
        return GUESSING
    strong, fair = _CUTS[subject.task]
    return STRONG if skill >= strong else FAIR if skill >= fair else WEAK


def _losses(subject: Subject) -> tuple[str, str]:
    return ("rmse", "guessing_rmse") if subject.task == "regress" else ("bits", "guessing_bits")


def _commonest_share(subject: Subject) -> float:
    sizes = [entry.size for entry in subject.class_scores]
    return max(sizes) / sum(sizes) if any(sizes) else 0.0


def _details(subject: Subject) -> Iterator[str]:
    yield f"Measured on {subject.scored_examples}."
    if interval := subject.get("accuracy_interval"):
        yield "On more like them, expect {} to {}.".format(*map(percent, interval))
    if subject.task == "classify" and (commonest := _commonest_share(subject)):
        yield f"Always naming the commonest class gets {percent(commonest)}."
    if (guessing := subject.get("guessing_rmse")) is not None:
        yield f"Always guessing the average {short(subject.dataset.target or 'value')} is off by {number(guessing)}."
    if (cut := subject.get("min_score")) is not None:
        yield f"Boxes are shown from a score of {cut:.2f}."


def figures(subject: Subject) -> Iterator[dict[str, Any]]:
    for key, title, spell, meaning in _FIGURES:
        if (value := subject.get(key)) is not None:
            if key == "bits" and (guessing := subject.get("guessing_bits")) is not None:
                meaning = f"at the right answer; guessing costs {guessing:.3f}"
            yield {"title": title, "value": spell(value), "meaning": meaning}
    if (coverage := subject.get("coverage")) is not None:
        title, key, size = ("95% sets", "set_size", "labels")
        if subject.task == "regress":
            title, key, size = ("90% intervals", "interval_width", "wide")
        extent = "" if (width := subject.get(key)) is None else f"; {number(width)} {size} on average"
        yield {"title": title, "value": percent(coverage), "meaning": f"hold the truth{extent}"}
