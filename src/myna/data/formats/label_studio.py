"""The reader for Label Studio's JSON and JSON-MIN exports."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from myna.data.annotations.geometry import checked_size, ellipse, outlined, painted, rectangle, rotated
from myna.data.annotations.shapes import SHARES, Drawing, Shape, Size, bounds, declared_size
from myna.data.files import is_photo
from myna.data.formats.found import Found, Sheet, collect_named
from myna.data.formats.listing import Listing
from myna.data.formats.parsing import Place, class_of, numbers, raw_text, read_json
from myna.data.formats.photo_index import spellings

Fields = dict[str, Any]

_SIZE_KEYS = ("original_width", "original_height")


def read_label_studio(listing: Listing) -> Found | None:
    sources = (path for path in listing.ending(".json") if _is_export(raw_text(path)))
    return collect_named(listing, "Label Studio", {path: sheets for path in sources if (sheets := _read_file(path))})


def _is_export(text: bytes) -> bool:
    """JSON-MIN with nothing drawn is a plain table, and is read as one."""
    is_full = b'"data"' in text and b'"result"' in text and (b'"annotations"' in text or b'"completions"' in text)
    return is_full or (b'"annotation_id"' in text and b'"original_width"' in text)


def _read_file(path: Path) -> list[Sheet]:
    content, sheets = read_json(path), {}
    with Place(path, "Label Studio JSON") as place:
        for task in place.each("tasks", content if isinstance(content, list) else [content]):
            regions = _regions(task) if "data" in task else _minimal_regions(task)
            if regions is not None and (name := _photo_name(task.get("data", task))):
                sheets[name] = _sheet(regions)._replace(name=name)  # JSON-MIN has an entry for each annotator.
    return list(sheets.values())


def _photo_name(data: Fields) -> str | None:
    names = [
        text for text in data.values() if isinstance(text, str) and any(is_photo(Path(s)) for s in spellings(text))
    ]
    return data["image"] if data.get("image") in names else next(iter(names), None)


def _regions(task: Fields) -> list[Fields] | None:
    """Those of the ground truth, or else of the latest annotation. None if nobody has annotated the task."""
    done = [
        entry for entry in task.get("annotations") or task.get("completions") or [] if not entry.get("was_cancelled")
    ]
    if not done:
        return None
    chosen = max(reversed(done), key=lambda entry: (bool(entry.get("ground_truth")), str(entry.get("updated_at", ""))))
    regions: dict[object, Fields] = defaultdict(dict)
    for place, result in enumerate(chosen["result"]):
        if result.get("type") != "relation":  # A shape and its label may be two results with one id.
            region, value = regions[result.get("id") or place], result["value"]
            if any(key.endswith("labels") and key in region for key in value):  # Scripts give shapes one id too.
                region = regions[place]
            region |= {key: result[key] for key in (*_SIZE_KEYS, "from_name") if key in result} | value
    return list(regions.values())


def _minimal_regions(task: Fields) -> list[Fields] | None:
    if not task.get("annotation_id"):
        return None
    lists = ((name, value) for name, value in task.items() if isinstance(value, list))
    return [{"from_name": name} | item for name, items in lists for item in items if isinstance(item, dict)]


def _sheet(regions: list[Fields]) -> Sheet:
    sizes = (declared_size(*map(region.get, _SIZE_KEYS)) for region in regions)
    frame, shapes, tags, unused = next(filter(None, sizes), None), [], [], []
    for region in regions:
        if shape := _shape(region, frame):
            shapes.append(shape)
        elif "choices" in region or "taxonomy" in region:
            tags += [*region.get("choices", []), *(steps[-1] for steps in region.get("taxonomy", []))]
        elif "text" not in region:  # A comment is no label.
            unused.append("keypoint" if "x" in region else f"result of '{region.get('from_name')}'")
    return Sheet(Drawing(tuple(shapes), frame or SHARES), tuple(map(class_of, tags)), tuple(unused))


def _shape(region: Fields, frame: Size | None) -> Shape | None:
    """Coordinates are percentages. A rectangle turns about its first corner, and an ellipse about its centre."""

    def pixels(*values: Any) -> np.ndarray:
        return numbers(values).reshape(-1, 2) * (frame or SHARES) / 100

    if region.keys().isdisjoint({"rle", "points", "radiusX", "height"}):
        return None
    names = [name for key, value in region.items() if key.endswith("labels") for name in value]
    label = class_of((names or region.get("choices") or [region["from_name"]])[0])
    if "rle" in region:
        return painted(label, _brush(region["rle"], checked_size(frame)), 0, 0, frame)
    if "points" in region:
        return outlined(label, pixels(region["points"]))
    (start,), degrees = pixels(region["x"], region["y"]), numbers(region.get("rotation") or 0).item()
    if degrees and not frame:
        raise KeyError("original_width")
    if "radiusX" in region:
        return outlined(label, rotated(ellipse(start, pixels(region["radiusX"], region["radiusY"])), degrees, start))
    ends = np.vstack([start, start + pixels(region["width"], region["height"])])
    return Shape(label, bounds(rotated(rectangle(bounds(ends)), degrees, start)))


def _brush(packed: list[int], size: Size) -> np.ndarray:
    """The painted pixels, from the alpha channel of an RGBA image whose runs are packed bit by bit.

    A header gives the number of values, the bits of a value, and four widths for a run's length. Each run then says
    whether it repeats one value, which of the widths it uses, its length, and its value or values.
    """
    bits, position = "".join(f"{byte:08b}" for byte in bytes(list(packed))), 0

    def take(width: int) -> int:
        nonlocal position
        position += width
        if position > len(bits):
            raise ValueError("its rle is cut short")
        return int(bits[position - width : position], 2)

    total, depth, widths = take(32), take(5) + 1, [take(4) + 1 for _ in range(4)]
    if total != 4 * size[0] * size[1]:
        raise ValueError(f"its rle does not fill {size[0]} × {size[1]} pixels")
    values, filled = np.zeros(total, np.uint8), 0
    while filled < total:
        repeats, length = take(1), take(widths[take(2)]) + 1
        values[filled : filled + length] = take(depth) if repeats else [take(depth) for _ in range(length)]
        filled += length
    alpha = values[3::4].reshape(size[::-1])
    return alpha > alpha.max() // 2  # A brush has soft edges.
