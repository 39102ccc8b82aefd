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
from gputui.sources.nvidia.load import MeanLoad
from tests.sources.asking import discover, fails
from tests.support.shared import REPOSITORY

PERIOD_S, SEEN_S, KEPT = 0.20044, 0.1, 71
KERNEL_LOAD = "kernel_load_pct"


class Driver:
    """A job is busy for `duty` of each `rhythm`, from second 1000 on."""

    dram = 0.5 / 1.28

    def __init__(self, rhythm, offset=0.0, duty=0.3, gpm=True):
        self.rhythm, self.start, self.duty, self.gpm = rhythm, 1000 + offset, duty, gpm
        self.now, self.calls, self.period = 999.0, 0, cache(self.period)
        self.asked_gpm = 0

    def mean(self, start, end):
        def busy(until):
            beats, rest = divmod(max(0, until - self.start), self.rhythm)
            return beats * self.duty * self.rhythm + min(rest, self.duty * self.rhythm)

        return 100 * (busy(end) - busy(start)) / (end - start)

    def samples(self, _, kind, since):
        self.calls += 1
        share = 1 if kind == nvml.NVML_GPU_UTILIZATION_SAMPLES else 0.5
        last = math.floor(self.now / PERIOD_S)
        kept = (self.period(number, share) for number in range(last - KEPT + 1, last + 1))
        # Stamps move by microseconds from call to call.
        moved = (Record(**vars(it) | {"timeStamp": it.timeStamp + self.calls}) for it in kept)
        return 1, [it for it in moved if it.timeStamp > since]

    def period(self, number, share):
        end = number * PERIOD_S
        value = round(share * self.mean(end - PERIOD_S, end))
        return Record(timeStamp=round(end * 1e6), sampleValue=Record(uiVal=value))

    def glimpse(self):
        end = self.now // PERIOD_S * PERIOD_S
        seen = self.mean(end - SEEN_S, end)
        return {"gpu_util_pct": seen, "mem_util_pct": seen / 2}

    def current(self, interval):
        true = self.mean(self.now - interval, self.now)
        values = self.glimpse() | {"power_limit_w": 700}
        values["power_w"] = 120 + 5.8 * self.mean(self.now - 1, self.now)
        if self.gpm:
            values |= {KERNEL_LOAD: true, "dram_bw_pct": true * self.dram, "pcie_rx_mib_s": 1}
        return values

    def sm(self, values):
        return 0.8 * values[KERNEL_LOAD]

    def readings(self, interval):
        """As a device has them, for which GPM's load takes another call."""
        values = self.current(interval)
        if self.gpm:
            values["sm_active_pct"] = self.sm(values)
            self.kernels = values.pop(KERNEL_LOAD)
        return values

    def kernel_load(self):
        self.asked_gpm += 1
        return self.kernels


@pytest.fixture
def watch(answers, monkeypatch):
    def samples_of(driver, interval, seconds):
        clock = Record(monotonic=lambda: driver.now, time=lambda: driver.now)
        monkeypatch.setattr(load, "time", clock)
        answers(Samples=driver.samples)
        reader, samples = MeanLoad(1, driver.kernel_load if driver.gpm else None), []
        polls = polls_per_interval(interval, frozenset({reader.rate if reader.needs_polls else 1}))
        reader.means(driver.readings(1))
        for _ in range(round(seconds / interval)):
            for _ in range(polls - 1):
                driver.now += interval / polls
                reader.between_ticks(driver.glimpse())
            driver.now += interval / polls
            current = driver.readings(interval)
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
    for rhythm in (PERIOD_S, 0.5, 1, 2, 3):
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
    assert long.asked_gpm - short.asked_gpm <= 6


def test_without_a_buffer_or_with_a_stale_one_every_period_is_polled(answers):
    stale = [Record(timeStamp=age / 6 * 1e6, sampleValue=Record(uiVal=9)) for age in range(20)]
    for samples, rate in ((fails(nvml.NVML_ERROR_NOT_SUPPORTED), 5), ((1, stale), 6)):
        answers(Samples=samples)
        (source,) = discover().sources
        assert source.read()["GPU-0"]["gpu_util_pct"] == source.read_load(1)["gpu_util_pct"] == 50
        assert source.load_rate == rate


def test_a_buffer_that_fills_after_the_start_is_used(answers):
    answers(Samples=fails(nvml.NVML_ERROR_NOT_FOUND))
    driver = Driver(1)
    reader = MeanLoad(1, driver.kernel_load)
    assert (reader.means(driver.readings(1)), reader.needs_polls) == ({}, True)
    driver.now = time.time()
    answers(Samples=driver.samples)
    assert ("gpu_util_pct" in reader.means(driver.readings(1)), reader.needs_polls) == (True, False)


