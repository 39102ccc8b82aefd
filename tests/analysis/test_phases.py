from itertools import pairwise

import numpy as np
import pytest

from gputui.analysis.diagnosis import current_diagnosis
from gputui.analysis.findings import find_findings
from gputui.analysis.phases import find_phases, find_phases_within
from gputui.model.catalogue import BUILT_IN
from tests.analysis.loads import GPM, LOADS, between, first_gpu, play, stuttering
from tests.support.timelines import START, make_timeline


def outline(timeline, span=None):
    phases = find_phases(timeline, first_gpu(timeline), span or timeline.span)
    return [
        (p.diagnosis.verdict, round(p.span.start - START, 3), round(p.span.end - START, 3))
        for p in phases
    ]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("interval", [0.1, 1, 5])
@pytest.mark.parametrize("without", [(), GPM])
def test_steady_training_with_jitter_is_one_phase(without, interval, seed):
    timeline = play(("balanced", 600), interval=interval, noise=0.08, seed=seed, without=without)
    assert outline(timeline) == [("balanced", 0, 600)]


@pytest.mark.parametrize("interval", [0.1, 1, 2])
@pytest.mark.parametrize("pattern", [(0.1, 0.3), (1, 3), (3, 3), (2, 6)])
def test_quick_alternation_of_work_and_waiting_is_one_starved_phase(pattern, interval):
    timeline = play(*stuttering(*pattern), interval=interval, noise=0.02)
    assert [verdict for verdict, *_ in outline(timeline)] == ["host-bound"]


@pytest.mark.parametrize("interval", [0.1, 1])
def test_a_hiccup_is_no_phase_and_a_checkpoint_is_one(interval):
    parts = ("balanced", 30.5), ("idle", 1), ("balanced", 28.5), ("idle", 5), ("balanced", 30)
    assert outline(play(*parts, interval=interval)) == [
        ("balanced", 0, 60),
        ("idle", 60, 65),
        ("balanced", 65, 95),
    ]


@pytest.mark.parametrize("interval", [0.1, 0.5, 1])
def test_boundaries_lie_within_a_sample_of_the_changes(interval):
    found = outline(play(*((kind, 12.3) for kind in LOADS), interval=interval, noise=0.02))
    assert [verdict for verdict, *_ in found] == list(LOADS)
    assert [start for _, start, _ in found] == pytest.approx(
        np.arange(8) * 12.3, abs=interval + 0.01
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_slow_loader_and_small_kernels_are_told_apart(seed):
    parts = *stuttering(0.3, 1.2, seconds=60, seed=seed), ("launch-bound", 60)
    assert [verdict for verdict, *_ in outline(play(*parts))] == ["host-bound", "launch-bound"]


def test_a_warm_up_burst_does_not_make_idleness_starvation():
    assert outline(play(("idle", 10), ("balanced", 1), ("idle", 10))) == [("idle", 0, 21)]


def test_phases_are_cut_to_the_range():
    timeline = play(("idle", 20), ("balanced", 20))
    assert outline(timeline, between(5.5, 30.25)) == [("idle", 5.5, 20), ("balanced", 20, 30.25)]


def test_no_phase_covers_a_gap():
    timeline = make_timeline({"gpu_util_pct": [0] * 20}, times=[*range(10), *range(100, 110)])
    assert outline(timeline) == [("idle", 0, 9), ("idle", 99, 109)]
    lost = make_timeline({"gpu_util_pct": [100] * 10 + [np.nan] * 10})
    assert outline(lost) == [("busy", 0, 9)]


def test_several_spans_leave_out_what_lies_between_them():
    timeline = play(*[("balanced", 20), ("idle", 10)] * 2)
    phases = find_phases_within(timeline, first_gpu(timeline), [between(0, 20), between(30, 50)])
    assert [(p.diagnosis.verdict, p.span) for p in phases] == [
        ("balanced", between(0, 20)),
        ("balanced", between(30, 50)),
    ]


def test_each_of_many_jobs_keeps_its_verdict():
    found = outline(play(*[("compute-bound", 300), ("idle", 200)] * 300, interval=10))
    assert [verdict for verdict, *_ in found] == ["compute-bound", "idle"] * 300


def test_a_long_fine_recording_keeps_exact_boundaries():
    found = outline(play(("balanced", 9000.3), ("idle", 3000), interval=0.1))
    assert found == [("balanced", 0, 9000.3), ("idle", 9000.3, 12000.3)]


def test_a_long_part_takes_its_boundaries_from_the_range_around_it():
    timeline = play(("idle", 700), ("balanced", 900), ("memory-bound", 800))
    gpu, part = first_gpu(timeline), [between(300, 2000)]
    around = find_phases(timeline, gpu, timeline.span)
    inherited = find_phases_within(timeline, gpu, part, around)
    assert len(inherited) == 3
    assert inherited == (searched := find_phases_within(timeline, gpu, part))
    assert [it.diagnosis for it in inherited] == [it.diagnosis for it in searched]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(60))
def test_any_columns_gaps_and_intervals_give_orderly_results(seed):
    random = np.random.default_rng(seed)
    rows, interval = random.choice([1, 2, 3, 7, 40, 300]), random.choice([0.02, 0.1, 1, 7, 3600])
    times = (interval * random.choice([0.3, 1, 1, 1, 2, 30], rows)).cumsum().round(3)
    columns = {}
    for metric in random.choice(list(BUILT_IN.gpu), random.integers(1, 30)):
        values = random.choice([0, 1, 50, 100, 9000], (3, rows)).repeat(random.integers(1, 20), 1)
        missing = random.random((3, rows)) < random.choice([0, 0.1, 0.9])
        columns[str(metric)] = np.where(missing, np.nan, values[:, :rows])
    timeline = make_timeline(columns, gpus=3, interval=float(interval), times=times)
    gpu, whole = first_gpu(timeline), timeline.span
    phases = find_phases(timeline, gpu, whole)
    assert all(one.span.end <= other.span.start for one, other in pairwise(phases))
    findings = find_findings(timeline, gpu, whole)
    for found in (*phases, *findings):
        assert whole.start <= found.span.start <= found.span.end <= whole.end
    live = filter(None, (current_diagnosis(timeline, gpu, row) for row in range(len(timeline))))
    texts = [d.evidence for d in (*live, *(p.diagnosis for p in phases))]
    assert not any("nan" in text or not text for text in (*texts, *(f.text for f in findings)))


def test_a_profilers_samples_of_a_millisecond_get_a_verdict():
    timeline = make_timeline({"gpu_util_pct": [100] * 500}, interval=0.001)
    [phase] = find_phases(timeline, first_gpu(timeline), timeline.span)
    assert phase.diagnosis.verdict.value == "busy"
