"""What the name of a file, or of one of its columns, says about its role."""

import re
from pathlib import Path

from myna.data.formats.pairing import split_of, words
from myna.data.tables.files import is_surely_table

FILE_FACTS = re.compile(  # What people note about a file, without meaning it as a label.
    r"((file|image|img|original|photo|source)?(width|height|size|format|url|link|source|author|licen[cs]e|title)|bytes"
    r"|channels|mode|md5|sha\d*|hash|checksum|credit|photographer|attribution|copyright|date|time|timestamp|note"
    r"|comment|caption|description|fold|annotator|annotationid|leadtime|createdat|updatedat)s?"
)
_LABEL_FILE = re.compile(r".*(labels?|annotations?|annos?|groundtruth)|gt|truth|solutions?")
_PROSE = {"readme", "license", "licence", "licenses", "credits", "attribution", "attributions", "sources", "log"}
_OUTPUTS = {"submission", "prediction", "predictions", "preds", "suspects", "skipped"}  # Their labels are guesses.


def is_metadata(path: Path) -> bool:
    return bare_stem(path) == "metadata" and (is_surely_table(path) or path.suffix.lower() == ".jsonl")


def bare_stem(path: Path) -> str:
    return path.name.casefold().removesuffix(".gz").rpartition(".")[0]


def is_called_labels(path: Path) -> bool:
    """As labels.json, trainLabels.csv and train.csv are, but not label_map.txt or train.txt."""
    stem = bare_stem(path)
    if is_metadata(path) or (is_surely_table(path) and split_of(stem)):
        return True
    return bool(_LABEL_FILE.fullmatch("".join(word for word in words(stem) if not split_of(word) and word != "coco")))


def is_prose(path: Path) -> bool:
    return not _PROSE.isdisjoint(words(bare_stem(path)))


def is_output(path: Path) -> bool:
    return any(word in _OUTPUTS or word.endswith("submission") for word in words(path.stem))
