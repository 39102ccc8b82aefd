"""`gputui.open`"""

import io
import sys

import numpy as np
import pandas
import pytest

import gputui
from tests.reports.runs import under_mig
from tests.support.logs import DMON, LOADS, QUERY
from tests.support.runs import UUID, small_run
from tests.support.timelines import exported, save, wandering_timeline


@pytest.fixture
def recording(tmp_path):
    return gputui.open(str(save(small_run(), tmp_path / "run.gpd")))


def test_columns(recording):
    assert len(recording) == 10
    assert recording.time[1] == np.datetime64("2026-01-01T10:00:01.000")
    assert recording.elapsed_s.tolist() == list(range(10))
    np.testing.assert_array_equal(recording.column("gpu_util_pct", 1)[:3], [96.3, np.nan, 100])
    assert recording.column("cpu_pct").tolist() == list(range(50, 60))
    assert np.isnan(recording.column("fan_pct", 0)).all()


def test_descriptions(recording):
    assert (recording.host, recording.gpus[0].uuid) == ("trainer.example", UUID)
    assert [(label.name, label.start_s, label.end_s) for label in recording.labels] == [
        *(("epoch", 1, 3), ("eval", 3, 5), ("epoch", 6, 9), ("saved", 7.5, 7.5))
    ]
    assert [(event.time_s, event.gpu, event.kind) for event in recording.events] == [(4, 1, "xid")]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(("load",), "no metric 'load'"), (("power_w",), r"\[0, 1\]"), (("power_w", 2), "not 2")],
)
def test_wrong_column(recording, arguments, cause):
    with pytest.raises(gputui.GputuiError, match=cause):
        recording.column(*arguments)


@pytest.mark.parametrize("timeline", [small_run(), wandering_timeline(4, gpus=0)])
def test_frame_is_the_csv(tmp_path, timeline):
    frame = gputui.open(save(timeline, tmp_path / "run.gpd")).to_pandas()
    text = io.BytesIO(exported(timeline, "csv", [timeline.span]))
    expected = pandas.read_csv(
        text, parse_dates=["time"], dtype={"gpu": "Int64", "label": "string"}
    )
    assert frame.pop("time").tolist() == expected.pop("time").tolist()
    pandas.testing.assert_frame_equal(frame, expected, check_dtype=False)


def test_the_frame_has_mig_instances_as_the_csv_does(tmp_path):
    frame = gputui.open(save(under_mig(), tmp_path / "run.gpd")).to_pandas()
    assert frame.gpu[:3].tolist() == [0, "0-mig0", "0-mig1"]
    assert frame[frame.gpu == "0-mig0"].sm_active_pct.tolist() == [95] * 30
    assert frame[frame.gpu == 0].power_w.tolist() == [360] * 30


def test_without_pandas(recording, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(gputui.GputuiError, match="pip install pandas"):
        recording.to_pandas()


@pytest.mark.parametrize(("columns", "interval"), [("fan.speed", "2s"), (["fan.speed"], 2)])
def test_hints(write, columns, interval):
    log = write("10\n90\n20\n95\n")
    recording = gputui.open(log, columns=columns, log_interval=interval, log_gpus=2)
    assert recording.elapsed_s.tolist() == [0, 2]
    assert recording.column("fan_pct", 1).tolist() == [90, 95]


@pytest.mark.parametrize(
    "hint",
    [{"date_order": "us"}, {"decimal": ","}, {"log_gpus": 0}, {"log_interval": float("nan")}],
)
def test_wrong_hint(write, hint):
    with pytest.raises(gputui.GputuiError):
        gputui.open(write(QUERY), **hint)


def test_several_files(write):
    recording = gputui.open(write(QUERY, "a"), write(DMON.replace("10:00:", "11:00:"), "b"))
    assert recording.column("gpu_util_pct", 0).tolist() == LOADS[0] * 2


def test_missing_file(tmp_path):
    with pytest.raises(gputui.GputuiError, match="no such file"):
        gputui.open(tmp_path / "absent.gpd")
