"""Backbones as torch modules."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

from myna.errors import InputError
from myna.features.backbones.backbone import PATCH_CNN, SMALL_CNN, Backbone, Spec
from myna.features.backbones.cnns import PatchCnn, SmallCnn

# A run may come from a stranger, so it may pass timm only arguments that shape a network, and none that names a file.
_SHAPE_ARGUMENTS = frozenset(
    {"img_size", "patch_size", "embed_dim", "depth", "depths", "dims", "num_heads", "mlp_ratio", "window_size"}
    | {"global_pool", "init_values", "reg_tokens", "class_token", "no_embed_class", "qkv_bias", "fc_norm", "act_layer"}
    | {"layers", "channels", "drop_rate", "drop_path_rate", "dynamic_img_size"}
)
_seeding = threading.RLock()  # torch has one generator for all threads.


def normalise(pixels: torch.Tensor, spec: Spec) -> torch.Tensor:
    """N × H × W × 3 bytes to the N × 3 × H × W floats that the backbone was trained on."""
    mean, std = torch.tensor([spec.mean, spec.std], device=pixels.device)
    return ((pixels / 255 - mean) / std).permute(0, 3, 1, 2)


def to_backbone(spec: Spec, network: nn.Module) -> Backbone:
    return Backbone(spec, arrays_of(network))


def arrays_of(network: nn.Module) -> dict[str, np.ndarray]:
    """A copy of its weights."""
    return {name: tensor.cpu().numpy().copy(order="C") for name, tensor in network.state_dict().items()}


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """For initial weights. The caller's generator is not ours to move."""
    with _seeding, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def to_network(backbone: Backbone) -> nn.Module:
    """Rebuild a network from its description. This reads no file and fetches nothing."""
    spec = backbone.spec
    with seeded(0):
        network = new_network(spec)
    try:
        network.load_state_dict({name: torch.tensor(array) for name, array in backbone.weights.items()})
    except RuntimeError:
        raise InputError(f"The weights of '{spec.name}' do not fit the architecture '{spec.architecture}'.") from None
    return network.eval().requires_grad_(False)


def new_network(spec: Spec) -> nn.Module:
    """With random weights."""
    if spec.architecture == SMALL_CNN:
        return SmallCnn(spec.size, **spec.arguments)
    if spec.architecture == PATCH_CNN:
        return PatchCnn(**spec.arguments)
    import timm

    if not re.fullmatch(r"\w+", spec.architecture) or not timm.is_model(spec.architecture):
        raise InputError(f"The backbone '{spec.architecture}' is not an architecture of timm {timm.__version__}.")
    if unknown := sorted(spec.arguments.keys() - _SHAPE_ARGUMENTS):
        raise InputError(f"The backbone '{spec.name}' has model_args that Myna does not take: {unknown}.")
    return timm.create_model(spec.architecture, pretrained=False, num_classes=0, **spec.arguments)
