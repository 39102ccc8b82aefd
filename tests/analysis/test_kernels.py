"""The figures, against plain loops over the same launches."""

import random
import statistics
from itertools import pairwise

import numpy as np
import pytest

from gputui.analysis.kernels import totals as kernel_totals
from gputui.analysis.kernels.range import KernelRange, history
from gputui.analysis.kernels.totals import short_name
from gputui.model.annotations import Event
from gputui.model.kernels import Work
from gputui.model.kernels import log as kernel_log
from gputui.model.timeline import Span
from tests.gpd.building import decode
from tests.support import traces
from tests.support.timelines import START, exported, make_timeline
from tests.support.traces import ALLOCATE, GEMM, MS, RELU, US, S, launches, only_kernels


def whole(timeline):
    return KernelRange(timeline, [timeline.span])


def random_case(seed):
    """On a clock that starts at zero, where seconds hold every nanosecond."""
    dice, rows = random.Random(seed), traces.random_rows(seed, 400)
    edges = sorted(dice.sample(range(500, 7500, 20), 2 * dice.choice([1, 1, 2, 9])))
    windows = [(a * US + 900, b * US + 100) for a, b in zip(edges[::2], edges[1::2], strict=True)]
    timeline = only_kernels(launches(rows[:150], zero=0), launches(rows[150:], zero=0), gpus=2)
    return rows, windows, KernelRange(timeline, [Span(a / 1e9, b / 1e9) for a, b in windows])


@pytest.mark.parametrize("seed", range(12))
def test_totals_count_each_launch_that_runs_in_the_range_once(seed, monkeypatch):
    monkeypatch.setattr(kernel_totals, "BLOCK_ROWS", 8)
    rows, windows, found = random_case(seed)
    slack, by_name = 750, {}
    for operation, start, lasted, size in rows:
        if any(
            start < b - slack and (start >= a - slack or start + lasted > a + slack)
            for a, b in windows
        ):
            by_name.setdefault((operation.name, operation.work), []).append((lasted, size))
    expected = {
        (
            *key,
            len(own),
            sum(times),
            min(times),
            max(times),
            sum(sizes) if key[1] is Work.COPY else None,
        )
        for key, own in by_name.items()
        for times, sizes in [zip(*own, strict=True)]
    }
    assert {tuple(total) for work in Work for total in found.totals(work)} == expected


@pytest.mark.parametrize("seed", range(12))
def test_busy_time_and_gaps_take_overlapping_streams_as_one(seed):
    rows, windows, found = random_case(seed)
    for activity in found.activities:
        runs = []
        own = (r for r in rows if (r[0].gpu, r[0].work) == (activity.device.key, Work.KERNEL))
        for start, end in sorted((start, start + lasted) for _, start, lasted, _ in own):
            if runs and start <= runs[-1][1]:
                runs[-1][1] = max(runs[-1][1], end)
            else:
                runs.append([start, end])
        busy = sum(max(0, min(b, end) - max(a, start)) for start, end in runs for a, b in windows)
        gaps = [
            second[0] - first[1]
            for first, second in pairwise(runs)
            if any(a <= first[1] and second[0] <= b for a, b in windows)
        ]
        assert activity.busy_ns == busy
        told = activity.gaps and (*activity.gaps[:3], activity.gaps.longest.duration_ns)
        assert told == (
            (len(gaps), sum(gaps), statistics.median_low(gaps), max(gaps)) if gaps else None
        )


def sampled(rows, interval=1.0, count=4):
    levels = np.arange(count + 1) * 10
    timeline = make_timeline({"sm_active_pct": levels, "power_w": levels}, interval=interval)
    timeline.add(launches(rows))
    return timeline


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([(GEMM, 850 * MS, 2150 * MS)], {GEMM.name: 25}),
        ([(GEMM, S, 2 * S)], {GEMM.name: 30}),  # The first reading lags behind its start.
        ([(GEMM, 850 * MS, 1060 * MS), (RELU, 1910 * MS, 90 * MS)], {GEMM.name: 20}),
        ([(GEMM, 850 * MS, 1040 * MS), (RELU, 1890 * MS, 110 * MS)], {}),
        ([(GEMM, 850 * MS, 1040 * MS)], {}),
        ([(GEMM, 850 * MS, 700 * MS), (GEMM._replace(stream=8), S, 550 * MS)], {}),
        ([(GEMM, 850 * MS, 1150 * MS), (RELU._replace(stream=8), S, 200 * MS)], {}),
        ([(GEMM, 1500 * MS, S)], {}),
        ([(GEMM._replace(gpu="a CPU"), 0, 3 * S)], {}),
    ],
)
def test_a_kernel_gets_only_the_samples_that_it_fills_alone(rows, expected):
    found = whole(sampled(rows)).sampled
    assert {name: it.means["sm_active_pct"] for name, it in found.items()} == expected


