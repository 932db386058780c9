"""Telling whether a run may go on from its checkpoint: only with the very same data and settings."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from myna import ranks
from myna.config import Config, option
from myna.console import log, some
from myna.data.dataset import Dataset, Example
from myna.data.files import CHECKPOINT
from myna.errors import InputError
from myna.features.backbones.backbone import Backbone
from myna.runs.folder import Run, check_destination, read_manifest, read_run
from myna.state import State, key_of
from myna.training.checkpoint_file import locked, remove_checkpoint
from myna.training.checkpoints import Checkpoints

Identity = dict[str, Any]


def identify(dataset: Dataset, settings: Config, backbone: Backbone | None) -> Identity:
    if dataset.unit == "row":
        rows = "\n".join([f"{e.digest.hex()} {e.split} {e.label} {e.group}" for e in dataset.examples])
        data = {"the table": hashlib.sha256(rows.encode(errors="backslashreplace")).hexdigest()}
    else:
        data = {example.name: _hash_photo(example) for example in dataset.examples}
        data["the list of classes"] = key_of(names=dataset.names, scheme=dataset.scheme and dataset.scheme.as_json())
    identity = {"settings": settings.as_json(), "data": data, "weights": backbone and backbone.state.fingerprint}
    if len(set(ranks.collect([key_of(**identity)]))) > 1:
        raise InputError(f"The processes of this job do not all have the same {dataset.root}, backbone and options.")
    return identity


def _hash_photo(example: Example) -> str:
    digest = hashlib.sha256(example.digest + ascii((example.label, example.split, example.group)).encode())
    if example.boxes:
        digest.update(
            b"".join(array.tobytes() for array in (example.boxes.xyxy, example.boxes.labels, example.boxes.ignored))
        )
    if example.mask:
        digest.update(example.mask.read_bytes())
    for shape in example.drawing.shapes if example.drawing else ():
        digest.update(ascii((shape.label, shape.xyxy, shape.ignored)).encode())
        for array in (*shape.polygons, *([shape.runs.lengths] if shape.runs else [])):
            digest.update(array.tobytes())
    return digest.hexdigest()[:12]


def finished_run(folder: Path, identity: Identity, overwrite: bool) -> Run | None:
    """For --resume: the run, if it is already whole. One of other data or settings is refused."""
    if (folder / CHECKPOINT).exists() or not read_manifest(folder):
        return None
    try:
        run = read_run(folder)
        if run.task.description.get("identity") == key_of(**identity):
            return run
        changes = (
            _changes(identity | {"settings": run.task.description["settings"]}, identity) or "the data has changed"
        )
        raise InputError(f"Cannot resume {folder}, which is finished: {changes}. Replace it with --overwrite.")
    except InputError:
        if overwrite:
            return None
        raise


def _changes(old: Identity, new: Identity) -> str:
    changes = [
        f"{option(name)} was {_spell(before)} and is now {_spell(now)}"
        for name, now in new["settings"].items()
        if (before := old["settings"].get(name)) != now
    ]
    if not changes and old["weights"] != new["weights"]:
        changes.append("the weights of --backbone have changed")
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
        if saved and (changes := _changes(saved.description["identity"], identity)):
            raise InputError(f"Cannot resume {folder}: {changes}. Undo that, or start again with --overwrite alone.")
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
                log("Stopped. The same command with --resume goes on from the last checkpoint.")
            raise
        if ranks.is_first():
            remove_checkpoint(folder)
