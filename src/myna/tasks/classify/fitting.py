"""Fitting a classifier in the way that the settings ask for, with an allowance for wrong labels."""

from dataclasses import replace
from functools import partial

import numpy as np

from myna import ranks
from myna.console import log
from myna.learners.base import Fit
from myna.learners.linear_solver import fit_linear
from myna.tasks.classify.classifier import pooled_logits
from myna.tasks.classify.objective import WhichClass
from myna.tasks.classify.suspects import labels_to_leave_out
from myna.tasks.vector.source import Source
from myna.training.trainer import Trainer
from myna.uncertainty.label_noise import Noise, fit_noise

_MOST_SLIPS = 0.15


def fit_classifier(source: Source, asked: WhichClass, trainer: Trainer) -> tuple[Fit, WhichClass, Noise]:
    """Fit, and where many labels are plainly wrong, fit again without them. Also gives the weights that were used."""
    is_linear, unit = trainer.settings.has_linear_head, source.dataset.unit

    def fit_once(question: WhichClass) -> Fit:
        if is_linear:
            return fit_linear(source.backbone, source.learning_features(), question, trainer.device)
        return source.fit(question, trainer)

    def noise_in(fit: Fit) -> tuple[Noise, np.ndarray]:
        logits, labels = pooled_logits(fit.held_out_outputs, asked.class_count), asked.labels[fit.held_out]
        noise = fit_noise(logits, labels)
        # A table's outcome is often a matter of chance, which nothing can tell from wrong labels.
        may_be_chance = unit == "row" and (asked.class_count == 2 or noise.rate > _MOST_SLIPS)
        noise = replace(noise, is_evident=noise.is_evident and not may_be_chance and not trainer.settings.trust_labels)
        return noise, fit.held_out[labels_to_leave_out(noise, logits, labels)] if noise.is_evident else fit.held_out[:0]

    fit, trusted = fit_once(asked), asked
    noise, wrong = ranks.by_first(lambda: noise_in(fit))
    for _ in range(2 if is_linear else 0 if source.features is None else 1):
        if len(wrong):
            trusted = replace(asked, weights=asked.weights * ~np.isin(np.arange(len(asked.labels)), wrong))
            fit = fit_once(trusted)
            noise, wrong = ranks.by_first(partial(noise_in, fit))
            noise = replace(noise, is_evident=True)
    if noise.is_evident:
        left_out = f"leaves out {np.sum(trusted.weights == 0):,} and " if trusted is not asked else ""
        log(
            f"About {noise.rate:.0%} of the labels look wrong, so Myna {left_out}calibrates for the true classes. "
            "If the outcome really is partly random, pass --trust-labels."
        )
    if trainer.settings.finetune:
        fit = source.finetune(fit, replace(trusted, fixed_noise=False), trainer)
        noise = replace(noise_in(fit)[0], is_evident=noise.is_evident)
    return fit, trusted, noise
