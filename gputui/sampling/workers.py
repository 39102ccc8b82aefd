"""Runs driver calls off the event loop, so that one that blocks holds up no other."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from queue import Empty, SimpleQueue

Job = Callable[[], None]
_HAND_OVER_S = 0.025


class _Round:
    def __init__(self, jobs: list[Job]) -> None:
        self.untaken, self.unfinished = deque(jobs), set(jobs)
        self.endings: SimpleQueue[None] = SimpleQueue()
        self.announce_end: Callable[[], object] = lambda: self.endings.put(None)


class WorkerPool:
    """One thread does a whole round, which is cheapest. Others join only if it is held up.

    asyncio's executors would cost as much as a GPU's readings.
    """

    def __init__(self) -> None:
        self._calls: SimpleQueue[_Round] = SimpleQueue()
        self._idle: list[None] = []
        """An entry for each thread that waits for a call."""
        self._handed_in: dict[Job, float] = {}
        self._failure: Exception | None = None

    def waiting_for(self, job: Job) -> float:
        """Seconds since a job that has not returned was handed in, else 0."""
        since = self._handed_in.get(job)
        return 0.0 if since is None else time.monotonic() - since

    async def run(self, jobs: Iterable[Job], patience: float) -> None:
        """Return when the jobs have, or at the end of patience. One still running is left out."""
        start = time.monotonic()
        if fresh := [job for job in jobs if job not in self._handed_in]:
            self._handed_in.update(dict.fromkeys(fresh, start))
            self._call_in(round_ := _Round(fresh))
            try:
                round_.endings.get(timeout=min(patience, _HAND_OVER_S))
            except Empty:
                await self._help_out(round_, start + patience)
            finally:
                round_.announce_end = lambda: None
        if self._failure:
            raise self._failure

    async def _help_out(self, round_: _Round, deadline: float) -> None:
        """From here on the event loop runs while the round does."""
        loop, ended = asyncio.get_running_loop(), asyncio.Event()
        round_.announce_end = lambda: loop.call_soon_threadsafe(ended.set)
        while round_.unfinished and (left := deadline - time.monotonic()) > 0:
            if round_.untaken:
                self._call_in(round_)
                left = min(left, _HAND_OVER_S)
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(ended.wait(), left)
        for _ in range(len(round_.untaken)):
            self._call_in(round_)

    def _call_in(self, round_: _Round) -> None:
        if self._idle:
            self._idle.pop()
        else:
            threading.Thread(target=self._serve, name="driver", daemon=True).start()
        self._calls.put(round_)

    def _serve(self) -> None:
        while True:
            round_ = self._calls.get()
            self._work_off(round_)
            self._idle.append(None)
            if not round_.unfinished:
                round_.announce_end()

    def _work_off(self, round_: _Round) -> None:
        while True:
            try:
                job = round_.untaken.popleft()
            except IndexError:
                return
            try:
                job()
            except Exception as error:
                self._failure = error
            del self._handed_in[job]
            round_.unfinished.remove(job)
