"""The arguments and options that commands share, with their help."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from myna.tasks import TASKS

_LOSSES = "".join(f"To {task}: {', '.join(losses.split())}. " for task, (_, losses) in TASKS.items())
_LOSSES += "The first of each is the default. Or your own, as module:function."


def spell(name: str, value: object) -> str:
    """An argument of Python's as an option."""
    return "--" + name.replace("_", "-") + ("" if value is None or value is True else f" {value}")


Run = Annotated[Path, Argument(metavar="RUN", help="A folder that myna train wrote.")]
Data = Annotated[
    Path, Argument(metavar="DATA", help="Class folders; photos with a table, boxes or masks; or a table by itself.")
]
Task = Annotated[str | None, Option(metavar="NAME", help=f"One of {', '.join(TASKS)}, where the data leaves it open.")]
Target = Annotated[str | None, Option(metavar="COLUMN", help="The column that holds the labels or numbers.")]
Features = Annotated[str | None, Option(metavar="A,B,...", help="The columns to learn from.  [default: all but IDs]")]
Group = Annotated[
    str | None, Option(metavar="COLUMN", help="Examples that share a value, such as a patient, stay in one fold.")
]
Time = Annotated[
    str | None, Option(metavar="COLUMN", help="Score and calibrate for later rows than the model learns from.")
]
IgnoreIndex = Annotated[int | None, Option(metavar="N", help="A mask value that means unlabelled.")]
Unlabelled = Annotated[
    str | None, Option(metavar="background|skip", help="What photos with no label file are, where there are many.")
]
ClassWeight = Annotated[str | None, Option(metavar="balanced|NAME=W,...", help="Make some classes count for more.")]
Recall = Annotated[
    str | None, Option(metavar="CLASS,...=0.98", help="Add an alert that catches this share of those classes.")
]
TrustLabels = Annotated[
    bool, Option("--trust-labels", help="Learn every photo's label as it is, even where many look wrong.")
]
Exclude = Annotated[
    Path | None, Option(metavar="FILE.csv", help="Leave out what it lists, or what a suspects.csv flags.")
]
Backbone = Annotated[
    str | None, Option(metavar="NAME|FOLDER|none", help="A timm model, or none for a small CNN.  [default: DINOv2-S]")
]
Size = Annotated[int | None, Option(metavar="PIXELS", help="The side that photos are resized to.")]
Finetune = Annotated[bool, Option("--finetune", help="Go on to train the backbone too. Slower, and often better.")]
Loss = Annotated[str | None, Option(metavar="NAME", help=_LOSSES)]
Optimizer = Annotated[
    str | None, Option(metavar="adamw|sgd|gd|lbfgs", help="gd and lbfgs take all the examples at each step.")
]
Hidden = Annotated[str | None, Option(metavar="128,64", help="The widths of an MLP's or a small CNN's layers.")]
Activation = Annotated[str | None, Option(metavar="NAME", help="For those layers: relu, leaky-relu, sigmoid or gelu.")]
Epochs = Annotated[int | None, Option(metavar="N", help="Passes over the data. Not for a frozen, linear classifier.")]
BatchSize = Annotated[int | None, Option(metavar="N", help="Examples or crops per step, over all processes.")]
Lr = Annotated[float | None, Option(metavar="RATE", help="The peak learning rate.")]
Seed = Annotated[int, Option(metavar="N", help="Decides the folds, the initial weights and the augmentation.")]
Device = Annotated[str, Option(metavar="NAME", help="auto, cpu, cuda, cuda:1 or mps.")]
NoThumbnails = Annotated[bool, Option("--no-thumbnails", help="Keep your photos out of the report.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a run that is already in --out.")]
AsJson = Annotated[bool, Option("--json", help="Print the results as JSON.")]
