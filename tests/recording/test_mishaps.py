"""Kills, crashes, and disks that fail."""

import resource
import shutil
import signal
import subprocess
from functools import partial
from pathlib import Path

import pytest

from gputui.folders import rescue_folder
from tests.sampling.waiting import until
from tests.support.shared import with_gpus
from tests.support.shell import finish, has_ended, label_names, timeline_of, wait_for_samples


def on_own_disk(options, afterwards=":"):
    """Words that run a command with a small file system at `disk`, which only it can see."""
    Path("disk").mkdir()
    mount = f"mount -t tmpfs -o {options} none disk"
    if (
        not shutil.which("unshare")
        or subprocess.run(["unshare", "-rm", "sh", "-c", mount]).returncode
    ):
        pytest.skip("needs a mount namespace")
    return ["unshare", "-rm", "sh", "-c", f'{mount}; "$@"; s=$?; {afterwards}; exit $s', "sh"]


def test_after_a_kill_the_file_opens_and_can_be_continued(shell):
    job = shell.record()
    sampler = shell.sampler_of(job)
    shell.run("label", "epoch 3")
    until(label_names)
    rows = len(timeline_of())
    job.send_signal(signal.SIGSTOP)  # Or it would start another sampler.
    sampler.kill()
    job.kill()
    until(lambda: has_ended(sampler) and timeline_of().warnings)
    killed = timeline_of()
    assert len(killed) >= rows
    assert "its recorder was killed" in killed.warnings[0]
    assert shell.run("record", "-d", "100ms", "-o", "run.gpd", "--append")[0] == 0
    assert len(timeline_of()) > len(killed)
    assert [label.end <= killed.span.end + 1 for label in timeline_of().labels.values()] == [True]


@pytest.mark.parametrize("options", [(), ("--rotate", "1s")], ids=["one file", "rotated"])
def test_each_sampler_crash_is_an_event_and_the_recording_goes_on(shell, options):
    def has_resumed(crashes):
        timeline = timeline_of()
        return len(timeline.events) == crashes and timeline.span.end > timeline.events[-1].time

    job = shell.record(*options)
    shell.run("label", "epoch 3")
    until(label_names)
    for crashes, number in enumerate((signal.SIGKILL, signal.SIGRTMIN + 3), 1):
        shell.sampler_of(job).send_signal(number)
        until(partial(has_resumed, crashes))
    assert shell.run("stop")[0] == finish(job)[0] == 0
    timeline = timeline_of()
    assert [event.kind for event in timeline.events] == ["restart"] * 2
    assert [label.end for label in timeline.labels.values()] == [timeline.span.end]
    assert timeline.warnings == []


def test_a_timed_recording_still_ends_after_a_crash(shell):
    job = shell.record("-d", "4s")
    shell.sampler_of(job).kill()
    assert finish(job)[0] == 0
    assert [event.kind for event in timeline_of().events] == ["restart"]


def test_a_full_disk(shell):
    before = [*with_gpus(16), *on_own_disk("size=8k", afterwards="cp disk/run.gpd .")]
    status, _, err = shell.run("record", "-i", "100ms", "-o", "disk/run.gpd", before=before)
    assert status == 1
    assert err.endswith("no space left on device; what was written so far can be opened\n")
    assert len(timeline_of()) > 0


def test_a_limit_on_file_size(shell):
    job = shell.record()
    rows = len(timeline_of())
    shell.sampler_of(job).rlimit(resource.RLIMIT_FSIZE, (100, 100))
    status, _, err = finish(job)
    assert (status, "file too large" in err) == (1, True)
    assert len(timeline_of()) >= rows


def test_a_read_only_disk(shell):
    err = shell.refusal("record", "-o", "disk/run.gpd", before=on_own_disk("ro"))
    assert "read-only file system; choose a folder that you can write to" in err


def test_a_folder_that_is_deleted(shell):
    Path("out").mkdir()
    job = shell.record(name="out/run.gpd")
    wait_for_samples(3, "out/run.gpd")
    shutil.rmtree("out")
    status, _, err = finish(job)
    (rescued,) = rescue_folder().iterdir()
    assert (status, str(rescued) in err) == (1, True)
    assert len(timeline_of(rescued)) >= 3
