"""What the driver offers towards load and power that are means of a whole interval."""

import time
from collections.abc import Mapping
from itertools import pairwise

import pynvml as nvml

from gputui.sources.nvidia.calls import Handle, Reader, attempt

_USUAL_LOAD_RATE = 5
_BUFFERS = {
    "gpu_util_pct": nvml.NVML_GPU_UTILIZATION_SAMPLES,
    "mem_util_pct": nvml.NVML_MEMORY_UTILIZATION_SAMPLES,
}
_COUNT_ENERGY_FROM_S = 5.0
"""The counter costs 3 ms, and moves only ten times a second."""
_SHORTEST_COUNT_S = 2.0


def past_load(gpu: Handle) -> tuple[int, dict[str, float]]:
    """The driver's periods a second, from 1 to 6 by card, and the means of the last second."""
    rate, means = _USUAL_LOAD_RATE, {}
    for metric, kind in _BUFFERS.items():
        _, samples = attempt(nvml.nvmlDeviceGetSamples, gpu, kind, 0) or (None, [])
        loads = dict(sorted((it.timeStamp / 1e6, it.sampleValue.uiVal) for it in samples))
        if len(loads) > 2:
            steps = sorted(later - earlier for earlier, later in pairwise(loads))
            rate = min(10, max(1, round(1 / steps[len(steps) // 2])))
            if abs(time.time() - max(loads)) < 2:
                latest = list(loads.values())[-rate:]
                means[metric] = sum(latest) / len(latest)
    return rate, means


class MeanPower:
    """From the energy counter over long intervals, and otherwise from the driver's readings."""

    def __init__(self, gpu: Handle, read: Reader) -> None:
        self._gpu, self._read = gpu, read
        capability = attempt(nvml.nvmlDeviceGetCudaComputeCapability, gpu)
        self._window_s = 1.0 if capability and tuple(capability) > (8, 0) else 0.0
        """What a reading is the mean of. Up to the A100, it is of an instant."""
        self._counted: tuple[float, int] | None = None

    def __call__(self) -> Mapping[str, float]:
        before, self._counted = self._counted, None
        if before and time.monotonic() - before[0] >= _SHORTEST_COUNT_S:
            self._counted = after = self._count()
            if after and after[1] > before[1]:
                return {"power_w": (after[1] - before[1]) / 1000 / (after[0] - before[0])}
        return self._read()

    def between_ticks(self, interval: float) -> Mapping[str, float]:
        if interval >= _COUNT_ENERGY_FROM_S and not self._counted:
            self._counted = self._count()
        return {} if self._counted or interval <= self._window_s else self._read()

    def _count(self) -> tuple[float, int] | None:
        now, millijoules = (
            time.monotonic(),
            attempt(nvml.nvmlDeviceGetTotalEnergyConsumption, self._gpu),
        )
        return (now, millijoules) if millijoules else None
