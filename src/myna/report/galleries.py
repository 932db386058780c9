"""Choosing the examples to show: mistakes, suspect labels, duplicates, boxes and masks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from myna.report.pictures import Picture, paint
from myna.report.subject import Subject, file_name
from myna.tasks.overlay import Overlay
from myna.text import answer, count
from myna.threads import in_threads

GALLERY = 24  # The most examples of one kind.
_GROUP = 4  # The most members of a group of duplicates.


@dataclass
class Card:
    row: int
    name: str
    split: str
    label: str
    suggested: str = ""
    problem: str = ""
    bits: float | None = None
    overlays: Sequence[Overlay] | None = None
    picture: Picture | None = None


@dataclass(frozen=True)
class CardGroup:
    cards: list[Card]
    marks: Sequence[str]
    hidden: int


@dataclass(frozen=True)
class Gallery:
    anchor: str
    title: str
    text: str
    cards: list[Card] = field(default_factory=list)
    groups: list[CardGroup] = field(default_factory=list)


def galleries(subject: Subject, pictured: bool) -> list[Gallery]:
    ranked = [_mistakes(subject), _suspects(subject)]
    found = [*(reversed(ranked) if subject.audit else ranked), _duplicates(subject)]
    if pictured:
        found.append(_typical(subject, {card.row for gallery in ranked for card in gallery.cards}))
        cards = [card for gallery in found for part in (gallery, *gallery.groups) for card in part.cards]
        photos, intensity_range = subject.dataset.photos.items, subject.dataset.learning().photos.intensity_range()
        # A suspect is often among the worst mistakes too.
        jobs = {(card.row, card.overlays is None): card for card in cards}
        painted = in_threads(lambda card: paint(photos[card.row], card.overlays, intensity_range), list(jobs.values()))
        pictures = dict(zip(jobs, painted, strict=True))
        for card in cards:
            card.picture = pictures[card.row, card.overlays is None]
    return [gallery for gallery in found if gallery.cards or gallery.groups]


def _card(subject: Subject, row: int, label: str | float) -> Card:
    return Card(row, file_name(str(subject.dataset.ids[row])), subject.dataset.splits[row], answer(label))


def _cards(subject: Subject, places: np.ndarray) -> list[Card]:
    issues, cards = subject.issues, []
    for place in places.tolist():
        cards.append(card := _card(subject, subject.findings.rows[place], issues.label[place]))
        card.suggested, card.problem = answer(issues.suggested[place]), issues.problem[place]
        card.bits, card.overlays = issues.surprise_bits[place], issues.overlays[place]
    return cards


def _mistakes(subject: Subject) -> Gallery:
    issues, places = subject.issues, subject.scored
    title, text = "Worst mistakes", f"The {subject.split} {subject.unit}s whose labels surprise the model most."
    if subject.audit:
        places = np.flatnonzero(~issues.flagged)
        title, text = "Worth a look", "The most surprising labels that are not flagged."
    places = places[((issues.label != issues.suggested) | issues.box.astype(bool))[places]]
    return Gallery("mistakes", title, text, _cards(subject, places[: GALLERY // (1 + subject.task.targets.dense)]))


def _suspects(subject: Subject) -> Gallery:
    total = len(subject.suspects)
    text = f"Probably wrong: the labels of {count(total, subject.unit)}, the most surprising first."
    text += f" These are the first {GALLERY}; suspects.csv has the rest." * (total > GALLERY)
    return Gallery("suspects", "Suspect labels", text, _cards(subject, subject.suspects[:GALLERY]))


def _duplicates(subject: Subject) -> Gallery:
    answers, splits, found = subject.dataset.targets.answers, subject.dataset.splits, subject.findings.copies
    groups = []
    for rows, conflict, leak in found[: GALLERY // 2]:
        # One of each kind comes first, so that the few members shown make the mark plain.
        kinds = {(answers[row], splits[row]): row for row in reversed(rows.tolist())}
        chosen = list(dict.fromkeys([*islice(kinds.values(), _GROUP), *rows[:_GROUP].tolist()]))[:_GROUP]
        cards = [_card(subject, row, answers[row]) for row in sorted(chosen)]
        marks = ["different labels"] * conflict + ["across splits"] * leak
        groups.append(CardGroup(cards, marks, len(rows) - len(cards)))
    text = f"{count(len(found), 'group')} of the same or nearly the same {subject.unit}."
    text += f" These are {len(groups)}, the most harmful first." * (len(found) > len(groups))
    return Gallery("duplicates", "Duplicates", text, groups=groups)


def _typical(subject: Subject, shown: set[int]) -> Gallery:
    """Even steps through the ranking, for the tasks that draw."""
    places = np.flatnonzero(subject.issues.overlays.astype(bool) & ~np.isin(subject.findings.rows, list(shown)))
    cards = _cards(subject, places[np.linspace(0, len(places) - 1, min(len(places), GALLERY), dtype=int)])
    for card in cards:
        card.label = card.suggested = card.problem = ""
    return Gallery("overlays", "More photos", "From the worst to the best, with your labels beside the model's.", cards)
