"""A series' values, in its own unit and as a share of its full scale."""

import math
from collections.abc import Mapping

import numpy as np

from gputui.analysis.statistics import peak
from gputui.model.blocks import Values
from gputui.model.metrics import METRICS, Series
from gputui.model.system import HOST, Gpu
from gputui.model.timeline import Timeline

_LOWEST_OPEN_SCALE = 16.0
"""Keeps a trickle of traffic from filling the graph."""


def device_of(series: Series, gpu: Gpu | None) -> str:
    return HOST if series.on_host or gpu is None else gpu.key


def has_column(timeline: Timeline, series: Series, gpu: Gpu | None) -> bool:
    return timeline.has(device_of(series, gpu), series.metrics[0].id)


def series_values(timeline: Timeline, series: Series, gpu: Gpu | None, rows: slice) -> Values:
    device = device_of(series, gpu)
    if len(series.metrics) == 1:
        return timeline.values(device, series.metrics[0].id)[rows]
    first, *others = [timeline.values(device, metric.id)[rows] for metric in series.metrics]
    return sum(others, first)


def series_reading(series: Series, values: Mapping[str, float]) -> float | None:
    if len(series.metrics) == 1:
        return values.get(series.metrics[0].id)
    parts = [values[metric.id] for metric in series.metrics if metric.id in values]
    return sum(parts) if len(parts) == len(series.metrics) else None


def full_scale(timeline: Timeline, series: Series, gpu: Gpu | None, rows: slice) -> float:
    """What counts as 100% in these rows. With no known limit, a round number above the peak."""
    scale = series.full_scale
    if isinstance(scale, float):
        return scale
    if scale in METRICS:
        limit = peak(timeline.values(device_of(series, gpu), scale)[rows])
    else:
        limit = gpu.limits.get(scale) if gpu and scale else None
    if not limit and scale == "mem_total_mib" and gpu and gpu.is_estimated("mem_used_mib"):
        limit = peak(timeline.values(HOST, "ram_total_mib")[rows])
    if limit and limit > 0:
        return limit
    highest = peak(series_values(timeline, series, gpu, rows)) or 0
    return 2.0 ** math.ceil(math.log2(max(highest, _LOWEST_OPEN_SCALE)))


def as_percent(values: Values, scale: float) -> Values:
    return values if scale == 100 else (values * np.float64(100 / scale)).astype(np.float32)
