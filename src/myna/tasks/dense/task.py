"""What a task on a grid of features must give, and the way from photos to a trained model's outputs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from torch import Tensor

from myna.console import log, some
from myna.data.dataset import Dataset, Example
from myna.features.disk_store import DiskStore
from myna.features.patches import View, ViewEmbedder
from myna.learners.dense.crops import Crop, Truth
from myna.learners.dense.head import DenseHead
from myna.state import State
from myna.tasks.findings import Sight, Verdict
from myna.tasks.trained import Score, short_hashes
from myna.training.loop import Terms

Outputs = Iterator[tuple[Example, Tensor]]
Compared = list[tuple[Example, Any]]


@dataclass(frozen=True)
class DenseModel(ABC):
    """A trained head, and what turns its outputs into answers."""

    task: ClassVar[str]
    fine: ClassVar[bool]  # See DenseHead.
    measure: ClassVar[str]  # The figure that tells the better of two models.
    classes: list[str]
    head: DenseHead
    patches: int
    seen: np.ndarray  # Short hashes of the photos that it was trained or calibrated on.
    calibration: dict[str, float]
    labelling: Any  # JSON for writing answers the way the training labels were written.

    @abstractmethod
    def calibrated(self, dataset: Dataset, outputs: Outputs) -> Self:
        """The model, calibrated on held-out photos."""

    @abstractmethod
    def compare(self, dataset: Dataset, example: Example, output: Tensor) -> Any:
        """What the next three need to know of one photo."""

    @abstractmethod
    def score(self, comparisons: Sequence[Any]) -> Score: ...

    @abstractmethod
    def verdicts(self, compared: Compared) -> list[Verdict]: ...

    @abstractmethod
    def sight(self, comparison: Any) -> Sight: ...

    def outputs(
        self, examples: Sequence[Example], embedder: ViewEmbedder, problems: dict[str, str], use_cache: bool = True
    ) -> Outputs:
        views = [View.of(example, self.patches) for example in examples]
        return ((view.example, output) for view, output in self._run(views, embedder, problems, use_cache))

    def _run(
        self, views: Sequence[View], embedder: ViewEmbedder, problems: dict[str, str], use_cache: bool
    ) -> Iterator[tuple[View, Tensor]]:
        for block in embedder.blocks(views, problems, use_cache):
            for embedded in block:
                yield embedded.view, self.head.run(embedded.features, embedded.pixels)

    def compare_all(self, dataset: Dataset, outputs: Outputs) -> Compared:
        return [(example, self.compare(dataset, example, output)) for example, output in outputs]

    def evaluate(self, dataset: Dataset, compared: Compared) -> Score | None:
        """All figures, with a second score without any photos that the model was trained on."""
        if unknown := [name for name in dataset.classes if name not in self.classes]:
            log(f"Not scored, because the model has no such class: {some(unknown)}.")
        if not compared:
            return None
        seen = np.isin(short_hashes([example for example, _ in compared]), self.seen)
        unseen = [comparison for (_, comparison), was_seen in zip(compared, seen, strict=True) if not was_seen]
        return self.score([comparison for _, comparison in compared]) | {
            "seen_in_training": int(seen.sum()),
            "without_seen": self.score(unseen) if 0 < len(unseen) < len(compared) else None,
        }

    def with_calibration(self, **numbers: float) -> Self:
        return replace(self, calibration=numbers)

    def to_bundle(self) -> State:
        facts = {name: getattr(self, name) for name in ("task", "classes", "patches", "calibration", "labelling")}
        return State(facts, self.head.arrays() | {"seen": self.seen})

    @classmethod
    def from_bundle(cls, state: State) -> Self:
        facts, head = state.description, DenseHead.from_arrays(state.arrays, cls.fine)
        return cls(
            facts["classes"], head, facts["patches"], state.arrays["seen"], facts["calibration"], facts["labelling"]
        )


class Learner(Protocol):
    """How a task learns from a data set."""

    model: type[DenseModel]
    fewest_views: int
    classes: list[str]
    outputs: int  # Of the head, for each cell.
    labelling: Any
    sizes: list[float]  # See `choose_schedule`.
    classes_in: list[set[int]]  # For each photo.
    memory: list[Tensor]  # See Objective.

    def start(self, head: DenseHead) -> None:
        """Set the head's first guess."""

    def truth(self, view: View, store: DiskStore) -> Truth: ...

    def loss(self, outputs: Tensor, crops: list[Crop], store: DiskStore) -> Terms: ...
