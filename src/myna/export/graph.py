"""Building an ONNX graph from traced torch functions, joined by the loops that a trace cannot hold."""

import io
import itertools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from myna.export.substitutes import Substitutes

PRODUCER = "myna"
_OPSET, _IR_VERSION = 17, 8
Shape = list[int | str]


@dataclass(frozen=True)
class Value:
    """A tensor in the graph. Functions are traced on its example, which need only have its type and rank."""

    name: str
    example: Tensor

    @property
    def element_type(self) -> int:
        return helper.np_dtype_to_tensor_dtype(self.example.numpy().dtype)

    def declared(self, shape: Shape | None = None) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(self.name, self.element_type, shape)


Outputs = dict[str, tuple[Value, Shape]]


class _Recorder(nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        with Substitutes():
            results = self.function(*inputs)
        self.results = (results,) if isinstance(results, Tensor) else tuple(results)
        return self.results


def trace(function: Callable[..., Any], *examples: Tensor, any_size: bool = True) -> tuple[bytes, tuple[Tensor, ...]]:
    """A function as a model with the inputs `in0`, `in1`..., and its results on the examples."""
    recorder, file = _Recorder(function), io.BytesIO()
    axes = {f"in{i}": {axis: f"d{i}_{axis}" for axis in range(x.ndim)} for i, x in enumerate(examples)}
    with torch.no_grad():
        torch.onnx.export(
            recorder,
            examples,
            file,  # type: ignore[arg-type]
            input_names=list(axes),
            dynamic_axes=axes if any_size else None,
            opset_version=_OPSET,
            dynamo=False,  # Several times as fast, and it needs no guards on sizes.
        )
    return file.getvalue(), recorder.results


class Graph:
    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._names = (f"v{i}" for i in itertools.count())

    def constant(self, array: np.ndarray, example: Tensor | None = None) -> Value:
        self._constants.append(numpy_helper.from_array(array, name := next(self._names)))
        return Value(name, torch.tensor(array) if example is None else example)

    def op(self, kind: str, *inputs: Value, example: Tensor, **attributes: Any) -> Value:
        result = Value(next(self._names), example)
        self._nodes.append(helper.make_node(kind, [value.name for value in inputs], [result.name], **attributes))
        return result

    def call(self, function: Callable[..., Any], *inputs: Value) -> list[Value]:
        """Add a torch function. In it sizes are tensors, and a Python branch or `len` keeps the example's answer."""
        return self.insert(*trace(function, *(value.example for value in inputs)), *inputs)

    def insert(self, model: bytes, examples: tuple[Tensor, ...], *inputs: Value) -> list[Value]:
        """Add what `trace` gave."""
        graph = onnx.load_from_string(model).graph
        names = defaultdict(lambda: next(self._names), {"": ""} | {f"in{i}": x.name for i, x in enumerate(inputs)})
        _rename(graph, names)
        self._nodes += graph.node
        self._constants += graph.initializer
        return [Value(output.name, example) for output, example in zip(graph.output, examples, strict=True)]

    def each(self, count: Value, body: Callable[[Value], Value]) -> Value:
        """The sequence of `body(i)` for i below `count`. Its example is that of one item."""
        index, going, before = (Value(next(self._names), torch.tensor(x)) for x in (0, True, 0))
        outer, self._nodes = self._nodes, []
        item = body(index)
        after = self.op("SequenceInsert", before, item, example=item.example)
        still_going = self.op("Identity", going, example=going.example)
        lists = [helper.make_tensor_sequence_value_info(x.name, item.element_type, None) for x in (before, after)]
        inputs, outputs = [index.declared([]), going.declared([]), lists[0]], [still_going.declared([]), lists[1]]
        step, self._nodes = helper.make_graph(self._nodes, "step", inputs, outputs), outer
        empty = self.op("SequenceEmpty", example=item.example, dtype=item.element_type)
        return self.op("Loop", count, self.constant(np.array(True)), empty, example=item.example, body=step)

    def joined(self, count: Value, body: Callable[[Value], Value], axis: int) -> Value:
        items = self.each(count, body)
        return self.op("ConcatFromSequence", items, example=items.example, axis=axis)

    def model(self, image: Value, outputs: Outputs) -> onnx.ModelProto:
        renames = [helper.make_node("Identity", [value.name], [name]) for name, (value, _) in outputs.items()]
        declared = [Value(name, value.example).declared(shape) for name, (value, shape) in outputs.items()]
        inputs = [image.declared(["height", "width", 3])]
        graph = helper.make_graph([*self._nodes, *renames], "myna", inputs, declared, self._constants)
        opsets = [helper.make_opsetid("", _OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name=PRODUCER)


def _rename(graph: onnx.GraphProto, names: dict[str, str]) -> None:
    """Also drops the tracer's notes: source lines, and names of sizes, which would clash between functions."""
    del graph.value_info[:]
    for value in (*graph.input, *graph.output, *graph.initializer):
        value.name = names[value.name]
    for value in graph.output:
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.ClearField("shape")
    for node in graph.node:
        node.input[:], node.output[:] = ([names[name] for name in side] for side in (node.input, node.output))
        # Older ONNX Runtimes name a fused node after its parts, and refuse the file when two such names are equal.
        node.name, node.doc_string = node.output[0], ""
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _rename(attribute.g, names)
