"""`gputui record` with no command to wrap: to a file or to stdout, with progress on a terminal."""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from gputui.cli.output import say
from gputui.cli.record.console import ConsoleSession
from gputui.control.protocol import Options, Plan, Progress
from gputui.errors import GputuiError, cause
from gputui.gpd.framing import SIGNATURE, Kind, frame
from gputui.native import signals, terminal
from gputui.native.files import is_broken_pipe
from gputui.sampling.client import Update
from gputui.text import cell_width, count, plain
from gputui.units import format_duration, format_elapsed, format_mib

if TYPE_CHECKING:
    from gputui.alerts.alerter import Alerter
    from gputui.cli.record.ending import Followed

_STDOUT, _STDERR = 1, 2
_STREAM_TIMEOUT_S = 5.0
_POLL_EVERY_S = 0.5 if sys.platform == "win32" else 3.0
"""No signal interrupts a wait on Windows, nor elsewhere one that another thread has taken."""


def record_until_stopped(
    settings: Options, plan: Plan, started: Callable[[], None], alerter: "Alerter | None" = None
) -> None:
    """Or until the process that `settings` names as the root has ended."""
    followed = _follow(settings.root) if settings.root else None
    endings: SimpleQueue[None] = SimpleQueue()  # Unlike an event, safe in a signal handler.
    for number in signals.ENDING:
        if number.name != "SIGHUP" or signal.getsignal(number) is not signal.SIG_IGN:  # nohup
            signal.signal(number, lambda *_: endings.put(None))
    stream = _Stream(settings, plan, endings, alerter) if plan.path is None else None
    session = stream or _WithProgress(settings, plan, endings, alerter)
    session.check_start(lambda: not endings.empty())
    session.say_if_no_gpu()
    started()
    session.show_progress()
    if followed:
        followed.tell_when_ended(session, lambda: endings.put(None))
    while True:
        with suppress(Empty):
            endings.get(timeout=_POLL_EVERY_S)
            break
    if stream:
        stream.sampler.close(_STREAM_TIMEOUT_S)
    else:
        session.sampler.close()
    if alerter:
        alerter.close(followed.end if followed else None)
    is_watched = _show("")
    if session.error:
        raise GputuiError(session.error)
    if stream:
        stream.finish()
    elif not session.progress.stopped:
        raise GputuiError(f"{plan.path} was not finished in time; what was written can be opened")
    elif followed:
        session.summarise(followed.end)
    elif is_watched:
        samples = count(session.progress.samples, "sample")
        say(f"Recorded {format_duration(session.progress.elapsed)} ({samples}) to {plan.path}")


def _follow(pid: int) -> "Followed":
    from gputui.cli.record.ending import Followed  # Not above: other recorders need no psutil.

    return Followed(pid)


class _WithProgress(ConsoleSession):
    """Shows its progress on the reader thread, so that no other has to wake for it."""

    def __init__(
        self, settings: Options, plan: Plan, endings: SimpleQueue[None], alerter: "Alerter | None"
    ) -> None:
        self._endings, self._is_shown = endings, False
        self._name = plain(Path(plan.path).name) if plan.path else "stdout"
        super().__init__(settings, plan, alerter)

    def show_progress(self) -> None:
        _show(_progress_line(self._name, self.progress))
        self._is_shown = True

    def tell(self, text: str) -> None:
        if self._is_shown:
            _show("")
        super().tell(text)

    def observe(self, update: Update) -> None:
        super().observe(update)
        if self.progress.stopped or update.ended:
            self._endings.put(None)
        elif self._is_shown and update.progress:
            self.show_progress()


class _Stream(_WithProgress):
    """Copies the sampler's frames to stdout."""

    _unsent = SIGNATURE
    failure: OSError | None = None

    def observe(self, update: Update) -> None:
        self._unsent += b"".join(found.encoded() for found in update.frames)
        if self.progress.samples:  # A recording that is refused writes nothing.
            self._write()
        super().observe(update)

    def finish(self) -> None:
        if not self.failure:
            if not self.over.is_set():
                raise GputuiError("nothing reads stdout, so the end of the recording is lost")
            self._unsent += frame(Kind.END, {})
            self._write()
        if self.failure and not is_broken_pipe(self.failure):
            raise GputuiError(f"cannot write to stdout: {cause(self.failure)}")

    def _write(self) -> None:
        try:
            while self._unsent and not self.failure:
                terminal.wait_until_writable(_STDOUT)
                self._unsent = self._unsent[os.write(_STDOUT, self._unsent) :]
        except OSError as error:
            self.failure = error
            self._endings.put(None)


def _progress_line(name: str, progress: Progress) -> str:
    of = f" of {format_elapsed(progress.duration)}" if progress.duration else ""
    size = f", {format_mib(progress.size / 2**20)}" if progress.size else ""
    done = f"{format_elapsed(progress.elapsed)}{of}, {count(progress.samples, 'sample')}{size}"
    return f"Recording {name}: {done} (ctrl+c stops)"


def _show(line: str) -> bool:
    """False unless stderr is a terminal that takes output now, and this job is in front.

    Not Rich: its import costs 50 ms and 3 MiB, and it would write to a terminal that is stuck.
    """
    with suppress(OSError):
        if not terminal.takes_progress(_STDERR):
            return False
        columns = os.get_terminal_size(_STDERR).columns or 80
        while cell_width(line) >= columns:
            line = line[:-1]
        os.write(_STDERR, f"\r{line}\x1b[K".encode(sys.stderr.encoding, "replace"))
        return True
    return False
