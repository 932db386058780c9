"""What the tasks on a grid of features share: their featurizer, their learner, and answers that come photo by photo."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from myna.config import Config
from myna.data.dataset import Dataset
from myna.data.images.decode import one_at_a_time_if_huge
from myna.data.images.photo import Photo, read_again
from myna.errors import InputError
from myna.features.base import Featurizer
from myna.features.patches import PatchFeaturizer
from myna.learners.base import Fit, Learner
from myna.learners.dense.learner import DenseLearner
from myna.learners.dense.objective import DenseObjective
from myna.messages import option
from myna.tasks.base import Calibration, Predictions, Task
from myna.tasks.overlay import Overlay, picture_size
from myna.training.custom_loss import custom_loss
from myna.training.trainer import Trainer


@dataclass(frozen=True, eq=False)
class _Stream(Predictions):
    stream: Iterator[dict[str, Any]]

    def records(self) -> Iterator[dict[str, Any]]:
        return self.stream


class DenseTask(Task[Calibration]):
    pictures: ClassVar[dict[str, str]]  # The keys of a prediction that hold pictures, and the endings of their files.
    summary_file: ClassVar[str | None] = None  # The name of a JSON file of all the predictions.

    def configure(self, config: Config, dataset: Dataset) -> Config:
        if not config.from_scratch and (config.hidden or config.activation):
            raise InputError(
                f"For boxes and masks, {option('hidden')} and {option('activation')} apply only with "
                f"{option('backbone', 'none')}."
            )
        return super().configure(config, dataset)

    def featurizer(self, dataset: Dataset) -> type[Featurizer]:
        return PatchFeaturizer

    def learner(self, trainer: Trainer, dataset: Dataset) -> Learner:
        return DenseLearner(trainer.frozen_stage())

    def finetuner(self, trainer: Trainer, frozen: Fit) -> Learner:
        return DenseLearner(trainer, frozen)

    def predict(
        self, calibration: Calibration, outputs: Iterable[np.ndarray], features: Any, draw: bool
    ) -> Predictions:
        def record(photo: Photo, output: Tensor) -> dict[str, Any]:
            with one_at_a_time_if_huge(photo.size):
                answer, overlay = self.answer(calibration, output, photo)
                if draw or self.needs_pictures:
                    pixels = read_again(photo, picture_size(photo.size), features.featurizer.intensity_range)
                    answer["overlay"] = overlay.draw(Image.fromarray(pixels), captions=True)[0]
                return answer

        return _Stream(map(record, features.photos, tensors(outputs)))

    @abstractmethod
    def answer(self, calibration: Calibration, output: Tensor, photo: Photo) -> tuple[dict[str, Any], Overlay]:
        """One photo's prediction, and how to draw it."""

    def summary(self, calibration: Calibration, photos: dict[str, tuple[Photo, dict[str, Any]]]) -> dict[str, Any]:
        """The contents of `summary_file`, from each photo and its prediction by name."""
        raise NotImplementedError


class ScoredObjective(DenseObjective):
    """Validates by one of its task's own scores."""

    def __init__(self, task: DenseTask[Any], dataset: Dataset, config: Config) -> None:
        self.task, self.dataset = task, dataset
        self.loss_name, self.custom_loss = config.loss_name, custom_loss(config)

    def validation_loss(self, outputs: Iterable[np.ndarray], rows: np.ndarray) -> float:
        uncalibrated = self.task.calibrate(self, rows[:0], rows[:0])  # Neither mAP nor IoU depends on calibration.
        compared = self.task.compare(uncalibrated, outputs, self.dataset[rows])
        return -(self.task.score(uncalibrated, compared, "photo")[self.measure] or 0.0)


def tensors(outputs: Iterable[Any]) -> Iterator[Tensor]:
    """Held-out outputs wait on disk."""
    return (torch.from_numpy(np.asarray(output)) for output in outputs)
