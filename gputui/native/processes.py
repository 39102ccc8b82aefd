"""Starting, outliving and ending other processes. Kept light, for `gputui.label`."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FORKS_SAFELY = sys.platform == "linux"
"""On macOS, system libraries crash in a child that does not go on to `exec`."""

if sys.platform == "win32":
    _NEW_GROUP, _HIDDEN_CONSOLE, _OUT_OF_JOB = 0x200, 0x08000000, 0x01000000

    DETACHED: "dict[str, Any]" = {"creationflags": _NEW_GROUP | _HIDDEN_CONSOLE}
    # Windows' sshd ends a login's job with it. Not every job lets a process leave.
    DAEMON_OPTIONS = [{"creationflags": DETACHED["creationflags"] | _OUT_OF_JOB}, DETACHED]

    def own_python() -> tuple[str, dict[str, str]]:
        """A virtual environment's python.exe only starts the real one, under another PID."""
        real = getattr(sys, "_base_executable", sys.executable)
        return real, {} if real == sys.executable else {"__PYVENV_LAUNCHER__": sys.executable}

    def own_user_name() -> str:
        import psutil

        return psutil.Process().username()

    def kill_group(pid: int) -> None:
        import psutil

        with suppress(psutil.Error):
            leader = psutil.Process(pid)
            for process in (*leader.children(recursive=True), leader):
                with suppress(psutil.Error):
                    process.kill()

else:
    DETACHED: "dict[str, Any]" = {"start_new_session": True}
    """For `Popen`: out of reach of the terminal's ctrl+c, ctrl+z and hangup."""
    DAEMON_OPTIONS = [DETACHED]

    def own_python() -> tuple[str, dict[str, str]]:
        """The program, and the variables that it needs, to start this Python as a direct child."""
        return sys.executable, {}

    def own_user_name() -> str:
        """As psutil names a process's user, without the cost of importing it."""
        import pwd

        try:
            return pwd.getpwuid(os.getuid()).pw_name
        except KeyError:
            return str(os.getuid())

    def kill_group(pid: int) -> None:
        """A process that was started `DETACHED`, and what it has started."""
        import signal

        with suppress(OSError):
            os.killpg(pid, signal.SIGKILL)


def output_of(*command: str, timeout: float) -> bytes | None:
    """What it prints. None if it cannot be run, fails or takes longer."""
    import subprocess

    nothing = subprocess.DEVNULL
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.check_output(command, stdin=nothing, stderr=nothing, timeout=timeout)
    return None


def after_fork(react: Callable[[], None]) -> None:
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=react)


def never_wait_for_stderr() -> None:
    """Before Python 3.12, a pipe on Windows cannot be told so."""
    if sys.platform != "win32" or sys.version_info >= (3, 12):
        os.set_blocking(sys.stderr.fileno(), False)


def fork_detached() -> bool:
    """True in the child, which has left the terminal. Only where `FORKS_SAFELY`."""
    if sys.platform == "win32":
        raise NotImplementedError
    if os.fork():
        return False
    os.setsid()
    return True
