"""GPU Performance Monitoring: what the SMs really do. Hopper and later."""

import math
import time
import weakref
from collections.abc import Collection

import pynvml as nvml

from gputui.sources.nvidia.calls import Handle, attempt

GPM_IDS = {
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
ACTIVITY_METRICS = tuple(metric for metric in GPM_IDS if metric.endswith("_pct"))
_SHORTEST_SPAN_S = 0.05
"""Over a shorter span the driver answers 0, and calls it a success."""


def has_gpm(gpu: Handle) -> bool:
    return bool(attempt(lambda: nvml.nvmlGpmQueryDeviceSupport(gpu).isSupportedDevice))


class GpmReader:
    """Each call gives the means since the call before."""

    def __init__(self, gpu: Handle, metrics: Collection[str], instance_id: int | None = None):
        self._gpu, self._instance_id = gpu, instance_id
        self._older, self._newer = nvml.nvmlGpmSampleAlloc(), nvml.nvmlGpmSampleAlloc()
        for sample in (self._older, self._newer):
            weakref.finalize(self, nvml.nvmlGpmSampleFree, sample)
        self._sampled_at: float | None = None
        self._query = nvml.c_nvmlGpmMetricsGet_t()
        self._query.version = nvml.NVML_GPM_METRICS_GET_VERSION
        self._query.numMetrics = len(metrics)
        self._answers = dict(zip(metrics, self._query.metrics, strict=False))
        for metric, answer in self._answers.items():
            answer.metricId = GPM_IDS[metric]

    def __call__(self) -> dict[str, float]:
        before = self._sampled_at
        if before is not None and time.monotonic() - before < _SHORTEST_SPAN_S:
            return {}
        self._older, self._newer, self._sampled_at = self._newer, self._older, None
        if self._instance_id is None:
            nvml.nvmlGpmSampleGet(self._gpu, self._newer)
        else:
            nvml.nvmlGpmMigSampleGet(self._gpu, self._instance_id, self._newer)
        self._sampled_at = time.monotonic()
        if before is None:
            return {}
        self._query.sample1, self._query.sample2 = self._older, self._newer
        nvml.nvmlGpmMetricsGet(self._query)
        return {
            metric: answer.value
            for metric, answer in self._answers.items()
            if answer.nvmlReturn == nvml.NVML_SUCCESS and not math.isnan(answer.value)
        }
