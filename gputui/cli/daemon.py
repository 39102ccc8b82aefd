"""Detaches a recording from its terminal."""

import os
import time
from collections.abc import Callable
from contextlib import suppress

from gputui.cli.output import say
from gputui.errors import GputuiError
from gputui.folders import state_folder

_STARTED = b"\0"


def detach(work: Callable[[Callable[[], None]], None]) -> None:
    """Run `work` in the background. Return when it says that it has started, or raise."""
    reading, writing = os.pipe()
    if os.fork():
        os.close(writing)
        with os.fdopen(reading, "rb") as news:
            if (word := news.read()) != _STARTED:
                raise GputuiError(word.decode(errors="replace") or "the recorder did not start")
        return
    os.close(reading)
    os.setsid()
    has_started = False

    def started() -> None:
        nonlocal has_started
        _leave_terminal()
        os.write(writing, _STARTED)
        os.close(writing)
        has_started = True

    status = 1
    try:
        work(started)
        status = 0
    except Exception as error:
        problem = str(error) if isinstance(error, GputuiError) else repr(error)
        if has_started:
            say(f"{time.strftime('%Y-%m-%d %H:%M:%S')} gputui: {problem}")
        else:
            os.write(writing, problem.encode(errors="replace"))
    finally:
        os._exit(status)


def _leave_terminal() -> None:
    """From here on, messages go to a log."""
    nothing = log = os.open(os.devnull, os.O_RDWR)
    with suppress(OSError):
        state_folder().mkdir(0o700, parents=True, exist_ok=True)
        log = os.open(state_folder() / "daemon.log", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    for source, target in ((nothing, 0), (nothing, 1), (log, 2)):
        os.dup2(source, target)
