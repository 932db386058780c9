import csv
import json
import shlex
import subprocess
import sys
from importlib.metadata import version

import pytest

import myna


def imported_by(*arguments):
    result = subprocess.run([sys.executable, "-X", "importtime", *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-2000:]
    return {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}


def test_train_predict_evaluate(data, tiny_vit, tmp_path, myna_command):
    run = tmp_path / "run"
    status, out, err = myna_command("train", data, "--out", run, "--backbone", tiny_vit)
    assert status == 0
    assert "Found 20 photos of 2 classes" in err
    assert all(
        words in out
        for words in ("95% interval", "ROC-AUC", "Macro F1", "True \\ predicted", "guessing costs 1.000", "may flatter")
    )

    lines = myna_command("predict", run, data / "red" / "0.png", data / "green", "--json").out.splitlines()
    rows = [json.loads(line) for line in lines]
    assert [row["label"] for row in rows] == ["red"] + ["green"] * 10
    assert list(rows[0]) == ["input", "label", "probabilities", "set", "entropy_bits", "unfamiliar"]
    assert sum(rows[0]["probabilities"].values()) == pytest.approx(1)

    assert json.loads(myna_command("evaluate", run, data, "--json").out)["accuracy"] == 1
    assert "trained on all of these" in myna_command("evaluate", run, data).out
    again = myna_command("train", data, "--out", run, "--backbone", tiny_vit, "--overwrite", "--json")
    assert "The cache has the features of 20 photos" in again.err
    assert json.loads(again.out) == json.loads((run / "metrics.json").read_text())


def test_names_stay_text(tmp_path, photos, train, myna_command, monkeypatch):
    names = ["=1+1", "[bold]<b>x", "\x1b[2J猫"]
    monkeypatch.chdir(photos.classes(tmp_path / "data", dict.fromkeys(names, 8)))
    train(".")
    out = myna_command("predict", tmp_path / "run", ".").out
    assert "\x1b" not in out
    assert all(f": {name} (" in out for name in ("=1+1", "[bold]<b>x", "\\x1b[2J猫"))
    for _ in range(2):
        assert myna_command("predict", tmp_path / "run", "=1+1", "--out", tmp_path / "p.csv").status == 0
    row = next(csv.DictReader((tmp_path / "p.csv").read_text("utf-8").splitlines()))
    assert (row["input"], row["label"], row["p(=1+1)"]) == ("'=1+1/0.png", "'=1+1", row["probability"])


def test_predictions_never_replace_the_users_table(data, train, tmp_path, myna_command):
    train(data)
    (tmp_path / "labels.csv").write_text("file_name,label\n")
    assert myna_command("predict", tmp_path / "run", data, "--out", tmp_path / "labels.csv").status == 2
    assert (tmp_path / "labels.csv").read_text() == "file_name,label\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train missing --out run", "missing does not exist"),
        ("train one --out run", "only one class, 'cat'"),
        ("train masks --out run", "--task classify"),
        ("train data --out run --epochs 3", "--epochs applies only with --backbone none"),
        ("train data --out run --backbone none --epochs 0", "--epochs is 0"),
        ("train data --out run --backbone none --lr nan", "--lr is nan"),
        ("train data --out run --loss dice", "--loss is 'dice'"),
        ("train data --out run --group owner", "--group names a column"),
        ("train data --out run --class-weight pink=2", "names 'pink'"),
        ("train data --out run --class-weight red=-1", "--class-weight is 'red=-1'"),
        ("train data --out run --recall red=98", "--recall is 'red=98'"),
        ("train data --out run --recall pink=0.9", "--recall names 'pink'"),
        ("train data --out run --recall red,green=0.9", "--recall names every class"),
        ("train data --out run --task sort", "--task is 'sort'"),
        ("train data --out run --device cuda:99", "--device 'cuda:99' is not available"),
        ("train data --out run --exclude gone.csv", "gone.csv: No such file"),
        ("predict data data", "data is not a run"),
    ],
)
def test_bad_input_exits_with_2(data, photos, tmp_path, myna_command, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    photos.classes(tmp_path / "one", {"cat": 2})
    photos.classes(tmp_path / "masks", {"images": 1, "masks": 1})
    status, out, err = myna_command(*arguments.split())
    assert (status, out) == (2, "")
    assert message in err
    assert not (tmp_path / "run").exists()


def test_the_demo_learns_and_its_advice_works(tmp_path, myna_command):
    status, out, err = myna_command("demo", "--out", tmp_path / "my run", "--json")
    assert status == 0
    assert json.loads(out)["accuracy"] > 0.95
    assert myna_command(*shlex.split(err.split("Try next: myna ")[1])).out.count(": 8 (") > 30


def test_the_demo_replaces_its_own_run_only(data, train, tmp_path, myna_command, monkeypatch):
    monkeypatch.setattr("myna.learners.finetune._FEWEST_EPOCHS", 1)
    monkeypatch.setattr("myna.learners.finetune._FEWEST_STEPS", 1)
    train(data)
    assert [myna_command("demo", "--out", tmp_path / out).status for out in ("run", "demo", "demo")] == [2, 0, 0]


def test_the_version(myna_command):
    assert myna_command("--version").out == f"myna {myna.__version__}\n" == f"myna {version('myna')}\n"


def test_cache(data, train, empty_cache, myna_command):
    train(data)
    assert json.loads(myna_command("cache", "--json").out)["bytes"] > 0
    assert myna_command("cache", "--clear").out == f"{empty_cache}: 0.0 MB of at most 10 GB\n"


def test_help_and_the_losses_load_none_of_the_trainer():
    assert not imported_by("-m", "myna", "--help") & {"numpy", "torch", "rich", "PIL"}
    assert not imported_by("-c", "import myna.losses") & {"PIL", "timm", "onnxruntime", "typer", "myna.api"}


def test_a_prepared_backbone_needs_few_libraries(data, train, tiny_vit, tmp_path):
    train(data)
    slow = {"timm", "torchvision", "sklearn", "pandas", "huggingface_hub", "torch._dynamo"}
    assert not imported_by("-m", "myna", "train", data, "--out", tmp_path / "again", "--backbone", tiny_vit) & slow
    assert not imported_by("-m", "myna", "predict", tmp_path / "run", data / "red" / "0.png") & (
        slow | {"torch", "polars"}
    )
