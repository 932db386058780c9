import json
import shutil
from dataclasses import replace

import onnx
import pytest
from made_up import write_shapes

from myna.features.backbones.backbone import Backbone, Spec
from myna.features.backbones.licences import licence_remarks
from myna.features.backbones.loading import pretrained_backbone
from myna.features.backbones.pretrained import _licence, _named_source
from myna.learners.dense.plan import DensePlan


def test_timm_gives_the_licence_by_name_or_by_a_folders_tag(tmp_path):
    assert _licence(_named_source("convnextv2_atto.fcmae")[1], None) == "cc-by-nc-4.0"
    assert _licence(_named_source("convnextv2_atto")[1], None) == "cc-by-nc-4.0"
    assert _licence({"architecture": "convnextv2_atto", "tag": "fcmae"}, tmp_path) == "cc-by-nc-4.0"
    assert _licence({"architecture": "convnextv2_atto"}, tmp_path) == "unknown"  # The weights may be anyone's.


@pytest.mark.parametrize(
    ("card", "expected"),
    [
        ("---\r\nlicense: gemma\r\n---\r\n# A model\r\n---\r\n", "gemma"),
        ("---\nlicense: other\nlicense_name: apple-amlr\n---\n", "apple-amlr"),
        ("---\nlicense:\n- mit\n- gemma\n---\n", "mit, gemma"),
        ("---\n[broken\n---\n", "mit"),
        ("---\n---\n", "mit"),
        ("# Notes", "mit"),
    ],
)
def test_a_model_card_comes_first(card, expected, tmp_path):
    (tmp_path / "README.md").write_bytes(card.encode())
    assert _licence({"license": "mit"}, tmp_path) == expected


def test_only_permissive_licences_go_unsaid():
    def is_said(licence):
        return any(licence_remarks(Spec("name", "architecture", 8, licence=licence)))

    assert not any(map(is_said, ["apache-2.0", "MIT", "bsd-3-clause", "cc-by-4.0", None]))
    assert all(map(is_said, ["cc-by-nc-4.0", "cc-by-sa-4.0", "agpl-3.0", "dinov3-license", "mit, gemma", "unknown"]))


def test_the_licence_does_not_change_the_fingerprint(tiny_vit):
    backbone = pretrained_backbone(str(tiny_vit), None)
    assert Backbone(replace(backbone.spec, licence=None), backbone.weights).fingerprint == backbone.fingerprint


@pytest.mark.parametrize("task", ["classify", "segment"])
def test_it_is_said_and_goes_wherever_the_weights_go(task, tiny_vit, data, train, tmp_path, capsys, monkeypatch):
    folder = shutil.copytree(tiny_vit, tmp_path / "restricted")
    config = json.loads((folder / "config.json").read_bytes())
    config["pretrained_cfg"]["license"] = "cc-by-nc-4.0"
    (folder / "config.json").write_text(json.dumps(config))
    if task == "segment":
        monkeypatch.setattr(DensePlan, "crops", lambda *_: 2)
        write_shapes(tmp_path / "shapes", task, train=4, test=0)
        train(tmp_path / "shapes", backbone=folder, size=32, epochs=1)
    else:
        file = onnx.load(train(data, backbone=folder).export(tmp_path / "model.onnx"))
        assert {entry.key: entry.value for entry in file.metadata_props}["backbone_licence"] == "cc-by-nc-4.0"
    assert "The licence of restricted is cc-by-nc-4.0" in capsys.readouterr().err
    assert '"licence": "cc-by-nc-4.0"' in (tmp_path / "run" / "model.json").read_text("utf-8")
    assert "cc-by-nc-4.0" in (tmp_path / "run" / "report.html").read_text("utf-8")
