"""Fitting an ensemble of perceptrons. Each member leaves one fold out, so one pass also gives held-out predictions."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from myna import ranks
from myna.console import count, log
from myna.data.splits import FOLDS, NEVER_HELD_OUT
from myna.features.backbones.backbone import Backbone
from myna.features.backbones.networks import seeded
from myna.features.tabular import Expansion
from myna.learners.base import Fit, Question
from myna.learners.linear import unit_length
from myna.learners.mlp_network import EnsembleHead, MlpEnsemble
from myna.training.loop import Objective, Plan
from myna.training.optimisers import ParamGroup
from myna.training.trainer import Trainer, curves

_HIDDEN, _ACTIVATION = (64, 64), "relu"
_LR, _DECAY, _DROPOUT = 0.01, 0.1, 0.1
# A backbone's features are many and noisy, and photos are few.
_FEATURE_SPREAD, _FEATURE_DECAY, _FEATURE_DROPOUT = 0.2, 1.5, 0.4
_STEPS, _FEATURE_STEPS = 2400, 800
_JUDGED_ROWS, _HELD_INPUTS, _MASKS = 20_000, 50_000_000, 1021
_SLACK = 0.02  # Bits.


def fit_perceptrons(
    features: np.ndarray, backbone: Backbone | None, expansion: Expansion | None, question: Question, trainer: Trainer
) -> Fit:
    """`features` are a backbone's, or a table's cells."""
    folds, held_out = question.folds, np.flatnonzero(question.folds != NEVER_HELD_OUT)
    judged = np.sort(np.random.default_rng(0).permutation(held_out)[:_JUDGED_ROWS])
    network = _new_network(features, expansion, question, trainer).to(trainer.device)
    last = network.only(np.arange(network.members))

    def without(fold: int, members: MlpEnsemble) -> EnsembleHead:
        return EnsembleHead(members.only(np.arange(fold, members.members, FOLDS)), expansion)

    def held_out_outputs(members: MlpEnsemble, rows: np.ndarray) -> np.ndarray:
        outputs = np.empty((len(rows), members.members // FOLDS, members.widths[-1]), np.float32)
        for fold in range(FOLDS):
            outputs[folds[rows] == fold] = without(fold, members)(features[rows[folds[rows] == fold]])
        return outputs

    def bits(members: MlpEnsemble) -> float:
        return question.bits(held_out_outputs(members, judged), judged)

    def judge() -> float:
        last.load_state_dict(network.state_dict())
        return bits(last)

    learns = folds[:, None] != np.arange(network.members) % FOLDS
    weights = torch.from_numpy(question.weights[:, None] * learns).to(trainer.device)
    inputs = _inputs(EnsembleHead(network, expansion), features, trainer.device)
    dropout = _dropout(network, _DROPOUT if expansion else _FEATURE_DROPOUT, trainer)
    goal = Objective(
        lambda rows, epoch: network(inputs(rows), dropout(rows, epoch)),
        lambda outputs, rows, epoch: question.loss(outputs, rows, weights[rows], epoch),
        torch.from_numpy(question.weights),
        memory=list(last.parameters()),
        judge=judge if len(judged) else None,
    )
    plan = trainer.plan(_usual_plan(len(features), _STEPS if expansion else _FEATURE_STEPS))
    shape = ",".join(map(str, network.widths[1:-1]))
    log(f"Training {network.members} perceptrons ({shape}) side by side for {count(plan.epochs, 'epoch')}.")
    groups = [
        ParamGroup(list(network.weights), decay=_DECAY if expansion else _FEATURE_DECAY),
        ParamGroup(list(network.biases), decay=0),
    ]
    history = trainer.fit(goal, groups, _LR, plan)

    final = network.cpu()
    if history.scores and history.since_best:
        # The best weights are smooth and the last ones know single examples. Their errors differ, so both may stay.
        both = final.beside(last)
        final = both if ranks.by_first(lambda: bits(both) < bits(final) + _SLACK) else final
    facts = {"members": final.members, "hidden": final.widths[1:-1], "curves": curves("MlpEnsemble", history, "bits")}
    head, outputs = EnsembleHead(final, expansion), held_out_outputs(final, held_out)
    return Fit(backbone, head, np.arange(len(features)), held_out, outputs, facts, lambda: without(0, final))


def _new_network(
    features: np.ndarray, expansion: Expansion | None, question: Question, trainer: Trainer
) -> MlpEnsemble:
    settings, sample = trainer.settings, features[:: len(features) // _JUDGED_ROWS + 1]
    inputs = torch.from_numpy(expansion(sample) if expansion else unit_length(sample))
    widths = [inputs.shape[1], *(settings.widths or _HIDDEN), len(question.initial_bias)]
    with seeded(settings.seed):
        network = MlpEnsemble(widths, FOLDS * (3 if len(features) <= 50_000 else 2), settings.activation or _ACTIVATION)
    network.centre[:] = inputs.mean(0)
    if not expansion:
        network.gain.fill_(_FEATURE_SPREAD / max(float((inputs - network.centre).square().mean().sqrt()), 1e-6))
    network.biases[-1].data[:] = torch.from_numpy(question.initial_bias)
    return network


def _usual_plan(rows: int, steps: int) -> Plan:
    batch_size = min(max(2 ** round(math.log2(rows / 50)), 64), 512)
    epochs = min(max(round(steps / math.ceil(rows / batch_size)), 3), 600)
    return Plan(epochs, batch_size, at_once=2048, validations=30, patience=30, description="Training")


def _inputs(head: EnsembleHead, features: np.ndarray, device: str) -> Callable[[Tensor], Tensor]:
    if len(features) * head.perceptrons.widths[0] > _HELD_INPUTS:
        return lambda rows: torch.from_numpy(head.inputs(features[rows.numpy()])).to(device)
    return torch.from_numpy(head.inputs(features)).to(device).__getitem__


def _dropout(network: MlpEnsemble, rate: float, trainer: Trainer) -> Callable[[Tensor, int], Tensor | None]:
    """Each row takes another of some masks in each epoch. Drawing fresh ones would take longer than the step."""
    if trainer.is_full_batch:
        return lambda rows, epoch: None
    generator = torch.Generator().manual_seed(trainer.settings.seed)
    chances = torch.rand(network.members, _MASKS, network.widths[1], generator=generator)
    masks = ((chances >= rate) / (1 - rate)).to(trainer.device)
    return lambda rows, epoch: masks.index_select(1, ((rows + 389 * epoch) % _MASKS).to(trainer.device))
