"""The registry of tasks. Nothing outside this package branches on a task's name.

A task's module is imported on first use, so that `myna --help` can list the tasks at once.
"""

import functools
import importlib
from typing import TYPE_CHECKING, Any

from myna.messages import check_choice

if TYPE_CHECKING:
    from myna.data.targets import Targets
    from myna.tasks.base import Task

# Each one's class, and its losses with the default first.
TASKS = {
    "classify": ("classify.task:Classification", "cross-entropy focal mse heteroscedastic"),
    "regress": ("regress.task:Regression", "gaussian mse l1 huber laplace"),
    "detect": ("detect.task:Detection", "giou iou diou ciou mse"),
    "segment": (
        "segment.task:Segmentation",
        "dice-cross-entropy cross-entropy focal dice jaccard tversky lovasz heteroscedastic",
    ),
}


@functools.cache
def get_task(name: str) -> "Task[Any]":
    check_choice("task", name, TASKS)
    place, losses = TASKS[name]
    module, _, cls = place.partition(":")
    return getattr(importlib.import_module(f"{__name__}.{module}"), cls)(name, losses.split())


def task_for(targets: "Targets") -> "Task[Any]":
    """The first one that learns such targets."""
    return next(task for task in map(get_task, TASKS) if isinstance(targets, task.targets))
