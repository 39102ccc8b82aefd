from itertools import groupby

import numpy as np
import pytest

from gputui.analysis.diagnosis import Verdict, current_diagnosis, diagnose
from gputui.analysis.diagnosis.readings import MeanReadings
from gputui.analysis.diagnosis.rules import judge
from gputui.importers.loading import load
from gputui.model.system import Gpu
from gputui.model.timeline import Timeline
from tests.analysis.loads import GPM, LOADS, between, first_gpu, play, stuttering
from tests.support.shared import INPUTS
from tests.support.timelines import make_gpus, make_timeline

H100 = make_gpus(1)[0]


def verdict_of(timeline, span=None):
    return diagnose(timeline, first_gpu(timeline), span or timeline.span)


def live(timeline, start=0):
    """Each change of the live verdict, with its time."""
    gpu = first_gpu(timeline)
    rows = range(round(start / timeline.interval), len(timeline))
    runs = groupby(rows, lambda row: current_diagnosis(timeline, gpu, row).verdict)
    return [(verdict, next(run) * timeline.interval) for verdict, run in runs]


@pytest.mark.parametrize("interval", [0.1, 1, 5])
@pytest.mark.parametrize("kind", LOADS)
def test_each_load_gets_its_verdict_with_numbers_and_advice(kind, interval):
    found = verdict_of(play((kind, 60), interval=interval, noise=0.03))
    assert (found.verdict, found.estimate) == (kind, False)
    assert "%" in found.evidence
    assert found.advice.endswith(".")


@pytest.mark.parametrize(
    ("readings", "verdict"),
    [
        ({"gpu_util_pct": 100}, "busy"),
        ({"gpu_util_pct": 35}, "host-bound"),
        ({"gpu_util_pct": 0}, "idle"),
        ({"gpu_util_pct": 0, "dec_util_pct": 60}, "busy"),
        ({"gpu_util_pct": 100, "mem_util_pct": 95}, "memory-bound"),
        ({"gpu_util_pct": 100, "mem_util_pct": 20, "power_w": 300}, "busy"),
        (
            {"gpu_util_pct": 99, "mem_util_pct": 20, "power_w": 69, "power_limit_w": 70},
            "compute-bound",
        ),
        ({"gpu_util_pct": 100, "power_w": 69, "power_limit_w": 0}, "busy"),
        ({"gpu_util_pct": 100, "sm_active_pct": 1}, "underfilled"),
        ({"gpu_util_pct": 100, "sm_active_pct": 95, "dram_bw_pct": 60}, "memory-bound"),
        ({"gpu_util_pct": 100, "sm_active_pct": 95, "tensor_active_pct": 55}, "compute-bound"),
        ({"power_w": 600, "power_limit_w": 700}, "busy"),
        ({"sm_active_pct": 30, "tensor_active_pct": 25, "dram_bw_pct": 8}, "host-bound"),
        ({"sm_active_pct": 30, "tensor_active_pct": 2, "dram_bw_pct": 3}, "busy"),
        ({"sm_active_pct": 0.8}, "busy"),
        ({"sm_active_pct": 95, "tensor_active_pct": 80, "dram_bw_pct": 20}, "compute-bound"),
    ],
)
def test_few_columns_give_an_estimate_that_claims_no_more_than_they_show(readings, verdict):
    found = judge(MeanReadings(**readings), H100)
    assert (found.verdict, found.estimate) == (verdict, True)
    assert "nan" not in found.evidence
    assert found.title == f"{verdict} (estimate)"


def test_full_sms_with_no_busy_unit_are_only_busy():
    assert judge(MeanReadings(100, 95, tensor_active_pct=0, dram_bw_pct=4), H100).verdict == "busy"
    assert judge(MeanReadings(100, 95), H100).verdict == "busy"


def test_a_link_is_measured_against_its_own_speed():
    readings = MeanReadings(100, 45, tensor_active_pct=10, dram_bw_pct=10, pcie_rx_mib_s=11_000)
    older = Gpu("gpu0", 0, limits={"pcie_max_mib_s": 15_024})
    assert judge(readings, older).verdict == "transfer-bound"
    assert judge(readings, H100).verdict == "underfilled"
    guessed = judge(readings._replace(pcie_rx_mib_s=20_000), Gpu("gpu0", 0))
    assert guessed.title == "transfer-bound (estimate)"
    assert "NVLink" in judge(MeanReadings(100, 15, nvlink_rx_mib_s=150_000), H100).evidence


@pytest.mark.parametrize(
    ("capacity", "sms", "title"),
    [
        (858_000, 95, "compute-bound"),
        (None, 95, "compute-bound"),
        (286_000, 95, "transfer-bound"),
        (858_000, 15, "transfer-bound"),
        (None, 15, "transfer-bound (estimate)"),
        (None, 0, "transfer-bound (estimate)"),
    ],
)
def test_nvlink_is_measured_against_its_own_speed(capacity, sms, title):
    limits = {"pcie_max_mib_s": 60_096} | ({"nvlink_max_mib_s": capacity} if capacity else {})
    units = {"tensor_active_pct": 0.8 * sms, "dram_bw_pct": 0.3 * sms}
    readings = MeanReadings(100, sms, nvlink_rx_mib_s=172_000, **units)
    assert judge(readings, Gpu("gpu0", 0, limits=limits)).title == title


