"""Splits a range into phases where its load changes for good, passing over jitter and cycles."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from statistics import median

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from gputui.analysis.diagnosis.readings import (
    AVERAGED,
    LOAD,
    SM,
    Mask,
    MeanReadings,
    is_measured,
    is_point_sampled,
    read_channels,
    shape_of,
)
from gputui.analysis.diagnosis.rules import IDLE_BELOW, Diagnosis, Verdict, judge, verdict_of
from gputui.analysis.statistics import overlap
from gputui.model.blocks import Times, Values
from gputui.model.sample_log import GAP_INTERVALS
from gputui.model.system import Gpu
from gputui.model.timeline import Span, Timeline

WINDOW_S = 2.0
SHORTEST_PHASE_S = 2.5
LEAST_CHANGE = 10.0
"""In percentage points, of the channel that changes most."""
STANDARD_ERRORS = 4.5
LONGEST_CYCLE_S = 10.0
"""Work and waiting that alternate faster than this are one phase."""
SETTLED_S = 10.0
_MOST_COLUMNS = 30_000
_SWINGS = 4
Rows = NDArray[np.intp]
DISTINCT_FROM = 20.0
"""Neighbours with one verdict stay apart only if they differ by this many points."""
_MARGIN_S = 0.5
_LONG_PART = 1000


@dataclass(slots=True)
class Phase:
    span: Span
    verdict: Verdict
    gpu: Gpu = field(repr=False)
    totals: Times = field(repr=False, compare=False)
    """For each reading, its integral and the seconds that it was measured for."""
    means: Times = field(repr=False, compare=False)
    lacks_burst: bool = False
    """Its figures leave one out, and its evidence says so."""

    @property
    def diagnosis(self) -> Diagnosis:
        found = judge(MeanReadings._make(self.means.tolist()), self.gpu)
        assert found
        if self.lacks_burst:
            return replace(found, evidence=f"{found.evidence}, apart from a brief burst")
        return found


def find_phases(timeline: Timeline, gpu: Gpu, span: Span) -> list[Phase]:
    """In order. They cover the span, except where nothing was measured."""
    return find_phases_within(timeline, gpu, [span])


def find_phases_within(
    timeline: Timeline, gpu: Gpu, spans: Sequence[Span], around: Sequence[Phase] = ()
) -> list[Phase]:
    """The spans are in order, and do not overlap. A phase may bridge a brief gap between two.

    `around` are the phases of a wider range, whose boundaries spare a long part of it the search.
    """
    rows, seconds = overlap(timeline, spans)
    whole = spans[0].start, spans[-1].end
    channels = read_channels(timeline, gpu, rows)
    ends, lengths = timeline.times[rows], timeline.weights[rows]
    # The lows and highs in a summary of a long series stand for a millisecond each.
    is_mean = lengths > min(0.0015, timeline.interval / 2)
    if not (kept := is_measured(channels) & (seconds > 0) & is_mean).all():
        channels, seconds = channels.compress(kept, axis=1), seconds[kept]
        ends, lengths = ends[kept], lengths[kept]
    if not len(ends):
        return []
    interval = max(0.01, median(lengths[:: 1 + len(lengths) // 256].tolist()))
    starts = ends - lengths
    longest_gap = max(SHORTEST_PHASE_S, GAP_INTERVALS * interval)
    breaks = np.flatnonzero(starts[1:] - ends[:-1] > longest_gap) + 1
    phases: list[Phase] = []
    for first, stop in pairwise([0, *breaks.tolist(), len(ends)]):
        limits = np.concatenate([starts[first : first + 1], ends[first:stop]]).clip(*whole)
        part = channels[:, first:stop]
        shape = shape_of(part, gpu)
        known: dict[bytes, Verdict] = {}
        if around and stop - first > _LONG_PART:
            edges, known = _inherited(around, limits)
        else:
            edges = _boundaries(shape, interval)
        counted = _counted(seconds[first:stop], edges, shape[LOAD], interval)
        levels = np.add.reduceat(shape, edges[:-1], axis=1) / np.diff(edges)
        totals = calm = _totals(part, counted, edges[:-1])
        if (bursts := _bursts(edges, shape[LOAD], interval)).any():
            calm = _totals(part, counted * ~bursts, edges[:-1])
            has_one = np.logical_or.reduceat(bursts, edges[:-1])[:, None, None]
            totals = np.where(has_one, _totals(part, seconds[first:stop], edges[:-1]), calm)
        phases += _judged(calm, totals, levels, limits[edges].tolist(), gpu, known)
    return phases


def judge_together(phases: Sequence[Phase], gpu: Gpu) -> Diagnosis | None:
    return judge(MeanReadings(*_means(np.sum([phase.totals for phase in phases], 0)).tolist()), gpu)


def _inherited(around: Sequence[Phase], limits: Times) -> tuple[Rows, dict[bytes, Verdict]]:
    """The boundaries, and the verdicts by the totals that they follow from."""
    first, stop = (bisect_right(around, end, key=lambda p: p.span.start) for end in limits[[0, -1]])
    inner = limits[:-1].searchsorted([phase.span.start for phase in around[first:stop]])
    known = {it.totals.tobytes(): it.verdict for it in around[first:stop]}
    return np.unique(np.concatenate([[0], inner, [len(limits) - 1]])), known


def _judged(
    totals: Times,
    with_bursts: Times,
    levels: Times,
    times: list[float],
    gpu: Gpu,
    known: dict[bytes, Verdict],
) -> Iterator[Phase]:
    """A phase for each segment, except that neighbours which tell the same story are joined."""
    changes = np.abs(np.diff(levels))
    # A point sample of utilisation can beat against the steps of a job. GPM's means cannot.
    active = np.minimum(levels[SM, 1:], levels[SM, :-1])
    aliased = (active >= 5) & (changes[AVERAGED].max(axis=0) < np.minimum(5, active / 4))
    aliased &= is_point_sampled(gpu)
    distinct = changes.max(axis=0) >= DISTINCT_FROM
    found = _verdicts(totals, gpu, known)
    alike = np.array(list(map(_are_alike, found, found[1:], distinct.tolist())), bool)
    firsts = [0, *(np.flatnonzero(~(alike | aliased)) + 1).tolist()]
    joined, bounds = np.add.reduceat(totals, firsts), [*firsts, len(found)]
    of_several = iter(_verdicts(joined[np.diff(bounds) > 1], gpu, known))
    whole = joined if with_bursts is totals else np.add.reduceat(with_bursts, firsts)
    has_burst = (whole != joined).any(axis=(1, 2)).tolist()
    each = zip(pairwise(bounds), joined, _means(joined), strict=True)
    for place, ((first, stop), total, means) in enumerate(each):
        if verdict := next(of_several) if stop > first + 1 else found[first]:
            phase = Phase(Span(times[first], times[stop]), verdict, gpu, total, means)
            yield _told_truly(phase, whole[place]) if has_burst[place] else phase


def _verdicts(totals: Times, gpu: Gpu, known: dict[bytes, Verdict]) -> list[Verdict | None]:
    if not len(totals):
        return []
    means = _means(totals)
    if not known:
        return [verdict_of(it, gpu) for it in map(MeanReadings._make, means.tolist())]
    found = enumerate(known.get(total.tobytes()) for total in totals)
    return [it or verdict_of(MeanReadings._make(means[n].tolist()), gpu) for n, it in found]


def _told_truly(calm: Phase, total: Times) -> Phase:
    """A burst does not count for the verdict, but the figures hold it, or say that they do not."""
    means = _means(total)
    if verdict_of(MeanReadings._make(means.tolist()), calm.gpu) is calm.verdict:
        return Phase(calm.span, calm.verdict, calm.gpu, total, means)
    return replace(calm, lacks_burst=True)


def _are_alike(one: Verdict | None, other: Verdict | None, distinct: bool) -> bool:
    if one is None or one is not other:
        return False
    return not distinct or one in (Verdict.IDLE, Verdict.HOST_BOUND)


def _counted(seconds: Times, edges: Rows, load: Values, interval: float) -> Times:
    """Without each phase's ends, which hold some of its neighbours or a lull too short to name."""
    margin, lull = (max(1, round(length / interval)) for length in (_MARGIN_S, SHORTEST_PHASE_S))
    sizes = np.diff(edges)
    counted, levels = seconds.copy(), np.add.reduceat(load, edges[:-1]) / sizes
    for ends, inward in ((edges[:-1], 1), (edges[1:] - 1, -1)):
        dropped = sizes >= (3 if len(sizes) > 1 else 5) * margin
        for depth in range(lull):
            places = (ends + inward * depth).clip(0, len(load) - 1)
            if depth >= margin:
                dropped &= (load[places] < levels / 2) & (levels >= 15) & (sizes > 4 * depth)
            counted[places[dropped]] = 0
    return counted


