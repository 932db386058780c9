"""The options of a training run, checked before any work is done."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from myna.errors import InputError
from myna.models.backbone import DEFAULT_BACKBONE

LOSSES = {  # Each task's default comes first.
    "classify": ("cross-entropy", "focal", "mse"),
    "detect": ("giou", "iou", "diou", "ciou", "mse"),
    "segment": ("dice-cross-entropy", "cross-entropy", "focal", "dice", "jaccard", "tversky", "lovasz"),
}
_WHOLE_NUMBERS = {"size": (8, 2048), "epochs": (1, 10**6), "batch_size": (1, 10**6), "seed": (0, 2**32 - 1)}


@dataclass(frozen=True)
class Settings:
    """Each field is the `myna train` option of the same name. None means that Myna chooses."""

    task: str | None = None
    target: str | None = None
    group: str | None = None
    ignore_index: int | None = None
    unlabelled: str | None = None
    class_weight: str | Mapping[str, float] | None = None
    backbone: str = DEFAULT_BACKBONE
    size: int | None = None
    loss: str | None = None
    epochs: int | None = None
    batch_size: int | None = None
    lr: float | None = None
    seed: int = 0

    @property
    def from_scratch(self) -> bool:
        return self.backbone == "none"

    def as_json(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        if isinstance(self.class_weight, Mapping):
            values["class_weight"] = {str(name): float(weight) for name, weight in self.class_weight.items()}
        return values | {"lr": self.lr and float(self.lr)}

    def __post_init__(self) -> None:
        for name, choices in (("task", LOSSES), ("unlabelled", ("background", "skip"))):
            _check_choice(name, getattr(self, name), choices)
        for name, (low, high) in _WHOLE_NUMBERS.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and low <= value <= high):
                raise InputError(f"{_option(name)} is {value}. It must be a whole number from {low} to {high:,}.")
        if self.lr is not None and not 0 < self.lr < math.inf:
            raise InputError(f"--lr is {self.lr}. It must be above 0.")
        if not self.backbone:
            raise InputError("--backbone is empty. Give a timm model's name, a folder or 'none'.")

    def for_task(self, task: str) -> "Settings":
        """Checks the options that depend on the task, once the data has shown it, and fills in its default loss."""
        loss = self.loss.replace("_", "-") if self.loss else LOSSES[task][0]
        _check_choice("loss", loss, LOSSES[task])
        if task == "classify":
            for name in ("epochs", "batch_size", "lr"):
                if getattr(self, name) is not None and not self.from_scratch:
                    raise InputError(
                        f"To a classifier, {_option(name)} applies only with --backbone none. "
                        "On a pretrained backbone the head is fitted until it converges."
                    )
        elif self.from_scratch:
            raise InputError("Boxes and masks need a pretrained backbone. Without a network, pass --backbone FOLDER.")
        elif self.class_weight is not None:
            raise InputError("--class-weight applies only to classifiers. Boxes and masks are balanced by sampling.")
        return replace(self, loss=loss)


def _check_choice(name: str, value: str | None, choices: Collection[str]) -> None:
    if value is not None and value not in choices:
        raise InputError(f"{_option(name)} is '{value}'. Choose from: {', '.join(choices)}.")


def _option(name: str) -> str:
    return "--" + name.replace("_", "-")
