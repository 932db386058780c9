"""The cache folder: private, bounded in size, and safe to share between runs.

An entry is written under a temporary name, renamed when whole, and never changed. It carries its own fingerprint, so a
damaged one is a miss. The cache only saves time: when it cannot be written, the work goes on without it.
"""

import os
import re
import secrets
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import platformdirs
from safetensors import SafetensorError, safe_open

from myna.errors import InputError
from myna.messages import log
from myna.state import State

DEFAULT_CAP_GB = 10.0
KEEP_FREE = 10**9
# MYNA_CACHE may point at a folder that holds other things. Only files named like this are ever deleted:
# entries, and what safetensors leaves of one if it is killed.
_ENTRY = re.compile(r"myna-[0-9a-f]{32}-[0-9a-f]{16}\.(safetensors|partial)|\.tmp\w{6}")


def folder() -> Path:
    return Path(os.environ.get("MYNA_CACHE") or platformdirs.user_cache_dir("myna", appauthor=False)).expanduser()


def size_cap() -> int:
    text = os.environ.get("MYNA_CACHE_GB") or str(DEFAULT_CAP_GB)
    if not re.fullmatch(r"\d{1,9}(\.\d+)?", text):
        raise InputError(f"MYNA_CACHE_GB is '{text}'. It must be a number of gigabytes, such as 10.")
    return int(float(text) * 10**9)


def _entries() -> list[tuple[Path, int]]:
    """Each entry and its size, least recently used first."""
    found = []
    for path in (folder() / "entries").glob("*"):
        if _ENTRY.fullmatch(path.name):
            with suppress(FileNotFoundError):  # Another run evicted it.
                status = path.stat()
                found.append((status.st_mtime_ns, path, status.st_size))
    return [(path, size) for _, path, size in sorted(found)]


def size() -> int:
    return sum(size for _, size in _entries())


def clear() -> None:
    for path, _ in _entries():
        path.unlink(missing_ok=True)


def find(key: str) -> list[Path]:
    return sorted((folder() / "entries").glob(f"myna-{key}-*.safetensors"))


def peek(path: Path, name: str) -> np.ndarray | None:
    """One array of an entry, unchecked. The file is memory-mapped, so the others are not read."""
    try:
        with safe_open(path, "np") as file:
            return file.get_tensor(name)
    except (OSError, SafetensorError):
        return None


def read(path: Path) -> State | None:
    state = State.load(path)
    with suppress(OSError):
        if state:
            os.utime(path)  # Eviction goes by this time.
        else:
            path.unlink()
    return state


def remembered(key: str, make: Callable[[], State]) -> State:
    """The entry under a key, which is made and stored if there is none."""
    if not (state := next(filter(None, map(read, find(key))), None)):
        write(key, state := make())
    return state


def index(key: str) -> dict[bytes, Path]:
    """Which entry holds each name, for entries that list what they hold in an array `names`."""
    tables = ((path, peek(path, "names")) for path in find(key))
    return {name.tobytes(): path for path, names in tables if names is not None for name in names}


def fetch(places: dict[bytes, Path], names: set[bytes]) -> dict[bytes, np.ndarray]:
    found: dict[bytes, np.ndarray] = {}
    for path in {places[name] for name in names if name in places}:
        if entry := read(path):
            held = enumerate(map(np.ndarray.tobytes, entry.arrays["names"]))
            found |= {name: entry.arrays[str(i)] for i, name in held if name in names}
    return found


def store(key: str, arrays: dict[bytes, np.ndarray]) -> bool:
    names = np.frombuffer(b"".join(arrays), np.uint8).reshape(len(arrays), -1)
    return write(key, State({}, {"names": names} | {str(i): array for i, array in enumerate(arrays.values())}))


def write(key: str, state: State) -> bool:
    """Store an entry under a key, beside any others that it has. Return whether that worked."""
    needed = sum(array.nbytes for array in state.arrays.values())
    if needed > size_cap():
        return False
    entries = folder() / "entries"
    partial = entries / f"myna-{key}-{secrets.token_hex(8)}.partial"
    try:
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        entries.mkdir(mode=0o700, exist_ok=True)
        _evict_down_to(size_cap() - needed)
        if shutil.disk_usage(entries).free < needed + KEEP_FREE:
            raise OSError("its disk has under 1 GB free")
        state.save(partial)
        partial.chmod(0o600)
        partial.replace(partial.with_suffix(".safetensors"))
    except (OSError, SafetensorError) as error:
        log(f"Going on without writing to the cache in {folder()}: {error}. MYNA_CACHE moves it.")
        return False
    finally:
        with suppress(OSError):
            partial.unlink()
    return True


def _evict_down_to(limit: int) -> None:
    entries = _entries()
    total = sum(size for _, size in entries)
    for path, size in entries:
        if total <= limit:
            break
        path.unlink(missing_ok=True)
        total -= size
