"""A training run, from the user's data to the run folder."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from myna import ranks
from myna.api.load import model_of
from myna.api.messages import say_skipped
from myna.api.model import Model, PathLike
from myna.api.preparing import backbone_for, fit_task, read_data, read_source
from myna.api.results import result_files
from myna.config import Config
from myna.console import log, silenced
from myna.errors import InputError
from myna.features.backbones.encoder import choose_device
from myna.runs import resume as resuming
from myna.runs.folder import RESULT_FILES, Run, check_destination, write_run
from myna.state import State, key_of
from myna.training.custom_loss import own_loss

if TYPE_CHECKING:
    from myna.tasks.vector.source import Source


def train(
    data: PathLike,
    out: PathLike,
    *,
    exclude: PathLike | None = None,
    device: str = "auto",
    overwrite: bool = False,
    resume: bool = False,
    thumbnails: bool = True,
    quiet: bool = False,
    **options: Any,
) -> Model:
    """Train on the photos or the table in `data`, write the run folder `out`, and return the model.

    `options` are those of `myna train`, with underscores: task, target, group, ignore_index, unlabelled, class_weight,
    trust_labels, backbone, size, finetune, loss, optimizer, hidden, activation, epochs, batch_size, lr and seed.
    Bad input raises `myna.InputError`.
    """
    settings, folder = Config.of(options), Path(out)
    if exclude is not None and Path(exclude).resolve() in {(folder / name).resolve() for name in RESULT_FILES}:
        raise InputError(f"Training would replace {exclude}. Copy it out of the run, or choose another --out.")
    with (
        ranks.joined(device if device == "auto" else choose_device(device)) as own_device,
        silenced(quiet or not ranks.is_first()),
    ):
        ranks.by_first(lambda: check_destination(folder, overwrite, resume))
        dataset, found, settings = read_data(Path(data), settings, None if exclude is None else Path(exclude))
        loss, backbone, own_device = own_loss(settings), backbone_for(settings), choose_device(own_device)
        # The backbone goes by its name, since a folder's path must stay out of the run.
        recorded = replace(settings, backbone=backbone.spec.name if backbone else "none", target=dataset.target)
        identity = resuming.identify(dataset, recorded, backbone)
        if resume and (finished := ranks.by_first(lambda: resuming.finished_run(folder, identity, overwrite))):
            log(f"{folder} is already finished.")
            return model_of(finished, device, quiet)

        from myna.training.trainer import Trainer

        with resuming.checkpointing(folder, identity, overwrite, resume) as checkpoints:
            source = read_source(dataset, found, backbone, settings, own_device)
            trained = fit_task(source, Trainer(settings, own_device, checkpoints, loss))
            dataset = replace(source.dataset, skipped=trained.skipped)
            say_skipped(dataset)
            facts = trained.task.description | {"settings": recorded.as_json(), "identity": key_of(**identity)}
            task = State(facts | _how_to_read(source, settings), trained.task.arrays)
            run = Run(trained.backbone, task, trained.summary(dataset))
            found_out = run.metrics, trained.verdicts, trained.sights, task.description["classes"]
            ranks.by_first(
                lambda: write_run(folder, run, result_files(dataset, *found_out, thumbnails, source.deep_range))
            )
    return model_of(run, device, quiet)


def _how_to_read(source: "Source", settings: Config) -> dict[str, Any]:
    """What prediction must know to read its inputs as training did."""
    if not source.preprocessing:
        return {"columns": [asdict(column) for column in source.dataset.columns]}
    return {"preprocessing": {"deep_range": source.deep_range} if settings.is_dense else asdict(source.preprocessing)}