def test_copies_with_a_rhythm_count_though_gpm_sees_no_kernel(watch):
    class Copying(Driver):
        def current(self, interval):
            values = super().current(interval)
            copies = {"pcie_rx_mib_s": 100 * values[KERNEL_LOAD], "dram_bw_pct": 0, KERNEL_LOAD: 0}
            return values | copies

    assert watch(Copying(1, offset=3.2), 1, 10)[0][6:] == pytest.approx(30, abs=2)


@pytest.mark.parametrize("rhythm", [0.075, 0.5, 1])
def test_once_the_buffer_has_borne_gpm_out_a_rhythm_seldom_costs_a_call(watch, rhythm):
    short, long = Driver(rhythm), Driver(rhythm)
    watch(short, 1, 8)
    gpu, memory = watch(long, 1, 60)
    assert [*gpu[4:], *2 * memory[4:]] == pytest.approx([30] * 112, abs=3)
    assert long.calls - short.calls <= 2


@pytest.mark.parametrize("factor", [0, 0.5, 3])
def test_a_gpm_that_is_broken_from_the_start_is_not_believed(watch, factor):
    class Broken(Driver):
        def current(self, interval):
            values = super().current(interval)
            return values | {it: factor * values[it] for it in (KERNEL_LOAD, "dram_bw_pct")}

    for offset in (-5.5, -5.1, -5):
        gpu, memory = watch(Broken(1, offset), 1, 10)
        assert [*gpu, *2 * memory] == pytest.approx([30] * 20, abs=4), offset


def test_a_card_whose_memory_controller_follows_another_rule_is_read_from_the_buffer(watch):
    driver = Driver(1)
    driver.dram /= 1.5
    assert watch(driver, 1, 20)[1][4:] == pytest.approx(15, abs=2)


@pytest.mark.parametrize("traces", [{"pcie_rx_mib_s": 8000}, {"dram_bw_pct": 3}])
def test_copies_that_join_a_trusted_job_count(watch, traces):
    """They take 0.2 s of each second, where no glimpse sees them. Some show only in DRAM."""

    class Joined(Driver):
        copies = Driver(1, offset=10.4, duty=0.2)

        def mean(self, start, end):
            return super().mean(start, end) + self.copies.mean(start, end)

        def current(self, interval):
            values, copied = super().current(interval), self.copies.mean(self.now - 1, self.now)
            values |= {KERNEL_LOAD: 30, "dram_bw_pct": 30 * self.dram}
            return values | {m: values[m] + it * copied / 20 for m, it in traces.items()}

    gpu, _ = watch(Joined(1, offset=-5), 1, 20)
    assert [*gpu[:11], *gpu[12:]] == pytest.approx([30] * 11 + [50] * 8, abs=3)


def test_a_saturated_memory_is_not_overestimated(watch):
    """Bursts at 90% of the bandwidth keep the controller busy throughout, and no more."""

    class Saturating(Driver):
        dram = 0.9

        def period(self, number, _):
            return super().period(number, 1)

        def glimpse(self):
            return dict.fromkeys(super().glimpse(), super().glimpse()["gpu_util_pct"])

    assert watch(Saturating(1, duty=0.6), 1, 20)[1][4:] == pytest.approx(60, abs=4)


def test_a_replay_of_an_h100_is_right_with_few_calls(answers, monkeypatch):
    """Rhythms, copies and training, against the whole of the buffer.

    A period's stamp is its middle there: each edge of GPM's load comes 0.1 s earlier in the buffer.
    """
    lines = (REPOSITORY / "tests/captures/h100/buffers.jsonl").read_text().splitlines()
    rows, asked, errors, now = [json.loads(line) for line in lines], [], [], 0
    kinds, asked_gpm = {"gpu_util_pct": 1, "mem_util_pct": 2}, []
    periods = {kind: np.array([it for row in rows for it in row[m]]) for m, kind in kinds.items()}

    def samples(_, kind, since):
        asked.append(kind)
        so_far = (it for row in rows if row["time"] <= now for it in row[[*kinds][kind - 1]])
        known = (it for it in so_far if since < 1000 * it[0])
        return 1, [Record(timeStamp=1000 * at, sampleValue=Record(uiVal=it)) for at, it in known]

    monkeypatch.setattr(load, "time", Record(monotonic=lambda: now, time=lambda: now))
    answers(Samples=samples)
    reader = MeanLoad(1, lambda: asked_gpm.append(now) or current[KERNEL_LOAD])
    for row in rows[:-1]:
        now, current, calls = row["time"], row["current"], len(asked)
        found = current | reader.means(current)
        for metric, kind in kinds.items():
            middles, loads = periods[kind].T
            overlaps = np.clip(0.6 - abs(middles / 1000 - (now - 0.5)), 0, 0.2)
            errors.append(found[metric] - np.average(loads, weights=overlaps))
            # At an edge, the buffer's own mean is that of a slightly earlier second.
            assert abs(errors[-1]) <= 3 or kind in asked[calls:], now
    assert [np.mean(errors[0::2]), np.mean(errors[1::2])] == pytest.approx([0, 0], abs=0.5)
    assert len(asked) < len(rows) / 3
    assert len(asked_gpm) < len(rows) * 3 / 4


