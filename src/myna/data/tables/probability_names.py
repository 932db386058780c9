"""What common tools call the columns of their predictions: true labels, predicted labels and probabilities."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from myna.data.files import class_name
from myna.data.tables.header import column_key

# As column keys, the surest first. A table of features uses only the plain ones.
TRUTH = ("ytrue", "truelabel", "trueclass", "truth", "groundtruth", "true", "actual", "observed", "obs", "ytest")
PLAIN_TRUTH = ("target", "label", "labels", "class", "y")

_PROBABILITY = r"(?:probabilit(?:y|ies)|probas?|probs?)"
_WORD = rf"(?:{_PROBABILITY}|prediction|predicted|pred|scores?|confidence|conf|class|pr|p)"
_PREDICTED = re.compile(r"\.?y?(pred(s|ict|icted|ictions?)?|hat)\.?(label|class|y)?|(label|class)pred(icted|iction)?")
_SURE = re.compile(rf"{_PROBABILITY}|^\.pred_|^p ?\(", re.IGNORECASE)
_PATTERNS = [
    re.compile(pattern, re.IGNORECASE | re.DOTALL)
    for pattern in (
        rf"({_WORD} ?\()(.+)(\))",  # p(cat)
        rf"((?:.*?[ ._])??(?:{_WORD}[ ._])+)(.+)()",  # prob_cat, prob.cat, .pred_cat, prediction_score_cat
        rf"({_WORD}?)(-?\d+)()",  # p0, or 0 as pandas numbers a matrix's columns
        rf"()(.+)([ ._]{_WORD})",  # cat_prob
    )
]


class Family(NamedTuple):
    """Columns whose names differ only in a class."""

    classes: dict[int, str]  # By the column's place.
    is_sure: bool  # Whether the names say "probability". `score_1` and `p1` may be features.


def families(names: list[str]) -> list[Family]:
    """The largest first."""
    found: dict[tuple[str, str], dict[int, str]] = defaultdict(dict)
    for place, name in enumerate(names):
        if not is_predicted(name) and (match := next(filter(None, (p.fullmatch(name) for p in _PATTERNS)), None)):
            found[match[1].casefold(), match[3].casefold()][place] = match[2].strip()
    listed = (Family(classes, bool(_SURE.search("".join(affixes)))) for affixes, classes in found.items())
    return sorted(listed, key=lambda family: (-len(family.classes), not family.is_sure))


def is_predicted(name: str) -> bool:
    """Such as `y_pred`, H2O's `predict`, PyCaret's `prediction_label` and tidymodels' `.pred_class`."""
    return bool(_PREDICTED.fullmatch(column_key(name)))


def may_be_probability(name: str) -> bool:
    return any(re.fullmatch(rf"y?{_WORD}\d*", word) for word in re.split(r"[\W_]+", name.casefold()))


def match_classes(labels: Iterable[str], classes: Iterable[str]) -> dict[str, str]:
    """The class that each label names. Another spelling counts only where it can mean no other class."""
    labels, classes, alike = set(labels), list(classes), defaultdict[str, list[str]](list)
    for name in classes:
        alike[loosely(name)].append(name)
    found = {label: same[0] for label in labels if len(same := alike[loosely(label)]) == 1}
    exact = {label: label for label in labels.intersection(classes)}
    return {label: name for label, name in found.items() if name not in exact or _is_respelt(label, name)} | exact


def _is_respelt(label: str, name: str) -> bool:
    """Beside `cat`, the label `Cat` may be a class of its own. Beside 3, 3.0 is not."""
    return class_name(label.removeprefix("'")) == class_name(name)


def loosely(name: str) -> str:
    """Tools put an underscore or a full stop in place of a space or a hyphen in a column's name."""
    return re.sub(r"(?<=.)[-._ ]", " ", class_name(name.removeprefix("'")).casefold())
