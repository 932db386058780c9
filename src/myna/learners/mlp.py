"""Fitting an MLP ensemble. Each member leaves one fold out, so one pass also gives out-of-fold outputs."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from myna import ranks
from myna.config import Config
from myna.data.splits import FOLDS
from myna.features.backbones.networks import seeded
from myna.features.base import VectorFeatures
from myna.learners.base import ExampleObjective, Fit, Roles, mean_without_each_fold
from myna.learners.mlp_network import MlpEnsemble, MlpPredictor
from myna.messages import log
from myna.text import count
from myna.training.loop import Problem, Schedule
from myna.training.optimisers import ParamGroup
from myna.training.trainer import Trainer, learning_curves

_HIDDEN, _ACTIVATION = (64, 64), "relu"
_LR, _DECAY, _DROPOUT = 0.01, 0.1, 0.1
# A backbone's features are many and noisy, and photos are few.
_FEATURE_SPREAD, _FEATURE_DECAY, _FEATURE_DROPOUT = 0.2, 1.5, 0.4
_STEPS, _FEATURE_STEPS = 2400, 800
_VALIDATED_ROWS, _HELD_INPUTS, _MASKS, _AT_ONCE = 20_000, 50_000_000, 1021, 2048
_VALIDATED_OUTPUTS = 1_000_000
_SLACK = 0.02  # Bits.


@dataclass(frozen=True)
class MlpLearner:
    trainer: Trainer
    refits = 1
    selects = False

    def fit(self, features: VectorFeatures, objective: ExampleObjective, roles: Roles) -> Fit:
        trainer, config, tabular = self.trainer, self.trainer.config, features.tabular
        network = _new_network(features, objective, config).to(trainer.device)
        stopping = _EarlyStopping(network, features, objective, roles)
        learns = roles.folds[:, None] != np.arange(network.members) % FOLDS
        weights = torch.from_numpy(objective.weights[:, None] * learns).to(trainer.device)
        inputs = _inputs(features, network.widths[0], trainer.device)
        dropout = _dropout(network, _DROPOUT if tabular else _FEATURE_DROPOUT, trainer)
        problem = Problem(
            lambda rows, epoch: network(inputs(rows), dropout(rows, epoch)),
            # A line search needs the same loss at every step.
            lambda outputs, rows, epoch: objective.loss(
                outputs, rows, weights[rows], 0 if config.is_full_batch else epoch
            ),
            torch.from_numpy(objective.weights),
            memory=stopping.memory,
            validate=stopping.validate if len(roles.held_out) else None,
        )
        schedule = trainer.schedule(_usual_schedule(len(features), _STEPS if tabular else _FEATURE_STEPS))
        shape = ",".join(map(str, network.widths[1:-1]))
        log(f"Training an ensemble of {network.members} MLPs ({shape}) for {count(schedule.epochs, 'epoch')}.")
        groups = [
            ParamGroup(list(network.weights), decay=_DECAY if tabular else _FEATURE_DECAY),
            ParamGroup(list(network.biases), decay=0),
        ]
        history = trainer.fit(problem, groups, _LR, schedule)

        final = stopping.result() if history.scores else network.cpu()
        kept = [history.scores[i][0] for i in stopping.best_validations.tolist()] if history.scores else []
        curves = learning_curves("MLP ensemble", history, objective.measure, kept=kept)
        return Fit(
            features.featurizer,
            MlpPredictor.of(final),
            np.arange(len(features)),
            roles.held_out,
            stopping.out_of_fold(final, roles.held_out),
            {"members": final.members, "hidden": final.widths[1:-1], "curves": curves},
            without_first_fold=lambda: MlpPredictor.of(final.only(slice(0, None, FOLDS))),
        )


class _EarlyStopping:
    """Each fold's members keep the weights of the time when the other folds' losses were lowest."""

    def __init__(
        self, network: MlpEnsemble, features: VectorFeatures, objective: ExampleObjective, roles: Roles
    ) -> None:
        self._network, self._features, self._objective, self._folds = network, features, objective, roles.folds
        most = min(_VALIDATED_ROWS, max(_VALIDATED_OUTPUTS // network.widths[-1], 500))
        self._rows = np.sort(np.random.default_rng(0).permutation(roles.held_out)[:most])
        self._best, self._last = network.only(slice(None)), network.only(slice(None))
        self._best_losses, self._validations = torch.full([FOLDS], math.inf).double(), torch.zeros((), dtype=torch.long)
        self.best_validations = torch.zeros(FOLDS, dtype=torch.long)
        self.memory = [self._best_losses, self._validations, self.best_validations]
        self.memory += [*self._best.parameters(), *self._last.parameters()]

    @torch.no_grad()
    def out_of_fold(self, network: MlpEnsemble, rows: np.ndarray) -> np.ndarray:
        outputs = np.empty((len(rows), network.members // FOLDS, network.widths[-1]), np.float32)
        for fold in range(FOLDS):
            members, places = slice(fold, None, FOLDS), np.flatnonzero(self._folds[rows] == fold)
            for part in np.split(places, range(_AT_ONCE, len(places), _AT_ONCE)):
                outputs[part] = network(torch.from_numpy(self._features[rows[part]].vectors()), None, members).numpy()
        return outputs

    def _losses(self, network: MlpEnsemble) -> np.ndarray:
        """Without each fold, and last with them all."""

        def losses() -> np.ndarray:
            surprise = self._objective.surprise(self.out_of_fold(network, self._rows), self._rows)
            return mean_without_each_fold(surprise, self._folds[self._rows], FOLDS + 1)

        return ranks.by_first(losses)

    def validate(self) -> float:
        self._last.load_state_dict(self._network.state_dict())
        losses = self._losses(self._last)
        for fold in np.flatnonzero(losses[:-1] <= self._best_losses.numpy()).tolist():
            self._best.copy_members(self._last, slice(fold, None, FOLDS))
            self._best_losses[fold], self.best_validations[fold] = losses[fold], self._validations
        self._validations += 1
        return losses[-1]

    def result(self) -> MlpEnsemble:
        """The best weights are smooth and the last ones know single examples. Their errors differ, so both may stay."""
        helps = self._losses(self._best.beside(self._last))[:-1] < self._losses(self._best)[:-1] + _SLACK
        if not (helps & (self.best_validations < self._validations - 1).numpy()).any():
            return self._best
        for fold in np.flatnonzero(~helps).tolist():
            self._last.copy_members(self._best, slice(fold, None, FOLDS))
        return self._best.beside(self._last)


def _new_network(features: VectorFeatures, objective: ExampleObjective, config: Config) -> MlpEnsemble:
    inputs = torch.from_numpy(features[:: len(features) // _VALIDATED_ROWS + 1].vectors())
    widths = [inputs.shape[1], *(config.widths or _HIDDEN), len(objective.initial_bias)]
    with seeded(config.seed):
        network = MlpEnsemble(widths, FOLDS * (3 if len(features) <= 50_000 else 2), config.activation or _ACTIVATION)
    network.centre[:] = inputs.mean(0)
    if not features.tabular:
        network.gain.fill_(_FEATURE_SPREAD / max(float((inputs - network.centre).square().mean().sqrt()), 1e-6))
    network.biases[-1].data[:] = torch.from_numpy(objective.initial_bias)
    return network


def _usual_schedule(rows: int, steps: int) -> Schedule:
    batch_size = min(max(2 ** round(math.log2(rows / 50)), 64), 512)
    epochs = min(max(round(steps / math.ceil(rows / batch_size)), 3), 600)
    return Schedule(epochs, batch_size, at_once=_AT_ONCE, validations=30, patience=30, description="Training")


def _inputs(features: VectorFeatures, width: int, device: str) -> Callable[[Tensor], Tensor]:
    if len(features) * width > _HELD_INPUTS:
        return lambda rows: torch.from_numpy(features[rows.numpy()].vectors()).to(device)
    return torch.from_numpy(features.vectors()).to(device).__getitem__


def _dropout(network: MlpEnsemble, rate: float, trainer: Trainer) -> Callable[[Tensor, int], Tensor | None]:
    """Each row takes another of some masks in each epoch. Drawing fresh ones would take longer than the step."""
    if trainer.config.is_full_batch:
        return lambda rows, epoch: None
    generator = torch.Generator().manual_seed(trainer.config.seed)
    chances = torch.rand(network.members, _MASKS, network.widths[1], generator=generator)
    masks = ((chances >= rate) / (1 - rate)).to(trainer.device)
    return lambda rows, epoch: masks.index_select(1, ((rows + 389 * epoch) % _MASKS).to(trainer.device))
