"""The types of what Myna returns. At run time they are plain dicts, equal to what `--json` prints.

Which keys are present depends on the task. Shares run from 0 to 1, and None means not measured.
"""

from typing import Any, Required, TypedDict


class Box(TypedDict):
    label: str
    score: float  # The chance that the box is right.
    xyxy: list[float]  # In pixels of the upright photo.


class Prediction(TypedDict, total=False):
    """One input's answer."""

    input: Required[str | int]  # A photo's path or its place in the list, or a row's number from 0.
    id: Any  # The value of the table's ID column, if it has one.
    unfamiliar: bool  # Unlike the training data. For classes and numbers.
    unfamiliar_reason: str  # Where the cause is plain, as for a value beyond the training range.
    # Classes
    label: str
    probabilities: dict[str, float]
    set: list[str]  # Holds the truth 95% of the time.
    entropy_bits: float
    alert: bool  # If trained with `recall`.
    # Numbers
    mean: float
    std: float
    aleatoric_std: float
    epistemic_std: float
    interval: list[float]  # Holds the truth 90% of the time.
    # Boxes and masks. A picture is its file's path, or without `out` a PIL image.
    boxes: list[Box]
    mask: Any
    uncertainty: Any
    overlay: Any


class ClassScores(TypedDict, total=False):
    photos: int
    rows: int
    boxes: int
    pixels: int
    accuracy: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    coverage: float | None
    map: float | None
    map50: float | None
    iou: float | None


class AlertScores(TypedDict):
    classes: list[str]
    goal: float
    threshold: float
    recall: float | None
    precision: float | None
    false_alarms: int
    false_alarm_rate: float | None


class Scores(TypedDict, total=False):
    """How a model does on labelled examples."""

    task: str
    unit: str
    split: str | None
    photos: int
    rows: int
    skipped: int
    of_unknown_class: int
    seen_in_training: int
    without_seen: "Scores | None"
    unfamiliar: float
    coverage: float
    calibration_error: float | None
    classes: dict[str, ClassScores]
    confusions: list[dict[str, Any]]
    reliability: list[list[float]]
    deferral: list[list[float]]
    # Classes
    accuracy: float | None
    accuracy_interval: list[float]
    log_loss: float
    bits: float | None
    guessing_bits: float
    macro_f1: float
    positive_class: str | None
    roc_auc: float | None
    average_precision: float | None
    roc_curve: list[list[float]]
    precision_recall_curve: list[list[float]]
    confusion_matrix: list[list[int]] | None
    set_size: float
    alert: AlertScores
    # Numbers
    rmse: float | None
    mae: float
    r2: float | None
    guessing_rmse: float
    log_likelihood: float | None
    interval_width: float
    aleatoric_std: float
    epistemic_std: float
    # Boxes
    map: float | None
    map50: float | None
    min_score: float
    precision: float | None
    recall: float | None
    # Masks
    miou: float | None
    pixel_accuracy: float | None


class Metrics(Scores, total=False):
    """The scores from training, and what it found."""

    held_out: Scores | None
    with_excluded: Scores | None
    training: dict[str, Any]
    flagged: int
    repaired: int


class AuditItem(TypedDict, total=False):
    input: Required[str | int]
    split: Required[str]
    label: Required[str | float]
    suggested: Required[str | float]
    surprise_bits: Required[float]
    flagged: Required[bool]
    problem: str
    xyxy: list[float] | None


class AuditResult(TypedDict):
    task: str
    unit: str
    items: list[AuditItem]  # The most surprising first.
    duplicates: list[list[str | int]]
    conflicts: list[list[str | int]]  # Duplicates whose labels differ.
    leaks: list[list[str | int]]  # Duplicates in more than one split.
    score: Metrics | None
