"""A backbone in the graph. It is the one part that others wrote, so its trace is checked."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from myna.errors import InputError
from myna.export.graph import Graph, Value, trace
from myna.features.backbones.backbone import Backbone
from myna.features.backbones.networks import normalise, to_network
from myna.features.backbones.patch_encoder import PatchNetwork
from myna.features.backbones.vit_session import open_session
from myna.messages import option

_MOST_BYTES = 2_000_000_000  # A protocol buffer ends at 2 GiB.


def photo_features(graph: Graph, backbone: Backbone, square: Value) -> Value:
    """One vector for a photo at the backbone's own size, as `Encoder` gives it."""
    network = to_network(backbone)

    def features(pixels: Tensor) -> Tensor:
        return network(normalise(pixels[None], backbone.spec)).flatten()

    return _insert(graph, backbone, features, square, None)


def patch_features(graph: Graph, backbone: Backbone, patch: int, window: Value) -> Value:
    """Rows × columns × features, as `PatchEncoder` gives them for one window."""
    network = PatchNetwork(backbone)

    def features(pixels: Tensor) -> Tensor:
        grid = pixels.shape[0] // patch, pixels.shape[1] // patch
        return network.features(normalise(pixels[None], backbone.spec), grid)[0]

    # Odd sides in other proportions than the example's show up any size that the trace has kept.
    exact = _insert(graph, backbone, features, window, (9 * patch, 5 * patch))
    return graph.call(lambda x: x.round().clamp(-127, 127).to(torch.int8), exact)[0]


def _insert(
    graph: Graph,
    backbone: Backbone,
    function: Callable[[Tensor], Tensor],
    pixels: Value,
    other_size: tuple[int, int] | None,
) -> Value:
    failure = f"Cannot export the backbone {backbone.spec.name}"
    if sum(array.nbytes for array in backbone.weights.values()) > _MOST_BYTES:
        raise InputError(f"{failure}: its weights are over the 2 GB that one ONNX file holds.")
    probe = np.random.default_rng(0).integers(0, 256, (*(other_size or pixels.example.shape[:2]), 3), np.uint8)
    try:
        model, examples = trace(function, pixels.example, any_size=other_size is not None)
        (found,) = open_session(model, careful=False).run(None, {"in0": probe})
        expected = function(torch.tensor(probe)).numpy()
    except Exception as error:  # The tracer, the converter and the runtime each have their own types.
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
        raise InputError(f"{failure}. Train with another {option('backbone')}. The cause: {cause}") from error
    if found.shape != expected.shape or not np.linalg.norm(found - expected) <= 1e-2 * np.linalg.norm(expected):
        raise InputError(f"{failure}: in ONNX it gives other features. Train with another {option('backbone')}.")
    return graph.insert(model, examples, pixels)[0]
