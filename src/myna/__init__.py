"""Myna trains neural networks that know how sure they are.

>>> import myna
>>> model = myna.train("photos", out="runs/first")  # doctest: +SKIP
>>> model.predict("new-photo.jpg")  # doctest: +SKIP

`myna.losses` has the losses for your own training loop, and `myna.estimators` the scikit-learn estimators.
"""

import importlib
from typing import TYPE_CHECKING, Any

from myna.errors import InputError

__version__ = "0.2.0"
__all__ = ["AuditResult", "InputError", "Metrics", "Model", "Prediction", "Scores", "audit", "load", "train"]

# Found on first use, so that `import myna.losses` and `myna --help` load none of the trainer's libraries.
_HOMES = {"Model": "api.model", "load": "api.model", "audit": "api.audit", "train": "api.train"}
_HOMES |= dict.fromkeys(("AuditResult", "Metrics", "Prediction", "Scores"), "results")
_MODULES = ("estimators", "info", "losses")

if TYPE_CHECKING:
    from myna import estimators, info, losses  # noqa: F401
    from myna.api.audit import audit
    from myna.api.model import Model, load
    from myna.api.train import train
    from myna.results import AuditResult, Metrics, Prediction, Scores
else:

    def __getattr__(name: str) -> Any:
        if name in _HOMES:
            return getattr(importlib.import_module(f"myna.{_HOMES[name]}"), name)
        if name in _MODULES:
            return importlib.import_module(f"myna.{name}")
        raise AttributeError(f"module 'myna' has no attribute '{name}'")


def __dir__() -> list[str]:
    return [*__all__, *_MODULES, "__version__"]
