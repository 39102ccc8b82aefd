"""Ticks over sources that hang, fail and recover when the test says so."""

import asyncio
import threading
import time
from functools import cached_property
from types import SimpleNamespace

import pytest

from gputui.control.protocol import Options
from gputui.model.annotations import Event
from gputui.model.samples import Sample
from gputui.model.system import Gpu, State
from gputui.sampling import poller as poller_module
from gputui.sampling import sampler as sampler_module
from gputui.sampling.clock import Clock
from gputui.sampling.opening import Opening
from gputui.sampling.poller import Poller
from gputui.sampling.sampler import Sampler
from gputui.sources.protocol import Discovery, SlowReading, Unavailable
from tests.sampling.waiting import TIMEOUT_S


class Source:
    load_rate = 0

    def __init__(self, index):
        self.gpus = (Gpu(f"GPU-{index}", index),)
        self.error = self.slow_error = None
        self.answering, self.answering_slowly = threading.Event(), threading.Event()
        self.answering.set()
        self.answering_slowly.set()

    def read(self):
        self.answering.wait()
        if self.error:
            raise self.error
        return {self.gpus[0].key: {"power_w": 300}}

    def read_slow(self):
        self.answering_slowly.wait()
        if self.slow_error:
            raise self.slow_error
        return SlowReading({self.gpus[0].key: {"fan_pct": 40}}, ())


class Bench:
    def __init__(self):
        self.sources, self.records, self.step = [Source(0), Source(1)], [], 0
        self.driver_starts = threading.Event()
        self.driver_starts.set()

    @cached_property
    def sampler(self):
        clock = Clock(lambda: time.time() + self.step)
        return Sampler(Opening(self._discover, Options()), clock, self.records.append)

    def _discover(self, _report):
        self.driver_starts.wait()
        return Discovery(self.sources)

    async def tick(self):
        await asyncio.sleep(0.005)
        await self.sampler.tick(1.0)
        return self.records[-1].layout.readings(self.records[-1].values)

    async def tick_until(self, condition):
        deadline = time.monotonic() + TIMEOUT_S
        while not condition(readings := await self.tick()):
            assert time.monotonic() < deadline
        return readings

    def events(self):
        return [(e.kind, e.gpu) for e in self.records if isinstance(e, Event)]


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.setattr(sampler_module, "SLOW_EVERY_S", 0)
    bench = Bench()
    yield bench
    bench.driver_starts.set()
    for source in bench.sources:
        source.answering.set()
        source.answering_slowly.set()


async def test_a_lost_gpu_gives_gaps_and_returns(bench):
    await bench.sampler.start()
    for _ in range(2):
        bench.sources[0].error = Unavailable(State.LOST)
        await bench.tick_until(lambda r: r["GPU-0"] == {"state": 1} and "power_w" in r["GPU-1"])
        bench.sources[0].error = None
        await bench.tick_until(lambda r: r["GPU-0"] == {"state": 0, "power_w": 300, "fan_pct": 40})
    assert bench.events() == [("lost", "GPU-0"), ("ok", "GPU-0")] * 2


async def test_a_hung_gpu_holds_up_no_other_and_takes_no_more_threads(bench):
    await bench.sampler.start()
    threads = threading.active_count()
    bench.sources[0].answering.clear()
    await bench.tick_until(lambda r: r["GPU-0"] == {"state": 2} and "power_w" in r["GPU-1"])
    assert threading.active_count() < threads + 8
    bench.sources[0].answering.set()
    await bench.tick_until(lambda r: "power_w" in r["GPU-0"])
    assert bench.events() == [("stalled", "GPU-0"), ("ok", "GPU-0")]


async def test_a_slow_field_holds_up_no_quick_one(bench):
    bench.sources[0].answering_slowly.clear()
    await bench.sampler.start()
    readings = await bench.tick_until(lambda r: "power_w" in r["GPU-0"] and "fan_pct" in r["GPU-1"])
    assert "fan_pct" not in readings["GPU-0"]


async def test_an_unforeseen_error_is_one_event_and_ends_nothing(bench):
    bench.sources[0].error = ZeroDivisionError("odd answer")
    bench.sources[1].slow_error = KeyError("odd answer")
    await bench.sampler.start()
    for _ in range(3):
        await bench.tick_until(lambda r: "power_w" in r["GPU-1"] and len(bench.events()) >= 3)
    assert sorted(bench.events()) == [("error", "GPU-0"), ("error", "GPU-1"), ("lost", "GPU-0")]


async def test_the_host_is_sampled_while_the_driver_does_not_start(bench, monkeypatch):
    monkeypatch.setattr(sampler_module, "START_TIMEOUT_S", 0.05)
    bench.driver_starts.clear()
    await bench.sampler.start()
    assert list(await bench.tick()) == ["host"]
    assert "does not answer" in bench.sampler.system.gpu_problem
    bench.driver_starts.set()
    await bench.tick_until(lambda r: "GPU-1" in r and bench.sampler.system.gpu_problem is None)


async def test_clock_steps_are_events_and_samples_stay_in_order(bench):
    await bench.sampler.start()
    for bench.step in (0, 3600, 3600, 0, 0):
        await bench.tick()
    times = [record.time for record in bench.records if isinstance(record, Sample)]
    assert times == sorted(set(times))
    assert times[1] - times[0] > 3600
    assert [record.text for record in bench.records if isinstance(record, Event)] == [
        "the machine slept, or its clock was set forward, by 1h",
        "the clock was set back by 1h; times go on by the old clock",
    ]


def test_an_answer_that_missed_its_tick_counts_once_unless_it_is_old(monkeypatch):
    monkeypatch.setattr(poller_module, "time", SimpleNamespace(monotonic=lambda: 10.0))
    poller = Poller(Source(0))
    poller.poll()
    assert poller.collect(10.1, 0) == {"GPU-0": {"state": 0, "power_w": 300}}
    assert poller.collect(10.2, 0) == {"GPU-0": {"state": 0}}
    poller.poll()
    assert poller.collect(30.0, 0) == {"GPU-0": {"state": 0}}
