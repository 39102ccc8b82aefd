"""Finds out who is behind the PIDs that a driver reports."""

import os
import re
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple, TypeVar

import psutil

from gputui.model.processes import Process
from gputui.sources.cgroups import cpu_quota, ram_limit_mib, workload
from gputui.sources.files import UNREADABLE, procfs, read_text
from gputui.sources.process_table import ProcessTable, TimeLimit
from gputui.sources.secrets import masked_command
from gputui.text import storable

T = TypeVar("T")

MAX_COMMAND_LENGTH = 1000
NOT_HERE = "not visible here: it has ended, or this is a container without --pid=host"
UNCONFIRMED = "in this container the PID may belong to another process; try --pid=host"
ZOMBIE = "zombie: it has ended"
_HOST_PID_NAMESPACE = "pid:[4026531836]"
_GPU_NODES = "/dev/nvidia", "/dev/dxg", "/dev/dri/", "/dev/kfd"
_SLURM_STEP = re.compile(r"slurmstepd: \[(\d{1,10})\.")
_TRUST_FOR_S = 2.5
"""Too short for another process to get the PID and open a GPU."""
_REREAD_AFTER_S = 15.0
_FORGET_AFTER_S = 60.0
_from_ancestors = TimeLimit()


class _Entry(NamedTuple):
    process: Process
    read_at: float
    seen_at: float
    start: float | None = None
    """As `Stat` has it."""


class ProcessDirectory:
    def __init__(self, is_own: Callable[[psutil.Process], bool] = lambda _: False) -> None:
        self._is_own = is_own
        self._from_memory, self._from_name_service = TimeLimit(), TimeLimit(most_stuck=1)
        self._entries: dict[int, _Entry] = {}
        self._users: dict[int, str] = {}
        self._table = ProcessTable()
        self._limits: dict[tuple[str, int], tuple[float | None, int | None]] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def identify(self, pid: int) -> Process:
        now = time.monotonic()
        entry = self._entries.get(pid)
        if entry and now - entry.seen_at < _TRUST_FOR_S:
            return entry.process
        if entry is None:
            self._forget(now - _FORGET_AFTER_S)
        self._entries[pid] = entry = self._checked(pid, entry, now)
        return entry.process

    def _checked(self, pid: int, entry: _Entry | None, now: float) -> _Entry:
        known, stat = entry.process if entry else Process(pid), self._table.stat(pid)
        # Programs rename and pin themselves, and limits change, so now and then all is read again.
        fresh = entry and now - entry.read_at < _REREAD_AFTER_S
        if entry and fresh and stat and stat.start == entry.start and stat.state != "Z":
            return entry._replace(seen_at=now)
        try:
            found = psutil.Process(pid)
            if found.status() == psutil.STATUS_ZOMBIE:
                return _Entry(replace(known, warning=ZOMBIE), 0, now)
            process = self._describe(found)
            if known.own and process.started == known.started:  # It may have been orphaned since.
                process = replace(process, own=True)
            return _Entry(process, now, now, stat.start if stat else None)
        except psutil.ZombieProcess:
            return _Entry(replace(known, warning=ZOMBIE), 0, now)
        except (psutil.Error, *UNREADABLE):
            return _Entry(replace(known, warning=NOT_HERE), 0, now)

    def _describe(self, found: psutil.Process) -> Process:
        user = self._user(found)
        arguments = self._from_memory(lambda: _if_allowed(found.cmdline))
        arguments = arguments or [_if_allowed(found.name) or ""]
        command = masked_command(arguments, MAX_COMMAND_LENGTH)
        cgroups = read_text(procfs() / str(found.pid) / "cgroup")
        quota, ram_mib = self._limits_of(cgroups)
        return Process(
            pid=found.pid,
            user=storable(user or "") or None,
            command=storable(command) or None,
            started=_if_allowed(found.create_time),
            group=workload(cgroups, lambda: slurm_job(found)),
            own=bool(_if_allowed(lambda: self._is_own(found))),
            warning=None if _shares_driver_pids() or holds_gpu(found.pid) else UNCONFIRMED,
            cores_allowed=_fewest_cores(found, quota),
            ram_allowed_mib=ram_mib,
        )

    def _limits_of(self, cgroups: str) -> tuple[float | None, int | None]:
        """Read once for all of a cgroup's processes that are described in the same second."""
        key = cgroups, int(time.monotonic())
        if not (limits := self._limits.get(key)):
            limits = cpu_quota(cgroups), ram_limit_mib(cgroups)
            # A new dictionary, since each GPU may have a thread of its own.
            self._limits = {k: it for k, it in self._limits.items() if k[1] == key[1]} | {
                key: limits
            }
        return limits

    def _user(self, found: psutil.Process) -> str | None:
        """Asking takes a thread, so a name is kept. A number means that none was found yet."""
        uid: int | None = None
        if sys.platform != "win32":
            uid = _if_allowed(lambda: found.uids().real)
        if uid in self._users:
            return self._users[uid]
        name = self._from_name_service(lambda: _if_allowed(found.username))
        if uid is not None and name and not name.isdecimal():
            self._users[uid] = name
        return name

    def _forget(self, unseen_since: float) -> None:
        for pid, entry in list(self._entries.items()):
            if entry.seen_at < unseen_since:
                self._entries.pop(pid, None)


