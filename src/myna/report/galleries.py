"""Choosing the examples to show: mistakes, suspect labels, duplicates, boxes and masks."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

from myna.data.dataset import Example
from myna.data.images.scan import in_threads
from myna.report.pictures import Painter, Picture
from myna.report.subject import Subject, amount
from myna.report.text import answer, file_name
from myna.tasks.findings import GALLERY, Sight, Verdict

_GROUP = 4  # The most members of a group of duplicates that are shown.


@dataclass
class Card:
    example: Example
    label: str = ""
    suggested: str = ""
    problem: str = ""
    bits: float | None = None
    sight: Sight | None = None
    spot: tuple[float, ...] | None = None
    picture: Picture | None = None

    @property
    def name(self) -> str:
        return file_name(self.example.name)


@dataclass(frozen=True)
class Group:
    cards: list[Card]
    marks: Sequence[str] = ()
    hidden: int = 0


@dataclass(frozen=True)
class Gallery:
    anchor: str
    title: str
    text: str
    cards: list[Card] = field(default_factory=list)
    groups: list[Group] = field(default_factory=list)


def galleries(subject: Subject, painter: Painter | None) -> list[Gallery]:
    """Without a painter, no card gets a picture."""
    ranked = [_mistakes(subject), _suspects(subject)]
    found = [*(reversed(ranked) if subject.audit else ranked), _duplicates(subject)]
    if painter:
        found.append(_sights(subject, {card.example.name for gallery in found for card in gallery.cards}))
        cards = [card for gallery in found for card in gallery.cards]
        cards += [card for gallery in found for group in gallery.groups for card in group.cards]
        # A suspect is often among the worst mistakes too.
        jobs = {(card.example.name, card.sight is None, card.spot): card for card in cards}
        painted = in_threads(lambda card: painter.paint(card.example, card.sight, card.spot), jobs.values())
        pictures = dict(zip(jobs, painted, strict=True))
        for card in cards:
            card.picture = pictures[card.example.name, card.sight is None, card.spot]
    return [gallery for gallery in found if gallery.cards or gallery.groups]


def _card(subject: Subject, verdict: Verdict) -> Card:
    sight = subject.findings.sights.get(verdict.example.name)
    label, suggested, spot = answer(verdict.label), answer(verdict.suggested), verdict.box and tuple(verdict.box)
    return Card(verdict.example, label, suggested, verdict.problem, verdict.surprise_bits, sight, spot)


def _mistakes(subject: Subject) -> Gallery:
    verdicts = iter(subject.judged_when_scored if subject.split else ())
    title, text = "Worst mistakes", f"The {subject.split} {subject.unit}s whose labels surprise the model most."
    if subject.audit:
        verdicts = (verdict for verdict in subject.findings.verdicts if not verdict.flagged)
        title, text = "Worth a look", "The most surprising labels that are not flagged."
    if subject.task == "classify":
        verdicts = (verdict for verdict in verdicts if verdict.label != verdict.suggested)
    elif subject.task == "detect":
        verdicts = (verdict for verdict in verdicts if verdict.problem)
    cards = [_card(subject, verdict) for verdict in islice(verdicts, GALLERY // 2 if subject.dense else GALLERY)]
    return Gallery("mistakes", title, text, cards)


def _suspects(subject: Subject) -> Gallery:
    total, cards = len(subject.suspects), [_card(subject, verdict) for verdict in subject.suspects[:GALLERY]]
    text = f"Probably wrong: the labels of {amount(total, subject.unit)}, the most surprising first."
    text += f" These are the first {GALLERY}; suspects.csv has the rest." * (total > GALLERY)
    return Gallery("suspects", "Suspect labels", text, cards)


def _duplicates(subject: Subject) -> Gallery:
    def label(example: Example) -> str | float:
        return example.value if subject.task == "regress" else example.label

    marked = []
    for members in subject.findings.duplicates:
        # One of each kind comes first, so that the few members shown make the mark plain.
        kinds = {(label(example), example.split): example for example in members}
        labels, splits = (len({kind[i] for kind in kinds}) > 1 for i in (0, 1))
        marked.append((["different labels"] * labels + ["across splits"] * splits, kinds, members))
    groups = []
    for marks, kinds, members in heapq.nlargest(GALLERY // 2, marked, key=lambda entry: len(entry[0])):
        chosen = {example.name: example for example in (*islice(kinds.values(), _GROUP), *members[:_GROUP])}
        cards = [Card(example, answer(label(example))) for example in islice(chosen.values(), _GROUP)]
        groups.append(Group(cards, marks, len(members) - len(cards)))
    text = f"{amount(len(marked), 'group')} of the same or nearly the same {subject.unit}."
    text += f" These are {len(groups)}, the most harmful first." * (len(marked) > len(groups))
    return Gallery("duplicates", "Duplicates", text, groups=groups)


def _sights(subject: Subject, shown: set[str]) -> Gallery:
    sights = subject.findings.sights
    examples = {example.name: example for example in subject.dataset.examples if example.name in sights}
    # From the end, where the typical photos are: the worst have their own gallery.
    names = [name for name in sights if name in examples and name not in shown][-GALLERY:]
    cards = [Card(examples[name], sight=sights[name]) for name in names]
    title = "Boxes" if subject.task == "detect" else "Masks"
    return Gallery("sights", title, "More photos, with your labels beside what the model sees.", cards)
