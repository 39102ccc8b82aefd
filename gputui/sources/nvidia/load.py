"""The mean load of a whole interval, from the driver's buffer of periods.

On an H100 the current load covers only 100 ms of every 200, so however often it is read, a job with
a rhythm can hide in the other half. The buffer misses nothing, but a call costs 1.5 ms of CPU, so
it is skipped while the current load equals its last mean and the GPU's work has not changed.
"""

import math
import time
from collections.abc import Mapping
from itertools import pairwise
from statistics import median

import pynvml as nvml

from gputui.sources.nvidia.calls import Handle, attempt

KERNEL_LOAD = "kernel_load_pct"
"""GPM's load, which leaves copies out. It is read only as a sign of work."""
_KINDS = {
    "gpu_util_pct": nvml.NVML_GPU_UTILIZATION_SAMPLES,
    "mem_util_pct": nvml.NVML_MEMORY_UTILIZATION_SAMPLES,
}
_USUAL_PERIOD_S = 0.2
_FIRST_SPAN_S = 1.0
_FRESH_S = 2.0
_COLLECT_EVERY_S = 8.0
"""An H100 keeps 14 s."""
_SAME_POINTS = 2.0
_COPIES = "pcie_rx_mib_s", "pcie_tx_mib_s", "nvlink_rx_mib_s", "nvlink_tx_mib_s"
_COPIED_PER_POINT_MIB_S = 100
"""From pageable memory, which is slowest."""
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

    def collect(self) -> float | None:
        """When the latest period ended, unless that is long ago."""
        _, samples = attempt(nvml.nvmlDeviceGetSamples, self._gpu, self._kind, 0) or (None, [])
        now = time.time()
        # A new dictionary, since a tick may be reading the old one on another thread.
        self.loads = self.loads | {it.timeStamp / 1e6: it.sampleValue.uiVal for it in samples}
        return max((end for end in self.loads if abs(now - end) < _FRESH_S), default=None)

    def mean(self, start: float, end: float, period: float) -> float | None:
        total = seconds = 0.0
        for until, load in self.loads.items():
            overlap = max(0, min(end, until) - max(start, until - period))
            total, seconds = total + load * overlap, seconds + overlap
        return total / seconds if seconds else None

    def notice(self, load: float) -> None:
        if abs(load - self.last_mean) > _SAME_POINTS:
            self.signs = {}


class MeanLoad:
    def __init__(self, gpu: Handle, has_gpm: bool) -> None:
        self._gpu, self._has_gpm = gpu, has_gpm
        self._buffers = {metric: _Buffer(gpu, kind) for metric, kind in _KINDS.items()}
        self._is_buffered, self._period = False, _USUAL_PERIOD_S
        self._ticked_at: float | None = None
        self._collected_at = self._end = 0.0
        self._look_for_buffer()

    @property
    def rate(self) -> int:
        """The driver's periods a second, from 1 to 6 by card."""
        return min(10, max(1, round(1 / self._period)))

    @property
    def needs_polls(self) -> bool:
        return not (self._has_gpm and self._is_buffered)

    def between_ticks(self, current: Mapping[str, float]) -> Mapping[str, float]:
        """The readings to average, for a driver without a buffer."""
        if not self._is_buffered:
            return current
        for metric, load in current.items():
            self._buffers[metric].notice(load)
        if (now := time.monotonic()) - self._collected_at >= _COLLECT_EVERY_S:
            self._collected_at = now
            for buffer in self._buffers.values():
                buffer.collect()
        return {}

    def means(self, current: Mapping[str, float]) -> dict[str, float]:
        """Since the call before. A metric is left out where its current reading must stand."""
        now, means = time.monotonic(), {}
        span = _FIRST_SPAN_S if self._ticked_at is None else now - self._ticked_at
        self._ticked_at = self._collected_at = now
        self._end += span
        if not (self._is_buffered or self._look_for_buffer()):
            return {}
        for metric, buffer in self._buffers.items():
            before, buffer.latest_signs = buffer.latest_signs, self._signs(metric, current, now)
            signs = buffer.latest_signs
            if metric in current:
                buffer.notice(current[metric])
                mean = None if _alike(signs, buffer.signs) else self._read(buffer, span)
                if mean is not None:
                    means[metric] = buffer.last_mean = mean
                    # It trails the work, so it stands for that only if the span before was alike.
                    buffer.signs = signs if _alike(signs, before) else {}
            buffer.loads = {}
        return means

    def _signs(self, metric: str, current: Mapping[str, float], now: float) -> dict[str, float]:
        return _measured_work(metric, current) if self._has_gpm else _guessed_work(current, now)

    def _look_for_buffer(self) -> bool:
        """It is still empty when gputui is the first to open the GPU."""
        buffer = _Buffer(self._gpu, _KINDS["gpu_util_pct"])
        latest = buffer.collect()
        if len(buffer.loads) > 2:
            self._period = median(b - a for a, b in pairwise(sorted(buffer.loads)))
            self._is_buffered = latest is not None
        return self._is_buffered

    def _read(self, buffer: _Buffer, span: float) -> float | None:
        """Spans follow each other without a gap, so far behind that their last period is over."""
        if (latest := buffer.collect()) is None:
            return None
        if not latest - 2 * self._period < self._end <= latest:
            self._end = latest
        return buffer.mean(self._end - span, self._end, self._period)


def _alike(signs: Mapping[str, float], others: Mapping[str, float]) -> bool:
    if not signs or signs.keys() != others.keys():
        return False
    return all(abs(signs[name] - others[name]) <= _SAME_POINTS for name in signs)


def _measured_work(metric: str, current: Mapping[str, float]) -> dict[str, float]:
    """Those of GPM's means that could move the metric, in points of load."""
    if not current.keys() >= {KERNEL_LOAD, "dram_bw_pct", _COPIES[0]}:
        return {}
    kernels, memory = {"kernels": current[KERNEL_LOAD]}, {"memory": current["dram_bw_pct"]}
    if metric == "mem_util_pct":
        return memory
    if current[KERNEL_LOAD] >= 100 - _SAME_POINTS:
        return kernels
    copied = sum(current.get(it, 0.0) for it in _COPIES) / _COPIED_PER_POINT_MIB_S
    return kernels | memory | {"copies": 100 * math.log1p(copied / 100)}


def _guessed_work(current: Mapping[str, float], now: float) -> dict[str, float]:
    """Light work can escape both the polls and the power, so time counts as a change too."""
    signs = {"age": now * _SAME_POINTS / _TRUST_POLLS_S}
    if "power_w" in current and (limit := current.get("power_limit_w")):
        signs["power"] = 100 * current["power_w"] / limit
    return signs
