"""Results in plain words."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from myna.console import count, printable, some

_PHOTOS = {"test": "test photo", "validation": "validation photo", "held-out": "held-out photo", "all": "photo"}


def show(lines: Iterable[str]) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    for line in lines:
        print(printable(line).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def describe_score(metrics: dict[str, Any]) -> Iterator[str]:
    if not metrics["photos"]:
        yield "Accuracy is not measured: there are too few photos to hold any out."
        return
    yield f"On {count(metrics['photos'], _PHOTOS[metrics['split']])}:"
    yield f"  Accuracy       {_accuracy(metrics)}"
    yield f"  Surprise       {metrics['bits']:.3f} bits per photo; guessing costs {metrics['guessing_bits']:.3f}"
    yield f"  Calibration    confidence is {100 * metrics['calibration_error']:.1f} points from accuracy, on average"
    yield f"  95% sets       {metrics['coverage']:.1%} hold the truth; {metrics['set_size']:.2f} labels on average"
    yield f"  Unfamiliar     {metrics['unfamiliar']:.1%} of photos"
    for i, pair in enumerate(metrics["confusions"][:3]):
        title = "" if i else "Most confused"
        yield f"  {title:15}{pair['label']} taken for {pair['predicted']}: {count(pair['photos'], 'photo')}"
    if absent := [name for name, result in metrics["classes"].items() if not result["photos"]]:
        yield f"  Not measured   {some(absent)}"
    if rest := metrics["without_seen"]:
        yield (
            f"Also in the training data: {count(metrics['seen_in_training'], 'photo')}. "
            f"Without those, accuracy is {_accuracy(rest)} and surprise is {rest['bits']:.3f} bits."
        )
    elif metrics["seen_in_training"]:
        yield "The model was trained on all of these photos, so this score says nothing about new ones."
    if metrics["split"] == "held-out" and not metrics["training"]["grouped"]:
        yield (
            "Myna held these out itself and kept only identical photos together. "
            "With video frames or bursts the score may flatter: use a test split, or --group."
        )


def _accuracy(metrics: dict[str, Any]) -> str:
    low, high = metrics["accuracy_interval"]
    return f"{metrics['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%})"


def describe_predictions(predictions: Iterable[dict[str, Any]]) -> Iterator[str]:
    for prediction in predictions:
        best, *others = (f"{name} {_chance(prediction['probabilities'][name])}" for name in prediction["set"])
        line = f"{prediction['input']}: {best}" + (f", or {some(others, 4)}" if others else "")
        yield line + (" (unfamiliar: unlike the training photos)" if prediction["unfamiliar"] else "")


def _chance(probability: float) -> str:
    return "(>99.9%)" if probability > 0.999 else f"({probability:.1%})"
