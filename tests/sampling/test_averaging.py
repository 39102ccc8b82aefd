"""Load and power are means of their whole interval, whatever the job's rhythm."""

import json
import subprocess
import threading
import time
from fractions import Fraction

import numpy as np
import pytest

import gputui
from gputui.sampling.averaging import LoadAverager, TimeWeightedMeans, polls_per_interval
from tests.sampling.waiting import TIMEOUT_S
from tests.support.shared import GPUTUI, with_gpus


def driver_load(moment, rate, period, offset):
    """The mean of the driver's last period, of a job that is busy for 30% of its own."""
    end = moment * rate // 1 / rate
    instants = float(end) - (np.arange(600) + 0.5) / 600 / rate
    return 100 * np.mean((instants + offset) % period < 0.3 * period)


@pytest.mark.parametrize("interval", ["0.1", "0.25", "0.5", "1", "1.5", "30"])
@pytest.mark.parametrize("rate", [1, 5, 6])
def test_every_period_of_the_driver_weighs_the_same(interval, rate):
    polls = polls_per_interval(float(interval), frozenset({rate}))
    step = Fraction(interval) / polls
    for period, offset in ((0.5, 0.07), (1, 0), (1, 0.25), (2, 0.5)):
        samples, now = [], Fraction(1, 100)
        while now < 6:
            means = TimeWeightedMeans(float(now))
            for poll in range(polls):
                now += step
                reading = {"gpu_util_pct": driver_load(now, rate, period, offset)}
                if poll < polls - 1:
                    means.add(float(now), reading, 1)
            samples.append(means.finish(float(now), reading, 1)["gpu_util_pct"])
        assert np.mean(samples) == pytest.approx(30, abs=1)


def test_an_impossible_reading_is_not_diluted_into_a_possible_one():
    means = TimeWeightedMeans(0)
    for poll in range(1, 150):
        means.add(poll / 5, {"power_w": 60_000 if poll == 9 else 100}, 1)
    assert means.finish(30, {"power_w": 100, "temp_c": 40}, 1) == {"power_w": 60_000, "temp_c": 40}


def test_a_gpu_that_hangs_between_ticks_does_not_stop_the_polls_of_others():
    class Source:
        load_rate = 10

        def __init__(self, answering):
            self.answering, self.polls = answering, 0

        def read_load(self, interval):
            self.polls += 1
            self.answering.wait()
            return {}

    hung, healthy = Source(threading.Event()), Source(threading.Event())
    healthy.answering.set()
    averager, deadline = LoadAverager([hung, healthy]), time.monotonic() + TIMEOUT_S
    averager.begin_interval(time.monotonic(), 60)
    while healthy.polls < 3 and time.monotonic() < deadline:
        averager.keep_polling()
        time.sleep(0.05)
    averager.close()
    assert (hung.polls, healthy.polls >= 3) == (1, True)
    hung.answering.set()


@pytest.mark.parametrize("options", [["--gpm"], ["--no-gpm"], ["-i", "2s"]])
def test_a_job_with_the_samplers_rhythm_has_its_true_load(tmp_path, options):
    command = [GPUTUI, "record", "-d", "4s", "-o", tmp_path / "run.gpd", *options]
    subprocess.run([*with_gpus(fault="beat"), *command], check=True)
    recording = gputui.open(tmp_path / "run.gpd")
    # A glimpse would be 0 or 100, and the mean of all glimpses 20.
    assert np.median(recording.column("gpu_util_pct")) == pytest.approx(30, abs=3)
    assert recording.column("gpu_util_pct")[0] == pytest.approx(30, abs=1)
    assert 0 < np.median(recording.column("mem_util_pct")) < 20


def test_status_gives_the_mean_of_a_second():
    printed = subprocess.check_output([*with_gpus(fault="beat"), GPUTUI, "status", "--json"])
    assert json.loads(printed)["gpus"][0]["metrics"]["gpu_util_pct"] == pytest.approx(30, abs=8)
