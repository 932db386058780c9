"""From the image to a dense predictor's outputs: `Resized`, `PatchEncoder` and `DensePredictor` as a graph."""

import numpy as np
import torch
from torch import Tensor

from myna.export.backbones import patch_features
from myna.export.graph import Graph, Value
from myna.export.resizing import resize, resize_photo
from myna.features.backbones.backbone import Backbone
from myna.features.backbones.patch_encoder import MARGIN, WINDOW
from myna.features.patches import CELL, PatchFeaturizer
from myna.learners.dense.predictor import DensePredictor

_TRACED_PATCHES = 48.0  # Few, so that tracing is quick and the example is one window.


def dense_outputs(graph: Graph, featurizer: PatchFeaturizer, predictor: DensePredictor, image: Value) -> Value:
    backbone, patch, copies = featurizer.backbone, featurizer.patch, predictor.copies
    assert backbone
    head = predictor.head().requires_grad_(False)
    table = graph.constant(np.array(copies, np.float32), example=torch.tensor([[_TRACED_PATCHES, 0]]))

    def resized_copy(photo: Tensor, table: Tensor, index: Tensor) -> tuple[Tensor, Tensor]:
        patches, mirrored = table[index, 0], table[index, 1]
        height, width = photo.shape[:2]
        sides = ((patches * a / b).sqrt() for a, b in ((height, width), (width, height)))
        rows, columns = (side.clamp(min=1).minimum(patches).round().long() for side in sides)
        order = torch.arange(columns * CELL)  # type: ignore[call-overload]
        order = torch.where(mirrored > 0, columns * CELL - 1 - order, order)
        pixels = resize_photo(photo, rows * CELL, columns * CELL).index_select(1, order)
        return pixels, resize(pixels, rows * patch, columns * patch)

    def run_copy(index: Value) -> Value:
        pixels, resized = graph.call(resized_copy, image, table, index)
        features = _in_windows(graph, backbone, patch, resized)
        return graph.call(lambda *arrays: head(*(array[None] for array in arrays))[0], features, pixels)[0]

    # In a loop, the file and the runtime hold the backbone once.
    outputs = graph.each(graph.constant(np.array(len(copies))), run_copy)
    indices = (graph.constant(np.array(i)) for i in range(len(copies)))
    parts = [graph.op("SequenceAt", outputs, index, example=outputs.example) for index in indices]
    return graph.call(predictor.merge, *parts)[0]


def _in_windows(graph: Graph, backbone: Backbone, patch: int, pixels: Value) -> Value:
    def counts(pixels: Tensor) -> list[Tensor]:
        rows, columns = (torch.as_tensor(side) // patch for side in pixels.shape[:2])
        step = WINDOW - 2 * MARGIN
        return [torch.where(rows * columns > WINDOW**2, (side + step - 1) // step, 1) for side in (rows, columns)]

    def cut(pixels: Tensor, down: Tensor, across: Tensor) -> tuple[Tensor, Tensor]:
        """A window, and where the part to be kept starts and ends along each of its sides."""
        kept = []
        for axis, (index, count) in enumerate(zip((down, across), counts(pixels), strict=True)):
            length = torch.as_tensor(pixels.shape[axis]) // patch
            start, end = ((i * length / count).round().long() for i in (index, index + 1))
            first, last = (start - MARGIN).clamp(min=0), (end + MARGIN).minimum(length)
            pixels = pixels[(slice(None),) * axis + (slice(first * patch, last * patch),)]
            kept += [start - first, end - first]
        return pixels, torch.stack(kept)

    def window(down: Value, across: Value) -> Value:
        part, kept = graph.call(cut, pixels, down, across)
        features = patch_features(graph, backbone, patch, part)
        return graph.call(lambda x, k: x[k[0] : k[1], k[2] : k[3]], features, kept)[0]

    rows, columns = graph.call(counts, pixels)
    return graph.joined(rows, lambda down: graph.joined(columns, lambda across: window(down, across), 1), 0)
