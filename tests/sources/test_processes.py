import os
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from gputui.model.processes import Process
from gputui.sources import processes
from gputui.sources.cgroups import workload
from gputui.sources.processes import NOT_HERE, UNCONFIRMED, ZOMBIE, ProcessDirectory
from tests.support.drm import write

ME = os.getpid()


@pytest.fixture(autouse=True)
def clock(monkeypatch, tmp_path):
    monkeypatch.setenv("GPUTUI_PROCFS", str(tmp_path))  # As on a host, even in a container.
    clock = SimpleNamespace(now=1000.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(processes, "time", clock)
    return clock


def answer(monkeypatch, **answers):
    def method(value):
        def call(_):
            if isinstance(value, Exception):
                raise value
            return value

        return call

    for name, value in answers.items():
        monkeypatch.setattr(psutil.Process, name, method(value))


def test_a_process_keeps_its_description_as_a_zombie_and_when_it_has_gone(monkeypatch, clock):
    monkeypatch.setenv("GPUTUI_PROCFS", "/proc")
    directory = ProcessDirectory()
    program = [sys.executable, "-c", "print(flush=True); input()", "--token", "abc"]
    with subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        alive = directory.identify(child.pid)
        child.kill()
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        clock.now += 3
        zombie = directory.identify(child.pid)
    clock.now += 3
    gone = directory.identify(child.pid)
    assert [found.warning for found in (alive, zombie, gone)] == [None, ZOMBIE, NOT_HERE]
    assert alive.command == zombie.command == gone.command
    assert alive.command.endswith("--token ***")


@pytest.mark.parametrize(
    ("error", "warning"), [(psutil.NoSuchProcess(ME), NOT_HERE), (psutil.ZombieProcess(ME), ZOMBIE)]
)
def test_a_process_that_ends_between_two_reads(monkeypatch, error, warning):
    answer(monkeypatch, cmdline=error)
    assert ProcessDirectory().identify(ME) == Process(ME, warning=warning)


def test_each_field_may_be_missing_on_its_own(monkeypatch):
    answer(monkeypatch, username=psutil.AccessDenied(ME), cmdline=[], name="Xorg")
    found = ProcessDirectory().identify(ME)
    assert (found.user, found.command, found.warning) == (None, "Xorg", None)
    answer(
        monkeypatch, username="root", cmdline=psutil.AccessDenied(ME), name=psutil.AccessDenied(ME)
    )
    found = ProcessDirectory().identify(ME)
    assert (found.user, found.command) == ("root", None)


def test_a_user_with_no_name_shows_as_a_number(monkeypatch):
    answer(monkeypatch, uids=SimpleNamespace(real=3_999_999_871))
    assert ProcessDirectory().identify(ME).user == "3999999871"


def test_a_name_that_comes_late_is_taken_and_so_is_a_change_of_user(monkeypatch, clock):
    directory = ProcessDirectory()
    for uid, name in (1000, "1000"), (1000, "ana"), (1001, "bo"):
        answer(monkeypatch, uids=SimpleNamespace(real=uid), username=name)
        clock.now += 20
        assert directory.identify(ME).user == name


def test_a_command_that_is_not_utf8_can_be_stored(monkeypatch):
    answer(monkeypatch, cmdline=["/opt/caf\udce9/train"])
    assert ProcessDirectory().identify(ME).command == "/opt/caf?/train"


def test_a_reused_pid_is_a_new_process(monkeypatch, clock, tmp_path):
    def started_at(tick):
        write(tmp_path / f"{ME}/stat", f"{ME} (python) S{' 1' * 18} {tick} 1 1")

    started_at(100)
    owned = [True]
    directory = ProcessDirectory(lambda _: owned[0])
    first = directory.identify(ME)
    owned[0] = False
    clock.now += 20
    assert directory.identify(ME).own, "an orphan stays part of the job"
    clock.now += 3
    answer(monkeypatch, create_time=first.started + 5, cmdline=["other"])
    assert directory.identify(ME).command == first.command, "while it is the same, nothing is read"
    clock.now += 3
    started_at(600)
    assert (directory.identify(ME).command, directory.identify(ME).own) == ("other", False)


def test_in_a_container_a_pid_counts_only_if_it_holds_a_gpu(monkeypatch, tmp_path):
    monkeypatch.delenv("GPUTUI_PROCFS")
    monkeypatch.setattr(processes, "procfs", lambda: tmp_path)
    (tmp_path / "self/ns").mkdir(parents=True)
    (tmp_path / "self/ns/pid").symlink_to("pid:[4026532999]")
    assert ProcessDirectory().identify(ME).warning == UNCONFIRMED
    (tmp_path / f"{ME}/fd").mkdir(parents=True)
    (tmp_path / f"{ME}/fd/7").symlink_to("/dev/nvidia0")
    assert ProcessDirectory().identify(ME).warning is None


def test_old_pids_are_forgotten(clock):
    directory = ProcessDirectory()
    for pid in range(5_000_000, 5_001_000):
        clock.now += 1
        directory.identify(pid)
    assert len(directory) < 100


@pytest.mark.parametrize(
    ("cgroup", "name"),
    [
        ("0::/system.slice/slurmstepd.scope/job_812/step_0/user/task_0", "slurm 812"),
        ("0::/kubepods.slice/kubepods-pod1a2b3c4d_11.slice/cri-containerd-0", "pod 1a2b3c4d"),
        (f"0::/system.slice/docker-{'ab' * 32}.scope", "docker abababababab"),
        ("0::/user.slice/user-1000.slice/session-3.scope", None),
    ],
)
def test_groups(cgroup, name):
    assert Process(1, group=workload(cgroup)).group_name == name
