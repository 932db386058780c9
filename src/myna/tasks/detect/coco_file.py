"""Predicted boxes as a whole COCO data set, which labelling tools import for correction."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from myna.data.annotations.shapes import Size


def as_coco(
    photos: Mapping[str, tuple[Size, Sequence[dict[str, Any]]]], classes: Sequence[str], category_ids: Mapping[str, int]
) -> dict[str, Any]:
    """From each photo's size and boxes, by its file's name."""
    ids = _ids(classes, category_ids)
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for number, (name, (size, boxes)) in enumerate(photos.items(), 1):
        images.append({"id": number, "file_name": name, "width": size[0], "height": size[1]})
        for box in boxes:
            left, top, right, bottom = map(float, box["xyxy"])
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": number,
                    "category_id": ids[box["label"]],
                    "bbox": [round(value, 2) for value in (left, top, right - left, bottom - top)],
                    "area": round((right - left) * (bottom - top), 2),
                    "segmentation": [],
                    "iscrowd": 0,
                    "score": float(box["score"]),
                }
            )
    return {
        "info": {"description": "Boxes predicted by Myna"},
        "licenses": [],
        "categories": [{"id": ids[name], "name": name, "supercategory": ""} for name in classes],
        "images": images,
        "annotations": annotations,
    }


def _ids(classes: Sequence[str], category_ids: Mapping[str, int]) -> dict[str, int]:
    """The user's own ids. A class with none, or with one that two splits used differently, gets a new one."""
    owners = {number: name for name, number in reversed(list(category_ids.items()))}
    own = {name: number for number, name in owners.items()}
    spare = itertools.count(max(owners, default=0) + 1)
    return {name: own[name] if name in own else next(spare) for name in classes}
