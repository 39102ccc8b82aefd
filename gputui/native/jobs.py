"""Runs a command so that it keeps its own terminal, signals and exit status."""

import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

from gputui.native.signals import known

_ENDING = known("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGBREAK")
_PASSED_ON = (*_ENDING, *known("SIGUSR1", "SIGUSR2", "SIGALRM"))
_FROM_TERMINAL = known("SIGINT", "SIGQUIT", "SIGBREAK")


class PlainJob:
    """For systems that do not say who sent a signal. Make it before any thread exists."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._early: list[int] = []
        for number in _PASSED_ON:
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, self._receive)

    def endings_received(self) -> list[int]:
        """Before the start."""
        return [number for number in self._early if number in _ENDING]

    def start(self, program: str, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self._process = subprocess.Popen([program, *command[1:]], env=environment, close_fds=False)

    def wait(self) -> int:
        """Its exit status, or minus the signal that killed it."""
        assert self._process
        return self._process.wait()

    def _receive(self, number: int, _: object) -> None:
        if self._process is None:
            self._early.append(number)
        elif number not in _FROM_TERMINAL:  # The terminal sends those to the command itself.
            with suppress(OSError):
                self._process.send_signal(number)


if sys.platform == "linux":
    import errno
    import os
    from functools import partial
    from pathlib import Path

    class Job:
        """Like `PlainJob`, but it also passes on a SIGINT that was not typed."""

        def __init__(self) -> None:
            # Blocked before any thread exists, so that each is left for `sigwaitinfo`.
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*_PASSED_ON, signal.SIGCHLD})
            self._pid = 0

        def endings_received(self) -> list[int]:
            pending = signal.sigpending().intersection(_ENDING)
            return [number for number in pending if signal.getsignal(number) is not signal.SIG_IGN]

        def start(
            self, program: str, command: Sequence[str], environment: Mapping[str, str]
        ) -> None:
            environment = dict(environment)
            with suppress(OSError):
                # In the C locale, Python sets LC_CTYPE for itself.
                if b"\0LC_CTYPE=" not in b"\0" + Path("/proc/self/environ").read_bytes():
                    environment.pop("LC_CTYPE", None)
            ignored_by_python = signal.SIGPIPE, signal.SIGXFSZ
            spawn = partial(os.posix_spawn, setsigmask=self._mask, setsigdef=ignored_by_python)
            try:
                self._pid = spawn(program, list(command), environment)
            except OSError as error:
                if error.errno != errno.ENOEXEC:  # A script with no #!.
                    raise
                self._pid = spawn("/bin/sh", ["sh", program, *command[1:]], environment)

        def wait(self) -> int:
            while True:
                received = signal.sigwaitinfo({*_PASSED_ON, signal.SIGCHLD})
                ended, status = os.waitpid(self._pid, os.WNOHANG)
                if ended:
                    return os.waitstatus_to_exitcode(status)
                # The terminal sends ctrl+c to the command itself, which must not get it twice.
                typed = received.si_signo in _FROM_TERMINAL and received.si_code > 0
                with suppress(OSError):  # A command under sudo takes no signal from us.
                    has_it = typed and os.getpgid(self._pid) == os.getpgrp()
                    if received.si_signo != signal.SIGCHLD and not has_it:
                        os.kill(self._pid, received.si_signo)

else:
    Job = PlainJob


def end_like(status: int) -> NoReturn:
    """A command that a signal killed is passed on as just that, so that a shell loop stops too."""
    if sys.platform != "win32" and status < 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {-status})
        signal.raise_signal(-status)
    if status >= 1 << 31:  # A Windows crash code, which `exit` takes only as a signed number.
        sys.exit(status - (1 << 32))
    sys.exit(status if status >= 0 else 128 - status)