def test_power_waits_until_the_drivers_average_is_all_the_kernels():
    found = whole(sampled([(GEMM, 0, 1500 * MS), (RELU, 1500 * MS, 500 * MS)], 0.25, 8))
    assert found.sampled[GEMM.name] == (5, {"sm_active_pct": 40, "power_w": 55})
    assert found.sampled[RELU.name] == (1, {"sm_active_pct": 80})


def test_a_kernels_history_has_readings_only_where_they_are_its_own():
    moments = history(
        whole(sampled([(GEMM, -150 * MS, 1150 * MS), (GEMM, 2500 * MS, 250 * MS)])), GEMM.name
    )
    assert [(it.time - START, it.launches, it.share, it.readings) for it in moments] == [
        (1, 1, 1.0, {"sm_active_pct": 10, "power_w": 10}),
        (3, 1, 0.25, {}),
    ]


def test_the_time_in_which_tracing_was_off_is_no_gap():
    timeline = sampled(
        [(GEMM, 0, 400 * MS), (GEMM, 500 * MS, 700 * MS), (GEMM, 3200 * MS, 800 * MS)]
    )
    timeline.add(Event(START + 1, "tracing-off", ""))
    timeline.add(Event(START + 3, "tracing-on", ""))
    (activity,) = whole(timeline).activities
    assert (activity.busy_ns, activity.busy_share) == (1900 * MS, pytest.approx(1.9 / 2.2))
    assert activity.gaps[:2] == (1, 100 * MS)
    assert whole(timeline).part([Span(START + 2, START + 2.5)]).activities[0].busy_share is None


@pytest.mark.parametrize("seconds", [[(2, 5)], [(0, 1), (4, 5)], [(0, 1), (2, 5)]])
def test_an_excerpt_is_as_busy_as_its_range(seconds):
    timeline = sampled([(GEMM, start * S, 900 * MS) for start in (0, 3, 4)], 1, 6)
    timeline.add(Event(START + 1, "tracing-off", ""))
    timeline.add(Event(START + 3, "tracing-on", ""))
    spans = [Span(START + start, START + end) for start, end in seconds]
    excerpt = decode(exported(timeline, "gpd", spans))
    assert whole(excerpt).activities[0].busy_share == pytest.approx(0.9)
    assert whole(timeline).part(spans).activities[0].busy_share == pytest.approx(0.9)


def test_allocations_add_up_over_processes():
    other = ALLOCATE._replace(pid=7)
    rows = [(ALLOCATE, S, 0, 100), (other, 2 * S, 0, 30), (ALLOCATE, 3 * S, 0, 0), (GEMM, 0, 1)]
    found = whole(sampled(rows))
    parts = [found.part([Span(START + at, START + at + 0.5)]) for at in (0.2, 1.2, 2.2, 3.2)]
    assert [it.activities[0].peak_bytes for it in (found, *parts)] == [130, 0, 100, 130, 30]
    around_the_peak = found.part([*parts[1].spans, *parts[3].spans])
    assert around_the_peak.activities[0].peak_bytes == 100


def test_past_the_limit_a_range_reaches_the_later_launches(monkeypatch):
    monkeypatch.setattr(kernel_log, "MAX_LAUNCHES", 3)
    timeline = only_kernels(*(launches([(GEMM, n * S, MS)] * 2) for n in range(3)))
    assert (whole(timeline).totals(Work.KERNEL)[0].count, whole(timeline).log.left_out) == (2, 4)
    last = KernelRange(timeline, [Span(START + 1.5, START + 3)])
    assert (last.totals(Work.KERNEL)[0].count, last.log.left_out) == (2, 0)


@pytest.mark.parametrize(
    ("name", "short"),
    [
        (traces.ADD.name, "elementwise_kernel<4, Add<float> >"),
        ("void (anonymous namespace)::k<f(int)::{lambda()#1}>(int)", "k<f(int)::{lambda()#1}>"),
        ("Memcpy HtoD (Pageable -> Device)", "Memcpy HtoD (Pageable -> Device)"),
        ("_Z4gemmPfS_", "_Z4gemmPfS_"),
        ("saxpy(int, float const*)", "saxpy"),
        ("zeCommandListAppendMemoryCopy(D2M)", "zeCommandListAppendMemoryCopy(D2M)"),
        (
            "run(q::queue&)::{lambda(q::handler&)#2}::operator()(q::handler&) const::{lambda()#1}",
            "run::{lambda(handler&)#2}::{lambda()#1}",
        ),
    ],
)
def test_short_names(name, short):
    assert short_name(name) == short
