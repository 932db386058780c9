"""Made-up data and outputs for each task. The tasks themselves turn them into scores and label issues."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
from PIL import Image

from myna.data.annotations.scheme import MaskScheme
from myna.data.annotations.shapes import Drawing, Shape
from myna.data.columns import objects
from myna.data.dataset import Dataset, Remark
from myna.data.duplicates import list_copies
from myna.data.images.photo import Photo, Photos
from myna.data.tables.in_memory import table_of
from myna.data.tables.table import Rows
from myna.data.targets import Labels, Masks, Numbers, Objects
from myna.findings import Findings
from myna.model import Answers, FittedModel
from myna.tasks import get_task
from myna.tasks.classify.predictions import ClassCalibration
from myna.tasks.detect.task import BoxCalibration
from myna.tasks.regress.predictions import NumberCalibration
from myna.tasks.regress.transform import TargetTransform
from myna.tasks.segment.task import MaskCalibration
from myna.uncertainty.label_noise import Noise
from myna.uncertainty.variance import VarianceCalibration

TASKS = ("classify", "detect", "segment", "regress")
NAMES = ("sparrow", "myna", "麻雀", "นกเอี้ยงสาริกา", "crested serpent eagle")
HOSTILE = ("<b>x</b>", "=1+1", '"><img src=x>', "{{ 7*7 }}", "a\x00\x1b\u202eb", "lone\udc80", "W" * 5000)
SIZE, BOX = (120, 90), (20.0, 15.0, 70.0, 60.0)  # Of every photo, and of the object in it.
_FLAGGED, _MISTAKEN = 4, 12  # The model is wrong about the first examples, and sure of itself about the very first.
_FILES = 30  # Further examples use these photos again.
_STEPS = np.arange(1, 3001)
_CURVES = [
    {"title": "Loss", "x": "step", "y": "bits", "log_x": False, "kept": [500, 3000]}
    | {"lines": {"training": np.c_[_STEPS, 2 / _STEPS**0.3].tolist(), "held out": [[500, 0.7], [3000, 0.5]]}},
    {"title": "Strength", "x": "penalty", "y": "bits", "log_x": True, "kept": [1e-3]}
    | {"lines": {"held out": [[1e-5, 0.7], [1e-3, 0.5], [0.1, 0.9]]}},
]


def photo(path, pixels):
    Image.fromarray(pixels.astype(np.uint8)).save(path)
    return Photo(path)


def classifier(names, labels, chances, **calibration):
    """Targets, a calibration and outputs, as each task has them below."""
    counts = np.bincount(labels, minlength=len(names)) + 1
    calibration = ClassCalibration(tuple(names), counts, 1.0, 0.03, **calibration)
    return Labels(objects(names)[labels]), calibration, np.log(chances)[:, None]


def _classify(root, names, count):
    """After the first examples it is right as often as it says. The last class is the hardest."""
    rows, classes = np.arange(count), len(names)
    labels, chances = rows % classes, np.full((count, classes), 1e-9)
    sure = np.where(labels == classes - 1, 0.55, 0.95)
    wrong = (rows < _MISTAKEN) | (rows * 0.618034 % 1 > sure)
    sure[:_MISTAKEN] = 0.95 - 0.02 * rows[:_MISTAKEN]
    sure[:_FLAGGED] = 1 - 1e-4 * (1 + rows[:_FLAGGED])
    chances[rows, labels] = np.where(wrong, 1 - sure, sure)
    chances[rows, (labels + 1) % classes] = 1 - chances[rows, labels]
    return classifier(names, labels, chances)


def _regress(root, names, count):
    rng = np.random.default_rng(0)
    means = rng.normal(0, 1, count)
    errors = np.where(np.arange(count) < _FLAGGED, 2, rng.normal(0, 0.4, count).clip(-1, 1))
    outputs = np.stack([means[:, None] + rng.normal(0, 0.1, (count, 2)), np.zeros((count, 2))], 2)
    calibration = NumberCalibration(TargetTransform(50, 10), VarianceCalibration(2, 0.16), False, 50, False)
    return Numbers(50 + 10 * (means + errors), names[0]), calibration, outputs


def box_output(classes, grid, *boxes):
    """A detector's output on rows × columns of cells. Each box is a class, a chance and corners in cells."""
    output = np.zeros((classes + 8, *grid), np.float32)
    output[:classes] = -20
    for label, chance, (x1, y1, x2, y2) in boxes:
        row, column = int((y1 + y2) / 2), int((x1 + x2) / 2)
        x, y = column + 0.5, row + 0.5
        output[label, row, column] = np.log(chance / (1 - chance))
        output[-8:-4, row, column] = np.log1p([x - x1, y - y1, x2 - x, y2 - y])
    return output


