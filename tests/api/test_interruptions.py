"""Real processes that are killed, resumed, or run as ranks of one job."""

import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
from made_up import write_rings, write_shapes
from PIL import Image
from safetensors import SafetensorError
from safetensors.numpy import load_file

import myna
from myna import InputError, pipeline
from myna.learners.dense.plan import DensePlan
from myna.state import State
from myna.training import loop
from myna.training.checkpoint_file import locked, read_checkpoint
from myna.training.checkpoints import Checkpoints

ENVIRONMENT = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


def start(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=os.environ | ENVIRONMENT | environment, **pipes)


def finish(process):
    out, err = process.communicate(timeout=200)
    assert process.returncode == 0, err[-3000:]
    return out


def wait_for_progress(folder, process):
    while not ((saved := read_checkpoint(folder)) and any(stage["step"] for stage in saved.metadata["stages"])):
        assert process.poll() is None, process.communicate()
        time.sleep(0.02)


def weights(run):
    return (run / "model.safetensors").read_bytes()


def loopback():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(server.getsockname()[1]), "WORLD_SIZE": "2"}


def test_a_killed_run_resumes_to_the_same_bits(tmp_path):
    command = "-m", "myna", "train", write_rings(tmp_path / "t.csv"), "--epochs", 900, "--hidden", 8, "--out"
    whole = start(*command, tmp_path / "whole")
    for number in (signal.SIGKILL, signal.SIGINT):
        run = tmp_path / number.name
        process = start(*command, run)
        wait_for_progress(run, process)
        process.send_signal(number)
        assert "Traceback" not in process.communicate()[1]
        assert not (run / "model.json").exists()
        (run / ".myna-partial-checkpoint").mkdir(exist_ok=True)
        (run / ".myna-partial-checkpoint" / ".tmp123456").write_bytes(b"half of a checkpoint")
        finish(start(*command, run, "--resume"))
    finish(whole)
    assert weights(tmp_path / "SIGKILL") == weights(tmp_path / "SIGINT") == weights(tmp_path / "whole")
    assert sorted(os.listdir(run)) == sorted(os.listdir(tmp_path / "whole"))  # noqa: PTH208


@pytest.fixture
def interrupt(monkeypatch):
    """Runs a function with a checkpoint at each step, and stops it as Ctrl-C would after so many steps."""

    def run(steps, function):
        with monkeypatch.context() as patch:
            rate, counter = loop._rate, itertools.count()

            def counting(step, total):
                if total != 300 and next(counter) == steps:  # The linear head's steps are not saved.
                    raise KeyboardInterrupt
                return rate(step, total)

            patch.setattr(Checkpoints, "are_due", lambda _: True)
            patch.setattr(loop, "_rate", counting)
            with pytest.raises(KeyboardInterrupt):
                function()

    return run


@pytest.mark.parametrize("task", ["classify", "detect", "segment"])
def test_finetuning_resumes_in_either_stage(task, data, tmp_path, train, interrupt, monkeypatch):
    monkeypatch.setattr(DensePlan, "epochs", 4)
    options = {"finetune": True, "epochs": 4, "batch_size": 3, "lr": 1e-3}
    if task != "classify":
        write_shapes(data := tmp_path / "shapes", task, train=6, test=2)
        options["size"] = 64
    expected = train(data, tmp_path / "whole", **options).metrics
    interrupt(2, lambda: train(data, **options))
    interrupt(5, lambda: train(data, resume=True, **options))
    assert train(data, resume=True, **options).metrics == expected
    assert weights(tmp_path / "run") == weights(tmp_path / "whole")


def test_resume_names_what_changed(data, photos, train, interrupt, tmp_path, capsys):
    options = {"backbone": "none", "size": 8, "epochs": 5}
    interrupt(2, lambda: train(data, **options))
    with pytest.raises(InputError, match=r"unfinished run.*resume=True"):
        train(data, **options)
    with pytest.raises(InputError, match="seed= was 0 and is now 1"):
        train(data, resume=True, seed=1, **options)
    original = (data / "red/3.png").read_bytes()
    photos.one(data / "red/3.png")
    with pytest.raises(InputError, match=r"data has changed \(red/3.png\)"):
        train(data, resume=True, **options)
    (data / "red/3.png").write_bytes(original)
    expected = train(data, resume=True, **options).metrics
    assert train(data, resume=True, **options).metrics == expected
    assert "already finished" in capsys.readouterr().err
    with pytest.raises(InputError, match="finished: epochs= was 5 and is now 6"):
        train(data, resume=True, **options | {"epochs": 6})


def test_a_kill_while_the_files_are_swapped_is_resumed(data, train, interrupt, tmp_path):
    options, run = {"backbone": "none", "size": 8, "epochs": 5}, tmp_path / "run"
    train(data, **options)
    expected = weights(run)
    interrupt(4, lambda: train(data, overwrite=True, **options))
    assert weights(run) == expected
    (run / ".myna-partial-0").mkdir()
    (run / "model.json").rename(run / ".myna-partial-0" / "old-model.json")
    train(data, resume=True, **options)
    assert weights(run) == expected
    assert not list(run.glob(".*"))


