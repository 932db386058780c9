"""What the tasks with one answer for each example share: their featurizers and their learners."""

from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

from myna.config import DEFAULT_BACKBONE, Config
from myna.data.dataset import Dataset
from myna.errors import InputError
from myna.features.base import Featurizer
from myna.features.image import ImageFeaturizer
from myna.learners.base import Fit, Learner
from myna.learners.linear import LinearLearner
from myna.messages import option
from myna.tasks.base import Calibration, Task

if TYPE_CHECKING:
    from myna.training.trainer import Trainer


class PerExampleTask(Task[Calibration]):
    """Learners are imported late: they need torch, which predicting may not."""

    linear: ClassVar[bool]  # Whether a linear head on a backbone will do, or else it takes an ensemble.
    may_zoom: ClassVar[bool]  # See FineTuner.

    def configure(self, config: Config, dataset: Dataset) -> Config:
        if dataset.unit == "row":
            if config.finetune or config.size or config.backbone not in (DEFAULT_BACKBONE, "none"):
                raise InputError(
                    f"{option('backbone')}, {option('size')} and {option('finetune')} are for photos. "
                    f"A table gets an MLP ensemble: see {option('hidden')}."
                )
            config = replace(config, backbone="none")
        for name in ("epochs", "batch_size", "lr", "activation") if self._is_linear(config) else ():
            if getattr(config, name) is not None and not config.finetune:
                raise InputError(
                    f"To a {self.noun}, {option(name)} applies only with {option('backbone', 'none')}, "
                    f"{option('finetune', True)} or {option('hidden')}. A linear head is fitted until it converges."
                )
        return super().configure(config, dataset)

    def _is_linear(self, config: Config) -> bool:
        plain = config.hidden is None and (config.finetune or config.optimizer in (None, "lbfgs"))
        return self.linear and plain and not config.from_scratch

    def featurizer(self, dataset: Dataset) -> type[Featurizer]:
        if dataset.unit == "photo":
            return ImageFeaturizer
        from myna.features.tabular import TableFeaturizer

        return TableFeaturizer

    def learner(self, trainer: "Trainer", dataset: Dataset) -> Learner:
        from myna.learners.finetune import ScratchLearner
        from myna.learners.mlp import MlpLearner

        if dataset.unit == "photo" and trainer.config.from_scratch:
            return ScratchLearner(trainer, members=1 if self.linear else 5)
        return LinearLearner(trainer.device) if self._is_linear(trainer.config) else MlpLearner(trainer.frozen_stage())

    def finetuner(self, trainer: "Trainer", frozen: Fit) -> Learner:
        from myna.learners.finetune import FineTuner

        return FineTuner(trainer, frozen, self.may_zoom)
