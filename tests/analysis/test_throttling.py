import numpy as np
import pytest

from gputui.analysis.findings import find_findings
from gputui.analysis.findings.hardware import throttled_at
from gputui.importers.loading import load
from gputui.model.system import Gpu, System
from gputui.model.throttle import first_slowdown, throttled_by
from gputui.reports.run.period import Period
from tests.analysis.loads import first_gpu
from tests.support.shared import INPUTS
from tests.support.timelines import make_timeline

RATED = {"sm_clock_max_mhz": 1980}


def throttled_seconds(timeline):
    return Period(timeline, [timeline.span], timeline.system.gpus).gpus[0].throttled_s


def card(limits, name="GPU", **columns):
    timeline = make_timeline({metric: np.broadcast_to(v, 31) for metric, v in columns.items()})
    timeline.add(System("trainer", (Gpu(first_gpu(timeline).key, 0, name, limits=limits),)))
    return timeline, first_gpu(timeline)


@pytest.mark.parametrize(
    ("bits", "busy", "clock", "limits", "reasons"),
    [
        (0x4, 100, 1400, RATED, ["power cap"]),
        (0x4, 100, 1965, RATED, []),
        (0x4, 0, 345, RATED, []),
        (0x24, 30, 345, RATED, []),
        (0x600, 100, 1400, RATED, []),
        (0x620, 100, 1400, RATED, ["thermal"]),
        (0x80, 30, 500, RATED, ["power brake"]),
        (0x80, 0, 345, RATED, []),
        (0x4, 100, None, RATED, ["power cap"]),
        (0x4, 0, None, {}, []),
        (0x20, 100, 1200, {}, ["thermal"]),
        (0x4, None, 1400, RATED, ["power cap"]),
        (0x5, None, 345, RATED, []),
    ],
)
def test_readings_totals_and_findings_agree(bits, busy, clock, limits, reasons):
    given = {"throttle": bits, "gpu_util_pct": busy, "sm_clock_mhz": clock}
    values = {metric: value for metric, value in given.items() if value is not None}
    timeline, gpu = card(limits, **values)
    assert throttled_by(values, gpu) == throttled_at(timeline, gpu, 5) == reasons
    assert throttled_seconds(timeline) == 30 * len(reasons)
    assert len(find_findings(timeline, gpu, timeline.span)) == len(reasons)


def test_a_free_clock_stands_in_for_the_maximum():
    clock, bits = np.repeat([[1980, 1965, 1400], [0, 4, 4]], [11, 10, 10], axis=1)
    timeline, gpu = card({}, gpu_util_pct=100, sm_clock_mhz=clock, throttle=bits)
    assert throttled_at(timeline, gpu, 15) == []
    assert throttled_seconds(timeline) == 10


def test_an_idle_gpu_loses_nothing():
    timeline = load(INPUTS / "idle-pviol.dmon").timeline
    assert throttled_seconds(timeline) == 0


def test_without_reasons_the_time_is_missing():
    timeline, _ = card(RATED, gpu_util_pct=100, sm_clock_mhz=1400)
    assert throttled_seconds(timeline) is None


def test_power_alone_does_not_show_a_lost_clock():
    timeline, gpu = card({}, gpu_util_pct=100, power_w=390, power_limit_w=400)
    assert find_findings(timeline, gpu, timeline.span) == []


def test_heat_counts_from_the_software_threshold():
    hardware = RATED | {"temp_slowdown_c": 92}
    both = hardware | {"temp_max_operating_c": 87}
    for limits, first, kinds in (
        (both, ("slows down at", 87), ["thermal"]),
        (hardware, ("hardware slowdown at", 92), []),
    ):
        timeline, gpu = card(limits, gpu_util_pct=100, sm_clock_mhz=1400, temp_c=88)
        assert first_slowdown(gpu) == first
        assert [found.kind for found in find_findings(timeline, gpu, timeline.span)] == kinds


@pytest.mark.parametrize(("name", "count"), [("NVIDIA GB10", 0), ("NVIDIA H100 PCIe", 1)])
def test_only_a_card_in_a_slot_has_a_degraded_link(name, count):
    limits = {"pcie_link_gen_max": 5, "pcie_link_width_max": 16}
    timeline, gpu = card(limits, name, gpu_util_pct=96, pcie_link_gen=1, pcie_link_width=1)
    assert len(find_findings(timeline, gpu, timeline.span)) == count
