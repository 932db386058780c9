"""Makes a copy of a formula that a kernel compiler can take, by giving its global names other meanings."""

import dis
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any

from myna.kernels.formulas import primitives, series


class Dialect:
    """A compiler's view of the formulas: its own `names` for primitives, and `compile` for the functions between."""

    def __init__(self, names: Mapping[str, Any], compile: Callable[[FunctionType], Any]) -> None:
        self.names, self.compile = names, compile
        self.compiled: dict[FunctionType, Any] = {}

    def __call__(self, function: Any) -> Any:
        if function not in self.compiled:
            self.compiled[function] = self.compile(self.rebind(function))
        return self.compiled[function]

    def rebind(self, function: Any) -> FunctionType:
        scope = dict(function.__globals__)
        for name in {step.argval for step in dis.get_instructions(function) if step.opname == "LOAD_GLOBAL"}:
            if name in scope:
                scope[name] = self._translate(name, scope[name])
        copy = FunctionType(function.__code__, scope, function.__name__)
        copy.__annotations__ = function.__annotations__
        return copy

    def _translate(self, name: str, value: Any) -> Any:
        if name in self.names:
            value = self.names[name]
        elif value is getattr(primitives, name, None) and hasattr(series, name):
            value = getattr(series, name)
        ours = isinstance(value, FunctionType) and value.__module__.startswith("myna.")
        return self(value) if ours else value
