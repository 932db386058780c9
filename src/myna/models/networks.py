"""Backbones as torch modules."""

import re
import warnings
from dataclasses import asdict

import torch
from torch import nn

from myna.errors import InputError
from myna.models.backbone import SMALL_CNN, Backbone, Spec
from myna.models.bundle import Bundle

# A run may come from a stranger, so it may pass timm only arguments that shape a network, and none that names a file.
_SHAPE_ARGUMENTS = frozenset(
    {"img_size", "patch_size", "embed_dim", "depth", "depths", "dims", "num_heads", "mlp_ratio", "window_size"}
    | {"global_pool", "init_values", "reg_tokens", "class_token", "no_embed_class", "qkv_bias", "fc_norm", "act_layer"}
    | {"layers", "channels", "drop_rate", "drop_path_rate", "dynamic_img_size"}
)


class SmallCnn(nn.Sequential):
    """Two convolutions at each scale, down to about 4 × 4. Group norm keeps a photo independent of its batch."""

    def __init__(self, size: int) -> None:
        layers: list[nn.Module] = []
        channels, width = 3, 32
        while True:
            for stride in (1 if size <= 16 and channels == 3 else 2, 1):
                layers += [nn.Conv2d(channels, width, 3, stride, 1), nn.GroupNorm(4, width), nn.ReLU()]
                channels, size = width, -(-size // stride)
            if size <= 4:
                break
            width = min(2 * width, 128)
        self.width = 128
        # Pooling to 2 × 2 rather than 1 × 1 keeps some of the layout, which tells a 6 from a 9.
        super().__init__(*layers, nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(4 * channels, self.width))


def normalise(pixels: torch.Tensor, spec: Spec) -> torch.Tensor:
    """N × H × W × 3 bytes to the N × 3 × H × W floats that the backbone was trained on."""
    mean, std = torch.tensor([spec.mean, spec.std], device=pixels.device)
    return ((pixels / 255 - mean) / std).permute(0, 3, 1, 2)


def to_backbone(spec: Spec, network: nn.Module) -> Backbone:
    weights = {name: tensor.cpu().contiguous().numpy() for name, tensor in network.state_dict().items()}
    return Backbone(Bundle(asdict(spec), weights))


def to_network(backbone: Backbone) -> nn.Module:
    """Rebuild a network from its description. This reads no file and fetches nothing."""
    spec = backbone.spec
    with torch.random.fork_rng(devices=[]):  # The initial weights are thrown away; the caller's generator is not ours.
        network = SmallCnn(spec.size) if spec.architecture == SMALL_CNN else _timm_network(spec)
    try:
        network.load_state_dict({name: torch.tensor(array) for name, array in backbone.weights.items()})
    except RuntimeError:
        raise InputError(f"The weights of '{spec.name}' do not fit the architecture '{spec.architecture}'.") from None
    return network.eval().requires_grad_(False)


def _timm_network(spec: Spec) -> nn.Module:
    with warnings.catch_warnings(action="ignore"):
        import timm

        if not re.fullmatch(r"\w+", spec.architecture) or not timm.is_model(spec.architecture):
            raise InputError(f"The backbone '{spec.architecture}' is not an architecture of timm {timm.__version__}.")
        if unknown := sorted(spec.arguments.keys() - _SHAPE_ARGUMENTS):
            raise InputError(f"The backbone '{spec.name}' has model_args that Myna does not take: {unknown}.")
        return timm.create_model(spec.architecture, pretrained=False, num_classes=0, **spec.arguments)
