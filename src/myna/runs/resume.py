"""Telling whether a run may go on from its checkpoint: only with the very same data and settings."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from myna import ranks
from myna.data.files import CHECKPOINT
from myna.errors import InputError
from myna.features.photos import PhotoFeaturizer
from myna.messages import log, option
from myna.pipeline import Setup
from myna.runs.folder import check_destination, read_manifest, read_run
from myna.runs.format import FORMAT_VERSION, Run
from myna.state import State, key_of
from myna.text import some
from myna.training.checkpoint_file import locked, remove_checkpoint
from myna.training.checkpoints import Checkpoints

Identity = dict[str, Any]


def identify(setup: Setup) -> Identity:
    dataset, targets = setup.dataset, setup.dataset.targets
    roles = [dataset.splits.tolist(), [""] * len(dataset) if dataset.groups is None else dataset.groups.tolist()]
    backbone = setup.featurizer.backbone if isinstance(setup.featurizer, PhotoFeaturizer) else None
    if dataset.unit == "row":
        data = {"the table": _hash(dataset.rows.digest(), targets.answers.tolist(), roles)}
    else:
        examples = enumerate(zip(dataset.ids, dataset.photos, *roles, strict=True))
        data = {str(name): _hash(photo.digest, targets.digest(row), role) for row, (name, photo, *role) in examples}
        data["the list of classes"] = _hash(targets.classes, dataset.label_format)
    # The backbone goes by its name, since a folder's path must stay out of the run.
    named = {"backbone": backbone.spec.name if backbone else "none", "target": dataset.label_format.column}
    identity = {"settings": setup.config.as_json() | named, "data": data, "weights": backbone and backbone.fingerprint}
    identity["format"] = FORMAT_VERSION
    if len(set(ranks.collect([key_of(**identity)]))) > 1:
        raise InputError(f"The processes of this job do not all have the same {dataset.source}, backbone and options.")
    return identity


def _hash(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def finished_run(folder: Path, identity: Identity, overwrite: bool) -> Run | None:
    """The run, if it is already whole. One of other data or settings is refused."""
    return ranks.by_first(lambda: _finished_run(folder, identity, overwrite))


def _finished_run(folder: Path, identity: Identity, overwrite: bool) -> Run | None:
    if (folder / CHECKPOINT).exists() or not read_manifest(folder):
        return None
    try:
        run = read_run(folder)
        if run.identity == key_of(**identity):
            return run
        old = identity | {"settings": run.settings, "format": FORMAT_VERSION if run.identity else None}
        changes = _changes(old, identity) or "the data has changed"
        raise InputError(
            f"Cannot resume {folder}, which is finished: {changes}. Replace it with {option('overwrite', True)}."
        )
    except InputError:
        if overwrite:
            return None
        raise


def _changes(old: Identity, new: Identity) -> str:
    if old.get("format") != new["format"]:
        return "it was made by another version of Myna"
    changes = [
        f"{option(name)} was {_spell(before)} and is now {_spell(now)}"
        for name, now in new["settings"].items()
        if (before := old["settings"].get(name)) != now
    ]
    if not changes and old["weights"] != new["weights"]:
        changes.append("the backbone's weights have changed")
    if names := sorted({name for name, _ in old["data"].items() ^ new["data"].items()}):
        changes.append(f"the data has changed ({some(names, 3)})")
    return "; ".join(changes)


def _spell(value: object) -> str:
    return "not given" if value is None or value is False else "given" if value is True else str(value)


@contextmanager
def checkpointing(folder: Path, identity: Identity, overwrite: bool, resume: bool) -> Iterator[Checkpoints]:
    """The checkpoint goes when the run is written, and after a failure if it holds nothing worth keeping."""
    with ExitStack() as stack:

        def claim() -> State | None:
            stack.enter_context(locked(folder))
            return check_destination(folder, overwrite, resume)  # Again: another run may have come since.

        saved = ranks.by_first(claim)
        if saved and (changes := _changes(saved.metadata["identity"], identity)):
            raise InputError(
                f"Cannot resume {folder}: {changes}. Undo that, or start again with {option('overwrite', True)} alone."
            )
        checkpoints = Checkpoints(folder, identity, saved)
        if resume:
            log(
                f"Going on from the checkpoint in {folder}."
                if saved
                else f"{folder} has no checkpoint. Starting afresh."
            )
        try:
            yield checkpoints
        except BaseException as error:
            if ranks.is_first() and not checkpoints.is_worth_keeping and not saved:
                with suppress(OSError):
                    remove_checkpoint(folder)
            elif isinstance(error, KeyboardInterrupt):
                log(f"Stopped. Training again with {option('resume', True)} goes on from the last checkpoint.")
            raise
        if ranks.is_first():
            remove_checkpoint(folder)
