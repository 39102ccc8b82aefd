"""Shows on a terminal how far a command has come, once it has taken a second."""

import os
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO, cast

from gputui import progress
from gputui.native import terminal

_STDERR = 2
_AFTER_S, _EVERY_S = 1.0, 0.2


class _Line:
    def __init__(self) -> None:
        self._lock, self._ended = threading.Lock(), threading.Event()
        self._quiet_until, self._is_drawn = time.monotonic() + _AFTER_S, False
        threading.Thread(target=self._run, name="progress", daemon=True).start()

    def clear(self) -> None:
        with self._lock, suppress(OSError):
            self._quiet_until = max(self._quiet_until, time.monotonic() + _EVERY_S)
            if self._is_drawn:
                self._is_drawn = False
                os.write(_STDERR, b"\r\x1b[K")

    def end(self) -> None:
        self._ended.set()
        self.clear()

    def _run(self) -> None:
        began = time.monotonic()
        while not self._ended.wait(_EVERY_S):
            with self._lock, suppress(OSError):
                now = time.monotonic()
                is_due = now >= self._quiet_until and not self._ended.is_set()
                if is_due and terminal.takes_progress(_STDERR):
                    text = f"{progress.status() or 'Working'} ({now - began:.0f}s)"
                    room = (os.get_terminal_size(_STDERR).columns or 80) - 1
                    self._is_drawn = True
                    os.write(_STDERR, f"\r{text[:room]}\x1b[K".encode())


class _Watched:
    """A stream that tells when it is about to be written to."""

    def __init__(self, stream: TextIO, before_writing: Callable[[], None]) -> None:
        self._stream, self._before_writing = stream, before_writing

    def __getattr__(self, name: str) -> Any:
        if name in ("write", "writelines", "buffer"):
            self._before_writing()
        return getattr(self._stream, name)


@contextmanager
def showing_progress() -> Iterator[None]:
    """It makes way for messages, and ends with the first result that may reach the terminal."""
    if not (sys.stdout and sys.stderr and sys.stderr.isatty()) or os.environ.get("TERM") == "dumb":
        yield
        return
    line = _Line()
    is_file = stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode)
    with (
        redirect_stdout(sys.stdout if is_file else cast(TextIO, _Watched(sys.stdout, line.end))),
        redirect_stderr(cast(TextIO, _Watched(sys.stderr, line.clear))),
    ):
        try:
            yield
        finally:
            line.end()
