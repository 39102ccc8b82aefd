"""Detaches a recording from its terminal."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import IO, NoReturn

from gputui import debug
from gputui.cli.output import say, say_dated
from gputui.errors import GputuiError
from gputui.folders import state_folder
from gputui.native import processes
from gputui.text import plain

Work = Callable[[Callable[[], None]], None]
"""Takes what it must call once it has started. It must survive pickling."""
_OUTCOME = "\0"
"""Begins the last line of news. What follows it is why the start failed."""
_LAUNCH = (
    "import sys; del sys.path[0]; sys.stderr.reconfigure(encoding='utf-8');"
    " from gputui.cli.record.daemon import run_spawned; run_spawned()"
)


def detach(work: Work) -> None:
    """Run `work` in the background. Return when it says that it has started, or raise."""
    with _fork(work) if processes.FORKS_SAFELY else _spawn(work) as news:
        for line in news:
            text = line.decode(errors="replace").rstrip()
            if text == _OUTCOME:
                return
            if text.startswith(_OUTCOME):
                raise GputuiError(text.removeprefix(_OUTCOME))
            say(text)  # A spawned process has no console of ours to warn on.
    raise GputuiError("the recorder did not start")


def run_spawned() -> NoReturn:
    """Where `_spawn`'s process begins."""
    _run(pickle.load(sys.stdin.buffer), os.dup(2))


def _fork(work: Work) -> IO[bytes]:
    reading, writing = os.pipe()
    if processes.fork_detached():
        os.close(reading)
        _run(work, writing)
    os.close(writing)
    return os.fdopen(reading, "rb")


def _spawn(work: Work) -> IO[bytes]:
    python, variables = processes.own_python()
    command, pipe = [python, "-c", _LAUNCH], subprocess.PIPE
    environment = {**os.environ, **variables}
    for way in processes.DAEMON_OPTIONS:
        with suppress(PermissionError):
            daemon: subprocess.Popen[bytes] = subprocess.Popen(
                command, stdin=pipe, stdout=subprocess.DEVNULL, stderr=pipe, env=environment, **way
            )
            break
    else:
        raise GputuiError("no permission to start a process in the background")
    assert daemon.stdin
    assert daemon.stderr
    with daemon.stdin:
        pickle.dump(work, daemon.stdin)
    return daemon.stderr


def _run(work: Work, news: int) -> NoReturn:
    has_started = False

    def started() -> None:
        nonlocal has_started
        _leave_terminal()
        os.write(news, f"{_OUTCOME}\n".encode())
        os.close(news)
        has_started = True

    status = 1
    try:
        work(started)
        status = 0
    except Exception as error:
        debug.log("the daemon failed", traceback=True)
        problem = str(error) if isinstance(error, GputuiError) else repr(error)
        if has_started:
            say_dated(f"gputui: {problem}")
        else:
            os.write(news, f"{_OUTCOME}{plain(problem)}\n".encode())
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
