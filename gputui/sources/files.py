"""Reads the kernel's files. Containers and tests move /proc and /sys."""

import os
import sys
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
