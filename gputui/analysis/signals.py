"""The readings that a diagnosis rests on, side by side."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gputui.model.blocks import Times, Values
from gputui.model.system import Gpu
from gputui.model.timeline import Span, Timeline

Mask = NDArray[np.bool_]
USUAL_PCIE_MIB_S = 30_000.0
"""Generation 4 x16, for logs that do not name their link."""
USUAL_NVLINK_MIB_S = 300_000.0
"""One direction of an A100's links. The driver's figure is not recorded."""
_IDLE_EDGE_PCT = 8


class Signals(NamedTuple):
    """Means over some time, named by metric id. NaN is missing, and fails every comparison."""

    gpu_util_pct: float = math.nan
    sm_active_pct: float = math.nan
    tensor_active_pct: float = math.nan
    fp16_active_pct: float = math.nan
    fp32_active_pct: float = math.nan
    fp64_active_pct: float = math.nan
    dram_bw_pct: float = math.nan
    mem_util_pct: float = math.nan
    enc_util_pct: float = math.nan
    dec_util_pct: float = math.nan
    power_w: float = math.nan
    power_limit_w: float = math.nan
    pcie_rx_mib_s: float = math.nan
    pcie_tx_mib_s: float = math.nan
    nvlink_rx_mib_s: float = math.nan


_UTIL, _SM, _MEMORY_CONTROLLER, _POWER, _LIMIT = map(
    Signals._fields.index,
    ("gpu_util_pct", "sm_active_pct", "mem_util_pct", "power_w", "power_limit_w"),
)
LOAD_LANE = _UTIL


def pcie_capacity(gpu: Gpu) -> float:
    return gpu.limits.get("pcie_max_mib_s") or USUAL_PCIE_MIB_S


def read_signals(timeline: Timeline, gpu: Gpu, rows: slice) -> Values:
    """A lane for each field of `Signals`, and a column for each row."""
    lanes = np.full((len(Signals._fields), rows.stop - rows.start), np.nan, np.float32)
    for lane, metric in enumerate(Signals._fields):
        if timeline.has(gpu.key, metric):
            lanes[lane] = timeline.values(gpu.key, metric)[rows]
    return lanes


def is_measured(lanes: Values) -> Mask:
    known: Values = np.fmax(lanes[_UTIL], lanes[_SM])
    measured: Mask = np.fmax(known, np.fmax(lanes[_MEMORY_CONTROLLER], lanes[_POWER])) >= 0
    return measured


def shape_of(lanes: Values, gpu: Gpu) -> Values:
    """The lanes in percentage points, free of gaps, so that two moments can be compared."""
    shape: Values = np.fmax(lanes, 0)
    limit = float(shape[_LIMIT, -1])
    # Power trails the load by a second, so it counts only where nothing better is known.
    shape[_POWER] *= 50 / limit if limit and math.isnan(lanes[_SM, -1]) else 0
    shape[-3:-1] *= 100 / pcie_capacity(gpu)
    shape[-1] *= 100 / USUAL_NVLINK_MIB_S
    np.maximum(shape[_UTIL], shape[_SM], out=shape[_UTIL])
    # The limit is no part of the load. Its lane magnifies the step from idle to a little work.
    shape[_LIMIT] = 2.5 * np.minimum(shape[_UTIL], _IDLE_EDGE_PCT)
    return shape


def overlap(timeline: Timeline, span: Span) -> tuple[slice, Times]:
    """The samples that stand for part of the span, and the seconds of it that each stands for."""
    times = timeline.times
    first, last = times.searchsorted((span.start + 0.001, span.end - 0.001)).tolist()
    rows = slice(first, max(first, min(last + 1, len(times))))
    starts = np.maximum(times[rows] - timeline.weights[rows], span.start)
    seconds: Times = np.maximum(np.minimum(times[rows], span.end) - starts, 0)
    if not seconds.any() and (row := timeline.row_covering(span.end)) is not None:
        return slice(row, row + 1), np.full(1, 0.001)
    return rows, seconds
