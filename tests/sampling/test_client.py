"""The sampler process, as a monitor drives it."""

import queue
import sys
import threading

import psutil
import pytest

import gputui
from gputui.control import client as control
from gputui.control.protocol import Options, Plan
from gputui.gpd.decoder import Decoder
from gputui.sampling.client import SamplerProcess
from tests.sampling.waiting import TIMEOUT_S, until


class Monitor:
    def __init__(self):
        self.updates, self.decoder, self.progress, self.last = queue.Queue(), Decoder(), [], None
        self.timeline = self.decoder.timeline
        self.reading = threading.Event()
        self.reading.set()
        self.sampler = SamplerProcess(Options(0.1, role="monitor"), self._deliver)

    def _deliver(self, update):
        self.reading.wait()
        self.updates.put(update)

    def follow(self, condition):
        while not condition():
            self.last = self.updates.get(timeout=TIMEOUT_S)
            self.progress += self.last.progress
            self.decoder.feed(self.last.frames)
            self.decoder.settle()

    def follow_to_the_end(self):
        self.follow(lambda: self.last and self.last.ended)
        return self.last.error


@pytest.fixture
def monitors():
    started = []
    yield lambda: started.append(Monitor()) or started[-1]
    for monitor in started:
        monitor.reading.set()
        monitor.sampler.close()


@pytest.fixture
def launch_after(monkeypatch, tmp_path):
    """Runs code first in each sampler process that starts from now on."""

    def prepare(code):
        (tmp_path / "sitecustomize.py").write_text(code)
        monkeypatch.setattr(sys, "path", [sys.path[0], str(tmp_path), *sys.path[1:]])

    return prepare


def process_of(monitor):
    monitor.follow(lambda: len(monitor.timeline))
    running = [it for it in psutil.Process().children() if it.status() != "zombie"]
    return max(running, key=psutil.Process.create_time)


def test_a_monitor_records_twice_and_samples_on(monitors, tmp_path):
    monitor = monitors()
    for name in ("one.gpd", "two.gpd"):
        monitor.progress.clear()
        monitor.sampler.record(Plan(str(tmp_path / name), 0.1, duration=0.3))
        monitor.follow(lambda: monitor.progress and monitor.progress[-1].stopped)
        recording = gputui.open(tmp_path / name)
        assert (len(recording), recording.warnings) == (monitor.progress[-1].samples, [])
    monitor.follow(lambda: monitor.timeline.span.end > monitor.progress[-1].end)
    monitor.sampler.close()
    assert monitor.follow_to_the_end() is None
    assert control.running() == []


def test_a_recording_ends_whole_while_the_monitor_reads_nothing(monitors, tmp_path):
    monitor = monitors()
    monitor.reading.clear()
    monitor.sampler.record(Plan(str(path := tmp_path / "run.gpd"), 0.1))
    until(lambda: [one for one in control.running() if one.path])
    for _ in range(15_000):  # More than a pipe holds.
        with gputui.label("step"):
            pass
    with gputui.label("last"):
        until(lambda: "last" in {label.name for label in gputui.open(path).labels})
    assert control.stop_recording(monitor.sampler.id).samples
    assert (len(gputui.open(path).labels), gputui.open(path).warnings) == (15_001, [])


def test_after_a_crash_time_goes_on_even_if_the_clock_was_set_back(monitors, launch_after):
    monitor = monitors()
    process = process_of(monitor)
    launch_after("import time; real = time.time; time.time = lambda: real() - 3600")
    process.kill()
    monitor.follow(lambda: monitor.timeline.events)
    (event,) = monitor.timeline.events
    assert (event.kind, event.time > monitor.timeline.span.end) == ("restart", True)
    monitor.follow(lambda: monitor.timeline.span.end > event.time)


def test_a_sampler_that_keeps_crashing_is_given_up_with_its_last_words(monitors, launch_after):
    launch_after("import os; os.write(2, b'broken install'); os._exit(1)")
    assert monitors().follow_to_the_end() == "the sampler failed: broken install"


def test_closing_does_not_wait_for_a_process_that_the_driver_keeps_alive(monitors, launch_after):
    launch_after("import os, time; os._exit = lambda _: time.sleep(600)")
    monitor = monitors()
    stuck = process_of(monitor)
    try:
        monitor.sampler.ask_to_close()
        assert monitor.follow_to_the_end() is None
        assert stuck.is_running()
    finally:
        stuck.kill()
        stuck.wait()
