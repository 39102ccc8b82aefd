"""Finds out how a wrapped or followed process ends, and tells the recordings that saw it."""

import os
import select
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import psutil

from gputui.control import client, requests
from gputui.errors import GputuiError
from gputui.gpd.frames.exits import exit_fields
from gputui.model.annotations import Event
from gputui.model.exits import RAM, Exit, Uncaught
from gputui.native.exits import exit_code, open_pidfd
from gputui.sampling.session import Session
from gputui.sources.exceptions import blames_a_kill
from gputui.sources.files import UNREADABLE, procfs
from gputui.sources.oom import POLL_EVERY_S, OomWatch, oom_kills
from gputui.sources.secrets import masked_command, program_name
from gputui.text import storable

_LONGEST_NAME = 200
_POLL_EVERY_S = 0.25
_HISTORY_WAITS_S = 1.0


class EndWitness:
    """Make it while the process runs."""

    def __init__(self, pid: int, command: list[str] | None = None) -> None:
        started = user = None
        with suppress(psutil.Error, *UNREADABLE):
            started = psutil.Process(pid).create_time()
            user = storable(psutil.Process(pid).username())
            command = command or psutil.Process(pid).cmdline()
        name = storable(program_name(masked_command(command or [], 1000)))[:_LONGEST_NAME]
        self._exit = Exit(pid, started, name or None, own=True, user=user)
        self._oom = OomWatch(pid)
        if oom_kills() is not None:
            threading.Thread(target=self._poll, name="oom", daemon=True).start()

    def _poll(self) -> None:
        while True:
            time.sleep(POLL_EVERY_S)
            self._oom.note(oom_kills())

    def tell(self, session: Session, code: int | None, exception: Uncaught | None = None) -> Event:
        """The end is dated now. The user's history hears of it too, if it saw the job."""
        now, at, killer = time.time(), time.monotonic(), self._oom.killer(code)
        if killer and exception and blames_a_kill(exception):
            exception = replace(exception, out_of=RAM)
        exit_ = replace(self._exit, exception=exception, oom_killer=killer).with_code(code)
        session.sampler.tell_exit(requests.Ended(exit_fields(exit_), at))
        for id_ in set(client.running_ids()) - {session.sampler.id}:
            with suppress(GputuiError):
                told = requests.Ended(exit_fields(replace(exit_, own=False)), at)
                client.send(id_, told, _HISTORY_WAITS_S)
        return Event.of_exit(now, exit_)


class Followed:
    """A process that is not our child."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.end: Event | None = None
        try:
            self._process = psutil.Process(pid)
            if self._is_over() or pid == os.getpid():
                raise psutil.NoSuchProcess(pid)
        except (psutil.Error, OverflowError) as error:
            remedy = "`gputui status` lists those on the GPUs"
            raise GputuiError(f"there is no process {pid}; {remedy}") from error
        self._pidfd = open_pidfd(pid, procfs())
        self._witness = EndWitness(pid)

    def tell_when_ended(self, session: Session, then: Callable[[], None]) -> None:
        def follow() -> None:
            self.end = self._witness.tell(session, self._wait())
            then()

        threading.Thread(target=follow, name="follow", daemon=True).start()

    def _wait(self) -> int | None:
        """Its code, where the system tells that."""
        if self._pidfd is not None:
            select.select([self._pidfd], [], [])
            if (code := exit_code(self._pidfd, self.pid, procfs())) is not None:
                return code
            time.sleep(_POLL_EVERY_S)  # Another user's is told only once it is reaped.
            return exit_code(self._pidfd, self.pid, procfs())
        if sys.platform == "win32":
            with suppress(psutil.Error):
                return self._process.wait()
        while not self._is_over():
            time.sleep(_POLL_EVERY_S)
        return None

    def _is_over(self) -> bool:
        try:
            return not self._process.is_running() or self._process.status() == psutil.STATUS_ZOMBIE
        except psutil.Error as error:
            return isinstance(error, psutil.NoSuchProcess)
