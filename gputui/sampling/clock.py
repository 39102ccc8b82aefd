"""Time that never runs backwards, anchored to UTC."""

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
        self._offset = self._wall_offset = wall() - monotonic()

    @property
    def offset(self) -> float:
        """What turns a monotonic time into ours, not rounded."""
        return self._offset

    def now(self) -> float:
        return self.at(self._monotonic())

    def at(self, monotonic: float) -> float:
        """Whole milliseconds, which is what files store."""
        return round(monotonic + self._offset, 3)

    def not_before(self, moment: float) -> float:
        """Returns how far this put the clock forward."""
        shift = max(0.0, moment - self._monotonic() - self._offset)
        self._offset += shift
        return shift

    def follow_wall(self) -> float:
        """By how much the wall clock has jumped, or 0.

        A jump forward, which is also what sleep looks like, is followed and leaves a gap.
        A jump back is not, so that samples stay in order.
        """
        offset = self._wall() - self._monotonic()
        if abs(step := offset - self._wall_offset) < STEP_S:
            return 0.0
        self._offset, self._wall_offset = max(self._offset, offset), offset
        return step
