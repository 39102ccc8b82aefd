"""A file has one writer at a time, who holds an advisory lock on it."""

import fcntl
import time
from pathlib import Path

_PATIENCE_S = 0.2


def try_lock(descriptor: int) -> bool:
    """Lock the file until it is closed. It waits a moment, since readers probe with a lock."""
    deadline = time.monotonic() + _PATIENCE_S
    while not _lock(descriptor, fcntl.LOCK_EX):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


def is_being_recorded(path: Path) -> bool:
    try:
        if not path.is_file():  # Opening a named pipe would wait for a writer.
            return False
        with path.open("rb", buffering=0) as file:
            return not _lock(file.fileno(), fcntl.LOCK_SH)
    except OSError:
        return False


def _lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        pass  # Some cluster file systems have no locks, and recording there must still work.
    return True
