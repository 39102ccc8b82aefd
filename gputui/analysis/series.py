"""A line's values: in its own unit, as a share of its scale, and reduced to columns."""

import math
from collections.abc import Mapping
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from gputui.analysis.logged import line_between
from gputui.analysis.statistics import peak
from gputui.model.blocks import Column, Times, Values
from gputui.model.catalogue import Series
from gputui.model.system import HOST, Gpu
from gputui.model.timeline import Span, Timeline

ON_EDGE_S = 2e-6
"""A sample this close to the end of a column is in it, however its date was rounded."""
_LOWEST_OPEN_SCALE = 16.0
"""Keeps a trickle of traffic from filling the graph."""


def device_of(series: Series, gpu: Gpu | None) -> str:
    return HOST if series.on_host or gpu is None else gpu.key


def is_estimate(series: Series, gpu: Gpu | None) -> bool:
    return gpu is not None and gpu.is_estimated(series.metrics[0].id)


def has_column(timeline: Timeline, series: Series, gpu: Gpu | None) -> bool:
    return timeline.has(device_of(series, gpu), series.metrics[0].id)


def series_values(timeline: Timeline, series: Series, gpu: Gpu | None, rows: slice) -> Values:
    device = device_of(series, gpu)
    if series.logged:  # Its points have times of their own, which may be many samples apart.
        ends = timeline.times[rows]
        return line_between(timeline, series.logged, ends - timeline.weights[rows], ends)
    if len(series.metrics) == 1:
        return timeline.values(device, series.metrics[0].id, rows)
    first, *others = [timeline.values(device, metric.id, rows) for metric in series.metrics]
    return sum(others, first)


def series_table(timeline: Timeline, lines: tuple[tuple[Series, str], ...], rows: slice) -> Values:
    """A row for each built-in series and its device."""
    columns, firsts = _columns_of(lines)
    table = timeline.table(columns, rows)
    return table if len(columns) == len(lines) else np.add.reduceat(table, firsts)


@lru_cache(maxsize=64)
def _columns_of(lines: tuple[tuple[Series, str], ...]) -> tuple[tuple[Column, ...], list[int]]:
    """And where each line's begin."""
    columns = tuple((device, it.id) for series, device in lines for it in series.metrics)
    return columns, list(accumulate((len(it.metrics) for it, _ in lines[:-1]), initial=0))


def series_reading(series: Series, values: Mapping[str, float]) -> float | None:
    if len(series.metrics) == 1:
        return values.get(series.metrics[0].id)
    parts = [values[metric.id] for metric in series.metrics if metric.id in values]
    return sum(parts) if len(parts) == len(series.metrics) else None


def known_limit(timeline: Timeline, series: Series, gpu: Gpu | None, rows: slice) -> float | None:
    """What the series runs against in these rows."""
    scale = series.full_scale
    if isinstance(scale, float):
        return scale
    if scale and scale in timeline.catalogue:
        limit = peak(timeline.table(((device_of(series, gpu), scale),), rows)[0])
    else:
        limit = gpu.limits.get(scale) if gpu and scale else None
    if not limit and scale == "mem_total_mib" and gpu and gpu.is_estimated("mem_used_mib"):
        limit = peak(timeline.values(HOST, "ram_total_mib")[rows])
    return limit if limit and limit > 0 else None


def full_scale(
    timeline: Timeline, series: Series, gpu: Gpu | None, rows: slice, highest: float | None = None
) -> float:
    """What counts as 100% in these rows. With no known limit, a round number above the peak."""
    if limit := known_limit(timeline, series, gpu, rows):
        return limit
    if highest is None:
        highest = peak(series_values(timeline, series, gpu, rows)) or 0
    if series.logged:
        return round_beyond(highest)
    return 2.0 ** math.ceil(math.log2(max(highest, _LOWEST_OPEN_SCALE)))


def round_beyond(value: float) -> float:
    """1, 2 or 5 times a power of ten, at least as large. Zero for what is not positive."""
    if value < 1e-100:
        return 0.0
    power = 10.0 ** math.floor(math.log10(value))
    return next((it * power for it in (1, 2, 5) if it * power >= value), 10 * power)


def as_percent(values: Values, scale: float) -> Values:
    return values if scale == 100 else (values * np.float64(100 / scale)).astype(np.float32)


class Envelope(NamedTuple):
    """For each series and column. NaN where nothing was measured."""

    mean: Times
    low: Times
    high: Times


class Columns:
    """Equal steps of time across a span, and the samples that belong to each."""

    def __init__(self, timeline: Timeline, span: Span, count: int) -> None:
        start, end = span
        edges = np.arange(count + 1) * ((end - start) / count) + (start + ON_EDGE_S)
        edges[0], edges[-1] = start - 0.0005, edges[-1] + 0.0005
        bounds = timeline.times.searchsorted(edges, "right")
        first = bounds.item(0)
        # One sample past the span is included, since it stands for the span's last moments.
        self.rows = slice(first, stop := min(bounds.item(-1) + 1, len(timeline)))
        self._count, self._weights = count, timeline.weights[self.rows]
        firsts = bounds - first
        # Given no samples for a column, `reduceat` takes the next one.
        self._starts = firsts[: firsts.searchsorted(stop - first)]
        self._reached = reached = min(count, len(self._starts))
        self._is_empty = firsts[1 : reached + 1] == firsts[:reached]
        # That one shows if it reaches back to the column.
        reach = timeline.times.take(own := bounds[:reached]) - timeline.weights.take(own)
        self._shows = ~self._is_empty | (reach + 2 * ON_EDGE_S < edges[1 : reached + 1])

    def peaks(self, values: Values) -> Times:
        """Only the highs, of one series or of a row for each."""
        return self._spread(self._each(np.fmax, values))

    def reduce(self, values: Values) -> Envelope:
        """`values` has a row for each series, over `rows`."""
        weights, weighted = self._weights, values * self._weights
        if np.count_nonzero(missing := np.isnan(values)):
            weights, weighted[missing] = np.where(missing, 0, weights), 0
        totals = self._each(np.add, weights)
        low, high = self._each(np.fmin, values), self._each(np.fmax, values)
        means = self._each(np.add, weighted) / np.where(totals > 0, totals, np.nan)
        np.copyto(means, low, where=self._is_empty)
        return Envelope(*self._spread(np.array([means, low, high])))

    def _each(self, function: np.ufunc, values: Values) -> Values:
        found: Values = function.reduceat(values, self._starts, axis=-1)[..., : self._reached]
        return found

    def _spread(self, reached: Values) -> Times:
        result = np.empty((*reached.shape[:-1], self._count))
        result.fill(np.nan)
        np.copyto(result[..., : self._reached], reached, where=self._shows)
        return result
