"""A driver that answers nonsense, from the sampler to what people read."""

import json
import subprocess

import numpy as np
import pytest

from gputui.importers.loading import load
from tests.support.shared import GPUTUI, with_gpus


def run(*words):
    done = subprocess.run(words, capture_output=True, text=True, timeout=60, check=True)
    return " ".join(done.stdout.split())


def test_a_power_spike_costs_no_energy(tmp_path):
    path, driver = tmp_path / "run.gpd", with_gpus(hold="bf16-matmul", fault="power-spike")
    run(*driver, GPUTUI, "record", "-d", "6s", "-i", "500ms", "-o", path)
    timeline = load(path).timeline
    power = timeline.values(timeline.system.gpus[0].key, "power_w")
    assert np.isnan(power).any()
    assert np.nanmax(power) == pytest.approx(698, abs=2)
    assert [event.kind for event in timeline.events] == ["implausible"]
    report = run(GPUTUI, "report", path)
    assert " Wh" in report
    assert "kWh" not in report
    for text in (report, run(GPUTUI, "info", path)):
        assert "Power read 4,294,967 W" in text


FAULTS = {"gpm-zero": "activity counters are stuck", "gpm-over": "activity counters are wrong"}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(
    ("hold", "verdict"), [("bf16-matmul", "compute-bound"), ("cpu-starved", "")]
)
def test_status_does_without_wrong_counters(fault, hold, verdict):
    text = run(*with_gpus(hold=hold, fault=fault), GPUTUI, "status")
    assert f"{verdict} (estimate)" in text
    assert text.count(FAULTS[fault]) == 1


@pytest.mark.parametrize("fault", FAULTS)
def test_wrong_counters_leave_no_reading_and_are_told_once(tmp_path, fault):
    path, driver = tmp_path / "run.gpd", with_gpus(hold="cpu-starved", fault=fault)
    words = *driver, GPUTUI, "record", "-i", "500ms", "-o", path, "--", "sleep", "4"
    told = subprocess.run(words, capture_output=True, text=True, timeout=60, check=True).stderr
    assert told.count(FAULTS[fault]) == 1
    timeline = load(path).timeline
    assert np.isnan(timeline.values(timeline.system.gpus[0].key, "sm_active_pct")).all()
    gate = GPUTUI, "report", path, "--fail-if", "mean(sm_active_pct) < 40"
    assert subprocess.run(gate, capture_output=True, timeout=60, check=False).returncode == 1


def test_an_xid_that_was_pending_belongs_to_its_gpu(tmp_path):
    path, late = tmp_path / "run.gpd", ("sh", "-c", 'sleep 5; exec "$@"', "sh")
    run(*with_gpus(gpus=2, fault="xid-fatal"), *late, GPUTUI, "record", "-d", "1s", "-o", path)
    faults = json.loads(run(GPUTUI, "report", path, "--json"))["faults"]
    assert [fault["gpu"] for fault in faults] == [1]


def test_a_copy_really_uses_no_sm():
    text = run(*with_gpus(hold="host-to-device"), GPUTUI, "status")
    assert "transfer-bound" in text
    assert "SMs 0%" in text
    assert "stuck" not in text
