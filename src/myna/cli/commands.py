"""The commands that train and use models."""

import json
import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from myna.cli.wording import describe_predictions, describe_score, show
from myna.console import count, say

Run = Annotated[Path, Argument(metavar="RUN", help="A folder that myna train wrote.")]
Data = Annotated[Path, Argument(metavar="DATA", help="Class folders, or photos with a metadata.csv.")]
Target = Annotated[str | None, Option(metavar="COLUMN", help="The column of metadata.csv that holds the labels.")]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda, cuda:1 or mps.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a run that is already in --out.")]
AsJson = Annotated[bool, Option("--json", help="Print the results as JSON.")]


def train(
    data: Data,
    out: Annotated[Path, Option(metavar="RUN", help="The folder to write the run to.")],
    task: Annotated[str | None, Option(metavar="classify", help="Needed only where the data is ambiguous.")] = None,
    target: Target = None,
    group: Annotated[
        str | None, Option(metavar="COLUMN", help="Photos that share a value, such as a patient, stay in one fold.")
    ] = None,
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
    loss: Annotated[str, Option(metavar="NAME", help="cross-entropy, focal or mse.")] = "cross-entropy",
    epochs: Annotated[int | None, Option(metavar="N", help="With --backbone none: passes over the photos.")] = None,
    batch_size: Annotated[int | None, Option(metavar="N", help="With --backbone none: photos per step.")] = None,
    lr: Annotated[float | None, Option(metavar="RATE", help="With --backbone none: the peak learning rate.")] = None,
    seed: Annotated[int, Option(metavar="N", help="Decides the folds and the initial weights.")] = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Train, calibrate and score a photo classifier.

    Example: myna train photos --out runs/first
    """
    import myna

    options: dict[str, Any] = {"task": task, "target": target, "group": group, "class_weight": class_weight}
    options |= {"backbone": backbone, "size": size, "loss": loss, "epochs": epochs, "batch_size": batch_size, "lr": lr}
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
    say(f"The run is in {out}. Try next: {shlex.join(['myna', 'predict', str(out), example])}")


def predict(
    run: Run,
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help="Photos, or folders of photos.")],
    out: Annotated[Path | None, Option(metavar="FILE.csv", help="Write the predictions to a table.")] = None,
    device: Device = "auto",
    as_json: Annotated[bool, Option("--json", help="Print one line of JSON for each photo.")] = False,
) -> None:
    """Label photos, and say how sure each label is.

    Example: myna predict runs/first photo.jpg more-photos --out labels.csv
    """
    import myna
    from myna.api.predictions import check_table_destination, write_table

    model = myna.load(run, device=device)
    if out:
        check_table_destination(out)
    predictions = model.predict(inputs)
    if out:
        write_table(out, predictions, model.classes)
        say(f"Wrote {count(len(predictions), 'prediction')} to {out}.")
    if as_json or not out:
        show(map(json.dumps, predictions) if as_json else describe_predictions(predictions))


def evaluate(run: Run, data: Data, target: Target = None, device: Device = "auto", as_json: AsJson = False) -> None:
    """Score a run on labelled photos.

    It uses their test split, or else their validation split, or else all of them.

    Example: myna evaluate runs/first new-photos
    """
    import myna

    metrics = myna.load(run, device=device).evaluate(data, target=target)
    show([json.dumps(metrics)] if as_json else describe_score(metrics))


def cache(clear: Annotated[bool, Option("--clear", help="Empty it.")] = False, as_json: AsJson = False) -> None:
    """Show where the feature cache is, and its size."""
    from myna.models import cache

    if clear:
        cache.clear()
    folder, size, cap = cache.folder(), cache.size(), cache.size_cap()
    facts = {"folder": str(folder), "bytes": size, "cap_bytes": cap}
    show([json.dumps(facts) if as_json else f"{folder}: {size / 1e6:,.1f} MB of at most {cap / 1e9:g} GB"])
