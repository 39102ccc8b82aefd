"""Records for the life of a command, which must not notice."""

import errno
import os
import resource
import shutil
import signal
import sys
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

from gputui.cli.output import say
from gputui.cli.spoken_session import SpokenSession
from gputui.errors import cause
from gputui.sampling.address import RECORDER_VARIABLE
from gputui.sampling.client import Update
from gputui.sampling.messages import Options, Plan
from gputui.sampling.session import Session

_PASSED_ON = {
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
}
_ENDING = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM}
_FROM_TERMINAL = {signal.SIGINT, signal.SIGQUIT}
_NOT_FOUND, _NOT_RUNNABLE = 127, 126


def record_command(settings: Options, plan: Plan, command: Sequence[str]) -> NoReturn:
    if not (program := shutil.which(command[0])):
        exists = os.sep in command[0] and Path(command[0]).exists()
        problem = "not an executable file" if exists else "command not found"
        say(f"gputui: cannot run {command[0]}: {problem}")
        sys.exit(_NOT_RUNNABLE if exists else _NOT_FOUND)
    # Blocked before any thread exists, so that each is left for `sigwaitinfo`.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*_PASSED_ON, signal.SIGCHLD})
    session = _Quiet(settings, plan)
    session.check_start(_endings_received)
    for number in _endings_received():
        session.abandon()
        _end_like(-number)
    session.say_if_no_gpu()
    try:
        pid = _start(program, command, session.nesting, mask)
    except OSError as error:
        session.abandon()
        say(f"gputui: cannot run {command[0]}: {cause(error)}")
        sys.exit(_NOT_RUNNABLE)
    session.command_started()
    status = _wait_passing_signals(pid)
    session.sampler.close()
    _summarise(session)
    _end_like(status)


def _endings_received() -> list[int]:
    pending = signal.sigpending() & _ENDING
    return [number for number in pending if signal.getsignal(number) is not signal.SIG_IGN]


class _Quiet(SpokenSession):
    """Says at once when the recording fails, and lets the command run on."""

    def __init__(self, settings: Options, plan: Plan) -> None:
        self._command_runs = False
        self._error_told = threading.Lock()
        super().__init__(settings, plan)

    def command_started(self) -> None:
        self._command_runs = True
        self._react()

    def observe(self, update: Update) -> None:
        super().observe(update)
        if self._command_runs:
            self._react()

    def _react(self) -> None:
        if self.progress.stopped:
            self.sampler.ask_to_close()
        if self.error and self._error_told.acquire(blocking=False):
            say(f"gputui: {self.error}; the command is not affected")


def _start(program: str, command: Sequence[str], nesting: str, mask: Iterable[int]) -> int:
    environment = {**os.environ, RECORDER_VARIABLE: nesting}
    with suppress(OSError):
        # In the C locale, Python sets LC_CTYPE for itself.
        if b"\0LC_CTYPE=" not in b"\0" + Path("/proc/self/environ").read_bytes():
            environment.pop("LC_CTYPE", None)
    ignored_by_python = signal.SIGPIPE, signal.SIGXFSZ
    spawn = partial(os.posix_spawn, setsigmask=mask, setsigdef=ignored_by_python)
    try:
        return spawn(program, list(command), environment)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
    return spawn("/bin/sh", ["sh", program, *command[1:]], environment)  # A script with no #!.


def _wait_passing_signals(pid: int) -> int:
    while True:
        received = signal.sigwaitinfo({*_PASSED_ON, signal.SIGCHLD})
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
        # The terminal sends ctrl+c to the command itself, which must not get it twice.
        typed = received.si_signo in _FROM_TERMINAL and received.si_code > 0
        with suppress(OSError):  # Such as a command under sudo, which takes no signal from us.
            has_it = typed and os.getpgid(pid) == os.getpgrp()
            if received.si_signo != signal.SIGCHLD and not has_it:
                os.kill(pid, received.si_signo)


def _summarise(session: Session) -> None:
    try:
        from gputui.cli.run_summary import run_summary

        for line in run_summary(session.files(), session.progress):
            say(f"gputui: {line}")
    except Exception as error:  # Whatever it is, the exit status stays the command's.
        say(f"gputui: no summary: {error}")


def _end_like(status: int) -> NoReturn:
    """A command that a signal killed is passed on as just that, so that a shell loop stops too."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        os.kill(os.getpid(), -status)
    sys.exit(status if status >= 0 else 128 - status)
