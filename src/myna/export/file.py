"""The ONNX file of a model."""

import json
import warnings
from collections.abc import Callable
from typing import cast

import torch
from onnx import helper

from myna.export.backbones import photo_features
from myna.export.dense import dense_outputs
from myna.export.graph import Graph, Value
from myna.export.resizing import resize_photo
from myna.features.image import ImageFeaturizer
from myna.features.patches import PatchFeaturizer
from myna.features.photos import PhotoFeaturizer
from myna.learners.linear import LinearPredictor
from myna.learners.mlp_network import MlpPredictor, as_network
from myna.model import FittedModel


def _whole_photo(graph: Graph, how: ImageFeaturizer, predictor: LinearPredictor | MlpPredictor, image: Value) -> Value:
    assert how.backbone
    (square,) = graph.call(lambda photo: resize_photo(photo, how.size, how.size, how.crop), image)
    network, features = as_network(predictor).requires_grad_(False), photo_features(graph, how.backbone, square)
    return graph.call(lambda x: network(torch.nn.functional.normalize(x, dim=0)[None]), features)[0]


_NETWORKS: dict[type, Callable[..., Value]] = {ImageFeaturizer: _whole_photo, PatchFeaturizer: dense_outputs}


def to_onnx(model: FittedModel) -> bytes:
    """One graph of standard operators, from an upright photo of any size to what `predict` gives."""
    # The example is not square: timm skips resampling position embeddings on the grid that they were made for.
    graph, image = Graph(), Value("image", torch.zeros(60, 80, 3, dtype=torch.uint8))
    with warnings.catch_warnings(action="ignore"):  # The tracer warns of each size that it takes for a constant.
        outputs = _NETWORKS[type(model.featurizer)](graph, model.featurizer, model.predictor, image)
        file = graph.model(image, model.task.export(model.calibration, graph, outputs, image))
    properties = {"task": model.task_name, "classes": json.dumps(model.classes)}
    if (backbone := cast(PhotoFeaturizer, model.featurizer).backbone) and backbone.spec.licence:
        properties["backbone_licence"] = backbone.spec.licence
    helper.set_model_props(file, properties)
    return file.SerializeToString()