def _if_allowed(read: Callable[[], T]) -> T | None:
    try:
        return read()
    except psutil.AccessDenied:
        return None


def cores_allowed(found: psutil.Process) -> float | None:
    return _fewest_cores(found, cpu_quota(read_text(procfs() / f"{found.pid}/cgroup")))


def _fewest_cores(found: psutil.Process, quota: float | None) -> float | None:
    return min(filter(None, (float(_affinity(found)), quota)), default=None)


def _affinity(found: psutil.Process) -> int:
    """How many cores its threads may use between them, or 0 if that is not known.

    OpenMP pins the main thread to one core, and gives the others to its workers.
    """
    cores: set[int] = set()
    with suppress(psutil.Error, AttributeError, *UNREADABLE):  # Not every system has affinity.
        if sys.platform != "darwin":
            cores.update(found.cpu_affinity() or ())
        if sys.platform == "linux" and len(cores) < (os.cpu_count() or 0):
            for thread in (procfs() / str(found.pid) / "task").iterdir():
                with suppress(ProcessLookupError):
                    cores |= os.sched_getaffinity(int(thread.name))
    return len(cores)


@lru_cache(maxsize=1024)  # psutil tells processes apart by PID and start.
def slurm_job(found: psutil.Process) -> str | None:
    return _from_ancestors(lambda: _read_slurm_job(found))


def _read_slurm_job(found: psutil.Process) -> str | None:
    """Anyone may read the title of the step's daemon. An orphan has only its environment."""
    with suppress(psutil.Error, *UNREADABLE):
        for parent in found.parents():
            if title := _SLURM_STEP.match(" ".join(_if_allowed(parent.cmdline) or ())):
                return title[1]
    with suppress(psutil.Error, *UNREADABLE):
        if number := re.fullmatch("[0-9]{1,10}", found.environ().get("SLURM_JOB_ID", "")):
            return number[0]
    return None


def _shares_driver_pids() -> bool:
    """Drivers report the host's PIDs, which mean something else inside a PID namespace."""
    link = procfs() / "self/ns/pid"
    moved = "GPUTUI_PROCFS" in os.environ
    return moved or not link.is_symlink() or str(link.readlink()) == _HOST_PID_NAMESPACE


def holds_gpu(pid: int) -> bool:
    with suppress(OSError):
        for descriptor in (procfs() / str(pid) / "fd").iterdir():
            with suppress(OSError):
                if str(descriptor.readlink()).startswith(_GPU_NODES):
                    return True
    return False
