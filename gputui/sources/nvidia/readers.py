"""The NVML calls behind each metric, and the choice among them for one GPU."""

import math
import time
import weakref
from collections.abc import Callable, Collection, Mapping
from functools import partial

import pynvml as nvml

from gputui.sources.nvidia.calls import MIB, Handle, Reader, attempt

_ALL_LINKS = 0xFFFFFFFF
_WIDTH_EVERY_S = 10.0
NVLINK_METRICS = ("nvlink_rx_mib_s", "nvlink_tx_mib_s")
PCIE_METRICS = ("pcie_rx_mib_s", "pcie_tx_mib_s")
LOAD_METRICS, POWER_METRICS = ("gpu_util_pct", "mem_util_pct"), ("power_w",)
MEMORY_METRICS = ("mem_used_mib", "mem_total_mib")
Candidates = Mapping[tuple[str, ...], list[Reader]]
"""For each set of metrics, the ways to read it, best first."""
_Stage = tuple[int, int, int]
"""Sessions, frames a second, and latency in microseconds."""
_COUNT_ENERGY_FROM_S = 5.0
"""The counter costs 3 ms, and moves only ten times a second."""
_SHORTEST_COUNT_S = 2.0
_GPM_IDS = {
    "sm_active_pct": nvml.NVML_GPM_METRIC_SM_UTIL,
    "sm_occupancy_pct": nvml.NVML_GPM_METRIC_SM_OCCUPANCY,
    "tensor_active_pct": nvml.NVML_GPM_METRIC_ANY_TENSOR_UTIL,
    "fp16_active_pct": nvml.NVML_GPM_METRIC_FP16_UTIL,
    "fp32_active_pct": nvml.NVML_GPM_METRIC_FP32_UTIL,
    "fp64_active_pct": nvml.NVML_GPM_METRIC_FP64_UTIL,
    "dram_bw_pct": nvml.NVML_GPM_METRIC_DRAM_BW_UTIL,
    "pcie_rx_mib_s": nvml.NVML_GPM_METRIC_PCIE_RX_PER_SEC,
    "pcie_tx_mib_s": nvml.NVML_GPM_METRIC_PCIE_TX_PER_SEC,
    "nvlink_rx_mib_s": nvml.NVML_GPM_METRIC_NVLINK_TOTAL_RX_PER_SEC,
    "nvlink_tx_mib_s": nvml.NVML_GPM_METRIC_NVLINK_TOTAL_TX_PER_SEC,
}
ACTIVITY_METRICS = tuple(metric for metric in _GPM_IDS if metric.endswith("_pct"))
_SHORTEST_GPM_SPAN_S = 0.05
"""Over a shorter span the driver answers 0, and calls it a success."""


def memory_candidates(gpu: Handle) -> Candidates:
    def memory(*version: int) -> dict[str, float]:
        info = nvml.nvmlDeviceGetMemoryInfo(gpu, *version)
        return {"mem_used_mib": info.used / MIB, "mem_total_mib": info.total / MIB}

    # The first version counts what the driver reserves as used.
    return {MEMORY_METRICS: [lambda: memory(nvml.nvmlMemory_v2), memory]}


def quick_candidates(gpu: Handle) -> Candidates:
    def utilisation() -> dict[str, float]:
        rates = nvml.nvmlDeviceGetUtilizationRates(gpu)
        return {"gpu_util_pct": rates.gpu, "mem_util_pct": rates.memory}

    def one(metric: str, *calls: str, of: tuple[int, ...] = (), per: int = 1) -> Candidates:
        def reader(name: str) -> Reader:
            call = getattr(nvml, name)
            return lambda: {metric: call(gpu, *of) / per}

        return {(metric,): [reader(name) for name in calls]}

    return {
        LOAD_METRICS: [utilisation],
        **memory_candidates(gpu),
        **one("power_w", "nvmlDeviceGetPowerUsage", per=1000),
        **one("power_limit_w", "nvmlDeviceGetEnforcedPowerLimit", per=1000),
        **one("sm_clock_mhz", "nvmlDeviceGetClockInfo", of=(nvml.NVML_CLOCK_SM,)),
        **one("mem_clock_mhz", "nvmlDeviceGetClockInfo", of=(nvml.NVML_CLOCK_MEM,)),
        **one(
            "temp_c",
            "nvmlDeviceGetTemperatureV",
            "nvmlDeviceGetTemperature",
            of=(nvml.NVML_TEMPERATURE_GPU,),
        ),
        **one(
            "throttle",
            "nvmlDeviceGetCurrentClocksEventReasons",
            "nvmlDeviceGetCurrentClocksThrottleReasons",
        ),
        ("enc_util_pct",): [lambda: {"enc_util_pct": nvml.nvmlDeviceGetEncoderUtilization(gpu)[0]}],
        ("dec_util_pct",): [lambda: {"dec_util_pct": nvml.nvmlDeviceGetDecoderUtilization(gpu)[0]}],
    }


def slow_candidates(gpu: Handle) -> Candidates:
    def pcie() -> dict[str, float]:
        """Each direction blocks for 20 ms while the driver counts."""
        directions = nvml.NVML_PCIE_UTIL_RX_BYTES, nvml.NVML_PCIE_UTIL_TX_BYTES
        return {
            metric: nvml.nvmlDeviceGetPcieThroughput(gpu, direction) / 1024
            for metric, direction in zip(PCIE_METRICS, directions, strict=True)
        }

    def capture() -> _Stage:
        stats = nvml.nvmlDeviceGetFBCStats(gpu)
        return stats.sessionsCount, stats.averageFPS, stats.averageLatency

    encoder, link = partial(nvml.nvmlDeviceGetEncoderStats, gpu), _PcieLink(gpu)
    return {
        ("fan_pct",): [lambda: {"fan_pct": nvml.nvmlDeviceGetFanSpeed(gpu)}],
        ("protocol_fps", "protocol_latency_ms"): [
            partial(_frames, *stages) for stages in ((capture, encoder), (encoder,), (capture,))
        ],
        ("pcie_link_gen",): [link.generation],
        ("pcie_link_width",): [link.width],
        PCIE_METRICS: [pcie],
        NVLINK_METRICS: [_NvlinkRates(gpu)],
    }


