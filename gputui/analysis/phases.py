"""Splits a range into phases, each with one kind of load."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

import numpy as np

from gputui.analysis.change_points import SHORTEST_PHASE_S, Rows, find_boundaries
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
from gputui.analysis.diagnosis.rules import IDLE_BELOW, Diagnosis, Verdict, judge
from gputui.analysis.statistics import overlap
from gputui.model.blocks import Times, Values
from gputui.model.system import Gpu
from gputui.model.timeline import GAP_INTERVALS, Span, Timeline

DISTINCT_FROM = 20.0
"""Neighbours with one verdict stay apart only if they differ by this many points."""
_MARGIN_S = 0.5
_LONG_PART = 1000


@dataclass(frozen=True)
class Phase:
    span: Span
    diagnosis: Diagnosis
    totals: Times = field(repr=False, compare=False)
    """For each reading, its integral and the seconds that it was measured for."""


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
    if not (kept := is_measured(channels) & (seconds > 0)).all():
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
        if around and stop - first > _LONG_PART:
            edges = _inherited(around, limits)
        else:
            edges = find_boundaries(shape, interval)
        counted = _counted(seconds[first:stop], edges, shape[LOAD], interval)
        levels = np.add.reduceat(shape, edges[:-1], axis=1) / np.diff(edges)
        phases += _judged(_totals(part, counted, edges[:-1]), levels, limits[edges].tolist(), gpu)
    return phases


def judge_together(phases: Sequence[Phase], gpu: Gpu) -> Diagnosis | None:
    return judge(MeanReadings(*_means(np.sum([phase.totals for phase in phases], 0)).tolist()), gpu)


def _inherited(around: Sequence[Phase], limits: Times) -> Rows:
    first, stop = (bisect_right(around, end, key=lambda p: p.span.start) for end in limits[[0, -1]])
    inner = limits[:-1].searchsorted([phase.span.start for phase in around[first:stop]])
    return np.unique(np.concatenate([[0], inner, [len(limits) - 1]]))


def _judged(totals: Times, levels: Times, times: list[float], gpu: Gpu) -> Iterator[Phase]:
    """A phase for each segment, except that neighbours which tell the same story are joined."""
    changes = np.abs(np.diff(levels))
    # A point sample of utilisation can beat against the steps of a job. GPM's means cannot.
    active = np.minimum(levels[SM, 1:], levels[SM, :-1])
    aliased = (active >= 5) & (changes[AVERAGED].max(axis=0) < np.minimum(5, active / 4))
    aliased &= is_point_sampled(gpu)
    distinct = changes.max(axis=0) >= DISTINCT_FROM
    found = [judge(MeanReadings(*means), gpu) for means in _means(totals).tolist()]
    alike = np.array(list(map(_are_alike, found, found[1:], distinct)), bool)
    firsts = [0, *(np.flatnonzero(~(alike | aliased)) + 1).tolist()]
    for first, stop in pairwise([*firsts, len(found)]):
        total, diagnosis = totals[first], found[first]
        if stop > first + 1:
            total = totals[first:stop].sum(axis=0)
            diagnosis = judge(MeanReadings(*_means(total).tolist()), gpu)
        if diagnosis:
            yield Phase(Span(times[first], times[stop]), diagnosis, total)


def _are_alike(one: Diagnosis | None, other: Diagnosis | None, distinct: bool) -> bool:
    if one is None or other is None or one.verdict is not other.verdict:
        return False
    return not distinct or one.verdict in (Verdict.IDLE, Verdict.HOST_BOUND)


def _counted(seconds: Times, edges: Rows, load: Values, interval: float) -> Times:
    """Without each phase's ends, which hold some of its neighbours or a lull too short to name."""
    margin, lull = (max(1, round(length / interval)) for length in (_MARGIN_S, SHORTEST_PHASE_S))
    sizes = np.diff(edges)
    counted, levels = seconds.copy(), np.add.reduceat(load, edges[:-1]) / sizes
    for place in np.flatnonzero((levels < 10) & (sizes * interval >= 8)):
        part = slice(*edges[place : place + 2])
        counted[part] *= ~_lone_burst(load[part])
    for ends, inward in ((edges[:-1], 1), (edges[1:] - 1, -1)):
        dropped = sizes >= (3 if len(sizes) > 1 else 5) * margin
        for depth in range(lull):
            places = (ends + inward * depth).clip(0, len(load) - 1)
            if depth >= margin:
                dropped &= (load[places] < levels / 2) & (levels >= 15) & (sizes > 4 * depth)
            counted[places[dropped]] = 0
    return counted


def _lone_burst(load: Values) -> Mask:
    """A moment of work in a long idle phase, such as a warm-up, does not make it a starved one."""
    active = load >= max(IDLE_BELOW, load.mean())
    sixths = set((np.flatnonzero(active) * 6 // len(load)).tolist())
    return active & (len(sixths) <= 2 and len(load) >= 6)


def _totals(channels: Values, seconds: Times, firsts: Rows) -> Times:
    totals = np.zeros((len(firsts), 2, len(channels)))
    whole = np.add.reduceat(seconds, firsts)
    for channel, values in enumerate(channels):
        if not (missing := np.isnan(values)).any():
            totals[:, 0, channel] = np.add.reduceat(values * seconds, firsts)
            totals[:, 1, channel] = whole
        elif not missing.all():
            totals[:, 0, channel] = np.add.reduceat(np.fmax(values, 0) * seconds, firsts)
            totals[:, 1, channel] = np.add.reduceat(~missing * seconds, firsts)
    return totals


def _means(totals: Times) -> Times:
    """A reading that was missing for most of the time does not describe it, and is left out."""
    sums, seconds = totals[..., 0, :], totals[..., 1, :]
    enough = seconds > 0.25 * seconds.max(axis=-1, keepdims=True)
    return sums / np.where(enough, seconds, np.nan)
