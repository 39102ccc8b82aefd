"""A job that is busy for 30% of each period, sampled once a second."""

from dataclasses import replace

import numpy as np
import pytest

from gputui.analysis.diagnosis import current_diagnosis, diagnose
from gputui.analysis.diagnosis.readings import MeanReadings
from gputui.analysis.diagnosis.rules import judge
from gputui.analysis.findings import find_findings
from gputui.analysis.phases import find_phases
from gputui.model.system import Gpu
from tests.analysis.loads import GPM, LOADS, METRICS, first_gpu, recording
from tests.support.timelines import make_timeline

POINT_SAMPLED = frozenset({"gpu_util_pct", "mem_util_pct"})
OFFSETS = [0, 0.15, 0.25, 0.4, 0.5, 0.7, 0.75, 0.9]


def beating(kind, period, offset, *, averaged, without=(), idle_s=0, seconds=60):
    moments = np.arange(100 * (seconds + idle_s + 1)) / 100 + 0.005
    busy = ((moments + offset) % period < 0.3 * period) & (moments > idle_s)
    fine = np.where(busy[:, None], LOADS[kind], LOADS["idle"]).T.reshape(len(METRICS), -1, 100)
    columns = {
        metric: (lane[:, -20:] if metric in POINT_SAMPLED and not averaged else lane).mean(axis=1)
        for metric, lane in zip(METRICS, fine, strict=True)
        if metric not in without
    }
    timeline = make_timeline(columns | {"power_limit_w": 700, "mem_used_mib": 30_000})
    if averaged:
        gpus = (replace(first_gpu(timeline), averaged=POINT_SAMPLED),)
        timeline.system = replace(timeline.system, gpus=gpus)
    return timeline, first_gpu(timeline)


@pytest.mark.parametrize("without", [(), GPM])
@pytest.mark.parametrize("period", [0.5, 1, 2, 2.02])
@pytest.mark.parametrize(
    ("kind", "verdict"),
    [
        ("compute-bound", "host-bound"),
        ("memory-bound", "host-bound"),
        ("underfilled", "launch-bound"),
    ],
)
def test_true_means_give_one_verdict_at_any_offset(kind, verdict, period, without):
    for offset in OFFSETS:
        timeline, gpu = beating(kind, period, offset, averaged=True, without=without)
        [phase] = find_phases(timeline, gpu, timeline.span)
        assert (phase.diagnosis.verdict, phase.diagnosis.estimate) == (verdict, bool(without))
        live = {current_diagnosis(timeline, gpu, row).verdict for row in range(2, len(timeline))}
        assert live == {verdict}, offset


@pytest.mark.parametrize("name", ["1s", "2s-split", "2s-whole", "2s-no-gpm"])
def test_a_real_job_has_one_verdict_from_its_first_sample_on(name):
    timeline = recording(f"period-{name}")
    gpu, rows = first_gpu(timeline), range(len(timeline))
    [phase] = find_phases(timeline, gpu, timeline.span)
    live = {current_diagnosis(timeline, gpu, row).verdict for row in rows}
    assert live == {phase.diagnosis.verdict} == {"host-bound"}


@pytest.mark.parametrize("offset", OFFSETS)
def test_after_idleness_the_verdict_changes_once(offset):
    timeline, gpu = beating("compute-bound", 2, offset, averaged=True, idle_s=20)
    phases = find_phases(timeline, gpu, timeline.span)
    assert [phase.diagnosis.verdict for phase in phases] == ["idle", "host-bound"]
    live = [current_diagnosis(timeline, gpu, row).verdict for row in range(len(timeline))]
    began = live.index("host-bound")
    assert began <= 28
    assert (set(live[:began]), set(live[began:])) == ({"idle"}, {"host-bound"})


@pytest.mark.parametrize("period", [0.5, 1, 2])
@pytest.mark.parametrize("kind", ["compute-bound", "memory-bound", "balanced"])
def test_point_samples_are_checked_against_true_means(kind, period):
    for offset in OFFSETS:
        timeline, gpu = beating(kind, period, offset, averaged=False)
        title = diagnose(timeline, gpu, timeline.span).title
        assert title in ("host-bound", "host-bound (estimate)", "launch-bound (estimate)"), offset
        timeline, gpu = beating(kind, period, offset, averaged=False, without=GPM)
        assert diagnose(timeline, gpu, timeline.span).verdict in ("host-bound", "busy"), offset


def test_a_gpu_that_draws_working_power_holds_no_memory_idle():
    timeline, gpu = beating("compute-bound", 1, 0.7, averaged=False, without=GPM, seconds=90)
    assert not timeline.values(gpu.key, "gpu_util_pct").any()
    assert find_findings(timeline, gpu, timeline.span) == []


@pytest.mark.parametrize(
    ("power", "limit"), [(30, 70), (33, 72), (115, 350), (140, 700), (250, 1000), (140, np.nan)]
)
def test_cards_that_rest_at_much_of_their_limit_are_idle(power, limit):
    assert judge(MeanReadings(0, power_w=power, power_limit_w=limit), Gpu("g", 0)).verdict == "idle"


@pytest.mark.parametrize(("busy", "sms"), [(100, 29), (100, 60)])
def test_only_true_means_settle_that_dense_kernels_leave_sms_out(busy, sms):
    readings = MeanReadings(busy, sms, tensor_active_pct=0.9 * sms, dram_bw_pct=5, pcie_rx_mib_s=1)
    sampled, averaged = (judge(readings, Gpu("g", 0, averaged=it)) for it in ((), POINT_SAMPLED))
    assert sampled.verdict is averaged.verdict
    assert (sampled.estimate, averaged.estimate) == (True, False)
