"""The list of past jobs."""

from tests.support.lab import shared_day
from tests.support.timelines import START
from tests.tui.driving import running


async def test_the_newest_is_first_and_choosing_one_goes_to_it():
    async with running(shared_day(), (80, 24)) as user:
        await user.press("U")
        await user.see("3 jobs from 2026-01-01 10:00")
        lines = [line.split() for line in user.text.splitlines()]
        first = next(line for line in lines if "Jan" in line and "user" in "".join(line))
        assert {"user3", "finetune.py", "failed"} <= {*first}
        await user.type("nothing")
        await user.see("0 of 3 jobs")
        await user.press("enter", "ctrl+u")
        await user.type("fail")
        await user.see("1 of 3 jobs")
        await user.press("enter")
        await user.see("finetune.py (3) failed with status 1")
        start, end = (round((it - START) / 3600) for it in user.state.viewport.span)
        assert (start, end, user.state.gpu.index) == (9, 20, 0)
