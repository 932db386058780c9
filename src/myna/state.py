"""Arrays with the JSON that explains them: the form in which everything is cached or saved."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file


@dataclass(frozen=True, eq=False)
class State:
    description: dict[str, Any]
    arrays: dict[str, np.ndarray]

    def __post_init__(self) -> None:
        # safetensors writes an array's memory as it lies, and would scramble one that is transposed or strided.
        object.__setattr__(self, "arrays", {k: np.asarray(v, order="C") for k, v in self.arrays.items()})

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all the contents. It names cache entries and shows damage."""
        names = sorted(self.arrays)
        layout = [(name, self.arrays[name].dtype.str, self.arrays[name].shape) for name in names]
        digest = hashlib.sha256(json.dumps([self.description, layout], sort_keys=True).encode())
        for name in names:
            digest.update(np.ascontiguousarray(self.arrays[name]).data)
        return digest.hexdigest()[:32]

    def part(self, prefix: str) -> dict[str, np.ndarray]:
        return {name.removeprefix(prefix): array for name, array in self.arrays.items() if name.startswith(prefix)}

    def save(self, path: Path) -> None:
        save_file(self.arrays, path, {"description": json.dumps(self.description), "fingerprint": self.fingerprint})

    @classmethod
    def load(cls, path: Path) -> "State | None":
        """None if the file is missing or damaged."""
        with suppress(OSError, SafetensorError, ValueError, KeyError, TypeError, RecursionError):
            with safe_open(path, "np") as file:
                metadata, names = file.metadata(), file.keys()
                state = cls(json.loads(metadata["description"]), {name: file.get_tensor(name) for name in names})
            if state.fingerprint == metadata["fingerprint"]:
                return state
        return None


def key_of(**facts: Any) -> str:
    return State(facts, {}).fingerprint