def _detect(root, names, count):
    drawings, outputs = [], []
    for i in range(count):
        label = i % len(names)
        found = ((i + 1) % len(names), 0.99 - i / 100) if i < _FLAGGED else (label, 0.91)
        spare = [(label, 0.55, (8, 5, 11.5, 8.5))] * (i < _MISTAKEN)
        drawings.append(Drawing((Shape(names[label], BOX),)))
        outputs.append(box_output(len(names), (9, 12), (*found, (2.3, 1.2, 7.2, 5.8)), *spare))
    return Objects(objects(drawings), tuple(names), {}), BoxCalibration(tuple(names), {}), objects(outputs)


def _segment(root, names, count):
    scheme, files, outputs = MaskScheme("grey", tuple(names), tuple(range(len(names))), (255,)), [], []
    for i in range(count):
        mask = np.full(SIZE[::-1], i % len(names))
        mask[15:60, 20:70] = (i + 1) % len(names)
        found = (np.roll(mask, 6, 1)[1::3, 1::3] + (i < _FLAGGED)) % len(names)
        outputs.append((6 - i / count) * (np.arange(len(names))[:, None, None] == found).astype(np.float32))
        mask[-9:] = 255
        files.append(photo(root / f"mask-{i}.png", mask).source)
    return Masks(objects(files), scheme), MaskCalibration(scheme, 1.0), objects(outputs)


def made_up(task, root, names=NAMES, count=30):
    """Targets, a calibration and outputs."""
    makers = {"classify": _classify, "regress": _regress, "detect": _detect, "segment": _segment}
    return makers[task](root, names, count)


def rows(count):
    return Rows.of([table_of({"x": np.arange(count)})])


def _photos(root, count):
    rng, files = np.random.default_rng(0), []
    for i in range(min(count, _FILES)):
        pixels = np.linspace(rng.integers(0, 255, 3), rng.integers(0, 255, 3), SIZE[1])[:, None].repeat(SIZE[0], 1)
        pixels[15:60, 20:70] //= 2
        files.append(photo(root / f"{i}.png", pixels))
    return Photos(objects(files)[np.arange(count) % _FILES])


def judged(task, root, targets, calibration, outputs, inputs=None):
    """The arguments of `render`. Every third example is a test example, and the first of those was also learned."""
    task, places = get_task(task), np.arange(len(targets))
    inputs = inputs or (rows(len(places)) if isinstance(targets, Numbers) else _photos(root, len(places)))
    ids = objects(f"{i}.png" for i in places) if inputs.unit == "photo" else places
    splits, duplicates = objects(["test", "train", "train"])[places % 3], places.copy()
    duplicates[np.isin(places, [0, 2])], duplicates[np.isin(places, [1, 6, 11])] = 0, 1
    dataset = Dataset(str(root), "made up", ids, inputs, splits, targets, copies=duplicates)
    dataset = replace(dataset, skipped=(Remark("a.png", "empty file"),), notes=("A note from the reader.",))

    compared = task.compare(calibration, outputs, dataset)
    issues = task.label_issues(calibration, compared, SimpleNamespace(noise=Noise()))
    model = FittedModel(task.name, SimpleNamespace(unit=dataset.unit), None, calibration, None, None, None)
    scores = model.score(
        Answers(compared, np.zeros(len(places), bool), objects([""] * len(places)), places == 0)[dataset.is_scored]
    )
    metrics = {"task": task.name, "unit": dataset.unit, "split": "test", **scores, "of_unknown_class": 0}
    metrics["training"] = {"curves": _CURVES, "noise": 0.04, "left_out": 7, "grouped": False, "whole_network": False}
    return Findings.ranked(task, dataset, list_copies(dataset), [(places, issues)]), metrics


def case(task, root, names=NAMES, count=30):
    """The arguments of `render`."""
    return judged(task, root, *made_up(task, root, names, count))
