"""Events' marks on a time axis."""

import re

import pytest

from gputui.model.annotations import Event
from gputui.model.exits import Exit
from tests.support.timelines import START, make_timeline
from tests.tui.driving import make_screen, screen_text


@pytest.mark.parametrize("second", range(30, 40))
def test_a_mark_on_the_host_s_axis_leaves_no_part_of_a_time(second):
    timeline = make_timeline({"gpu_util_pct": [50] * 66, "cpu_pct": [20] * 66})
    timeline.add(Event.of_exit(START + second, Exit(1, status=0)))
    lines = screen_text(make_screen(timeline), 160, 44).splitlines()
    (axis,) = (it for it in lines if "×exit" in it and "┴" in it)
    assert re.fullmatch(r"(┴\d\d:\d\d:\d\d|×exit|─)+╯", axis[axis.index("┴") :])
