"""The folder that `predict --out` fills for boxes and masks."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from myna.api.drawing import draw_boxes, draw_mask, picture_size
from myna.console import log
from myna.data.annotations.scheme import MaskScheme
from myna.data.dataset import Example
from myna.data.images.decode import decode_whole, one_at_a_time_if_huge
from myna.data.images.scan import read_bytes
from myna.runs.output_files import OwnFolder, output_stems
from myna.tasks.detect.coco_file import as_coco

DeepRange = tuple[float, float] | None

COCO_FILE = "predictions.coco.json"
_ENDINGS = {
    "detect": {"boxes": "_boxes.jpg"},
    "segment": {"mask": "_mask.png", "uncertainty": "_uncertainty.png", "overlay": "_overlay.jpg"},
}
_SAVING: dict[str, dict[str, Any]] = {
    ".jpg": {"format": "JPEG", "quality": 90, "subsampling": 0},
    ".png": {"format": "PNG", "compress_level": 3},
}


class OutputFolder:
    """Checks `out` when made, so before the long work. Threads may share one.

    `classes` spreads the boxes' colours evenly. Without it, a colour follows from the name.
    """

    def __init__(self, out: Path, inputs: Sequence[Example], task: str, classes: Sequence[str] = ()) -> None:
        paths = [example.path for example in inputs]
        self._out, self._endings, self._classes, self._stems = out, _ENDINGS[task], classes, output_stems(paths, out)
        planned = [stem + ending for stem in self._stems.values() for ending in self._endings.values()]
        self._folder = OwnFolder(out, planned + [COCO_FILE] * (task == "detect"), paths)
        self._folder.claim(self._stems)

    def write_boxes(self, example: Example, boxes: Sequence[dict[str, Any]], deep_range: DeepRange) -> str:
        photo = _photo(example, deep_range)
        draw_boxes(photo, example.size, boxes, self._classes)
        return self._save(example, "boxes", photo)

    def write_coco(
        self,
        examples: Sequence[Example],
        boxes_per_example: Sequence[Sequence[dict[str, Any]]],
        classes: Sequence[str],
        category_ids: Mapping[str, int],
    ) -> str:
        if (self._out / COCO_FILE).exists():
            log(f"Replacing {self._out / COCO_FILE}, which will list only these photos.")
        with self._folder.writing(COCO_FILE) as file:
            file.write_text(json.dumps(as_coco(examples, boxes_per_example, classes, category_ids)), "ascii")
        return str(self._out / COCO_FILE)

    def write_mask(
        self, example: Example, indices: np.ndarray, entropy: np.ndarray, scheme: MaskScheme, deep_range: DeepRange
    ) -> dict[str, str]:
        with one_at_a_time_if_huge(example.size):
            overlay = draw_mask(_photo(example, deep_range), indices, scheme)
            return {
                "mask": self._save(example, "mask", scheme.to_image(indices)),
                "uncertainty": self._save(example, "uncertainty", Image.fromarray(entropy)),
                "overlay": self._save(example, "overlay", overlay),
            }

    def _save(self, example: Example, kind: str, image: Image.Image) -> str:
        path = self._out / (self._stems[example.path] + self._endings[kind])
        with self._folder.writing(path.name) as file:
            image.save(file, **_SAVING[path.suffix])
        return str(path)


def _photo(example: Example, deep_range: DeepRange) -> Image.Image:
    return Image.fromarray(decode_whole(read_bytes(example), example.path, picture_size(example.size), deep_range))
