"""Recordings for the reports to be about."""

from dataclasses import replace

import numpy as np

from gputui.model.annotations import Event, Label
from gputui.model.system import Gpu
from tests.analysis.loads import RECORDINGS
from tests.support.shared import CAPTURES
from tests.support.timelines import START, make_timeline, save

NINE_LOADS = CAPTURES / "h100/nine-loads.gpd"
BEFORE, AFTER = RECORDINGS / "before.gpd", RECORDINGS / "after.gpd"


def labelled(timeline, *labels):
    for name, start, end in labels:
        timeline.add(Label(name, START + start, START + end))
    return timeline


def training():
    """100 s on two GPUs. The first loads for 20 s and then trains; the second is never used."""

    def lanes(loading, working, unused):
        return [[loading] * 21 + [working] * 80, [unused] * 101]

    timeline = make_timeline(
        {
            "gpu_util_pct": lanes(0, 100, 0),
            "sm_active_pct": lanes(0, 96.3, 0),
            "tensor_active_pct": lanes(0, 80, 0),
            "dram_bw_pct": lanes(0, 20, 0),
            "mem_used_mib": lanes(1024, 51_200, 0),
            "mem_total_mib": lanes(81_920, 81_920, 81_920),
            "power_w": lanes(90, 630, 72),
            "throttle": lanes(1, 4, 1),
            "sm_clock_mhz": lanes(345, 1485, 345),
            "cpu_pct": [50] * 3 + [25] * 98,
            "ram_used_mib": np.full(101, 10_240),
        },
        gpus=2,
    )
    timeline.add(replace(timeline.system, details={"CPU threads": "16"}, cpu_threads=16))
    timeline.add(Event(START + 70, "xid", "XID 31: page fault", "GPU-1"))
    return labelled(
        timeline, ("load", 0, 20), ("epoch", 20, 50), ("epoch", 60, 100), ("saved", 55, 55)
    )


def under_mig():
    """The card has power and no load; each of its two instances has load and no power."""
    nothing = [np.nan] * 30
    timeline = make_timeline(
        {
            "sm_active_pct": [nothing, [95] * 30, [0] * 30],
            "tensor_active_pct": [nothing, [85] * 30, [0] * 30],
            "power_w": [[360] * 30, nothing, nothing],
        },
        gpus=3,
    )
    gpus = (Gpu(f"GPU-{n}", 0, "H100", instance) for n, instance in enumerate((None, 0, 1)))
    timeline.add(replace(timeline.system, gpus=tuple(gpus)))
    return timeline


def saved(timeline, folder, name="run.gpd"):
    return save(timeline, folder / name)