def _bursts(edges: Rows, load: Values, interval: float) -> Mask:
    """A moment of work in a long idle phase, such as a warm-up, does not make it a starved one."""
    sizes, found = np.diff(edges), np.zeros(len(load), bool)
    levels = np.add.reduceat(load, edges[:-1]) / sizes
    if (is_quiet := (levels < 10) & (sizes * interval >= 8) & (sizes >= 6)).any():
        least = np.where(is_quiet, np.maximum(IDLE_BELOW, levels), np.inf).astype(load.dtype)
        active = np.flatnonzero(load >= least.repeat(sizes))
        owners = edges.searchsorted(active, "right") - 1
        sixths = np.zeros((len(sizes), 6), bool)
        sixths[owners, (active - edges[owners]) * 6 // sizes[owners]] = True
        found[active] = sixths.sum(axis=1)[owners] <= 2
    return found


def _totals(channels: Values, seconds: Times, firsts: Rows) -> Times:
    totals = np.zeros((len(firsts), 2, len(channels)))
    whole = np.add.reduceat(seconds, firsts)
    has_gaps = np.isnan(channels.max(axis=1)).tolist()
    for channel, values in enumerate(channels):
        if not has_gaps[channel]:
            totals[:, 0, channel] = np.add.reduceat(values * seconds, firsts)
            totals[:, 1, channel] = whole
        elif not (missing := np.isnan(values)).all():
            totals[:, 0, channel] = np.add.reduceat(np.fmax(values, 0) * seconds, firsts)
            totals[:, 1, channel] = np.add.reduceat(~missing * seconds, firsts)
    return totals


def _means(totals: Times) -> Times:
    """A reading that was missing for most of the time does not describe it, and is left out."""
    sums, seconds = totals[..., 0, :], totals[..., 1, :]
    enough = seconds > 0.25 * seconds.max(axis=-1, keepdims=True)
    return sums / np.where(enough, seconds, np.nan)


def _boundaries(shape: Values, interval: float) -> Rows:
    """The first column of each phase, and then the number of columns."""
    count = shape.shape[1]
    shape = shape[np.ptp(shape, axis=1) >= LEAST_CHANGE]
    if count < 2 * _window(interval) or not len(shape):
        return np.array([0, count])
    if (size := 1 + count // _MOST_COLUMNS) > 1:
        return _found_in_steps(shape, interval, size)
    segments = _Segments(shape, interval)
    edges = segments.joined(np.concatenate([[0], _steps(shape, _window(interval)), [count]]))
    edges = _without_cycles(edges, segments.means(edges), max(LONGEST_CYCLE_S / interval, 10))
    while len(edges) > 2 and (brief := _sizes_beside(edges) * interval < SHORTEST_PHASE_S).any():
        edges = _without_weakest(edges, segments.contrast(edges), brief)
    return segments.joined(edges)


def _found_in_steps(shape: Values, interval: float, size: int) -> Rows:
    """A long run is searched in steps of several samples, and each boundary then placed exactly."""
    count = shape.shape[1]
    steps = shape[:, : count - count % size].reshape(len(shape), -1, size)
    coarse = np.einsum("...i->...", steps) / size
    edges = _boundaries(coarse, interval * size)
    means = (np.add.reduceat(coarse, edges[:-1], axis=1) / np.diff(edges))[:, :, None]
    firsts = (edges[1:-1] - 1) * size
    around = shape[:, firsts[:, None] + np.arange(2 * size)]
    left, right = (np.abs(around - side).sum(axis=0) for side in (means[:, :-1], means[:, 1:]))
    return np.unique(np.concatenate([[0], firsts + (left <= right).sum(axis=1), [count]]))


def _window(interval: float) -> int:
    return max(2, round(WINDOW_S / interval))


def _steps(shape: Values, window: int) -> Rows:
    """Where the windows before and after differ more than anywhere near."""
    reach = window // 2
    # A median of three removes a hiccup of up to a second, and leaves a step where it is.
    padded = np.hstack([shape[:, reach:0:-1], shape, shape[:, -2 : -reach - 2 : -1]])
    before, after = padded[:, : -2 * reach], padded[:, 2 * reach :]
    smooth = np.minimum(np.maximum(shape, np.minimum(before, after)), np.maximum(before, after))
    windows = smooth[:, window - 1 :].copy()
    for shift in range(window - 1):
        windows += smooth[:, shift : shift + windows.shape[1]]
    jumps = np.abs(windows[:, window:] - windows[:, :-window]).max(axis=0) / window
    # The slope breaks ties, so that a plateau has one peak.
    jumps = jumps - np.arange(len(jumps)) * 1e-9
    around = np.concatenate([margin := np.zeros(window - 1), jumps, margin])
    peaks = jumps >= LEAST_CHANGE * 0.8
    for shift in range(2 * window - 1):
        peaks &= jumps >= around[shift : shift + len(jumps)]
    return np.flatnonzero(peaks) + window


class _Segments:
    """Running sums, from which any segment's mean and spread follow at once."""

    def __init__(self, shape: Values, interval: float) -> None:
        self._sums = self._smooth_sums = _running(shape)
        # The driver smooths some readings, so samples within a second are not independent.
        self._independent = min(1.0, interval)
        if (size := round(1 / interval)) > 1:
            firsts = (np.arange(shape.shape[1]) - size // 2).clip(0, shape.shape[1] - size)
            shape = (
                self._sums.take(firsts + size, axis=1) - self._sums.take(firsts, axis=1)
            ) / size
            self._smooth_sums = _running(shape)
        self._squares = _running(shape * shape)

    def means(self, edges: Rows) -> Times:
        means: Times = np.diff(self._sums.take(edges, axis=1)) / np.diff(edges)
        return means

    def contrast(self, edges: Rows) -> Times:
        """For each inner edge, the change across it. Below 1, it is no boundary."""
        sizes, means = edges[1:] - edges[:-1], self.means(edges)
        shorter_s = np.minimum(sizes[1:], sizes[:-1]) * self._independent
        # The second at either end may hold the change itself, which is no jitter.
        margin = round(1 / self._independent)
        margins = np.where(sizes >= 5 * margin, margin, 0)
        firsts, stops = edges[:-1] + margins, edges[1:] - margins
        sums, squares = (
            running.take(stops, axis=1) - running.take(firsts, axis=1)
            for running in (self._smooth_sums, self._squares)
        )
        scatter = (squares - sums * sums / (stops - firsts)) * (sizes / (stops - firsts))
        pooled = np.maximum(scatter[:, 1:] + scatter[:, :-1], 0)
        variance = pooled / (sizes[1:] * sizes[:-1] * self._independent)
        # A segment that outlasts a cycle has shown its own jitter, and is not held to the other's.
        own = np.maximum(scatter, 0) / (sizes * sizes * self._independent)
        np.minimum(variance, own[:, 1:] + own[:, :-1], out=variance, where=shorter_s >= SETTLED_S)
        # The briefer a segment, the further it must stand out.
        least = LEAST_CHANGE * (1 + 3 / shorter_s)
        needed = np.maximum(least, STANDARD_ERRORS * np.sqrt(variance))
        contrast: Times = (np.abs(np.diff(means)) / needed).max(axis=0)
        return contrast

    def joined(self, edges: Rows) -> Rows:
        while len(edges) > 2 and (weak := (strength := self.contrast(edges)) < 1).any():
            edges = _without_weakest(edges, strength, weak)
        return edges


def _running(channels: Values) -> Times:
    sums = np.zeros((len(channels), channels.shape[1] + 1))
    np.cumsum(channels, axis=1, dtype=np.float64, out=sums[:, 1:])
    return sums


def _sizes_beside(edges: Rows) -> Rows:
    """For each inner edge, the shorter of its two segments."""
    sizes = np.diff(edges)
    shorter: Rows = np.minimum(sizes[1:], sizes[:-1])
    return shorter


def _without_weakest(edges: Rows, strength: Times, weak: Mask) -> Rows:
    """Never two neighbours at once, since dropping one changes the strength of the other."""
    padded = np.concatenate([[np.inf], np.where(weak, strength, np.inf), [np.inf]])
    lowest = weak & (strength <= padded[:-2]) & (strength <= padded[2:])
    lowest[1::2] &= ~lowest[:-1:2]
    lowest[2::2] &= ~lowest[1:-1:2]
    return edges.compress(np.concatenate([[True], ~lowest, [True]]))


def _without_cycles(edges: Rows, means: Times, cycle: float) -> Rows:
    """Drops the edges within a quick run of swings, to and fro between the same two loads."""
    inner = edges[1:-1]
    if len(inner) < _SWINGS:
        return edges
    jumps = np.diff(means)
    jumps /= np.linalg.norm(jumps, axis=0)
    turns = sliding_window_view((jumps[:, 1:] * jumps[:, :-1]).sum(axis=0), _SWINGS - 1)
    same_line = (np.abs(turns) > 0.85).all(axis=1) & ((turns < 0).sum(axis=1) >= 2)
    quick = inner[_SWINGS - 1 :] - inner[: 1 - _SWINGS] <= cycle * (_SWINGS - 1) / 2
    # The first and last swing of a run stay, as the edges of the one phase that it becomes.
    within = np.convolve(same_line & quick, [0, *[1] * (_SWINGS - 2), 0]) > 0
    return np.delete(edges, np.flatnonzero(within) + 1)
