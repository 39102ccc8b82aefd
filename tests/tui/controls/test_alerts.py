"""The live monitor rings and shows a notice."""

import pytest

from gputui.folders import settings_file
from gputui.model.annotations import Event
from gputui.model.exits import Exit
from gputui.tui.documents.live import Live
from tests.support.drm import write
from tests.support.jobs import FIRST_PID, busy_timeline
from tests.support.timelines import START
from tests.tui.driving import ScriptedFeed, running


@pytest.mark.parametrize("bell", ["true", "false"])
async def test_a_job_that_fails_is_announced(monkeypatch, bell):
    write(settings_file(), f"[alerts]\nbell = {bell}")
    timeline, rung = busy_timeline(1, 60), []
    failure = Exit(FIRST_PID, START - 840, "finetune.py", status=3)
    timeline.add(Event.of_exit(START + 50, failure))
    feed = ScriptedFeed(timeline, 40)
    async with running(Live(feed, 3600)) as user:
        monkeypatch.setattr(user.session, "bell", lambda: rung.append(1))
        for rows in 0, 14, 6:
            feed.send_rows(rows)
            user.session.controls.recorder.receive()
            user.session.alerts.look()
        await user.see("10:00:50 finetune.py failed with status 3")
        assert rung == [1] * (bell == "true")
