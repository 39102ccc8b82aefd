"""A file has one writer at a time, who holds an advisory lock on it."""

import time
from pathlib import Path

from gputui.native.files import lock, open_movable

_PATIENCE_S = 0.2


def try_lock(descriptor: int) -> bool:
    """Lock the file until it is closed. It waits a moment, since readers probe with a lock."""
    deadline = time.monotonic() + _PATIENCE_S
    while not lock(descriptor, exclusive=True):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


def is_being_recorded(path: Path) -> bool:
    try:
        if not path.is_file():  # Opening a named pipe would wait for a writer.
            return False
        with open(path, "rb", buffering=0, opener=open_movable) as file:
            return not lock(file.fileno(), exclusive=False)
    except OSError:
        return False