def test_a_desktop_is_idle_on_any_card_but_heavy_kernels_are_not():
    assert verdict_of(load(INPUTS / "desktop-three-percent.csv").timeline).verdict == "idle"
    assert judge(MeanReadings(3), Gpu("gpu0", 0, vendor="amd")).verdict == "idle"
    assert judge(MeanReadings(3, 1), H100).verdict == "idle"
    assert judge(MeanReadings(4, 3.8), H100).verdict == "host-bound"


def test_a_point_sample_of_utilisation_cannot_prove_that_heavy_kernels_are_small():
    assert judge(MeanReadings(92, 24, tensor_active_pct=4, dram_bw_pct=14), H100).estimate
    assert (
        judge(MeanReadings(24, 14, tensor_active_pct=13, dram_bw_pct=5), H100).verdict
        == "host-bound"
    )


def test_plain_fp32_arithmetic_is_pointed_to_the_tensor_cores():
    readings = MeanReadings(100, 96, tensor_active_pct=0, fp32_active_pct=77, dram_bw_pct=4)
    assert "bf16" in judge(readings, H100).advice


def test_nothing_measured_is_no_verdict():
    assert diagnose(Timeline(), H100, between(0, 10)) is None
    assert current_diagnosis(Timeline(), H100, 0) is None
    for columns in ({"gpu_util_pct": [np.nan] * 9}, {"temp_c": [40] * 9}, {"power_w": [90] * 9}):
        timeline = make_timeline(columns)
        assert verdict_of(timeline) is None
        assert current_diagnosis(timeline, H100, 8) is None
    assert verdict_of(play(("balanced", 10)), between(50, 60)) is None


def test_missing_samples_are_not_idle_ones():
    timeline = make_timeline({"gpu_util_pct": [100, np.nan, np.nan, 100] * 10})
    assert verdict_of(timeline).evidence == "busy 100%"
    assert current_diagnosis(timeline, H100, 39).evidence == "busy 100%"


@pytest.mark.parametrize("span", [between(12, 12), between(12.3, 12.4), between(10, 11)])
def test_an_instant_is_judged_by_the_sample_that_covers_it(span):
    assert verdict_of(play(("idle", 10), ("memory-bound", 10)), span).verdict == "memory-bound"


def test_a_mixed_range_gets_the_verdict_that_held_longest_and_not_their_mean():
    found = verdict_of(play(("idle", 50), ("compute-bound", 30), ("memory-bound", 20)))
    assert found.verdict is Verdict.COMPUTE_BOUND
    assert found.evidence.endswith("(in 30% of the range)")
    assert verdict_of(play(("idle", 500), ("compute-bound", 10))).verdict == "idle"


def test_a_gpu_that_is_idle_most_of_the_time_is_not_called_well_used():
    found = verdict_of(play(*[("compute-bound", 100), ("idle", 300)] * 3))
    assert found.advice.startswith("It is idle for 75% of the range")


def test_a_verdict_that_holds_for_little_of_the_work_gives_no_remedy():
    found = verdict_of(play(("compute-bound", 30), ("memory-bound", 25), ("underfilled", 25)))
    assert (found.verdict, found.advice[:17]) == ("compute-bound", "The load is mixed")


def test_pauses_are_the_limit_only_when_they_take_much_of_the_time():
    assert verdict_of(play(*[("balanced", 20), ("idle", 20)] * 4)).verdict == "host-bound"
    assert verdict_of(play(*[("balanced", 100), ("idle", 8)] * 4)).verdict == "balanced"


@pytest.mark.parametrize("interval", [0.1, 0.5, 1, 2])
def test_the_live_verdict_goes_straight_to_each_new_load(interval):
    changes = live(play(*((kind, 20.3) for kind in LOADS), interval=interval, noise=0.02))
    assert [verdict for verdict, _ in changes] == list(LOADS)
    assert all(0 <= time - 20.3 * n <= 4 + interval for n, (_, time) in enumerate(changes))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("pattern", [(1, 3), (3, 3), (2, 6), (20, 1)])
def test_the_live_verdict_does_not_flicker_with_a_stuttering_job(pattern, seed):
    changes = live(play(*stuttering(*pattern, seed=seed), noise=0.02, seed=seed), start=25)
    assert [verdict for verdict, _ in changes] == ["balanced" if pattern[0] == 20 else "host-bound"]


def test_a_load_on_a_threshold_changes_its_live_verdict_seldom():
    timeline = play(((80, 72, 30, 1, 35, 45, 500, 30), 400), noise=0.02)
    times = [time for _, time in live(timeline, start=30)]
    assert len(times) > 2
    assert min(np.diff(times[1:])) >= 8


@pytest.mark.parametrize("interval", [0.2, 1])
@pytest.mark.parametrize("without", [(), GPM])
def test_the_live_verdict_uses_no_later_sample(interval, without):
    parts = ("launch-bound", 20), ("compute-bound", 7)
    short, long = (
        play(*parts, *more, interval=interval, noise=0.05, without=without)
        for more in ([], [("idle", 20)])
    )
    for row in range(len(short)):
        assert current_diagnosis(short, H100, row) == current_diagnosis(long, H100, row)


def test_the_live_verdict_forgets_what_came_before_a_gap():
    timeline = make_timeline({"gpu_util_pct": [100] * 20 + [0]}, times=[*range(20), 500])
    assert current_diagnosis(timeline, H100, 20).verdict == "idle"
