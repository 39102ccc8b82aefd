"""Runs a command so that it keeps its own terminal, signals and exit status."""

import errno
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

from gputui.native.signals import known

_ENDING = known("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGBREAK")
_PASSED_ON = (*_ENDING, *known("SIGUSR1", "SIGUSR2", "SIGALRM"))
_FROM_TERMINAL = known("SIGINT", "SIGQUIT", "SIGBREAK")
_IGNORED_BY_PYTHON = known("SIGPIPE", "SIGXFSZ")


def _as_inherited(environment: Mapping[str, str]) -> dict[str, str]:
    """In the C locale, Python sets LC_CTYPE for itself."""
    environment = dict(environment)
    with suppress(OSError):
        if b"\0LC_CTYPE=" not in b"\0" + Path("/proc/self/environ").read_bytes():
            environment.pop("LC_CTYPE", None)
    return environment


def become(program: str, command: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    """As a shell's `exec`. Windows has nothing like it, so there it waits for the command."""
    if sys.platform == "win32":
        job = PlainJob()
        job.start(program, command, environment)
        exit_like(job.wait())
    for number in _IGNORED_BY_PYTHON:
        signal.signal(number, signal.SIG_DFL)
    environment = _as_inherited(environment)
    try:
        os.execve(program, list(command), environment)
    except OSError as error:
        if error.errno != errno.ENOEXEC:  # A script with no #!.
            raise
        os.execve("/bin/sh", ["sh", program, *command[1:]], environment)


class PlainJob:
    """For systems that do not say who sent a signal. Make it before any thread exists."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self.pid = 0
        self._early: list[int] = []
        for number in _PASSED_ON:
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, self._receive)

    def endings_received(self) -> list[int]:
        """Before the start."""
        return [number for number in self._early if number in _ENDING]

    def start(self, program: str, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self._process = subprocess.Popen([program, *command[1:]], env=environment, close_fds=False)
        self.pid = self._process.pid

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
    import re
    import threading
    import time
    from functools import partial

    _SWEEP_S = 0.25
    """How long Slurm, systemd or `pkill` may take from one process of a job to the next."""
    _LOOK_EVERY_S, _FORGET_EVERY_S = 0.01, 2.0
    _AWAITED = {*_PASSED_ON, signal.SIGCHLD}

    class _Received(NamedTuple):
        number: int
        is_typed: bool
        due: float
        """When it is passed on, unless a witness has got it by then."""

    def _receive() -> _Received:
        found = signal.sigwaitinfo(_AWAITED)
        is_typed = found.si_signo in _FROM_TERMINAL and found.si_code > 0
        return _Received(found.si_signo, is_typed, time.monotonic() + _SWEEP_S)

    def _without_echoes(waiting: list[_Received], number: int) -> list[_Received]:
        """`timeout` signals gputui, and straight afterwards its group."""
        if number in signal.sigpending():
            signal.sigwait({number})
        return [it for it in waiting if it.number != number]

    class _Witness:
        """An idle process, to which a signal that was meant for gputui alone does not come.

        Nothing in a signal says whether it went to a whole group or job. The witness inherits them
        blocked, so each stays pending in it, where /proc shows it from the moment it is sent.
        """

        def __init__(self, command: Sequence[str], *, apart: bool) -> None:
            # With the command's words, since `pkill -f train.py` finds gputui by them too.
            self._words, self._apart = ["sh", "-c", "read _", "signal-witness", *command], apart
            self._process: subprocess.Popen[bytes] | None = None
            self._seen_at: dict[int, float] = {}
            self._lock = threading.Lock()
            self._renew()

        def poll(self) -> None:
            with self._lock:
                if numbers := self._pending():
                    numbers |= self._renew()
                    self._seen_at.update(dict.fromkeys(numbers, time.monotonic()))

        def got(self, number: int) -> bool:
            """Whether that signal has just come. Each counts once."""
            self.poll()
            seen_at = self._seen_at.pop(number, None)
            return seen_at is not None and time.monotonic() - seen_at < _FORGET_EVERY_S / 2

        def close(self) -> None:
            with self._lock:
                self._end()

        def _pending(self) -> set[int]:
            with suppress(OSError):
                status = self._process and Path(f"/proc/{self._process.pid}/status").read_text()
                if status and (mask := re.search(r"ShdPnd:\s*(\w+)", status)):
                    return {it for it in _PASSED_ON if int(mask[1], 16) >> (it - 1) & 1}
            return set()

        def _renew(self) -> set[int]:
            """Only a new process has no signal pending. Returns those that the old one had."""
            fresh = None
            with suppress(OSError):  # With no witness, each signal is passed on.
                fresh = subprocess.Popen(
                    self._words,
                    executable="/bin/sh",
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    env={},
                    start_new_session=self._apart,
                )
            numbers = self._pending()
            self._end()
            self._process = fresh
            return numbers

        def _end(self) -> None:
            if process := self._process:
                self._process = None
                with process:
                    process.kill()

    class Job:
        """Like `PlainJob`, but it passes on just those signals that the command did not get."""

        def __init__(self) -> None:
            # Blocked before any thread exists, so that each is left for `sigwaitinfo`.
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            self._mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
            self.pid = 0
            self._witnesses: list[_Witness] = []

        def endings_received(self) -> list[int]:
            pending = signal.sigpending().intersection(_ENDING)
            return [number for number in pending if signal.getsignal(number) is not signal.SIG_IGN]

        def start(
            self, program: str, command: Sequence[str], environment: Mapping[str, str]
        ) -> None:
            environment = _as_inherited(environment)
            spawn = partial(os.posix_spawn, setsigmask=self._mask, setsigdef=_IGNORED_BY_PYTHON)
            try:
                self.pid = spawn(program, list(command), environment)
            except OSError as error:
                if error.errno != errno.ENOEXEC:  # A script with no #!.
                    raise
                self.pid = spawn("/bin/sh", ["sh", program, *command[1:]], environment)
            self._witnesses = [_Witness(command, apart=apart) for apart in (False, True)]

        def wait(self) -> int:
            """Each signal is taken at once: while one is pending, the next of its kind is lost."""
            threading.Thread(target=self._forget, name="witnesses", daemon=True).start()
            waiting: list[_Received] = []
            while True:
                if waiting:
                    time.sleep(_LOOK_EVERY_S)
                else:
                    waiting.append(_receive())
                while _AWAITED & signal.sigpending():
                    waiting.append(_receive())
                ended, status = os.waitpid(self.pid, os.WNOHANG)
                if ended:
                    for witness in self._witnesses:
                        witness.close()
                    return os.waitstatus_to_exitcode(status)
                waiting = self._settle([it for it in waiting if it.number != signal.SIGCHLD])

        def _settle(self, waiting: list[_Received]) -> list[_Received]:
            """Passes on those that are due, and returns those that may yet come to a witness."""
            inside, outside = self._witnesses
            now, shares_group = time.monotonic(), os.getpgid(self.pid) == os.getpgrp()
            # A command that has left our group gets only what is sent to the whole job.
            witness = inside if shares_group else outside
            for first in {it.number: it for it in reversed(waiting)}.values():
                if witness.got(first.number) or (shares_group and first.is_typed):
                    waiting = _without_echoes(waiting, first.number)
            while waiting and waiting[0].due <= now:
                first, *waiting = waiting
                if not shares_group and inside.got(first.number):
                    waiting = _without_echoes(waiting, first.number)
                with suppress(OSError):  # A command under sudo takes no signal from us.
                    os.kill(self.pid, first.number)
            return waiting

        def _forget(self) -> None:
            """A signal that came to a witness and not to us must not pass for a later one."""
            while True:
                time.sleep(_FORGET_EVERY_S)
                for witness in self._witnesses:
                    witness.poll()

else:
    Job = PlainJob


def exit_like(status: int) -> NoReturn:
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
