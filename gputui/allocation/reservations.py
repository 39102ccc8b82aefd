"""The GPUs that `gputui free` has given to one user's launches, which may not show on them yet.

Nothing has to release a reservation: it counts only while a process that it names is alive.
"""

import json
import os
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from gputui.errors import GputuiError
from gputui.native.files import lock, open_movable

LOADING_S = 300.0
"""How long a job may take to claim its GPU and its memory."""
_HANDOVER_S, _SLOW_HANDOVER_S = 1.5, 10.0
"""For a shell to start the job once the answer is printed; and for the printing."""
_LOCK_TIMEOUT_S = 20.0
_CLOCK_DRIFT_S = 2.0


class Grant(NamedTuple):
    gpus: Sequence[str]
    time: float
    pid: int
    started: float
    has_command: bool
    """Then the process becomes the job. Otherwise it only prints, and ends."""
    session: int | None
    value: Mapping[str, str]
    """The variables by which a job that was given these GPUs is known. One is enough."""
    bystanders: Sequence[int]
    """The processes of the session that had such a variable already."""

    @property
    def age(self) -> float:
        return time.time() - self.time

    def giver_lives(self) -> bool:
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            is_same = abs(process.create_time() - self.started) < _CLOCK_DRIFT_S
            return is_same and process.status() != psutil.STATUS_ZOMBIE
        return False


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
        self._sessions: dict[int | None, dict[psutil.Process, Mapping[str, str]]] = {}
        me = psutil.Process()
        lineage = {it.pid for it in (me, *me.parents())}
        for grant in grants:
            lives = grant.giver_lives()
            if grant.age > LOADING_S and not (lives and grant.has_command):
                continue
            self.grants.append(grant)
            pids = [grant.pid] * (lives and grant.has_command)
            pids += self._carriers(grant) if grant.age <= LOADING_S else []
            if not lineage.isdisjoint(pids):
                continue  # We are part of that job, which may share out what it has.
            if pids:
                self.holders |= dict.fromkeys(grant.gpus, pids[0])
                self.loading.update(grant.gpus if grant.age <= LOADING_S else ())
            elif not grant.has_command and (lives or grant.time >= asked_at):
                self.offered.update(grant.gpus)
                is_early = 0 <= grant.age < (_SLOW_HANDOVER_S if lives else _HANDOVER_S)
                self.unsettled.update(grant.gpus if is_early else ())

    def add(self, gpus: Sequence[str], value: Mapping[str, str], *, has_command: bool) -> None:
        me, session = psutil.Process(), _session_of(0)
        grant = Grant(gpus, time.time(), me.pid, me.create_time(), has_command, session, value, ())
        grant = grant._replace(bystanders=self._carriers(grant))
        # A loop that only asks must not make the list grow.
        self.grants = [it for it in self.grants if it.has_command or not _repeats(it, grant)]
        self.grants.append(grant)

    def _carriers(self, grant: Grant) -> list[int]:
        if grant.session not in self._sessions:
            self._sessions[grant.session] = _environments(grant.session)
        found = []
        for process, environment in self._sessions[grant.session].items():
            with suppress(psutil.Error):
                if grant.value.items() & environment.items() and not any(
                    it.pid in grant.bystanders for it in (process, *process.parents())
                ):
                    found.append(process.pid)
        return found


def _repeats(old: Grant, new: Grant) -> bool:
    same = (old.session, [*old.gpus], [*old.bystanders])
    return same == (new.session, [*new.gpus], [*new.bystanders])


def _session_of(pid: int) -> int | None:
    if sys.platform != "win32":
        with suppress(OSError):
            return os.getsid(pid)
    return None


def _environments(session: int | None) -> dict[psutil.Process, Mapping[str, str]]:
    found: dict[psutil.Process, Mapping[str, str]] = {}
    for pid in psutil.pids() if session is not None else ():
        with suppress(psutil.Error, OSError):
            if _session_of(pid) == session:
                process = psutil.Process(pid)
                found[process] = process.environ()
    return found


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
