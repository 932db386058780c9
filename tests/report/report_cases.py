"""Made-up data, metrics and findings for each task."""

import hashlib
from dataclasses import replace

import numpy as np
from PIL import Image

from myna.data.annotations.shapes import Boxes
from myna.data.dataset import Column, Dataset, Example, Skipped
from myna.tasks.findings import Box, Findings, Sight, Verdict

TASKS = ("classify", "detect", "segment", "regress")
NAMES = ("sparrow", "myna", "麻雀", "นกเอี้ยงสาริกา", "crested serpent eagle")
HOSTILE = ("<b>x</b>", "=1+1", '"><img src=x>', "{{ 7*7 }}", "a\x00\x1b\u202eb", "lone\udc80", "W" * 5000)
_FIGURES = {
    "classify": {"accuracy": 0.87, "accuracy_interval": [0.83, 0.9], "bits": 0.52, "guessing_bits": 2.3}
    | {"calibration_error": 0.021, "coverage": 0.953, "set_size": 1.31, "unfamiliar": 0.01},
    "detect": {"map50": 0.84, "map": 0.55, "min_score": 0.41, "precision": 0.86, "recall": 0.8}
    | {"calibration_error": 0.03},
    "segment": {"miou": 0.66, "pixel_accuracy": 0.92, "bits": 0.35},
    "regress": {"rmse": 4.1, "mae": 3.2, "r2": 0.83, "log_likelihood": -2.8, "coverage": 0.9, "interval_width": 13.4}
    | {"aleatoric_std": 3.8, "epistemic_std": 1.2, "guessing_rmse": 10.0},
}


def photo(path, pixels):
    Image.fromarray(pixels.astype(np.uint8)).save(path)
    return Example(path, path.name, digest=hashlib.sha256(path.read_bytes()).digest(), size=pixels.shape[1::-1])


def metrics_of(task, names):
    unit = "row" if task == "regress" else "photo"
    counted = {"detect": "boxes", "segment": "pixels"}.get(task, f"{unit}s")
    size = 1_234_567 if task == "segment" else 80
    steps = np.arange(1, 3001)
    curves = [
        {"title": "Loss", "x": "Step", "y": "Bits", "log_x": False}
        | {"lines": {"training": np.c_[steps, 2 / steps**0.3].tolist(), "held-out": [[500, 0.7], [3000, 0.5]]}},
        {"title": "Strength", "x": "Penalty", "y": "Bits", "log_x": True}
        | {"lines": {"held-out": [[1e-5, 0.7], [1e-3, 0.5], [0.1, 0.9]]}},
    ]
    metrics = {"task": task, "unit": unit, "split": "test", f"{unit}s": 400, **_FIGURES[task]}
    metrics |= {"seen_in_training": 3, "without_seen": _FIGURES[task]}
    metrics["training"] = {"curves": curves, "noise": 0.04, "left_out": 7, "finetune": None, "whole_network": False}
    metrics["reliability"] = [[p / 10, p / 10 - 0.02, p**3] for p in range(3, 11)]
    metrics["deferral"] = [[i / 20, 4.1 - i / 9 if task == "regress" else 1 - 0.13 * 0.7**i] for i in range(11)]
    if task != "regress":
        key = {"classify": "accuracy", "detect": "map50", "segment": "iou"}[task]
        scores = np.linspace(0.98, 0.55, len(names)).tolist()
        metrics["classes"] = {name: {counted: size, key: score} for name, score in zip(names, scores, strict=True)}
        metrics["confusions"] = [
            {"label": names[-i], "predicted": names[-i - 1], counted: size // (i + 2)} for i in range(1, len(names))
        ]
    return metrics


def case(task, root, names=NAMES, count=30):
    """The arguments of `render`."""
    rng, examples, verdicts, sights = np.random.default_rng(0), [], [], {}
    for i in range(count):
        label, other = i % len(names), (i + 1) % len(names)
        pair, box = (names[label], names[other]), (20.0, 15.0, 70.0, 60.0)
        if task == "regress":
            pair = (value := rng.normal(50, 10), value + rng.normal(0, 4))
            example = Example(root, str(i), value=value, row=i)
        else:
            pixels = np.linspace(rng.integers(0, 255, 3), rng.integers(0, 255, 3), 90)[:, None].repeat(120, 1)
            pixels[15:60, 20:70] //= 2
            example = photo(root / f"{i}.png", pixels)
        example = replace(example, label=pair[0] if task == "classify" else "", split="train" if i % 3 else "test")
        if task == "detect":
            example = replace(example, boxes=Boxes(np.array([box]), np.array([label]), np.array([False])))
            found = [Box(pair[1], (23, 12, 72, 58), 0.91), Box(pair[0], (80, 50, 115, 85), 0.55)]
            sights[example.name] = Sight([Box(pair[0], box)], found)
        elif task == "segment":
            mask = np.full((30, 40), label)
            mask[5:20, 7:23], mask[-3:] = other, -1
            sights[example.name] = Sight(true_mask=mask, found_mask=np.roll(mask.clip(0), 3, 1))
        examples.append(example)
        problem = ("mislabelled", box) if task == "detect" else ()
        verdicts.append(Verdict(example, *pair, 9 / (i + 1), i < 4, *problem))
    skipped = (Skipped(names[0], "empty file"),)
    dataset = Dataset(root, "made up", tuple(examples), skipped, task=task, notes=("A note from the reader.",))
    if task == "regress":
        dataset = replace(dataset, target=names[0], columns=(Column("x", "number"),), cells=np.zeros((count, 1)))
    elif task != "classify":
        dataset = replace(dataset, names=tuple(names))
    return dataset, metrics_of(task, names), Findings(verdicts, [examples[:2], examples[1:12:5]], sights)
