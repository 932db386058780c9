"""The examples in the docs and in the docstrings give the numbers that they show."""

import doctest
import importlib
import pkgutil
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from myna import info, losses
from myna.cli.info import info as info_command

DOCS = Path(__file__).parents[1] / "docs"


@pytest.mark.parametrize("page", ["losses.md", "info.md", "guide.md"])
def test_page(page):
    result = doctest.testfile(str(DOCS / page), module_relative=False, encoding="utf-8", verbose=False)
    assert result.attempted
    assert not result.failed


@pytest.mark.parametrize("package", [losses, info], ids=lambda package: package.__name__)
def test_docstrings(package):
    names = [module.name for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")]
    results = [doctest.testmod(importlib.import_module(name), verbose=False) for name in [package.__name__, *names]]
    assert any(result.attempted for result in results)
    assert not any(result.failed for result in results)


@pytest.mark.parametrize(("package", "page"), [(losses, "losses.md"), (info, "info.md")], ids=["losses", "info"])
def test_every_public_name_is_documented(package, page):
    text = (DOCS / page).read_text("utf-8")
    assert [name for name in package.__all__ if name not in text] == []


def test_the_info_command_prints_what_its_page_shows():
    command, *shown = (DOCS / "info.md").read_text("utf-8").split("$ myna info ")[1].split("```")[0].splitlines()
    app = typer.Typer()
    app.command()(info_command)
    assert CliRunner().invoke(app, command.split()).stdout.split() == " ".join(shown).split()
