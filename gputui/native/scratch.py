"""Temporary folders of a program that lasts as long as a job, and is often killed with it."""

import shutil
import socket
import tempfile
import time
import zlib
from contextlib import suppress
from pathlib import Path

from gputui.native.files import lock, open_movable
from gputui.native.sockets import private_since

_LOCK = ".in-use"
_SETTLED_S = 10.0
"""A new folder is locked within this."""


class Scratch:
    """A private folder. If SIGKILL leaves it behind, the next one made beside it removes it."""

    def __init__(self, home: Path | None = None) -> None:
        """Raises `OSError`."""
        home = (home or Path(tempfile.gettempdir())).absolute()
        # Hosts may share a folder without seeing each other's locks.
        prefix = f"gputui-{zlib.crc32(ascii(socket.gethostname()).encode()):08x}-"
        for folder in home.glob(f"{prefix}*"):
            with suppress(OSError):
                if private_since(folder.lstat()) is not None and _is_abandoned(folder / _LOCK):
                    shutil.rmtree(folder)
        self.path = Path(tempfile.mkdtemp(prefix=prefix, dir=home))
        self._held = open(self.path / _LOCK, "xb", opener=open_movable)  # noqa: SIM115
        lock(self._held.fileno(), exclusive=True)

    def close(self) -> None:
        self._held.close()
        shutil.rmtree(self.path, ignore_errors=True)


def _is_abandoned(path: Path) -> bool:
    """Where locks do not work, even a second one is granted, and nothing can be told."""
    with path.open("r+b") as first, path.open("r+b") as second:
        return (
            time.time() - path.stat().st_mtime > _SETTLED_S
            and lock(first.fileno(), exclusive=True)
            and not lock(second.fileno(), exclusive=True)
        )
