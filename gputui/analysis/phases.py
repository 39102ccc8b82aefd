"""Splits a range into phases, each with one kind of load."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from gputui.analysis.boundaries import SHORTEST_PHASE_S, find_boundaries
from gputui.analysis.rules import judge
from gputui.analysis.signals import LOAD_LANE, Signals, is_measured, overlap, read_signals, shape_of
from gputui.analysis.verdicts import Diagnosis, Verdict
from gputui.model.blocks import Times, Values
from gputui.model.system import Gpu
from gputui.model.timeline import GAP_INTERVALS, Span, Timeline

DISTINCT_FROM = 20.0
"""Neighbours with one verdict stay apart only if they differ by this many points."""


@dataclass(frozen=True)
class Phase:
    span: Span
    diagnosis: Diagnosis
    totals: Times = field(repr=False, compare=False)
    """For each signal, its integral and the seconds that it was measured for."""


def find_phases(timeline: Timeline, gpu: Gpu, span: Span) -> list[Phase]:
    """In order. They cover the span, except where nothing was measured."""
    rows, seconds = overlap(timeline, span)
    lanes = read_signals(timeline, gpu, rows)
    ends, lengths = timeline.times[rows], timeline.weights[rows]
    if not (kept := is_measured(lanes) & (seconds > 0)).all():
        lanes, seconds, ends, lengths = lanes[:, kept], seconds[kept], ends[kept], lengths[kept]
    if not len(ends):
        return []
    interval = float(np.median(lengths[:: 1 + len(lengths) // 256]))
    starts = ends - lengths
    longest_gap = max(SHORTEST_PHASE_S, GAP_INTERVALS * interval)
    breaks = np.flatnonzero(starts[1:] - ends[:-1] > longest_gap) + 1
    phases: list[Phase] = []
    for first, stop in pairwise([0, *breaks.tolist(), len(ends)]):
        limits = np.concatenate([starts[first : first + 1], ends[first:stop]]).clip(*span)
        phases += _unbroken(lanes[:, first:stop], seconds[first:stop], limits, interval, gpu)
    return phases


def judge_together(phases: Sequence[Phase], gpu: Gpu) -> Diagnosis | None:
    return judge(Signals(*_means(np.sum([phase.totals for phase in phases], 0)).tolist()), gpu)


def _unbroken(
    lanes: Values, seconds: Times, limits: Times, interval: float, gpu: Gpu
) -> Iterator[Phase]:
    shape = shape_of(lanes, gpu)
    edges = find_boundaries(shape, shape[LOAD_LANE], interval)
    totals = _totals(lanes, seconds, edges[:-1].tolist())
    levels = np.add.reduceat(shape, edges[:-1], axis=1) / np.diff(edges)
    changes = [np.inf, *np.abs(np.diff(levels)).max(axis=0).tolist()]
    spans = pairwise(limits[edges].tolist())
    last: Phase | None = None
    for times, total, means, change in zip(
        spans, totals, _means(totals).tolist(), changes, strict=True
    ):
        diagnosis = judge(Signals(*means), gpu)
        phase = Phase(Span(*times), diagnosis, total) if diagnosis else None
        if last and phase and _are_alike(last, phase, change):
            diagnosis = judge_together([last, phase], gpu) or last.diagnosis
            phase = Phase(Span(last.span.start, phase.span.end), diagnosis, last.totals + total)
        elif last:
            yield last
        last = phase
    if last:
        yield last


def _are_alike(one: Phase, other: Phase, change: float) -> bool:
    verdict = one.diagnosis.verdict
    return verdict is other.diagnosis.verdict and (
        change < DISTINCT_FROM or verdict in (Verdict.IDLE, Verdict.HOST_BOUND)
    )


def _totals(lanes: Values, seconds: Times, firsts: list[int]) -> Times:
    totals = np.zeros((len(firsts), 2, len(lanes)))
    for lane, values in enumerate(lanes):
        if (present := ~np.isnan(values)).any():
            totals[:, 0, lane] = np.add.reduceat(np.where(present, values, 0) * seconds, firsts)
            totals[:, 1, lane] = np.add.reduceat(present * seconds, firsts)
    return totals


def _means(totals: Times) -> Times:
    """A signal that was missing for most of the time does not describe it, and is left out."""
    sums, seconds = totals[..., 0, :], totals[..., 1, :]
    enough = seconds >= 0.3 * seconds.max(axis=-1, keepdims=True)
    return sums / np.where(enough, seconds, np.nan)
