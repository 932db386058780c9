"""Writing predictions without harming a file of the user's."""

import hashlib
import json
import os
import secrets
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from myna.data.files import OUTPUT_LIST, clean_name, is_clutter, short_names
from myna.errors import InputError
from myna.messages import option

_LONGEST_STEM = 200  # Bytes. Disks allow 255 for the whole name.


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a file to write, which then takes the place of `path` in one step."""
    partial = path.with_name(f".myna-partial-{secrets.token_hex(8)}")
    try:
        try:
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def output_stems(paths: Sequence[Path], out: Path) -> dict[Path, str]:
    """A different plain name for each photo, even where letter case does not count: a/1.jpg gives `a_1`.

    A name that an earlier prediction into `out` gave to another photo stays that photo's.
    """
    earlier = set((out / OUTPUT_LIST).read_bytes().splitlines()) if (out / OUTPUT_LIST).is_file() else set()
    used = {line.partition(b" ")[0] for line in earlier}

    def is_anothers(stem: str, path: Path) -> bool:
        return _claim(stem, path).partition(b" ")[0] in used and _claim(stem, path) not in earlier

    stems, taken, copies = {}, set(), dict[str, int]()
    for path, name in short_names(paths).items():
        name = name.removesuffix(path.suffix)
        joined = "".join("_" if c in '<>:"/\\|?*' or not c.isprintable() else c for c in name)
        stem = base = clean_name(joined).encode()[-_LONGEST_STEM:].decode(errors="ignore").lstrip(".") or "photo"
        while stem.casefold() in taken or is_anothers(stem, path):
            copies[base.casefold()] = number = copies.get(base.casefold(), 1) + 1
            stem = f"{base}-{number}"
        taken.add(stem.casefold())
        stems[path] = stem
    return stems


def _claim(stem: str, photo: Path) -> bytes:
    """A line of the hidden list. It holds hashes, so that it gives no path away."""
    return b" ".join(hashlib.sha256(os.fsencode(x)).hexdigest().encode() for x in (stem.casefold(), photo.resolve()))


class OwnFolder:
    """A folder that is new, empty or Myna's. A hidden list tells Myna's files from those added or edited since."""

    def __init__(self, path: Path, planned: Sequence[str], inputs: Sequence[Path]) -> None:
        self._path, self._list, self._lock = path, path / OUTPUT_LIST, threading.Lock()
        try:
            self._check(planned, inputs)
            path.mkdir(parents=True, exist_ok=True)
            self._list.touch()
        except OSError as error:
            raise InputError(f"Cannot write into {path}: {error.strerror}.") from error

    def _check(self, planned: Sequence[str], inputs: Sequence[Path]) -> None:
        out, advice = self._path, f"Choose another {option('out')}."
        if out.suffix.lower() in (".csv", ".json") and not out.is_dir():
            raise InputError(f"{option('out', str(out))} names a file. Here it must be a folder.")
        if not out.exists():
            return
        if not out.is_dir():
            raise InputError(f"{option('out', str(out))} is a file. Here it must be a folder.")
        real = out.resolve()
        if inside := next((path for path in inputs if path.resolve().parent == real), None):
            raise InputError(f"{option('out', str(out))} holds the input {inside}. {advice}")
        if self._list.is_symlink() or not (self._list.is_file() or all(is_clutter(p.name) for p in out.iterdir())):
            raise InputError(f"{out} is not empty and does not hold Myna's predictions or audit. {advice}")
        own = set(self._list.read_bytes().splitlines()) if self._list.is_file() else set()
        for path in (out / name for name in planned):
            if os.path.lexists(path) and _entry(path) not in own:
                raise InputError(f"{path} was added or changed since Myna wrote here. {advice}")

    def claim(self, stems: dict[Path, str]) -> None:
        with self._list.open("ab") as file:
            file.writelines(_claim(stem, photo) + b"\n" for photo, stem in stems.items())

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        with replacing(self._path / name) as partial:
            yield partial
            # Listed before it is in place, so that an interruption leaves no file that Myna cannot replace.
            entry = _entry(partial, name)
            with self._lock, self._list.open("ab") as file:
                file.write(entry + b"\n")


def _entry(path: Path, name: str | None = None) -> bytes:
    """By content, so that a folder which was copied or synced is still Myna's."""
    if path.is_symlink() or not path.is_file():
        return b"not a plain file"
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return json.dumps([(name or path.name).casefold(), digest]).encode()
