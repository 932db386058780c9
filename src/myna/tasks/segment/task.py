"""Segmentation as the registry holds it: from a head's outputs to a mask and its entropy, at the photo's own size."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from myna import losses
from myna.config import Config
from myna.data.annotations.scheme import IGNORED, MaskScheme
from myna.data.columns import objects
from myna.data.dataset import Dataset
from myna.data.images.photo import Photo
from myna.data.targets import Masks
from myna.state import saved_as
from myna.tasks import display
from myna.tasks.base import LabelIssues, Predictions
from myna.tasks.dense import DenseTask, tensors
from myna.tasks.display import ClassScore, Figure, Metric, Scores, Section
from myna.tasks.overlay import MaskOverlay
from myna.tasks.segment import metrics
from myna.tasks.segment.metrics import Comparison
from myna.tasks.segment.objective import MaskObjective
from myna.text import percent
from myna.uncertainty.calibration import fit_temperature

if TYPE_CHECKING:
    from myna.export.graph import Graph, Outputs, Value

_STRIP = 1 << 22  # Logits in memory at once. All those of a large photo would take gigabytes.
_CALIBRATION_PIXELS, _SAMPLED_PIXELS, _REPORTED_SIDE = 4000, 500, 384  # Per photo.
_MIOU, _ACCURACY = Metric("miou", "Mean IoU", percent), Metric("pixel_accuracy", "Pixel accuracy", percent)


@saved_as("mask-calibration")
@dataclass(frozen=True)
class MaskCalibration:
    scheme: MaskScheme
    temperature: float

    @property
    def classes(self) -> tuple[str, ...]:
        return self.scheme.names

    def strips(self, output: Tensor, size: tuple[int, int]) -> Iterator[tuple[slice, Tensor]]:
        """Calibrated logits, rows × width × classes, enlarged bilinearly a few rows at a time."""
        (width, height), coarse = size, output.permute(1, 2, 0) / self.temperature
        step = max(_STRIP // (max(width, coarse.shape[1]) * len(self.classes)), 1)
        for top in range(0, height, step):
            rows = slice(top, min(top + step, height))
            places = ((torch.arange(rows.start, rows.stop) + 0.5) * (len(coarse) / height) - 0.5).clamp(min=0)
            above, below = places.long(), (places.long() + 1).clamp(max=len(coarse) - 1)
            strip = coarse[above].lerp(coarse[below], places.frac()[:, None, None]).permute(2, 0, 1)[None]
            yield rows, F.interpolate(strip, (len(places), width), mode="bilinear")[0].permute(1, 2, 0).contiguous()

    def compare(self, output: Tensor, mask: np.ndarray) -> Comparison:
        classes = len(self.classes)
        found, table, nats = np.empty(mask.shape, np.uint8), np.zeros(classes**2, np.int64), 0.0
        places = np.unravel_index(np.random.default_rng(0).integers(mask.size, size=_SAMPLED_PIXELS), mask.shape)
        confidence = np.empty(_SAMPLED_PIXELS, np.float32)
        for rows, logits in self.strips(output, (mask.shape[1], mask.shape[0])):
            found[rows], known = logits.numpy().argmax(-1), mask[rows] != IGNORED
            table += np.bincount(mask[rows][known].astype(int) * classes + found[rows][known], minlength=classes**2)
            target = torch.tensor(mask[rows])
            nats += float(losses.cross_entropy(logits, target, dim=-1, ignore_index=IGNORED, reduction="sum"))
            here = (rows.start <= places[0]) & (places[0] < rows.stop)
            confidence[here] = logits[places[0][here] - rows.start, places[1][here]].softmax(-1).amax(-1).numpy()
        pixels = Counter({divmod(k, classes): int(table[k]) for k in np.flatnonzero(table).tolist()})
        known, overlays = mask[places] != IGNORED, [MaskOverlay(self.scheme, x, _REPORTED_SIDE) for x in (mask, found)]
        return Comparison(pixels, nats, confidence[known], (mask[places] == found[places])[known], overlays)


@dataclass(frozen=True, eq=False)
class _Compared(Predictions):
    photos: np.ndarray  # A `Comparison` for each.

    def table(self) -> dict[str, np.ndarray]:
        return {key: np.array([getattr(c, key) for c in self.photos]) for key in ("pixel_accuracy", "bits")}


class Segmentation(DenseTask[MaskCalibration]):
    noun, targets, needs_pictures = "segmenter", Masks, True
    metrics, claim = (_MIOU,), "The masks overlap the true ones by {}"
    pictures = {"mask": "_mask.png", "uncertainty": "_uncertainty.png", "overlay": "_overlay.jpg"}  # noqa: RUF012

    def objective(self, dataset: Dataset, config: Config) -> MaskObjective:
        return MaskObjective(self, dataset, config)

    def calibrate(self, objective: MaskObjective, outputs: np.ndarray, rows: np.ndarray) -> MaskCalibration:
        logits, labels = [np.empty((0, len(objective.classes)), np.float32)], [np.empty(0, int)]
        for row, output in zip(rows.tolist(), map(np.asarray, outputs), strict=True):
            mask, places = objective.mask(row), np.random.default_rng(row).random((2, _CALIBRATION_PIXELS))
            truth = mask[tuple((places * np.array(mask.shape)[:, None]).astype(int))]
            cells = (places * np.array(output.shape[1:])[:, None]).astype(int)
            logits.append(output[:, cells[0], cells[1]].T[truth != IGNORED])
            labels.append(truth[truth != IGNORED])
        truth = np.concatenate(labels)
        temperature = fit_temperature(np.concatenate(logits), truth, np.ones(len(truth))) if len(truth) else 1.0
        return MaskCalibration(objective.targets.scheme, temperature)

    def answer(self, calibration: MaskCalibration, output: Tensor, photo: Photo) -> tuple[dict[str, Any], MaskOverlay]:
        """The entropy is on a scale where 255 is that of a blind guess."""
        indices, entropy = np.empty((2, *photo.size[::-1]), np.uint8)
        for rows, logits in calibration.strips(output, photo.size):
            indices[rows] = logits.numpy().argmax(-1)
            nats = losses.entropy_loss(logits, dim=-1, reduction="none")
            entropy[rows] = (nats * (255 / math.log(len(calibration.classes)))).round_().clamp_(max=255).numpy()
        pictures = {"mask": calibration.scheme.to_image(indices), "uncertainty": Image.fromarray(entropy)}
        return pictures, MaskOverlay(calibration.scheme, indices)

    def compare(self, calibration: MaskCalibration, outputs: Iterable[Any], dataset: Dataset) -> _Compared:
        assert isinstance(dataset.targets, Masks)
        masks = map(dataset.targets.read, range(len(dataset)), dataset.photos)
        return _Compared(objects(map(calibration.compare, tensors(outputs), masks)))

    def score(self, calibration: MaskCalibration, compared: _Compared, unit: str) -> Scores:
        return metrics.score(calibration.classes, list(compared.photos))

    def label_issues(self, calibration: MaskCalibration, compared: _Compared, objective: Any) -> LabelIssues:
        return metrics.label_issues(calibration.classes, list(compared.photos))

    def export(self, calibration: MaskCalibration, graph: "Graph", outputs: "Value", image: "Value") -> "Outputs":
        classes = len(calibration.classes)
        table = np.asarray(calibration.scheme.to_image(np.arange(classes)[None]))[0]

        def plan(logits: Tensor, photo: Tensor) -> tuple[Tensor, Tensor]:
            """The number of strips, and of rows in each."""
            width = torch.as_tensor(photo.shape[1]).maximum(torch.as_tensor(logits.shape[2]))
            step = (torch.tensor(_STRIP // classes) // width).clamp(min=1)
            return (photo.shape[0] + step - 1) // step, step

        def best_classes(logits: Tensor, photo: Tensor, step: Tensor, index: Tensor) -> Tensor:
            """The temperature is left out: it changes no pixel's class."""
            height, coarse = torch.as_tensor(photo.shape[0]), torch.as_tensor(logits.shape[1])
            rows = torch.arange(index * step, ((index + 1) * step).minimum(height))  # type: ignore[call-overload]
            places = ((rows + 0.5) * (coarse / height) - 0.5).clamp(min=0)
            above, below = (logits.index_select(1, (places.long() + k).minimum(coarse - 1)) for k in (0, 1))
            strip = above + (below - above) * (places - places.floor())[:, None]
            return F.interpolate(strip[None], (rows.shape[0], photo.shape[1]), mode="bilinear")[0].argmax(0)

        def strip(index: "Value") -> "Value":
            (indices,) = graph.call(best_classes, outputs, image, step, index)
            return graph.op("Gather", graph.constant(table), indices, example=torch.tensor(table[indices.example]))

        strips, step = graph.call(plan, outputs, image)
        return {"mask": (graph.joined(strips, strip, 0), ["height", "width", *table.shape[1:]])}

    def describe(self, prediction: dict[str, Any]) -> Iterator[str]:
        yield str(prediction["mask"])

    def figures(self, scores: Scores) -> Iterator[Figure]:
        yield _MIOU.figure(scores, "the overlap of true and predicted regions, averaged over classes")
        if (bits := scores["bits"]) is not None:
            yield _ACCURACY.figure(scores, "of pixels are right")
            yield Figure("Log loss", f"{bits * math.log(2):.3f}", f"{bits:.3f} bits of surprise for each pixel")
        if scores["calibration_error"] is not None:
            yield display.calibration_figure(scores, "confidence and accuracy")

    def grade(self, scores: Scores) -> str:
        return display.grade_of(scores["miou"], 0.75, 0.5)

    def class_scores(self, scores: Scores) -> list[ClassScore]:
        return display.weakest_first(scores, "iou", "pixel")

    def cautions(self, scores: Scores) -> Iterator[tuple[str, str]]:
        if sum(entry.size > 0 for entry in self.class_scores(scores)) == 1:
            yield "The scored masks hold one class", "So the score says little."

    def grids(self, scores: Scores) -> Iterator[display.Grid]:
        yield display.class_grid(self.class_scores(scores), "IoU", "pixel")

    def sections(self, scores: Scores, issues: LabelIssues) -> Iterator[Section]:
        yield display.class_bars(self.class_scores(scores), "IoU", "pixel")
        yield from display.confusions(scores, "pixel")
        yield from display.calibration_sections(scores, "Confidence", "Pixel accuracy", _ACCURACY, "pixel")
