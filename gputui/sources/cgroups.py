"""What a process's cgroups tell: its Slurm job, pod or container, and its limits."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from gputui.model.processes import Workload
from gputui.sources.files import procfs, read_number, read_text

# Inside a cgroup namespace, `/..` stands for the start of a path, so no pattern relies on it.
_KINDS = (
    (r"(?:slurm.*?|/\.\.(?:/uid_\d+)?)/job_(\d+)", "slurm"),
    (r"(?:slurmstepd\.scope|/\.\.)/(s[0-9A-Z]{13})/step_", "slurm"),
    (r"(?:kubepods.*?|/\.\.(?:/burstable|/besteffort)?/)pod([0-9a-f]{8})", "pod"),
    (r"docker[/-]([0-9a-f]{12})", "docker"),
    (r"libpod-(?:conmon-)?([0-9a-f]{12})", "podman"),
    (r"(?:containerd|crio|nerdctl)[/:-]([0-9a-f]{12})", "container"),
    (r"lxc(?:\.payload)?[./]([^/\n]+)", "lxc"),
    (r"/\.\./([0-9a-f]{12})[0-9a-f]{52}\b", "container"),
)
_IN_OWN_NAMESPACE = re.compile(r"(?m)^(?:0:|\d+:memory):(?:/\.\.)*/(?:$|step_|user/task_|task_)")
_UNIFIED = ""
"""The controller that version 2's one hierarchy is listed under."""
_NO_LIMIT = 2**62
"""Version 1 writes a number near 2^63 where version 2 writes `max`."""


def workload(
    cgroup_file: str, slurm_job: Callable[[], str | None] = lambda: None
) -> Workload | None:
    """`slurm_job` is asked for the job's number where the path lacks it.

    Since 26.05, Slurm names the cgroup by an id (SLUID) that `squeue` does not show by default.
    """
    for pattern, kind in _KINDS:
        if match := re.search(pattern, cgroup_file):
            unnumbered = kind == "slurm" and not match[1].isdecimal()
            return Workload(kind, (unnumbered and slurm_job()) or match[1])
    if _IN_OWN_NAMESPACE.search(cgroup_file) and (job := slurm_job()):
        return Workload("slurm", job)
    return None


def cpu_quota(cgroup_file: str) -> float | None:
    """In cores: the tightest of the cgroup and its ancestors."""
    pairs = [read_text(it / "cpu.max").partition(" ")[::2] for it in _levels(cgroup_file, _UNIFIED)]
    pairs += [
        (read_text(it / "cpu.cfs_quota_us"), read_text(it / "cpu.cfs_period_us"))
        for it in _levels(cgroup_file, "cpu")
    ]
    shares = (
        int(quota) / int(period)
        for quota, period in pairs
        if quota.isdecimal() and period.isdecimal() and int(period)
    )
    return min(shares, default=None)


def throttled_s(cgroup_file: str) -> float | None:
    """How long a quota has kept its processes from running: the most of any level."""
    levels = *_levels(cgroup_file, _UNIFIED), *_levels(cgroup_file, "cpu")
    found = (
        int(number) / (1e6 if unit == "usec" else 1e9)
        for level in levels
        for unit, number in re.findall(
            r"throttled_(usec|time) (\d+)", read_text(level / "cpu.stat")
        )
    )
    return max(found, default=None)


def ram_limit_mib(cgroup_file: str) -> int | None:
    """The tightest too. Past `memory.high` a job is not killed, but it all but stops."""
    names = "memory.max", "memory.high"
    files = [it / name for it in _levels(cgroup_file, _UNIFIED) for name in names]
    files += [it / "memory.limit_in_bytes" for it in _levels(cgroup_file, "memory")]
    limits = (limit >> 20 for limit in map(read_number, files) if limit and limit < _NO_LIMIT)
    return min(limits, default=None)


class OomCounts(NamedTuple):
    kills: int | None
    """Of processes in the cgroup."""
    limit_hits: dict[Path, int]
    """For it and each ancestor that has a limit: how often that was in the way."""


def oom_counts(cgroup_file: str) -> OomCounts:
    def counted(path: Path, name: str) -> int | None:
        found = re.search(rf"(?m)^{name} (\d+)", read_text(path))
        return int(found[1]) if found else None

    kills, hits = None, {}
    for level in _levels(cgroup_file, _UNIFIED):
        kills = counted(level / "memory.events", "oom_kill")
        if read_number(level / "memory.max"):
            hits[level] = counted(level / "memory.events", "oom") or 0
    for level in _levels(cgroup_file, "memory"):
        kills = counted(level / "memory.oom_control", "oom_kill")
        if (read_number(level / "memory.limit_in_bytes") or _NO_LIMIT) < _NO_LIMIT:
            failures = level / "memory.failcnt", level / "memory.memsw.failcnt"
            hits[level] = sum(read_number(it) or 0 for it in failures)
    return OomCounts(kills, hits)


class _Mount(NamedTuple):
    controllers: list[str]
    root: str
    """The cgroup at the top of the mount. In a container, that is the container's own."""
    folder: Path


def _levels(cgroup_file: str, controller: str) -> Iterator[Path]:
    """The folders of a cgroup and its ancestors, as far as they are mounted here."""
    for controllers, path in re.findall(r"(?m)^\d+:([^:\n]*):(.*)", cgroup_file):
        if controller not in controllers.split(","):
            continue
        for mount in _mounts(procfs()):
            if controller in mount.controllers and f"{path}/".startswith(f"{mount.root}/"):
                below = list(filter(None, path[len(mount.root) :].split("/")))
                if ".." not in below:
                    yield from (mount.folder.joinpath(*below[:n]) for n in range(len(below) + 1))


@lru_cache(maxsize=1)
def _mounts(proc: Path) -> list[_Mount]:
    row = r"(?m)^\S+ \S+ \S+ (\S+) (\S+) .* - cgroup(2?) \S+ (\S+)$"
    return [
        _Mount([_UNIFIED] if unified else options.split(","), root.rstrip("/"), Path(folder))
        for root, folder, unified, options in re.findall(row, read_text(proc / "self/mountinfo"))
    ]
