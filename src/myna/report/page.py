"""The report: one HTML file that needs no network and no script."""

import functools
from collections.abc import Iterator

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup

from myna.findings import Findings
from myna.report import advice
from myna.report.charts import Chart, is_crowded, is_wide
from myna.report.contents import contents
from myna.report.galleries import galleries
from myna.report.subject import Subject
from myna.tasks.display import Bars, Grid, Plot, Scores, Section
from myna.text import number, printable, short


def render(findings: Findings, metrics: Scores | None, thumbnails: bool = True, audit: bool = False) -> str:
    subject = Subject(findings, metrics, audit)
    task, scores, pictured = subject.task, subject.scores, thumbnails and subject.unit == "photo"
    return _template().render(
        subject=subject,
        headline=advice.headline(subject),
        figures=list(task.figures(scores)) if scores else [],
        cautions=list(advice.cautions(subject)),
        steps=list(advice.steps(subject)),
        contents=contents(subject),
        sections=[*_learning(subject), *(task.sections(scores, subject.issues[subject.scored]) if scores else ())],
        pictured=pictured,
        galleries=galleries(subject, pictured),
    )


def _learning(subject: Subject) -> Iterator[Section]:
    plots = []
    for curve in subject.training.get("curves", ()):
        scales = "log" if curve["log_x"] else "linear", "linear"
        plots.append(Plot(curve["x"], curve["y"], curve["title"], curve["lines"], marks=curve["kept"], scales=scales))
    text = "Dotted lines mark the epochs or the setting that Myna kept." * bool(plots)
    if trial := subject.training.get("finetune"):
        text += (
            f" On the photos that select, {trial['measure']} is {number(trial['frozen'], 3)} frozen and "
            f"{number(trial['finetuned'], 3)} fine-tuned, "
            f"so Myna kept the {'fine-tuned' if trial['kept'] else 'frozen'} model."
        )
    if text:
        yield Section("learning", "Learning curves", text.strip(), plots)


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
    environment.filters |= {"short": short, "chart": Chart}
    environment.tests |= {"bars": lambda item: isinstance(item, Bars), "grid": lambda item: isinstance(item, Grid)}
    environment.tests |= {"crowded": is_crowded, "wide": is_wide}
    return environment.get_template("page.html")


def _visible(value: object) -> object:
    """Every value passes through here, so no control character or lone surrogate reaches the page."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
