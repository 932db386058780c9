"""The contract of a featurizer, and of what it gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from myna.config import Config
from myna.data.columns import Columns
from myna.data.dataset import Dataset


class Featurizer(ABC):
    """A `saved_as` dataclass. Fitted once, it reads each input the same way, whatever comes with it."""

    unit: ClassVar[str]

    @classmethod
    @abstractmethod
    def fit(cls, dataset: Dataset, config: Config) -> Self:
        """From the examples that may be learned from."""

    @abstractmethod
    def transform(self, dataset: Dataset, device: str, use_cache: bool) -> tuple[Dataset, "Features"]:
        """The examples that could be read, and their features."""

    @abstractmethod
    def remarks(self, device: str) -> Iterator[str]:
        """What `fit` decided, for the user."""

    @property
    def column_names(self) -> list[str]:
        return []

    def identifiers(self, dataset: Dataset) -> dict[str, np.ndarray]:
        """The inputs' own ID column under its name, if they have one."""
        return {}


@dataclass(frozen=True, eq=False)
class Features(Columns, ABC):
    featurizer: Any
    hashes: np.ndarray  # Eight bytes for each input, by which a model knows those that it learned.

    @abstractmethod
    def mark_duplicates(self, dataset: Dataset) -> Dataset: ...

    def reasons(self) -> np.ndarray:
        """For each input, what plainly makes it unlike the training inputs, or ""."""
        return np.full(len(self), "", object)

    def needs_draws(self) -> np.ndarray:
        """Which inputs have values that a predictor cannot have learned."""
        return np.zeros(len(self), bool)

    def draws(self, predictor: Callable[[Self], np.ndarray]) -> np.ndarray:
        """For those: plausible outputs, as rows × draws × members × outputs."""
        raise NotImplementedError

    def times(self) -> np.ndarray | None:
        """When each example arose, if the inputs say so. NaN is unknown."""
        return None

    def refitted(self, rows: np.ndarray) -> Self:
        """As they would be if training had only these rows."""
        return self

    def giveaways(self, answers: np.ndarray, groups: np.ndarray) -> list[str]:
        """The names of the inputs' parts that give the answers away."""
        return []


@dataclass(frozen=True, eq=False)
class VectorFeatures(Features):
    """One vector for each example. They are made on request, since a large table's would fill the memory."""

    tabular: ClassVar[bool] = False

    @abstractmethod
    def vectors(self) -> np.ndarray: ...

    def embeddings(self) -> np.ndarray:
        """Of unit length, for comparing examples."""
        return unit_length(self.vectors())


def unit_length(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
