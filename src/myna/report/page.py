"""The report: one HTML file that needs no network and no script."""

import functools
from collections.abc import Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from myna.console import printable
from myna.data.dataset import Dataset
from myna.report import advice, scores
from myna.report.contents import contents
from myna.report.galleries import galleries
from myna.report.headline import figures, headline
from myna.report.pictures import Painter
from myna.report.subject import Subject
from myna.report.text import short
from myna.tasks.findings import Findings


def render(
    dataset: Dataset,
    metrics: dict[str, Any],
    findings: Findings,
    *,
    classes: Sequence[str] = (),
    thumbnails: bool = True,
    deep_range: tuple[float, float] | None = None,
    audit: bool = False,
) -> str:
    """`classes` are the model's, to which masks refer. A section whose figures are missing is left out."""
    subject = Subject(dataset, metrics, findings, classes, audit)
    pictured = thumbnails and subject.unit == dataset.unit == "photo"
    return _template().render(
        subject=subject,
        headline=headline(subject),
        figures=list(figures(subject)),
        cautions=list(advice.cautions(subject)),
        steps=list(advice.steps(subject)),
        contents=contents(subject),
        curves=list(scores.curves(subject)),
        finetuning=scores.finetuning(subject),
        by_class=scores.by_class(subject),
        confusions=scores.confusions(subject),
        matrix=scores.matrix(subject),
        predictions=scores.predictions(subject),
        spreads=scores.spreads(subject),
        calibration=scores.calibration(subject),
        deferral=scores.deferral(subject),
        pictured=pictured,
        galleries=galleries(subject, Painter(subject.classes, deep_range) if pictured else None),
    )


@functools.cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("myna.report"),
        autoescape=True,
        finalize=_visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["short"] = short
    return environment.get_template("page.html")


def _visible(value: object) -> object:
    """Every value passes through here, so no control character or lone surrogate reaches the page."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
