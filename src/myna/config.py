"""The options of a training run. Those that need no data are checked here, before any work is done."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from numbers import Integral, Real
from typing import Any

from myna.errors import InputError
from myna.messages import check_choice, option

DEFAULT_BACKBONE = "vit_small_patch14_dinov2.lvd142m"

_CHOICES = {
    "unlabelled": ("background", "skip"),
    "optimizer": ("adamw", "sgd", "gd", "lbfgs"),
    "activation": ("relu", "leaky-relu", "sigmoid", "gelu"),
}
_WHOLE_NUMBERS = {
    "size": (8, 2048),
    "epochs": (1, 10**6),
    "batch_size": (1, 10**6),
    "seed": (0, 2**32 - 1),
    "ignore_index": (0, 65535),
}
_COLUMNS, _BY_CLASS = ("target", "group", "time"), ("class_weight", "recall")
_WIDEST, _DEEPEST = 2048, 10


@dataclass(frozen=True)
class Config:
    """Each field is the argument of `myna.train` of the same name. None means that Myna chooses."""

    task: str | None = None
    target: str | None = None
    features: str | Sequence[str] | None = None
    group: str | None = None
    time: str | None = None
    ignore_index: int | None = None
    unlabelled: str | None = None
    class_weight: str | Mapping[Any, float] | None = None
    recall: str | Mapping[Any, float] | None = None
    trust_labels: bool = False
    backbone: str = DEFAULT_BACKBONE
    size: int | None = None
    finetune: bool = False
    loss: str | Callable[..., Any] | None = None
    optimizer: str | None = None
    hidden: str | int | Sequence[int] | None = None
    activation: str | None = None
    epochs: int | None = None
    batch_size: int | None = None
    lr: float | None = None
    seed: int = 0

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "Config":
        """From those of a call's arguments that are fields."""
        given = {field.name: value for field in fields(cls) if (value := arguments.get(field.name)) is not None}
        given |= {name: int(given[name]) for name in _WHOLE_NUMBERS if isinstance(given.get(name), Integral)}
        given |= {name: bool(given[name]) for name in ("trust_labels", "finetune") if name in given}
        given |= {name: str(given[name]) for name in _COLUMNS if isinstance(given.get(name), Integral)}
        given |= {name: dict(given[name].items()) for name in _BY_CLASS if hasattr(given.get(name), "items")}
        return cls(**given | {"backbone": os.fspath(given.get("backbone", DEFAULT_BACKBONE))})

    @property
    def from_scratch(self) -> bool:
        return self.backbone == "none"

    @property
    def is_full_batch(self) -> bool:
        return self.optimizer in ("gd", "lbfgs")

    @property
    def has_custom_loss(self) -> bool:
        return callable(self.loss) or ":" in (self.loss or "")

    @property
    def loss_name(self) -> str:
        if callable(self.loss):
            return f"{self.loss.__module__}:{getattr(self.loss, '__name__', type(self.loss).__name__)}"
        return self.loss or ""

    @property
    def feature_names(self) -> list[str]:
        names = self.features.split(",") if isinstance(self.features, str) else self.features
        return [] if names is None else [str(name).strip() for name in names]

    @property
    def widths(self) -> list[int] | None:
        if self.hidden is None:
            return None
        parts = self.hidden.split(",") if isinstance(self.hidden, str) else self.hidden
        widths = [str(part).strip() for part in parts] if isinstance(parts, Sequence) else [str(parts)]
        if not 0 < len(widths) <= _DEEPEST or not all(w.isdecimal() and 0 < int(w[:9]) <= _WIDEST for w in widths):
            raise InputError(
                f"{option('hidden')} is '{self.hidden}'. Give up to {_DEEPEST} widths of 1 to {_WIDEST}, as in 128,64."
            )
        return list(map(int, widths))

    def for_frozen_stage(self) -> "Config":
        """With `finetune`, the options of the schedule are for the fine-tuning."""
        return replace(self, optimizer=None, epochs=None, batch_size=None, lr=None) if self.finetune else self

    def as_json(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        for name, value in values.items():
            if isinstance(value, Mapping):
                values[name] = {str(key): float(number) for key, number in value.items()}
        values["features"] = self.feature_names or None
        return values | {"lr": self.lr and float(self.lr), "loss": self.loss_name, "hidden": self.widths}

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            check_choice(name, getattr(self, name), choices)
        for name, (low, high) in _WHOLE_NUMBERS.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and low <= value <= high):
                raise InputError(f"{option(name)} is {value!r}. It must be a whole number from {low} to {high:,}.")
        for name in _COLUMNS:
            if not isinstance(value := getattr(self, name), str | None):
                raise InputError(f"{option(name)} is {value!r}. It must be the name of one column.")
        if self.lr is not None and not (isinstance(self.lr, Real) and 0 < self.lr < 1e30):
            raise InputError(f"{option('lr')} is {self.lr!r}. It must be above 0, and is usually below 1.")
        if not self.backbone:
            raise InputError(f"{option('backbone')} is empty. Give a timm model's name, a folder or 'none'.")
        if self.widths is None and self.finetune and self.activation:
            raise InputError(f"{option('activation')} needs {option('hidden')} or {option('backbone', 'none')}.")
        optimizer = option("optimizer", self.optimizer)
        if self.is_full_batch and self.batch_size:
            raise InputError(f"{optimizer} takes all the examples at each step, so it has no {option('batch_size')}.")
        if self.optimizer == "lbfgs" and self.lr:
            raise InputError(f"{optimizer} finds the length of each step itself, so it has no {option('lr')}.")
        if self.has_custom_loss and self.class_weight is not None:
            raise InputError(f"{option('class_weight')} does not reach your own loss. Weigh the classes inside it.")
