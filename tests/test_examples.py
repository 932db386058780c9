"""The examples run, and show what they claim to."""

import re
import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def numbers_from(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return [float(number) for number in re.findall(r"-?\d+\.\d+", capsys.readouterr().out)]

    return run


def test_the_custom_loss_sees_through_outliers(numbers_from):
    truth, squared, cauchy = zip(*[iter(numbers_from("custom_loss.py"))] * 2, strict=True)
    assert cauchy == pytest.approx(truth, abs=0.1)
    assert squared != pytest.approx(truth, abs=1)


def test_the_recurrent_network_beats_the_letter_entropy(numbers_from):
    entropy, network = numbers_from("char_rnn.py", "--steps", "30")
    assert 1 < network < entropy - 0.5
