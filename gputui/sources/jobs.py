"""Finds the family of each process on a GPU, and groups them into jobs."""

import math
import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from heapq import nsmallest

import psutil

from gputui.model.jobs import LOADER_WORKER, MAX_JOB_PROCESSES, RANK, Activity, Job
from gputui.model.processes import Process, Workload
from gputui.sources.cgroups import cpu_quota, workload
from gputui.sources.files import UNREADABLE, procfs, read_text
from gputui.sources.launches import Launched, is_one_launch, rank_of
from gputui.sources.process_table import ProcessTable
from gputui.sources.processes import MAX_COMMAND_LENGTH, slurm_job
from gputui.sources.secrets import masked_command, masked_text, masked_variable, program_name
from gputui.text import storable

LINGER_S = 120.0
"""How long a job whose processes live on may be without a GPU before it counts as ended."""
READS_A_ROUND = 192
"""Beyond this many, processes take turns, and each CPU figure is the mean of a longer time."""
_ADOPTIONS_A_ROUND = 128
_LIST_EVERY_S = 10.0
_SHARING_EVERY_S, _SHARING_CORE_SHARE = 20.0, 0.002
_REMEMBERED_IDS = 4096
_MOST_ANCESTORS = 64


@dataclass(eq=False)
class _Family:
    job: Job
    on_gpu_at: float
    on_gpu: Sequence[Process] = ()
    """What `job` was last described from."""


@dataclass(eq=False)
class _Member(Launched):
    read_at: float = field(kw_only=True)
    cpu_pct: int | None = None
    shared_mib: int | None = None
    measured_at: float = -math.inf
    family: _Family = field(init=False)
    listed: Process | None = None
    """As the driver's list last had it."""
    activity: Activity | None = None


