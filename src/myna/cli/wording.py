"""Results in plain words."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from myna.console import count, printable, some

_SHOWN = 20


def show(lines: Iterable[str]) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    for line in lines:
        print(printable(line).encode(encoding, "backslashreplace").decode(encoding))
    sys.stdout.flush()


def describe_score(metrics: dict[str, Any]) -> Iterator[str]:
    unit, split = metrics["unit"], metrics["split"]
    if not metrics[f"{unit}s"]:
        yield f"The model is not measured: there are too few {unit}s to hold any out."
        return
    figures, headline = _TASKS[metrics["task"]]
    yield f"On {count(metrics[f'{unit}s'], unit if split == 'all' else f'{split} {unit}')}:"
    yield from (f"  {title:15}{text}" for title, text in figures(metrics))
    if absent := [name for name, result in metrics.get("classes", {}).items() if None in result.values()]:
        yield f"  Not measured   {some(absent)}"
    if rest := metrics["without_seen"]:
        yield f"Also in the training data: {count(metrics['seen_in_training'], unit)}. Without those, {headline(rest)}."
    elif metrics["seen_in_training"]:
        yield f"The model was trained on all of these {unit}s, so this score says nothing about new ones."
    if split == "held-out" and not metrics["training"]["grouped"]:
        related = "video frames or bursts" if unit == "photo" else "several rows from one person or place"
        group = "" if metrics["task"] in ("detect", "segment") else ", or --group"
        yield f"Myna held these out itself. With {related} the score may flatter: use a test split{group}."


def _number_figures(metrics: dict[str, Any]) -> Iterator[tuple[str, str]]:
    rmse, guessing, mae, width, noise, ignorance = (
        _number(metrics[key])
        for key in ("rmse", "guessing_rmse", "mae", "interval_width", "aleatoric_std", "epistemic_std")
    )
    yield "RMSE", f"{rmse}; guessing the mean gives {guessing}"
    yield "Mean error", mae
    yield "Log-likelihood", f"{metrics['log_likelihood']:.3f} nats per {metrics['unit']}"
    yield "90% intervals", f"{metrics['coverage']:.1%} hold the truth; {width} wide on average"
    yield "Doubt", f"± {noise} from noise in the data, ± {ignorance} from the model's ignorance"


def _number(value: float, digits: int = 4) -> str:
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:.{digits}g}"


def _label_figures(metrics: dict[str, Any]) -> Iterator[tuple[str, str]]:
    unit = metrics["unit"]
    yield "Accuracy", _accuracy(metrics)
    yield "Surprise", f"{metrics['bits']:.3f} bits per {unit}; guessing costs {metrics['guessing_bits']:.3f}"
    yield "Calibration", f"confidence is {100 * metrics['calibration_error']:.1f} points from accuracy, on average"
    yield "95% sets", f"{metrics['coverage']:.1%} hold the truth; {metrics['set_size']:.2f} labels on average"
    yield "Unfamiliar", f"{metrics['unfamiliar']:.1%} of {unit}s"
    for i, pair in enumerate(metrics["confusions"][:3]):
        text = f"{pair['label']} taken for {pair['predicted']}: {count(pair[f'{unit}s'], unit)}"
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
    "regress": (_number_figures, lambda m: f"RMSE is {_number(m['rmse'])}"),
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
        if "mean" in prediction:
            # Enough digits for the ends of a narrow interval to differ.
            digits = 3 + min(max(int(math.log10(abs(prediction["mean"]) / (prediction["std"] or 1) + 1)), 0), 12)
            mean, low, high = (_number(value, digits) for value in (prediction["mean"], *prediction["interval"]))
            yield f"{prediction['input']}: {mean} (90% interval {low} to {high})"
            continue
        best, *others = (f"{name} {_chance(prediction['probabilities'][name])}" for name in prediction["set"])
        line = f"{prediction['input']}: {best}" + (f", or {some(others, 4)}" if others else "")
        yield line + (" (unfamiliar: unlike the training data)" if prediction["unfamiliar"] else "")


def describe_audit(result: dict[str, Any]) -> Iterator[str]:
    items, unit = result["items"], result["unit"]
    flagged = [item for item in items if item["flagged"]]
    unjudged = sum(item.get("problem") == "not judged" for item in items)
    yield f"Probably wrong: the labels of {len(flagged):,} of {count(len(items) - unjudged, unit)}."
    if unjudged:
        yield f"Not judged, since no model could learn without them: {count(unjudged, unit)}."
    if flagged and unit == "row" and isinstance(flagged[0]["input"], int):
        yield "Rows are counted from 0, below the header."
    if not flagged:
        yield "The most surprising:"
    for item in flagged[:_SHOWN] or items[:5]:
        label, suggested = (_number(x) if isinstance(x, float) else x for x in (item["label"], item["suggested"]))
        change = (
            f"{label}, but looks like {suggested}" if label and suggested not in ("", label) else label or suggested
        )
        yield f"  {item['surprise_bits']:5.1f} bits  {item['input']}: {change}" + (
            f" ({item['problem']})" if "problem" in item else ""
        )
    if len(flagged) > _SHOWN:
        yield f"  and {len(flagged) - _SHOWN:,} more"
    for key, title in (
        ("duplicates", "Duplicates"),
        ("conflicts", "With different labels"),
        ("leaks", "In several splits"),
    ):
        if groups := result[key]:
            yield f"{title}: {count(len(groups), 'group')}, such as {some(map(str, groups[0]), 3)}."
    if (score := result["score"]) and (rest := score.get("without_seen")):
        headline = _TASKS[result["task"]][1]
        yield f"On the {score['split']} split, {headline(score)}. Without the leaks, {headline(rest)}."


def _chance(probability: float) -> str:
    return "(>99.9%)" if probability > 0.999 else f"({probability:.1%})"
