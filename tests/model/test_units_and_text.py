import random

import pytest

from gputui.errors import GputuiError
from gputui.text import cell_width, plain, storable
from gputui.units import format_duration, format_value, parse_duration, parse_interval


@pytest.mark.parametrize(
    ("text", "seconds"), [("250ms", 0.25), ("90", 90), ("1.5h", 5400), ("1h30m", 5400)]
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "soon", "0", "-1", "nan", "inf", "1:30", "1.2.3s", "11y"])
def test_what_is_no_duration(text):
    with pytest.raises(GputuiError, match="duration"):
        parse_duration(text)


def test_exact_durations_read_back():
    dice = random.Random(0)
    for _ in range(500):
        seconds = dice.randrange(1, 10 ** dice.randrange(1, 11)) / 1000
        assert parse_duration(format_duration(seconds, exact=True)) == pytest.approx(seconds, 1e-12)


def test_intervals_run_from_100ms_to_an_hour():
    assert (parse_interval("100ms"), parse_interval("1h")) == (0.1, 3600)
    for text in ("0", "99ms", "3601"):
        with pytest.raises(GputuiError, match="100ms to 1h"):
            parse_interval(text)


def test_missing_and_small_values_do_not_pass_for_zero():
    assert [format_value(v, "%") for v in (None, float("nan"), 0, 0.4)] == ["–", "–", "0%", "0.4%"]


def test_outside_text_cannot_steer_a_terminal():
    assert plain("a\nb\x1b[2J\u202e名") == "a b?[2J?名"
    assert storable("caf\udce9") == "caf?"
    assert cell_width("名e\u0301") == 3
