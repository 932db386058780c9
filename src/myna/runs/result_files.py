"""The files that people read, after training or an audit."""

from collections.abc import Sequence

import numpy as np

from myna.data.columns import objects
from myna.data.dataset import Remark
from myna.data.tables.writing import csv_bytes
from myna.findings import Findings
from myna.pipeline import Result
from myna.report.page import render
from myna.tasks.display import Scores


def training_files(result: Result, thumbnails: bool) -> dict[str, bytes]:
    page = render(result.findings, result.metrics, thumbnails)
    return {"report.html": page.encode(), "held_out.csv": csv_bytes(result.held_out), **_lists(result.findings)}


def audit_files(findings: Findings, metrics: Scores | None, thumbnails: bool) -> dict[str, bytes]:
    return {"report.html": render(findings, metrics, thumbnails, audit=True).encode(), **_lists(findings)}


def _lists(findings: Findings) -> dict[str, bytes]:
    dataset, groups = findings.dataset, [copies.rows for copies in findings.copies]
    rows = np.concatenate([np.empty(0, int), *groups])
    numbers = np.repeat(range(1, len(groups) + 1), list(map(len, groups)))
    copies = {"group": numbers, "input": dataset.ids[rows], "split": dataset.splits[rows]}
    return {
        "suspects.csv": _suspects(findings),
        "duplicates.csv": csv_bytes(copies | {"label": dataset.targets.answers[rows]}),
        "skipped.csv": _remarks(dataset.skipped),
        "repaired.csv": _remarks(dataset.repairs),
    }


def _remarks(remarks: Sequence[Remark]) -> bytes:
    return csv_bytes({"input": objects(r.name for r in remarks), "reason": objects(r.reason for r in remarks)})


def _suspects(findings: Findings) -> bytes:
    dataset, rows, issues = findings.dataset, findings.rows, findings.issues
    columns = {"input": dataset.ids[rows], "split": dataset.splits[rows], "label": issues.label}
    columns |= {"suggested": issues.suggested, "surprise_bits": issues.surprise_bits.round(3)}
    columns["flagged"] = issues.flagged
    if findings.task.locates_issues:
        corners = np.array([box or [np.nan] * 4 for box in issues.box]).reshape(-1, 4).T
        columns |= {"problem": issues.problem, **dict(zip(("x1", "y1", "x2", "y2"), corners, strict=True))}
    if dataset.unit == "row" and (lines := dataset.rows.lines()) is not None:
        columns["line"] = lines[rows]
    return csv_bytes(columns)
