"""Telling another model's predictions from features, and finding their true labels and each class's probability."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from myna.data.tables import probability_names as names
from myna.data.tables.header import column_key
from myna.data.tables.numbers import NumberReadings
from myna.data.tables.table import Table, is_id, is_nameless
from myna.data.tables.targets import class_names
from myna.errors import InputError
from myna.messages import option
from myna.text import some

_SAMPLE_ROWS = 1000
LEAST_SLACK, MOST_SLACK = 0.011, 0.25  # How far from 1 rounding may take a row's sum.


class Prediction(NamedTuple):
    """Where a table keeps what."""

    truth: int
    classes: dict[int, str]  # By the place of their probabilities. One alone leaves the rest to the other class.
    predicted: int | None = None  # Set if that one probability is of this column's class, in each row.


def probabilities_in(column: NumberReadings) -> np.ndarray:
    return np.fmin(*column.values)  # No probability has a thousands mark.


def find_prediction(table: Table, target: str | None) -> Prediction | None:
    """None for a table of features. With a `target`, so is any whose probabilities do not add up."""
    search = _Search(table, target)
    for family in names.families(table.names):
        if len(family.classes) > 1 and (found := search.by_family(family)):
            return found
    return search.by_class_names() or search.by_one_probability()


@dataclass
class _Search:
    table: Table
    target: str | None
    _values: dict[int, np.ndarray] = field(default_factory=dict)

    def by_family(self, family: names.Family) -> Prediction | None:
        """Columns such as prob_cat and prob_dog."""
        classes = family.classes
        adds_up = self._share_adding_up(list(classes)) >= 0.5
        if not adds_up and (self.target or not family.is_sure):
            return None
        if adds_up and (numbered := self._by_class_numbers(classes)):
            return numbered
        if (truth := self._truth(classes)) is not None:
            return Prediction(truth, classes)
        if adds_up and family.is_sure and not self.target:
            raise InputError(
                f"{self.table.source} has probabilities of {some(classes.values())}, and no column of true labels that "
                f"are these classes. Add one called y_true. For features, pass {option('target')}."
            )
        return None

    def by_class_names(self) -> Prediction | None:
        """Columns that are called by their classes alone, perhaps among features."""
        columns = dict(enumerate(self.table.names))
        for truth in self._candidates(columns):
            offered = {place: name for place, name in columns.items() if name and place != truth}
            used = set(names.match_classes(self._labels(truth), offered.values()).values())
            labelled = [place for place, name in offered.items() if name in used]
            if not labelled:
                continue
            # A class may be nobody's label, and other numbers may be features.
            numbers = [p for p in offered if p in labelled or self._may_be_class(p)]
            shares = [p for p in numbers if p in labelled or np.nanmax(np.abs(self._sample(p))) <= 1]
            best = max(numbers, shares, labelled, key=lambda places: self._share_adding_up(places, closely=True))
            is_sure = not self.target and column_key(self.table.names[truth]) in (*names.TRUTH, "label")
            if is_sure or self._share_adding_up(best) >= 0.5:
                classes = {place: offered[place] for place in best}
                return Prediction(truth if (one := self._truth(classes)) is None else one, classes)
        return None

    def by_one_probability(self) -> Prediction | None:
        """Of one of two classes, as in y_true and y_score; or of the predicted class, as PyCaret gives by default."""
        table, truth = self.table, next(iter(self._named), self._pycarets_truth)
        rest = [p for p, name in enumerate(table.names) if p != truth and not _is_identifier(name)]
        scores = [p for p in rest if names.may_be_probability(table.names[p]) and self._is_fraction(p)]
        predicted = next((p for p in self._predicted if p not in scores), None)
        if truth is None or len(scores) != 1:
            return None
        may_be_features = len(rest) > 1 or self.target
        if may_be_features and predicted is None and column_key(table.names[truth]) not in names.TRUTH:
            return None
        (place,), classes = scores, _in_order(self._labels(truth))
        if len(classes) > 2 and predicted is not None and self._labels(predicted) & set(classes):
            raise InputError(
                f"{table.source} has only the predicted class's probability, in '{table.names[place]}'. "
                "Give each class a column (in PyCaret, raw_score=True)."
            )
        if len(classes) != 2:
            return None
        own = next((f.classes[place] for f in names.families(table.names) if place in f.classes), "")
        if named := names.match_classes(classes, [own]):
            return Prediction(truth, {place: min(named)})
        values = probabilities_in(NumberReadings(table, place))
        if predicted is not None and np.nanmin(values) >= 0.5 and self._labels(predicted) <= set(classes):
            return Prediction(truth, {place: classes[1]}, predicted)
        self._check_order(truth, classes, [1 - values, values])
        return Prediction(truth, {place: classes[1]})

    def _by_class_numbers(self, numbers: dict[int, str]) -> Prediction | None:
        """scikit-learn's predict_proba has a column for each class in sorted order, and pandas numbers them from 0."""
        if list(numbers.values()) != list(map(str, range(len(numbers)))):
            return None
        others = (p for p in range(len(self.table.names)) if p not in numbers and p not in self._predicted)
        truths = self._named[:1] or [p for p in others if len(self._labels(p)) == len(numbers)]
        classes = _in_order(self._labels(truths[0])) if len(truths) == 1 else []
        if len(classes) != len(numbers) or set(classes) == set(numbers.values()):
            return None
        self._check_order(
            truths[0], classes, [probabilities_in(NumberReadings(self.table, place)) for place in numbers]
        )
        return Prediction(truths[0], dict(zip(numbers, classes, strict=True)))

    def _check_order(self, truth: int, classes: list[str], columns: list[np.ndarray]) -> None:
        """The order was assumed, so each column must be highest on the rows of its own class."""
        labels, values = class_names([(self.table, truth)]), np.nan_to_num(np.stack(columns, 1))
        means = np.stack([values[labels == name].mean(0) for name in classes])
        if (means.argmax(0) != np.arange(len(classes))).any():
            raise InputError(
                f"{self.table.source} does not show which class each probability is for. "
                f"Name its column by the class, as in prob_{classes[-1]}."
            )

    def _truth(self, classes: dict[int, str]) -> int | None:
        found = self._candidates(classes)
        if self._pycarets_truth in found and not self._named:
            return self._pycarets_truth
        if len(found) > 1 and found[0] not in self._named:
            raise InputError(
                f"{self.table.source} has probabilities, and the true labels may be in any of these columns: "
                f"{some(self.table.names[place] for place in found)}. Name theirs with {option('target')}."
            )
        return found[0] if found else None

    def _candidates(self, classes: dict[int, str]) -> list[int]:
        """The columns that may hold true labels of these classes: by name and some labels, or else by all labels."""
        labels = {place: self._labels(place) for place in self._named}
        least = 0.5 if self.target else 0  # A target of amounts may happen to hold a 0 or a 1.
        named = [p for p, own in labels.items() if len(names.match_classes(own, classes.values())) > least * len(own)]
        if named or self.target:
            return named
        spellings = set(map(names.loosely, classes.values()))

        def holds_classes(place: int) -> bool:
            # A matrix of pixels has columns called 0, 1, 2, whose values name each other.
            is_other = place in self._predicted or self.table.names[place].isdecimal()
            if is_other or self.table.column(place).n_unique() > 2 * len(classes) + 1:
                return False
            return len(own := self._labels(place)) > 1 and spellings.issuperset(map(names.loosely, own))

        return list(filter(holds_classes, range(len(self.table.names))))

    @cached_property
    def _named(self) -> list[int]:
        """The columns that are called as true labels are, the surest first."""
        keys = [self.target] if self.target else [*names.TRUTH, *names.PLAIN_TRUTH]
        places = (self.table.place(key, exact_first=True) for key in keys if self.table.find(key))
        return [place for place in places if place not in self._predicted or self.target]

    @cached_property
    def _predicted(self) -> list[int]:
        own = "label" if self.table.find("entropy_bits") else None  # In Myna's own files the truth is `target`.
        return [place for place, name in enumerate(self.table.names) if name == own or names.is_predicted(name)]

    @cached_property
    def _pycarets_truth(self) -> int | None:
        """PyCaret keeps the features, and puts the target between them and its predictions."""
        place = self.table.names.index("prediction_label") if "prediction_label" in self.table.names else 0
        return place - 1 if place else None

    def _labels(self, place: int) -> set[str]:
        return set(class_names([(self.table, place)])) - {""}

    def _sample(self, place: int) -> np.ndarray:
        if place not in self._values:
            self._values[place] = probabilities_in(NumberReadings(self._head, place))
        return self._values[place]

    @cached_property
    def _head(self) -> Table:
        return self.table[:_SAMPLE_ROWS]

    def _may_be_class(self, place: int) -> bool:
        is_other = place in self._predicted or _is_identifier(self.table.names[place])
        return not is_other and np.isfinite(self._sample(place)).mean() > 0.5

    def _is_fraction(self, place: int) -> bool:
        values = self._sample(place)
        return bool(((values > 0) & (values < 1)).any() and not ((values < 0) | (values > 1)).any())

    def _share_adding_up(self, places: list[int], closely: bool = False) -> float:
        """Of the rows, to 1 or to 100. Columns of only 0 and 1 are a one-hot feature."""
        values = np.stack(list(map(self._sample, places)), 1)
        if len(places) < 2 or (not closely and np.isin(values, (0, 1)).all()):
            return 0
        slack = LEAST_SLACK if closely else min(MOST_SLACK, LEAST_SLACK * len(places))
        with np.errstate(over="ignore"):
            sums = np.abs(values).sum(1)
        return max(float(np.mean(np.abs(sums / whole - 1) <= slack)) for whole in (1, 100))


def _is_identifier(name: str) -> bool:
    return is_id(name) or is_nameless(name) or column_key(name) in ("input", ".row", "filename")


def _in_order(labels: set[str]) -> list[str]:
    """As scikit-learn sorts classes."""
    try:
        return sorted(labels, key=float)
    except ValueError:
        return sorted(labels)
