"""A training run, from the user's data to a model and its run folder."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from myna import pipeline, ranks
from myna.api.arguments import ByClass, Data, Loss, PathLike, Values, configured, read
from myna.api.model import Model
from myna.config import DEFAULT_BACKBONE
from myna.console import reporting
from myna.errors import InputError
from myna.features.backbones.encoder import choose_device
from myna.messages import log, option
from myna.runs.folder import RESULT_FILES, check_destination, write_run
from myna.runs.format import Run
from myna.runs.result_files import training_files
from myna.runs.resume import checkpointing, finished_run, identify
from myna.state import key_of


def train(
    data: Data,
    out: PathLike | None = None,
    *,
    labels: Values | None = None,
    task: str | None = None,
    target: str | None = None,
    features: str | Sequence[str] | None = None,
    group: str | Values | None = None,
    time: str | None = None,
    ignore_index: int | None = None,
    unlabelled: str | None = None,
    exclude: PathLike | None = None,
    class_weight: ByClass | None = None,
    recall: ByClass | None = None,
    trust_labels: bool = False,
    backbone: PathLike = DEFAULT_BACKBONE,
    size: int | None = None,
    finetune: bool = False,
    loss: Loss | None = None,
    optimizer: str | None = None,
    hidden: str | int | Sequence[int] | None = None,
    activation: str | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    lr: float | None = None,
    seed: int = 0,
    device: str = "auto",
    thumbnails: bool = True,
    resume: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
) -> Model:
    """Train, calibrate and score a model, and rank the labels that are probably wrong.

    An argument that is None is chosen from the data.

    Parameters
    ----------
    data
        The path of a folder of labelled photos, a CSV table, a data.yaml or a COCO file; a pandas, Polars or Arrow
        table, or a list of dicts; or, with `labels`, a list of photos as paths, PIL images, arrays or encoded bytes.
    out
        The run folder to write. Without it nothing is written but the cache, and `Model.save` can write it later.
    labels
        A class or a number for each photo or row in memory. A few different whole numbers are taken for classes.
    task
        "classify", "regress", "detect" or "segment", where the data leaves it open.
    target
        The column to predict. By default the one called label, target, class or y.
    features
        The columns to learn from. By default all but IDs and serial numbers.
    group
        A column, or for data in memory a value for each example. Examples that share one stay in one fold.
    time
        A table's column of dates or numbers. The model is then scored and calibrated for later rows than it learns
        from. By default Myna finds a date column, and does so if later rows prove harder.
    ignore_index
        A mask value that means unlabelled.
    unlabelled
        "background" or "skip": what photos without boxes or masks are, where there are many.
    exclude
        A CSV file whose `input` column lists examples to leave out, or an earlier run's suspects.csv, whose
        flagged training examples then go.
    class_weight
        "balanced", or a weight for each class that is not to have 1.
    recall
        As in "crack,dent=0.98" or {"crack": 0.98}. Predictions get an `alert` that catches that share of those classes.
    trust_labels
        Learn every photo's label as it is, even where many look wrong.
    backbone
        A timm model's name, a folder that holds one, or "none" for a small CNN from scratch.
    size
        The side in pixels that photos are resized to.
    finetune
        Go on to train the backbone too, and keep the result if it is better.
    loss
        One of the task's losses, "module:function", or a function of outputs and targets.
    optimizer
        "adamw", "sgd", "gd" or "lbfgs".
    hidden
        The widths of the layers of an MLP or a small CNN, as in (128, 64).
    activation
        For those layers: "relu", "leaky-relu", "sigmoid" or "gelu".
    epochs, batch_size, lr
        Passes over the data, examples per step, and the peak learning rate. Not for a frozen, linear classifier.
    seed
        Decides the folds, the initial weights and the augmentation.
    device
        "auto", "cpu", "cuda", "cuda:1" or "mps".
    thumbnails
        Whether the report shows your photos.
    resume
        Go on with an interrupted run in `out`.
    overwrite
        Replace a run that is already in `out`.
    quiet
        Print no messages and no progress to standard error.

    Returns
    -------
    Model
        Ready to predict. Its `metrics` hold the scores.

    Raises
    ------
    InputError
        For bad data or a bad argument. The message names the cause.

    Examples
    --------
    >>> import myna
    >>> flats = [{"area": area, "size": "large" if area > 80 else "small"} for area in range(20, 140)]
    >>> model = myna.train(flats, target="size", epochs=20, quiet=True)
    >>> model.predict({"area": 120})[0]["label"]
    'large'
    """
    config, folder = configured(locals()), None if out is None else Path(out)
    if not folder and resume:
        raise InputError(f"{option('resume', True)} needs the run's folder as {option('out')}.")
    if folder and exclude and Path(exclude).resolve() in {(folder / name).resolve() for name in RESULT_FILES}:
        raise InputError(
            f"Training would replace {exclude}. Copy it out of the run, or choose another {option('out')}."
        )
    with (
        ranks.joined(device if device == "auto" else choose_device(device)) as device,
        reporting(quiet or not ranks.is_first()),
    ):
        if folder:
            ranks.by_first(lambda: check_destination(folder, overwrite, resume))
        setup = pipeline.prepare(read(data, config, labels, group, exclude), config, device)
        identity = identify(setup)
        if folder and resume and (finished := finished_run(folder, identity, overwrite)):
            log(f"{folder} is already finished.")
            return Model(finished, setup.device, quiet)

        with checkpointing(folder, identity, overwrite, resume) if folder else nullcontext() as checkpoints:
            result = pipeline.train(*pipeline.featurize(setup), checkpoints)
            result.findings.dataset.log_skipped()
            files = ranks.by_first(lambda: training_files(result, thumbnails))
            run = Run(result.model, identity["settings"], key_of(**identity), result.metrics, files)
            if folder:
                ranks.by_first(lambda: write_run(folder, run))
    return Model(run, setup.device, quiet)
