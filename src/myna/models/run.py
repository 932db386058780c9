"""The run folder: checking where it goes, writing it whole or not at all, and reading it back."""

import json
import secrets
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from myna.data.dataset import Skipped
from myna.data.files import is_clutter
from myna.data.tables import csv_bytes
from myna.errors import InputError
from myna.models.backbone import Backbone
from myna.models.bundle import Bundle

FORMAT, FORMAT_VERSION = "myna-run", 1
_FILES = ("model.safetensors", "metrics.json", "skipped.csv", "repaired.csv", "model.json")


@dataclass(frozen=True)
class Run:
    backbone: Backbone
    task: Bundle  # All that the task learned on top of the backbone.
    metrics: dict[str, Any]


def _manifest(folder: Path) -> dict[str, Any] | None:
    try:
        manifest = json.loads((folder / "model.json").read_bytes())
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError, RecursionError):
        return None
    return manifest if isinstance(manifest, dict) and manifest.get("format") == FORMAT else None


def check_destination(out: Path, overwrite: bool) -> None:
    """Fail now if the run could not be written later."""
    if _manifest(out):
        if not overwrite:
            raise InputError(f"{out} already holds a run. Choose another --out, or replace it with --overwrite.")
        if folders := [name for name in _FILES if (out / name).is_dir()]:
            raise InputError(f"{out / folders[0]} is a folder that Myna did not write. Move it away.")
    elif out.is_dir() and any(not is_clutter(path.name) for path in out.iterdir()):
        raise InputError(f"{out} holds files that are not a Myna run. Choose a new or empty folder for --out.")
    nearest = next(path for path in (out, *out.absolute().parents) if path.exists() or path.is_symlink())
    if not nearest.is_dir():
        raise InputError(f"Cannot write the run to {out}: {nearest} is not a folder.")
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"Cannot write the run to {out}: {error.strerror}.") from None


def write_run(out: Path, run: Run, skipped: Sequence[Skipped], repaired: Sequence[Skipped], overwrite: bool) -> None:
    check_destination(out, overwrite)  # Again: training takes a while.
    existed = out.is_dir()
    staging = (out if existed else out.parent) / f".myna-partial-{secrets.token_hex(8)}"
    try:
        staging.mkdir(parents=True)
        _write_files(staging, run, {"skipped.csv": skipped, "repaired.csv": repaired})
        if existed:
            _replace_files(staging, out)
        else:
            staging.rename(out)
    except (OSError, SafetensorError) as error:
        raise InputError(f"Cannot write the run to {out}: {getattr(error, 'strerror', None) or error}.") from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _write_files(folder: Path, run: Run, lists: dict[str, Sequence[Skipped]]) -> None:
    parts = {"backbone": run.backbone.bundle, "task": run.task}
    manifest = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        **run.task.description,
        "backbone": run.backbone.bundle.description,
        "fingerprints": {name: part.fingerprint for name, part in parts.items()},
    }
    for name, content in (("model.json", manifest), ("metrics.json", run.metrics)):
        text = json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
        (folder / name).write_bytes(text.encode(errors="backslashreplace"))
    for name, entries in lists.items():
        (folder / name).write_bytes(csv_bytes([("input", "reason"), *((e.name, e.reason) for e in entries)]))
    arrays = {f"{prefix}/{name}": array for prefix, part in parts.items() for name, array in part.arrays.items()}
    save_file(arrays, folder / "model.safetensors")
    shutil.copymode(folder / "model.json", folder / "model.safetensors")  # safetensors ignores the umask.


def _replace_files(staging: Path, out: Path) -> None:
    """Swap Myna's files and no others. The folder itself stays: it may be a mount, or hold the user's notes."""
    try:
        for name in _FILES:
            if (out / name).exists():
                (out / name).replace(staging / f"old-{name}")
            (staging / name).replace(out / name)
    except BaseException:
        for name in _FILES:
            if (staging / f"old-{name}").exists():
                (staging / f"old-{name}").replace(out / name)
            elif not (staging / name).exists():
                (out / name).unlink()
        raise


def read_run(folder: Path) -> Run:
    if not (folder / "model.json").is_file():
        raise InputError(
            f"{folder} is not a run: " + ("it has no model.json." if folder.is_dir() else "no such folder.")
        )
    if not (manifest := _manifest(folder)):
        raise InputError(f"{folder / 'model.json'} is damaged, or was not written by Myna.")
    version = manifest.pop("format_version", None)
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{folder} has run format {version}, and this Myna reads up to {FORMAT_VERSION}. Upgrade Myna."
        )
    try:
        arrays = load_file(folder / "model.safetensors")
    except (OSError, SafetensorError, TypeError):
        raise InputError(f"{folder / 'model.safetensors'} is missing or damaged.") from None
    try:
        metrics = json.loads((folder / "metrics.json").read_bytes())
    except FileNotFoundError:  # Predicting does not need it.
        metrics = {}
    except ValueError:
        raise InputError(f"{folder / 'metrics.json'} is damaged.") from None

    def part(prefix: str, description: dict[str, Any]) -> Bundle:
        return Bundle(description, {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)})

    del manifest["format"]
    fingerprints = manifest.pop("fingerprints", None)
    backbone = part("backbone/", manifest.pop("backbone", {}))
    task = part("task/", manifest)
    if version != FORMAT_VERSION or fingerprints != {"backbone": backbone.fingerprint, "task": task.fingerprint}:
        raise InputError(f"{folder} is damaged: model.json or model.safetensors has changed since it was written.")
    return Run(Backbone(backbone), task, metrics)
