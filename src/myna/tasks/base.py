"""The contract of a task: all that the pipeline, the report and the commands ask of it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from myna.config import Config
from myna.data.columns import Columns, objects
from myna.data.dataset import Dataset
from myna.data.targets import Targets
from myna.errors import InputError
from myna.features.base import Features, Featurizer
from myna.learners.base import Fit, Learner, Objective
from myna.messages import check_choice, option
from myna.tasks.display import ClassScore, Figure, Grid, Metric, Scores, Section

if TYPE_CHECKING:
    from myna.export.graph import Graph, Outputs, Value
    from myna.training.trainer import Trainer

Calibration = TypeVar("Calibration")  # A `saved_as` dataclass with `classes`: all that turns outputs into answers.


@dataclass(frozen=True, eq=False)
class Predictions(Columns):
    def records(self) -> Iterator[dict[str, Any]]:
        """A task's own keys of each prediction."""
        raise NotImplementedError

    def table(self) -> dict[str, np.ndarray]:
        """The same as columns for a CSV file."""
        raise NotImplementedError

    def class_table(self) -> dict[str, np.ndarray]:
        """A further column for each class."""
        return {}


@dataclass(frozen=True, eq=False)
class LabelIssues(Columns):
    """How much each example's label surprises a model that did not learn from it."""

    label: np.ndarray  # For boxes and masks, the class of the worst box or region.
    suggested: np.ndarray
    surprise_bits: np.ndarray
    flagged: np.ndarray  # The label is probably wrong.
    problem: np.ndarray  # In words, where there is more to say. Otherwise "".
    box: np.ndarray  # The problem's xyxy, or None.
    overlays: np.ndarray  # An `Overlay` of the labels and one of the prediction, or None.

    @classmethod
    def of(cls, label: np.ndarray, suggested: np.ndarray, bits: np.ndarray, flagged: np.ndarray, **rest: Any) -> Self:
        usual = {"problem": "", "box": None, "overlays": None}
        blank = {name: objects([value]).repeat(len(label)) for name, value in usual.items()}
        return cls(label, suggested, bits, flagged, **blank | rest)


class Task(ABC, Generic[Calibration]):
    noun: ClassVar[str]  # Of its model.
    targets: ClassVar[type[Targets]]
    options: ClassVar[tuple[str, ...]] = ()  # Those of `_SPECIAL_OPTIONS` that it takes.
    metrics: ClassVar[tuple[Metric, ...]]  # The headline ones, with the score itself first.
    claim: ClassVar[str]  # The report's headline, around that score.
    distribution: ClassVar[str] = "Examples by class"  # The title of the targets' histogram.
    needs_pictures: ClassVar[bool] = False  # Whether its predictions are pictures.
    locates_issues: ClassVar[bool] = False  # Whether label issues have a problem and a box.

    def __init__(self, name: str, losses: Sequence[str]) -> None:
        self.name, self.losses = name, losses

    # Training

    def configure(self, config: Config, dataset: Dataset) -> Config:
        """Refuse now whatever would stop training later, and fill in the defaults. `dataset` is the training part."""
        self.check_options(class_weight=config.class_weight, recall=config.recall)
        if config.time and dataset.unit != "row":
            raise InputError(f"{option('time')} is for tables. For photos, put the later ones in a test split.")
        if config.feature_names and dataset.unit != "row":
            raise InputError(f"{option('features')} names a table's columns, and these are photos.")
        loss = config.loss
        if not config.has_custom_loss:
            loss = config.loss_name.replace("_", "-").removesuffix("-nll") or self.losses[0]
            check_choice("loss", loss, [*self.losses, "module:function"])
        if config.finetune and config.from_scratch:
            raise InputError(
                f"{option('finetune', True)} needs a pretrained backbone, not {option('backbone', 'none')}."
            )
        if config.optimizer == "lbfgs" and self.trains_on_pixels(config, dataset):
            raise InputError(f"{option('optimizer', 'lbfgs')} is for linear heads and MLPs. Choose adamw, sgd or gd.")
        return replace(config, task=self.name, loss=loss)

    def trains_on_pixels(self, config: Config, dataset: Dataset) -> bool:
        """If so it trains once, and holds out only one fold."""
        return dataset.unit == "photo" and (self.targets.dense or config.finetune or config.from_scratch)

    def check_options(self, **given: object) -> None:
        for name, value in given.items():
            if value is not None and name not in self.options:
                raise InputError(f"{option(name)} is for {_SPECIAL_OPTIONS[name]}, and this is a {self.noun}.")

    @abstractmethod
    def featurizer(self, dataset: Dataset) -> type[Featurizer]: ...

    @abstractmethod
    def objective(self, dataset: Dataset, config: Config) -> Objective: ...

    @abstractmethod
    def learner(self, trainer: "Trainer", dataset: Dataset) -> Learner: ...

    @abstractmethod
    def finetuner(self, trainer: "Trainer", frozen: Fit) -> Learner: ...

    @abstractmethod
    def calibrate(self, objective: Any, outputs: np.ndarray, rows: np.ndarray) -> Calibration:
        """From the held-out outputs of some of the objective's rows. There may be none."""

    # Predicting and scoring. For a table's rows that training does not cover, outputs have an axis of draws after the
    # rows, and the answer is their mixture.

    @abstractmethod
    def predict(self, calibration: Calibration, outputs: Any, features: Features, draw: bool) -> Predictions: ...

    @abstractmethod
    def compare(self, calibration: Calibration, outputs: Any, dataset: Dataset) -> Predictions:
        """Predictions beside their targets: all that the next two need. Those of several calibrations may be joined."""

    @abstractmethod
    def score(self, calibration: Calibration, compared: Any, unit: str) -> Scores: ...

    @abstractmethod
    def label_issues(self, calibration: Calibration, compared: Any, objective: Any) -> LabelIssues: ...

    @abstractmethod
    def export(self, calibration: Calibration, graph: "Graph", outputs: "Value", image: "Value") -> "Outputs":
        """The ONNX file's outputs, from the predictor's for one photo."""

    # Showing results

    @abstractmethod
    def describe(self, prediction: dict[str, Any]) -> Iterator[str]:
        """Lines for a terminal. The first follows the input's name."""

    @abstractmethod
    def figures(self, scores: Scores) -> Iterator[Figure]:
        """For the terminal and the top of the report."""

    @abstractmethod
    def grade(self, scores: Scores) -> str:
        """A rule of thumb, from how far the model gets on the way from guessing to perfection."""

    @abstractmethod
    def sections(self, scores: Scores, issues: LabelIssues) -> Iterator[Section]:
        """The report's charts. `issues` are those of the scored examples."""

    def class_scores(self, scores: Scores) -> list[ClassScore]:
        return []

    def grids(self, scores: Scores) -> Iterator[Grid]:
        """Tables for the terminal."""
        yield from ()

    def cautions(self, scores: Scores) -> Iterator[tuple[str, str]]:
        """The task's own reasons to doubt the score, each with a title."""
        yield from ()


_SPECIAL_OPTIONS = {"class_weight": "classifiers", "recall": "classifiers", "min_score": "detectors"}
