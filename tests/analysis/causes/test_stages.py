"""A script whose processes use the GPU one after another."""

from dataclasses import replace

import numpy as np
import pytest

from gputui.model.jobs import Activity, Job, JobSnapshot
from gputui.model.processes import COMPUTE, Page, Process, Snapshot, Usage
from tests.analysis.causes.simulation import SPIN, TRAINING, explained, findings
from tests.support.jobs import FIRST_PID, add_jobs
from tests.support.timelines import START, make_timeline

SCRIPT = Process(FIRST_PID, "user1", "bash sweep.sh", START, parent=1)
JOB = Job("7", "user1", "sweep.sh", SCRIPT.command, None, FIRST_PID, START)


def sweep(*stages):
    """Each is its workers, and then its readings at every second. It starts in 3 s."""
    rows, lists, snapshots = [], [], []
    for number, (workers, readings) in enumerate(stages, 1):
        main = replace(SCRIPT, pid=FIRST_PID + 100 * number, command="train", parent=FIRST_PID)
        family = [SCRIPT, main]
        family += (replace(main, pid=main.pid + n + 1, parent=main.pid) for n in range(workers))
        for reading in [None] * 3 + readings:
            time = START + len(rows)
            rows.append(reading | {"gpu_util_pct": 99} if reading else {})
            usages = (Usage(main, "GPU-0", 8000, 99, COMPUTE),) * bool(reading)
            lists.append(Snapshot(time, usages))
            activities = (Activity(it, JOB, "", "S", 1, 0, 100) for it in family)
            snapshots.append(JobSnapshot(time, tuple(activities)))
    metrics = "gpu_util_pct", *TRAINING
    timeline = make_timeline({it: np.array([row.get(it, 0) for row in rows]) for it in metrics})
    timeline.add(Page(START, lambda: lists))
    return add_jobs(timeline, snapshots)


def test_the_longest_is_judged_and_the_others_are_neither_rivals_nor_waiting():
    found = explained(sweep((0, [TRAINING] * 10), (0, [TRAINING] * 20), (0, [TRAINING] * 8)))
    assert (findings(found), found.waiting) == ([], pytest.approx(0.01, abs=0.01))
    assert START + 15 <= found.spans[0].start < found.spans[-1].end <= START + 36
    assert f"before and after PID {FIRST_PID + 200}" in found.unseen[-1]


def test_the_last_may_hang_though_an_earlier_one_had_more_processes():
    found = explained(sweep((4, [TRAINING] * 30), (0, [TRAINING] * 10 + [SPIN] * 20)))
    assert findings(found) == [("hang", None)]
