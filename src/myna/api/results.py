"""The files that people read, after training or an audit."""

import itertools
from collections.abc import Sequence
from typing import Any

from myna.data.dataset import Dataset
from myna.data.duplicates import twin_groups
from myna.data.tables.table import csv_bytes
from myna.tasks.findings import Findings, Sight, Verdict


def result_files(
    dataset: Dataset,
    metrics: dict[str, Any],
    verdicts: Sequence[Verdict],
    sights: dict[str, Sight],
    classes: Sequence[str],
    thumbnails: bool,
    deep_range: tuple[float, float] | None,
    audit: bool = False,
) -> dict[str, bytes]:
    from myna.report.page import render

    groups = twin_groups(dataset)
    findings = Findings(verdicts, groups, sights)
    page = render(
        dataset, metrics, findings, classes=classes, thumbnails=thumbnails, deep_range=deep_range, audit=audit
    )
    copies = ((number, e.key, e.split, e.label) for number, group in enumerate(groups, 1) for e in group)
    lists = {"skipped.csv": dataset.skipped, "repaired.csv": dataset.repairs}
    return {
        "report.html": page.encode(),
        "suspects.csv": _suspects(verdicts, dataset),
        "duplicates.csv": csv_bytes([("group", "input", "split", "label"), *copies]),
    } | {name: csv_bytes([("input", "reason"), *((e.name, e.reason) for e in rows)]) for name, rows in lists.items()}


def _suspects(verdicts: Sequence[Verdict], dataset: Dataset) -> bytes:
    has_boxes, has_lines = dataset.task == "detect", dataset.unit == "row"

    def row(v: Verdict) -> tuple[object, ...]:
        flag, example = "true" if v.flagged else "false", v.example
        cells = example.key, example.split, v.label, v.suggested, round(v.surprise_bits, 3), flag
        return (
            (*cells, v.problem, *(v.box or ("",) * 4)) if has_boxes else (*cells, example.line) if has_lines else cells
        )

    header: tuple[str, ...] = "input", "split", "label", "suggested", "surprise_bits", "flagged"
    header += ("problem", "x1", "y1", "x2", "y2") * has_boxes + ("line",) * has_lines
    return csv_bytes(itertools.chain([header], map(row, verdicts)))
