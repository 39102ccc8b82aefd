"""What a job has logged, wherever the screen shows a metric."""

import re

import numpy as np
import pytest

from gputui.model.timeline import Span
from tests.support.logged import add_logged, training_timeline
from tests.support.timelines import START
from tests.tui.driving import running


async def test_the_inspector_reads_and_measures_it():
    async with running(training_timeline(), (140, 40)) as user:
        await user.press(":", "3", "0", "enter", "v")
        assert re.search(r"│ tokens/s +2,000 ", user.text)
        assert re.search(r"│ loss +0\.025 ", user.text)
        user.state.select(Span(START + 20, START + 40))
        await user.press("h")
        assert re.search(r"│ tokens/s +2,000 +2,000 +2,000 ", user.text)
        assert "mean 2,000 p95 2,000 max 2,000" in user.text


@pytest.mark.parametrize(
    ("value", "mean", "axis"),
    [(-30, "-30", "-50┤"), (3e-4, "0.0003", "0.0003┤"), (4e15, "4e+15", "4e+15┤")],
)
async def test_a_chart_fits_a_value_of_any_size_however_seldom_it_comes(value, mean, axis):
    timeline = add_logged(training_timeline(), np.arange(10, 61, 25), reward=value, tiny=1e-320)
    async with running(timeline, (140, 70)) as user:
        await user.press("Z")
        chart = user.text.partition("reward")[2].partition("steps/s")[0]
        assert f"mean {mean} " in chart
        assert re.search(rf" {re.escape(axis)} +█{{60,}} ", chart)
