import fcntl
import os
import platform
import pty
import select
import signal
import termios
import time
from dataclasses import replace
from pathlib import Path

import pytest

from gputui.gpd.files import existing_parts
from tests.gpd.building import SYSTEM, decode, encode, steady_sample
from tests.sampling.waiting import TIMEOUT_S, until
from tests.support.drm import Machine, fdinfo
from tests.support.shared import with_gpus
from tests.support.shell import (
    finish,
    has_ended,
    python,
    timeline_of,
    wait_for_another_sample,
    wait_for_samples,
)
from tests.support.timelines import START

HERE = replace(SYSTEM, host_name=platform.node())


def test_a_timed_recording_is_quiet_and_never_imports_the_screen(shell, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    arguments = "record", "-i", "100ms", "-d", "500ms", "-o", "run.gpd", "--gpus", "1"
    status, out, err = shell.run(*arguments, before=with_gpus(2))
    assert (status, out) == (0, "")
    assert all(line.startswith("import time:") for line in err.splitlines())
    imported = {line.split("|")[-1].strip() for line in err.splitlines()}
    assert "gputui.sampling.client" in imported
    assert not imported & {"textual", "rich", "numpy", "pynvml"}
    timeline = timeline_of()
    assert (timeline.warnings, [gpu.index for gpu in timeline.system.gpus]) == ([], [1])


def test_importing_gputui_imports_nothing_else(shell):
    program = "import sys; had = set(sys.modules); import gputui; print(*set(sys.modules) - had)"
    _, out, _ = finish(shell.spawn(python(program)))
    assert set(out.split()) - {"__future__"} == {"gputui", "gputui.errors", "gputui.version"}


def test_with_no_name_and_no_gpu_it_says_what_it_does(shell):
    status, _, err = shell.run("record", "-d", "100ms", before=with_gpus(0))
    (path,) = Path.cwd().iterdir()
    assert status == 0
    assert "only the host is recorded" in err
    assert f"Recording to {path}" in err
    assert timeline_of(path).values("host", "ram_total_mib")[0] > 0


def test_only_the_chosen_groups_are_recorded(shell, tmp_path):
    machine = Machine(tmp_path)
    machine.add_card("amd/rx6900xt", "0000:04:00.0")
    machine.add_process(700, "blender", [fdinfo("amdgpu-new-keys")])
    arguments = "record", "-d", "100ms", "-o", "run.gpd", "--metrics", "Power, load"
    assert shell.run(*arguments, env=os.environ | machine.variables)[0] == 0
    timeline = timeline_of()
    stored = {metric for _, metric in timeline.blocks[-1].layout.columns}
    assert stored == {"state", "gpu_util_pct", "mem_util_pct", "power_w", "power_limit_w"}
    assert not timeline.processes.at(timeline.span.end)
    assert "not chosen with --metrics" in shell.run("info", "run.gpd")[1]


def test_gpu_groups_alone_on_a_machine_without_a_gpu_still_give_a_recording(shell):
    arguments = "record", "-i", "100ms", "-d", "500ms", "-o", "run.gpd", "--metrics", "load"
    assert shell.run(*arguments, before=with_gpus(0))[0] == 0
    assert (len(timeline_of()) > 1, timeline_of().warnings) == (True, [])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_finishes_the_file_and_leaves_no_process(shell, number):
    job = shell.record("-i", "1h")
    sampler = shell.sampler_of(job)
    job.send_signal(number)
    assert finish(job)[0] == (-number if number == signal.SIGKILL else 0)
    until(lambda: has_ended(sampler))
    assert (len(timeline_of()), timeline_of().warnings) == (2, [])


def test_under_nohup_a_hangup_changes_nothing(shell):
    job = shell.record(before=["nohup"])
    job.send_signal(signal.SIGHUP)
    wait_for_samples(len(timeline_of()) + 15)
    assert job.poll() is None


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("-i 50ms", "100ms to 1h"),
        ("-i 2h", "100ms to 1h"),
        ("-d soon", "not a duration"),
        ("--metrics temp_c", "its group, thermal"),
        ("--metrics load,", "choose from"),
        ("--keep 2", "add --rotate"),
        ("--rotate 1s -i 5s", "at least as long"),
        ("--force --append", "not both"),
        ("--daemon -- true", "cannot wrap"),
        ("-o - --daemon", "takes no"),
        ("-o run.csv", "gputui export"),
        ("-o .", "not a regular file"),
        ("-o missing/run.gpd", "create its folder"),
        ("-o missing/run.gpd --daemon", "create its folder"),
    ],
)
def test_mistakes_get_one_line_and_no_file(shell, arguments, words):
    assert words in shell.refusal("record", *arguments.split())
    assert list(Path.cwd().iterdir()) == []


