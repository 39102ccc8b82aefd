"""Records for the life of a command, which must not notice."""

import os
import resource
import shutil
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from gputui.cli.output import say
from gputui.errors import GputuiError, cause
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
_FROM_TERMINAL = {signal.SIGINT, signal.SIGQUIT}
_NOT_FOUND, _NOT_RUNNABLE = 127, 126


def record_command(settings: Options, plan: Plan, command: Sequence[str]) -> NoReturn:
    if not shutil.which(command[0]):
        exists = os.sep in command[0] and Path(command[0]).exists()
        problem = "not an executable file" if exists else "command not found"
        say(f"gputui: cannot run {command[0]}: {problem}")
        sys.exit(_NOT_RUNNABLE if exists else _NOT_FOUND)
    # Blocked before any thread exists, so that each is left for `sigwaitinfo`.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*_PASSED_ON, signal.SIGCHLD})
    session = _Quiet(settings, plan)
    session.check_start(host_will_do=True)
    if session.system and session.system.gpu_problem:
        say(f"gputui: no GPU found, so only the host is recorded: {session.system.gpu_problem}")
    try:
        pid = os.posix_spawnp(
            command[0],
            list(command),
            {**os.environ, RECORDER_VARIABLE: session.nesting},
            setsigmask=mask,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # Python ignores these for itself.
        )
    except OSError as error:
        session.abandon()
        say(f"gputui: cannot run {command[0]}: {cause(error)}")
        sys.exit(_NOT_RUNNABLE)
    session.command_runs = True
    status = _wait_passing_signals(pid)
    session.sampler.close()
    _summarise(session)
    _end_like(status)


class _Quiet(Session):
    """Says at once when the recording fails, and lets the command run on."""

    command_runs = False

    def observe(self, update: Update) -> None:
        for warning in update.warnings:
            say(f"gputui: {warning}")
        if self.command_runs and self.error and not self.over.is_set():
            say(f"gputui: {self.error}; the command runs on")
        if self.command_runs and self.progress.stopped:
            self.sampler.ask_to_close()


def _wait_passing_signals(pid: int) -> int:
    while True:
        received = signal.sigwaitinfo({*_PASSED_ON, signal.SIGCHLD})
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
        # The terminal sends ctrl+c to the command itself, which must not get it twice.
        typed = received.si_signo in _FROM_TERMINAL and received.si_code > 0
        if received.si_signo != signal.SIGCHLD and not typed:
            os.kill(pid, received.si_signo)


def _summarise(session: Session) -> None:
    from gputui.cli.run_summary import run_summary

    try:
        for line in run_summary(session.files(), session.progress):
            say(f"gputui: {line}")
    except GputuiError as error:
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
