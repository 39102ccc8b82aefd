"""Runs driver calls off the event loop, so that one that blocks holds up no other."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

Job = Callable[[], None]
_HAND_OVER_S = 0.025


class Crew:
    """One thread does a whole round, which is cheapest. Others join only if it is held up."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(max_workers=256, thread_name_prefix="driver")
        self._unfinished: dict[Job, float] = {}
        self._failure: Exception | None = None

    def waiting_for(self, job: Job) -> float:
        """Seconds since a job that has not returned was handed in, else 0."""
        since = self._unfinished.get(job)
        return 0.0 if since is None else time.monotonic() - since

    async def run(self, jobs: Iterable[Job], patience: float) -> None:
        """Return when the jobs have, or at the end of patience. One still running is left out."""
        todo = deque(job for job in jobs if job not in self._unfinished)
        start = time.monotonic()
        self._unfinished.update(dict.fromkeys(todo, start))
        loop = asyncio.get_running_loop()
        workers: set[asyncio.Future[None]] = set()
        while (todo or workers) and (left := start + patience - time.monotonic()) > 0:
            if todo:
                workers.add(loop.run_in_executor(self._pool, self._work, todo))
            _, workers = await asyncio.wait(workers, timeout=min(left, _HAND_OVER_S))
        for _ in range(len(todo)):
            self._pool.submit(self._work, todo)
        if self._failure:
            raise self._failure

    def _work(self, todo: deque[Job]) -> None:
        while True:
            try:
                job = todo.popleft()
            except IndexError:
                return
            try:
                job()
            except Exception as error:
                self._failure = error
            finally:
                del self._unfinished[job]
