"""The reader for Pascal VOC: one XML file for each photo."""

import math
import re
from pathlib import Path
from xml.etree import ElementTree

from myna.data.annotations.shapes import Drawing, Shape, declared_size
from myna.data.files import clean_name
from myna.data.formats.found import Found, Sheet, collect_paired
from myna.data.formats.listing import Listing
from myna.data.formats.parsing import raw_text, read_xml
from myna.data.formats.split_lists import image_sets
from myna.errors import InputError


def read_voc(listing: Listing) -> Found | None:
    sources = (path for path in listing.ending(".xml") if re.search(rb"<annotation\b", raw_text(path)))
    sheets = {path: sheet for path in sources if (sheet := _read_file(path))}
    return collect_paired(listing, "Pascal VOC", sheets, image_sets(listing, "main")) if sheets else None


def _read_file(path: Path) -> Sheet | None:
    """None for another kind of XML."""
    if (top := read_xml(path)).tag != "annotation":
        return None
    shapes = tuple(_shape(f"{path}, object {i}", item) for i, item in enumerate(top.findall("object"), 1))
    frame = declared_size(top.findtext("size/width"), top.findtext("size/height"))
    return Sheet(Drawing(shapes, frame), name=top.findtext("filename", ""))


def _shape(place: str, item: ElementTree.Element) -> Shape:
    def number(tag: str) -> float:
        text = item.findtext(f"bndbox/{tag}")
        if text is None:
            raise InputError(f"{place} has no <{tag}> in a <bndbox>.")
        try:
            if math.isfinite(value := float(text)):
                return value
        except ValueError:
            pass
        raise InputError(f"{place}: <{tag}> is '{text}', which is not a number.")

    if not (name := clean_name(item.findtext("name", ""))):
        raise InputError(f"{place} has no <name>.")
    difficult = item.findtext("difficult", "").strip().casefold() in ("1", "true")
    return Shape(name, (number("xmin"), number("ymin"), number("xmax"), number("ymax")), difficult)
