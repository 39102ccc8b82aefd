import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import psutil
import pytest

from gputui.sources import processes
from gputui.sources.cgroups import cpu_quota, ram_limit_mib, workload
from gputui.sources.processes import ProcessDirectory

ME = os.getpid()
SLUID_PATH = "0::/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_0/user/task_0"
GIB = 2**30


@pytest.mark.parametrize(
    ("cgroup", "name"),
    [
        (SLUID_PATH, "slurm sEKNKTV3WPV500"),
        ("0::/system.slice/slurmstepd.scope/system", None),
        ("0::/../../../../sEKNKTV3WPV500/step_batch/user/task_0", "slurm sEKNKTV3WPV500"),
        ("0::/../../../../job_812/step_0/user/task_0", "slurm 812"),
        ("4:memory:/../../../uid_1000/job_812/step_0", "slurm 812"),
        ("0::/../../kubepods-besteffort-pod1a2b3c4d_11.slice/cri-containerd-0", "pod 1a2b3c4d"),
        (f"0::/../../pod1a2b3c4d-11/{'ab' * 32}", "pod 1a2b3c4d"),
        (f"0::/../../../burstable/pod1a2b3c4d-11/{'ab' * 32}", "pod 1a2b3c4d"),
        (f"0::/../{'ab' * 32}", "container abababababab"),
        ("0::/user.slice/job_5", None),
        ("0::/", None),
    ],
)
def test_groups_of_new_slurm_and_from_inside_a_namespace(cgroup, name):
    assert workload(cgroup) == (name and tuple(name.split()))


@pytest.mark.parametrize(
    ("cgroup", "name"),
    [
        (SLUID_PATH, "slurm 77"),
        ("0::/", "slurm 77"),
        ("0::/../../../step_1/user/task_0", "slurm 77"),
        ("0::/system.slice/slurmstepd.scope/job_812/step_0", "slurm 812"),
        ("0::/user.slice/session-3.scope", None),
    ],
)
def test_the_number_of_a_job_comes_from_its_environment_if_the_path_lacks_it(tree, cgroup, name):
    program = [sys.executable, "-Sc", "print(flush=True); input()"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(program, env=os.environ | {"SLURM_JOB_ID": "77"}, **pipes) as child:
        child.stdout.readline()
        tree({f"{child.pid}/cgroup": cgroup})
        found = ProcessDirectory().identify(child.pid)
        child.kill()
    assert found.group_name == name


def test_the_number_of_anyones_job_comes_from_the_title_of_its_step(tree):
    program = ["slurmstepd: [3385.0]", "-c", "cat; true"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(program, executable="/bin/sh", bufsize=0, **pipes) as step:
        step.stdin.write(b"\n")
        step.stdout.readline()
        (task,) = psutil.Process(step.pid).children()
        tree({f"{task.pid}/cgroup": SLUID_PATH})
        assert ProcessDirectory().identify(task.pid).group == ("slurm", "3385")


def test_the_tightest_limits_along_a_version_2_hierarchy(tree):
    tree(
        {
            "v2/a/cpu.max": "400000 100000",
            "v2/a/b/cpu.max": "75000 50000",
            "v2/a/b/c/cpu.max": "max 100000",
            "v2/a/memory.max": 8 * GIB,
            "v2/a/b/memory.max": 16 * GIB,
            "v2/a/b/c/memory.max": "max",
            "v2/a/d/memory.high": 2 * GIB,
        }
    )
    assert (cpu_quota("0::/a/b/c"), ram_limit_mib("0::/a/b/c")) == (1.5, 8192)
    assert (cpu_quota("0::/a/d"), ram_limit_mib("0::/a/d")) == (4, 2048)
    assert (cpu_quota("0::/e"), ram_limit_mib("0::/e")) == (None, None)


def test_the_tightest_limits_along_version_1_hierarchies(tree):
    tree(
        {
            "cpu/cpu.cfs_quota_us": -1,
            "cpu/cpu.cfs_period_us": 100000,
            "cpu/a/cpu.cfs_quota_us": 250000,
            "cpu/a/cpu.cfs_period_us": 100000,
            "memory/memory.limit_in_bytes": 9223372036854771712,
            "memory/m/memory.limit_in_bytes": GIB,
        }
    )
    limited, free = "5:cpuset:/\n4:memory:/m/n\n3:cpu,cpuacct:/a/b\n0::/", "4:memory:/\n3:cpu:/"
    assert (cpu_quota(limited), ram_limit_mib(limited)) == (2.5, 1024)
    assert (cpu_quota(free), ram_limit_mib(free)) == (None, None)


@pytest.mark.parametrize(
    ("root", "ours", "theirs"),
    [("/", "/", "/../other"), ("/docker/a", "/docker/a", "/docker/ab"), ("/..", "/../a", "/")],
)
def test_a_containers_limit_is_not_given_to_a_process_outside_it(tree, root, ours, theirs):
    tree({"v2/memory.max": GIB}, root)
    assert (ram_limit_mib(f"0::{ours}"), ram_limit_mib(f"0::{theirs}")) == (1024, None)


def test_a_process_has_the_fewer_of_affinity_and_quota_as_they_are_now(tree, monkeypatch):
    clock = SimpleNamespace(now=1000.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(processes, "time", clock)
    directory = ProcessDirectory()
    tree({f"{ME}/cgroup": "0::/a", "v2/a/cpu.max": "900000000 100000"})
    found = directory.identify(ME)
    assert (found.cores_allowed, found.ram_allowed_mib) == (len(os.sched_getaffinity(0)), None)
    assert isinstance(found.cores_allowed, float)
    tree({"v2/a/cpu.max": "50000 100000", "v2/a/memory.max": GIB})
    clock.now += 20
    found = directory.identify(ME)
    assert (found.cores_allowed, found.ram_allowed_mib) == (0.5, 1024)


def test_affinity_is_that_of_all_threads_together():
    cores, done = os.sched_getaffinity(0), threading.Event()
    worker = threading.Thread(target=done.wait)
    worker.start()
    unpinned = ProcessDirectory().identify(ME).cores_allowed
    try:
        os.sched_setaffinity(ME, {min(cores)})
        assert ProcessDirectory().identify(ME).cores_allowed == unpinned
    finally:
        os.sched_setaffinity(ME, cores)
        done.set()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        os.sched_setaffinity(child.pid, {min(cores)})
        assert ProcessDirectory().identify(child.pid).cores_allowed == min(1, unpinned)
