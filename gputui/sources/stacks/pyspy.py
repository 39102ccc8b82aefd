"""One look at every thread of a Python process, which is neither paused nor signalled.

py-spy's `record` is cheaper for each sample, but gives no sample its time, and does not say which
thread was on the CPU or held the GIL. So each sample is one `dump`.
"""

import json
import os
import re
import shutil
import subprocess
import sysconfig
from functools import cache
from pathlib import Path
from typing import NamedTuple

_TIMEOUT_S = 5.0
# While the job runs on, a frame may be freed as it is read. Without the check of types, whatever
# has taken its place, such as a string of the job's, could pass for a name.
_OPTIONS = "--json", "--nonblocking", "--full-filenames", "--type-check"
_MISSING = "py-spy is not installed; `pip install py-spy` beside gputui"


class Unreadable(Exception):
    """With py-spy's reason."""


class Torn(Unreadable):
    """That thread's stack changed while it was read."""

    def __init__(self, reason: str, thread: int) -> None:
        super().__init__(reason)
        self.thread = thread


class RawThread(NamedTuple):
    id: int
    system_id: int | None
    """As the process itself knows it. Python tells it from 3.11 on."""
    name: str | None
    is_active: bool
    has_gil: bool
    frames: list[tuple[str, int, str]]
    """File, line and function, the outermost first."""


@cache
def program() -> str | None:
    """Under pipx, or from an environment that is not active, it is not on PATH."""
    schemes = sysconfig.get_default_scheme(), sysconfig.get_preferred_scheme("user")
    folders = [sysconfig.get_path("scripts", scheme) for scheme in schemes]
    folders.append(str(Path(__file__).parents[3] / "bin"))  # That of `pip install --target`.
    return shutil.which("py-spy", path=os.pathsep.join([*folders, *os.get_exec_path()]))


def _failure(said: str) -> Unreadable:
    reason = "py-spy failed: " + ": ".join(re.split(r"\s*\n\s*(?:Caused by:\s*)?(?:\d+: )?", said))
    torn = re.search(r"get_stack_trace for thread (\d+)", said)
    return Torn(reason, int(torn[1])) if torn else Unreadable(reason)


def dump(pid: int) -> list[RawThread]:
    """The main thread first."""
    if not (found := program()):
        raise Unreadable(_MISSING)
    try:
        done = subprocess.run(
            [found, "dump", *_OPTIONS, "--pid", str(pid)],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_S,
            env={**os.environ, "RUST_LOG": "off", "RUST_BACKTRACE": "0"},
            check=False,
        )
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip().removeprefix("Error: ")
            raise _failure(said or f"status {done.returncode}")
        return [
            RawThread(
                it["thread_id"],
                it["os_thread_id"],
                it["thread_name"],
                it["active"],
                it["owns_gil"],
                [(at["filename"], at["line"], at["name"]) for at in reversed(it["frames"])],
            )
            for it in reversed(json.loads(done.stdout))  # Python lists the newest first.
        ]
    except subprocess.TimeoutExpired:
        raise Unreadable(f"py-spy did not answer in {_TIMEOUT_S:g} s") from None
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise Unreadable(f"py-spy failed: {error}") from error
