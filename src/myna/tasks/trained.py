"""What every task's training gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from myna.data.dataset import Example, Skipped
from myna.models.backbone import Backbone
from myna.models.bundle import Bundle


@dataclass(frozen=True)
class Trained:
    backbone: Backbone
    task: Bundle
    metrics: dict[str, Any]
    skipped: tuple[Skipped, ...]


def short_hashes(examples: Sequence[Example]) -> np.ndarray:
    """What a model keeps of its training photos, to notice them among photos that are scored."""
    return np.frombuffer(b"".join(example.digest[:8] for example in examples), "<u8")
