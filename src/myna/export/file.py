"""The ONNX file of a run."""

import json
import warnings
from pathlib import Path

import torch
from onnx import helper

from myna.export import locating, whole
from myna.export.graph import PRODUCER, Graph, Value
from myna.runs.folder import Run

_TASKS = {"classify": whole.probabilities, "regress": whole.number, "detect": locating.boxes, "segment": locating.mask}


def to_onnx(run: Run) -> bytes:
    """One graph of standard operators, from an upright photo of any size to what `predict` gives."""
    facts, graph = run.task.description, Graph()
    # The example is not square: timm skips resampling position embeddings on the grid that they were made for.
    image = Value("image", torch.zeros(60, 80, 3, dtype=torch.uint8))
    with warnings.catch_warnings(action="ignore"):
        model = graph.model(image, _TASKS[facts["task"]](graph, run, image))
    helper.set_model_props(model, {"task": facts["task"], "classes": json.dumps(facts.get("classes", []))})
    return model.SerializeToString()


def is_exported(path: Path) -> bool:
    with path.open("rb") as file:
        return PRODUCER.encode() in file.read(16)  # Only the format's version comes before it.
