"""The reader for Pascal VOC: one XML file for each photo."""

import math
from pathlib import Path
from xml.etree import ElementTree

from myna.data.annotations.shapes import Drawing, Shape, declared_size
from myna.data.files import clean_name, is_photo
from myna.data.formats.labelled import Found
from myna.data.formats.mask_folders import without_masks
from myna.data.formats.pairing import image_sets, pair
from myna.errors import InputError


class _NoEntities(ElementTree.TreeBuilder):
    def doctype(self, name: str, pubid: str | None, system: str | None) -> None:
        raise ElementTree.ParseError("it has a DOCTYPE, which Myna does not expand")


def read_voc(root: Path, files: list[Path]) -> Found | None:
    sources = [path for path in files if path.suffix.lower() == ".xml" and path.is_file()]
    labels = {path: _read_file(path) for path in sources if b"<annotation" in path.read_bytes().replace(b"\0", b"")}
    drawings = {path: label for path, label in labels.items() if label}
    if not drawings:
        return None
    photos = without_masks(root, list(filter(is_photo, files)))
    # The file's own name comes first: <filename> goes stale when photos are renamed.
    pairs = pair(root, photos, drawings)
    lost = drawings.keys() - pairs.values()
    pairs |= pair(root, [p for p in photos if p not in pairs], sorted(lost), lambda path: [drawings[path][0]])
    found = Found(root, "Pascal VOC", few_are_background=True)
    splits = image_sets(files, photos, "main")
    for photo in photos:
        if splits and photo not in splits:
            found.skip([photo], "in no list of ImageSets")
        else:
            found.add(photo, (splits or {}).get(photo), drawings[pairs[photo]][1] if photo in pairs else None)
    found.skip(sorted(lost.difference(pairs.values())), "labels without a photo")
    return found


def _read_file(path: Path) -> tuple[str, Drawing] | None:
    """The name of the photo and its drawing, or None for another kind of XML."""
    try:
        top = ElementTree.parse(path, ElementTree.XMLParser(target=_NoEntities())).getroot()
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path} is not valid XML: {error}.") from None
    if top.tag != "annotation":
        return None
    shapes = tuple(_shape(f"{path}, object {i}", item) for i, item in enumerate(top.findall("object"), 1))
    frame = declared_size(top.findtext("size/width"), top.findtext("size/height"))
    return top.findtext("filename", "").replace("\\", "/").rpartition("/")[2], Drawing(shapes, frame)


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
