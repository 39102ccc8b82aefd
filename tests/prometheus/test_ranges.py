import time

import pytest

from gputui.errors import GputuiError
from gputui.prometheus.fleet import parse_range
from tests.support.timelines import START

HOUR = 3600


@pytest.fixture(autouse=True)
def ten_in_the_morning(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: START)


@pytest.mark.parametrize(
    ("start", "end", "hours_ago"),
    [
        (None, None, (1, 0)),
        ("3h", None, (3, 0)),
        ("2d ago", "now", (48, 0)),
        (None, "2h", (3, 2)),
        (None, "8:00", (3, 2)),
        ("9:30", None, (0.5, 0)),
        ("23:00", "1:00", (11, 9)),
        ("9:00", "14:00", (1, 0)),
        ("11:00", "12:00", (23, 22)),
        ("6:00", "2025-12-30 08:00", (52, 50)),
        ("2025-12-31", "2026-01-01T03:00+02:00", (34, 9)),
    ],
)
def test_times_look_back_from_now(start, end, hours_ago):
    assert parse_range(start, end) == tuple(START - HOUR * hours for hours in hours_ago)


@pytest.mark.parametrize(
    ("start", "end", "message"),
    [
        ("1h", "2h", "durations count back from now"),
        ("2026-02-01", None, "not in the past"),
        ("yesterday", None, "'yesterday' is not a time"),
        ("25:00", None, "'25:00' is not a time"),
        ("2026-13-01", None, "is not a time"),
        (None, "1960-01-01", "before 1970"),
    ],
)
def test_mistakes(start, end, message):
    with pytest.raises(GputuiError, match=message):
        parse_range(start, end)
