"""The commands that train and use models."""

import json
import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from myna.cli import options as o
from myna.cli.printing import describe_audit, describe_predictions, describe_scores, show
from myna.errors import InputError
from myna.messages import log
from myna.tasks import get_task
from myna.text import count


def train(
    data: o.Data,
    out: Annotated[Path, Option(metavar="RUN", help="The folder to write the run to.")],
    task: o.Task = None,
    target: o.Target = None,
    features: o.Features = None,
    group: o.Group = None,
    time: o.Time = None,
    ignore_index: o.IgnoreIndex = None,
    unlabelled: o.Unlabelled = None,
    class_weight: o.ClassWeight = None,
    recall: o.Recall = None,
    trust_labels: o.TrustLabels = False,
    exclude: o.Exclude = None,
    backbone: o.Backbone = None,
    size: o.Size = None,
    finetune: o.Finetune = False,
    loss: o.Loss = None,
    optimizer: o.Optimizer = None,
    hidden: o.Hidden = None,
    activation: o.Activation = None,
    epochs: o.Epochs = None,
    batch_size: o.BatchSize = None,
    lr: o.Lr = None,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    no_thumbnails: o.NoThumbnails = False,
    resume: Annotated[bool, Option("--resume", help="Go on with an interrupted run in --out.")] = False,
    overwrite: o.Overwrite = False,
    as_json: o.AsJson = False,
) -> None:
    """Train, calibrate and score a model, and write a report.

    \b
    Examples:
      myna train photos --out runs/first
      myna train prices.csv --target price --out runs/prices
      myna train boxes/data.yaml --finetune --out runs/boxes
    """
    given = _given(locals())
    import myna
    from myna import ranks

    metrics = myna.train(**given).metrics
    if not ranks.is_spare():
        _finish_training(metrics, out, "TABLE.csv" if metrics.get("unit") == "row" else "PHOTO", as_json)


def _given(arguments: dict[str, Any]) -> dict[str, Any]:
    """A command's arguments as its Python function takes them."""
    given = {name: value for name, value in arguments.items() if value is not None and name != "as_json"}
    given["thumbnails"] = not given.pop("no_thumbnails")
    return given


def demo(
    out: Annotated[Path, Option(metavar="RUN", help="The folder to write the run to.")] = Path("runs/demo"),
    overwrite: o.Overwrite = False,
    as_json: o.AsJson = False,
) -> None:
    """Train on handwritten digits, with no download.

    Example: myna demo --out runs/demo
    """
    from myna import demo

    model, digits = demo.demo(out, overwrite)
    _finish_training(model.metrics, out, str(digits / "test" / "8"), as_json)


def _finish_training(metrics: Any, out: Path, example: str, as_json: bool) -> None:
    show([json.dumps(metrics)] if as_json else describe_scores(metrics))
    if metrics["flagged"]:
        log(f"{out / 'suspects.csv'} ranks the labels, and flags {metrics['flagged']:,} as probably wrong.")
    for key, noun in (("skipped", "skipped input"), ("repaired", "repair")):
        if metrics[key]:
            log(f"{out / f'{key}.csv'} lists the {count(metrics[key], noun)}.")
    command = ["myna", "predict", str(out), example, *["--out", "found"] * get_task(metrics["task"]).targets.dense]
    log(f"Open {out / 'report.html'} for the report. Try next: {shlex.join(command)}")


def predict(
    run: o.Run,
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help="Photos, folders of photos, or a table.")],
    out: Annotated[
        Path | None, Option(metavar="PATH", help="A CSV file for labels or numbers; a folder for boxes or masks.")
    ] = None,
    min_score: Annotated[
        float | None, Option(metavar="P", help="Leave out less likely boxes.  [default: chosen in training]")
    ] = None,
    device: o.Device = "auto",
    as_json: Annotated[bool, Option("--json", help="Print one line of JSON for each input.")] = False,
) -> None:
    """Find labels, numbers, boxes or masks, and say how sure each is.

    Example: myna predict runs/first photo.jpg more-photos --out labels.csv
    """
    import myna

    model = myna.load(run, device=device)
    if get_task(model.task).needs_pictures and not out:
        raise InputError("This model's answers are pictures. Name a folder for them with --out.")
    predictions = model.predict(inputs, out, min_score=min_score)
    if out:
        log(f"Wrote {count(len(predictions), 'prediction')} to {out}.")
    if as_json or not out:
        show(map(json.dumps, predictions) if as_json else describe_predictions(model.task, predictions))


def evaluate(
    run: o.Run,
    data: o.Data,
    target: o.Target = None,
    unlabelled: o.Unlabelled = None,
    device: o.Device = "auto",
    as_json: o.AsJson = False,
) -> None:
    """Score a run on labelled data.

    It uses the test split, or else the validation split, or else all of it.

    Example: myna evaluate runs/first new-photos
    """
    import myna

    metrics = myna.load(run, device=device).evaluate(data, target=target, unlabelled=unlabelled)
    show([json.dumps(metrics)] if as_json else describe_scores(metrics))


def audit(
    data: Annotated[
        Path, Argument(metavar="DATA", help="Data as for myna train, or a CSV file of any model's predictions.")
    ],
    out: Annotated[Path | None, Option(metavar="DIR", help="A folder for suspects.csv and a report.")] = None,
    task: o.Task = None,
    target: o.Target = None,
    features: o.Features = None,
    group: o.Group = None,
    ignore_index: o.IgnoreIndex = None,
    unlabelled: o.Unlabelled = None,
    exclude: o.Exclude = None,
    backbone: o.Backbone = None,
    size: o.Size = None,
    finetune: o.Finetune = False,
    epochs: o.Epochs = None,
    seed: o.Seed = 0,
    device: o.Device = "auto",
    no_thumbnails: o.NoThumbnails = False,
    as_json: o.AsJson = False,
) -> None:
    """Find probably wrong labels, duplicates and leaks.

    Predictions need a column called label, one column of probabilities for each class, and may have an id.

    \b
    Examples:
      myna audit photos --out checked
      myna audit predictions.csv
    """
    given = _given(locals())
    import myna

    result = myna.audit(**given)
    show([json.dumps(result)] if as_json else describe_audit(result))
    log(f"Open {out / 'report.html'} to see them." if out else "--out DIR writes the whole list and a report.")


def export(
    run: o.Run, out: Annotated[Path, Option(metavar="FILE.onnx", help="The file to write.")], as_json: o.AsJson = False
) -> None:
    """Write a model of photos as one ONNX file.

    Example: myna export runs/first --out first.onnx
    """
    import myna

    size = myna.load(run, device="cpu").export(out).stat().st_size
    log(f"Wrote {out} ({size / 1e6:,.1f} MB). Its input 'image' is an upright H × W × 3 array of bytes.")
    show([json.dumps({"file": str(out), "bytes": size})] * as_json)


def cache(clear: Annotated[bool, Option("--clear", help="Empty it.")] = False, as_json: o.AsJson = False) -> None:
    """Show where the feature cache is, and its size.

    Example: myna cache --clear
    """
    from myna.features import cache

    if clear:
        cache.clear()
    folder, size, cap = cache.folder(), cache.size(), cache.size_cap()
    about = {"folder": str(folder), "bytes": size, "cap_bytes": cap}
    show([json.dumps(about) if as_json else f"{folder}: {size / 1e6:,.1f} MB of at most {cap / 1e9:g} GB"])
