"""A user's own loss. Only training imports it: a run keeps no more than its name."""

import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from myna.config import Config
from myna.errors import InputError
from myna.messages import option

if TYPE_CHECKING:
    from torch import Tensor

CustomLoss = Callable[["Tensor", "Tensor"], "Tensor"]


def custom_loss(config: Config) -> CustomLoss | None:
    """The function of outputs and targets that the user named, with its result checked and averaged."""
    if not config.has_custom_loss:
        return None
    from myna.features.backbones.networks import seeded

    name = config.loss_name
    function = config.loss if callable(config.loss) else _find(name)

    def checked(outputs: "Tensor", targets: "Tensor") -> "Tensor":
        if not len(outputs):
            return outputs.sum()
        try:
            with seeded(hash((config.seed, outputs.sum().nan_to_num().item())) % 2**63):  # In case it draws numbers.
                value = function(outputs, targets)
        except Exception as error:
            shapes = f"outputs of shape {tuple(outputs.shape)} and targets of shape {tuple(targets.shape)}"
            raise InputError(f"{option('loss', name)} failed on {shapes}: {type(error).__name__}: {error}") from error
        if not getattr(value, "requires_grad", False):
            raise InputError(f"{option('loss', name)} must return a tensor that depends on its first argument.")
        return value.mean()

    return checked


def _find(name: str) -> Any:
    module, _, function = name.rpartition(":")
    sys.path.append(here := str(Path.cwd()))  # `python -m myna` looks here too, and the `myna` script does not.
    try:
        importlib.invalidate_caches()
        found = getattr(importlib.import_module(module), function)
        found = found() if isinstance(found, type) else found
    except Exception as error:
        raise InputError(
            f"Cannot import {option('loss', name)}: {type(error).__name__}: {error}. "
            "Write it as module:function, with the module installed or in the present folder."
        ) from error
    finally:
        sys.path.remove(here)
    if not callable(found):
        raise InputError(f"{option('loss', name)} is not a function.")
    return found
