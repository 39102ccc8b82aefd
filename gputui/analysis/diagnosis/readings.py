"""The readings that a diagnosis rests on, side by side."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gputui.model.blocks import Column, Values
from gputui.model.system import Gpu
from gputui.model.timeline import Timeline

Mask = NDArray[np.bool_]
USUAL_PCIE_MIB_S = 30_000.0
"""Generation 4 x16, for logs that do not name their link."""
USUAL_NVLINK_MIB_S = 300_000.0
"""One direction of an A100's links, likewise."""
_BARELY_WORKING_PCT = 4
_LIGHT_PCT = 20


class MeanReadings(NamedTuple):
    """Means over some time, named by metric id. NaN is missing, and fails every comparison."""

    gpu_util_pct: float = math.nan
    sm_active_pct: float = math.nan
    mem_util_pct: float = math.nan
    power_w: float = math.nan
    power_limit_w: float = math.nan
    tensor_active_pct: float = math.nan
    fp16_active_pct: float = math.nan
    fp32_active_pct: float = math.nan
    fp64_active_pct: float = math.nan
    dram_bw_pct: float = math.nan
    enc_util_pct: float = math.nan
    dec_util_pct: float = math.nan
    pcie_rx_mib_s: float = math.nan
    pcie_tx_mib_s: float = math.nan
    nvlink_rx_mib_s: float = math.nan
    stopped: float = math.nan
    """No metric, but the share of samples in which the GPU stood still, from 0 to 1."""


LOAD, SM, _CONTROLLER, _POWER, _LIMIT = range(5)
UNITS = [SM, *range(5, 10)]
AVERAGED = [*UNITS, *range(12, 15)]
"""The channels that GPM averages over the whole interval."""
_FOR_ESTIMATES = MeanReadings._fields[_CONTROLLER : _LIMIT + 1]


def pcie_capacity(gpu: Gpu) -> float:
    return gpu.limits.get("pcie_max_mib_s") or USUAL_PCIE_MIB_S


def nvlink_capacity(gpu: Gpu) -> float:
    return gpu.limits.get("nvlink_max_mib_s") or USUAL_NVLINK_MIB_S


def is_point_sampled(gpu: Gpu) -> bool:
    """Whether utilisation covers only a moment of each interval, and so can miss a job's steps."""
    return "gpu_util_pct" not in gpu.averaged


def read_channels(timeline: Timeline, gpu: Gpu, rows: slice) -> Values:
    """A channel for each field of `MeanReadings`, and a column for each row."""
    channels = timeline.table(_columns(gpu.key, MeanReadings._fields, _FOR_ESTIMATES), rows)
    if rows.start == 0 < rows.stop and channels[SM, 0] == 0 < channels[LOAD, 0]:
        channels[UNITS, 0] = np.nan  # GPM answers 0 for the moment that a first sample covers.
    point_sampled, lacks_gpm = is_point_sampled(gpu), math.isnan(np.add.reduce(channels[SM]))
    if more := _FOR_ESTIMATES if lacks_gpm else _FOR_ESTIMATES[:point_sampled]:
        channels[_CONTROLLER:][: len(more)] = timeline.table(_columns(gpu.key, more), rows)
    np.subtract(1, np.sign(channels[LOAD]), out=channels[-1])
    if not point_sampled:
        # Whether a short stop empties one sample depends only on where the ticks fall.
        still = np.concatenate([[False], channels[LOAD] == 0, [False]])
        channels[-1] *= still[:-2] | still[2:]
    return channels


@lru_cache(maxsize=256)
def _columns(
    gpu: str, metrics: tuple[str, ...], unread: tuple[str, ...] = ()
) -> tuple[Column, ...]:
    return tuple((gpu, "" if it in (*unread, "stopped") else it) for it in metrics)


def is_measured(channels: Values) -> Mask:
    measured: Mask = np.fmax.reduce(channels[: _POWER + 1]) >= 0
    return measured


def shape_of(channels: Values, gpu: Gpu) -> Values:
    """The channels in percentage points, free of gaps, so that two moments can be compared."""
    limit = float(channels[_LIMIT, -1])
    shape: Values = np.fmax(channels, 0)
    limit = limit if limit > 0 else math.inf
    shape *= _points_per_unit(limit, pcie_capacity(gpu), nvlink_capacity(gpu))
    if not math.isnan(channels[SM, -1]):
        shape[_CONTROLLER:_LIMIT] = 0  # Power trails the load, and GPM knows the traffic better.
    load = np.maximum(shape[LOAD], shape[SM], out=shape[LOAD])
    # Two spare channels magnify light loads, where a few points change the verdict.
    shape[_LIMIT] = 2 * np.minimum(shape[SM], _LIGHT_PCT)
    shape[-1] = 5 * np.minimum(load, _BARELY_WORKING_PCT)
    return shape


@lru_cache(maxsize=64)
def _points_per_unit(power_limit: float, pcie: float, nvlink: float) -> Values:
    scales = {
        "power_w": 50 / power_limit,
        "pcie_rx_mib_s": 100 / pcie,
        "pcie_tx_mib_s": 100 / pcie,
        "nvlink_rx_mib_s": 100 / nvlink,
    }
    return np.array([[scales.get(name, 1)] for name in MeanReadings._fields], np.float32)