def test_a_file_that_exists_needs_force_or_append(shell):
    Path("run.gpd").write_bytes(old := encode([HERE, *map(steady_sample, range(3))]))
    arguments = "record", "-d", "100ms", "-o", "run.gpd"
    assert "--force to replace it or --append" in shell.refusal(*arguments)
    assert "no GPU 7" in shell.refusal(*arguments, "--force", "--gpus", "7", before=with_gpus(1))
    assert Path("run.gpd").read_bytes() == old
    assert shell.run(*arguments, "--append")[0] == 0
    assert (timeline_of().span.start, len(timeline_of()) > 3) == (START, True)
    assert shell.run(*arguments, "--force")[0] == 0
    assert timeline_of().span.start != START


def test_appending_to_a_file_from_a_faster_clock_stays_in_order(shell):
    ahead = round(time.time() + 86400 - START)
    Path("run.gpd").write_bytes(encode([HERE, steady_sample(ahead)]))
    assert shell.run("record", "-d", "100ms", "-o", "run.gpd", "--append")[0] == 0
    assert len(timeline_of()) > 1
    assert [event.kind for event in timeline_of().events] == ["clock"]


def test_a_file_that_another_recorder_holds_is_refused(shell):
    shell.record()
    for option in ("--force", "--append"):
        assert "another recorder" in shell.refusal("record", "-o", "run.gpd", option)
    wait_for_another_sample()


def test_a_daemon_rotates_within_keep_until_it_is_stopped(shell):
    options = "-i", "100ms", "--rotate", "300ms", "--keep", "2", "-o", "run.gpd"
    status, out, err = shell.run("record", "--daemon", *options)
    (daemon,) = shell.daemons()
    sampler = shell.sampler_of(daemon)
    assert (status, out, "`gputui stop` ends it" in err) == (0, "", True)
    assert os.getsid(daemon.pid) == daemon.pid
    until(lambda: max(existing_parts(Path("run.gpd"))) >= 4)
    status, _, err = shell.run("stop")
    assert (status, err.startswith(f"Stopped {Path.cwd()}/run.gpd")) == (0, True)
    parts = [timeline_of(path) for path in Path.cwd().iterdir()]
    assert (len(parts), timeline_of().warnings) == (2, [])
    assert len(timeline_of()) == sum(map(len, parts))
    until(lambda: has_ended(daemon) and has_ended(sampler))
    assert "no recording of yours is running" in shell.refusal("stop")


def test_a_daemon_that_fails_later_says_so_in_its_log(shell, own_home):
    assert shell.run("record", "--daemon", "-o", "run.gpd")[0] == 0
    (daemon,) = shell.daemons()
    Path("run.gpd").unlink()
    until(lambda: has_ended(daemon))
    assert "was deleted" in (own_home / "state/gputui/daemon.log").read_text()


def test_stdout_takes_a_whole_recording(shell):
    status, out, _ = shell.run("record", "-i", "100ms", "-d", "300ms", "-o", "-", text=False)
    Path("run.gpd").write_bytes(out)
    assert (status, timeline_of().warnings) == (0, [])
    assert 1 <= len(decode(out)) <= 4


def test_a_pipe_that_is_closed_ends_the_recording(shell):
    job = shell.start("record", "-i", "100ms", "-o", "-", text=False, before=with_gpus(1))
    assert job.stdout.read(4) == b"\x89GPD"
    job.stdout.close()
    assert (job.wait(TIMEOUT_S), job.stderr.read()) == (0, b"")


def test_a_pipe_that_nobody_reads_does_not_keep_it_from_ending(shell):
    reading, writing = os.pipe()
    os.write(writing, bytes(fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ)))
    job = shell.start("record", "-i", "100ms", "-o", "-", stdout=writing)
    sampler = shell.sampler_of(job)
    job.terminate()
    status, _, err = finish(job)
    os.close(reading)
    os.close(writing)
    assert (status, "nothing reads stdout" in err) == (1, True)
    until(lambda: has_ended(sampler))


@pytest.mark.parametrize("mishap", [None, "stops reading", "hangs up"])
def test_progress_on_a_terminal_never_endangers_the_file(shell, mishap):
    ours, theirs = pty.openpty()
    job = shell.record(stderr=theirs)
    shown = b""
    while b"Recording run.gpd: 0:" not in shown:
        assert select.select([ours], [], [], TIMEOUT_S)[0]
        shown += os.read(ours, 1000)
    if mishap == "stops reading":
        termios.tcflow(theirs, termios.TCOOFF)
    elif mishap == "hangs up":
        os.close(ours)
    wait_for_another_sample()
    job.terminate()
    assert (finish(job)[0], timeline_of().warnings) == (0, [])
    os.close(theirs)
    if mishap is None:
        while b"Recorded " not in shown:
            shown += os.read(ours, 10_000)
    if mishap != "hangs up":
        os.close(ours)
