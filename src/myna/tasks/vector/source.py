"""Where a classifier's or a regressor's features come from: a table, a frozen backbone, or one that learns."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from myna.console import silenced
from myna.data.dataset import Dataset
from myna.data.images.decode import Preprocessing
from myna.errors import InputError
from myna.features.backbones.backbone import Backbone
from myna.features.backbones.encoder import Encoder
from myna.features.disk_store import DiskStore
from myna.features.image import embed
from myna.features.tabular import Expansion
from myna.learners import finetune as network
from myna.learners.base import Fit, Question
from myna.learners.mlp import fit_perceptrons
from myna.training.trainer import Trainer


@dataclass(frozen=True)
class Source:
    dataset: Dataset
    features: np.ndarray | None  # A row for each example, unless the network starts from scratch.
    backbone: Backbone | None = None
    preprocessing: Preprocessing | None = None

    @property
    def deep_range(self) -> tuple[float, float] | None:
        return self.preprocessing.deep_range if self.preprocessing else None

    def rows(self, scored: bool) -> np.ndarray:
        split = self.dataset.scored_split
        return np.flatnonzero([(example.split == split) == scored for example in self.dataset.examples])

    def learning_features(self) -> np.ndarray:
        assert self.features is not None
        return self.features[self.rows(scored=False)] if self.dataset.scored_split else self.features

    def fit(self, question: Question, trainer: Trainer) -> Fit:
        if self.features is None:
            return self._on_photos(lambda photos: network.fit_from_scratch(photos, question, trainer))
        features = self.learning_features()
        expansion = None if self.backbone else Expansion.fit(self.dataset.columns, features)
        if expansion and not expansion(features[:1]).size:
            raise InputError(f"No value of a feature occurs twice in the training rows of {self.dataset.root}.")
        return fit_perceptrons(features, self.backbone, expansion, question, trainer.frozen_stage())

    def finetune(self, frozen: Fit, question: Question, trainer: Trainer) -> Fit:
        return self._on_photos(lambda photos: network.finetune(frozen, photos, question, trainer))

    def features_under(self, fit: Fit, rows: np.ndarray, device: str) -> np.ndarray:
        """Some examples' features, as the fitted model sees them."""
        if self.features is not None and fit.backbone is self.backbone:
            return self.features[rows]
        assert fit.backbone and self.preprocessing
        chosen = replace(self.dataset, examples=tuple(self.dataset.examples[row] for row in rows), skipped=())
        with silenced(len(rows) < 100):
            read, features, _ = embed(chosen, Encoder(fit.backbone, device), self.preprocessing, use_cache=False)
        if read.skipped:
            raise InputError(f"Cannot read {read.skipped[0].name} again: {read.skipped[0].reason}.")
        return features

    def _on_photos(self, work: Callable[[network.Photos], Fit]) -> Fit:
        assert self.preprocessing
        with DiskStore() as store:
            return work(network.Photos(self.dataset.learning(), self.preprocessing, store))
