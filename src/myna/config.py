"""The options of a training run, checked before any work is done."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from myna.errors import InputError
from myna.features.backbones.backbone import DEFAULT_BACKBONE

LOSSES = {  # Each task's default comes first.
    "classify": ("cross-entropy", "focal", "mse", "heteroscedastic"),
    "detect": ("giou", "iou", "diou", "ciou", "mse"),
    "segment": (
        *("dice-cross-entropy", "cross-entropy", "focal", "dice", "jaccard", "tversky", "lovasz", "heteroscedastic"),
    ),
    "regress": ("gaussian", "mse", "l1", "huber", "laplace"),
}
_CHOICES = {
    "task": LOSSES,
    "unlabelled": ("background", "skip"),
    "optimizer": ("adamw", "sgd", "gd", "lbfgs"),
    "activation": ("relu", "leaky-relu", "sigmoid", "gelu"),
}
_WHOLE_NUMBERS = {"size": (8, 2048), "epochs": (1, 10**6), "batch_size": (1, 10**6), "seed": (0, 2**32 - 1)}
_WIDEST, _DEEPEST = 2048, 10


@dataclass(frozen=True)
class Config:
    """Each field is the `myna train` option of the same name. None means that Myna chooses."""

    task: str | None = None
    target: str | None = None
    group: str | None = None
    ignore_index: int | None = None
    unlabelled: str | None = None
    class_weight: str | Mapping[str, float] | None = None
    trust_labels: bool = False
    backbone: str = DEFAULT_BACKBONE
    size: int | None = None
    finetune: bool = False
    loss: str | Callable[..., Any] | None = None
    optimizer: str | None = None
    hidden: str | Sequence[int] | None = None
    activation: str | None = None
    epochs: int | None = None
    batch_size: int | None = None
    lr: float | None = None
    seed: int = 0

    @classmethod
    def of(cls, options: dict[str, Any]) -> "Config":
        """From the keyword arguments of a call."""
        if unknown := sorted(options.keys() - {field.name for field in fields(cls)}):
            raise InputError(f"There is no option '{unknown[0]}'. There are: {', '.join(f.name for f in fields(cls))}.")
        given = {name: value for name, value in options.items() if value is not None}
        return cls(**given | {"backbone": os.fspath(given.get("backbone", DEFAULT_BACKBONE))})

    @property
    def is_dense(self) -> bool:
        return self.task in ("detect", "segment")

    @property
    def from_scratch(self) -> bool:
        return self.backbone == "none"

    @property
    def has_own_loss(self) -> bool:
        return callable(self.loss) or ":" in (self.loss or "")

    @property
    def loss_name(self) -> str:
        if callable(self.loss):
            return f"{self.loss.__module__}:{getattr(self.loss, '__name__', type(self.loss).__name__)}"
        return self.loss or ""

    @property
    def widths(self) -> list[int] | None:
        if self.hidden is None:
            return None
        parts = self.hidden.split(",") if isinstance(self.hidden, str) else self.hidden
        widths = [str(part).strip() for part in parts] if isinstance(parts, Sequence) else [str(parts)]
        if not 0 < len(widths) <= _DEEPEST or not all(w.isdecimal() and 0 < int(w[:9]) <= _WIDEST for w in widths):
            raise InputError(
                f"--hidden is '{self.hidden}'. Give up to {_DEEPEST} widths of 1 to {_WIDEST}, as in 128,64."
            )
        return list(map(int, widths))

    @property
    def has_linear_head(self) -> bool:
        """Whether a classifier on a pretrained backbone gets a head that is solved exactly, or else perceptrons."""
        plain = self.hidden is None and (self.finetune or self.optimizer in (None, "lbfgs"))
        return self.task == "classify" and not self.from_scratch and plain

    def for_frozen_stage(self) -> "Config":
        """With --finetune, the options of the schedule are for the fine-tuning."""
        return replace(self, optimizer=None, epochs=None, batch_size=None, lr=None) if self.finetune else self

    def as_json(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        if isinstance(self.class_weight, Mapping):
            values["class_weight"] = {str(name): float(weight) for name, weight in self.class_weight.items()}
        return values | {"lr": self.lr and float(self.lr), "loss": self.loss_name, "hidden": self.widths}

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            _check_choice(name, getattr(self, name), choices)
        for name, (low, high) in _WHOLE_NUMBERS.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and low <= value <= high):
                raise InputError(f"{option(name)} is {value}. It must be a whole number from {low} to {high:,}.")
        if self.lr is not None and not 0 < self.lr < 1e30:
            raise InputError(f"--lr is {self.lr}. It must be above 0, and is usually below 1.")
        if not self.backbone:
            raise InputError("--backbone is empty. Give a timm model's name, a folder or 'none'.")
        if self.widths is None and self.finetune and self.activation:
            raise InputError("--activation needs --hidden or --backbone none.")
        if self.optimizer in ("gd", "lbfgs") and self.batch_size:
            raise InputError(
                f"--optimizer {self.optimizer} takes all the examples at each step, so it has no --batch-size."
            )
        if self.optimizer == "lbfgs" and self.lr:
            raise InputError("--optimizer lbfgs finds the length of each step itself, so it has no --lr.")
        if self.has_own_loss and self.class_weight is not None:
            raise InputError("--class-weight does not reach your own --loss. Weigh the classes inside it.")

    def for_data(self, task: str, is_table: bool) -> "Config":
        """Checks the options that depend on the data, once it is read, and fills in the task and its default loss."""
        loss = self.loss
        if not self.has_own_loss:
            loss = self.loss_name.replace("_", "-").removesuffix("-nll") or LOSSES[task][0]
            _check_choice("loss", loss, [*LOSSES[task], "module:function"])
        if is_table and (self.finetune or self.size or self.backbone not in (DEFAULT_BACKBONE, "none")):
            raise InputError(
                "--backbone, --size and --finetune are for photos. A table gets perceptrons: see --hidden."
            )
        settings = replace(self, task=task, loss=loss, backbone="none" if is_table else self.backbone)
        if problem := settings._conflict(is_table):
            raise InputError(problem)
        return settings

    def _conflict(self, is_table: bool) -> str | None:
        dense, whole = self.is_dense, self.finetune or (self.from_scratch and not is_table)
        if self.finetune and self.from_scratch:
            return "--finetune needs a pretrained backbone, and --backbone none has none."
        if self.class_weight is not None and self.task != "classify":
            return "--class-weight applies only to classifiers. Boxes and masks are balanced by sampling."
        if self.optimizer == "lbfgs" and (dense or whole):
            return "--optimizer lbfgs is for linear heads and perceptrons. Choose adamw, sgd or gd."
        if dense and not self.from_scratch and (self.hidden or self.activation):
            return "For boxes and masks, --hidden and --activation apply only with --backbone none."
        if self.has_linear_head and not self.finetune:
            for name in ("epochs", "batch_size", "lr", "activation"):
                if getattr(self, name) is not None:
                    return (
                        f"To a classifier, {option(name)} applies only with --backbone none, --finetune or --hidden. "
                        "On a frozen backbone the linear head is fitted until it converges."
                    )
        return None


def _check_choice(name: str, value: str | None, choices: Collection[str]) -> None:
    if value is not None and value not in choices:
        raise InputError(f"{option(name)} is '{value}'. Choose from: {', '.join(choices)}.")


def option(name: str) -> str:
    return "--" + name.replace("_", "-")
