"""A plain vision transformer as an int8 ONNX Runtime graph, built straight from its weights.

Building takes a fraction of a second, where exporting from torch and quantising takes many, and it needs no torch.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from myna.features.backbones.backbone import Backbone, prefix_tokens


def build(backbone: Backbone, shape: dict[str, Any], quantise: bool, taps: Sequence[int]) -> bytes:
    return _Builder(backbone, quantise, **shape).model(taps)


def saturation_probe() -> bytes:
    """Multiplies 64 × 64 inputs by weights that are all 127."""
    weights, scales = np.full((64, 64), 127, np.int8), np.ones(64, np.float32)
    constants = [numpy_helper.from_array(weights, "w"), numpy_helper.from_array(scales, "s")]
    node = helper.make_node("DynamicQuantizeMatMul", ["x", "w", "s"], ["y"], domain="com.microsoft")
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [64, 64]) for name in "xy")
    return _serialise([node], [x], [y], constants)


def _serialise(nodes: list[Any], inputs: list[Any], outputs: list[Any], constants: list[TensorProto]) -> bytes:
    opsets = [helper.make_opsetid("", 20), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph(nodes, "vit", inputs, outputs, constants)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


class _Builder:
    def __init__(self, backbone: Backbone, quantise: bool, depth: int, heads: int, epsilon: float) -> None:
        self.spec, self.weights = backbone.spec, backbone.weights
        self.quantise, self.depth, self.heads, self.epsilon = quantise, depth, heads, epsilon
        self.width = self.weights["cls_token"].shape[-1]
        self.head_width = self.width // heads
        self.nodes: list[Any] = []
        self.constants: list[TensorProto] = []

    def model(self, taps: Sequence[int]) -> bytes:
        stages = [self.tokens("photo", "positions")]
        for i in range(self.depth):
            stages.append(self.block(stages[-1], f"blocks.{i}", i == self.depth - 1 and not taps, large=bool(taps)))
        result = self.op("Concat", *(stages[i + 1] for i in taps), axis=1) if taps else self.norm(stages[-1], "norm")
        photo = helper.make_tensor_value_info("photo", TensorProto.UINT8, [1, "height", "width", 3])
        positions = helper.make_tensor_value_info("positions", TensorProto.FLOAT, ["tokens", self.width])
        features = helper.make_tensor_value_info(result, TensorProto.FLOAT, ["rows", "features"])
        return _serialise(self.nodes, [photo, positions], [features], self.constants)

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node and return its output's name. Inputs that are not names become constants."""
        names = []
        for value in inputs:
            if not isinstance(value, str):
                self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
                value = self.constants[-1].name
            names.append(value)
        output = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def layer(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        weight = self.weights[f"{name}.weight"]
        return weight, self.weights.get(f"{name}.bias", np.zeros(len(weight), np.float32))

    def norm(self, x: str, name: str) -> str:
        return self.op("LayerNormalization", x, *self.layer(name), epsilon=self.epsilon)

    def linear(self, x: str, weight: np.ndarray, bias: np.ndarray, gain: Any = 1.0) -> str:
        """gain × (x Wᵀ + b). The gain is folded into each output's scale, so it costs nothing."""
        if not self.quantise:
            return self.op("Add", self.op("MatMul", x, weight.T * gain), bias * gain)
        scale = np.maximum(np.abs(weight).max(1), 1e-30) / 127
        rounded = np.rint(weight / scale[:, None]).astype(np.int8).T
        zero = np.int8(0)  # Left out, it makes older ONNX Runtimes skip their guard against saturation.
        return self.op("DynamicQuantizeMatMul", x, rounded, scale * gain, zero, bias * gain, domain="com.microsoft")

    def tokens(self, photo: str, positions: str) -> str:
        mean, std = (255 * np.array(values, np.float32)[:, None, None] for values in (self.spec.mean, self.spec.std))
        x = self.op("Cast", self.op("Transpose", photo, perm=[0, 3, 1, 2]), to=TensorProto.FLOAT)
        x = self.op("Mul", self.op("Sub", x, mean), 1 / std)
        kernel, bias = self.layer("patch_embed.proj")
        x = self.op("Conv", x, kernel, bias, strides=kernel.shape[2:])
        patches = self.op("Transpose", self.op("Reshape", x, [self.width, -1]), perm=[1, 0])
        return self.op("Add", self.op("Concat", prefix_tokens(self.weights), patches, axis=0), positions)

    def block(self, x: str, name: str, last: bool, large: bool) -> str:
        askers = context = self.norm(x, f"{name}.norm1")
        if last:  # Only the class token's result is used.
            askers, x = (self.op("Slice", value, [0], [1], [0]) for value in (askers, x))
        q, k, v = zip(*(np.split(array, 3) for array in self.layer(f"{name}.attn.qkv")), strict=True)
        mixed = self.attend(
            self.linear(askers, q[0], q[1], self.head_width**-0.5),
            self.linear(context, *k),
            self.linear(context, *v),
            large,
        )
        gains = [self.weights.get(f"{name}.ls{i}.gamma", 1.0) for i in (1, 2)]
        x = self.op("Add", x, self.linear(mixed, *self.layer(f"{name}.attn.proj"), gains[0]))
        hidden = self.linear(self.norm(x, f"{name}.norm2"), *self.layer(f"{name}.mlp.fc1"))
        hidden = self.op("Gelu", hidden, domain="com.microsoft")
        return self.op("Add", x, self.linear(hidden, *self.layer(f"{name}.mlp.fc2"), gains[1]))

    def attend(self, queries: str, keys: str, values: str, large: bool) -> str:
        if large:  # The fused operator works in blocks, which pays once the scores no longer fit in cache.
            batched = (self.op("Unsqueeze", value, [0]) for value in (queries, keys, values))
            mixed = self.op("MultiHeadAttention", *batched, num_heads=self.heads, scale=1.0, domain="com.microsoft")
            return self.op("Squeeze", mixed, [0])

        def by_head(value: str, order: list[int]) -> str:
            return self.op("Transpose", self.op("Reshape", value, [-1, self.heads, self.head_width]), perm=order)

        scores = self.op("MatMul", by_head(queries, [1, 0, 2]), by_head(keys, [1, 2, 0]))
        mixed = self.op("MatMul", self.op("Softmax", scores), by_head(values, [1, 0, 2]))
        return self.op("Reshape", self.op("Transpose", mixed, perm=[1, 0, 2]), [-1, self.width])
