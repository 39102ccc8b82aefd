"""Metrics that a file holds and the built-in catalogue lacks."""

import json

import numpy as np
import pytest

from gputui.analysis.statistics import statistics
from gputui.model.annotations import Label
from gputui.model.blocks import DenseBlock
from gputui.model.catalogue import Metric
from gputui.model.samples import Group, Layout, Points
from gputui.model.system import HOST, System
from gputui.model.timeline import Timeline
from tests.reports.runs import saved
from tests.support.timelines import START, make_gpus

UNIT = "<b>mV\x1b[2J"


@pytest.fixture
def run(tmp_path):
    """Eleven samples, and a loss with a spike between two of them."""
    groups = (
        Group("gpu_util_pct", 0, ("GPU-0",)),
        Group("core_voltage", 0, ("GPU-0",), UNIT),
        Group("event", 0, (HOST,), "jobs"),
    )
    values = np.array([[90] * 11, [800] * 10 + [900], [4] * 11], np.float32)
    timeline = Timeline(System("trainer", make_gpus(1)))
    timeline.add(DenseBlock(Layout(groups), 1.0, START + np.arange(11.0), values))
    loss = Metric.stored("train/loss", "", on_host=True)
    timeline.add(Points(loss, HOST, START + np.array([1.2, 1.4, 1.6]), [0.5, 123_456_789, 0.25]))
    timeline.add(Label("before", START + 0.5, START + 1.3))
    return saved(timeline, tmp_path)


def test_they_are_in_the_json_with_all_their_digits(gputui, run):
    report = json.loads(gputui("report", run, "--json").out)
    voltage = report["gpus"][0]["metrics"]["core_voltage"]
    assert (voltage["mean"], voltage["max"]) == (810, 900)
    loss = report["host"]["metrics"]["train/loss"]
    assert (loss["count"], loss["min"], loss["max"]) == (3, 0.25, 123_456_789)


def test_a_range_has_only_its_own_points(gputui, run):
    report = json.loads(gputui("report", run, "--json", "--label", "before").out)
    assert report["host"]["metrics"]["train/loss"]["max"] == 0.5


def test_they_have_rows_and_their_units_stay_text(gputui, run):
    text, page = gputui("report", run).out, gputui("report", run, "-o", "-").out
    row = next(line for line in text.splitlines() if line.startswith("core_voltage"))
    assert row.split()[1:] == ["GPU", "0", "810", "800", "900", "900", "<b>mV?[2J"]
    assert ">&lt;b&gt;mV?[2J</td>" in page


@pytest.mark.parametrize(
    ("condition", "status", "said"),
    [
        ("max(core_voltage) > 850", 3, "GPU 0 has 900"),
        ("max(core_voltage) > 900", 0, ""),
        ("mean(event) >= 4 jobs", 3, "the host has 4"),
        ("mean(event) >= 4 W", 2, "bare or in jobs"),
        ("max(train/loss) > 123456788", 3, "the host has 123456789"),
        ("min(train/loss) < 1e-3", 0, ""),
        ("max(core_volts) > 1", 2, "try 'core_voltage'"),
    ],
)
def test_they_work_in_a_gate(gputui, run, condition, status, said):
    outcome = gputui("report", run, "--fail-if", condition)
    assert outcome.status == status
    assert said in outcome.err


def test_percentiles_of_many_large_values_keep_64_bits():
    values = 3e9 + 200 + np.arange(5000.0)
    assert statistics(values, np.ones(5000)).p50 == values[2499]
