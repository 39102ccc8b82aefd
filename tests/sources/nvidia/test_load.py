"""Load is the mean of its interval, on a driver that behaves as the captured H100 did."""

import json
import math
import time
from functools import cache
from types import SimpleNamespace as Record

import numpy as np
import pynvml as nvml
import pytest

from gputui.sampling.averaging import polls_per_interval
from gputui.sources.nvidia import load
from gputui.sources.nvidia.load import KERNEL_LOAD, MeanLoad
from tests.sources.asking import discover, fails
from tests.support.shared import REPOSITORY

PERIOD_S, SEEN_S, KEPT = 0.20044, 0.1, 71


class Driver:
    """A job is busy for `duty` of each `rhythm`, from second 1000 on."""

    def __init__(self, rhythm, offset=0.0, duty=0.3, gpm=True):
        self.rhythm, self.start, self.duty, self.gpm = rhythm, 1000 + offset, duty, gpm
        self.now, self.calls, self.period = 999.0, 0, cache(self.period)

    def mean(self, start, end):
        def busy(until):
            beats, rest = divmod(max(0, until - self.start), self.rhythm)
            return beats * self.duty * self.rhythm + min(rest, self.duty * self.rhythm)

        return 100 * (busy(end) - busy(start)) / (end - start)

    def samples(self, _, kind, since):
        self.calls += 1
        share = 1 if kind == nvml.NVML_GPU_UTILIZATION_SAMPLES else 0.5
        last = math.floor(self.now / PERIOD_S)
        return 1, [self.period(number, share) for number in range(last - KEPT + 1, last + 1)]

    def period(self, number, share):
        end = number * PERIOD_S
        value = round(share * self.mean(end - PERIOD_S, end))
        return Record(timeStamp=end * 1e6, sampleValue=Record(uiVal=value))

    def glimpse(self):
        end = self.now // PERIOD_S * PERIOD_S
        seen = self.mean(end - SEEN_S, end)
        return {"gpu_util_pct": seen, "mem_util_pct": seen / 2}

    def current(self, interval):
        true = self.mean(self.now - interval, self.now)
        values = self.glimpse() | {"power_limit_w": 700}
        values["power_w"] = 120 + 5.8 * self.mean(self.now - 1, self.now)
        if self.gpm:
            values |= {KERNEL_LOAD: true, "dram_bw_pct": true / 3, "pcie_rx_mib_s": 1}
        return values


@pytest.fixture
def watch(answers, monkeypatch):
    def samples_of(driver, interval, seconds):
        clock = Record(monotonic=lambda: driver.now, time=lambda: driver.now)
        monkeypatch.setattr(load, "time", clock)
        answers(Samples=driver.samples)
        reader, samples = MeanLoad(1, driver.gpm), []
        polls = polls_per_interval(interval, frozenset({reader.rate if reader.needs_polls else 1}))
        reader.means(driver.current(1))
        for _ in range(round(seconds / interval)):
            for _ in range(polls - 1):
                driver.now += interval / polls
                reader.between_ticks(driver.glimpse())
            driver.now += interval / polls
            current = driver.current(interval)
            samples.append(current | reader.means(current))
        return [np.array([it[m] for it in samples]) for m in ("gpu_util_pct", "mem_util_pct")]

    return samples_of


def test_the_captured_current_load_covers_half_of_a_period():
    """Bursts of 14 ms came every 75 ms. In 200 ms they would be 14 to 21%."""
    folder = REPOSITORY / "tests/captures/h100"
    phases = json.loads((folder / "phases.json").read_text())
    (phase,) = (it for it in phases if it["phase"] == "cpu-starved")
    rows = map(json.loads, (folder / "trace.jsonl").read_text().splitlines())
    loads = [it["util_gpu"] for it in rows if phase["start"] + 1 < it["time"] < phase["end"]]
    assert max(loads) == pytest.approx(100 * 2 * 0.014 / SEEN_S, abs=1)


@pytest.mark.parametrize("gpm", [True, False])
@pytest.mark.parametrize("interval", [0.25, 0.5, 1, 1.5, 30])
def test_no_rhythm_hides_from_the_mean(watch, interval, gpm):
    for rhythm in (PERIOD_S, 0.5, 1, 2):
        for offset in (0, 0.11, 0.45):
            driver = Driver(rhythm, offset, gpm=gpm)
            gpu, memory = watch(driver, interval, 30 if interval == 30 else 12)
            true = driver.mean(999, driver.now)
            assert (gpu.mean(), 2 * memory.mean()) == pytest.approx((true, true), abs=2)


@pytest.mark.parametrize("gpm", [True, False])
@pytest.mark.parametrize("duty", [0.1, 0.3])
def test_every_sample_of_a_job_with_the_samplers_rhythm_is_right(watch, duty, gpm):
    for offset in np.arange(2, 3, 0.05):
        gpu, _ = watch(Driver(1, offset, duty, gpm), 1, 10)
        assert gpu[5:] == pytest.approx(100 * duty, abs=4), offset


@pytest.mark.parametrize(("gpm", "most_calls"), [(True, 0), (False, 2 * 60 / 5)])
@pytest.mark.parametrize("duty", [0, 1])
def test_a_steady_gpu_seldom_costs_a_call(watch, duty, gpm, most_calls):
    short, long = Driver(1, duty=duty, gpm=gpm), Driver(1, duty=duty, gpm=gpm)
    watch(short, 1, 5)
    assert watch(long, 1, 65)[0][5:] == pytest.approx(100 * duty, abs=0.01)
    assert long.calls - short.calls <= most_calls


def test_without_a_buffer_or_with_a_stale_one_every_period_is_polled(answers):
    stale = [Record(timeStamp=age / 6 * 1e6, sampleValue=Record(uiVal=9)) for age in range(20)]
    for samples, rate in ((fails(nvml.NVML_ERROR_NOT_SUPPORTED), 5), ((1, stale), 6)):
        answers(Samples=samples)
        (source,) = discover().sources
        assert source.read()["GPU-0"]["gpu_util_pct"] == source.read_load(1)["gpu_util_pct"] == 50
        assert source.load_rate == rate


def test_a_buffer_that_fills_after_the_start_is_used(answers):
    answers(Samples=fails(nvml.NVML_ERROR_NOT_FOUND))
    reader, driver = MeanLoad(1, has_gpm=True), Driver(1)
    assert (reader.means(driver.current(1)), reader.needs_polls) == ({}, True)
    driver.now = time.time()
    answers(Samples=driver.samples)
    assert ("gpu_util_pct" in reader.means(driver.current(1)), reader.needs_polls) == (True, False)


def test_copies_with_a_rhythm_count_though_gpm_sees_no_kernel(watch):
    class Copying(Driver):
        def current(self, interval):
            values = super().current(interval)
            copies = {"pcie_rx_mib_s": 100 * values[KERNEL_LOAD], "dram_bw_pct": 0, KERNEL_LOAD: 0}
            return values | copies

    assert watch(Copying(1, offset=3.2), 1, 10)[0][6:] == pytest.approx(30, abs=2)
