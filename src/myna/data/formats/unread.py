"""Finding the files that look like labels although no reader took them."""

import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from myna.data.files import PHOTO_SUFFIXES
from myna.data.formats.file_roles import FILE_FACTS, bare_stem, is_called_labels, is_output, is_prose
from myna.data.formats.listing import Listing
from myna.data.formats.names import is_name_list
from myna.data.formats.pairing import split_of, words
from myna.data.formats.parsing import raw_text
from myna.data.tables.files import is_surely_table

_STRUCTURED = {".json", ".jsonl", ".ndjson", ".geojson", ".xml", ".yaml", ".yml", ".manifest", ".odgt"}
_PLAIN = {".txt", ".csv", ".tsv", ".lst", ".list", ".dat", ".cls", ".label", ".labels", ".pts"}
_BINARY = {".mat", ".npy", ".npz", ".nii", ".nrrd", ".gz", ".h5", ".pkl", ".roi", ".tfrecord"}
_BINARY |= {".xls", ".xlsx", ".ods", ".parquet", ".feather"}
_HEAD = 2**22

_LABEL_KEY = re.compile(
    r"""["<\s](labels?|class(es|_?id|_?name|_?title)?|categor(y|ies|y_id)|b?box(es)?|bndbox|points|polygons?|shapes"""
    r"""|objects?|regions|annotations?|segmentation|keypoints|target)("\s*:|[:=>])"""
)
_ENDING = "|".join(map(re.escape, PHOTO_SUFFIXES))
_PHOTO_NAME = re.compile(rf"""(?<![^"'<>,;/\\=\t\n\r])[^"'<>,;/\\=\t\n\r]{{1,255}}?(?:{_ENDING})\b""")
_TOKEN = re.compile(r"[^\W_]+")
_NUMBERS = re.compile(r"(?:-?[\d.]+[ ,;\t]+){3}-?[\d.]+")
_CHECKSUM = re.compile(r"\b[0-9a-f]{32,}\b(?!\.)")
_LOG_WORDS = {"epoch", "epochs", "step", "iteration", "loss"}


def _is_few(number: int, total: int) -> bool:
    return number <= 2 or 10 * number <= total


def find_unread(
    listing: Listing, read: Collection[Path], classes: Collection[str], in_use: Collection[Path]
) -> dict[Path, set[str]]:
    """Each such file, with the names of the photos that it is about, where they show.

    `classes` are what the folders would give: a file that only lists those labels no photo. Beside the label
    files `in_use`, any of their type that has a photo's name is a broken one.
    """
    found: dict[Path, set[str]] = {}
    weak: dict[str, dict[Path, set[str]]] = defaultdict(dict)  # These count only if, by type, they cover many photos.
    label_types = {path.suffix.lower() for path in in_use if listing.is_sidecar(path)}
    for path in listing.ending(*_STRUCTURED, *_PLAIN, *_BINARY):
        suffix, stem = path.suffix.lower(), bare_stem(path)
        if path in read or is_name_list(path) or is_output(path) or is_prose(path):
            continue
        text = "" if suffix in _BINARY else raw_text(path, _HEAD).decode("utf-8-sig", "replace").casefold()
        if listing.called(stem):
            if suffix in label_types or (_LABEL_KEY if suffix in _STRUCTURED else _NUMBERS).search(text):
                found[path] = {stem}
            elif suffix in _BINARY or _may_be_a_class(text, path):
                weak[suffix][path] = {stem}
        elif len(classes) > 1 and is_surely_table(path) and split_of(stem) and _is_about_no_photo(listing, text):
            continue
        elif is_called_labels(path) and not _only_lists(text, classes, len(listing.photos)):
            found[path] = _photos_named(listing, text)
        elif (names := _photos_named(listing, text)) and _says_more_than_names(text, suffix, len(names)):
            weak[suffix][path] = names
    for files in weak.values():
        if not _is_few(len(set().union(*files.values())), len({photo.name for photo in listing.photos})):
            found |= files
    return found


def _is_about_no_photo(listing: Listing, text: str) -> bool:
    """As a training.csv of losses is. Other rows, about one for each photo, may be labels under unknown keys."""
    if not text or _PHOTO_NAME.search(text) or _photos_named(listing, text):
        return False
    header, *rows = text.strip().splitlines() or [""]
    return not _LOG_WORDS.isdisjoint(words(header)) or not len(rows) <= len(listing.photos) <= 2 * len(rows)


def _may_be_a_class(text: str, path: Path) -> bool:
    """As opposed to a caption, to facts about the photo's file, or to its folder's name again."""
    if path.suffix.lower() in _STRUCTURED:
        return not _has_file_facts(text)
    return 0 < len(text.split()) <= 2 and text.strip() != path.parent.name.casefold()


def _has_file_facts(text: str) -> bool:
    return bool(_CHECKSUM.search(text)) or any(map(FILE_FACTS.fullmatch, words(text[:2000])))


def _only_lists(text: str, classes: Collection[str], photos: int) -> bool:
    """Whether a short file names the folders' classes, or has enough words for them but not for the photos."""
    tokens = _TOKEN.findall(text)
    if len(classes) < 2 or len(tokens) >= max(photos, 8 * len(classes)):
        return False
    known = set(tokens)
    named = sum(known.issuperset(_TOKEN.findall(name.casefold())) for name in classes)
    return 2 * named > len(classes) or (len(classes) <= len(tokens) < photos / 2 and not _LABEL_KEY.search(text))


def _photos_named(listing: Listing, text: str) -> set[str]:
    """A name may hold spaces, or follow other words. In quotes it may lack its ending."""
    matches = {match.strip() for match in _PHOTO_NAME.findall(text)}
    matches.update(name for name in re.findall(r'"([^"\n]{1,255})"', text) if not name.isdecimal())
    return {name for match in matches for name in (match, match.rpartition(" ")[2]) if listing.called(name)}


def _says_more_than_names(text: str, suffix: str, names: int) -> bool:
    """As opposed to a list of files, with at most their sizes, sources or checksums."""
    if suffix in _STRUCTURED and _LABEL_KEY.search(text):
        return True
    if _has_file_facts(text):
        return False
    if suffix in _STRUCTURED:  # A value for each photo, or a list of photos for each class or split.
        return len(re.findall(r'":|: |="|</', text)) >= names or len(re.findall(r'"\s*:\s*\[', text)) > 1
    lines = [line.strip() for line in text.splitlines()[:1000] if _PHOTO_NAME.search(line)]
    bare = [line for line in lines if line.endswith(tuple(PHOTO_SUFFIXES)) and not re.search("[,;\t]", line)]
    return 2 * len(bare) < len(lines)
