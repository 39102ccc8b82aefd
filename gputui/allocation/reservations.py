"""The GPUs that `gputui free` has given to one user's launches, which may not show on them yet.

Nothing has to release a reservation: it counts only while a process that it names is alive.
"""

import json
import os
import re
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import psutil

from gputui.errors import GputuiError
from gputui.model.processes import is_same_start
from gputui.native.files import lock, open_movable
from gputui.sources.process_table import TimeLimit

LOADING_S = 300.0
"""How long a job may take to claim its GPU and its memory."""
_HANDOVER_S, _SLOW_HANDOVER_S = 1.5, 10.0
"""For a shell to start the job once the answer is printed; and for the printing."""
_LOCK_TIMEOUT_S = 20.0
_ASKS = re.compile(r"(?:/|-m )gputui free\b|from gputui\.\S+ import main")
_FILTERS = "tee", "cat", "head", "tail", "grep", "sed", "awk", "tr", "cut", "ts", "less"
_FOLDER = "GPUTUI_RUNTIME_DIR"


class Grant(NamedTuple):
    gpus: Sequence[str]
    time: float
    pid: int
    started: float
    has_command: bool
    """Then the process becomes the job. Otherwise it only prints, and ends."""
    shell: Sequence[float]
    """The PID and start of the process that took in the printed answer, if one did."""
    value: Mapping[str, str]
    """The variables by which a job that was given these GPUs is known. One is enough."""
    bystanders: Sequence[int]
    """The processes that had such a variable already."""
    before: Mapping[str, str | None]
    """What those variables were for the call, and so what limited it."""

    @property
    def age(self) -> float:
        return time.time() - self.time


class Reservations:
    """Made by `reservations`, whose lock keeps it true."""

    def __init__(self, grants: Sequence[Grant], asked_at: float) -> None:
        self.holders: dict[str, int] = {}
        """By GPU, the PID of the job that has it."""
        self.loading: set[str] = set()
        """Those of them whose job may yet take more memory."""
        self.offered: set[str] = set()
        """Printed by another call while this one ran. A job may be about to start on them."""
        self.unsettled: set[str] = set()
        """Those of them for which it is too early to say that none will."""
        self.grants: list[Grant] = []
        me = psutil.Process()
        self._lineage = {it.pid for it in (me, *me.parents())}
        for grant in grants:
            lives = _lives(grant.pid, grant.started)
            if grant.age > LOADING_S and not (lives and grant.has_command):
                self.grants += [grant] if grant.shell and _lives(*grant.shell) else []
                continue
            self.grants.append(grant)
            carriers = self._carriers(grant) if grant.age <= LOADING_S else {}
            pids = [grant.pid] * (lives and grant.has_command) + [*carriers]
            if ours := self._lineage.intersection(pids):
                # We are part of that job, which may share out what it has. But a printed value
                # may have been exported, and so have reached other jobs too.
                others = [pid for pid, line in carriers.items() if ours.isdisjoint(line)]
                if grant.has_command or not (pids := others):
                    continue
            if pids:
                self.holders |= dict.fromkeys(grant.gpus, pids[0])
                self.loading.update(grant.gpus if grant.age <= LOADING_S else ())
            elif not grant.has_command and (lives or grant.time >= asked_at):
                self.offered.update(grant.gpus)
                is_early = 0 <= grant.age < (_SLOW_HANDOVER_S if lives else _HANDOVER_S)
                self.unsettled.update(grant.gpus if is_early else ())

    def environment(self, *, has_command: bool) -> dict[str, str]:
        """Ours, but an answer that this shell has exported does not limit its next question."""
        found: dict[str, str | None] = {**os.environ}
        for grant in () if has_command else self.grants:
            is_exported = grant.value.items() & os.environ.items()
            if is_exported and grant.shell and grant.shell[0] == self._shell.pid:
                found |= grant.before if _lives(*grant.shell) else {}
        return {name: value for name, value in found.items() if value is not None}

    def add(self, gpus: Sequence[str], value: Mapping[str, str], *, has_command: bool) -> None:
        me, environment = psutil.Process(), self.environment(has_command=has_command)
        shell: list[float] = []
        if not (has_command or os.isatty(1)):
            with suppress(psutil.Error):
                shell = [self._shell.pid, self._shell.create_time()]
        before = {name: environment.get(name) for name in value}
        giver = me.pid, me.create_time()
        grant = Grant(gpus, time.time(), *giver, has_command, shell, value, (), before)
        grant = grant._replace(bystanders=[*self._carriers(grant)])
        # A loop that only asks must not make the list grow.
        self.grants = [it for it in self.grants if it.has_command or not _repeats(it, grant)]
        self.grants.append(grant)

    def _carriers(self, grant: Grant) -> dict[int, set[int]]:
        """The processes that were started with its value, each with itself and its ancestors."""
        found, bystanders = {}, set(grant.bystanders)
        # What a bystander starts is one too, but our own shell may start jobs.
        elsewhere = bystanders if grant.has_command else bystanders - self._lineage
        for process, environment in self._environments.items():
            if grant.value.items() & environment.items() and process.pid not in bystanders:
                with suppress(psutil.Error):
                    line = {it.pid for it in (process, *process.parents())}
                    if elsewhere.isdisjoint(line) and not _is_no_job(process):
                        found[process.pid] = line
        return found

    @cached_property
    def _environments(self) -> dict[psutil.Process, Mapping[str, str]]:
        """Of any session and any age: a job may detach itself, or take the place of its shell."""
        found: dict[psutil.Process, Mapping[str, str]] = {}
        if sys.platform != "win32":
            patiently, folder = TimeLimit(), os.environ.get(_FOLDER)
            for process in psutil.process_iter():
                with suppress(psutil.Error, OSError):
                    if process.uids().real == os.getuid():
                        environment = patiently(process.environ) or {}
                        if not folder or environment.get(_FOLDER, folder) == folder:
                            found[process] = environment  # Others have their own reservations.
        return found

    @cached_property
    def _shell(self) -> psutil.Process:
        """Our parent, or the shell of which that is a subshell."""
        found = psutil.Process()
        with suppress(psutil.Error, OSError):
            found = found.parent() or found
            for above in found.parents():
                if above.cmdline() != found.cmdline() or above.environ() != found.environ():
                    break
                found = above
        return found


