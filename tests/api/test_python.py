"""`gputui.record` and `gputui.label`"""

import os
import resource
from pathlib import Path
from subprocess import PIPE

import psutil
import pytest

import gputui
from tests.sampling.waiting import until
from tests.support.shared import with_gpus
from tests.support.shell import finish, has_ended, label_names, python, timeline_of

pytestmark = pytest.mark.usefixtures("shell")


def test_labels_nest_decorate_and_end_at_an_exception():
    @gputui.label("step")
    def step():
        raise KeyError("the user's own")

    with pytest.raises(KeyError), gputui.record("run.gpd", interval="1h"), gputui.label("epoch"):
        step()
    recording = gputui.open("run.gpd")
    spans = {label.name: (label.start_s, label.end_s) for label in recording.labels}
    assert 0 <= spans["epoch"][0] <= spans["step"][0] < spans["step"][1]
    assert spans["step"][1] <= spans["epoch"][1] + 0.0011 <= recording.elapsed_s[-1] + 0.002
    assert (recording.warnings, "GPUTUI_RECORDER" in os.environ) == ([], False)


def test_no_label_of_a_burst_at_the_very_end_is_lost():
    with gputui.record("run.gpd"):
        for step in range(3000):
            with gputui.label(f"step {step}"):
                pass
    assert set(label_names()) == {f"step {step}" for step in range(3000)}


def test_recordings_nest_and_leave_no_connection_open():
    def sockets():
        return len(psutil.Process().net_connections("unix"))

    before = sockets()
    with gputui.record("outer.gpd"):
        for name in ("one", "two", "three"):
            with gputui.record(f"{name}.gpd"), gputui.label(name):
                pass
        assert sockets() <= before + 2
    assert (label_names("outer.gpd"), label_names("two.gpd")) == (["one", "two", "three"], ["two"])


def test_what_cannot_start_raises():
    Path("run.gpd").touch()
    for options, words in (({}, "force=True"), ({"force": True, "interval": 0.01}, "100ms to 1h")):
        with pytest.raises(gputui.GputuiError, match=words), gputui.record("run.gpd", **options):
            pytest.fail("the block ran")
    with pytest.raises(gputui.GputuiError, match="create its folder"), gputui.record("no/run.gpd"):
        pytest.fail("the block ran")
    with gputui.record("run.gpd", force=True):
        pass
    assert len(timeline_of()) >= 2


def test_a_later_failure_is_only_a_warning():
    with pytest.warns(RuntimeWarning, match="was deleted") as caught, gputui.record("run.gpd"):
        Path("run.gpd").unlink()
    assert caught[0].filename == __file__


def test_a_broken_driver_is_a_warning(shell):
    program = python("import gputui\nwith gputui.record('run.gpd'): print('ran')")
    status, out, err = finish(shell.spawn([*with_gpus(1, fault="mismatch"), *program]))
    assert (status, out, "version mismatch" in err) == (0, "ran\n", True)


class Unprintable:
    def __str__(self):
        raise RuntimeError


def test_any_name_will_do():
    with gputui.record("run.gpd"):
        for name in ("", 7, "x" * 100_000, "caf\udce9", Unprintable()):
            with gputui.label(name):
                pass
    assert set(label_names()) == {"unnamed", "7", "x" * 200, "caf?"}


@pytest.mark.parametrize("recorder", [None, "0", "a/b" * 99])
def test_with_no_recorder_a_label_does_nothing(monkeypatch, capsys, recorder):
    monkeypatch.setenv("GPUTUI_RECORDER", recorder or "")
    with gputui.label("eval") as result:
        pass
    assert (result, *capsys.readouterr()) == (None, "", "")


def test_a_program_that_has_run_out_of_files_is_not_hurt(shell):
    shell.record()
    program = f"""
import resource
from gputui import label
resource.setrlimit({resource.RLIMIT_NOFILE}, (3, 3))
with label("eval"):
    print("ran")
"""
    assert finish(shell.spawn(python(program))) == (0, "ran\n", "")


def test_labels_reach_every_recorder_and_end_when_their_program_dies(shell):
    shell.record(name="one.gpd")
    shell.record(name="two.gpd")
    program = "import os, gputui\nwith gputui.label('doomed'): os.kill(os.getpid(), 9)"
    finish(shell.spawn(python(program)))
    for name in ("one.gpd", "two.gpd"):
        until(lambda name=name: [one for one in timeline_of(name).labels.values() if one.end])


def test_a_frozen_sampler_does_not_block_the_program_or_leave_a_label_open(shell):
    sampler = shell.sampler_of(shell.record())
    with gputui.label("outer"):
        sampler.suspend()
        for _ in range(5000):
            with gputui.label("step"):
                pass
    sampler.resume()
    until(lambda: [one for one in timeline_of().labels.values() if one.name == "outer" and one.end])
    labels = timeline_of().labels.values()
    assert len(labels) == 5001
    assert all(label.end for label in labels)


def test_a_label_outlives_a_sampler_crash(shell):
    job = shell.record()
    with gputui.label("epoch"):
        until(label_names)
        shell.sampler_of(job).kill()
        until(lambda: timeline_of().events)
    until(lambda: all(label.end for label in timeline_of().labels.values()))
    (label,), (restart,) = timeline_of().labels.values(), timeline_of().events
    assert label.start < restart.time < label.end


def test_a_forked_child_ends_neither_its_parents_label_nor_its_recording(shell):
    program = """
import os, gputui
with gputui.record("run.gpd"), gputui.label("parent"):
    if child := os.fork():
        os.waitpid(child, 0)
    with gputui.label("after" if child else "child"):
        pass
"""
    assert finish(shell.spawn(python(program)))[0] == 0
    labels = {label.name: label for label in timeline_of().labels.values()}
    assert labels["child"].start < labels["after"].start <= labels["parent"].end
    assert timeline_of().warnings == []


def test_the_file_is_finished_when_the_program_is_killed_and_its_workers_live_on(shell):
    program = """
import os, sys, gputui
with gputui.record("run.gpd"):
    if os.fork():
        print(flush=True)
    sys.stdin.read()
"""
    job = shell.spawn(python(program), stdin=PIPE)
    job.stdout.readline()
    children = psutil.Process(job.pid).children()
    sampler = shell.sampler_of(job)
    job.kill()
    until(lambda: has_ended(sampler))
    assert (timeline_of().warnings, sum(map(has_ended, children)), len(children)) == ([], 1, 2)
