"""The stream to the program that started the sampler, which may stop reading at any time."""

import os
import select
import sys
import threading
from collections import deque
from contextlib import suppress

from gputui.gpd.framing import SIGNATURE


class Pipe:
    """Never blocks, on any thread. While the reader is away, frames wait."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._waiting: deque[bytes] = deque([SIGNATURE])
        self._size = len(SIGNATURE)
        self._changed = threading.Condition()
        threading.Thread(target=self._run, name="pipe", daemon=True).start()

    @property
    def backlog(self) -> int:
        return self._size

    def send(self, data: bytes) -> None:
        with self._changed:
            if not self._size:  # Waking the thread costs more than the write.
                data = data[self._write_at_once(data) :]
            if data:
                self._waiting.append(data)
                self._size += len(data)
                self._changed.notify_all()

    def drain(self, patience: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._size, patience)

    def _write_at_once(self, data: bytes) -> int:
        """How much of it the pipe took without waiting. Windows cannot tell beforehand."""
        if sys.platform != "win32" and select.select([], [self._descriptor], [], 0)[1]:
            with suppress(OSError):
                return os.write(self._descriptor, data[: select.PIPE_BUF])
        return 0

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                data = b"".join(self._waiting)
                self._waiting.clear()
            rest = memoryview(data)
            with suppress(OSError):  # The reader has gone, which the end of stdin also says.
                while rest:
                    rest = rest[os.write(self._descriptor, rest) :]
            with self._changed:
                self._size -= len(data)
                self._changed.notify_all()
