"""Hangs that only a job's own log tells of."""

from dataclasses import replace

import pytest

from gputui.analysis.causes.hangs import find_hang
from gputui.analysis.jobs import jobs_at
from gputui.model.annotations import Event, Label
from gputui.model.exits import Exit
from gputui.model.jobs import Activity, Job, JobSnapshot
from gputui.model.processes import COMPUTE, Page, Process, Snapshot, Usage
from tests.support.jobs import add_jobs
from tests.support.logged import add_logged
from tests.support.timelines import START, make_timeline

WORKED, ROWS = 60, 241
JOB = Job("7", "ann", "train.py", "python train.py", None, 7, START)
BUSY = Activity(Process(7, "ann", JOB.command, START), JOB, "", "R", 4, 100, 900)
WORKING = {"gpu_util_pct": 100, "mem_util_pct": 40, "power_w": 400, "power_limit_w": 450}
SPINNING = WORKING | {"mem_util_pct": 0, "power_w": 250}
IDLE = SPINNING | {"gpu_util_pct": 0, "power_w": 30}


def stalled(then, logs=range(1, WORKED), activity=BUSY):
    """On a card without activity counters, and with a core kept busy throughout."""
    timeline = make_timeline({k: [WORKING[k]] * WORKED + [then[k]] * (ROWS - WORKED) for k in then})
    moments = timeline.times[::30].tolist()
    usages = (Usage(BUSY.process, "GPU-0", 9000, None, COMPUTE),)
    timeline.add(Page(START, lambda: [Snapshot(it, usages) for it in moments]))
    add_jobs(timeline, [JobSnapshot(it, (activity,)) for it in moments])
    return add_logged(timeline, logs, tokens=4096)


def hang_at(timeline, seconds=ROWS - 1):
    return find_hang(timeline, jobs_at(timeline, START + seconds)[0], START + seconds)


@pytest.mark.parametrize(("then", "patience"), [(SPINNING, 30), (IDLE, 120)])
def test_progress_that_stops_is_a_hang_that_the_load_alone_does_not_show(then, patience):
    assert hang_at(stalled(then, logs=[])) is None
    assert hang_at(stalled(then), WORKED + patience - 3) is None
    hang = hang_at(stalled(then), WORKED + patience)
    assert (hang.since, hang.spinning) == (START + WORKED - 1, then is SPINNING)
    assert hang.text.endswith(", and it has stopped logging tokens")


def test_what_explains_a_silence():
    assert hang_at(stalled(WORKING)) is None
    assert hang_at(stalled(SPINNING, [1, *range(50, WORKED)])) is None
    assert hang_at(stalled(SPINNING, [*range(1, WORKED), 200]), 150) is None
    for reason in (
        Label("saving", START + WORKED, None),
        Event.of_exit(START + ROWS, replace(Exit(7, START, job="7"), status=0)),
    ):
        (timeline := stalled(SPINNING)).add(reason)
        assert hang_at(timeline) is None


def test_a_job_that_goes_on_logging_is_not_hung_though_it_rests():
    resting = BUSY._replace(cpu_pct=0, state="S")
    assert hang_at(stalled(IDLE, [], resting))
    assert hang_at(stalled(IDLE, range(1, ROWS), resting)) is None
