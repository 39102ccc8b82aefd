"""Sends a signal to a listed process, only if it is surely still that process."""

import signal

import psutil

from gputui.errors import GputuiError
from gputui.model.processes import Process

_SAME_START_S = 0.005


def confirmed(process: Process) -> psutil.Process:
    if process.doubt or process.started is None:
        why = process.doubt or "its start time is unknown"
        raise GputuiError(f"PID {process.pid} cannot be confirmed as that process: {why}")
    try:
        found = psutil.Process(process.pid)
        if abs(found.create_time() - process.started) > _SAME_START_S:
            raise GputuiError(f"That process has ended, and PID {process.pid} is another one now")
    except psutil.Error as error:
        raise GputuiError(f"Process {process.pid} has ended") from error
    return found


def send_signal(process: Process, number: signal.Signals) -> None:
    try:
        confirmed(process).send_signal(number)
    except psutil.AccessDenied as error:
        owner = process.user or "another user"
        raise GputuiError(f"No permission: process {process.pid} belongs to {owner}") from error
    except psutil.Error as error:
        raise GputuiError(f"Process {process.pid} has ended") from error
