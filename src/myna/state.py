"""Arrays with the JSON that explains them: the form in which everything is cached or saved."""

import hashlib
import importlib
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

Class = TypeVar("Class", bound=type)

_CLASSES: dict[str, Any] = {}
_KINDS: dict[type, str] = {}


@dataclass(frozen=True, eq=False)
class State:
    metadata: dict[str, Any]
    arrays: dict[str, np.ndarray]

    def __post_init__(self) -> None:
        # safetensors writes an array's memory as it lies, and would scramble one that is transposed or strided.
        object.__setattr__(self, "arrays", {k: np.asarray(v, order="C") for k, v in self.arrays.items()})

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all the contents. It names cache entries and shows damage."""
        names = sorted(self.arrays)
        layout = [(name, self.arrays[name].dtype.str, self.arrays[name].shape) for name in names]
        digest = hashlib.sha256(json.dumps([self.metadata, layout], sort_keys=True).encode())
        for name in names:
            digest.update(np.ascontiguousarray(self.arrays[name]).data)
        return digest.hexdigest()[:32]

    def part(self, prefix: str) -> dict[str, np.ndarray]:
        return {name.removeprefix(prefix): array for name, array in self.arrays.items() if name.startswith(prefix)}

    def save(self, path: Path) -> None:
        save_file(self.arrays, path, {"description": json.dumps(self.metadata), "fingerprint": self.fingerprint})

    @classmethod
    def load(cls, path: Path) -> "State | None":
        """None if the file is missing or damaged."""
        with suppress(OSError, SafetensorError, ValueError, KeyError, TypeError, RecursionError):
            with safe_open(path, "np") as file:
                header, names = file.metadata(), file.keys()
                state = cls(json.loads(header["description"]), {name: file.get_tensor(name) for name in names})
            if state.fingerprint == header["fingerprint"]:
                return state
        return None


def key_of(**metadata: Any) -> str:
    return State(metadata, {}).fingerprint


def saved_as(kind: str) -> Callable[[Class], Class]:
    """Lets a dataclass go into a run under a `kind` tag. The tag and the names of its fields are then the format."""

    def register(cls: Class) -> Class:
        _CLASSES[kind], _KINDS[cls] = cls, kind
        return cls

    return register


def to_state(root: object) -> State:
    """A tree of `saved_as` dataclasses as JSON, with each array taken out and named by its path."""
    arrays = {}

    def convert(value: Any, path: str) -> Any:
        if type(value) in _KINDS:
            own = {field.name: getattr(value, field.name) for field in fields(value) if field.init}
            return {"kind": _KINDS[type(value)], **convert_all(own, path)}
        if isinstance(value, dict):  # A user's class may be called "kind".
            return {"kind": "dict", "items": convert_all(value, path)} if "kind" in value else convert_all(value, path)
        if isinstance(value, list | tuple):
            return [convert(item, f"{path}{i}/") for i, item in enumerate(value)]
        return value

    def convert_all(values: dict[str, Any], path: str) -> dict[str, Any]:
        arrays.update({path + name: value for name, value in values.items() if isinstance(value, np.ndarray)})
        return {name: convert(value, f"{path}{name}/") for name, value in values.items() if path + name not in arrays}

    return State(convert(root, ""), arrays)


def from_state(state: State, homes: Mapping[str, str]) -> Any:
    """The inverse, with tuples for lists. `homes` has the module of each kind that may not be imported yet."""
    folders: dict[str, dict[str, np.ndarray]] = {}
    for name, array in state.arrays.items():
        leaf = name.rpartition("/")[2]
        folders.setdefault(name.removesuffix(leaf), {})[leaf] = array

    def build(value: Any, path: str) -> Any:
        if isinstance(value, list):
            return tuple(build(item, f"{path}{i}/") for i, item in enumerate(value))
        if not isinstance(value, dict):
            return value
        kind = value.get("kind", "")
        if kind in homes:
            importlib.import_module(homes[kind])
        cls = dict if kind in ("", "dict") else _CLASSES[kind]
        parts = value["items"] if kind == "dict" else {name: part for name, part in value.items() if name != "kind"}
        return cls(**{name: build(part, f"{path}{name}/") for name, part in parts.items()}, **folders.get(path, {}))

    return build(state.metadata, "")
