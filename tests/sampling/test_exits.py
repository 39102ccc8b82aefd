import asyncio
import os
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

from gputui.model.exits import Exit
from gputui.model.jobs import Activity, Job
from gputui.model.processes import Process
from gputui.sampling.exits import ExitWatcher
from tests.sampling.waiting import TIMEOUT_S

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells the status")
JOB = Job("7", name="train.py")


class Scene:
    """Real processes, which stay unreaped so that any Linux tells their status."""

    def __init__(self, stack):
        self.stack, self.activities, self.skipped = stack, (), 0
        self.watcher = ExitWatcher(lambda: time.time() + self.skipped)

    def start(self, status, parent=None, shown=None):
        command = ["sh", "-c", f"read _; exit {status}"]
        child = self.stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE))
        process = Process(child.pid, command=shown, parent=parent.pid if parent else os.getpid())
        self.activities += (Activity(process, JOB, state="S"),)
        return child

    async def tick(self, on_gpu, ending=None):
        if ending:
            ending.stdin.close()
            os.waitid(os.P_PID, ending.pid, os.WEXITED | os.WNOWAIT)
            await asyncio.sleep(0.01)
        found = list(self.watcher.follow(self.activities, {it.pid for it in on_gpu}))
        self.skipped += 1
        found += self.watcher.follow(self.activities, {it.pid for it in on_gpu})
        return [(it.exit.job, it.exit.status) for it in found]


def play(story):
    with ExitStack() as stack:
        asyncio.run(asyncio.wait_for(story(Scene(stack)), TIMEOUT_S))


def test_a_job_ends_with_its_launcher_and_not_with_a_rank():
    async def story(scene):
        launcher = scene.start(1)
        rank = scene.start(5, launcher)
        assert await scene.tick([rank]) == []
        assert await scene.tick([rank], rank) == []
        assert await scene.tick([], launcher) == [("7", 1)]
        assert await scene.tick([]) == []

    play(story)


def test_a_job_outlives_a_launcher_that_leaves_it_running():
    async def story(scene):
        launcher = scene.start(0)
        ranks = first, second = scene.start(3, launcher), scene.start(143, launcher)
        await scene.tick(ranks)
        assert await scene.tick(ranks, launcher) == []
        assert await scene.tick(ranks, first) == []
        assert await scene.tick(ranks, second) == [("7", 3)]

    play(story)


@pytest.mark.parametrize(
    ("statuses", "told"),
    [([3], [[3], []]), ([3, 0], [[3], [], [0]]), ([0, 4], [[], [4], []]), ([143], [[], [0]])],
)
def test_a_script_that_goes_on_does_not_hide_the_crash_of_a_step(statuses, told):
    async def story(scene):
        script, found = scene.start(0, shown="/bin/bash sweep.sh"), []
        for status in statuses:
            step = scene.start(status, script)
            assert await scene.tick([step]) == []
            found.append(await scene.tick([], step))
        found.append(await scene.tick([], script))
        assert found == [[("7", status) for status in it] for it in told]

    play(story)


def test_a_wrapped_script_that_outlives_a_crash_ends_under_its_own_name():
    async def story(scene):
        script = scene.start(0, shown="bash run.sh")
        await scene.tick([step := scene.start(1, script)])
        await scene.tick([], step)
        assert scene.watcher.told(Exit(script.pid, name="run.sh", status=0)) is None
        own = scene.watcher.told(Exit(script.pid, name="run.sh", status=0, own=True))
        assert (own.job, own.name) == ("7", "run.sh")

    play(story)


def test_a_wrapper_s_word_counts_once_and_only_of_a_job_that_was_seen():
    async def story(scene):
        job = scene.start(1)
        await scene.tick([job])
        assert scene.watcher.told(Exit(job.pid + 1, status=1)) is None
        told = scene.watcher.told(Exit(job.pid, name="python", status=1))
        assert (told.job, told.name) == ("7", "train.py")
        assert await scene.tick([job], job) == []

    play(story)
