"""The one rule for every file that Myna writes: it replaces only what it wrote and nobody has changed.

Myna knows its files by name and checksum, so they are still its own after a copy or a sync. Any other file in the way
is the user's: it is refused before the work starts, or else kept under a new name.
"""

import hashlib
import itertools
import os
import secrets
import shutil
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from myna.errors import InputError
from myna.features.disk_store import unnamed_file
from myna.messages import log

IsOwn = Callable[[str, str], bool]  # Whether Myna wrote a file of this name with this checksum.

STAGING = ".myna-partial-"
_swapping = threading.Lock()


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def is_users(path: Path, is_own: IsOwn) -> bool:
    """Whether replacing `path` could lose somebody's work. An empty file holds none."""
    if path.is_symlink() or not path.is_file():
        return os.path.lexists(path)
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return digest != checksum(b"") and not is_own(path.name, digest)


@contextmanager
def writing_to(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}.") from error


def check_writable(folder: Path) -> None:
    """The folder need not exist yet, and is not made."""
    with writing_to(folder):
        nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
        if not nearest.is_dir():
            raise InputError(f"Cannot write {folder}: {nearest} is not a folder.")
        unnamed_file(nearest).close()


def write_files(folder: Path, files: Mapping[str, bytes | None], is_own: IsOwn) -> None:
    """Put all the files in place, or none. `None` removes a file. The last one is replaced in a single step."""
    staging = folder / f"{STAGING}{secrets.token_hex(8)}"
    try:
        with writing_to(folder):
            staging.mkdir(parents=True)
            for name, data in files.items():
                if data is not None:
                    (staging / name).write_bytes(data)
        with _swapping:
            _swap(staging, folder, files, is_own)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _swap(staging: Path, folder: Path, files: Mapping[str, bytes | None], is_own: IsOwn) -> None:
    last, moves, kept = list(files)[-1], list[tuple[Path, Path]](), []

    def move(source: Path, target: Path) -> None:
        moves.append((source, target))
        source.replace(target)

    try:
        for name, data in files.items():
            with writing_to(path := folder / name):
                # A file that equals the new one is Myna's too: a swap that was killed halfway leaves such files.
                if is_users(path, is_own) and not (path.is_file() and path.read_bytes() == data):
                    move(path, free := _free_name(path))
                    kept.append(f"Kept {path} as {free.name}, since it may hold your work.")
                elif name != last and path.exists():
                    move(path, staging / f"old-{name}")
                if data is not None:
                    move(staging / name, path)
    except BaseException:
        for source, target in reversed(moves) if (staging / last).exists() else ():
            if not os.path.lexists(source):
                target.replace(source)
        raise
    for line in kept:
        log(line)


def _free_name(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}.kept{f'-{n}' * (n > 1)}") for n in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))
