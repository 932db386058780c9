"""Myna trains neural networks that know how sure they are."""

import importlib
from typing import TYPE_CHECKING, Any

from myna.errors import InputError

if TYPE_CHECKING:
    from myna.api.audit import audit
    from myna.api.load import load
    from myna.api.model import Model
    from myna.api.train import train

__all__ = ["InputError", "Model", "audit", "load", "train"]

# Found on first use, so that `import myna.losses` and `myna --help` load none of the trainer's libraries.
_HOMES = {"Model": "myna.api.model", "audit": "myna.api.audit", "load": "myna.api.load", "train": "myna.api.train"}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(_HOMES[name]), name)
    if name in ("info", "losses"):
        return importlib.import_module(f"myna.{name}")
    raise AttributeError(f"module 'myna' has no attribute '{name}'")
