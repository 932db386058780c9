"""The top of the page: how good the model is, whether the score can be trusted, and what to do next."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from myna.report.subject import Subject
from myna.tasks.display import FAIR, GUESSING, STRONG, WEAK, points, sampling_error
from myna.text import count, percent, short, some

_TONES = {STRONG: "good", FAIR: "warn", WEAK: "bad", GUESSING: "bad"}
_FEW = 100  # Below this, the 95% interval of an accuracy can be 20 points wide.


@dataclass(frozen=True)
class Point:
    title: str
    text: str
    command: str = ""


class Headline(NamedTuple):
    grade: str
    tone: str
    claim: str
    detail: str


def headline(subject: Subject) -> Headline:
    if subject.audit:
        checked = f"Each of {count(len(subject.issues), subject.unit)} was checked by a model."
        if suspects := len(subject.suspects):
            detail = f"{checked} It can be wrong too, so look before you change a label."
            return Headline("Labels to check", "warn", f"Check the labels of {count(suspects, subject.unit)}", detail)
        return Headline("Nothing flagged", "good", "No label looks wrong", f"{checked} Subtle errors can still hide.")
    if subject.grade is None:
        reason = f"The {subject.scored_examples} hold nothing that can be scored."
        reason = reason if subject.split else f"There are too few {subject.unit}s to hold any out."
        return Headline("Not measured", "warn", "The model is trained, but has no score", reason)
    claim = subject.task.claim.format(subject.metric.text(subject.scores))
    detail = f"Measured on {subject.scored_examples}."
    if names := subject.training.get("giveaways"):
        detail += f" The target follows from {some(map(short, names), 3)} alone, so the score may be too good."
    return Headline(subject.grade, "warn" if names else _TONES[subject.grade], claim, detail)


def cautions(subject: Subject) -> Iterator[Point]:
    if subject.scores:
        yield from _about_the_score(subject)
        yield from _about_confidence(subject)
    noise, left_out = subject.training.get("noise") or 0, subject.training.get("left_out")
    if noise >= 0.02 or left_out:
        yield Point(
            "Some labels are probably wrong",
            (f"About {percent(noise)} of them, by Myna's estimate. " if noise else "")
            + (f"Training left out {count(left_out, 'label')}. " if left_out else "")
            + "Wrong labels among the scored ones make a model look worse than it is.",
        )


def _about_the_score(subject: Subject) -> Iterator[Point]:
    unit = subject.unit
    if seen := subject.scores["seen_in_training"]:
        rest = subject.scores["without_seen"]
        yield Point(
            "The score may come partly from memory",
            f"The training data has a copy or near copy of {count(seen, f'scored {unit}')}. "
            + (
                f"Nothing is left to score without them, so the score says nothing about new {unit}s."
                if rest is None
                else f"{subject.metric.title} without them: {subject.metric.text(rest)}."
            ),
        )
    if names := subject.training.get("giveaways"):
        text = "If it is known only after the outcome, delete it and train again."
        yield from (Point(f"The column {short(name)} gives the target away", text) for name in names[:3])
    if whole := subject.scores.get("with_excluded"):
        text = f"{subject.metric.title} with them: {subject.metric.text(whole)}."
        yield Point(f"Some {unit}s were excluded from the score", f"Leaving out hard ones flatters a model. {text}")
    if (time := subject.training.get("time")) and time["used"] and subject.split == "held-out":
        text = f"It is for the latest {count(time['rows'], unit)} by {short(time['column'])}, learned from the others."
        yield Point("The score is that of a forecast", text)
    if straddling := subject.dataset.groups_in_several_splits():
        yield Point(
            "Some groups are in more than one split", f"So the score may flatter: {some(map(short, straddling), 3)}."
        )
    if unknown := subject.scores["of_unknown_class"]:
        yield Point("Some classes were never learned", f"The score leaves out their {count(unknown, unit)}.")
    if subject.size < _FEW:
        yield Point(f"Few {unit}s were scored", f"With only {subject.size}, luck moves the score a lot.")
    if subject.split == "held-out" and not subject.training.get("grouped"):
        related = "video frames or bursts" if unit == "photo" else "several rows from one person or place"
        yield Point("There is no test split", f"Myna held {unit}s out itself. With {related}, the score may flatter.")
    if absent := [short(entry.name) for entry in subject.class_scores if entry.score is None]:
        yield Point("Some classes are not measured", f"No scored {unit} holds {some(absent, 3)}.")
    yield from (Point(*caution) for caution in subject.task.cautions(subject.scores))


def _about_confidence(subject: Subject) -> Iterator[Point]:
    scores, chance = subject.scores, sampling_error(subject.scores)
    if (error := scores.get("calibration_error") or 0) > max(0.05, chance):
        yield Point("Confidence is poorly calibrated", f"It is {points(error)} from what happens, on average.")
    if (unfamiliar := scores.get("unfamiliar", 0)) > max(0.15, chance):
        yield Point(
            f"Many scored {subject.unit}s are unfamiliar", f"{percent(unfamiliar)} are unlike the training data."
        )


def steps(subject: Subject) -> Iterator[Point]:
    unit, mark = subject.unit, subject.grade
    if mark == GUESSING:
        yield Point("Check the task", f"Make sure that the labels belong to these {unit}s, and can be told from them.")
    if len(subject.suspects) and unit == "row":
        text = "Correct the wrong ones in suspects.csv. Keep those that are right: a model without its surprises"
        yield Point(f"Check {count(len(subject.suspects), 'suspect label')}", f"{text} is too sure.")
    elif len(subject.suspects):
        yield Point(
            f"Check {count(len(subject.suspects), 'suspect label')}",
            "Go through suspects.csv and correct the wrong labels in your data. "
            "Or train without the flagged ones, which leaves a test split whole:",
            f"myna train DATA --out NEW_RUN --exclude {'AUDIT' if subject.audit else 'RUN'}/suspects.csv",
        )
    if subject.scores.get("seen_in_training") or any(
        each.conflict or each.leak for each in subject.findings.copies if subject.audit
    ):
        yield Point("Remove the copies", f"Keep each {unit} in one split and under one label.")
    if not subject.audit:
        yield from _to_a_better_model(subject, mark)


def _to_a_better_model(subject: Subject, mark: str | None) -> Iterator[Point]:
    unit, training = subject.unit, subject.training
    if subject.task.targets.dense or training.get("whole_network"):
        yield Point(
            "Check all the labels", f"This run checked only {unit}s that it held out.", "myna audit DATA --out AUDIT"
        )
    if mark is None or subject.size < _FEW:
        yield Point(f"Add {unit}s", f"A steady score needs about {_FEW} that the model has not learned from.")
    elif subject.split == "held-out" and not training.get("grouped"):
        yield Point(
            "Set a test split aside", f"Use {unit}s from another day or place, like those that the model will meet."
        )
    measured = [(entry.name, entry.score) for entry in subject.class_scores if entry.score is not None]
    limit = min(0.9, subject.scores.get(subject.metric.key, 0) - 0.03)
    if weak := [f"{short(name)} ({percent(score)})" for name, score in measured[:3] if score < limit]:
        yield Point(f"Add {unit}s of the weakest classes", f"{some(weak)}.")
    tuned = training.get("finetune") or training.get("whole_network")
    if mark not in (None, STRONG) and unit == "photo" and not tuned:
        yield Point(
            "Train the whole network",
            "It takes longer, and helps most when the photos are unlike everyday ones.",
            "myna train DATA --out NEW_RUN --finetune",
        )
    if mark not in (None, GUESSING):
        inputs = "TABLE.csv" if unit == "row" else "PHOTOS"
        output = "found" if subject.task.targets.dense else "predictions.csv"
        yield Point(f"Try it on new {unit}s", "", f"myna predict RUN {inputs} --out {output}")
