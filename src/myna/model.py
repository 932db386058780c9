"""A fitted model: featurizer, predictor and calibration. It neither prints nor touches files."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from myna.data.columns import Columns
from myna.data.dataset import Dataset, LabelFormat
from myna.features.base import Features, Featurizer, VectorFeatures
from myna.learners.base import Predictor
from myna.messages import log
from myna.state import saved_as
from myna.tasks import get_task
from myna.tasks.base import Predictions, Task
from myna.tasks.display import Scores
from myna.text import plural, some
from myna.uncertainty.novelty import NoveltyDetector, distances

_DRAWN_OUTPUTS = 10_000  # At once, for each draw and member.


@dataclass(frozen=True, eq=False)
class Answers(Columns):
    predictions: Predictions
    unfamiliar: np.ndarray | None
    reasons: np.ndarray  # What makes the example unfamiliar, where that is plain. Otherwise "".
    seen: np.ndarray  # Whether the example, or a copy of it, was in the training data.


@saved_as("future")
@dataclass(frozen=True, eq=False)
class Future:
    """For rows that are later than all the training rows, where such rows proved harder."""

    after: float
    calibration: Any


@saved_as("model")
@dataclass(frozen=True, eq=False)
class FittedModel:
    task_name: str
    featurizer: Featurizer
    predictor: Predictor
    calibration: Any  # The task's own.
    novelty: NoveltyDetector | None
    seen: np.ndarray  # The hashes of the training examples.
    label_format: LabelFormat
    future: Future | None = None

    @property
    def task(self) -> Task[Any]:
        return get_task(self.task_name)

    @property
    def classes(self) -> list[str]:
        return list(self.calibration.classes)

    def predict(self, features: Features, draw: bool = False) -> Answers:
        return self._answers(features, lambda how, outputs, rows: self.task.predict(how, outputs, features[rows], draw))

    def compare(self, dataset: Dataset, features: Features) -> Answers:
        """Predictions beside their targets, which must all be `scorable`."""
        return self._answers(features, lambda how, outputs, rows: self.task.compare(how, outputs, dataset[rows]))

    def _answers(self, features: Features, decode: Callable[[Any, Any, Any], Predictions]) -> Answers:
        """`decode` takes a calibration, outputs and their rows."""
        parts, places = [], []
        for calibration, rows, needs_draws in self._parts(features):
            outputs = features[rows].draws(self.predictor) if needs_draws else self.predictor(features[rows])
            parts.append(decode(calibration, outputs, rows))
            places.append(rows)
        predictions = type(parts[0]).concat(parts)[np.argsort(np.concatenate(places))] if len(parts) > 1 else parts[0]
        novelty, reasons, unfamiliar = self.novelty, features.reasons(), None
        if novelty:
            unfamiliar = novelty.flags(nearest(features, novelty.references)) | (reasons != "")
        return Answers(predictions, unfamiliar, reasons, np.isin(features.hashes, self.seen, kind="sort"))

    def _parts(self, features: Features) -> Iterator[tuple[Any, np.ndarray, bool]]:
        """Rows that share a calibration, and whether they need draws."""
        needs_draws, times = features.needs_draws(), features.times()
        periods = [(self.calibration, np.ones(len(features), bool))]
        if self.future and times is not None:
            periods = [(self.calibration, times <= self.future.after)]
            periods.append((self.future.calibration, ~periods[0][1]))
        for calibration, chosen in periods:
            if len(plain := np.flatnonzero(chosen & ~needs_draws)):
                yield calibration, plain, False
            drawn, size = np.flatnonzero(chosen & needs_draws), _DRAWN_OUTPUTS // (len(self.classes) + 2) + 1
            yield from ((calibration, drawn[start : start + size], True) for start in range(0, len(drawn), size))

    def scorable(self, dataset: Dataset) -> tuple[Dataset, np.ndarray]:
        """Without the examples of classes that the model lacks. Also gives a mask of those that stay."""
        outside = dataset.targets.outside(self.classes)
        if unknown := sorted(set(dataset.targets[outside].classes) - set(self.classes)):
            log(f"Not scored, because the model has no such class: {some(unknown)}.")
        return dataset.skip(outside, f"of a class with no training {dataset.unit}"), ~outside

    def score(self, answers: Answers) -> Scores:
        """With a second score that leaves out the examples that the model was trained on."""
        seen = int(answers.seen.sum())
        unseen = self._score(answers[~answers.seen]) if 0 < seen < len(answers) else None
        return self._score(answers) | {"seen_in_training": seen, "without_seen": unseen}

    def _score(self, answers: Answers) -> Scores:
        unit = self.featurizer.unit
        scores = {plural(unit): len(answers), **self.task.score(self.calibration, answers.predictions, unit)}
        return scores if answers.unfamiliar is None else scores | {"unfamiliar": float(answers.unfamiliar.mean())}

    def records(self, dataset: Dataset, answers: Answers) -> Iterator[dict[str, Any]]:
        """The predictions as users get them."""
        own_ids = [column.tolist() for column in self.featurizer.identifiers(dataset).values()]
        flags = None if answers.unfamiliar is None else answers.unfamiliar.tolist()
        for row, (name, answer) in enumerate(zip(dataset.ids.tolist(), answers.predictions.records(), strict=True)):
            record = {"input": name, "id": own_ids[0][row], **answer} if own_ids else {"input": name, **answer}
            if flags is not None or answers.reasons[row]:
                record["unfamiliar"] = flags is None or flags[row]
            yield record | {"unfamiliar_reason": answers.reasons[row]} if answers.reasons[row] else record

    def table(self, dataset: Dataset, answers: Answers) -> dict[str, np.ndarray]:
        """The same as columns for a CSV file, but for those of single classes."""
        columns = {"input": dataset.ids, **self.featurizer.identifiers(dataset), **answers.predictions.table()}
        return columns if answers.unfamiliar is None else columns | {"unfamiliar": answers.unfamiliar}


def nearest(
    features: Features, references: np.ndarray, groups: tuple[np.ndarray, np.ndarray] | None = None
) -> np.ndarray:
    assert isinstance(features, VectorFeatures)
    return distances(features, type(features).embeddings, references, groups)
