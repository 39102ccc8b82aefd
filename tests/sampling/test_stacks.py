"""Real Python processes under the stack watcher, and the rates at which it samples."""

import asyncio
import os
import sys
import time

import psutil
import pytest

from gputui.control.protocol import Options
from gputui.model.processes import Process
from gputui.model.stacks import FAILED, NOT_PYTHON, TORN, Inspection, StackSample
from gputui.sampling import stacks
from gputui.sampling.stacks import StackWatcher
from gputui.sampling.stacks.rates import Demand, budget, intervals, pace_at
from gputui.sources.processes import NOT_HERE
from gputui.sources.stacks import pyspy
from tests.sampling.waiting import TIMEOUT_S
from tests.support.needs import readable_stacks

JOB = """import os, subprocess, sys, threading, time

def decode():
    time.sleep(600)

def wait(lock, token="default"):
    lock.acquire(token == "hunter2" or True)

if not os.fork():
    decode()
subprocess.Popen(["sleep", "600"])
(lock := threading.Lock()).acquire()
threading.Thread(target=wait, args=(lock, "local" + "value"), name="metrics").start()
print(flush=True)
time.sleep(600)  # main
"""


class Watch:
    def __init__(self, pid):
        self.pid, self.records = pid, []
        self.listed = [Process(pid)]
        known = self.listed, ()
        self.watcher = StackWatcher(lambda: known, time.time, self.records.append, Options())

    def latest(self, kind):
        return {it.pid: it for it in self.records if isinstance(it, kind)}

    async def until(self, condition):
        deadline = time.monotonic() + TIMEOUT_S
        while not condition():
            assert time.monotonic() < deadline, self.latest(Inspection)
            await asyncio.sleep(0.02)


@pytest.fixture
async def watch(shell, tmp_path):
    readable_stacks()
    (tmp_path / "job.py").write_text(JOB)
    variables = {"CUDA_LAUNCH_BLOCKING": "1", "RANK": "3", "HF_HOME": "/private"}
    job = shell.spawn([sys.executable, "job.py"], env={**os.environ, **variables})
    job.stdout.readline()
    watch = Watch(job.pid)
    watch.watcher.watch(job.pid, None)
    yield watch
    watch.watcher.watch(job.pid, 0)
    assert job.poll() is None
    os.killpg(job.pid, 9)


async def test_a_job_its_threads_and_its_children_are_each_seen_where_they_stand(watch, tmp_path):
    def lines():
        samples = watch.latest(StackSample).values()
        return sorted(t.frames[-1].line for it in samples for t in it.threads if t.frames)

    await watch.until(lambda: lines() == [4, 7, 15] and len(watch.latest(Inspection)) == 3)
    main, metrics = watch.latest(StackSample)[watch.pid].threads
    assert main.frames == (
        (str(tmp_path / "job.py"), 15, "<module>", True, "time.sleep(600)  # main"),
    )
    assert (main.is_main, metrics.is_main, metrics.name) == (True, False, "metrics")
    assert [it.own for it in metrics.frames] == [False, False, False, True]
    assert metrics.frames[-1].source == 'lock.acquire(token == "***" or True)'
    assert not any(word in repr(watch.records) for word in ("hunter2", "localvalue", "/private"))
    inspections = watch.latest(Inspection)
    first = inspections.pop(watch.pid)
    assert (first.on_gpu, first.rank, first.problem) == (True, 3, None)
    assert first.variables["CUDA_LAUNCH_BLOCKING"] == "1"
    assert (first.resources.threads, first.resources.user_s >= 0) == (2, True)
    assert {(it.parent, it.on_gpu, it.rank) for it in inspections.values()} == {
        (watch.pid, False, None)
    }
    await watch.until(
        lambda: NOT_PYTHON in {it.problem for it in watch.latest(Inspection).values()}
    )
    await watch.until(lambda: watch.latest(StackSample)[watch.pid].main[4:] == (False,) * 3)


async def test_a_failing_sampler_is_told_of_and_tried_again(watch, monkeypatch):
    def problem():
        found = watch.latest(Inspection).get(watch.pid)
        return found and (found.problem, found.explanation)

    with monkeypatch.context() as patch:
        patch.setattr(pyspy, "program", lambda: None)
        await watch.until(lambda: problem() and problem()[0])
    assert problem() == (FAILED, "py-spy is not installed; `pip install py-spy` beside gputui")
    await watch.until(lambda: problem() == (None, None) and watch.pid in watch.latest(StackSample))


async def test_a_stack_that_changes_while_it_is_read_still_counts(watch, monkeypatch):
    await watch.until(lambda: watch.pid in watch.latest(StackSample))
    main = pyspy.dump(watch.pid)[0]

    def dump(_):
        raise pyspy.Torn("torn", main.id)

    monkeypatch.setattr(pyspy, "dump", dump)
    await watch.until(lambda: watch.latest(StackSample)[watch.pid].main.frames == (TORN,))


async def test_in_a_container_the_process_that_has_a_gpu_open_counts_as_on_it(watch, monkeypatch):
    watch.listed[:] = [Process(1, warning=NOT_HERE)]
    monkeypatch.setattr(stacks, "holds_gpu", lambda pid: pid in (watch.pid, fork.pid))
    (fork,) = (it for it in psutil.Process(watch.pid).children() if it.name() != "sleep")
    await watch.until(lambda: len(watch.latest(Inspection)) == 3)
    assert [pid for pid, it in watch.latest(Inspection).items() if it.on_gpu] == [watch.pid]


def family(rank, workers, idle=0, pace=1.0):
    others = [Demand(False, rank, n >= workers, pace) for n in range(workers + idle)]
    return [Demand(True, rank, False, pace), *others]


def rates(demands, affordable_hz):
    return [1 / interval for interval in intervals(demands, affordable_hz)]


def test_workers_share_a_rate_that_idle_helpers_take_little_of():
    main, *others = rates(family(0, 4, idle=20), 1000)
    assert (main, others[0], others[-1]) == pytest.approx((15, 1.6, 0.08), 0.02)
    assert rates(family(0, 1), 1000) == pytest.approx([15, 8], 0.02)


def test_eight_ranks_of_eight_workers_stay_within_what_can_be_afforded():
    for pace in 1, pace_at(86_400):
        found = rates([it for rank in range(8) for it in family(rank, 8, pace=pace)], 130)
        assert sum(found) == pytest.approx(130 * pace, 0.01)
        assert found[0] == pytest.approx(10.6 * pace, 0.01)


def test_the_pace_falls_with_age_and_the_budget_with_idle_cores():
    assert [pace_at(age) for age in (0, 45, 90, 86_400)] == [1, 1, 0.5, 1 / 16]
    assert [budget(*it) for it in ((2, 0), (50, -1), (16, 2), (128, 99))] == [0.2, 1, 1, 2]
