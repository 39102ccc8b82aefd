"""A long series on the screen, and the history behind the live monitor."""

import time

from gputui.history.places import Place
from gputui.importers.hints import NO_HINTS
from gputui.importers.loading import load
from gputui.model.timeline import Span
from gputui.tui.documents.file import File
from gputui.units import format_clock
from tests.history.building import INTERVAL_S, write_series
from tests.support.timelines import START
from tests.tui.driving import ScriptedFeed, running


def times_in_view(user):
    timeline = user.state.timeline
    return timeline.times[timeline.rows(user.state.visible)].tolist()


def within(times, span):
    return [it for it in times if span.start - 0.0005 <= it <= span.end + 0.0005]


async def test_summaries_give_way_to_samples_and_are_never_saved(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("gputui.tui.documents.file.WHOLE_SAMPLES", 100)
    monkeypatch.setattr("gputui.tui.documents.paging.CLOSE_SAMPLES", 100)
    monkeypatch.setattr("gputui.tui.documents.paging.AHEAD_SAMPLES", 10)
    times = write_series(base := tmp_path / "run.gpd", parts=16, is_calm=True)
    async with running(File.open([base], NO_HINTS, read_only=False), (160, 40)) as user:
        await user.press("0")
        await user.see(lambda: "summary" in user.text and len(user.state.timeline) > 150)
        assert user.state.visible == (times[0], times[-1])
        assert len(user.state.timeline) < len(times) / 2
        await user.press("S")
        await user.see("640 samples")
        await user.type("all.gpd\r")
        await user.see("Saved")
        assert load(tmp_path / "all.gpd").timeline.times.tolist() == times
        user.state.fit(span := Span(times[200], times[260]))
        user.session.redraw()
        await user.see(lambda: times_in_view(user) == within(times, span))
        assert "summary" not in user.text


def live_feed(tmp_path, start):
    write_series(tmp_path / "live.gpd", parts=1, start=start, is_calm=True)
    return ScriptedFeed(load(tmp_path / "live.gpd").timeline, 2)


async def test_the_monitor_opens_with_the_past_and_goes_back_into_it(tmp_path):
    start = round(time.time()) - 8 * 40 * INTERVAL_S
    times = write_series(Place.own().base, parts=8, start=start, is_calm=True)
    feed, now = live_feed(tmp_path, times[-1] + INTERVAL_S), times[-1] + 2 * INTERVAL_S
    async with running(feed, (160, 40)) as user:
        await user.see("LIVE")
        assert user.state.timeline.times[-12:-2].tolist() == times[-10:]
        assert user.state.timeline.span.start > times[100]
        await user.press(":")
        await user.type(f"{format_clock(times[50])}\r")
        await user.see("HISTORY")
        assert (user.state.viewport.cursor, user.state.timeline.span) == (times[50], (start, now))
        await user.see(lambda: not user.state.document.pager.lacks_summaries)
        assert times[50] in times_in_view(user)
        await user.press("space")
        feed.send_rows(1)
        await user.see(lambda: "LIVE" in user.text and user.state.visible.end == now + INTERVAL_S)
        await user.press("0")
        feed.send_rows(1)
        await user.see(lambda: user.state.visible == (start, now + 2 * INTERVAL_S))
        assert "LIVE" in user.text
        await user.press("home")
        assert ("HISTORY" in user.text, user.state.viewport.cursor) == (True, start)


async def test_without_a_history_the_monitor_stays_within_its_own_samples(tmp_path):
    async with running(live_feed(tmp_path, START)) as user:
        await user.see("LIVE")
        await user.press("home")
        assert ("PAUSED" in user.text, user.state.viewport.cursor) == (True, START)
