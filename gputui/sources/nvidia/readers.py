"""The NVML call behind each classic metric, and the choice among them for one GPU."""

import time
from collections.abc import Callable, Mapping
from functools import partial

import pynvml as nvml

from gputui.sources.nvidia.calls import MIB, Handle, Reader, first_supported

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


def choose(candidates: Candidates) -> tuple[dict[tuple[str, ...], Reader], dict[str, str]]:
    """The readers that work on this GPU, and why each other metric is missing."""
    chosen = {}
    missing: dict[str, str] = {}
    for metrics, readers in candidates.items():
        if isinstance(found := first_supported(readers), str):
            missing |= dict.fromkeys(metrics, found)
        else:
            chosen[metrics] = found
    return chosen, missing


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

        return {(metric,): [reader(name) for name in calls if hasattr(nvml, name)]}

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

    def encoder() -> _Stage:
        sessions, fps, latency_us = nvml.nvmlDeviceGetEncoderStats(gpu)
        return sessions, fps, latency_us

    link = _PcieLink(gpu)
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
