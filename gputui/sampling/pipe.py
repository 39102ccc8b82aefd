"""The stream to the program that started the sampler, which may stop reading at any time."""

import os
import threading
from collections import deque
from contextlib import suppress

from gputui.gpd.framing import SIGNATURE


class Pipe:
    """Never blocks. While the reader is away, frames wait."""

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
            self._waiting.append(data)
            self._size += len(data)
            self._changed.notify_all()

    def drain(self, patience: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._size, patience)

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
