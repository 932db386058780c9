"""Results as lines for a terminal."""

import sys
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from myna.tasks import get_task
from myna.text import answer, count, percent, plural, printable, short, some

if TYPE_CHECKING:
    from myna.tasks.display import Grid

_SHOWN_ITEMS, _SHOWN_CLASSES = 20, 10


def show(lines: Iterable[str]) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    for line in lines:
        print(printable(line).encode(encoding, "backslashreplace").decode(encoding))
    sys.stdout.flush()


def describe_scores(scores: Any) -> Iterator[str]:
    task, unit, split = get_task(scores["task"]), scores["unit"], scores["split"]
    if not scores[plural(unit)]:
        yield f"The model is not measured: there are too few {unit}s to hold any out."
        return
    yield f"On {count(scores[plural(unit)], unit if split == 'all' else f'{split} {unit}')}:"
    figures: list[tuple[str, str, str]] = list(task.figures(scores))
    if "unfamiliar" in scores:
        figures.append(("Unfamiliar", percent(scores["unfamiliar"]), "are unlike the training data"))
    width = max(len(value) for _, value, _ in figures)
    yield from (f"  {title:19}{value:{width}}  {meaning}" for title, value, meaning in figures)
    for grid in task.grids(scores):
        yield from _grid(grid)
    if absent := [entry.name for entry in task.class_scores(scores) if entry.score is None]:
        yield f"Not measured: {some(absent)}."
    yield from (f"{title}. {text}" for title, text in task.cautions(scores))
    if rest := scores["without_seen"]:
        seen = count(scores["seen_in_training"], unit)
        yield f"Also in the training data: {seen}. Without those: {_headline(scores['task'], rest)}."
    elif scores["seen_in_training"]:
        yield f"The model was trained on all of these {unit}s, so this score says nothing about new ones."
    if whole := scores.get("with_excluded"):
        yield f"With the {plural(unit)} that --exclude leaves out: {_headline(scores['task'], whole)}."
    if names := scores.get("training", {}).get("giveaways"):
        yield f"The score may be too good: the target follows from {some(names)} alone."
    if split == "held-out" and not scores["training"]["grouped"]:
        related = "video frames or bursts" if unit == "photo" else "several rows from one person or place"
        group = "" if task.targets.dense else ", or --group"
        yield f"Myna held these out itself. With {related} the score may flatter: use a test split{group}."


def _headline(task: str, scores: Any) -> str:
    return ", ".join(f"{metric.title} {metric.text(scores)}" for metric in get_task(task).metrics)


def _grid(grid: "Grid") -> Iterator[str]:
    rows = [[short(printable(cell), 30) for cell in row] for row in (grid.header, *grid.rows[:_SHOWN_CLASSES])]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    yield ""
    for name, *cells in rows:
        yield f"  {name:{first}}" + "".join(f"  {cell:>{width}}" for cell, width in zip(cells, widths, strict=True))
    if grid.total > _SHOWN_CLASSES:
        yield f"  and {grid.total - _SHOWN_CLASSES:,} more, in --json and the report"


def describe_predictions(task: str, predictions: Iterable[Any]) -> Iterator[str]:
    for prediction in predictions:
        first, *details = get_task(task).describe(prediction)
        name = f"{prediction['input']}" + ("" if prediction.get("id") is None else f" ({prediction['id']})")
        reason = prediction.get("unfamiliar_reason", "unlike the training data")
        yield f"{name}: {first}" + f" (unfamiliar: {reason})" * prediction.get("unfamiliar", False)
        yield from details


def describe_audit(result: Any) -> Iterator[str]:
    from myna.api.audit import NOT_JUDGED

    items, unit = result["items"], result["unit"]
    flagged = [item for item in items if item["flagged"]]
    unjudged = sum(item.get("problem") == NOT_JUDGED for item in items)
    yield f"Probably wrong: the labels of {len(flagged):,} of {count(len(items) - unjudged, unit)}."
    if unjudged:
        yield f"Not judged, since no model could learn without them: {count(unjudged, unit)}."
    if flagged and unit == "row" and isinstance(flagged[0]["input"], int):
        yield "Rows are counted from 0, below the header."
    if not flagged:
        yield "The most surprising:"
    for item in flagged[:_SHOWN_ITEMS] or items[:5]:
        label, suggested = answer(item["label"]), answer(item["suggested"])
        change = (
            f"{label}, but looks like {suggested}" if label and suggested not in ("", label) else label or suggested
        )
        problem = f" ({item['problem']})" if "problem" in item else ""
        yield f"  {item['surprise_bits']:5.1f} bits  {item['input']}: {change}{problem}"
    if len(flagged) > _SHOWN_ITEMS:
        yield f"  and {len(flagged) - _SHOWN_ITEMS:,} more"
    titles = {"duplicates": "Duplicates", "conflicts": "With different labels", "leaks": "In several splits"}
    for key, title in titles.items():
        if groups := result[key]:
            yield f"{title}: {count(len(groups), 'group')}, such as {some(groups[0], 3)}."
    if (score := result["score"]) and (rest := score.get("without_seen")):
        with_leaks, without = _headline(result["task"], score), _headline(result["task"], rest)
        yield f"On the {score['split']} split: {with_leaks}. Without the leaks: {without}."
