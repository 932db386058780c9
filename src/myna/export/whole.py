"""Models of whole photos: from the image to unit-length features, and from those to the answer."""

from collections.abc import Callable

import torch
from torch import Tensor

from myna.data.images.decode import Preprocessing
from myna.export.backbones import photo_features
from myna.export.graph import Graph, Outputs, Value
from myna.export.resizing import resize_photo
from myna.learners.linear import LinearHead
from myna.learners.mlp_network import MlpEnsemble
from myna.runs.folder import Run
from myna.tasks.classify.classifier import Classifier, pooled_logits
from myna.tasks.regress.regressor import Regressor

Answer = Callable[[Tensor], dict[str, Tensor]]  # From one photo's unit-length features to outputs of fixed shapes.


def whole_photo(graph: Graph, run: Run, image: Value, answer: Answer) -> Outputs:
    assert run.backbone
    how = Preprocessing(**run.task.description["preprocessing"])
    (square,) = graph.call(lambda photo: resize_photo(photo, how.size, how.size, how.crop), image)
    features = photo_features(graph, run.backbone, square)
    (unit,) = graph.call(lambda x: torch.nn.functional.normalize(x, dim=0), features)
    values = graph.call(lambda x: answer(x).values(), unit)
    return {name: (value, list(value.example.shape)) for name, value in zip(answer(unit.example), values, strict=True)}


def probabilities(graph: Graph, run: Run, image: Value) -> Outputs:
    classifier = Classifier.from_bundle(run.task)
    head, classes = classifier.head, len(classifier.classes)
    network = (MlpEnsemble.from_linear(head) if isinstance(head, LinearHead) else head.perceptrons).requires_grad_(
        False
    )

    def answer(features: Tensor) -> dict[str, Tensor]:
        logits = pooled_logits(network(features[None]), classes)[0]
        return {"probabilities": (logits / classifier.calibration.temperature).softmax(0)}

    return whole_photo(graph, run, image, answer)


def number(graph: Graph, run: Run, image: Value) -> Outputs:
    regressor = Regressor.from_bundle(run.task)
    network = regressor.head.perceptrons.requires_grad_(False)

    def answer(features: Tensor) -> dict[str, Tensor]:
        numbers = regressor.answer(network(features[None]).double())
        return {name: numbers[name][0].float() for name in ("mean", "std")}

    return whole_photo(graph, run, image, answer)
