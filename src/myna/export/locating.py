"""Boxes and masks from a dense head's outputs, as `Detector` and `Segmenter` predict them."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from myna.export.dense import head_outputs
from myna.export.graph import Graph, Outputs, Value
from myna.runs.folder import Run
from myna.tasks.detect.boxes import find_boxes
from myna.tasks.detect.detector import Detector
from myna.tasks.segment.segmenter import CLOSER, STRIP, Segmenter


def boxes(graph: Graph, run: Run, image: Value) -> Outputs:
    assert run.backbone
    detector = Detector.from_bundle(run.task)
    slope, offset, min_score = (detector.calibration[name] for name in ("slope", "offset", "min_score"))

    def answer(output: Tensor, photo: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        shares, logits, labels = find_boxes(output, (1, 1))
        size = torch.stack([torch.as_tensor(photo.shape[axis]) for axis in (1, 0, 1, 0)])
        scores = (slope * logits + offset).sigmoid()
        sure = (scores >= min_score).nonzero()[:, 0]
        return shares[sure] * size, scores[sure], labels[sure]

    (output,) = head_outputs(graph, run.backbone, detector.head, image, [(detector.patches, False)])
    xyxy, scores, labels = graph.call(answer, output, image)
    return {"boxes": (xyxy, ["found", 4]), "scores": (scores, ["found"]), "labels": (labels, ["found"])}


def mask(graph: Graph, run: Run, image: Value) -> Outputs:
    assert run.backbone
    segmenter = Segmenter.from_bundle(run.task)
    classes = len(segmenter.classes)
    table = np.asarray(segmenter.scheme.to_image(np.arange(classes)[None]))[0]

    def mean(plain: Tensor, mirrored: Tensor) -> Tensor:
        plain, mirrored = segmenter.logits(plain), segmenter.logits(mirrored)
        return (F.interpolate(plain[None], mirrored.shape[1:], mode="bilinear")[0] + mirrored.flip(-1)) / 2

    def plan(logits: Tensor, photo: Tensor) -> tuple[Tensor, Tensor]:
        """The number of strips, and of rows in each. All logits of a large photo would take gigabytes."""
        width = torch.as_tensor(photo.shape[1]).maximum(torch.as_tensor(logits.shape[2]))
        step = (torch.tensor(STRIP // classes) // width).clamp(min=1)
        return (photo.shape[0] + step - 1) // step, step

    def best_classes(logits: Tensor, photo: Tensor, step: Tensor, index: Tensor) -> Tensor:
        """The temperature is left out: it changes no pixel's class."""
        height, coarse = torch.as_tensor(photo.shape[0]), torch.as_tensor(logits.shape[1])
        rows = torch.arange(index * step, ((index + 1) * step).minimum(height))  # type: ignore[call-overload]
        places = ((rows + 0.5) * (coarse / height) - 0.5).clamp(min=0)
        above, below = (logits.index_select(1, (places.long() + k).minimum(coarse - 1)) for k in (0, 1))
        strip = above + (below - above) * (places - places.floor())[:, None]
        return F.interpolate(strip[None], (rows.shape[0], photo.shape[1]), mode="bilinear")[0].argmax(0)

    def strip(index: Value) -> Value:
        (indices,) = graph.call(best_classes, logits, image, step, index)
        return graph.op("Gather", graph.constant(table), indices, example=torch.tensor(table[indices.example]))

    looks = (segmenter.patches, False), (segmenter.patches * CLOSER**2, True)
    (logits,) = graph.call(mean, *head_outputs(graph, run.backbone, segmenter.head, image, looks))
    count, step = graph.call(plan, logits, image)
    return {"mask": (graph.joined(count, strip, 0), ["height", "width", *table.shape[1:]])}
