"""The file that an unfinished run keeps in its folder. It is replaced in one step, so it is always whole."""

import os
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError

from myna.data.files import CHECKPOINT
from myna.errors import InputError
from myna.models.bundle import Bundle

_PARTIAL = ".myna-partial-checkpoint"


def write_checkpoint(path: Path, bundle: Bundle) -> None:
    partial = path.with_name(_PARTIAL)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.unlink(missing_ok=True)
        bundle.save(partial)
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except (OSError, SafetensorError) as error:
        raise InputError(
            f"Cannot write a checkpoint to {path.parent}: {getattr(error, 'strerror', None) or error}. "
            "Make room, and go on with --resume."
        ) from error
    finally:
        with suppress(OSError):
            partial.unlink()


def read_checkpoint(folder: Path) -> Bundle | None:
    path = folder / CHECKPOINT
    if not path.exists():
        return None
    bundle = Bundle.load(path)
    if bundle is None or bundle.description.keys() != {"identity", "stages"}:
        raise InputError(f"{path} is damaged, or is not Myna's. Choose another --out, or move that file away.")
    return bundle


def has_progress(checkpoint: Bundle) -> bool:
    return any(stage["step"] for stage in checkpoint.description["stages"])


def remove_checkpoint(folder: Path) -> None:
    for name in (_PARTIAL, CHECKPOINT):
        (folder / name).unlink(missing_ok=True)
