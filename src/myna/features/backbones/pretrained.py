"""Turning a timm model into a Backbone. This happens once: the result is cached."""

import json
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from myna.errors import InputError
from myna.features.backbones.backbone import Backbone, Spec
from myna.features.backbones.licences import UNKNOWN, model_card_licence
from myna.features.backbones.networks import normalise, to_backbone, to_network
from myna.features.backbones.vit_session import VitSession
from myna.messages import log, option

_USUAL_SIZE = 224


def prepare(name: str, folder: Path | None, size: int | None, any_size: bool) -> Backbone:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    source, config, arguments = _folder_source(folder) if folder else _named_source(name)
    log(f"Preparing {name}. This happens once.")
    with _quiet_libraries():
        own_size = config["input_size"][-1]
        # DINOv2 lists 518 px, which takes seven times as long and classifies little better.
        size = size or (_USUAL_SIZE if "dinov2" in config["architecture"] and not any_size else own_size)
        if config.get("fixed_input_size"):
            arguments |= {"img_size": size, "dynamic_img_size": True} if any_size else {"img_size": size}
        network = _load(source, name, folder, arguments)
        crop = min(config.get("crop_pct") or 1.0, 1.0)
        spec = Spec(name, config["architecture"], size, crop, config["mean"], config["std"], arguments)
        spec = replace(spec, licence=_licence(config, folder))

        backbone, probes = to_backbone(spec, network), _probe_photos(size)
        expected = _features(network, spec, probes)
        # A run holds only the description and the weights. Find out now, not at prediction, if those are not enough.
        if not np.allclose(_features(to_network(backbone), spec, probes), expected, atol=1e-3):
            raise InputError(f"Myna cannot rebuild {name} from its weights alone. Choose another {option('backbone')}.")
        return to_backbone(replace(spec, graph=_graph_shape(network, backbone, probes, expected)), network)


@contextmanager
def _quiet_libraries() -> Iterator[None]:
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), torch.random.fork_rng(devices=[]):
            yield
    finally:
        logging.disable(level)


def _named_source(name: str) -> tuple[str, dict[str, Any], dict[str, Any]]:
    import timm

    if ":" in name or name not in {*timm.list_pretrained(), *timm.list_models(pretrained=True, include_tags=False)}:
        raise InputError(f"{option('backbone')} '{name}' is not a folder, a pretrained timm model or 'none'.")
    config = timm.models.get_pretrained_cfg(name)
    assert config is not None
    return name, config.to_dict() | {"architecture": name.split(".")[0]}, {}


def _folder_source(folder: Path) -> tuple[str, dict[str, Any], dict[str, Any]]:
    import timm

    try:
        saved = json.loads((folder / "config.json").read_bytes())
        config = (
            timm.models.PretrainedCfg().to_dict()
            | saved.get("pretrained_cfg", saved)
            | {"architecture": saved["architecture"]}
        )
        return f"local-dir:{folder}", config, dict(saved.get("model_args", {}))
    except (OSError, ValueError, KeyError, TypeError, RuntimeError):
        raise InputError(
            f"{folder} is not a timm model: it needs a config.json that names the architecture, and model.safetensors."
        ) from None


def _licence(config: dict[str, Any], folder: Path | None) -> str:
    """A folder's own word comes first. Older ones have only the tag under which timm lists those weights."""
    import timm

    stated = (folder and model_card_licence(folder)) or config.get("license")
    if not stated and (name := f"{config['architecture']}.{config.get('tag')}") in timm.list_pretrained():
        stated = _named_source(name)[1].get("license")
    return str(stated or UNKNOWN)


def _load(source: str, name: str, folder: Path | None, arguments: dict[str, Any]) -> Any:
    import timm

    try:
        return (
            timm.create_model(source, pretrained=True, num_classes=0, **arguments).float().eval().requires_grad_(False)
        )
    except Exception as error:  # Each layer of timm, the hub client and HTTP has its own types.
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        if isinstance(error, TypeError) and "dynamic_img_size" in cause:
            raise InputError(f"{name} takes only one size of photo, which boxes and masks cannot keep to.") from error
        if folder:
            raise InputError(f"Cannot load the backbone in {folder}: {cause}") from error
        raise InputError(
            f"Cannot get the backbone {name}. Without a network, copy config.json and model.safetensors from "
            f"https://huggingface.co/timm/{name} into a folder and pass it as {option('backbone')}, or train from "
            f"scratch with {option('backbone', 'none')}. The cause: {cause}"
        ) from error


def _probe_photos(size: int) -> np.ndarray:
    """Smooth blotches of colour at three scales, which are more like photos than plain noise is."""
    rng = np.random.default_rng(0)
    coarse = (Image.fromarray(rng.integers(0, 256, (n, n, 3), np.uint8)) for n in (4, 12, 36))
    return np.stack([np.asarray(image.resize((size, size), Image.Resampling.BICUBIC)) for image in coarse])


def _features(network: Any, spec: Spec, probes: np.ndarray) -> np.ndarray:
    patch = getattr(getattr(network, "patch_embed", None), "patch_size", None)
    if isinstance(patch, tuple) and spec.size % patch[0]:
        raise InputError(f"{option('size', spec.size)} does not suit {spec.name}: it must be a multiple of {patch[0]}.")
    try:
        return network(normalise(torch.from_numpy(probes), spec)).numpy()
    except (RuntimeError, AssertionError, ValueError) as error:
        raise InputError(f"{spec.name} cannot read colour photos at {option('size', spec.size)}: {error}") from error


def _graph_shape(network: Any, backbone: Backbone, probes: np.ndarray, expected: np.ndarray) -> dict[str, Any] | None:
    """The numbers that VitSession needs, if it gives this network's features."""
    from timm.models.vision_transformer import VisionTransformer

    if type(network) is not VisionTransformer:
        return None
    vit: Any = network
    try:
        shape = {"depth": len(vit.blocks), "heads": vit.blocks[0].attn.num_heads, "epsilon": vit.norm.eps}
        exact, rounded = (VitSession(backbone, shape, quantise)(probes) for quantise in (False, True))
        # In float32 any difference is one of structure. In int8 the question is whether rounding does harm.
        error = np.linalg.norm([exact - expected, rounded - expected], axis=2) / np.linalg.norm(expected, axis=1)
    except Exception:  # A variant with other parts fails wherever the first one differs. It runs in torch.
        return None
    return shape if error[0].max() < 1e-3 and error[1].mean() < 0.2 else None
