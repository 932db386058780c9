"""The text of a file that may be compressed, and that Windows may have saved."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from pathlib import Path
from typing import Any, TextIO

import chardet

from myna.data.tables import limits
from myna.errors import InputError

COMPRESSIONS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# A table has too little prose to tell code pages apart: given them all, chardet reads `crème` as `crčme`.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_OTHER_SCRIPT = re.compile("[À-ÿ]{4}")  # How Cyrillic, Greek or Chinese looks in Windows-1252.


def read_utf8(path: Path) -> bytes:
    """The file's text as UTF-8, which takes less memory than a string."""
    with COMPRESSIONS.get(path.suffix.lower(), open)(path, "rb") as file:
        try:
            data = file.read(limits.MOST_BYTES + 1)
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise InputError(f"Cannot read {path}: {error}. Save it again.") from None
    limits.check_bytes(path, len(data))
    encoding = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"] or "utf-8"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = None
    if text is None or (encoding == "Windows-1252" and _OTHER_SCRIPT.search(text)):
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as 'CSV UTF-8'.")
    if "\0" in text:
        raise InputError(f"{path} holds NUL bytes, so it is not text. Save it as 'CSV UTF-8'.")
    return data if encoding == "utf-8" else text.encode()


def lines_of(utf8: bytes) -> TextIO:
    """Any system's line ends become \\n."""
    return io.TextIOWrapper(io.BytesIO(utf8), "utf-8")
