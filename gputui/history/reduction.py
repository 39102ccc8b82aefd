"""Shrinks a part to a small recording that draws as the whole one does from far away.

Every two minutes become three samples: the lows and the highs, which stand for a millisecond each,
and the means, which stand for the rest. So means, totals, peaks and gaps are all kept, and any view
can read it. It is for looking at: no report or export is made from it.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from gputui.gpd.encoder import Encoder
from gputui.gpd.frames.sample_arrays import column_steps
from gputui.gpd.framing import Frame, whole_frames
from gputui.model.annotations import Event
from gputui.model.blocks import DenseBlock, Times, joined
from gputui.model.catalogue import BUILT_IN
from gputui.model.jobs import JobSnapshot
from gputui.model.plausibility import IMPLAUSIBLE
from gputui.model.processes import Snapshot, peaks
from gputui.model.recording import Recording
from gputui.model.sample_log import GAP_INTERVALS
from gputui.model.samples import STATE, Points
from gputui.model.timeline import Span, Timeline

STEP_S = 120.0
_FEWEST_SAMPLES = 12
_TICK_S = 0.001
_FRAME_ROWS = 256
_SNAPSHOT_EVERY_S = 85.0
"""Often enough that none seems out of date, though a recorder may pause for a minute."""


def reduced(recording: Recording) -> list[Frame]:
    """Without labels, which belong to the whole series."""
    encoders = [Encoder(host=host) for host in range(len(recording.hosts))]
    for encoder, timeline in zip(encoders, recording.hosts.values(), strict=True):
        encoder.add(timeline.system)
        for record in _thinned(timeline):
            encoder.add(record)
        for _, alike in groupby(timeline.blocks, lambda it: (it.layout, it.interval)):
            block = _reduced(joined(list(alike)))
            for row in range(0, len(block.times), _FRAME_ROWS):
                rows = slice(row, row + _FRAME_ROWS)
                steps = column_steps(block.layout, block.values[:, rows])
                encoder.add_block(block.layout, block.times[rows].tolist(), block.interval, steps)
    data = [it.flush() for it in encoders] + [it.finish() for it in encoders]
    return list(whole_frames(b"".join(data)))


def _reduced(block: DenseBlock) -> DenseBlock:
    step, times, values = max(STEP_S, _FEWEST_SAMPLES * block.interval), block.times, block.values
    weights = np.diff(times, prepend=-np.inf)
    after_gap = weights > GAP_INTERVALS * block.interval
    weights[after_gap] = block.interval
    firsts = np.flatnonzero(after_gap | (np.diff((times - _TICK_S) // step, prepend=0) != 0))
    lasts = np.append(firsts[1:], len(times)) - 1
    known = np.where(np.isnan(values), np.float32(0), weights.astype(np.float32))
    seconds = np.add.reduceat(known, firsts, axis=1, dtype=np.float64)
    totals = np.add.reduceat(np.nan_to_num(values) * known, firsts, axis=1, dtype=np.float64)
    means = totals / np.where(seconds > 0, seconds, np.nan)
    for column, (_, metric) in enumerate(block.layout.columns):
        if metric == STATE or (metric in BUILT_IN and not BUILT_IN[metric].unit):
            means[column] = values[column, lasts]  # The mean of a bit mask means nothing.
    lows, highs = (it.reduceat(values, firsts, axis=1) for it in (np.fmin, np.fmax))
    # A sample with no readings takes the time before each stretch, however short the gap was.
    starts = np.where(after_gap[firsts], times[firsts], times[firsts - 1])
    moments = np.stack([starts, starts + _TICK_S, starts + 2 * _TICK_S, times[lasts]], axis=1)
    cells = np.stack([np.full_like(lows, np.nan), lows, highs, means], axis=2)
    kept = np.ones(moments.shape, bool)
    kept[:, 0] = after_gap[firsts]
    return DenseBlock(block.layout, step, _rising(moments[kept]), cells[:, kept])


def _rising(times: Times) -> Times:
    ticks = np.arange(len(times)) * _TICK_S
    rising: Times = np.maximum.accumulate(times - ticks) + ticks
    return rising


def _thinned(timeline: Timeline) -> Iterator[Any]:
    records = timeline.records_within(timeline.span, Span(-math.inf, math.inf))
    for _, alike in groupby(records, type):
        first, *_ = group = list[Any](alike)
        if isinstance(first, Event):  # The readings that a proof takes back are gone already.
            yield from (replace(it, code=None) if it.kind == IMPLAUSIBLE else it for it in group)
        elif isinstance(first, Points):
            yield from map(_extremes, group)
        elif isinstance(first, Snapshot):
            who = ({(it.process.pid, it.gpu) for it in shot.usages} for shot in group)
            yield from _changes(group, who, {time for _, time in peaks(group).values()})
        elif isinstance(first, JobSnapshot):
            yield from _changes(group, ({it.job.id for it in s.activities} for s in group), set())


def _changes(snapshots: list[Any], members: Iterable[object], wanted: set[float]) -> Iterator[Any]:
    before, due = None, -math.inf
    for snapshot, now in zip(snapshots, members, strict=True):
        if now != before or snapshot.time >= due or snapshot.time in wanted:
            before, due = now, snapshot.time + _SNAPSHOT_EVERY_S
            yield snapshot


def _extremes(points: Points) -> Points:
    """The lowest, the highest and the last of each step. Of a count, the first and the sums."""
    if points.metric.is_count:
        places = enumerate(zip(points.times, points.values, strict=True))
        steps = groupby(places, lambda it: it[0] and it[1][0] // STEP_S)
        sums = [[point for _, point in within] for _, within in steps]
        amounts = [sum(amount for _, amount in it) for it in sums]
        return points._replace(times=[it[-1][0] for it in sums], values=amounts)
    kept: set[tuple[float, float]] = set()
    pairs = zip(points.times, points.values, strict=True)
    for _, within in groupby(pairs, lambda it: it[0] // STEP_S):
        step = list(within)
        kept |= {min(step, key=lambda it: it[1]), max(step, key=lambda it: it[1]), step[-1]}
    ordered = sorted(kept)
    return points._replace(times=[it[0] for it in ordered], values=[it[1] for it in ordered])
