"""Makes a sample of load or power the mean of its whole interval.

A driver answers with an instant or its last period, so a job with a rhythm could be seen always
busy or always idle. Where a source has no better way, each period is therefore read once.
"""

import math
import threading
import time
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from gputui.model.plausibility import DeviceCheck
from gputui.sources.protocol import GpuSource

_MOST_POLLS_PER_S = 30
_HUNG_AFTER_S = 0.5
_CHECK = DeviceCheck(None)


class _Grid(NamedTuple):
    """Polls divide the time from one tick to the next evenly. The tick takes the last itself."""

    tick: float
    interval: float
    polls: int

    @property
    def step(self) -> float:
        return self.interval / self.polls

    def next_poll(self, now: float) -> float:
        number = math.floor((now - self.tick) / self.step + 0.25) + 1
        return self.tick + (number + (number % self.polls == 0)) * self.step


class TimeWeightedMeans:
    """A reading stands for the time since the one before, up to the longest that it may."""

    def __init__(self, start: float) -> None:
        self._last = start
        self._sums: dict[str, tuple[float, float]] = {}
        self._impossible: dict[str, float] = {}
        """They stand for the interval, since a mean could dilute them until they are believed."""

    def add(self, moment: float, values: Mapping[str, float], longest: float) -> None:
        weight, self._last = min(max(moment - self._last, 1e-6), longest), moment
        for metric, value in values.items():
            total, seconds = self._sums.get(metric, (0.0, 0.0))
            self._sums[metric] = total + value * weight, seconds + weight
            if not _CHECK.in_range(metric, value):
                self._impossible[metric] = value

    def finish(
        self, moment: float, values: Mapping[str, float], longest: float
    ) -> dict[str, float]:
        """The last reading, with means in place of the metrics that were read before it too."""
        last = {metric: values[metric] for metric in self._sums if metric in values}
        self.add(moment, last, longest)
        means = {metric: total / seconds for metric, (total, seconds) in self._sums.items()}
        return {**values, **{m: self._impossible.get(m, means[m]) for m in last}}


class LoadAverager:
    """One thread polls all GPUs, which is cheapest. Another takes over if the driver holds it."""

    def __init__(self, sources: Sequence[GpuSource]) -> None:
        self._sources = sources
        self._grid = _Grid(time.monotonic(), 1.0, 1)
        self._means = {source: TimeWeightedMeans(self._grid.tick) for source in sources}
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._reading: dict[GpuSource, tuple[float, threading.Thread]] = {}
        """Since when, and on which thread."""

    def begin_interval(self, tick: float, interval: float) -> None:
        rates = frozenset(source.load_rate for source in self._sources)
        self._grid = _Grid(tick, interval, polls_per_interval(interval, rates))
        self.keep_polling()

    def end_interval(
        self, source: GpuSource, tick: float, values: Mapping[str, float]
    ) -> dict[str, float]:
        with self._lock:
            means, self._means[source] = self._means[source], TimeWeightedMeans(tick)
        return means.finish(tick, values, 2 * self._grid.step)

    def keep_polling(self) -> None:
        now = time.monotonic()
        hung = [
            thread for since, thread in list(self._reading.values()) if now - since > _HUNG_AFTER_S
        ]
        if self._grid.polls == 1:
            self._thread = None
        elif self._thread is None or self._thread in hung:
            self._thread = threading.Thread(target=self._run, name="load", daemon=True)
            self._thread.start()

    def close(self) -> None:
        self._thread = None

    def _run(self) -> None:
        thread = threading.current_thread()
        while self._thread is thread:
            now = time.monotonic()
            time.sleep(self._grid.next_poll(now) - now)
            for source in self._sources:
                if self._thread is thread and source not in self._reading:
                    self._poll(source, thread)

    def _poll(self, source: GpuSource, thread: threading.Thread) -> None:
        now, grid, means = time.monotonic(), self._grid, self._means[source]
        self._reading[source] = now, thread
        try:
            values = source.read_load(grid.interval)
        except Exception:  # The next tick meets it too, and reports it.
            values = {}
        del self._reading[source]
        with self._lock:
            if means is self._means[source]:
                means.add(now, values, 2 * grid.step)


@lru_cache(maxsize=8)
def polls_per_interval(interval: float, rates: frozenset[int]) -> int:
    """So many that each of the drivers' periods is seen equally often, and so weighs the same."""
    if not (polled := rates - {0}):
        return 1
    ticks = 1000 // math.gcd(1000, round(1000 * interval))  # The fewest steps a second that fit it.
    rate = math.lcm(ticks, *polled)
    return max(1, round(interval * min(rate, _MOST_POLLS_PER_S)))
