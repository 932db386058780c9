"""Whether the score can be trusted, and what to do next."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from myna.console import some
from myna.report.headline import GUESSING, STRONG, grade, spell_score
from myna.report.subject import Subject, amount
from myna.report.text import percent, short

_FEW = 100  # Below this, the 95% interval of an accuracy can be 20 points wide.


@dataclass(frozen=True)
class Point:
    title: str
    text: str
    command: str = ""


def cautions(subject: Subject) -> Iterator[Point]:
    if subject.score is not None:
        yield from _about_the_score(subject)
        yield from _about_confidence(subject)
    noise, left_out = subject.training.get("noise") or 0, subject.training.get("left_out")
    if noise >= 0.02 or left_out:
        yield Point(
            "Some labels are probably wrong",
            (f"About {percent(noise)} of them, by Myna's estimate. " if noise else "")
            + (f"Training left out {amount(left_out, 'label')}. " if left_out else "")
            + "Wrong labels among the scored ones make a model look worse than it is.",
        )


def _about_the_score(subject: Subject) -> Iterator[Point]:
    unit = subject.unit
    if seen := subject.get("seen_in_training"):
        rest = (subject.get("without_seen") or {}).get(subject.words.key)
        yield Point(
            "The score may come partly from memory",
            f"The training data has a copy or near copy of {amount(seen, f'scored {unit}')}. "
            + (
                f"Nothing is left to score without them, so the score says nothing about new {unit}s."
                if rest is None
                else f"{subject.words.measure} without them: {spell_score(subject, rest)}."
            ),
        )
    if straddling := subject.dataset.groups_in_several_splits():
        yield Point(
            "Some groups are in more than one split", f"So the score may flatter: {some(map(short, straddling), 3)}."
        )
    if unknown := sum(entry.reason.startswith("of a class with no training") for entry in subject.dataset.skipped):
        yield Point("Some classes were never learned", f"The score leaves out their {amount(unknown, unit)}.")
    if subject.scored and subject.scored < _FEW:
        yield Point(f"Few {unit}s were scored", f"With only {subject.scored}, luck moves the score a lot.")
    if subject.split == "held-out" and not subject.training.get("grouped"):
        related = "video frames or bursts" if unit == "photo" else "several rows from one person or place"
        yield Point("There is no test split", f"Myna held {unit}s out itself. With {related}, the score may flatter.")
    if absent := [short(entry.name) for entry in subject.class_scores if entry.score is None]:
        yield Point("Some classes are not measured", f"No scored {unit} holds {some(absent, 3)}.")
    if subject.task == "segment" and sum(entry.size > 0 for entry in subject.class_scores) == 1:
        yield Point("The scored masks hold one class", "So the score says little.")


def _about_confidence(subject: Subject) -> Iterator[Point]:
    # Few examples look badly calibrated by chance alone, so the limits widen with their standard error.
    chance = 1 / math.sqrt(subject.scored or math.inf)
    if (error := subject.get("calibration_error") or 0) > max(0.05, chance):
        yield Point("Confidence is poorly calibrated", f"It is {100 * error:.1f} points from what happens, on average.")
    promise, kind = (0.9, "intervals") if subject.task == "regress" else (0.95, "sets")
    if (coverage := subject.get("coverage")) is not None and coverage < promise - max(0.03, 0.6 * chance):
        yield Point(f"The {promise:.0%} {kind} fall short", f"Only {percent(coverage)} of them hold the truth.")
    if (unfamiliar := subject.get("unfamiliar") or 0) > max(0.15, chance):
        yield Point(
            f"Many scored {subject.unit}s are unfamiliar", f"{percent(unfamiliar)} are unlike the training data."
        )


def steps(subject: Subject) -> Iterator[Point]:
    unit, mark = subject.unit, None if subject.score is None else grade(subject)
    if mark == GUESSING:
        yield Point("Check the task", f"Make sure that the labels belong to these {unit}s, and can be told from them.")
    if subject.suspects:
        yield Point(
            f"Check {amount(len(subject.suspects), 'suspect label')}",
            "Go through suspects.csv and correct the wrong labels in your data. "
            "Or cut that file down to the wrong ones, and train without them:",
            f"myna train DATA --out NEW_RUN --exclude {'AUDIT' if subject.audit else 'RUN'}/suspects.csv",
        )
    if subject.get("seen_in_training") or (subject.audit and subject.findings.duplicates):
        yield Point("Remove the copies", f"Keep each {unit} in one split and under one label.")
    if not subject.audit:
        yield from _to_a_better_model(subject, mark)


def _to_a_better_model(subject: Subject, mark: str | None) -> Iterator[Point]:
    unit, training = subject.unit, subject.training
    if subject.dense or training.get("whole_network"):
        yield Point(
            "Check all the labels", f"This run checked only {unit}s that it held out.", "myna audit DATA --out AUDIT"
        )
    if mark is None or (subject.scored or _FEW) < _FEW:
        yield Point(f"Add {unit}s", f"A steady score needs about {_FEW} that the model has not learned from.")
    elif subject.split == "held-out" and not training.get("grouped"):
        yield Point(
            "Set a test split aside", f"Use {unit}s from another day or place, like those that the model will meet."
        )
    measured = [(entry.name, entry.score) for entry in subject.class_scores if entry.score is not None]
    limit = min(0.9, (subject.score or 0) - 0.03)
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
        output = "found" if subject.dense else "predictions.csv"
        yield Point(f"Try it on new {unit}s", "", f"myna predict RUN {inputs} --out {output}")
