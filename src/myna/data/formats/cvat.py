"""The reader for CVAT's own XML, for images and for video."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from myna.data.annotations.geometry import checked_size, ellipse, join_groups, outlined, painted, rectangle, rotated
from myna.data.annotations.shapes import Drawing, Shape, Size, bounds, declared_size
from myna.data.formats.found import Found, Sheet, collect_named
from myna.data.formats.listing import Listing
from myna.data.formats.pairing import split_named
from myna.data.formats.parsing import Place, class_of, numbers, raw_text, read_xml

_UNUSED = {"points": "keypoint", "skeleton": "skeleton", "polyline": "polyline", "cuboid": "cuboid"}


def read_cvat(listing: Listing) -> Found | None:
    sources = (path for path in listing.ending(".xml") if b"<annotations" in raw_text(path, 4096))
    return collect_named(listing, "CVAT", {path: sheets for path in sources if (sheets := _read_file(path))})


def _read_file(path: Path) -> list[Sheet]:
    top, sheets = read_xml(path), []
    with Place(path, "CVAT XML") as place:
        for image in place.each("image", top.findall("image")):
            name, subset = image.attrib["name"], image.get("subset")
            sheet = _sheet(place.each("shape", image), declared_size(image.get("width"), image.get("height")))
            # A project's export keeps each subset's photos in a folder of its name.
            sheets.append(
                sheet._replace(name=f"{subset}/{name}" if subset else name, split=split_named([subset or ""]))
            )
        frames: dict[int, list[Element]] = defaultdict(list)
        for track in place.each("track", top.findall("track")):
            for item in track:
                item.set("label", track.attrib["label"])
                frames[int(item.attrib["frame"])] += [item] * (item.get("outside") != "1")
        size = declared_size(top.findtext(".//original_size/width"), top.findtext(".//original_size/height"))
        sheets += [_sheet(items, size)._replace(name=f"frame_{number:06d}") for number, items in frames.items()]
    return sheets


def _sheet(items: Iterable[Element], frame: Size | None) -> Sheet:
    shapes, tags, unused = [], [], []
    for item in items:
        if item.tag == "tag":
            tags.append(class_of(item.attrib["label"]))
        elif item.tag in _UNUSED:
            unused.append(_UNUSED[item.tag])
        else:
            shapes.append((_shape(item, frame), None if item.get("group_id") == "0" else item.get("group_id")))
    return Sheet(Drawing(join_groups(shapes), frame), tuple(tags), tuple(unused))


def _shape(item: Element, frame: Size | None) -> Shape:
    def values(*names: str) -> np.ndarray:
        return numbers([item.attrib[name] for name in names])

    label, degrees = class_of(item.attrib["label"]), numbers(item.get("rotation", 0)).item()
    match item.tag:
        case "box":
            ends = values("xtl", "ytl", "xbr", "ybr").reshape(2, 2)
            return Shape(label, bounds(rotated(rectangle(bounds(ends)), degrees, ends.mean(0))))
        case "polygon":
            return outlined(label, numbers(item.attrib["points"].replace(";", ",").split(",")).reshape(-1, 2))
        case "ellipse":
            centre = values("cx", "cy")
            return outlined(label, rotated(ellipse(centre, values("rx", "ry")), degrees, centre))
        case "mask":  # Lengths of outside and inside in turn, along one row of its box after another.
            left, top, width, height = values("left", "top", "width", "height").astype(int).tolist()
            lengths = numbers(item.attrib["rle"].split(",")).astype(np.int64)
            if lengths.sum() != np.prod(checked_size((width, height))) or lengths.min() < 0:
                raise ValueError(f"its run lengths do not fill {width} × {height} pixels")
            patch = np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(height, width)
            return painted(label, patch, left, top, frame)
        case kind:
            raise ValueError(f"Myna does not know <{kind}>")
