"""Reads the kernel's files. Containers and tests move /proc and /sys."""

import os
import sys
import weakref
from pathlib import Path

UNREADABLE = OSError, LookupError, ValueError, TypeError, AssertionError, RuntimeError
"""What psutil raises in a sandbox that leaves out, or cuts short, a file of /proc."""


def procfs() -> Path:
    return Path(os.environ.get("GPUTUI_PROCFS") or "/proc")


def sysfs() -> Path:
    return Path(os.environ.get("GPUTUI_SYSFS") or "/sys")


def move_psutil() -> None:
    """It has one setting for a whole process, so only the sampler's own process calls this."""
    if sys.platform == "linux":
        import psutil

        psutil.PROCFS_PATH = str(procfs())


class KernelFile:
    """One that is read again and again. Keeping it open halves the cost."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None

    def read(self) -> bytes:
        """The kernel writes it anew for a read from the start. Raises `OSError`."""
        if sys.platform == "win32":
            raise FileNotFoundError(self._path)
        if self._descriptor is None:
            self._descriptor = os.open(self._path, os.O_RDONLY)
            weakref.finalize(self, os.close, self._descriptor)
        data = b""
        while more := os.pread(self._descriptor, 1 << 16, len(data)):
            data += more
        return data


def read_text(path: Path) -> str:
    """Empty where the kernel has no such file, or keeps it from this user."""
    try:
        return path.read_bytes().decode(errors="replace").strip("\0 \t\r\n")
    except OSError:
        return ""


def read_number(path: Path) -> int | None:
    """None too for 64 bits of ones, which is how a driver says that it has no figure."""
    try:
        number = int(read_text(path))
    except ValueError:
        return None
    return number if abs(number) < 2**63 else None
