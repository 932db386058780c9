import dataclasses
import os

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from sklearn.datasets import load_sample_images

from myna import InputError
from myna.config import DEFAULT_BACKBONE
from myna.features.backbones.backbone import Backbone
from myna.features.backbones.encoder import Encoder
from myna.features.backbones.loading import pretrained_backbone
from myna.features.backbones.networks import to_network

PIXELS = np.random.default_rng(0).integers(0, 256, (3, 4, 4, 3), np.uint8).repeat(8, 1).repeat(8, 2)


def timm_features(source, pixels, **arguments):
    network = timm.create_model(source, pretrained=True, num_classes=0, **arguments).eval()
    mean, std = (torch.tensor(network.pretrained_cfg[key]) for key in ("mean", "std"))
    with torch.no_grad():
        return network(((torch.tensor(pixels) / 255 - mean) / std).permute(0, 3, 1, 2))


def cosine(ours, theirs):
    return torch.cosine_similarity(torch.tensor(ours), theirs).min().item()


@pytest.mark.parametrize(
    ("arguments", "has_graph"),
    [
        ({}, True),
        ({"init_values": 0.5, "reg_tokens": 2, "no_embed_class": True, "qkv_bias": False}, True),
        ({"global_pool": "avg"}, False),
        ({"act_layer": "relu"}, False),
        ({"architecture": "test_resnet"}, False),
    ],
    ids=["plain", "registers", "averaged", "relu", "convolutional"],
)
def test_every_backbone_gives_timms_features(tmp_path, save_backbone, arguments, has_graph):
    folder = save_backbone(tmp_path, **arguments)
    encoder = Encoder(pretrained_backbone(str(folder), None), "cpu")
    assert (encoder.precision == "int8") == has_graph
    assert (
        cosine(encoder(PIXELS), timm_features(f"local-dir:{folder}", PIXELS, **encoder.backbone.spec.arguments)) > 0.998
    )


def test_int8_features_do_not_depend_on_the_batch(tiny_vit):
    function = Encoder(pretrained_backbone(str(tiny_vit), None), "cpu").engine()
    assert (function(PIXELS)[:1] == function(PIXELS[:1])).all()


def test_changed_weights_in_a_folder_are_never_stale(tmp_path, save_backbone):
    first = pretrained_backbone(str(save_backbone(tmp_path)), None)
    status = (tmp_path / "model.safetensors").stat()
    save_backbone(tmp_path, seed=1)
    os.utime(tmp_path / "model.safetensors", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert (pretrained_backbone(str(tmp_path), None).weights["pos_embed"] != first.weights["pos_embed"]).any()


def test_sizes(tiny_vit):
    assert pretrained_backbone(str(tiny_vit), 48).weights["pos_embed"].shape[1] == 1 + 6 * 6
    with pytest.raises(InputError, match="multiple of 8"):
        pretrained_backbone(str(tiny_vit), 36)


def test_what_is_not_a_backbone(tmp_path):
    with pytest.raises(InputError, match="not a folder, a pretrained timm model"):
        pretrained_backbone("resnet19", None)
    with pytest.raises(InputError, match=r"needs a config\.json"):
        pretrained_backbone(str(tmp_path), None)


@pytest.mark.parametrize(
    "change",
    [
        {"architecture": "local-dir:."},
        {"architecture": "test_resnet.r160_in1k"},
        {"arguments": {"checkpoint_path": "x"}},
    ],
)
def test_a_description_cannot_make_timm_read_a_file(tiny_vit, change):
    backbone = pretrained_backbone(str(tiny_vit), None)
    with pytest.raises(InputError, match=r"not an architecture|does not take"):
        to_network(Backbone(dataclasses.replace(backbone.spec, **change), backbone.weights))


def test_offline_names_the_model_and_the_way_out(empty_cache, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=r"test_resnet\.r160_in1k.*into a folder and pass it as backbone="):
        pretrained_backbone("test_resnet.r160_in1k", None)


def test_the_default_backbone_on_real_photos(data, train):
    try:
        backbone = pretrained_backbone(DEFAULT_BACKBONE, None)
    except InputError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"the backbone cannot be downloaded: {error}")
    pixels = np.stack([np.asarray(Image.fromarray(image).resize((224, 224))) for image in load_sample_images().images])
    encoder = Encoder(backbone, "cpu")
    assert encoder.precision == "int8"
    assert cosine(encoder(pixels), timm_features(DEFAULT_BACKBONE, pixels, img_size=224)) > 0.98

    model = train(data, backbone=DEFAULT_BACKBONE)
    Image.fromarray(pixels[0]).save(data / "temple.png")
    known, strange = model.predict([data / "red" / "0.png", data / "temple.png"])
    assert (model.metrics["accuracy"], known["label"], known["unfamiliar"], strange["unfamiliar"]) == (
        1,
        "red",
        False,
        True,
    )
