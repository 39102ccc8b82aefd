"""The mean load of a whole interval, from the driver's buffer of periods.

On an H100 the current load covers only 100 ms of every 200, so however often it is read, a job with
a rhythm can hide in the other half. The buffer misses nothing, but a call costs 2 ms of CPU. So it
is skipped while an estimate from GPM stands, or while the current load equals its last mean and
the GPU's work has not changed.
"""

import math
import time
from collections.abc import Callable, Mapping
from itertools import pairwise

import pynvml as nvml

from gputui.sources.nvidia.calls import Handle, attempt
from gputui.sources.nvidia.estimates import SAME_POINTS, GpuLoad, MemoryLoad, Work, WorkReader

_KINDS = {
    "gpu_util_pct": nvml.NVML_GPU_UTILIZATION_SAMPLES,
    "mem_util_pct": nvml.NVML_MEMORY_UTILIZATION_SAMPLES,
}
_USUAL_PERIOD_S = 0.2
_FIRST_SPAN_S = 1.0
_FRESH_S = 2.0
_COLLECT_EVERY_S = 8.0
"""An H100 keeps 14 s."""
_ROUNDING_POINTS = 1.0
_SHORTEST_ESTIMATE_S = 0.9
"""The buffer's lag is too large a part of a shorter span to change between it and GPM."""
_LOOK_EVERY_TICKS = 64
_TRUST_POLLS_S = 5.0


class _Buffer:
    """One metric's periods, by the time at which each ended."""

    def __init__(self, gpu: Handle, kind: int) -> None:
        self._gpu, self._kind = gpu, kind
        self.loads: dict[float, int] = {}
        self.last_mean = 0.0
        self.signs: Mapping[str, float] = {}
        """Of the work at that time. Empty once the load has been seen to differ."""
        self.latest_signs: Mapping[str, float] = {}

    def collect(self, period: float) -> float | None:
        """When the latest period ended, unless that is long ago."""
        now, latest = time.time(), max(self.loads, default=0.0)
        if not latest <= now < latest + period:
            # A period's stamp differs a little from call to call, and it must not count twice.
            kept = self.loads if latest <= now else {}
            since = round((latest + period / 2) * 1e6) if kept else 0
            _, new = attempt(nvml.nvmlDeviceGetSamples, self._gpu, self._kind, since) or (None, [])
            # A new dictionary, since a tick may be reading the old one on another thread.
            self.loads = kept | {it.timeStamp / 1e6: it.sampleValue.uiVal for it in new}
        return max((end for end in self.loads if abs(now - end) < _FRESH_S), default=None)

    def forget_old(self) -> None:
        if self.loads:
            now = time.time()
            self.loads = {end: it for end, it in self.loads.items() if abs(now - end) < _FRESH_S}

    def mean(self, start: float, end: float, period: float) -> float | None:
        total = seconds = 0.0
        for until, load in self.loads.items():
            overlap = max(0, min(end, until) - max(start, until - period))
            total, seconds = total + load * overlap, seconds + overlap
        return total / seconds if seconds else None

    def notice(self, load: float) -> None:
        if abs(load - self.last_mean) > SAME_POINTS:
            self.signs = {}


