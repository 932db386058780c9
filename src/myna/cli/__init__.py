"""The `myna` command: arguments and printing. Each command imports what it needs, so that help comes at once."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from myna import __version__
from myna.cli.commands import audit, cache, demo, evaluate, export, predict, train
from myna.cli.info import info
from myna.cli.options import spell
from myna.console import reporting
from myna.errors import InputError
from myna.messages import log, setting, spelling

app = typer.Typer(
    help="Train neural networks that know how sure they are. Start with: myna demo",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (demo, train, predict, evaluate, audit, export, cache, info):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"myna {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None: ...


def _tune_process() -> None:
    # By default torch's idle threads spin for so long that any other busy program slows training many times over.
    os.environ.setdefault("GOMP_SPINCOUNT", "20000")
    # The libraries make a million objects that never die. Searching them for cycles would slow the start and the exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    warnings.filterwarnings("ignore", module="PIL|pi_heif")  # Odd metadata does not stop a photo from being read.


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:
        _tune_process()
    with setting(spelling, spell), reporting():
        try:
            app(arguments, prog_name="myna")
        except InputError as error:
            log(f"Error: {error}")
            sys.exit(2)
        except OSError as error:
            log(f"Error: {error.filename}: {error.strerror}." if error.filename else f"Error: {error}")
            sys.exit(2)
