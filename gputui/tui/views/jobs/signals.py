"""Sending a signal to listed processes, and all the reasons not to."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import psutil

from gputui.errors import GputuiError
from gputui.model import exits
from gputui.model.processes import Process
from gputui.sampling.launching import USERS_PYTHONPATH
from gputui.text import count, some_of

_SAME_START_S = 0.005


class Outcome(NamedTuple):
    allowed: list[Process]
    refused: dict[str, list[Process]]
    """By the reason."""

    def refusals(self) -> list[str]:
        return [f"{named(processes)}: {why}" for why, processes in self.refused.items()]


def named(processes: Sequence[Process]) -> str:
    pids = some_of(str(it.pid) for it in processes)
    return f"process {pids}" if len(processes) == 1 else f"processes {pids}"


def signal_name(number: int) -> str:
    return exits.signal_name(number) or f"signal {number}"


def check(processes: Iterable[Process]) -> Outcome:
    """Which of them would get a signal now."""
    return _deliver(processes, None)


def send(processes: Iterable[Process], number: int) -> Outcome:
    """Each is checked again, since a question may stand open for any time."""
    return _deliver(processes, number)


def report(outcome: Outcome, number: int) -> str:
    sent, name = outcome.allowed, signal_name(number)
    whom = named(sent) if len(sent) <= 3 else count(len(sent), "process")
    parts = [f"Sent {name} to {whom}"] if sent else [f"{name} was not sent"]
    return ". ".join(parts + [f"Not to {refusal}" for refusal in outcome.refusals()])


def _deliver(processes: Iterable[Process], number: int | None) -> Outcome:
    outcome, spared = Outcome([], {}), _own_processes()
    for process in processes:
        try:
            _signal(process, number, spared)
            outcome.allowed.append(process)
        except GputuiError as error:
            outcome.refused.setdefault(str(error), []).append(process)
    return outcome


def _signal(process: Process, number: int | None, spared: dict[int, str]) -> None:
    """Only if it is surely still the listed one."""
    if process.warning or process.started is None:
        raise GputuiError(process.warning or "its start time is unknown")
    try:
        found = psutil.Process(process.pid)
        if abs(found.create_time() - process.started) > _SAME_START_S:
            raise GputuiError("ended, and the PID is another one's now")
        if found.status() == psutil.STATUS_ZOMBIE:
            raise GputuiError("already ended")
        if process.pid in spared:
            raise GputuiError(spared[process.pid])
        if number is not None:
            found.send_signal(number)
        elif os.name == "posix":
            found.send_signal(0)  # It only asks for permission.
    except psutil.AccessDenied as error:
        raise GputuiError(f"no permission, owned by {process.user or 'another user'}") from error
    except psutil.Error as error:
        raise GputuiError("already ended") from error


def _own_processes() -> dict[int, str]:
    me = psutil.Process()
    spared = {parent.pid: "gputui runs inside it" for parent in me.parents()}
    for child in me.children():
        with suppress(psutil.Error):
            if USERS_PYTHONPATH in child.environ():  # Only a sampler is started with it.
                spared[child.pid] = "it is gputui's sampler"
    return spared | {me.pid: "it is gputui itself"}
