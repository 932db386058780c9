"""Arrays with the JSON that explains them: the form in which everything is cached or saved."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Bundle:
    description: dict[str, Any]
    arrays: dict[str, np.ndarray]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all the contents. It names cache entries and shows damage."""
        names = sorted(self.arrays)
        layout = [(name, self.arrays[name].dtype.str, self.arrays[name].shape) for name in names]
        digest = hashlib.sha256(json.dumps([self.description, layout], sort_keys=True).encode())
        for name in names:
            digest.update(np.ascontiguousarray(self.arrays[name]).data)
        return digest.hexdigest()[:32]


def key_of(**facts: Any) -> str:
    return Bundle(facts, {}).fingerprint
