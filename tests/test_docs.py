"""The examples in the docs and in the docstrings give the numbers that they show."""

import doctest
import importlib
import pkgutil
import re
import shlex
import shutil
from pathlib import Path

import pytest
import torch
import typer
from made_up import write_shapes, write_table
from typer.testing import CliRunner

import myna
from myna import api, estimators, info, losses
from myna.cli.info import info as info_command
from myna.features.backbones.loading import pretrained_backbone
from myna.learners.dense.plan import DensePlan

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.parametrize("page", ["losses.md", "info.md", "guide.md"])
def test_page(page):
    result = doctest.testfile(str(DOCS / page), module_relative=False, encoding="utf-8", verbose=False)
    assert result.attempted
    assert not result.failed


@pytest.mark.parametrize("package", [losses, info, api, estimators], ids=lambda package: package.__name__)
def test_docstrings(package):
    names = [module.name for module in pkgutil.walk_packages(getattr(package, "__path__", []), f"{package.__name__}.")]
    results = [doctest.testmod(importlib.import_module(name), verbose=False) for name in [package.__name__, *names]]
    assert any(result.attempted for result in results)
    assert not any(result.failed for result in results)


@pytest.mark.parametrize(("package", "page"), [(losses, "losses.md"), (info, "info.md")], ids=["losses", "info"])
def test_every_public_name_is_documented(package, page):
    text = (DOCS / page).read_text("utf-8")
    assert [name for name in package.__all__ if name not in text] == []


def test_links_lead_somewhere():
    for page in [*DOCS.glob("*.md"), *DOCS.parent.glob("*.md")]:
        for file, _, anchor in (link.partition("#") for link in re.findall(r"\]\(([^):]+)\)", page.read_text("utf-8"))):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.+)", target.read_text("utf-8"), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], (
                    page.name,
                    anchor,
                )


def test_the_trainers_examples_run(tmp_path, photos, tiny_vit, monkeypatch, myna_command):
    """Each page's commands and Python, on made-up files of the names that it uses, and with a tiny backbone."""
    monkeypatch.chdir(tmp_path)
    for module in ("image", "patches"):
        monkeypatch.setattr(
            f"myna.features.{module}.pretrained_backbone",
            lambda _, *rest, **options: pretrained_backbone(str(tiny_vit), *rest, **options),
        )
    monkeypatch.setattr(DensePlan, "epochs", 1)
    monkeypatch.setattr("myna.learners.mlp._STEPS", 20)
    monkeypatch.setattr("myna.learners.finetune._FEWEST_STEPS", 1)
    photos.classes(Path("photos"), {"cat": 8, "dog": 8})
    shutil.copy(photos.one(Path("new-photos/1.jpg")), "new-photo.jpg")
    write_shapes(Path("labelled-photos"), "detect", train=4, test=1)
    write_table(Path("flats.csv"), area=[k**0.5 for k in range(30)], price=[100.5 * k for k in range(30)])
    write_table(Path("predictions.csv"), label=["cat", "dog"], cat=[0.9, 0.2], dog=[0.1, 0.8])
    pages = [
        "training",
        "python",
        "export",
        "audit",
        "regression",
        "tables",
        "boxes-and-masks",
        "whole-networks",
        "../README",
    ]
    for page in pages:
        blocks = re.findall(r"```(sh|python)\n(.+?)```", (DOCS / f"{page}.md").read_text("utf-8"), re.DOTALL)
        assert blocks, page
        if page == "../README":
            shutil.rmtree("runs")
        for language, code in blocks:
            if language == "python":
                exec(code, {"myna": myna, "logits": torch.zeros(2, 3), "labels": torch.tensor([0, 2])})
            for line in re.findall(r"^myna (.+)", code, re.MULTILINE) if language == "sh" else ():
                result = myna_command(*shlex.split(line, comments=True))
                assert result.status == 0, (page, line, result.err)


def test_the_info_command_prints_what_its_page_shows():
    command, *shown = (DOCS / "info.md").read_text("utf-8").split("$ myna info ")[1].split("```")[0].splitlines()
    app = typer.Typer()
    app.command()(info_command)
    assert CliRunner().invoke(app, command.split()).stdout.split() == " ".join(shown).split()
