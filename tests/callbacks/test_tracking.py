"""What a trainer's logger is told, however seldom it asks. No framework is needed."""

import sys
import threading
from types import SimpleNamespace

import pytest

from gputui.callbacks import tracking
from gputui.control.protocol import Options
from gputui.gpd.framing import Scanner
from gputui.live.feed import Feed
from gputui.model.timeline import Span
from gputui.sampling.client import Update
from tests.support.timelines import exported, make_timeline

STEP_S = 60


def readings_after(monkeypatch, watts):
    """Each sample comes alone, on another thread, as from a sampler."""
    timeline = make_timeline({"power_w": watts, "gpu_util_pct": [90] * len(watts)}, interval=STEP_S)
    first, *later = (
        Update(frames=list(Scanner().feed(exported(timeline, "gpd", [Span(time, time)]))))
        for time in timeline.times.tolist()
    )
    feed = Feed(Options(), SimpleNamespace(options=Options(), close=lambda: None))
    feed.deliver(first)
    monkeypatch.setattr(tracking, "Feed", lambda _: feed)
    cuda = SimpleNamespace(is_initialized=lambda: False)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    (tracker := tracking.Tracker()).start(labels=False, measures=True)
    (sampler := threading.Thread(target=lambda: [*map(feed.deliver, later)])).start()
    sampler.join(20)
    found = tracker.readings()
    tracker.stop()
    return found


def test_readings_cover_all_the_time_since_the_last(monkeypatch):
    found = readings_after(monkeypatch, [100] * 51 + [500] * 50)
    assert found["gpu/power_w"] == pytest.approx(300)
    assert found["gpu/energy_wh"] == pytest.approx(500)


def test_of_many_hours_the_means_are_of_the_last_and_the_energy_of_all(monkeypatch):
    found = readings_after(monkeypatch, [100] * 121 + [500] * 180)
    assert found["gpu/power_w"] == pytest.approx(500)
    assert found["gpu/energy_wh"] == pytest.approx(2 * 100 + 3 * 500)
