"""Statistics weighted by time, over the samples that belong to a range."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gputui.model.blocks import Times, Values
from gputui.model.timeline import Span, Timeline

RowChoice = slice | NDArray[np.intp]
BUCKETS = 10
_BINS = 2048


def overlap(timeline: Timeline, spans: Sequence[Span]) -> tuple[slice, Times]:
    """The samples that stand for part of the range, and the seconds of it that each stands for.

    An instant is given the sample that covers it, with a token weight. A gap is given none.
    """
    times, start, end = timeline.times, spans[0].start, spans[-1].end
    first, last = times.searchsorted((start + 0.001, end - 0.001)).tolist()
    rows = slice(first, max(first, min(last + 1, len(times))))
    seconds = weights_of(timeline, rows, spans)
    if seconds.any():
        return rows, seconds
    if (row := timeline.row_covering(end)) is None:
        return slice(first, first), seconds[:0]
    return slice(row, row + 1), np.full(1, 0.001)


def rows_taken(timeline: Timeline, spans: Sequence[Span]) -> RowChoice:
    """The samples taken within the range or, if it falls between samples, those that cover it."""
    pieces = [rows for rows in map(timeline.rows, spans) if rows.stop > rows.start]
    if len(pieces) == 1:
        return pieces[0]
    if pieces:
        return np.unique(np.concatenate([np.arange(rows.start, rows.stop) for rows in pieces]))
    rows, seconds = overlap(timeline, spans)
    return np.flatnonzero(seconds) + int(rows.start)


def weights_of(timeline: Timeline, rows: RowChoice, spans: Sequence[Span]) -> Times:
    """The seconds of the range that each of those samples stands for.

    One taken as the range begins, like a recording's first, tells of the time before: it has none.
    """
    ends, start, end = timeline.times[rows], spans[0].start, spans[-1].end
    if not len(ends):
        return ends
    starts = np.maximum(ends - timeline.weights[rows], timeline.times[0])
    if len(spans) == 1:
        seconds: Times = np.maximum(np.minimum(ends, end) - np.maximum(starts, start), 0)
        return seconds
    corners = np.array(spans).ravel()
    steps = np.diff(corners, prepend=start)
    steps[::2] = 0
    covered = steps.cumsum()
    inside: Times = np.interp(ends, corners, covered) - np.interp(starts, corners, covered)
    return inside


@dataclass(frozen=True)
class Statistics:
    count: int
    mean: float
    min: float
    max: float
    p50: float
    p95: float


@dataclass(frozen=True)
class Histogram:
    shares: tuple[float, ...]
    """Of the measured time, for each equal step up to full scale. Zeros are in none."""
    idle_share: float


def weighted_mean(values: Values, weights: Times) -> float | None:
    if (total := weights.sum()) and not math.isnan(weighted := (values * weights).sum()):
        return float(weighted / total)
    if (missing := np.isnan(values)).any():
        values, weights = values[~missing], weights[~missing]
    if not len(values):
        return None
    weights = _or_equal(weights)
    return float((values * weights).sum() / weights.sum())


def _or_equal(weights: Times) -> Times:
    """A reading without weight still speaks where there is no other, as in a file of one sample."""
    return weights if weights.any() else np.ones_like(weights)


def peak(values: Values) -> float | None:
    highest = float(np.fmax.reduce(values, initial=np.nan))
    return None if np.isnan(highest) else highest


def statistics(values: Values, weights: Times) -> Statistics | None:
    """A percentile is the lowest reading that at least that share of the time lies at or below."""
    if not len(values):
        return None
    low, high = float(values.min()), float(values.max())
    if math.isnan(low):
        present = ~np.isnan(values)
        return statistics(values[present], weights[present])
    if low == high:
        return Statistics(len(values), low, low, low, low, low)
    weights = _or_equal(weights)
    total = float(weights.sum())
    # Sums of equal weights must not miss an exact half by a rounding error.
    targets = [share * total * (1 - 1e-11) for share in (0.5, 0.95)]
    if len(values) > _BINS and math.isfinite(high - low):
        p50, p95 = _reaching_by_bins(values, weights, targets, low, high)
    else:
        p50, p95 = _reaching(values, weights, targets)
    return Statistics(len(values), float((values * weights).sum()) / total, low, high, p50, p95)


def _reaching(values: Values, weights: Times, targets: list[float]) -> list[float]:
    order = values.argsort()
    places = weights[order].cumsum()[:-1].searchsorted(targets)
    found: list[float] = values[order[places]].tolist()
    return found


def _reaching_by_bins(
    values: Values, weights: Times, targets: list[float], low: float, high: float
) -> list[float]:
    """The same, from sorting only the bin that each target falls in."""
    bins = ((values - low) / (high - low) * _BINS).astype(np.intp)
    reached = np.append(0, np.bincount(bins, weights).cumsum())
    found = []
    for target in targets:
        place = reached[1:-1].searchsorted(target)
        inside = np.flatnonzero(bins == place)
        few = values[inside]
        alike = few.min() == few.max()
        found += (
            [float(few[0])] if alike else _reaching(few, weights[inside], [target - reached[place]])
        )
    return found


def histogram(percent: Values, weights: Times) -> Histogram | None:
    """None if nothing was measured, or only zeros. 100% and above fall in the top bucket."""
    # Two more buckets come first: for what is missing, and for zeros.
    steps = np.fmax(np.minimum(percent / np.float32(100 / BUCKETS), BUCKETS - 1), 0)
    places = steps.astype(np.uint8) + (percent > 0) + ~np.isnan(percent)
    _, idle, *busy = np.bincount(places, weights, minlength=BUCKETS + 2).tolist()
    if not (idle or any(busy)):
        _, idle, *busy = np.bincount(places, minlength=BUCKETS + 2).tolist()
    if not any(busy):
        return None
    total = idle + sum(busy)
    return Histogram(tuple(seconds / total for seconds in busy), idle / total)


def known(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]