def _frames(*stages: Callable[[], _Stage]) -> dict[str, float]:
    """A frame is captured and then encoded: the last stage delivers it, and each one delays it."""
    running = [(fps, delay) for sessions, fps, delay in (stage() for stage in stages) if sessions]
    if not running:
        return {}
    latency_ms = sum(delay for _, delay in running) / 1000
    return {"protocol_fps": running[-1][0], "protocol_latency_ms": latency_ms}


class _PcieLink:
    """The width takes twenty times as long to read, and seldom changes without the generation."""

    def __init__(self, gpu: Handle) -> None:
        self._gpu = gpu
        self._generation = self._width = 0
        self._width_due = 0.0

    def generation(self) -> dict[str, float]:
        generation = nvml.nvmlDeviceGetCurrPcieLinkGeneration(self._gpu)
        if generation != self._generation:
            self._generation, self._width_due = generation, 0.0
        return {"pcie_link_gen": generation}

    def width(self) -> dict[str, float]:
        if (now := time.monotonic()) >= self._width_due:
            self._width = nvml.nvmlDeviceGetCurrPcieLinkWidth(self._gpu)
            self._width_due = now + _WIDTH_EVERY_S
        return {"pcie_link_width": self._width}


class _NvlinkRates:
    def __init__(self, gpu: Handle) -> None:
        self._gpu = gpu
        self._before: tuple[float, list[int]] | None = None

    def __call__(self) -> dict[str, float]:
        ids = nvml.NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX, nvml.NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX
        fields = nvml.nvmlDeviceGetFieldValues(self._gpu, [(id_, _ALL_LINKS) for id_ in ids])
        if failure := next((field.nvmlReturn for field in fields if field.nvmlReturn), None):
            raise nvml.NVMLError(failure)
        now, kibs = time.monotonic(), [field.value.ullVal for field in fields]
        before, self._before = self._before, (now, kibs)
        if before is None:
            return {}
        return {
            metric: (kib - kib_before) / 1024 / (now - before[0])
            for metric, kib, kib_before in zip(NVLINK_METRICS, kibs, before[1], strict=True)
            if kib >= kib_before
        }


class MeanPower:
    """From the energy counter over long intervals, and otherwise from the driver's readings."""

    def __init__(self, gpu: Handle, read: Reader) -> None:
        self._gpu, self._read = gpu, read
        capability = attempt(nvml.nvmlDeviceGetCudaComputeCapability, gpu)
        self.window_s = 1.0 if capability and tuple(capability) > (8, 0) else 0.0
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
        return {} if self._counted or interval <= self.window_s else self._read()

    def _count(self) -> tuple[float, int] | None:
        now = time.monotonic()
        millijoules = attempt(nvml.nvmlDeviceGetTotalEnergyConsumption, self._gpu)
        return (now, millijoules) if millijoules else None


def has_gpm(gpu: Handle) -> bool:
    return bool(attempt(lambda: nvml.nvmlGpmQueryDeviceSupport(gpu).isSupportedDevice))


class GpmReader:
    """GPU Performance Monitoring, on Hopper and later: means since the call before."""

    def __init__(self, gpu: Handle, metrics: Collection[str], instance_id: int | None = None):
        self._gpu, self._instance_id = gpu, instance_id
        self._older, self._newer = nvml.nvmlGpmSampleAlloc(), nvml.nvmlGpmSampleAlloc()
        for sample in (self._older, self._newer):
            weakref.finalize(self, nvml.nvmlGpmSampleFree, sample)
        self._sampled_at: float | None = None
        self._means = _GpmQuery({metric: _GPM_IDS[metric] for metric in metrics})
        self._load = _GpmQuery({"load": nvml.NVML_GPM_METRIC_GRAPHICS_UTIL})

    def __call__(self) -> dict[str, float]:
        before = self._sampled_at
        if before is not None and time.monotonic() - before < _SHORTEST_GPM_SPAN_S:
            return {}
        self._older, self._newer, self._sampled_at = self._newer, self._older, None
        if self._instance_id is None:
            nvml.nvmlGpmSampleGet(self._gpu, self._newer)
        else:
            nvml.nvmlGpmMigSampleGet(self._gpu, self._instance_id, self._newer)
        self._sampled_at = time.monotonic()
        return {} if before is None else self._means.between(self._older, self._newer)

    def kernel_load(self) -> float | None:
        """Over the span of the latest means. It leaves copies out."""
        return (attempt(self._load.between, self._older, self._newer) or {}).get("load")


class _GpmQuery:
    def __init__(self, ids: Mapping[str, int]) -> None:
        self._query = nvml.c_nvmlGpmMetricsGet_t()
        self._query.version = nvml.NVML_GPM_METRICS_GET_VERSION
        self._query.numMetrics = len(ids)
        self._answers = dict(zip(ids, self._query.metrics, strict=False))
        for metric, answer in self._answers.items():
            answer.metricId = ids[metric]

    def between(self, older: object, newer: object) -> dict[str, float]:
        self._query.sample1, self._query.sample2 = older, newer
        nvml.nvmlGpmMetricsGet(self._query)
        return {
            metric: answer.value
            for metric, answer in self._answers.items()
            if answer.nvmlReturn == nvml.NVML_SUCCESS and not math.isnan(answer.value)
        }
