"""Where predictions, audits and exports go. These files have no room for a checksum, so a hidden list holds them."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from myna.data.files import OUTPUT_LIST, is_clutter
from myna.errors import InputError
from myna.messages import option
from myna.runs.output_files import check_writable, checksum, is_users, write_files, writing_to

_SHARED_LIST = ".myna-written"  # In a folder of the user's. OUTPUT_LIST would hide that folder from the readers.


class Destination:
    """A folder and its list. The list only grows, a line at a time, so threads and processes can share it."""

    def __init__(self, listing: Path) -> None:
        self.folder, self._listing = listing.parent, listing
        check_writable(self.folder)
        self.lines = self._read()

    def check(self, names: Iterable[str]) -> None:
        """Refuse now, before the long work, if a file of the user's is in the way."""
        for path in (self.folder / name for name in names):
            with writing_to(path):
                if is_users(path, self._is_own):
                    raise InputError(
                        f"{path} has changed since Myna wrote it, or is not Myna's. "
                        f"Move or delete it, or choose another {option('out')}."
                    )

    def write(self, files: Mapping[str, bytes]) -> None:
        # Listed first, so that an interruption leaves no file that Myna cannot replace.
        self.add(_line(name, checksum(data)) for name, data in files.items())
        write_files(self.folder, files, self._is_own)

    def add(self, lines: Iterable[bytes]) -> None:
        new = [line for line in lines if line not in self.lines]
        self.lines.update(new)
        # In a shared folder the list may be another user's. That costs a refusal next time, and not this result.
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            if not self._listing.is_symlink():
                with self._listing.open("ab", buffering=0) as file:
                    file.write(b"".join(line + b"\n" for line in new))

    def _is_own(self, name: str, digest: str) -> bool:
        if (line := _line(name, digest)) not in self.lines:
            self.lines |= self._read()  # Another writer may have come since.
        return line in self.lines

    def _read(self) -> set[bytes]:
        with suppress(OSError):
            return set(self._listing.read_bytes().splitlines())
        return set()


def _line(name: str, digest: str) -> bytes:
    return json.dumps([name.casefold(), digest]).encode()


def file_destination(out: Path, suffix: str) -> Destination:
    """For one file, among any others."""
    if out.suffix.lower() != suffix or out.is_dir():
        raise InputError(f"{option('out', str(out))} must be a file whose name ends in {suffix}.")
    destination = Destination(out.with_name(_SHARED_LIST))
    destination.check([out.name])
    return destination


def folder_destination(out: Path, inputs: Sequence[Path]) -> Destination:
    """For a folder that is new, empty or Myna's."""
    advice, real = f"Choose another {option('out')}.", out.resolve()
    if not out.is_dir() and (out.exists() or out.suffix.lower() in (".csv", ".json")):
        raise InputError(f"{option('out', str(out))} names a file. Here it must be a folder.")
    if inside := next((path for path in inputs if path.resolve().parent == real), None):
        raise InputError(f"{option('out', str(out))} holds the input {inside}. {advice}")
    if out.is_dir() and not ((out / OUTPUT_LIST).is_file() or all(is_clutter(path.name) for path in out.iterdir())):
        raise InputError(f"{out} is not empty and does not hold Myna's predictions or audit. {advice}")
    return Destination(out / OUTPUT_LIST)
