"""Results in plain words."""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from myna.console import count, printable, some

_PHOTOS = {"test": "test photo", "validation": "validation photo", "held-out": "held-out photo", "all": "photo"}


def show(lines: Iterable[str]) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    for line in lines:
        print(printable(line).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def describe_score(metrics: dict[str, Any]) -> Iterator[str]:
    if not metrics["photos"]:
        yield "The model is not measured: there are too few photos to hold any out."
        return
    figures, headline = _TASKS[metrics["task"]]
    yield f"On {count(metrics['photos'], _PHOTOS[metrics['split']])}:"
    yield from (f"  {title:15}{text}" for title, text in figures(metrics))
    if absent := [name for name, result in metrics["classes"].items() if None in result.values()]:
        yield f"  Not measured   {some(absent)}"
    if rest := metrics["without_seen"]:
        seen = count(metrics["seen_in_training"], "photo")
        yield f"Also in the training data: {seen}. Without those, {headline(rest)}."
    elif metrics["seen_in_training"]:
        yield "The model was trained on all of these photos, so this score says nothing about new ones."
    if metrics["split"] == "held-out" and not metrics["training"]["grouped"]:
        yield (
            "Myna held these out itself and kept only identical photos together. With video frames or bursts the "
            f"score may flatter: use a test split{', or --group' if metrics['task'] == 'classify' else ''}."
        )


def _label_figures(metrics: dict[str, Any]) -> Iterator[tuple[str, str]]:
    yield "Accuracy", _accuracy(metrics)
    yield "Surprise", f"{metrics['bits']:.3f} bits per photo; guessing costs {metrics['guessing_bits']:.3f}"
    yield "Calibration", f"confidence is {100 * metrics['calibration_error']:.1f} points from accuracy, on average"
    yield "95% sets", f"{metrics['coverage']:.1%} hold the truth; {metrics['set_size']:.2f} labels on average"
    yield "Unfamiliar", f"{metrics['unfamiliar']:.1%} of photos"
    for i, pair in enumerate(metrics["confusions"][:3]):
        text = f"{pair['label']} taken for {pair['predicted']}: {count(pair['photos'], 'photo')}"
        yield "" if i else "Most confused", text


def _box_figures(metrics: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if metrics["map"] is None:
        yield "No objects", "these photos hold no box of the model's classes, so there is no score"
        return
    yield "mAP50", f"{_share(metrics['map50'])}: are the objects found?"
    yield "mAP50-95", f"{_share(metrics['map'])}: and how closely do the boxes fit?"
    right, found = _share(metrics["precision"]), _share(metrics["recall"])
    yield (
        f"Scores ≥ {metrics['min_score']:.2f}",
        f"{right} of these boxes are right, and they find {found} of the objects",
    )
    if metrics["calibration_error"] is not None:
        yield "Calibration", f"scores are {100 * metrics['calibration_error']:.1f} points from the share that is right"
    yield "Weakest", _weakest(metrics, "map50")


def _mask_figures(metrics: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if sum(result["pixels"] > 0 for result in metrics["classes"].values()) < 2:
        yield "No objects", "these masks hold at most one class, so the score says little"
    yield "Mean IoU", f"{_share(metrics['miou'])}: the overlap of true and predicted regions, averaged over classes"
    if metrics["bits"] is not None:
        yield "Pixels", f"{metrics['pixel_accuracy']:.1%} are right; the surprise is {metrics['bits']:.3f} bits each"
    yield "Weakest", _weakest(metrics, "iou")


def _share(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}"


def _weakest(metrics: dict[str, Any], key: str) -> str:
    measured = sorted((result[key], name) for name, result in metrics["classes"].items() if result[key] is not None)
    return ", ".join(f"{name} ({share:.1%})" for share, name in measured[:3]) or "n/a"


_TASKS: dict[str, tuple[Any, Callable[[dict[str, Any]], str]]] = {
    "classify": (_label_figures, lambda m: f"accuracy is {_accuracy(m)} and surprise is {m['bits']:.3f} bits"),
    "detect": (_box_figures, lambda m: f"mAP50 is {_share(m['map50'])} and mAP50-95 is {_share(m['map'])}"),
    "segment": (_mask_figures, lambda m: f"mean IoU is {_share(m['miou'])}"),
}


def _accuracy(metrics: dict[str, Any]) -> str:
    low, high = metrics["accuracy_interval"]
    return f"{metrics['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%})"


def describe_predictions(predictions: Iterable[dict[str, Any]]) -> Iterator[str]:
    for prediction in predictions:
        if "boxes" in prediction:
            yield f"{prediction['input']}: {count(len(prediction['boxes']), 'object')}"
            for box in prediction["boxes"]:
                yield "  {} {} from {:.0f}, {:.0f} to {:.0f}, {:.0f}".format(
                    box["label"], _chance(box["score"]), *box["xyxy"]
                )
            continue
        best, *others = (f"{name} {_chance(prediction['probabilities'][name])}" for name in prediction["set"])
        line = f"{prediction['input']}: {best}" + (f", or {some(others, 4)}" if others else "")
        yield line + (" (unfamiliar: unlike the training photos)" if prediction["unfamiliar"] else "")


def _chance(probability: float) -> str:
    return "(>99.9%)" if probability > 0.999 else f"({probability:.1%})"
