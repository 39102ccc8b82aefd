"""Rates from counters that wrap, restart and step back."""

import time
from pathlib import Path

from gputui.sources.roots import read_number

SHORTEST_SPAN_S = 0.05


class Rate:
    """Each call gives the counter's growth per second since the call before."""

    def __init__(
        self, path: Path, *, most: float, wraps_at: int | None = None, longest_s: float = 86400.0
    ) -> None:
        """A rate above `most` is a reset, not a reading."""
        self._path, self._most, self._wraps_at, self._longest = path, most, wraps_at, longest_s
        self._before: tuple[float, int] | None = None

    def __call__(self) -> float | None:
        count, now, before = read_number(self._path), time.monotonic(), self._before
        if before and now - before[0] < SHORTEST_SPAN_S:
            return None
        self._before = None if count is None else (now, count)
        if count is None or before is None or now - before[0] > self._longest:
            return None
        step = count - before[1]
        if step < 0 and self._wraps_at:
            step += self._wraps_at
        rate = step / (now - before[0])
        return rate if 0 <= rate <= self._most else None