def test_a_driver_without_a_buffer_is_seldom_asked_again(answers):
    asked = []
    answers(Samples=lambda *_: asked.append(1) or fails(nvml.NVML_ERROR_NOT_SUPPORTED)())
    for current, most in (({}, 1), ({"gpu_util_pct": 50}, 12)):
        asked.clear()
        reader = MeanLoad(1, Driver(1).kernel_load)
        assert not any(reader.means(current) for _ in range(300))
        assert len(asked) <= most


@pytest.mark.parametrize(("interval", "rhythm", "offset"), [(0.5, 1, 0.45), (2, 4, 0.8)])
def test_a_burst_across_each_tick_is_not_lost(watch, interval, rhythm, offset):
    gpu, memory = watch(Driver(rhythm, offset, duty=0.1), interval, 40)
    assert (gpu.mean(), 2 * memory.mean()) == pytest.approx((10, 10), abs=1)


@pytest.mark.parametrize("offset", [0, 0.3, 0.45, 0.8])
def test_nothing_is_lost_or_doubled_between_gpm_and_the_buffer(watch, offset):
    """After a steady start, each burst is of another kind than the last, and so is looked up."""

    class Changing(Driver):
        def mean(self, start, end):
            return 50 if end <= 1006 else super().mean(start, end)

        def period(self, number, share):
            found = super().period(number, share)
            found.timeStamp -= round(PERIOD_S / 2 * 1e6)
            return found

        def current(self, interval):
            values = super().current(interval)
            values["dram_bw_pct"] *= 1 - 0.3 * (self.now > 1008) * (
                (self.now - self.start) // 3 % 2
            )
            return values

    assert watch(Changing(3, offset, duty=0.6), 1, 45)[0][9:].mean() == pytest.approx(60, abs=1)


def test_the_first_sample_reuses_the_means_of_the_opening(answers, monkeypatch):
    driver = Driver(1, offset=-9)
    monkeypatch.setattr(load, "time", Record(monotonic=lambda: driver.now, time=lambda: driver.now))
    answers(Samples=driver.samples)
    reader = MeanLoad(1, driver.kernel_load)
    first = reader.means(driver.glimpse())
    driver.now += 0.25
    assert reader.means(driver.readings(0.25)) == first
    assert (first["gpu_util_pct"], driver.calls) == (pytest.approx(30, abs=1), 2)


def test_counters_that_stick_later_are_not_believed(watch):
    """No glimpse ever sees this job."""

    class Sticking(Driver):
        def current(self, interval):
            stuck = {KERNEL_LOAD: 0, "dram_bw_pct": 0} if self.now > 1008 else {}
            return super().current(interval) | stuck

    gpu, memory = watch(Sticking(1, offset=-4.9), 1, 20)
    assert [*gpu[10:], *2 * memory] == pytest.approx([30] * 30, abs=4)


@pytest.mark.parametrize(("duty", "offset"), [(1, 10), (0.2, 10.3)])
def test_a_hollow_load_that_joins_a_steady_job_counts(watch, duty, offset):
    """It hardly moves SM activity. The short one also falls between the glimpses."""

    class Joined(Driver):
        spin = Driver(1, offset, duty)

        def mean(self, start, end):
            return 30 + 0.7 * self.spin.mean(start, end)

        def sm(self, values):
            return 28 + (values[KERNEL_LOAD] - 30) / 132

        def current(self, interval):
            return super().current(interval) | {"dram_bw_pct": 30 * self.dram}

    gpu, _ = watch(Joined(1), 1, 30)
    assert gpu[:11] == pytest.approx(30, abs=2)
    assert gpu[11:] == pytest.approx(30 + 70 * duty, abs=2)
