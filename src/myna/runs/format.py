"""What a run holds, and its form in model.json and model.safetensors.

The model is a tree of dataclasses, each saved under a `kind` tag. So a new kind of featurizer, predictor or
calibration, or a new field with a default, needs no new format: a Myna that lacks it asks to be upgraded.
"""

import json
from dataclasses import dataclass
from typing import Any

from myna import __version__
from myna.model import FittedModel
from myna.runs.output_files import checksum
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
    checksums: dict[str, str] | None = None  # Of a loaded run's texts as first written, so that an edit stays known.

    def texts(self) -> dict[str, bytes]:
        return {"metrics.json": json_bytes(self.metrics), **self.files}


def json_bytes(content: dict[str, Any]) -> bytes:
    return (json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode(errors="backslashreplace")


def to_saved(run: Run) -> State:
    model, checksums = to_state(run.model), run.checksums
    if checksums is None:
        checksums = {name: checksum(data) for name, data in run.texts().items()}
    about: dict[str, Any] = {"myna_version": __version__, "task": run.model.task_name, "classes": run.model.classes}
    about |= {"settings": run.settings, "identity": run.identity, "checksums": checksums}
    return State(about | {"model": model.metadata}, model.arrays)


def from_saved(saved: State, metrics: dict[str, Any], files: dict[str, bytes]) -> Run:
    get_task(saved.metadata["task"])
    model = from_state(State(saved.metadata["model"], saved.arrays), _HOMES)
    about = saved.metadata
    return Run(model, about["settings"], about["identity"], metrics, files, about.get("checksums", {}))
