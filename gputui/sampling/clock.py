"""Time that never runs backwards, anchored to UTC, and when the next tick is due."""

import asyncio
import math
import time
from collections.abc import Callable

STEP_S = 2.0
"""The wall clock is left to stray this far, so that a small correction makes no gap."""


class Clock:
    def __init__(
        self,
        wall: Callable[[], float] = time.time,
        monotonic: Callable[[], float] = time.monotonic,
    ) -> None:
        self._wall, self._monotonic = wall, monotonic
        self.offset = self._wall_offset = wall() - monotonic()
        """What turns a monotonic time into ours, not rounded."""

    def now(self) -> float:
        return self.at(self._monotonic())

    def at(self, monotonic: float) -> float:
        """Whole milliseconds, which is what files store."""
        return round((monotonic + self.offset) * 1000) / 1000  # Far quicker than with digits.

    def not_before(self, moment: float) -> float:
        """Returns how far this put the clock forward."""
        shift = max(0.0, moment - self._monotonic() - self.offset)
        self.offset += shift
        return shift

    def follow_wall(self) -> float:
        """By how much the wall clock has jumped, or 0.

        A jump forward, which is also what sleep looks like, is followed and leaves a gap.
        A jump back is not, so that samples stay in order.
        """
        offset = self._wall() - self._monotonic()
        if abs(step := offset - self._wall_offset) < STEP_S:
            return 0.0
        self.offset, self._wall_offset = max(self.offset, offset), offset
        return step


SHORTEST_STEP_S = 0.08
"""Rates over less time than this say nothing."""


class Schedule:
    """Ticks lie on a grid, so lateness never adds up. Ticks that were missed are skipped."""

    def __init__(self, interval: float) -> None:
        self._changed = asyncio.Event()
        self._last = time.monotonic()
        self.restart(interval)

    def begin(self, read_at: float | None) -> None:
        """Count from when the readings that the first rates need were taken, or from now."""
        duration = self._end - self._origin
        self._last = read_at or time.monotonic()
        self.restart(self.interval, duration)

    def restart(self, interval: float, duration: float | None = None) -> None:
        """Tick as soon as makes sense, and from then on at this interval."""
        self.interval = interval
        self._origin = self._due = self._soonest()
        self._end = math.inf if duration is None else self._origin + duration
        self._changed.set()

    def resume(self, interval: float) -> None:
        """Go on at this interval, counted from the last tick, with no end."""
        self.interval = interval
        self._origin, self._due, self._end = self._last, self._last + interval, math.inf
        self._changed.set()

    def end_soon(self) -> None:
        self._end = min(self._end, self._soonest())
        self._changed.set()

    async def next_tick(self) -> bool:
        """Wait for it. True if it is the last before the end."""
        loop = asyncio.get_running_loop()
        while (due := self._next_due()) > time.monotonic():
            self._changed.clear()
            timer = loop.call_at(due, self._changed.set)
            await self._changed.wait()
            timer.cancel()
        self._last = time.monotonic()
        ticks = math.floor((self._last - self._origin) / self.interval + 0.5) + 1
        self._due = self._origin + ticks * self.interval
        return self._last >= self._end

    def _next_due(self) -> float:
        return self._end if self._due > self._end - SHORTEST_STEP_S else self._due

    def _soonest(self) -> float:
        return max(time.monotonic(), self._last + SHORTEST_STEP_S)
