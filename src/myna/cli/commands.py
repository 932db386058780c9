"""The commands that train and use models."""

import json
import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from myna.cli.wording import describe_predictions, describe_score, show
from myna.console import count, say

Run = Annotated[Path, Argument(metavar="RUN", help="A folder that myna train wrote.")]
Data = Annotated[Path, Argument(metavar="DATA", help="Class folders, or photos with a metadata.csv, boxes or masks.")]
Target = Annotated[str | None, Option(metavar="COLUMN", help="The column of metadata.csv that holds the labels.")]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda, cuda:1 or mps.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a run that is already in --out.")]
Unlabelled = Annotated[
    str | None, Option(metavar="background|skip", help="What photos with no label file are, where there are many.")
]
AsJson = Annotated[bool, Option("--json", help="Print the results as JSON.")]
_LOSSES = (
    "Classes: cross-entropy, focal, mse. Boxes: giou, iou, diou, ciou, mse. Masks: dice-cross-entropy, cross-entropy, "
    "focal, dice, jaccard, tversky, lovasz. The first of each is the default."
)


def train(
    data: Data,
    out: Annotated[Path, Option(metavar="RUN", help="The folder to write the run to.")],
    task: Annotated[
        str | None, Option(metavar="classify|detect|segment", help="Needed only where the data is ambiguous.")
    ] = None,
    target: Target = None,
    group: Annotated[
        str | None, Option(metavar="COLUMN", help="Photos that share a value, such as a patient, stay in one fold.")
    ] = None,
    ignore_index: Annotated[int | None, Option(metavar="N", help="A mask value that means unlabelled.")] = None,
    unlabelled: Unlabelled = None,
    class_weight: Annotated[
        str | None, Option(metavar="balanced|NAME=W,...", help="Make some classes count for more.")
    ] = None,
    exclude: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Leave out the photos in its input column.")
    ] = None,
    backbone: Annotated[
        str | None,
        Option(metavar="NAME|FOLDER|none", help="A timm model, or none for a small CNN.  [default: DINOv2-S]"),
    ] = None,
    size: Annotated[int | None, Option(metavar="PIXELS", help="The side that photos are resized to.")] = None,
    loss: Annotated[str | None, Option(metavar="NAME", help=_LOSSES)] = None,
    epochs: Annotated[
        int | None, Option(metavar="N", help="Passes over the photos. Not for a frozen classifier.")
    ] = None,
    batch_size: Annotated[int | None, Option(metavar="N", help="Photos or crops per step. Likewise.")] = None,
    lr: Annotated[float | None, Option(metavar="RATE", help="The peak learning rate. Likewise.")] = None,
    seed: Annotated[int, Option(metavar="N", help="Decides the folds and the initial weights.")] = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Train, calibrate and score a classifier, detector or segmenter.

    Example: myna train photos --out runs/first
    """
    import myna

    options: dict[str, Any] = {"task": task, "target": target, "group": group, "class_weight": class_weight}
    options |= {"backbone": backbone, "size": size, "loss": loss, "epochs": epochs, "batch_size": batch_size, "lr": lr}
    options |= {"ignore_index": ignore_index, "unlabelled": unlabelled}
    given = {name: value for name, value in options.items() if value is not None}
    model = myna.train(data, out, exclude=exclude, seed=seed, device=device, overwrite=overwrite, **given)
    _finish_training(model.metrics, out, "PHOTO", as_json)


def demo(
    out: Annotated[Path, Option(metavar="RUN", help="The folder to write the run to.")] = Path("runs/demo"),
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Train on handwritten digits, with no download."""
    from myna.api import demo

    model, digits = demo.demo(out, overwrite)
    _finish_training(model.metrics, out, str(digits / "test" / "8"), as_json)


def _finish_training(metrics: dict[str, Any], out: Path, example: str, as_json: bool) -> None:
    show([json.dumps(metrics)] if as_json else describe_score(metrics))
    if metrics["skipped"]:
        say(f"{out / 'skipped.csv'} lists the {count(metrics['skipped'], 'skipped file')}.")
    if metrics["repaired"]:
        say(f"{out / 'repaired.csv'} lists the {count(metrics['repaired'], 'repair')}.")
    command = ["myna", "predict", str(out), example, *([] if metrics["task"] == "classify" else ["--out", "found"])]
    say(f"The run is in {out}. Try next: {shlex.join(command)}")


def predict(
    run: Run,
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help="Photos, or folders of photos.")],
    out: Annotated[
        Path | None, Option(metavar="PATH", help="A CSV file for labels; a folder for boxes or masks.")
    ] = None,
    min_score: Annotated[
        float | None, Option(metavar="P", help="Leave out less likely boxes.  [default: chosen in training]")
    ] = None,
    device: Device = "auto",
    as_json: Annotated[bool, Option("--json", help="Print one line of JSON for each photo.")] = False,
) -> None:
    """Find labels, boxes or masks in photos, and say how sure each is.

    Example: myna predict runs/first photo.jpg more-photos --out labels.csv
    """
    import myna

    model = myna.load(run, device=device)
    predictions = model.predict(inputs, out, min_score=min_score)
    if out:
        say(f"Wrote {count(len(predictions), 'prediction')} to {out}.")
    if as_json or not out:
        show(map(json.dumps, predictions) if as_json else describe_predictions(predictions))


def evaluate(
    run: Run,
    data: Data,
    target: Target = None,
    unlabelled: Unlabelled = None,
    device: Device = "auto",
    as_json: AsJson = False,
) -> None:
    """Score a run on labelled photos.

    It uses their test split, or else their validation split, or else all of them.

    Example: myna evaluate runs/first new-photos
    """
    import myna

    metrics = myna.load(run, device=device).evaluate(data, target=target, unlabelled=unlabelled)
    show([json.dumps(metrics)] if as_json else describe_score(metrics))


def cache(clear: Annotated[bool, Option("--clear", help="Empty it.")] = False, as_json: AsJson = False) -> None:
    """Show where the feature cache is, and its size."""
    from myna.models import cache

    if clear:
        cache.clear()
    folder, size, cap = cache.folder(), cache.size(), cache.size_cap()
    facts = {"folder": str(folder), "bytes": size, "cap_bytes": cap}
    show([json.dumps(facts) if as_json else f"{folder}: {size / 1e6:,.1f} MB of at most {cap / 1e9:g} GB"])
