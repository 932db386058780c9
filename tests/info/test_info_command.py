"""The `myna info` command."""

import json
import math
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from myna.cli.info import info


def run(*arguments):
    app = typer.Typer()
    app.command()(info)
    return CliRunner().invoke(app, arguments)


def measure(*arguments):
    result = run(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def column(result, key):
    return [outcome[key] for outcome in result["outcomes"]]


@pytest.mark.parametrize("p", ["0.75,0.25", "3,1", "75%,25%", "3/4, 25%", "sun=75,rain=25", "1.5e308,0.5e308"])
def test_every_way_to_write_the_weather(p):
    result = measure(p)
    assert column(result, "surprisal") == pytest.approx([math.log2(4 / 3), 2])
    assert result["entropy"] == pytest.approx(0.811278)
    assert result["unit"] == "bits"


def test_the_table_shows_what_a_wrong_belief_costs():
    lines = [line.split() for line in run("sun=75,rain=25", "0.5,0.5").stdout.splitlines()]
    assert ["sun", "0.750", "0.415", "1", "0", "0.500", "1.000"] in lines
    assert ["Entropy", "0.811", "bits"] in lines
    assert ["Cross-entropy", "1.000", "bits"] in lines
    assert lines[-1][:4] == ["KL", "divergence", "0.189", "bits"]


def test_codes():
    assert column(measure("1,1,1,1,1,1,1,1"), "code") == [f"{n:03b}" for n in range(8)]
    result = measure("1,4,0,1,2")
    assert column(result, "code") == ["110", "0", "", "111", "10"]
    assert result["mean_code_length"] == pytest.approx(result["entropy"])


def test_names_match_in_any_order():
    assert measure("sun=3,rain=1", "rain=1,sun=3")["kl_divergence"] == 0


def test_other_bases():
    assert measure("1,1", "--base", "e")["entropy"] == pytest.approx(math.log(2))
    assert measure("1,1,1", "--base", "3")["entropy"] == pytest.approx(1)


def test_infinity_is_null_in_json():
    result = measure("1,1", "1,0")
    assert result["kl_divergence"] is None
    assert column(result, "q_surprisal") == [0, None]
    assert "inf bits" in run("1,1", "1,0").stdout


def test_names_stay_plain_text():
    output = run("[/red]=1,:smile:=1,\x1b[2J=1").stdout
    assert "[/red]" in output
    assert ":smile:" in output
    assert r"\x1b[2J" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["1,[/red]"], "'[/red]' is not a number"),
        ([""], "not a number"),
        (["1/0,1"], "not a number"),
        (["1,-1"], "not negative"),
        (["1,nan"], "finite"),
        (["0,0"], "above 0"),
        (["a=1,2"], "name every outcome"),
        (["a=1,a=2"], "twice"),
        (["a=1,b=2", "a=1,c=2"], "'b' must be in both"),
        (["1,2", "1,2,3"], "Q has 3"),
        (["1,2", "--base", "1"], "above 1"),
    ],
)
def test_bad_input_exits_with_2(arguments, message):
    result = run(*arguments)
    assert result.exit_code == 2
    assert message in result.stderr
    assert not result.stdout


def test_the_command_loads_numpy_late_and_torch_never():
    code = """
import sys
from myna.cli.info import info
assert "numpy" not in sys.modules
info("3,1", "1,1")
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
