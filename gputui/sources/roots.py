"""Where /proc and /sys are. Containers and tests move them."""

import os
from pathlib import Path


def procfs() -> Path:
    return Path(os.environ.get("GPUTUI_PROCFS") or "/proc")


def sysfs() -> Path:
    return Path(os.environ.get("GPUTUI_SYSFS") or "/sys")


def read_text(path: Path) -> str:
    """Empty where the kernel has no such file, or keeps it from this user."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""
