"""The end of a process that is not our child. Only Linux tells its status, through a pidfd."""

import os
import re
import struct
import sys
from contextlib import suppress
from pathlib import Path

_GET_INFO, _INFO_EXIT = 0xC040FF0B, 8
_INFO = struct.Struct("Q52xi")
"""`struct pidfd_info` of Linux 6.15: its mask and its exit code."""


def open_pidfd(pid: int, proc: Path) -> int | None:
    """It becomes readable as the process ends. `proc` may be of another namespace than ours."""
    if sys.platform == "linux":
        with suppress(OSError, AttributeError, OverflowError):  # Some Pythons are built without.
            descriptor = os.pidfd_open(pid)
            with suppress(OSError):
                facts = (proc / f"self/fdinfo/{descriptor}").read_text()
                if re.search(rf"(?m)^Pid:\s+{pid}$", facts):
                    return descriptor
            os.close(descriptor)
    return None


def exit_code(pidfd: int, pid: int, proc: Path) -> int | None:
    """Of one that has ended, as `subprocess` gives it. Before Linux 6.15, until it is reaped."""
    if sys.platform == "linux":
        import fcntl

        status = _of_zombie(proc / f"{pid}/stat")
        with suppress(OSError):
            mask, code = _INFO.unpack(fcntl.ioctl(pidfd, _GET_INFO, _INFO.pack(_INFO_EXIT, 0)))
            status = code if mask & _INFO_EXIT else status
        if status is not None:
            with suppress(ValueError):
                return os.waitstatus_to_exitcode(status)
    return None


def _of_zombie(stat: Path) -> int | None:
    with suppress(OSError, IndexError, ValueError):
        fields = stat.read_bytes().rpartition(b") ")[2].split()
        # Both its status and its wait channel read 0 to one who may not see them.
        if fields[0] == b"Z" and (int(fields[49]) or int(fields[32])):
            return int(fields[49])
    return None
