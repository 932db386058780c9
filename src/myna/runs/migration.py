"""Runs of formats 1 and 2 as runs of today. Format 1 is format 2 with fewer kinds of model and fewer settings."""

from typing import Any

import numpy as np

from myna.runs.format import FORMAT_VERSION
from myna.state import State

assert FORMAT_VERSION == 3, "Migrate format 3 too."

Tree = dict[str, Any]

_ENCODER_ARRAYS = {"gap_of": "missing_of", "ramp_of": "bin_of", "ramp_ends": "bin_edges"}


def migrate(manifest: Tree, arrays: dict[str, np.ndarray]) -> State | None:
    """What format 3 would have saved, or None if the run has changed since it was written."""
    old, whole = dict(manifest), State({}, arrays)
    fingerprints, backbone = old.pop("fingerprints", None), State(old.pop("backbone", {}), whole.part("backbone/"))
    task = State(old, whole.part("task/"))
    if fingerprints != {"backbone": backbone.fingerprint, "task": task.fingerprint}:
        return None
    model = _MODELS[old["task"]](old, task, backbone)
    column, scheme = old["settings"]["target"], model["calibration"].get("scheme")
    label_format = {"kind": "label-format", "column": column, "scheme": scheme}
    model = {"kind": "model", "task_name": old["task"], "novelty": None, "label_format": label_format} | model
    tree, new_arrays = _take_arrays(model | {"seen": task.arrays["seen"]}, "")
    return State({"task": old["task"], "settings": old["settings"], "identity": None, "model": tree}, new_arrays)


def _take_arrays(tree: Tree, path: str) -> tuple[Tree, dict[str, np.ndarray]]:
    rest, arrays = {}, {}
    for name, value in tree.items():
        if isinstance(value, np.ndarray):
            arrays[path + name] = value
        elif isinstance(value, dict):
            rest[name], inner = _take_arrays(value, f"{path}{name}/")
            arrays |= inner
        else:
            rest[name] = value
    return rest, arrays


def _classifier(old: Tree, task: State, backbone: State) -> Tree:
    calibration = {"kind": "class-calibration", "classes": old["classes"], "counts": task.arrays["class_counts"]}
    limit = old["calibration"]["distance_limit"]
    novelty = {"kind": "novelty", "references": task.arrays["references"], "limit": limit}
    calibration |= {name: old["calibration"][name] for name in ("temperature", "set_threshold")}
    return _per_example(old, task, backbone) | {"calibration": calibration, "novelty": novelty}


def _regressor(old: Tree, task: State, backbone: State) -> Tree:
    calibration = {
        "kind": "number-calibration",
        "transform": {"kind": "target-transform", **old["warp"]},
        "variance": {"kind": "variance-calibration", **old["calibration"]},
        "training_mean": old["usual"],
    }
    calibration |= {name: old[name] for name in ("is_laplace", "never_negative")}
    return _per_example(old, task, backbone) | {"calibration": calibration}


def _detector(old: Tree, task: State, backbone: State) -> Tree:
    ids = {"kind": "dict", "items": old["labelling"]["category_ids"]}
    calibration = {"kind": "box-calibration", "classes": old["classes"], "category_ids": ids, **old["calibration"]}
    return _dense(old, task, backbone, fine=False, noisy=False, mirror_zoom=None) | {"calibration": calibration}


def _segmenter(old: Tree, task: State, backbone: State) -> Tree:
    scheme = {name: old["labelling"][name] for name in ("values", "ignored", "palette", "thresholded")}
    scheme |= {"kind": "mask-scheme", "mode": old["labelling"]["kind"], "names": old["labelling"]["classes"]}
    noisy = len(task.arrays["head/out.bias"]) > 4 * len(old["classes"])
    calibration = {"kind": "mask-calibration", "scheme": scheme, **old["calibration"]}
    return _dense(old, task, backbone, fine=True, noisy=noisy, mirror_zoom=1.2) | {"calibration": calibration}


_MODELS = {"classify": _classifier, "regress": _regressor, "detect": _detector, "segment": _segmenter}


def _per_example(old: Tree, task: State, backbone: State) -> Tree:
    if "perceptrons" in old:
        activation = old["perceptrons"]["activation"]
        predictor = {"kind": "mlp", "weights": task.part("perceptrons/"), "activation": activation}
    else:
        predictor = {"kind": "linear", "weight": task.arrays["weight"], "bias": task.arrays["bias"]}
    if "columns" in old:
        return {"featurizer": _table(old["columns"], task.part("expansion/")), "predictor": predictor}
    reading = {name: old["preprocessing"][name] for name in ("size", "crop")}
    return {"featurizer": _photos("image", old, backbone) | reading, "predictor": predictor}


def _dense(old: Tree, task: State, backbone: State, **shape: Any) -> Tree:
    predictor = {"kind": "dense", "weights": task.part("head/"), "patches": old["patches"], **shape}
    return {"featurizer": _photos("patches", old, backbone), "predictor": predictor}


def _photos(kind: str, old: Tree, backbone: State) -> Tree:
    network = {"kind": "backbone", "spec": {"kind": "backbone-spec", **backbone.metadata}, "weights": backbone.arrays}
    return {"kind": kind, "backbone": network, "intensity_range": old["preprocessing"]["deep_range"]}


def _table(old_columns: list[Tree], arrays: dict[str, np.ndarray]) -> Tree:
    """The formats of numbers and dates were not saved, so each table that is predicted must still show its own."""
    checksums, codes, columns = arrays["categories"], np.zeros(len(arrays["categories"])), []
    for place, column in enumerate(old_columns):
        own = arrays["category_of"] == place
        codes[own] = np.arange(own.sum())
        kinds = {
            "number": {"kind": "number-column", "decimal": None, "unit": None},
            "date": {"kind": "date-column", "first": None},
            "text": {"kind": "hashed-category-column", "categories": checksums[own].astype(np.int64).tolist()},
        }
        columns.append(kinds[column["kind"]] | {"name": column["name"]})
    encoder = {_ENCODER_ARRAYS.get(name, name): array for name, array in arrays.items()} | {"categories": codes}
    return {"kind": "table", "columns": columns, "encoder": {"kind": "tabular-encoder", **encoder}}