class MeanLoad:
    def __init__(self, gpu: Handle, kernel_load: Callable[[], float | None] | None) -> None:
        """`kernel_load` asks GPM, if there is any, for its load over the latest span."""
        self._gpm = WorkReader(kernel_load) if kernel_load else None
        self._gpu = gpu
        self._buffers = {metric: _Buffer(gpu, kind) for metric, kind in _KINDS.items()}
        self._estimates = {"gpu_util_pct": GpuLoad(), "mem_util_pct": MemoryLoad()}
        self._is_buffered, self._period = False, _USUAL_PERIOD_S
        self._ticks, self._ticked_at = 0, 0.0
        self._first_means: dict[str, float] = {}
        self._work: Work | None = None
        """Of the span before."""
        self.span = 0.0
        """The seconds that the latest loads are the means of. 0 without a buffer."""
        self._collected_at = self._end = 0.0
        self._look_for_buffer()

    @property
    def rate(self) -> int:
        """The driver's periods a second, from 1 to 6 by card."""
        return min(10, max(1, round(1 / self._period)))

    @property
    def needs_polls(self) -> bool:
        return not (self._gpm and self._is_buffered)

    def between_ticks(self, current: Mapping[str, float]) -> Mapping[str, float]:
        """The readings to average, for a driver without a buffer."""
        if not self._is_buffered:
            return current
        for metric, load in current.items():
            self._buffers[metric].notice(load)
        if (now := time.monotonic()) - self._collected_at >= _COLLECT_EVERY_S:
            self._collected_at = now
            for buffer in self._buffers.values():
                buffer.collect(self._period)
        return {}

    def means(self, current: Mapping[str, float]) -> dict[str, float]:
        """Since the call before. A metric is left out where its current reading must stand."""
        now, means = time.monotonic(), {}
        span = max(1e-6, now - self._ticked_at) if self._ticks else _FIRST_SPAN_S
        self._ticks += 1
        self._ticked_at = self._collected_at = now
        self._end += span
        if not (self._is_buffered or (self._is_time_to_look(current) and self._look_for_buffer())):
            return {}
        if self._ticks == 2 and span < _FIRST_SPAN_S / 2 and self._first_means:
            return self._first_means  # The sampler's first sample, which has no interval.
        self.span, work = span, self._gpm.read(current, span) if self._gpm else None
        for metric, buffer in self._buffers.items():
            signs = _measured_work(metric, work) if self._gpm else _guessed_work(current, now)
            if metric in current:
                mean = self._mean(metric, current[metric], work, signs)
                if mean is not None:
                    means[metric] = mean
            buffer.latest_signs = signs
            buffer.forget_old()
        self._work, self._first_means = work, means if self._ticks == 1 else {}
        return means

    def _mean(
        self, metric: str, glimpse: float, work: Work | None, signs: Mapping[str, float]
    ) -> float | None:
        buffer, estimate = self._buffers[metric], self._estimates[metric]
        buffer.notice(glimpse)
        work = work if self.span >= _SHORTEST_ESTIMATE_S else None
        if work and (mean := estimate.trusted(work, glimpse, self.span)) is not None:
            buffer.signs = {}
            # A whole number that seldom changes takes less room.
            return mean if abs(mean - glimpse) > _ROUNDING_POINTS else None
        if _alike(signs, buffer.signs) or (mean := self._read(buffer)) is None:
            return None
        # It trails the work, so it stands for that only if the span before was alike.
        is_steady = _alike(signs, buffer.latest_signs)
        if work:
            estimate.compare(work, mean, is_settled=is_steady)
        # A burst across each tick leaves GPM's means alike, and the buffer's not.
        is_steady &= not self._gpm or abs(mean - buffer.last_mean) <= SAME_POINTS
        buffer.last_mean, buffer.signs = mean, signs if is_steady else {}
        if work and self._work:
            # Beside GPM's means, an H100's periods have their stamps in the middle.
            lag = (time.time() - self._end - self._period / 2) / self.span
            return estimate.without_lag(mean, work, self._work, lag)
        return mean

    def _is_time_to_look(self, current: Mapping[str, float]) -> bool:
        """Ever less often, and never under MIG, which has no load at all."""
        is_due = self._ticks.bit_count() == 1 or self._ticks % _LOOK_EVERY_TICKS == 0
        return is_due and "gpu_util_pct" in current

    def _look_for_buffer(self) -> bool:
        """It is still empty when gputui is the first to open the GPU."""
        buffer = self._buffers["gpu_util_pct"]
        buffer.loads = {}
        latest = buffer.collect(self._period)
        if len(buffer.loads) > 2:
            periods = sorted(b - a for a, b in pairwise(sorted(buffer.loads)))
            self._period, self._is_buffered = periods[len(periods) // 2], latest is not None
        return self._is_buffered

    def _read(self, buffer: _Buffer) -> float | None:
        """Spans follow each other without a gap, so far behind that their last period is over."""
        if (latest := buffer.collect(self._period)) is None:
            return None
        if not latest - 2 * self._period < self._end <= latest:
            self._end = latest
        return buffer.mean(self._end - self.span, self._end, self._period)


def _alike(signs: Mapping[str, float], others: Mapping[str, float]) -> bool:
    if not signs or signs.keys() != others.keys():
        return False
    return all(abs(signs[name] - others[name]) <= SAME_POINTS for name in signs)


def _measured_work(metric: str, work: Work | None) -> dict[str, float]:
    """Those of GPM's means that could move the metric, in points of load."""
    if not work:
        return {}
    if metric == "mem_util_pct":
        return {"dram": work.dram}
    if work.kernels >= 100 - SAME_POINTS:
        return {"kernels": work.kernels}
    return work._asdict() | {"copies": 100 * math.log1p(work.copies / 100)}


def _guessed_work(current: Mapping[str, float], now: float) -> dict[str, float]:
    """Light work can escape both the polls and the power, so time counts as a change too."""
    signs = {"age": now * SAME_POINTS / _TRUST_POLLS_S}
    if "power_w" in current and (limit := current.get("power_limit_w")):
        signs["power"] = 100 * current["power_w"] / limit
    return signs
