"""What a run holds, and its form in model.json and model.safetensors.

The model is a tree of dataclasses, each saved under a `kind` tag. So a new kind of featurizer, predictor or
calibration, or a new field with a default, needs no new format: a Myna that lacks it asks to be upgraded.
"""

from dataclasses import dataclass
from typing import Any

from myna import __version__
from myna.model import FittedModel
from myna.state import State, from_state, to_state
from myna.tasks import get_task

FORMAT, FORMAT_VERSION = "myna-run", 3

# Imported only for a run that has them. Each brings the kinds inside it, and a task brings its calibration.
_HOMES = {
    "table": "myna.features.tabular",
    "image": "myna.features.image",
    "patches": "myna.features.patches",
    "linear": "myna.learners.linear",
    "mlp": "myna.learners.mlp_network",
    "dense": "myna.learners.dense.predictor",
}


@dataclass(frozen=True)
class Run:
    model: FittedModel
    settings: dict[str, Any]
    identity: str | None  # A hash of the data and the settings, for resuming.
    metrics: dict[str, Any]
    files: dict[str, bytes]  # The report and the lists, by name.


def to_saved(run: Run) -> State:
    model = to_state(run.model)
    about = {"myna_version": __version__, "task": run.model.task_name, "classes": run.model.classes}
    return State(about | {"settings": run.settings, "identity": run.identity, "model": model.metadata}, model.arrays)


def from_saved(saved: State, metrics: dict[str, Any], files: dict[str, bytes]) -> Run:
    get_task(saved.metadata["task"])
    model = from_state(State(saved.metadata["model"], saved.arrays), _HOMES)
    return Run(model, saved.metadata["settings"], saved.metadata["identity"], metrics, files)
