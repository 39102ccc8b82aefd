"""Polls each GPU off the event loop, so that a call that blocks holds up no other."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Protocol, runtime_checkable

from gputui import debug
from gputui.model.processes import Usage
from gputui.model.samples import STATE, Readings
from gputui.model.system import State
from gputui.sampling.health import HealthWatch
from gputui.sources.protocol import GpuSource, SlowReading, Unavailable

Job = Callable[[], None]
_HAND_OVER_S = 0.025
_STALLED_AFTER_S = 2.0
_SLOW_KEEPS_S = 3.0
_NOTHING = SlowReading({}, ())


@runtime_checkable
class SlowToStart(Protocol):
    """A source whose sound driver may block for seconds as it opens its GPUs."""

    def started_for(self) -> float:
        """Seconds since it last got on with that, and 0 while it is at it."""


class Poller:
    """One GPU's latest answer. The `poll` methods run on worker threads, and assign it at once."""

    def __init__(
        self, source: GpuSource, patience: float | None = None, *, all_health: bool = False
    ) -> None:
        """`patience` is how long a call may block before the GPU counts as stalled."""
        self.source, self._patience = source, patience or _STALLED_AFTER_S
        self.health = HealthWatch(source, in_full=all_health)
        self.state = State.OK
        self.failures: dict[str, str] = {}
        """What the source raised that it should not have, once for each type of error."""
        self._quick: tuple[float, Readings | State] = 0.0, {}
        self._collected: tuple[float, Readings | State] = self._quick
        self._slow = 0.0, _NOTHING
        self._first_means: Readings = {}
        self.answered_at = 0.0

    def poll(self) -> None:
        asked = time.monotonic()
        try:
            self._quick = asked, self.source.read()
        except Unavailable as error:
            self._quick = asked, error.state
        except Exception as error:
            self._note(error)
            self._quick = asked, State.LOST
        self.answered_at = time.monotonic()

    def poll_slow(self) -> None:
        asked = time.monotonic()
        try:
            self._slow = asked, self.source.read_slow()
        except Exception as error:
            if not isinstance(error, Unavailable):
                self._note(error)
            self._slow = asked, _NOTHING

    def skip_answer(self) -> None:
        """Only its means are kept, for the first sample, which has no interval of its own."""
        self._collected = _, answer = self._quick
        gpu = self.source.gpus[0]
        values = {} if isinstance(answer, State) else answer.get(gpu.key, {})
        self._first_means = {gpu.key: {m: v for m, v in values.items() if m in gpu.averaged}}

    def collect(self, tick_start: float, blocked_for: float) -> Readings:
        """This tick's readings, which also settles `state`.

        An answer counts once. One that just missed its tick counts for the next, so that a driver
        slower than the interval still gives readings.
        """
        earlier, self._collected = self._collected, self._quick
        asked, answer = self._collected
        quick: Readings = {}
        if self._collected is earlier or tick_start - asked >= max(
            _STALLED_AFTER_S, self._patience
        ):
            if isinstance(self.source, SlowToStart):
                blocked_for = min(blocked_for, self.source.started_for())
            self.state = State.STALLED if blocked_for >= self._patience else self.state
        elif isinstance(answer, State):
            self.state = answer
        else:
            self.state, quick = State.OK, answer
        slow = self._slow_reading(tick_start).readings if quick else {}
        readings = {
            gpu.key: {STATE: self.state.value, **slow.get(gpu.key, {}), **quick.get(gpu.key, {})}
            for gpu in self.source.gpus
        }
        first_means, self._first_means = self._first_means, {}
        for key in first_means.keys() & quick.keys():
            readings[key].update(first_means[key])
        return readings

    def usages(self, tick_start: float) -> list[Usage]:
        return list(self._slow_reading(tick_start).usages)

    def _slow_reading(self, tick_start: float) -> SlowReading:
        asked, reading = self._slow
        return reading if tick_start - asked < _SLOW_KEEPS_S else _NOTHING

    def _note(self, error: Exception) -> None:
        """One odd driver answer must not end the recording of every other GPU."""
        kind = type(error).__name__
        if kind not in self.failures:
            debug.log("reading a GPU failed", traceback=True)
        self.failures = {kind: f"reading this GPU failed with {kind}: {error}", **self.failures}


class Round:
    """Jobs that were handed in together."""

    def __init__(self, jobs: list[Job]) -> None:
        self.pending, self.unfinished = deque(jobs), set(jobs)
        self._endings: SimpleQueue[None] = SimpleQueue()
        self.announce_end: Callable[[], object] = lambda: self._endings.put(None)

    def wait(self, timeout: float) -> bool:
        """Blocks. False if they have not all returned."""
        if self.unfinished:
            with suppress(Empty):
                self._endings.get(timeout=timeout)
        return not self.unfinished


class WorkerPool:
    """One thread does a whole round, which is cheapest. Others join only if it is held up.

    asyncio's executors would cost as much as a GPU's readings.
    """

    def __init__(self) -> None:
        self._calls: SimpleQueue[Round] = SimpleQueue()
        self._idle: list[None] = []
        """An entry for each thread that waits for a call."""
        self._submitted: dict[Job, float] = {}
        self._failure: Exception | None = None

    def waiting_for(self, job: Job) -> float:
        """Seconds since a job that has not returned was handed in, else 0."""
        since = self._submitted.get(job)
        return 0.0 if since is None else time.monotonic() - since

    def begin(self, jobs: Iterable[Job], threads: int = 1) -> Round:
        """A job that is still running is left out."""
        round_ = Round([job for job in jobs if job not in self._submitted])
        self._submitted.update(dict.fromkeys(round_.pending, time.monotonic()))
        for _ in range(min(threads, len(round_.pending))):
            self._wake_worker(round_)
        return round_

    async def finish(self, round_: Round, timeout: float) -> None:
        """Return when its jobs have, or at the timeout."""
        deadline = time.monotonic() + timeout
        try:
            if not round_.wait(min(timeout, _HAND_OVER_S)):
                await self._add_workers(round_, deadline)
        finally:
            round_.announce_end = lambda: None
        if self._failure:
            raise self._failure

    async def run(self, jobs: Iterable[Job], timeout: float) -> None:
        await self.finish(self.begin(jobs), timeout)

    async def _add_workers(self, round_: Round, deadline: float) -> None:
        """From here on the event loop runs while the round does."""
        import asyncio  # The first round begins before it is imported.

        loop, ended = asyncio.get_running_loop(), asyncio.Event()
        round_.announce_end = lambda: loop.call_soon_threadsafe(ended.set)
        while round_.unfinished and (left := deadline - time.monotonic()) > 0:
            if round_.pending:
                self._wake_worker(round_)
                left = min(left, _HAND_OVER_S)
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(ended.wait(), left)
        for _ in range(len(round_.pending)):
            self._wake_worker(round_)

    def _wake_worker(self, round_: Round) -> None:
        try:
            self._idle.pop()
        except IndexError:
            threading.Thread(target=self._serve, name="driver", daemon=True).start()
        self._calls.put(round_)

    def _serve(self) -> None:
        while True:
            round_ = self._calls.get()
            self._run_jobs(round_)
            self._idle.append(None)
            if not round_.unfinished:
                round_.announce_end()

    def _run_jobs(self, round_: Round) -> None:
        while True:
            try:
                job = round_.pending.popleft()
            except IndexError:
                return
            try:
                job()
            except Exception as error:
                self._failure = error
            del self._submitted[job]
            round_.unfinished.remove(job)
