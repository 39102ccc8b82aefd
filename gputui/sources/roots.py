"""Where /proc and /sys are. Containers and tests move them."""

import os
from pathlib import Path

import psutil

UNREADABLE = OSError, LookupError, ValueError, TypeError, AssertionError, RuntimeError
"""What psutil raises in a sandbox that leaves out, or cuts short, a file of /proc."""


def procfs() -> Path:
    return Path(os.environ.get("GPUTUI_PROCFS") or "/proc")


def sysfs() -> Path:
    return Path(os.environ.get("GPUTUI_SYSFS") or "/sys")


def move_psutil() -> None:
    """It has one setting for a whole process, so only the sampler's own process calls this."""
    psutil.PROCFS_PATH = str(procfs())


def read_text(path: Path) -> str:
    """Empty where the kernel has no such file, or keeps it from this user."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
