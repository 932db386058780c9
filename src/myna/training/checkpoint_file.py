"""The file that an unfinished run keeps in its folder. It is replaced in one step, so it is always whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from safetensors import SafetensorError

from myna.data.files import CHECKPOINT
from myna.errors import InputError
from myna.messages import option
from myna.state import State

_PARTIAL = ".myna-partial-checkpoint"  # A folder, since safetensors writes a temporary file of its own.
_LOCK = ".myna-lock"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other runs out. A folder that was made for this and stays empty goes again."""
    existed = folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another run is training into {folder}. Choose another {option('out')}.") from None
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            (folder / _LOCK).unlink(missing_ok=True)
            if not existed:
                folder.rmdir()


def write_checkpoint(path: Path, state: State) -> None:
    partial = path.with_name(_PARTIAL) / path.name
    try:
        partial.parent.mkdir(parents=True, exist_ok=True)
        state.save(partial)
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except (OSError, SafetensorError) as error:
        raise InputError(
            f"Cannot write a checkpoint to {path.parent}: {getattr(error, 'strerror', None) or error}. "
            f"Make room, and go on with {option('resume', True)}."
        ) from error
    finally:
        shutil.rmtree(partial.parent, ignore_errors=True)


def read_checkpoint(folder: Path) -> State | None:
    path = folder / CHECKPOINT
    if not path.exists():
        return None
    state = State.load(path)
    if state is None or state.metadata.keys() != {"identity", "stages"}:
        raise InputError(
            f"{path} is damaged, or is not Myna's. Choose another {option('out')}, or move that file away."
        )
    return state


def has_progress(checkpoint: State) -> bool:
    return any(stage["step"] for stage in checkpoint.metadata["stages"])


def remove_checkpoint(folder: Path) -> None:
    (folder / CHECKPOINT).unlink(missing_ok=True)
