"""Running a vision transformer's int8 graph on ONNX Runtime."""

import functools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from myna.features import cache
from myna.features.backbones.backbone import Backbone, prefix_tokens
from myna.state import State, key_of

_RECIPE = 2  # Raise this when vit_graph.py builds another graph.


class VitSession:
    """Photos in, class tokens out; or with `taps`, every token after each of those blocks.

    Call it from one thread per core: that beats sharing each photo among the cores.
    """

    def __init__(
        self,
        backbone: Backbone,
        shape: dict[str, Any],
        quantise: bool = True,
        taps: Sequence[int] = (),
        use_cache: bool = False,
    ) -> None:
        self._backbone, self._positions = backbone, functools.lru_cache(maxsize=16)(self._resample_positions)

        def build() -> State:
            from myna.features.backbones import vit_graph  # Importing onnx takes longer than a few predictions.

            graphs = {"vit": vit_graph.build(backbone, shape, quantise, taps), "probe": vit_graph.saturation_probe()}
            return State({}, {name: np.frombuffer(graph, np.uint8) for name, graph in graphs.items()})

        key = use_cache and key_of(graph=_RECIPE, backbone=backbone.fingerprint, quantise=quantise, taps=taps)
        graphs = (cache.remembered(key, build) if key else build()).arrays
        self._session = open_session(graphs["vit"].tobytes(), careful=_int8_saturates(graphs["probe"].tobytes()))

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        # One photo at a time: activations are scaled by their range, which a batch would share.
        return np.concatenate([self.tokens(photo) for photo in pixels])

    def tokens(self, photo: np.ndarray) -> np.ndarray:
        return self._session.run(None, {"photo": photo[None], "positions": self._positions(*photo.shape[:2])})[0]

    def _resample_positions(self, height: int, width: int) -> np.ndarray:
        weights, size = self._backbone.weights, self._backbone.spec.size
        patch, positions = weights["patch_embed.proj.weight"].shape[-1], weights["pos_embed"][0]
        side = size // patch
        own, grid = positions[: -side * side], positions[-side * side :]
        if (height, width) != (size, size):
            import torch

            square, shape = torch.tensor(grid).T.reshape(1, -1, side, side), (height // patch, width // patch)
            resized = torch.nn.functional.interpolate(square, shape, mode="bicubic", antialias=True)
            grid = resized[0].flatten(1).T.numpy()
        unplaced = np.zeros((len(prefix_tokens(weights)) - len(own), grid.shape[1]), np.float32)  # In some models.
        return np.concatenate([unplaced, own, grid])


def open_session(model: bytes, careful: bool) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Read when the library loads.
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.add_session_config_entry("session.x64quantprecision", str(int(careful)))
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


@functools.cache
def _int8_saturates(probe: bytes) -> bool:
    """Without VNNI, x86 sums pairs of int8 products in 16 bits. The safe kernel is half as fast, so try the other."""
    product = open_session(probe, careful=False).run(None, {"x": np.ones((64, 64), np.float32)})[0]
    return not np.allclose(product, 64 * 127, rtol=1e-3)
