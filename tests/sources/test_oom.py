"""On made-up trees of /proc and cgroups, laid out as the kernel's documentation has them."""

import shutil

import pytest

from gputui.sources.oom import OomWatch, oom_kills

JOB, STEP = "slurm/job_7", "slurm/job_7/step_0"


def state(version, *, machine=0, here=0, limit_hits=0):
    files = {"vmstat": f"pgfault 5\noom_kill {machine}"}
    if version == 1:
        return files | {
            "9/cgroup": f"4:memory:/{STEP}\n0::/",
            f"memory/{JOB}/memory.limit_in_bytes": 2**30,
            f"memory/{JOB}/memory.failcnt": limit_hits,
            f"memory/{STEP}/memory.oom_control": f"oom_kill_disable 0\noom_kill {here}",
        }
    return files | {
        "9/cgroup": f"0::/{STEP}",
        f"v2/{JOB}/memory.max": 2**30,
        f"v2/{JOB}/memory.events": f"max 90\noom {limit_hits}\noom_kill {here}",
        f"v2/{STEP}/memory.max": "max",
        f"v2/{STEP}/memory.events": f"max 0\noom 0\noom_kill {here}",
    }


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    ("after", "killer"),
    [
        ({"machine": 4, "here": 1, "limit_hits": 1}, "cgroup"),
        ({"machine": 4, "here": 1}, "kernel"),
        ({"machine": 4}, None),
        ({"machine": 3, "limit_hits": 5}, None),
    ],
)
def test_a_kill_counts_only_in_its_own_cgroup(tree, version, after, killer):
    tree(state(version, machine=3))
    watch = OomWatch(9)
    tree(state(version, **after))
    assert watch.killer(-9) == killer


def test_an_old_kill_explains_nothing_and_a_cgroup_may_be_gone(tree, tmp_path):
    tree(state(2))
    now = [0]
    watch = OomWatch(9, lambda: now[0])
    tree(state(2, machine=1, here=1, limit_hits=1))
    watch.note(oom_kills())
    now[0] = 30
    assert [watch.killer(code) for code in (-9, 1, 0)] == [None, "cgroup", None]
    tree(state(2, machine=2))
    shutil.rmtree(tmp_path / "v2/slurm")
    assert watch.killer(-9) == "either"
