"""The options that name classes: `class_weight` and `recall`."""

import math
from collections.abc import Mapping
from typing import Any

from myna.data.files import class_name, clean_name
from myna.errors import InputError
from myna.messages import option
from myna.text import some

Choice = str | Mapping[Any, float] | None


def class_weights(choice: Choice, counts: Mapping[str, int]) -> dict[str, float]:
    """A weight for each class that has one other than 1."""
    if isinstance(choice, str) and choice == "balanced":
        return {name: sum(counts.values()) / (len(counts) * size) for name, size in counts.items()}
    pairs = [item.rpartition("=")[::2] for item in choice.split(",")] if isinstance(choice, str) else _items(choice)
    if pairs is None or not all(name != "" and 1e-6 <= _number(weight) <= 1e6 for name, weight in pairs):
        raise InputError(
            f"{option('class_weight')} is '{choice}'. Give 'balanced' or NAME=W,... with W from 1e-6 to 1e6."
        )
    return {_known(name, counts, "class_weight"): float(weight) for name, weight in pairs}


def recall_goal(choice: Choice, counts: Mapping[str, int]) -> tuple[tuple[str, ...], float] | None:
    """The classes that an alert is for, and the share of them that it is to catch."""
    if choice is None:
        return None
    pairs = [choice.rpartition("=")[::2]] if isinstance(choice, str) else _items(choice)
    shares = {_number(share) for _, share in pairs or ()}
    if not pairs or len(shares) > 1 or not 0 < min(shares) <= 1 or pairs[0][0] == "":
        raise InputError(
            f"{option('recall')} is '{choice}'. Give classes and one share up to 1, as in crack,dent=0.98."
        )
    names = [name for name, _ in pairs]
    if isinstance(choice, str) and clean_name(names[0]) not in counts:  # A class's own name may hold a comma.
        names = names[0].split(",")
    classes = tuple(dict.fromkeys(_known(name, counts, "recall") for name in names))
    if len(classes) == len(counts):
        raise InputError(f"{option('recall')} names every class, so every input would raise an alert.")
    return classes, shares.pop()


def _items(choice: object) -> list[tuple[Any, Any]] | None:
    return list(choice.items()) if isinstance(choice, Mapping) else [] if choice is None else None


def _number(value: Any) -> float:
    try:
        return float(value)
    except (ValueError, TypeError):
        return math.nan


def _known(name: object, counts: Mapping[str, int], argument: str) -> str:
    text = clean_name(str(name))
    if (found := text if text in counts else class_name(text)) not in counts:
        raise InputError(f"{option(argument)} names '{text}', and the classes are: {some(counts, 20)}.")
    return found
