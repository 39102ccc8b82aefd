import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.sampling.waiting import until
from tests.support.shared import STANDIN, with_gpus
from tests.support.shell import finish, timeline_of, wait_for_another_sample

JOB = f"""import sys
sys.path.append({str(Path(STANDIN).parent)!r})
import gpu
gpu.set_device(0)
input()
raise RuntimeError("CUDA out of memory")
"""


def exits(name):
    return [it.exit for it in timeline_of(name).events if it.exit]


def test_a_wrapped_crash_is_told_and_found_again_by_another_recorder(shell, tmp_path):
    Path("train.py").write_text(JOB)
    shared = [*with_gpus()[:-1], "--simulate", str(tmp_path / "gpus"), "--"]
    shell.record(name="history.gpd", before=shared)
    job = shell.record("--", sys.executable, "train.py", before=shared, stdin=subprocess.PIPE)
    for name in ("history.gpd", "run.gpd"):
        until(lambda it=name: (now := timeline_of(it)).activities_at(now.span.end))
    err = job.communicate("\n")[1].splitlines()
    summary = [line for line in err if line.startswith("gputui: ")]
    assert (job.returncode, err[0]) == (1, "Traceback (most recent call last):")
    assert summary[0].startswith("gputui: train.py failed with status 1 at ")
    assert (
        summary[1] == 'gputui:   train.py:6 in <module>: raise RuntimeError("CUDA out of memory")'
    )
    (own,) = exits("run.gpd")
    found = until(lambda: [it for it in exits("history.gpd") if it.exception])[0]
    assert (found.job, found.exception, found.own) == (own.job, own.exception, False)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells the status")
def test_a_running_job_is_followed_until_it_ends(shell):
    job = shell.spawn(["sleep", "600"])
    recorder = shell.record("--pid", str(job.pid))
    wait_for_another_sample()
    job.kill()
    status, _, err = finish(recorder)
    assert (status, "gputui: sleep was killed by SIGKILL at " in err) == (0, True)
    assert [(it.pid, it.signal) for it in exits("run.gpd")] == [(job.pid, signal.SIGKILL)]


def test_there_must_be_something_to_follow(gputui):
    status, _, err = gputui("record", "-o", "run.gpd", "--pid", 99_999_999)
    assert (status, "there is no process 99999999" in err) == (1, True)
    assert gputui("record", "--pid", 1, "--", "true").status == 2
    assert not Path("run.gpd").exists()
