"""The sampler, and what it has sent. Light enough to start before numpy loads."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator

from gputui.control.protocol import Options
from gputui.sampling.client import SamplerProcess, Update

_MAX_WAITING = 64


class Feed:
    def __init__(self, options: Options, sampler: SamplerProcess | None = None) -> None:
        """Whoever gives a sampler that runs already passes its updates to `deliver`."""
        self.wake: Callable[[], object] = lambda: None
        """Called on another thread when there is something to take."""
        self._waiting: deque[tuple[float, Update]] = deque()
        self._closing, self._arrived = False, threading.Event()
        self.sampler = sampler or SamplerProcess(options, self.deliver)

    def wait(self, timeout: float | None = None) -> None:
        """Until there is something to take."""
        self._arrived.clear()
        if not self._waiting:
            self._arrived.wait(timeout)

    def take(self) -> Iterator[tuple[float, Update]]:
        """Each update, after the monotonic time of its arrival."""
        while self._waiting:
            yield self._waiting.popleft()

    def close(self) -> None:
        """Finishes any recording. The last updates can be taken afterwards."""
        self._closing, self.wake = True, lambda: None
        self.sampler.close()

    def deliver(self, update: Update) -> None:
        # While the reader is stuck, the backlog waits in the sampler, which bounds it.
        while len(self._waiting) >= _MAX_WAITING and not self._closing:
            time.sleep(0.05)
        self._waiting.append((time.monotonic(), update))
        if not self._arrived.is_set():  # For a reader that is woken instead, it stays so.
            self._arrived.set()
        self.wake()
