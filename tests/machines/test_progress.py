"""Progress where standard error is no terminal, on a made-up clock."""

from types import SimpleNamespace

import pytest

from myna import console
from myna.messages import progress


@pytest.fixture
def lines(monkeypatch, capsys):
    def work(steps, total, quiet=False):
        """Each step is the seconds that it takes, and how much it does."""
        now = 0
        monkeypatch.setattr(console, "time", SimpleNamespace(monotonic=lambda: now))
        with console.reporting(quiet), progress("Training", total) as advance:
            for seconds, done in steps:
                now += seconds
                advance(done)
        out, err = capsys.readouterr()
        assert not out
        return err.splitlines()

    return work


def test_long_work_gets_a_line_now_and_then(lines):
    assert lines([(1, 1)] * 40, 40) == ["Training: 16 of 40, about 24 s left.", "Training: 31 of 40, about 9 s left."]


def test_short_or_quiet_work_gets_none(lines):
    assert not lines([(0.01, 1)] * 1000, 1000)
    assert not lines([(60, 1)] * 10, 10, quiet=True)


def test_steps_from_a_checkpoint_do_not_count_as_speed(lines):
    assert lines([(0, 9000), (20, 10)], 10_000) == ["Training: 9,010 of 10,000, about 33 min left."]
    assert lines([(0, 0), (20, 0), (16, 1)], 1001) == ["Training: 1 of 1,001, about 10.0 h left."]
