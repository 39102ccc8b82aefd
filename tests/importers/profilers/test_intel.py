import pytest

from gputui.importers.loading import load
from gputui.model.kernels import Work
from tests.importers.profilers import files
from tests.importers.profilers.files import ONEPROF, launches, summed, totals
from tests.support.shared import shared

GEMM = "gemm<int, 2>"
ALL = Work.KERNEL, Work.COPY, Work.BARRIER


def sample(name):
    return load(shared(f"samples/{name}.txt")).timeline


@pytest.mark.parametrize(
    ("name", "everything", "kernels"),
    [
        ("unitrace/ze_gemm-timeline", (24, 26_510_560), (4, 1, 11_445_440)),
        ("unitrace/cl_gemm-timeline", (16, 13_306_720), (4, 1, 11_438_400)),
        ("unitrace/graph-timeline", (75, 652_240), (18, 3, 136_160)),
        ("unitrace/mat_mul-timeline", (6, 108_644), (3, 2, 89_999)),
        ("unitrace/ze_gemm-summary", (24, 185_907_840), (4, 1, 87_518_240)),
        ("unitrace/dpc_gemm-summary", (20, 97_642_160), (4, 1, 89_769_760)),
        ("oneprof/raw-kernel-intervals", (3, 14_684_832), (3, 1, 14_684_832)),
        ("oneprof/kernel-metrics", (1, 2_683_998), (1, 1, 2_683_998)),
        ("oneprof/aggregated-kernel-metrics", (2, 85_198_500), (2, 1, 85_198_500)),
        ("oneprof/query-kernel-metrics", (2, 85_059_147), (2, 1, 85_059_147)),
    ],
)
def test_intels_own_outputs(name, everything, kernels):
    timeline = sample(name)
    assert summed(totals(timeline, *ALL))[::2] == everything
    assert (summed(totals(timeline)), timeline.warnings) == (kernels, [])


def test_barriers_copies_and_shapes_are_told_from_names():
    timeline = sample("unitrace/ze_gemm-timeline")
    assert totals(timeline, Work.BARRIER) == {"zeCommandListAppendBarrier": (8, 12_414_240)}
    copy, *_, size = launches(timeline, Work.COPY)[0]
    assert (copy.name, size) == ("zeCommandListAppendMemoryCopy(M2D)", 4194304)
    kernel = launches(timeline)[0][0]
    assert (kernel.name, kernel.grid, kernel.block) == ("GEMM", (1, 1024, 1), (1024, 1, 1))


def test_raw_metrics_become_samples_of_a_millisecond():
    timeline = sample("oneprof/raw-metrics")
    assert timeline.times.tolist() == [66.415, 66.416, 66.417]
    mean = (665083 * 96.7231 + 682666 * 100) / (665083 + 682666)
    assert timeline.values("gpu0", "gpu_util_pct").tolist() == pytest.approx([mean, 100, 100], 1e-3)


def test_samples_of_a_launch_add_up_to_what_oneprof_aggregates(read):
    (sampled,) = read(ONEPROF["sampled"]).kernels.counters
    (aggregated,) = read(ONEPROF["aggregated"]).kernels.counters
    assert sampled.values == aggregated.values
    assert (sampled.values["compute_pct"], sampled.values["dram_bytes_s"]) == (50, 2e6)
    assert (sampled.operation.name, sampled.operation.grid) == (GEMM, (2, 512, 1))


def test_all_sections_together_count_a_launch_once(read):
    timeline = read("Matrix: 1, 2, 3\n=== Profiling Results ===\n\n" + "\n".join(ONEPROF.values()))
    assert totals(timeline) == {GEMM: (1, 3_900_000)}
    assert (len(timeline.kernels.counters), timeline.warnings) == (1, [])
    assert timeline.values("gpu0", "sm_active_pct").tolist() == [0, 95, 95]


@pytest.mark.parametrize("written", [files.UNITRACE_METRICS, files.UNITRACE_SECTIONS], ids="12")
def test_unitraces_metrics(read, written):
    timeline = read(written)
    (counted,) = timeline.kernels.counters
    assert (counted.operation.name, counted.operation.gpu) == (GEMM, "gpu1")
    assert (counted.values["compute_pct"], counted.values["dram_bytes_s"]) == (80, 2e9)
    assert (totals(timeline), timeline.warnings) == ({GEMM: (1, 400)}, [])


def test_a_summary_adds_only_what_the_timeline_lacks(read):
    timeline = read(files.UNITRACE_TEXT)
    assert totals(timeline, *ALL) == {GEMM: (1, 400), "zeCommandListAppendMemoryFill(D)": (2, 100)}


def test_unitraces_json_from_a_killed_run(read):
    timeline = read(files.UNITRACE_JSON)
    ((operation, start, end, _),) = launches(timeline)
    assert (operation.name, start, end - start) == (GEMM, 1768471207000001250, 2001)
    assert launches(timeline, Work.COPY)[0][3] == 64
    assert "cut off" in timeline.warnings[0]
