import signal
import subprocess
from dataclasses import replace

import psutil
import pytest

from gputui.errors import GputuiError
from gputui.model.processes import Page, Process, Snapshot, Usage, Workload
from gputui.tui.views.gpus.dialogs import send_signal
from tests.support.timelines import START, wandering_timeline
from tests.tui.driving import ScriptedFeed, running


@pytest.fixture
def sleeper():
    with subprocess.Popen(["sleep", "600"]) as child:
        child.listed = Process(
            child.pid, "me", "sleep 600", psutil.Process(child.pid).create_time()
        )
        yield child
        child.kill()


def with_processes(*usages, earlier=()):
    timeline = wandering_timeline(20)
    timeline.add(Page(START, lambda: [Snapshot(START, earlier), Snapshot(START + 10, usages)]))
    return timeline


async def test_the_list_sorts_filters_and_has_a_history():
    big = Usage(
        Process(30, "a", "python big.py", group=Workload("slurm", "4711")), "GPU-0", 9000, 5
    )
    hot = Usage(Process(20, "b", "python [/x] hot.py"), "GPU-0", 100, 95)
    unknown = Usage(Process(10), "GPU-0", None, None)
    async with running(
        with_processes(unknown, hot, big, earlier=(big._replace(mem_used_mib=20480),))
    ) as user:

        def order():
            return sorted(("big.py", "hot.py"), key=user.text.index)

        assert (order(), "slurm 4711" in user.text) == (["big.py", "hot.py"], True)
        await user.press("P")
        assert "up to 20.0 GiB" in user.text
        await user.press("s", "escape")
        assert order() == ["hot.py", "big.py"]
        await user.press("P", "slash")
        await user.type("SLURM\r")
        await user.press("escape")
        assert ("hot.py" in user.text, "filter: SLURM" in user.text) == (False, True)


async def test_a_signal_needs_a_confirmation(sleeper):
    async with running(
        ScriptedFeed(with_processes(Usage(sleeper.listed, "GPU-0", 1, 1)), 20)
    ) as user:
        await user.press("P", "k")
        assert f"Signal process {sleeper.pid}?" in user.text
        await user.press("enter")
        assert sleeper.poll() is None
        await user.press("k", "t")
        assert sleeper.wait(30) == -signal.SIGTERM


@pytest.mark.parametrize(
    ("is_file", "why"), [(True, "cannot be signalled"), (False, "--read-only")]
)
async def test_a_file_and_read_only_never_signal(sleeper, is_file, why):
    timeline = with_processes(Usage(sleeper.listed, "GPU-0", 1, 1))
    async with running(
        timeline if is_file else ScriptedFeed(timeline, 20), read_only=not is_file
    ) as user:
        await user.press("P", "k", "k", "t")
        assert why in user.text
    assert sleeper.poll() is None


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"started": 5.0}, "is another one now"),
        ({"started": None}, "start time"),
        ({"warning": "a container"}, "a container"),
    ],
)
def test_a_reused_or_foreign_pid_is_refused(sleeper, change, why):
    with pytest.raises(GputuiError, match=why):
        send_signal(replace(sleeper.listed, **change), signal.SIGKILL)
    assert sleeper.poll() is None


async def test_the_history_has_a_peak_that_lasted_one_sample():
    usual = Usage(Process(30, "a", "train.py"), "GPU-0", 1024, 5)
    lists = [(0, usual), (501, usual._replace(mem_used_mib=20480)), (502, usual)]
    timeline = wandering_timeline(1000)
    timeline.add(Page(START, lambda: [Snapshot(START + at, (it,)) for at, it in lists]))
    async with running(timeline) as user:
        await user.press("P")
        assert "up to 20.0 GiB" in user.text
