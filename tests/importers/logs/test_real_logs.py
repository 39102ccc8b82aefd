"""Logs that nvidia-smi really wrote, against a plain reading of them."""

import csv

import pytest

import gputui
from tests.support.shared import CAPTURES, shared


def test_query_capture():
    path = CAPTURES / "h100/query-gpu.csv"
    rows = list(csv.DictReader(path.read_text().splitlines(), skipinitialspace=True))
    recording = gputui.open(path)
    assert recording.column("power_w").tolist() == [float(r["power.draw [W]"][:-2]) for r in rows]
    assert str(recording.time[0]) == "2026-12-25T10:16:38.839"
    assert recording.gpus[0].bus_id == "00000000:00:06.0"
    assert recording.warnings == []


def test_dmon_capture_agrees_with_the_query_of_the_same_run():
    dmon, query = (gputui.open(CAPTURES / f"h100/{n}") for n in ("dmon.txt", "query-gpu.csv"))
    assert (len(dmon), dmon.warnings) == (104, [])
    for metric in ("gpu_util_pct", "power_w", "temp_c", "mem_used_mib", "sm_clock_mhz"):
        assert dmon.column(metric).mean() == pytest.approx(query.column(metric).mean(), rel=0.05)


def test_no_header():
    path = shared("samples/nvidia-smi/04-query-noheader-units.csv")
    with pytest.raises(gputui.GputuiError, match="no header") as caught:
        gputui.open(path)
    recording = gputui.open(path, columns=str(caught.value).rpartition("--columns ")[2])
    assert (len(recording), len(recording.gpus), recording.warnings) == (1923, 1, [])
    assert "memory.used,memory.free" in str(caught.value)
    assert recording.column("power_w")[[0, -1]].tolist() == [11.64, 11.28]


def test_no_units_and_no_last_line_end():
    recording = gputui.open(shared("samples/nvidia-smi/05-query-nounits-na.csv"))
    assert recording.column("power_w").tolist() == [9.31]
    assert recording.warnings == []


def test_gpus_known_by_bus_id_with_their_rows_written_twice():
    recording = gputui.open(shared("samples/nvidia-smi/06-query-nounits-8gpu.csv"))
    powers = [recording.column("power_w", gpu.index).tolist() for gpu in recording.gpus]
    assert powers == [[70.89], [71.71], [70.78], [72.17]]
    assert recording.warnings[0].startswith("4 rows with the same time and GPU")


def test_dmon_rows_before_the_header():
    recording = gputui.open(shared("samples/nvidia-smi/09-dmon-rows-before-header.log"))
    assert len(recording) == 43
    assert recording.column("power_w")[:3].tolist() == [36, 104, 165]
