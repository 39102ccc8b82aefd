"""Which samples belong to a range of one or more spans. The spans are in order, and apart."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gputui.model.blocks import Times
from gputui.model.timeline import Span, Timeline

RowChoice = slice | NDArray[np.intp]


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
