"""A trained segmenter: from a head's outputs to a mask and a map of entropy, at the photo's own size."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from myna import losses
from myna.data.dataset import Dataset, Example
from myna.data.masks import IGNORED, MaskScheme, read_mask
from myna.models.views import View, ViewEmbedder
from myna.tasks.dense.task import DenseModel, Outputs
from myna.trust.calibration import fit_temperature

_CLOSER = 1.2
_STRIP = 1 << 22  # Logits in memory at once.
_CALIBRATION_PIXELS = 4000  # Per photo.


class Comparison(NamedTuple):
    """One photo's pixels: per class those that are true, found and both, and the surprise of them all."""

    counts: np.ndarray
    nats: float


class Segmenter(DenseModel):
    task = "segment"

    @staticmethod
    def head_shape(classes: int) -> tuple[int, bool]:
        return classes, True

    @property
    def scheme(self) -> MaskScheme:
        return MaskScheme.from_json(self.labelling)

    def outputs(
        self, examples: Sequence[Example], embedder: ViewEmbedder, problems: dict[str, str], use_cache: bool = True
    ) -> Outputs:
        """The mean logits of the photo and of a closer, mirrored look, whose patches cut it in other places."""
        looks = (self.patches, False), (self.patches * _CLOSER**2, True)
        results = self._run([View.of(e, *look) for e in examples for look in looks], embedder, problems, use_cache)
        first = None
        for view, output in results:
            if not view.mirrored:
                first = view.example, output
            elif first and first[0] is view.example:
                plain = torch.nn.functional.interpolate(first[1][None], output.shape[1:], mode="bilinear")[0]
                yield view.example, (plain + output.flip(-1)) / 2

    def calibrated(self, dataset: Dataset, outputs: Outputs) -> Self:
        logits, labels, rng = (
            [np.empty((0, len(self.classes)), np.float32)],
            [np.empty(0, int)],
            np.random.default_rng(0),
        )
        for example, output in outputs:
            mask, places = read_mask(example, self.scheme), rng.random((2, _CALIBRATION_PIXELS))
            truth = mask[tuple((places * np.array(mask.shape)[:, None]).astype(int))]
            cells = (places * np.array(output.shape[1:])[:, None]).astype(int)
            logits.append(output.numpy()[:, cells[0], cells[1]].T[truth != IGNORED])
            labels.append(truth[truth != IGNORED])
        truth = np.concatenate(labels)
        temperature = fit_temperature(np.concatenate(logits), truth, np.ones(len(truth))) if len(truth) else 1.0
        return self.with_calibration(temperature=temperature)

    def predict(self, example: Example, output: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's class, and its entropy on a scale where 255 is that of a blind guess."""
        indices, entropy = np.empty((2, *example.size[::-1]), np.uint8)
        for rows, logits in self._strips(output, example.size):
            indices[rows] = logits.numpy().argmax(-1)
            nats = losses.entropy_loss(logits, dim=-1, reduction="none")
            entropy[rows] = (nats * (255 / math.log(len(self.classes)))).round_().clamp_(max=255).numpy()
        return indices, entropy

    def compare(self, dataset: Dataset, example: Example, output: Tensor) -> Comparison:
        mask, classes = read_mask(example, self.scheme), len(self.classes)
        counts, nats = np.zeros((3, classes), np.int64), 0.0
        for rows, logits in self._strips(output, example.size):
            known = mask[rows] != IGNORED
            true, found = mask[rows][known], logits.numpy().argmax(-1)[known]
            counts += [np.bincount(pixels, minlength=classes) for pixels in (true, found, true[true == found])]
            target = torch.tensor(mask[rows])
            nats += float(losses.cross_entropy(logits, target, dim=-1, ignore_index=IGNORED, reduction="sum"))
        return Comparison(counts, nats)

    def score(self, comparisons: Sequence[Comparison]) -> dict[str, Any]:
        """A class that no true mask holds is not measured, and is left out of the mean."""
        true, found, both = sum(comparison.counts for comparison in comparisons)  # type: ignore[misc]
        iou, pixels = both / np.maximum(true + found - both, 1), int(true.sum())
        return {
            "photos": len(comparisons),
            "miou": float(iou[true > 0].mean()) if pixels else None,
            "pixel_accuracy": float(both.sum() / pixels) if pixels else None,
            "bits": sum(comparison.nats for comparison in comparisons) / pixels / math.log(2) if pixels else None,
            "classes": {
                name: {"pixels": n, "iou": share if n else None}
                for name, n, share in zip(self.classes, true.tolist(), iou.tolist(), strict=True)
            },
        }

    def _strips(self, output: Tensor, size: tuple[int, int]) -> Iterator[tuple[slice, Tensor]]:
        """Calibrated logits, rows × width × classes, enlarged bilinearly a few rows at a time."""
        (width, height), coarse = size, output.permute(1, 2, 0) / self.calibration["temperature"]
        step = max(_STRIP // (max(width, coarse.shape[1]) * len(self.classes)), 1)
        for top in range(0, height, step):
            rows = slice(top, min(top + step, height))
            places = ((torch.arange(rows.start, rows.stop) + 0.5) * (len(coarse) / height) - 0.5).clamp(min=0)
            above, below = places.long(), (places.long() + 1).clamp(max=len(coarse) - 1)
            strip = coarse[above].lerp(coarse[below], places.frac()[:, None, None]).permute(2, 0, 1)[None]
            wide = torch.nn.functional.interpolate(strip, (len(places), width), mode="bilinear")
            yield rows, wide[0].permute(1, 2, 0).contiguous()
