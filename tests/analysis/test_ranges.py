import pytest

from gputui.analysis.ranges import select
from gputui.errors import GputuiError
from tests.support.logs import CENTRAL_EUROPE
from tests.support.runs import small_run
from tests.support.timelines import START, make_timeline


def chosen(timeline, start=None, end=None, label=None):
    return [(a - START, b - START) for a, b in select(timeline, start, end, label)]


@pytest.mark.parametrize(
    "text",
    [
        *("2", "2s", "2000ms", "10:00:02", "10:00:02.000", "2026-01-01 10:00:02"),
        *("2026/01/01 10:00:02", "2026-01-01T10:00:02Z", "2026-01-01T11:00:02.000+01:00"),
    ],
)
def test_ways_to_write_a_time(text):
    assert chosen(small_run(), text) == [(2, 9)]
    assert chosen(small_run(), None, text) == [(0, 2)]


def test_a_range_is_cut_to_the_recording():
    assert chosen(small_run(), "9:59", "1h") == [(0, 9)]


def test_clock_time_is_local(zone):
    zone(CENTRAL_EUROPE)
    assert chosen(small_run(), "11:00:02") == [(2, 9)]


def test_clock_time_finds_its_day():
    night = make_timeline({"power_w": [1] * 21}, interval=3600)
    assert chosen(night, "23:00", "01:00") == [(13 * 3600, 15 * 3600)]
    with pytest.raises(GputuiError, match=r"several days.*'2026-01-01 12:00:00'"):
        chosen(make_timeline({"power_w": [1] * 50}, interval=3600), "12:00")


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ({"start": "5", "end": "2"}, "later than"),
        ({"start": "1h"}, "the samples run from 2026-01-01 10:00:00"),
        ({"start": "2.2", "end": "2.4"}, "no samples"),
        ({"start": "25:00"}, "not a time"),
        ({"end": "2026-13-01"}, "not a time"),
        ({"start": "soon"}, "not a time"),
        ({"start": "5 moons"}, "not a duration"),
        ({"label": "epok"}, "has 'epoch', 'eval', 'saved'"),
        ({"label": "saved"}, "use --from 7.5s"),
        ({"label": "eval", "start": "1"}, "not both"),
    ],
)
def test_mistakes(limits, cause):
    with pytest.raises(GputuiError, match=cause):
        chosen(small_run(), **limits)
