"""Files of format version 1 open for ever. Never write v1.gpd anew: add a file beside it."""

import hashlib
import math
from pathlib import Path

import pytest

import gputui
from gputui.gpd.reader import FileRecording
from gputui.model.annotations import Event, Label
from gputui.model.processes import Process, Usage, Workload
from gputui.model.system import Gpu
from tests.reports.runs import NINE_LOADS

GOLDEN = Path(__file__).with_name("v1.gpd")
START = 1767261600.0
H100 = "NVIDIA H100 80GB HBM3"


@pytest.fixture(scope="module")
def timeline():
    return FileRecording([GOLDEN]).timeline


def column(timeline, device, metric, rows=slice(11)):
    values = timeline.values(device, metric)[rows].tolist()
    return [None if math.isnan(value) else round(value, 3) for value in values]


def test_the_file_is_unchanged():
    digest = "ccf73e4ada69a4a18a0e07c4a6cf3a0ccf271e2cbefb5e8dc804a777091947b0"
    assert hashlib.sha256(GOLDEN.read_bytes()).hexdigest() == digest


def test_system(timeline):
    assert timeline.system.host_name == "trainer"
    assert timeline.system.details == {"OS": "Debian GNU/Linux 12", "Recorder": "gputui 0.1.0"}
    assert timeline.system.gpus == (
        Gpu(
            "GPU-aaaa",
            0,
            H100,
            uuid="GPU-aaaa",
            bus_id="00000000:10:00.0",
            limits={"sm_clock_max_mhz": 1980},
            details={"Driver": "580.178.04"},
            driver="580.178.04",
            missing={"fan_pct": "not supported by this GPU"},
        ),
        Gpu("GPU-bbbb", 1, H100, uuid="GPU-bbbb"),
        Gpu("MIG-cccc", 1, "MIG 3g.40gb", instance=0, uuid="MIG-cccc"),
    )


def test_times_and_gaps(timeline):
    seconds = (timeline.times - START).round(3).tolist()
    assert seconds[:13] == [0, 1, 2.003, 3, 4, 5, 60, 61, 62, 63, 63.25, 100, 100.25]
    assert (len(seconds), seconds[-1], timeline.interval) == (267, 163.75, 0.25)
    assert timeline.row_covering(START + 30) is None


@pytest.mark.parametrize(
    ("device", "metric", "expected"),
    [
        ("GPU-aaaa", "gpu_util_pct", [0, 12.5, 100, None, 99.9, 0.8, 0, 50, 50, 50, 1]),
        ("GPU-bbbb", "gpu_util_pct", [0, 1, 2, 3, None, None, None, None, None, 9, 2]),
        ("GPU-bbbb", "state", [0, 0, 0, 0, 1, 1, 2, 3, 4, 0, 0]),
        ("GPU-aaaa", "mem_used_mib", [0, 512, *[81559] * 8, 100]),
        ("MIG-cccc", "mem_used_mib", [*[None] * 10, 7]),
        ("GPU-aaaa", "power_w", [70.5, 70.5, *[698.2] * 8, 300]),
        ("GPU-aaaa", "throttle", [0, 0, 4, 0, 0, 0, 0, 0, 0, 0, 0]),
        ("GPU-aaaa", "fan_pct", [None] * 11),
        ("host", "net_rx_mib_s", [*[0.001, 1250.125] * 5, None]),
    ],
)
def test_values(timeline, device, metric, expected):
    assert column(timeline, device, metric) == expected
    assert timeline.warnings == []


def test_a_block_of_several_chunks(timeline):
    rows = slice(-3, None)
    assert column(timeline, "GPU-aaaa", "mem_used_mib", rows) == [64009, 64516, 65025]
    assert column(timeline, "MIG-cccc", "mem_used_mib", rows) == [2, 1, 0]
    assert column(timeline, "host", "net_rx_mib_s", rows) == [31.625, 31.75, 31.875]


def test_processes(timeline):
    job = Process(
        4242, "1000", "python train.py --token ***", START - 60, Workload("slurm", "77"), own=True
    )
    assert timeline.processes.at(START + 2) == ()
    assert timeline.processes.at(START + 2.003) == (
        Usage(job, "GPU-aaaa", 40960, 98),
        Usage(Process(9, warning="zombie: it has ended"), "GPU-bbbb", None, None),
    )
    assert timeline.processes.at(START + 60) == ()


def test_labels_after_an_edit_and_a_removal(timeline):
    assert timeline.labels == {
        "a": Label("warm-up, renamed", START + 0.5, START + 3, "a"),
        "c": Label("époque 1 🚀", START + 3, START + 5, "c"),
        "d": Label("checkpoint", START + 63.25, START + 63.25, "d"),
        "e": Label("still running", START + 62, None, "e"),
    }


def test_events(timeline):
    assert timeline.events == [
        Event(START + 4, "xid", "XID 31", "GPU-bbbb", 31),
        Event(START + 4.5, "xid", "XID 31", "GPU-bbbb", 31),
        Event(START + 60, "clock", "the machine slept"),
    ]


def test_a_real_recording_opens_whole():
    run = gputui.open(NINE_LOADS)
    assert run.column("tensor_active_pct")[1:].max() > 90
    assert "H100" in run.gpus[0].name
    assert run.warnings == []