class JobTracker:
    """A process stays in the job that it was first found in, whatever becomes of its parent."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._table = clock, ProcessTable()
        self._members: dict[int, _Member] = {}
        self._families: dict[object, _Family] = {}
        """By workload, or by the PID and start of the root."""
        self._latest: dict[int, Activity] = {}
        self._ids: dict[str, object] = {}
        self._outsiders: dict[int, int] = {}
        """The parent of every other process."""
        self._unexamined: set[int] = set()
        self._listing = -math.inf, b""
        self._may_measure_at = -math.inf
        self._around_us = workload(read_text(procfs() / "self/cgroup"))

    def read(self, on_gpus: Sequence[Process]) -> tuple[Activity, ...]:
        """By PID. A PID that may mean another process here is not followed."""
        now = self._clock()
        listed = {it.pid: it for it in on_gpus if not it.warning and it.started is not None}
        self._refresh(listed, now)
        before = len(self._members)
        for pid, process in listed.items():
            if pid not in self._members:
                self._found(process, now)
        has_grown = len(self._members) > before
        self._describe_jobs(listed, now)
        if self._members:
            self._adopt(now, has_grown=has_grown)
            self._measure_sharing(now)
        else:
            self._outsiders, self._unexamined = {}, set()
        found = {pid: self._activity(member) for pid, member in self._members.items()}
        for process in on_gpus:  # The driver lists one for a while after its end.
            last = self._latest.get(process.pid)
            if last and last.process.started == process.started and len(found) < MAX_JOB_PROCESSES:
                found.setdefault(process.pid, Activity(last.process, last.job, last.role))
        self._latest = found
        return tuple(found[pid] for pid in sorted(found))

    def _refresh(self, listed: dict[int, Process], now: float) -> None:
        def last_read(member: _Member) -> float:
            return member.read_at - 5 * (member.process.pid in listed)

        for member in nsmallest(READS_A_ROUND, self._members.values(), key=last_read):
            pid, old, stat = member.process.pid, member.stat, self._table.stat(member.process.pid)
            if stat is None or stat.start != old.start:
                del self._members[pid]
                continue
            if now - member.read_at >= 0.2:  # The kernel counts in hundredths of a second.
                member.cpu_pct = max(
                    0, round(100 * (stat.cpu_s - old.cpu_s) / (now - member.read_at))
                )
                member.stat, member.read_at = stat, now
            if stat.is_fork != old.is_fork or (stat.name != old.name and not stat.is_fork):
                del self._members[pid]  # It runs another program, which may be a new launch.
                self._outsiders[pid] = stat.parent
                self._unexamined.add(pid)
                if stat.parent not in self._members and (fresh := self._examined(pid, now)):
                    self._join(fresh, member.family)
            elif stat.parent != member.process.parent:
                member.process = replace(member.process, parent=stat.parent)

    def _found(self, process: Process, now: float) -> None:
        """Climbs from a process on a GPU to the root of its launch, or to a known job."""
        if not (first := self._examined(process.pid, now)):
            return
        first.rank = self._table.patiently(partial(rank_of, process.pid))
        group = process.group
        if group and group.kind != "slurm" and group == self._around_us:
            group = None
        line, family = [first], self._families.get(group)
        while len(line) < _MOST_ANCESTORS and (pid := line[-1].stat.parent) > 0:
            parent = self._members.get(pid) or self._examined(pid, now)
            if not parent or parent.stat.start > line[-1].stat.start:
                break
            if group:
                is_inside = parent.program != "slurmstepd" and group == self._table.patiently(
                    partial(_workload, pid)
                )
            else:
                is_inside = pid > 1 and is_one_launch(parent, line[-1])
            if not is_inside:
                break
            if pid in self._members:
                family = family or parent.family
                break
            line.append(parent)
        root = line[-1].process
        if family is None:
            key = group or (root.pid, line[-1].stat.start)
            id_ = self._unique(group.id if group else str(root.pid), key)
            job = Job(id_, workload=group, pid=root.pid, started=root.started)
            family = self._families.setdefault(key, _Family(job, now))
        for member in line:
            self._join(member, family)

    def _unique(self, wanted: str, key: object) -> str:
        id_, count = wanted, 1
        while self._ids.setdefault(id_, key) != key:
            id_ = f"{wanted}-{(count := count + 1)}"
        if len(self._ids) > _REMEMBERED_IDS:
            del self._ids[next(it for it, of in self._ids.items() if of not in self._families)]
        return id_

    def _join(self, member: _Member, family: _Family) -> None:
        if len(self._members) < MAX_JOB_PROCESSES:
            member.family, pid = family, member.process.pid
            member.process = replace(member.process, group=family.job.workload, own=family.job.own)
            self._members[pid] = member
            self._outsiders.pop(pid, None)

    def _describe_jobs(self, listed: dict[int, Process], now: float) -> None:
        on_gpu: dict[_Family, list[Process]] = {}
        for pid, process in listed.items():
            if member := self._members.get(pid):
                if process != member.listed:
                    if member.listed is None and member.rank is None:
                        member.rank = self._table.patiently(partial(rank_of, pid))
                    member.listed = process
                    member.process = replace(process, parent=member.stat.parent)
                on_gpu.setdefault(member.family, []).append(process)
        for family, processes in on_gpu.items():
            family.on_gpu_at = now
            if processes != family.on_gpu:
                family.on_gpu, family.job = processes, self._described(family.job, processes)
        alive = {it.family for it in self._members.values() if it.stat.state != "Z"}
        for key, family in list(self._families.items()):
            if family not in alive or now - family.on_gpu_at > LINGER_S:
                del self._families[key]
                self._members = {
                    p: it for p, it in self._members.items() if it.family is not family
                }

    def _described(self, job: Job, on_gpu: Sequence[Process]) -> Job:
        main = min(on_gpu, key=lambda it: (it.started or 0, it.pid))
        command = main.command
        parent = self._members.get(self._members[main.pid].stat.parent)
        if parent and "from multiprocessing." in (command or ""):  # A spawned child's says nothing.
            command = parent.process.command
        folder = self._table.patiently(lambda: psutil.Process(main.pid).cwd())
        return replace(
            job,
            user=main.user,
            name=program_name(command or "") or None,
            command=command,
            folder=storable(masked_text(folder[:MAX_COMMAND_LENGTH])) if folder else None,
            cores_allowed=_cores_allowed(on_gpu),
            ram_allowed_mib=max((it.ram_allowed_mib or 0 for it in on_gpu), default=0) or None,
            own=job.own or any(it.own for it in on_gpu),
        )

    def _adopt(self, now: float, *, has_grown: bool) -> None:
        """Looks at each new process of the machine once, and takes in the children of members."""
        newest = self._table.newest_pid()
        if has_grown or newest != self._listing[1] or now - self._listing[0] >= _LIST_EVERY_S:
            self._listing, pids = (now, newest), self._table.pids()
            for pid in self._members.keys() - pids if pids else ():
                del self._members[pid]
            for pid in self._outsiders.keys() - pids:
                del self._outsiders[pid]
            for pid in pids - self._outsiders.keys() - self._members.keys():
                stat = self._table.stat(pid)
                self._outsiders[pid] = stat.parent if stat else 0
                self._unexamined.add(pid)
        if has_grown:
            self._unexamined = set(self._outsiders)
        left = _ADOPTIONS_A_ROUND
        while due := sorted(p for p in self._unexamined if self._outsiders.get(p) in self._members):
            for pid in due:
                if not left or len(self._members) >= MAX_JOB_PROCESSES - _ADOPTIONS_A_ROUND:
                    return  # The room that is left is for processes on a GPU.
                left -= 1
                self._unexamined.remove(pid)
                child = self._examined(pid, now)
                parent = child and self._members.get(child.stat.parent)
                if child and parent and _belongs(parent, child):
                    self._join(child, parent.family)
        self._unexamined.clear()

    def _examined(self, pid: int, now: float) -> _Member | None:
        if not (stat := self._table.stat(pid)):
            return None
        started = None
        with suppress(psutil.Error, *UNREADABLE):
            started = psutil.Process(pid).create_time()
        arguments = self._table.patiently(lambda: psutil.Process(pid).cmdline()) or [stat.name]
        command, program = _command(tuple(it[: 4 * MAX_COMMAND_LENGTH] for it in arguments[:200]))
        owner = self._table.owner(pid)
        process = Process(pid, self._table.name_of(owner), command, started, parent=stat.parent)
        return _Member(process, stat, arguments[:8], program, owner, read_at=now)

    def _measure_sharing(self, now: float) -> None:
        """Forked workers take turns, within a share of one core."""
        forks = (it for it in self._members.values() if it.stat.is_fork)
        due = [it for it in forks if now - it.measured_at >= _SHARING_EVERY_S]
        self._may_measure_at = max(self._may_measure_at, now - _SHARING_EVERY_S / 2)
        for member in sorted(due, key=lambda it: it.measured_at):
            if parent := self._members.get(member.stat.parent):
                if member.shared_mib is None:  # It began by sharing all that it had.
                    member.shared_mib = min(member.stat.ram_mib, parent.stat.ram_mib)
                if self._may_measure_at <= now:
                    start, member.measured_at = time.process_time(), now
                    shared = self._table.shared_mib(member.process.pid)
                    member.shared_mib = member.shared_mib if shared is None else shared
                    self._may_measure_at += (time.process_time() - start) / _SHARING_CORE_SHARE

    def _activity(self, member: _Member) -> Activity:
        stat, parent = member.stat, self._members.get(member.stat.parent)
        role = ""
        if member.rank is not None:
            role = f"{RANK}{member.rank}"
        elif stat.name == "pt_data_worker":
            role = LOADER_WORKER
        elif parent and parent.listed and not member.listed and _is_worker(member):
            role = "worker"
        inherited = min(member.shared_mib or 0, stat.ram_mib) if parent and stat.is_fork else None
        figures = stat.state, stat.threads, member.cpu_pct, stat.ram_mib, inherited
        activity = Activity(member.process, member.family.job, role, *figures)
        if activity != member.activity:
            member.activity = activity
        return member.activity or activity


@lru_cache(maxsize=256)
def _command(arguments: tuple[str, ...]) -> tuple[str | None, str]:
    command = storable(masked_command(arguments, MAX_COMMAND_LENGTH))
    return command or None, program_name(command)


def _is_worker(member: _Member) -> bool:
    return member.stat.is_fork or "--multiprocessing-fork" in member.arguments


def _belongs(parent: _Member, child: _Member) -> bool:
    if child.program == "gputui" or child.process.pid == os.getpid():
        return False
    return bool(parent.family.job.workload) or is_one_launch(parent, child)


def _workload(pid: int) -> Workload | None:
    return workload(read_text(procfs() / f"{pid}/cgroup"), lambda: slurm_job(psutil.Process(pid)))


def _cores_allowed(processes: Sequence[Process]) -> float | None:
    """Ranks may each be pinned to cores of their own."""
    each = max(it.cores_allowed or 0 for it in processes)
    cores: set[int] = set()
    if sys.platform == "linux" and len(processes) > 1:
        for process in processes:
            with suppress(OSError):
                cores |= os.sched_getaffinity(process.pid)
    quota = cpu_quota(read_text(procfs() / f"{processes[0].pid}/cgroup")) or math.inf
    return float(max(each, min(len(cores), quota))) or None


def environment_of(process: Process) -> dict[str, str] | str:
    """Masked and sorted, or why it cannot be read. It may block, and is never stored."""
    if process.warning:
        return process.warning
    try:
        found = psutil.Process(process.pid)
        if process.started is None or abs(found.create_time() - process.started) > 1:
            return "it has ended"
        variables = sorted(found.environ().items())
    except psutil.AccessDenied:
        return "only its owner may read its environment"
    except (psutil.Error, *UNREADABLE):
        return "it has ended"
    return {storable(name): storable(masked_variable(name, value)) for name, value in variables}
