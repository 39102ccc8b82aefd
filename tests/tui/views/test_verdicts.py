"""The live verdict just after a change, when the sample beside it is already the new load's."""

from dataclasses import replace

import pytest

from gputui.analysis.diagnosis import current_diagnosis
from tests.analysis.loads import first_gpu, play
from tests.support.timelines import make_timeline


def verdicts(timeline, gpu, first):
    return [current_diagnosis(timeline, gpu, row).verdict for row in range(first, len(timeline))]


@pytest.mark.parametrize(
    ("old", "new", "late"),
    [
        ("idle", "compute-bound", 0),
        ("idle", "underfilled", 0),
        ("idle", "host-bound", 0),
        ("underfilled", "compute-bound", 0),
        ("host-bound", "memory-bound", 0),
        ("compute-bound", "idle", 1),
        ("compute-bound", "underfilled", 1),
    ],
)
def test_the_verdict_follows_at_once_unless_the_sample_could_be_a_stall(old, new, late):
    timeline = play((old, 30), (new, 12))
    assert verdicts(timeline, first_gpu(timeline), 31) == [old] * late + [new] * (12 - late)


@pytest.mark.parametrize("loads", [[20, 100], [0, 20, 100], [0, 0, 20, 100, 100]])
def test_a_job_that_has_just_started_is_not_judged_by_the_time_before(loads):
    columns = {"gpu_util_pct": loads, "sm_active_pct": [0.008 * it for it in loads]}
    timeline = make_timeline(columns)
    gpu = replace(first_gpu(timeline), averaged=frozenset({"gpu_util_pct"}))
    assert set(verdicts(timeline, gpu, loads.index(100))) == {"underfilled"}
