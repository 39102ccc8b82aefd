"""Files in which the profiler, or whoever saved them, got something wrong."""

import json

import numpy as np
import pytest

from gputui.model.kernels import Work
from tests.importers.profilers.files import ONEPROF, event, launches, summed, totals, trace
from tests.support.shared import INPUTS


def given(name):
    return (INPUTS / name).read_text()


def kernel(name, start, duration, **args):
    return event("kernel", name, start, duration, **{"device": 0, "stream": 7, **args})


def test_a_launch_that_outlasts_later_ones_of_its_stream_is_left_out(read):
    timeline = read(given("torch-duration-overruns-stream.json"))
    assert totals(timeline) == {"big_gemm": (5, 4_000_000), "small_add": (4, 200_000)}
    (warning,) = timeline.warnings
    assert warning.startswith("1 event left out")
    assert "small_add" in warning


@pytest.mark.parametrize(
    "wrong",
    [
        [kernel("no start", 0, 9_000_150, correlation=2)],
        [
            kernel("a", 9_000_100, 50_000, correlation=2),
            kernel("b", 9_000_110, 90_000, correlation=3),
        ],
        [kernel("in a graph", 8_999_990, 50_000, correlation=1)],
    ],
)
def test_overruns_of_any_kind_stretch_neither_totals_nor_labels(read, wrong):
    right = [kernel("k", 9_000_000, 50, correlation=1), kernel("k", 9_000_200, 50, correlation=9)]
    calls = [event("cuda_runtime", "launch", 8_999_000 + n, 1, correlation=n) for n in (1, 2, 3, 9)]
    timeline = read(trace(*right, *wrong, *calls, event("user_annotation", "step", 8_999_000, 20)))
    assert totals(timeline) == {"k": (2, 100_000)}
    (label,) = timeline.labels.values()
    assert (label.start, label.end) == pytest.approx((8.999, 9.00025))


@pytest.mark.parametrize(
    "events",
    [
        pytest.param([kernel("a", 0, 9000), kernel("b", 10, 5, stream=8)], id="streams"),
        pytest.param([kernel("a", 0, 9000), kernel("b", 10, 5, device=1)], id="devices"),
        pytest.param([kernel("a", 0, 9000), kernel("b", 8990, 5)], id="dependent launch"),
        pytest.param(
            [kernel(n, at, d, correlation=4) for n, at, d in (("a", 0, 9000), ("b", 10, 5))],
            id="graph",
        ),
        pytest.param([kernel("a", n, 90_000 - 9000 * n) for n in range(8)], id="shared queue"),
    ],
)
def test_launches_that_may_overlap_are_kept(read, events):
    timeline = read(trace(*events))
    assert (len(launches(timeline)), timeline.warnings) == (len(events), [])


def test_a_windows_path_does_not_cut_a_trace_off(read):
    timeline = read(given("torch-windows-trace-name.json"))
    assert (summed(totals(timeline)), timeline.warnings) == ((10, 2, 4_250_000), [])


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2), (1, 2, 0)])
def test_what_follows_a_windows_path_is_read(read, order):
    parts = (
        f'"traceEvents": {json.dumps([kernel("k", 5, 1)])}',
        r'"traceName": "C:\users\a, b\x.json"',
        '"baseTimeNanoseconds": 1767225600000000000',
    )
    timeline = read("{" + ",".join(parts[place] for place in order) + "}")
    assert (launches(timeline)[0][1], timeline.warnings) == (1767225600000005000, [])


def test_range_profiling_gives_counters_and_no_invented_durations(read):
    timeline = read(given("torch-counter-ranges.json"))
    found = [
        (it.operation.name, it.duration_ns, *it.values.values()) for it in timeline.kernels.counters
    ]
    assert found == [("scale_rows", None, 4000)] * 2 + [("sum_cols", None, 700)]
    assert timeline.system.gpus[0].name == "Test GPU"
    assert "CUPTI's range profiling" in timeline.warnings[0]


def test_the_first_rocprofs_copies_are_read(read):
    timeline = read(given("rocprof-v1-copies.json"))
    assert totals(timeline) == {"scale(float*, int)": (1, 1_000_000)}
    copies = {"CopyDeviceToHost": (1, 6_000_000), "CopyHostToDevice": (1, 4_000_000)}
    assert (totals(timeline, Work.COPY), len(timeline.system.gpus)) == (copies, 1)


def test_a_copy_in_a_gpus_own_row_is_no_kernel(read):
    timeline = read(given("rocprof-v1-copies.json").replace('"pid": "1"', '"pid": "6"'))
    assert (len(launches(timeline)), len(launches(timeline, Work.COPY))) == (1, 2)


@pytest.mark.parametrize(
    "name", ["Kernel_ID_1", "Kernel_ID.1", "SGPR_x", "End_Timestamp_12", "Unnamed: 0"]
)
def test_ids_that_a_merge_repeated_are_no_counters(read, name):
    timeline = read(given("rocprof-compute-merged-ids.csv").replace("Kernel_ID_1", name))
    (counters,) = timeline.kernels.counters
    assert counters.values == {
        "SQ_WAVES": 64,
        "SQ_WAVE_CYCLES": 9000,
        "registers": 16,
        "shared_bytes": 0,
    }


@pytest.mark.parametrize("column", ["Metric Name", "Metric Unit", "Metric Value"])
def test_a_missing_column_of_ncus_details_is_named(refusal, column):
    assert f"{column!r} is gone" in refusal(
        given("ncu-no-metric-name.csv").replace(column, "Metric Name")
    )


def test_an_impossible_sample_is_missing_with_the_reason(read):
    timeline = read(ONEPROF["raw"].replace("100,80,15", "100,280,9"))
    values = timeline.values(timeline.system.gpus[0].key, "sm_active_pct")
    assert np.array_equal(values, [0, np.nan, np.nan], equal_nan=True)
    assert "read 289%" in timeline.warnings[0]