@pytest.mark.parametrize("saves", [0, 1, 2])
def test_a_full_disk_leaves_the_earlier_run_and_the_cache_whole(saves, data, train, tmp_path, monkeypatch):
    expected, save, counter = train(data).predict(data), State.save, itertools.count()

    def filling(state, path):
        if next(counter) < saves:
            return save(state, path)
        path.write_bytes(b"the start of a file")
        raise SafetensorError("No space left on device")

    monkeypatch.setattr(State, "save", filling)
    with pytest.raises(InputError, match="No space left"):
        train(data, backbone="none", epochs=2, overwrite=True, seed=1) if saves < 2 else train(
            data, overwrite=True, finetune=True, size=16
        )
    assert myna.load(tmp_path / "run").predict(data) == expected
    assert not list((tmp_path / "run").glob(".*"))


RANKS = """
import json, sys, torch, myna
import myna.training.trainer
myna.training.trainer.has_bfloat16 = lambda device: False  # Its rounding would hide a small error.
torch.distributed.is_torchelastic_launched() and torch.distributed.init_process_group("gloo")
for name, (data, options) in json.loads(sys.argv[2]).items():
    myna.train(data, f"{sys.argv[1]}/{name}", **options)
"""


def test_two_ranks_take_the_steps_of_one_process(tmp_path, photos, tiny_vit):
    """Plain descent moves weights by the gradient itself. Batches of 3 and of 1 make the shards uneven, or empty."""
    write_shapes(tmp_path / "masks", "segment", train=7, test=3)
    write_shapes(tmp_path / "boxes", "detect", train=7, test=3)
    for path in sorted((tmp_path / "masks/train/masks").iterdir())[::2]:
        mask = np.array(Image.open(path))
        mask[:70] = 255
        Image.fromarray(mask).save(path)
    for split in ("train", "test"):
        photos.classes(tmp_path / "photos" / split, {"a": 6, "b": 7})
    dense = {"backbone": str(tiny_vit), "size": 96, "epochs": 2, "optimizer": "sgd", "batch_size": 3}
    jobs = {
        "masks": (tmp_path / "masks", dense | {"ignore_index": 255}),
        "boxes": (tmp_path / "boxes", dense | {"batch_size": 1}),
        "frozen": (tmp_path / "photos", {"backbone": str(tiny_vit)}),
        "scratch": (
            tmp_path / "photos",
            {"backbone": "none", "size": 8, "epochs": 2, "optimizer": "gd", "class_weight": "a=3"},
        ),
        "table": (write_rings(tmp_path / "t.csv", 101), {"epochs": 3, "optimizer": "sgd"}),
    }
    (tmp_path / "script.py").write_text(RANKS)
    place, text = loopback(), json.dumps(jobs, default=str)
    launch = (
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={place['MASTER_PORT']}",
    )
    finish(start(*launch, tmp_path / "script.py", tmp_path / "two", text, MYNA_CACHE=str(tmp_path / "cache")))
    finish(start(tmp_path / "script.py", tmp_path / "one", text))
    for name in jobs:
        one, two = (load_file(tmp_path / job / name / "model.safetensors") for job in ("one", "two"))
        for key in one.keys() - {"novelty/references"}:
            np.testing.assert_allclose(two[key], one[key], atol=2e-5, rtol=1e-4, err_msg=f"{name} {key}")
        one, two = (myna.load(tmp_path / job / name).metrics for job in ("one", "two"))
        assert one[f"{one['unit']}s"] == two[f"{one['unit']}s"]


def test_one_rank_prints_and_when_one_dies_the_other_ends(tmp_path):
    command = "-m", "myna", "train", write_rings(tmp_path / "t.csv"), "--json", "--out"
    place = loopback()
    first, second = (start(*command, tmp_path / "done", "--epochs", 2, RANK=str(rank), **place) for rank in (0, 1))
    assert json.loads(finish(first))["rows"] == 300
    assert finish(second) == ""

    place = loopback()
    first, second = (start(*command, tmp_path / "run", "--epochs", 10**6, RANK=str(rank), **place) for rank in (0, 1))
    wait_for_progress(tmp_path / "run", first)
    second.kill()
    second.communicate()
    err = first.communicate(timeout=60)[1]
    assert first.returncode
    assert "has stopped" in err
    assert "Traceback" not in err


def test_two_runs_never_share_a_folder(data, train, tmp_path, monkeypatch):
    with locked(tmp_path / "run"), pytest.raises(InputError, match="Another run"):
        train(data)
    # One that finishes while the other still reads its data.
    prepare = pipeline.prepare
    monkeypatch.setattr(pipeline, "prepare", lambda *a: (monkeypatch.undo(), train(data), prepare(*a))[2])
    with pytest.raises(InputError, match="already holds a run"):
        train(data, seed=1)


def test_resume_and_overwrite_together_rebuild_a_damaged_run(data, train, tmp_path):
    expected = train(data).predict(data)
    (tmp_path / "run" / "model.safetensors").write_bytes(b"damaged")
    assert train(data, resume=True, overwrite=True).predict(data) == expected
