"""The contract of a learner: features, an objective and roles in; a predictor and held-out outputs out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

import numpy as np

from myna.config import Config
from myna.data.columns import Columns
from myna.data.splits import NEVER_HELD_OUT
from myna.features.base import Featurizer, VectorFeatures
from myna.uncertainty.conformal import FEWEST_EXAMPLES

if TYPE_CHECKING:
    from torch import Tensor

_BLOCK, _BLOCKS_AT_ONCE = 96, 32


@dataclass(frozen=True, eq=False)
class Roles(Columns):
    """What each training example is for. The pipeline decides, and a learner obeys."""

    groups: np.ndarray  # Examples that share one share their role.
    folds: np.ndarray  # In which it is held out, or NEVER_HELD_OUT. A learner that trains once holds out fold 0.
    selects: np.ndarray  # Whether it chooses among such a learner's checkpoints, and so may not score the model.

    @property
    def held_out(self) -> np.ndarray:
        return np.flatnonzero(self.folds != NEVER_HELD_OUT)


class Objective(ABC):
    """The training examples' targets, and how a model is trained and validated on them."""

    measure: ClassVar[str] = "bits"  # What the validation loss stands for,
    sign: ClassVar[int] = 1  # and -1 if more of that is better.

    @abstractmethod
    def folds(self, groups: np.ndarray, seed: int, has_test_split: bool) -> np.ndarray: ...

    @abstractmethod
    def validation_loss(self, outputs: Any, rows: np.ndarray) -> float: ...

    def review(self, outputs: Any, rows: np.ndarray, may_refit: bool) -> tuple[Self, bool]:
        """From held-out outputs: the objective to go on with, and whether to fit again."""
        return self, False

    def least_gain(self, examples: int) -> float:
        """By how much fine-tuning must lower the validation loss of so many examples."""
        return 0.0

    def strata(self, examples: int) -> np.ndarray:
        """Kinds of example, each of which any sample should hold."""
        return np.zeros(examples, int)

    def remarks(self, folds: np.ndarray, held_out: np.ndarray) -> Iterator[str]:
        """What the user should know once it is trained."""
        yield from ()

    def info(self) -> dict[str, Any]:
        """For metrics.json."""
        return {}


class ExampleObjective(Objective):
    """For one answer per example. Outputs are rows × members × `len(initial_bias)`."""

    config: Config

    def __getitem__(self, rows: np.ndarray) -> Self:
        """For some of the examples, with outputs that mean the same. Only a table with a time column needs it."""
        raise NotImplementedError

    @property
    @abstractmethod
    def weights(self) -> np.ndarray: ...

    @property
    @abstractmethod
    def initial_bias(self) -> np.ndarray: ...

    @abstractmethod
    def loss(self, outputs: "Tensor", rows: "Tensor", weights: "Tensor | None", epoch: int) -> dict[str, "Tensor"]:
        """`weights` are rows × members, if any is not 1. What is random in it follows from the rows and `epoch`."""

    @abstractmethod
    def surprise(self, outputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Each row's weighted bits, once the outputs are calibrated on those rows."""

    def validation_loss(self, outputs: np.ndarray, rows: np.ndarray) -> float:
        return float(self.surprise(outputs, rows).mean())

    def least_gain(self, examples: int) -> float:
        return 0.01 if examples >= FEWEST_EXAMPLES else 0.25  # The frozen model calibrates on five times as many.


class Predictor(Protocol):
    """A `saved_as` dataclass. It gives an array of outputs for each example, which depends on no other example."""

    def __call__(self, features: Any) -> Any: ...


@dataclass(frozen=True)
class Fit:
    featurizer: Featurizer  # A new one, if the backbone has learned.
    predictor: Predictor
    trained_on: np.ndarray
    held_out: np.ndarray  # The rows that have `outputs`, from weights that never saw them.
    outputs: np.ndarray
    info: dict[str, Any]  # For metrics.json.
    # Where all the held-out rows chose a hyperparameter: by fold, the outputs under the other folds' choice.
    outputs_chosen_without: dict[int, np.ndarray] = field(default_factory=dict)
    without_first_fold: Callable[[], Any] | None = None  # The predictor from which fine-tuning starts.


class Learner(Protocol):
    @property
    def refits(self) -> int:
        """How often it is worth fitting again without labels that look wrong."""

    @property
    def selects(self) -> bool:
        """Whether it needs `Roles.selects`."""

    def fit(self, features: Any, objective: Any, roles: Roles) -> Fit: ...


def mean_without_each_fold(values: np.ndarray, folds: np.ndarray, count: int) -> np.ndarray:
    """What the other folds make of a choice. Each fold goes by that, so that it can still score the result."""
    sums, sizes = np.bincount(folds, values, count), np.bincount(folds, minlength=count)
    return (sums.sum() - sums) / np.maximum(sizes.sum() - sizes, 1)


def in_fixed_blocks(function: Callable[[np.ndarray], np.ndarray], features: VectorFeatures) -> np.ndarray:
    """Matrix products round differently at each size. With one size, a row alone gets the bits that a batch gives."""
    parts: list[np.ndarray] = []
    for start in range(0, len(features), _BLOCK * _BLOCKS_AT_ONCE):
        vectors = features[start : start + _BLOCK * _BLOCKS_AT_ONCE].vectors()
        padded = np.pad(vectors, ((0, -len(vectors) % _BLOCK), (0, 0)))
        parts += map(function, padded.reshape(-1, _BLOCK, padded.shape[1]))
    return np.concatenate(parts)[: len(features)]
