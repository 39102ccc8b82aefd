"""Finds out who is behind the PIDs that a driver reports."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple, TypeVar

import psutil

from gputui.model.processes import Process
from gputui.sources.cgroups import group_name
from gputui.sources.roots import UNREADABLE, procfs, read_text
from gputui.sources.secrets import masked_command
from gputui.text import storable

T = TypeVar("T")

MAX_COMMAND_LENGTH = 1000
NOT_HERE = "not visible here: it has ended, or this is a container without --pid=host"
UNCONFIRMED = "in this container the PID may belong to another process; try --pid=host"
ZOMBIE = "zombie: it has ended"
_HOST_PID_NAMESPACE = "pid:[4026531836]"
_GPU_NODES = "/dev/nvidia", "/dev/dxg", "/dev/dri/", "/dev/kfd"
_TRUST_FOR_S = 2.5
"""Too short for another process to get the PID and open a GPU."""
_REREAD_AFTER_S = 15.0
_FORGET_AFTER_S = 60.0


class _Entry(NamedTuple):
    process: Process
    read_at: float
    seen_at: float


class ProcessDirectory:
    def __init__(self, is_own: Callable[[psutil.Process], bool] = lambda _: False) -> None:
        self._is_own = is_own
        self._entries: dict[int, _Entry] = {}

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
        known = entry.process if entry else Process(pid)
        try:
            found = psutil.Process(pid)
            if found.status() == psutil.STATUS_ZOMBIE:
                return _Entry(replace(known, doubt=ZOMBIE), 0, now)
            # Programs rename themselves after they start, so the command is read again.
            fresh = entry and now - entry.read_at < _REREAD_AFTER_S
            if entry and fresh and found.create_time() == known.started:
                return entry._replace(seen_at=now)
            process = self._describe(found)
            if known.own and process.started == known.started:  # It may have been orphaned since.
                process = replace(process, own=True)
            return _Entry(process, now, now)
        except psutil.ZombieProcess:
            return _Entry(replace(known, doubt=ZOMBIE), 0, now)
        except (psutil.Error, *UNREADABLE):
            return _Entry(replace(known, doubt=NOT_HERE), 0, now)

    def _describe(self, found: psutil.Process) -> Process:
        arguments = _if_allowed(found.cmdline) or [_if_allowed(found.name) or ""]
        command = masked_command(arguments, MAX_COMMAND_LENGTH)
        return Process(
            pid=found.pid,
            user=storable(_if_allowed(found.username) or "") or None,
            command=storable(command) or None,
            started=_if_allowed(found.create_time),
            group=group_name(read_text(procfs() / str(found.pid) / "cgroup")),
            own=bool(_if_allowed(lambda: self._is_own(found))),
            doubt=None if _shares_driver_pids() or _holds_gpu(found.pid) else UNCONFIRMED,
        )

    def _forget(self, unseen_since: float) -> None:
        for pid, entry in list(self._entries.items()):
            if entry.seen_at < unseen_since:
                self._entries.pop(pid, None)


def _if_allowed(read: Callable[[], T]) -> T | None:
    try:
        return read()
    except psutil.AccessDenied:
        return None


def _shares_driver_pids() -> bool:
    """Drivers report the host's PIDs, which mean something else inside a PID namespace."""
    link = procfs() / "self/ns/pid"
    moved = "GPUTUI_PROCFS" in os.environ
    return moved or not link.is_symlink() or str(link.readlink()) == _HOST_PID_NAMESPACE


def _holds_gpu(pid: int) -> bool:
    with suppress(OSError):
        for descriptor in (procfs() / str(pid) / "fd").iterdir():
            with suppress(OSError):
                if str(descriptor.readlink()).startswith(_GPU_NODES):
                    return True
    return False
