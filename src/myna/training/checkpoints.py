"""Saving a run's progress, so that it can go on after any interruption.

A run is a row of stages, one for each call of the loop. The checkpoint holds the result of those that are over, and all
that the present one needs. Whatever lies between stages is quick or cached, and is simply done again.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from myna import ranks
from myna.data.files import CHECKPOINT
from myna.errors import InputError
from myna.messages import option
from myna.state import State
from myna.training.checkpoint_file import has_progress, write_checkpoint

if TYPE_CHECKING:
    from torch import Tensor

    from myna.training.optimisers import Optimiser

_SHARE_OF_TIME = 0.02
_SHORTEST_WAIT = 1.0  # Seconds.


@dataclass(frozen=True)
class Stage:
    history: dict[str, Any]
    arrays: dict[str, np.ndarray]

    def restore(self, tensors: Sequence["Tensor"], best: Sequence["Tensor"], optimiser: "Optimiser") -> None:
        import torch

        saved = {name: torch.tensor(array) for name, array in self.arrays.items()}
        for name, tensor in _named(tensors, () if self.history["over"] else best).items():
            if name not in saved or saved[name].shape != tensor.shape:
                raise InputError(f"The checkpoint is of another network. Start again with {option('overwrite', True)}.")
            tensor.detach().copy_(saved[name])
        if not self.history["over"]:
            optimiser.restore({name.removeprefix("optimiser/"): tensor for name, tensor in saved.items()})


class Checkpoints:
    """`identity` tells the data and the settings. `saved` is an earlier checkpoint to go on from."""

    def __init__(self, folder: Path, identity: dict[str, Any], saved: State | None) -> None:
        self.path, self._identity = folder / CHECKPOINT, identity
        self._stages = _unpack(saved) if saved else []
        self._number, self._next_time = -1, 0.0
        self._captured: tuple[Stage, float] | None = None
        self.is_worth_keeping = saved is not None and has_progress(saved)
        if not saved:
            ranks.by_first(self._write)

    def next_stage(self) -> Stage | None:
        """Begin a stage, and return what is saved of it."""
        self._number += 1
        return self._stages[self._number] if self._number < len(self._stages) else None

    def are_due(self) -> bool:
        return ranks.is_first() and time.monotonic() >= self._next_time

    def capture(
        self, history: dict[str, Any], tensors: Sequence["Tensor"], best: Sequence["Tensor"], optimiser: "Optimiser"
    ) -> None:
        """Copy the present state. It is saved once the next step's loss has shown that these weights are good."""
        start = time.monotonic()
        state = {f"optimiser/{name}": tensor for name, tensor in optimiser.state().items()}
        self._captured = Stage(history, _arrays(_named(tensors, best) | state)), time.monotonic() - start

    def save_captured(self) -> None:
        if not self._captured:
            return
        (stage, spent), self._captured, start = self._captured, None, time.monotonic()
        self._write(stage)
        self.is_worth_keeping |= stage.history["step"] > 0 or self._number > 0
        now = time.monotonic()
        self._next_time = now + max((spent + now - start) / _SHARE_OF_TIME, _SHORTEST_WAIT)

    def finish_stage(self, history: dict[str, Any], tensors: Sequence["Tensor"]) -> None:
        self._stages[self._number : self._number + 1] = [Stage(history, _arrays(_named(tensors, ())))]

    def _write(self, *present: Stage) -> None:
        stages = [*self._stages[: max(self._number, 0)], *present]
        arrays = {f"{i}/{name}": array for i, stage in enumerate(stages) for name, array in stage.arrays.items()}
        write_checkpoint(self.path, State({"identity": self._identity, "stages": [s.history for s in stages]}, arrays))


def _named(tensors: Sequence["Tensor"], best: Sequence["Tensor"]) -> dict[str, "Tensor"]:
    return {f"{kind}/{i}": tensor for kind, row in (("now", tensors), ("best", best)) for i, tensor in enumerate(row)}


def _arrays(tensors: dict[str, "Tensor"]) -> dict[str, np.ndarray]:
    return {name: tensor.numpy(force=True).copy(order="C") for name, tensor in tensors.items()}


def _unpack(saved: State) -> list[Stage]:
    return [Stage(history, saved.part(f"{i}/")) for i, history in enumerate(saved.metadata["stages"])]
