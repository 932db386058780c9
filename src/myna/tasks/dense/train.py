"""From photos with boxes or masks to a calibrated model and its scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from myna import ranks
from myna.console import count, log, silenced
from myna.data.dataset import Dataset, Example
from myna.features.backbones.backbone import Backbone
from myna.features.backbones.patch_encoder import PatchEncoder, patch_of
from myna.features.disk_store import DiskStore
from myna.features.patches import CELL, View, ViewEmbedder
from myna.learners.dense.head import DenseHead
from myna.learners.dense.learner import Fitter
from myna.learners.dense.plan import choose_schedule, hold_out
from myna.tasks.dense.task import Compared, DenseModel, Learner, Outputs
from myna.tasks.findings import GALLERY, Sight, Verdict, ranked
from myna.tasks.trained import Score, Trained, all_metrics, seen_hashes, short_hashes
from myna.training.trainer import Trainer, curves, say_finetuning


@dataclass(frozen=True)
class _Candidate:
    """A calibrated model, and how it does on the held-out photos."""

    embedder: ViewEmbedder
    model: DenseModel
    compared: Compared
    score: Score | None

    @property
    def quality(self) -> float:
        return (self.score and self.score[self.model.measure]) or 0.0


def train_dense(
    dataset: Dataset,
    learner: Learner,
    backbone: Backbone | None,
    deep_range: tuple[float, float] | None,
    trainer: Trainer,
) -> Trained:
    split, learning, settings = dataset.scored_split, dataset.learning(), trainer.settings
    held = hold_out(learning.examples, learner.classes_in, split is None, settings.seed)
    training = [example for example, out in zip(learning.examples, held, strict=True) if not out]
    held_out = [example for example, out in zip(learning.examples, held, strict=True) if out]
    patch = patch_of(backbone) if backbone else CELL
    schedule = choose_schedule(training, learner.sizes, patch, learner.fewest_views, settings.size)
    _say_choices(View.of(training[0], schedule.patches), patch, len(training), len(held_out))
    fitter = Fitter(training, learner, schedule, deep_range, problems={})

    def embedder_of(network: Backbone) -> ViewEmbedder:
        # A backbone that has just learned is seen once, so its features are not worth a place in the cache.
        return ViewEmbedder(PatchEncoder(network, trainer.device), deep_range, is_lasting=network is backbone)

    def candidate(embedder: ViewEmbedder, head: DenseHead) -> _Candidate:
        model = learner.model(learner.classes, head, schedule.patches, short_hashes(training), {}, learner.labelling)
        return _calibrate(model, embedder, dataset, held_out, fitter.problems)

    judge = (lambda network, head: candidate(embedder_of(network), head).quality) if held_out else None
    facts: dict[str, Any] = {"photos": len(training), "grouped": False, "patches": schedule.patches}
    if backbone:
        embedder = embedder_of(backbone)
        log(f"Using {backbone.spec.name}, frozen, in {embedder.encoder.precision} on {trainer.device}.")
        head, history = fitter.fit_head(embedder, trainer.frozen_stage())
        best = candidate(embedder, head)
        facts |= {"views": schedule.views, "curves": curves("Head", history)}
        if settings.finetune:
            embedder = embedder_of(backbone)  # A fresh one lets go of the old one's working memory.
            best = replace(best, embedder=embedder)
            network, head, history = fitter.finetune(backbone, head, judge, trainer)
            tuned = candidate(embedder_of(network), head)
            kept = ranks.by_first(lambda: tuned.quality > best.quality or not held_out)
            if held_out:
                facts["finetune"] = say_finetuning(kept, learner.model.measure, best.quality, tuned.quality)
            else:
                log("No photo can be held out to judge fine-tuning, so the run keeps the fine-tuned model unchecked.")
            facts["curves"] += curves("Fine-tuning", history, learner.model.measure)
            best = tuned if kept else best
    else:
        network, head, history = fitter.from_scratch(judge, trainer)
        best = candidate(embedder_of(network), head)
        facts["curves"] = curves("Network", history, learner.model.measure)

    model = replace(best.model, seen=seen_hashes(dataset, learning.examples))
    scored = dataset.only(split).examples if split else ()
    compared = model.compare_all(dataset, model.outputs(scored, best.embedder, fitter.problems))
    metrics = all_metrics(dataset, best.score, model.evaluate(dataset, compared) if split else None, facts)
    skipped = dataset.skip(lambda example: fitter.problems.get(example.name)).skipped
    compared = best.compared + compared
    verdicts = ranked(model.verdicts(compared) if compared else [])
    return Trained(
        best.embedder.encoder.backbone,
        model.to_bundle(),
        metrics,
        skipped,
        verdicts,
        _sights(model, compared, verdicts),
    )


def _calibrate(
    model: DenseModel, embedder: ViewEmbedder, dataset: Dataset, held_out: Sequence[Example], problems: dict[str, str]
) -> _Candidate:
    with DiskStore() as store, silenced(True):  # They are needed twice, and with many classes would fill the memory.
        stored = [(example, store.add(x.numpy())) for example, x in model.outputs(held_out, embedder, problems)]

        def outputs() -> Outputs:
            return ((example, torch.from_numpy(store.whole(place))) for example, place in stored)

        model = model.calibrated(dataset, outputs())
        compared = model.compare_all(dataset, outputs())
        return _Candidate(embedder, model, compared, model.evaluate(dataset, compared))


def _sights(model: DenseModel, compared: Compared, verdicts: list[Verdict]) -> dict[str, Sight]:
    """Of the photos that a report may show: the worst, then some typical ones."""
    scored = [verdict for verdict in verdicts if verdict.example.split == compared[-1][0].split]
    suspects, typical = [verdict for verdict in verdicts if verdict.flagged], verdicts[:: len(verdicts) // GALLERY + 1]
    comparisons = {example.name: comparison for example, comparison in compared}
    names = (verdict.example.name for row in (verdicts, scored, suspects, typical) for verdict in row[:GALLERY])
    return {name: model.sight(comparisons[name]) for name in dict.fromkeys(names)}


def _say_choices(view: View, patch: int, training: int, held_out: int) -> None:
    log(
        f"Learning from {count(training, 'photo')} at about {view.columns * patch} × {view.rows * patch} px, "
        f"with {held_out:,} held out to calibrate."
    )
    if not held_out:
        log("No photo can be held out, so the model is not calibrated. Add photos.")
