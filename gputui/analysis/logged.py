"""What a job has logged: its lines, the work in a range, and when that work stopped."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import cycle
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gputui.analysis.ranges import open_ended
from gputui.model.blocks import HALF_TICK, SparseSeries, Times
from gputui.model.catalogue import LOGGED, Metric, Series
from gputui.model.counts import Counts, Rates
from gputui.model.logged import STEP_NUMBERS, fineness, rate_of
from gputui.model.system import HOST
from gputui.model.timeline import Span, Timeline

_LONGEST_BRIDGE_S = 600.0
"""Points further apart are taken for different jobs', and no line joins them."""
_COLOURS = "tensor", "power", "bus", "dram", "clock", "encoder"


def logged_counts(timeline: Timeline) -> list[Metric]:
    """The one that says most of a job's speed comes first."""
    return sorted((it for it in _logged(timeline) if it.is_count), key=fineness)


def logged_values(timeline: Timeline) -> list[Metric]:
    """Neither counts nor their rates. A step's number, which only rises, comes last."""
    found = (it for it in _logged(timeline) if not timeline.sparse[HOST, it.id].is_of_intervals)
    return sorted(found, key=lambda it: (it.id in STEP_NUMBERS, "loss" not in it.id))


def logged_lines(timeline: Timeline, span: Span) -> list[Metric]:
    """What there is to draw in the span: the leading rate, the values, and the other rates."""
    rates = [timeline.catalogue[rate_of(it).id] for it in logged_counts(timeline)]
    return [
        it
        for it in dict.fromkeys([*rates[:1], *logged_values(timeline), *rates[1:]])
        if _reaches(timeline.sparse[HOST, it.id].times, span)
    ]


def logged_series(timeline: Timeline, span: Span) -> list[Series]:
    """The same, for whatever takes a line of the graph."""
    return list(map(_as_series, logged_lines(timeline, span), cycle(_COLOURS)))


@lru_cache(maxsize=1024)
def _as_series(metric: Metric, colour: str) -> Series:
    return Series(f"logged {metric.id}", metric.name, "", None, own_colour=colour, logged=metric)


def value_at(timeline: Timeline, metric: Metric, moment: float) -> float | None:
    """That of the sample at that moment, or else the last before it."""
    series = timeline.sparse[HOST, metric.id]
    if (row := timeline.row_covering(moment)) is not None:
        [value] = series.at(timeline.times[row : row + 1], timeline.weights[row : row + 1])
        if np.isfinite(value):
            return float(value)
    times = series.times[: series.times.searchsorted(moment + HALF_TICK)]
    if not len(times) or (series.is_of_intervals and _has_stopped(times, moment)):
        return None
    return float(series.values[len(times) - 1])


def _has_stopped(times: Times, moment: float) -> bool:
    """A rate holds only for about as long as its steps took."""
    return bool(moment - times[-1] > 2 + 2 * np.diff(times[-8:]).max(initial=0))


def _logged(timeline: Timeline) -> list[Metric]:
    metrics = (timeline.catalogue[id_] for device, id_ in timeline.sparse if device == HOST)
    return [it for it in metrics if it.group == LOGGED]


def _reaches(times: Times, span: Span) -> bool:
    last = times.searchsorted(span.end + HALF_TICK) - 1
    return bool(last >= 0 and times[last] >= span.start - _LONGEST_BRIDGE_S)


def line_between(timeline: Timeline, metric: Metric, starts: Times, ends: Times) -> Times:
    """The mean in each step of time. Where one has no point, the line passes through it."""
    series = timeline.sparse[HOST, metric.id]
    if isinstance(series, Rates):
        return series.counts.rates(starts, ends)
    if not len(ends):
        return np.empty(0)
    first, last = series.times.searchsorted((starts[0], ends[-1] + HALF_TICK))
    near = slice(max(0, first - 1), last + 1)
    times, values = series.times[near], series.values[near]
    firsts, stops = (times.searchsorted(it + HALF_TICK) for it in (starts, ends))
    # Not by differences of a running sum, which one huge loss would spoil for all that follow.
    sums = np.add.reduceat(np.append(values, 0), np.stack([firsts, stops], axis=1).ravel())[::2]
    between = np.interp((starts + ends) / 2, times, values, np.nan, np.nan)
    gaps = np.diff(times, prepend=-np.inf, append=np.inf)[firsts]
    between[gaps > _LONGEST_BRIDGE_S] = np.nan
    return np.where(stops > firsts, sums / np.maximum(stops - firsts, 1), between)


def points_in(
    timeline: Timeline, series: SparseSeries, spans: Sequence[Span]
) -> tuple[Times, NDArray[np.float64]]:
    """One at a span's end is its own, since a step logs what it has done."""
    edges = np.ravel([open_ended(timeline, span) for span in spans]) + HALF_TICK
    near = slice(*series.times.searchsorted(edges[[0, -1]]))
    inside = edges.searchsorted(series.times[near], "right") % 2 == 1
    return series.times[near][inside], series.values[near][inside]


class Counted(NamedTuple):
    total: float
    working: Span | None
    """From the start of the first step to the end of the last. None of a single point."""


def counted(timeline: Timeline, count: Metric, spans: Sequence[Span]) -> Counted | None:
    """Neither a job's start-up nor its end dilutes its rate."""
    if not isinstance(series := timeline.sparse.get((HOST, count.id)), Counts):
        return None
    times, amounts = points_in(timeline, series, spans)
    if not len(times):
        return None
    total, later = float(amounts.sum()), float(amounts[1:].sum())
    if not later:
        return Counted(total, None)
    # When the first step began is not known, so it is taken to be as fast as the others.
    first, last = float(times[0]), float(times[-1])
    return Counted(total, Span(last - (last - first) * total / later, last))


class Progress(NamedTuple):
    metric: Metric
    times: Times
    last: float
    """When anything was last logged, which is a sign of life too."""


def progress_within(timeline: Timeline, span: Span) -> Progress | None:
    """Of the count or value that was logged most often."""
    found = {}
    for metric in (*logged_counts(timeline), *logged_values(timeline)):
        times = timeline.sparse[HOST, metric.id].times
        if len(times := times[slice(*times.searchsorted((span.start, span.end + HALF_TICK)))]):
            found[metric] = times
    most = max(map(len, found.values()), default=0)
    if not (usual := next((it for it in found if len(found[it]) > most / 2), None)):
        return None
    return Progress(usual, found[usual], max(float(it[-1]) for it in found.values()))
