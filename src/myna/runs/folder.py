"""The run folder: checking where it goes, writing it whole or not at all, and reading it back."""

import json
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from myna.data.files import CHECKPOINT, is_clutter
from myna.errors import InputError
from myna.messages import option
from myna.runs.format import FORMAT, FORMAT_VERSION, Run, from_saved, json_bytes, to_saved
from myna.runs.migration import migrate
from myna.runs.output_files import STAGING, check_writable, checksum, write_files
from myna.state import State
from myna.training.checkpoint_file import has_progress, locked, read_checkpoint, remove_checkpoint

RESULT_FILES = ("report.html", "suspects.csv", "duplicates.csv", "skipped.csv", "repaired.csv")
_TEXT_FILES = (*RESULT_FILES, "held_out.csv")


def read_manifest(folder: Path) -> dict[str, Any] | None:
    try:
        manifest = json.loads((folder / "model.json").read_bytes())
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError, RecursionError):
        return None
    return manifest if isinstance(manifest, dict) and manifest.get("format") == FORMAT else None


def check_destination(out: Path, overwrite: bool, resume: bool = False) -> State | None:
    """Fail now if the run could not be written later. With `resume`, return the checkpoint, if there is one."""
    again = option("overwrite", True)
    checkpoint = read_checkpoint(out) if out.is_dir() else None
    if checkpoint and has_progress(checkpoint) and not (overwrite or resume):
        raise InputError(
            f"{out} holds an unfinished run. Go on with {option('resume', True)}, or start again with {again}."
        )
    if read_manifest(out):
        if not (overwrite or resume):
            raise InputError(f"{out} already holds a run. Choose another folder, or replace it with {again}.")
    elif not checkpoint and out.is_dir() and any(not is_clutter(path.name) for path in out.iterdir()):
        damaged = ", or one whose model.json is damaged" * (out / "model.json").exists()
        raise InputError(f"{out} holds files that are not a Myna run{damaged}. Choose a new or empty folder.")
    check_writable(out)
    return checkpoint if resume else None


def save_run(out: Path, run: Run, overwrite: bool) -> None:
    check_destination(out, overwrite)
    with locked(out):
        check_destination(out, overwrite)  # Again: another run may have come since.
        write_run(out, run)
        remove_checkpoint(out)


def write_run(out: Path, run: Run) -> None:
    """Swap Myna's files and no others. A checkpoint vouches for the folder until the last, model.json, is in."""
    saved, own = to_saved(run), _own_files(out)
    manifest = {"format": FORMAT, "format_version": FORMAT_VERSION, **saved.metadata, "fingerprint": saved.fingerprint}
    files = {"model.safetensors": save(saved.arrays), **run.texts(), "model.json": json_bytes(manifest)}
    # A run of an early format has fewer files, and must not inherit the others.
    write_files(out, dict.fromkeys(_TEXT_FILES) | files, lambda name, digest: own.get(name) == digest)
    for leftover in out.glob(f"{STAGING}*"):  # Of a run that was killed just here.
        shutil.rmtree(leftover, ignore_errors=True)


def _own_files(folder: Path) -> dict[str, str]:
    """The checksums that Myna's files have. In every format, a model that still loads is unchanged."""
    listed = (read_manifest(folder) or {}).get("checksums")
    own = listed if isinstance(listed, dict) else {}
    with suppress(InputError):
        read_run(folder)
        own |= {name: checksum((folder / name).read_bytes()) for name in ("model.json", "model.safetensors")}
    return own


def read_run(folder: Path) -> Run:
    if not (folder / "model.json").is_file():
        if (folder / CHECKPOINT).exists():
            raise InputError(f"{folder} is unfinished. Train it again with {option('resume', True)}.")
        raise InputError(
            f"{folder} is not a run: " + ("it has no model.json." if folder.is_dir() else "no such folder.")
        )
    if not (manifest := read_manifest(folder)):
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
    if not isinstance(metrics, dict):
        raise InputError(f"{folder / 'metrics.json'} is damaged.")

    del manifest["format"]
    if version == FORMAT_VERSION:
        fingerprint, saved = manifest.pop("fingerprint", None), State(manifest, arrays)
        whole = saved if fingerprint == saved.fingerprint else None
    else:
        whole = migrate(manifest, arrays) if version in (1, 2) else None
    if whole is None:
        raise InputError(f"{folder} is damaged: model.json or model.safetensors has changed since it was written.")
    own = _TEXT_FILES if version == FORMAT_VERSION else RESULT_FILES
    try:
        return from_saved(
            whole, metrics, {name: (folder / name).read_bytes() for name in own if (folder / name).is_file()}
        )
    except (KeyError, TypeError, InputError) as error:
        writer = manifest.get("myna_version")
        raise InputError(
            f"{folder} is from Myna {writer}, and holds what this one lacks ({error}). Upgrade Myna."
        ) from None