def _lives(pid: float, started: float) -> bool:
    with suppress(psutil.Error):
        process = psutil.Process(int(pid))
        is_same = is_same_start(process.create_time(), started)
        return is_same and process.status() != psutil.STATUS_ZOMBIE
    return False


def _is_no_job(process: psutil.Process) -> bool:
    """`gputui free`, its sampler and the filters of its output inherit an exported value too."""
    return process.name() in _FILTERS or bool(_ASKS.search(" ".join(process.cmdline()[:4])))


def _repeats(old: Grant, new: Grant) -> bool:
    is_same = ([*old.shell[:1]], [*old.gpus]) == ([*new.shell[:1]], [*new.gpus])
    return is_same and (old.age > LOADING_S or [*old.bystanders] == [*new.bystanders])


@contextmanager
def reservations(path: Path, asked_at: float) -> Iterator[Reservations]:
    """One launch at a time may look at them, and add its own."""
    with os.fdopen(open_movable(path, os.O_RDWR | os.O_CREAT), "r+b") as file:
        deadline = time.monotonic() + _LOCK_TIMEOUT_S
        while not lock(file.fileno(), exclusive=True):
            if time.monotonic() > deadline:
                raise GputuiError(f"another `gputui free` keeps {path} locked; is it suspended?")
            time.sleep(0.01)
        grants = []
        for line in file:
            with suppress(ValueError, TypeError):  # Cut short by a crash.
                grants.append(Grant(*json.loads(line)))
        found = Reservations(grants, asked_at)
        yield found
        if found.grants != grants:
            file.seek(0)
            file.write("".join(json.dumps(it) + "\n" for it in found.grants).encode())
            file.truncate()
