"""A trained segmenter: from a head's outputs to a mask and a map of entropy, at the photo's own size."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from myna import losses
from myna.data.annotations.masks import IGNORED, MaskScheme, read_mask
from myna.data.dataset import Dataset, Example
from myna.features.patches import View, ViewEmbedder
from myna.tasks.dense.task import Compared, DenseModel, Outputs
from myna.tasks.findings import Sight, Verdict
from myna.tasks.segment import metrics
from myna.tasks.segment.metrics import Comparison
from myna.uncertainty.calibration import fit_temperature, without_noise

CLOSER = 1.2
STRIP = 1 << 22  # Logits in memory at once.
_CALIBRATION_PIXELS, _SAMPLED_PIXELS = 4000, 500  # Per photo.


class Segmenter(DenseModel):
    task, fine, measure = "segment", True, "miou"

    @property
    def scheme(self) -> MaskScheme:
        return MaskScheme.from_json(self.labelling)

    def outputs(
        self, examples: Sequence[Example], embedder: ViewEmbedder, problems: dict[str, str], use_cache: bool = True
    ) -> Outputs:
        """The mean logits of the photo and of a closer, mirrored look, whose patches cut it in other places."""
        looks = (self.patches, False), (self.patches * CLOSER**2, True)
        results = self._run([View.of(e, *look) for e in examples for look in looks], embedder, problems, use_cache)
        first = None
        for view, output in results:
            if not view.mirrored:
                first = view.example, self.logits(output)
            elif first and first[0] is view.example:
                plain = torch.nn.functional.interpolate(first[1][None], output.shape[1:], mode="bilinear")[0]
                yield view.example, (plain + self.logits(output).flip(-1)) / 2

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
        found, table, nats = np.empty(mask.shape, np.uint8), np.zeros(classes**2, np.int64), 0.0
        places = np.unravel_index(np.random.default_rng(0).integers(mask.size, size=_SAMPLED_PIXELS), mask.shape)
        confidence = np.empty(_SAMPLED_PIXELS, np.float32)
        for rows, logits in self._strips(output, example.size):
            found[rows], known = logits.numpy().argmax(-1), mask[rows] != IGNORED
            table += np.bincount(mask[rows][known].astype(int) * classes + found[rows][known], minlength=classes**2)
            target = torch.tensor(mask[rows])
            nats += float(losses.cross_entropy(logits, target, dim=-1, ignore_index=IGNORED, reduction="sum"))
            here = (rows.start <= places[0]) & (places[0] < rows.stop)
            confidence[here] = logits[places[0][here] - rows.start, places[1][here]].softmax(-1).amax(-1).numpy()
        pixels = Counter({divmod(k, classes): int(table[k]) for k in np.flatnonzero(table).tolist()})
        known = mask[places] != IGNORED
        correct = (mask[places] == found[places])[known]
        return Comparison(pixels, nats, confidence[known], correct, metrics.pack_masks(mask, found))

    def score(self, comparisons: Sequence[Comparison]) -> dict[str, Any]:
        return metrics.score(self.classes, comparisons)

    def verdicts(self, compared: Compared) -> list[Verdict]:
        return metrics.verdicts(self.classes, compared)

    def sight(self, comparison: Comparison) -> Sight:
        return metrics.sight(comparison)

    def logits(self, output: Tensor) -> Tensor:
        """From a head's output for one photo."""
        return without_noise(output.permute(1, 2, 0), len(self.classes)).permute(2, 0, 1)

    def _strips(self, output: Tensor, size: tuple[int, int]) -> Iterator[tuple[slice, Tensor]]:
        """Calibrated logits, rows × width × classes, enlarged bilinearly a few rows at a time."""
        (width, height), coarse = size, output.permute(1, 2, 0) / self.calibration["temperature"]
        step = max(STRIP // (max(width, coarse.shape[1]) * len(self.classes)), 1)
        for top in range(0, height, step):
            rows = slice(top, min(top + step, height))
            places = ((torch.arange(rows.start, rows.stop) + 0.5) * (len(coarse) / height) - 0.5).clamp(min=0)
            above, below = places.long(), (places.long() + 1).clamp(max=len(coarse) - 1)
            strip = coarse[above].lerp(coarse[below], places.frac()[:, None, None]).permute(2, 0, 1)[None]
            wide = torch.nn.functional.interpolate(strip, (len(places), width), mode="bilinear")
            yield rows, wide[0].permute(1, 2, 0).contiguous()
