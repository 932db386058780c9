"""The reader for boxes in tables: the `objects` of a metadata.jsonl, or a row for each box with its corners."""

import re
from collections import defaultdict
from pathlib import Path

from myna.data.annotations.shapes import SHARES, Drawing, Shape, declared_size
from myna.data.files import class_name
from myna.data.formats.found import Found, Sheet, collect_named
from myna.data.formats.listing import Listing
from myna.data.formats.pairing import name_in
from myna.data.formats.parsing import Place, class_of, corners, numbers
from myna.data.formats.photo_tables import PhotoTable
from myna.data.tables.header import column_key
from myna.errors import InputError
from myna.messages import option

_CORNERS = (("xmin", "ymin", "xmax", "ymax"), ("x1", "y1", "x2", "y2"))
_CLASS_KEYS = ("categories", "category", "category_id", "labels", "label")
_OTHER_BOXES = (("x", "y", "w", "h"), ("x", "y", "width", "height"), ("left", "top", "width", "height"))
_SHAPE_COLUMN = re.compile(r"bbox.*|xcent(er|re)|rle|encodedpixels|regionshapeattributes")
_SHAPE_CELL = r"^\[\s*(?:[\[{]|(?:-?[\d.]+,?\s+){3})"  # A list of lists, of objects or of coordinates.
_UNNAMED = "object"


def has_boxes(each: PhotoTable) -> bool:
    return bool(_corner_columns(each)) or _has_objects(each)


def read_box_tables(listing: Listing, tables: list[PhotoTable]) -> Found | None:
    files = {each.path: _sheets(each) for each in tables if has_boxes(each)}
    return collect_named(listing, "a table of boxes", files)


def refuse_unread_boxes(each: PhotoTable) -> None:
    """Else the class of each shape would be taken for the class of its whole photo."""
    table = each.table
    shapes = [names[0] for names in _OTHER_BOXES if all(map(table.find, names))]
    for place, name in enumerate(table.names):
        if _SHAPE_COLUMN.fullmatch(column_key(name)) or table.cells(place).str.contains(_SHAPE_CELL).any():
            shapes.append(name)
    if shapes:
        raise InputError(
            f"{each.path} seems to hold shapes, in '{shapes[0]}', which Myna cannot read. Give boxes the columns xmin, "
            f"ymin, xmax and ymax, or name a column that labels whole photos with {option('target')}."
        )


def _corner_columns(each: PhotoTable) -> tuple[str, ...] | None:
    return next((names for names in _CORNERS if all(map(each.table.find, names))), None)


def _has_objects(each: PhotoTable) -> bool:
    return any(isinstance(record.get("objects"), dict) and "bbox" in record["objects"] for record in each.records)


def _sheets(each: PhotoTable) -> list[Sheet]:
    table, shapes, rows = each.table, defaultdict[Path, list[Shape]](list), {}
    found = _in_objects(each) if _has_objects(each) else _in_columns(each)
    for row, (photo, own) in enumerate(zip(each.photos, found, strict=True)):
        shapes[photo] += own
        rows[photo] = row
    in_shares = all(max(shape.xyxy) <= 1 for own in found for shape in own)
    sizes = [table.values(name) for name in ("width", "height") if table.find(name)]
    sheets, splits = [], each.splits()
    for photo, row in rows.items():
        frame = SHARES if in_shares else declared_size(sizes[0][row], sizes[1][row]) if len(sizes) == 2 else None
        drawing = Drawing(tuple(shapes[photo]), frame)
        sheets.append(Sheet(drawing, name=name_in(each.path.parent, photo), split=splits[row]))
    return sheets


def _in_objects(each: PhotoTable) -> list[list[Shape]]:
    """As Hugging Face's ImageFolder has them: a list of [x, y, width, height], and a list of their classes."""
    found = []
    with Place(each.path, "metadata") as place:
        for record in place.each("rows", each.records):
            objects = record.get("objects") or {"bbox": []}
            names = next((objects[key] for key in _CLASS_KEYS if key in objects), [_UNNAMED] * len(objects["bbox"]))
            if not isinstance(names, list) or len(names) != len(objects["bbox"]):
                raise ValueError("it needs one category for each bbox")
            found.append(
                [Shape(class_of(name), corners(box)) for name, box in zip(names, objects["bbox"], strict=True)]
            )
    return found


def _in_columns(each: PhotoTable) -> list[list[Shape]]:
    columns, table = _corner_columns(each) or (), each.table
    others = [name for name in each.likely if column_key(name) not in columns]
    label = each.label_column or next(iter(others), None)
    if not each.label_column and len(others) > 1:
        raise InputError(f"{each.path}: call the column of the boxes' classes 'label'.")
    names, found = table.values(label) if label else [_UNNAMED] * len(table), list[list[Shape]]()
    with Place(each.path, "as a box") as place:
        for name, *cells in place.each("rows", zip(names, *map(table.values, columns), strict=True)):
            if any(cells):
                left, top, right, bottom = numbers(cells).tolist()
                found.append([Shape(class_name(class_of(name)), (left, top, right, bottom))])
            else:  # A photo with no object.
                found.append([])
    return found
