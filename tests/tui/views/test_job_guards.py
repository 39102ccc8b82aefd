"""The list of jobs takes no keys and sends no signal by accident, and says only what is known."""

import re
import signal

import pytest
from textual import events

from gputui.analysis.diagnosis import Verdict
from gputui.exporters.anonymise import anonymised
from gputui.model.processes import Page, Process, Snapshot, Usage
from gputui.model.recording import Recording
from gputui.reports.status import Status
from gputui.reports.status_table import status_table
from gputui.sources.secrets import program_name
from tests.support.jobs import busy_timeline
from tests.support.timelines import START, make_timeline
from tests.tui.driving import make_screen, running, screen_text
from tests.tui.views.test_jobs import apart, live, order, sleepers, use, with_lists

__all__ = ["sleepers"]


async def test_the_wheel_scrolls_and_only_a_click_on_a_row_takes_the_keys():
    async with running(live(with_lists([use(f"j{n}.py", n) for n in range(40)]))) as user:
        before, row, whole = order(user), user.target("job").rect, user.target("job_list").rect
        await user.mouse(events.MouseScrollDown, row.x + 9, row.y)
        assert order(user)[0] == before[3]
        await user.mouse(events.MouseScrollUp, row.x + 9, row.y)
        await user.mouse(events.MouseScrollDown, row.x + 9, row.y, shift=True)
        await user.click(whole.right - 2, whole.bottom - 1)
        assert (order(user), user.state.opened) == (before, None)
        await user.click(row.x + 9, row.y)
        assert user.state.opened == "jobs"


@pytest.mark.parametrize(("key", "number"), [("t", signal.SIGTERM), ("i", signal.SIGINT)])
async def test_no_signal_goes_without_a_yes(sleepers, key, number):
    async with running(apart(sleepers[0].listed)) as user:
        await user.type(f"Pk{key}")
        assert f"Send {number.name} to process" in user.text
        await user.type(f"{key}k\r")
        assert ("Send SIG" in user.text, sleepers[0].poll()) == (False, None)
        await user.type("kty")
        assert sleepers[0].wait(30) == -signal.SIGTERM


async def test_an_anonymised_job_does_not_say_where_it_ran():
    async with running(anonymised(Recording.of(busy_timeline(1, 20), "a")).timeline) as user:
        await user.press("P", "c")
        assert ("Runs in" in user.text, "no Slurm job" in user.text) == (True, False)


def test_a_holder_whose_user_is_unknown_is_named_by_its_job():
    timeline = make_timeline({"gpu_util_pct": [0] * 2, "mem_used_mib": [9000] * 2})
    timeline.add(Page(START, lambda: [Snapshot(START, (Usage(Process(42), "GPU-0", 9000, 0),))]))
    assert "1s by job 42" in "\n".join(status_table(Status(timeline), None))


def test_a_notebook_has_one_name():
    assert program_name("python -m ipykernel_launcher -f k.json") == "ipykernel"


@pytest.mark.parametrize("width", [60, 80, 100, 120])
def test_a_phase_has_its_whole_name_or_a_marked_start(width):
    loads = [load for n in range(1, 9) for load in (99, 0) for _ in range(25 + 9 * n)]
    timeline = make_timeline({"gpu_util_pct": loads, "sm_active_pct": [it / 9 for it in loads]})
    names = set(re.findall(r"━([a-z-]+…?)", screen_text(make_screen(timeline), width)))
    whole = [it.value for it in Verdict]
    assert names
    assert {it for it in names if it[-1] != "…"} <= {
        "mixed",
        *whole,
        *(it.partition("-")[0] for it in whole),
    }
