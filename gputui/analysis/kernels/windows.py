"""Which launches belong to a range: each one that runs in it, whole."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gputui.analysis.ranges import labelled, merged, parse_span, select
from gputui.errors import GputuiError
from gputui.model.annotations import TRACING_OFF, TRACING_ON
from gputui.model.kernels import LATEST_NS
from gputui.model.kernels.log import Integers, Track
from gputui.model.timeline import Span, Timeline
from gputui.units import format_duration

Choice = slice | NDArray[np.intp]
_SLACK_NS = 750
"""Labels are stored to the microsecond, so a kernel that only touches an end is left out."""


def select_exactly(
    timeline: Timeline, start: str | None, end: str | None, label: str | None
) -> list[Span]:
    """Like `select`, but a range may lie between samples, and close labels stay apart."""
    if not timeline.kernels or (label is not None and (start, end) != (None, None)):
        return select(timeline, start, end, label)
    if (start, end, label) == (None, None, None):
        return [timeline.span]
    if not timeline.has_times:
        raise GputuiError("this file does not say when its kernels ran; leave out the range")
    if label is not None:
        return merged(labelled(timeline, label), within=0)
    span = parse_span(timeline, start, end, timeline.extent)
    if span.duration < 0:
        lasts = format_duration(timeline.extent.end - timeline.origin)
        raise GputuiError(f"nothing lies in that range; the file ends {lasts} after its start")
    return [span]


def to_ns(moment: float) -> int:
    """Multiplying a date by 1e9 would lose what little of a microsecond it holds."""
    whole, fraction = divmod(moment, 1)
    return min(int(whole) * 10**9 + round(fraction * 1e9), LATEST_NS)


class Windows(NamedTuple):
    """Spans in nanoseconds, in order and apart."""

    starts: Integers
    ends: Integers
    is_whole: bool = False

    @classmethod
    def of(cls, timeline: Timeline, spans: Sequence[Span]) -> "Windows":
        """A range that ends with the samples takes in the kernels before or after them too."""
        edges = np.array([(to_ns(start), to_ns(end)) for start, end in spans], np.int64)
        first, last = timeline.kernels.extent or (edges[0, 0], edges[-1, 1])
        start, end, whole = spans[0].start, spans[-1].end, timeline.extent
        from_start = start == timeline.span.start or start <= whole.start
        to_end = end == timeline.span.end or end >= whole.end
        if from_start:
            edges[0, 0] = min(edges[0, 0], first)
        if to_end:
            edges[-1, 1] = max(edges[-1, 1], last)
        return cls(edges[:, 0], edges[:, 1], from_start and to_end and len(spans) == 1)

    @classmethod
    def of_pauses(cls, timeline: Timeline) -> "Windows":
        """The periods in which tracing was switched off."""
        edges: list[int] = []
        for event in timeline.events:
            if event.kind == (TRACING_ON if len(edges) % 2 else TRACING_OFF):
                edges.append(to_ns(event.time))
        pairs = np.array(edges + [LATEST_NS] * (len(edges) % 2), np.int64).reshape(-1, 2)
        return cls(pairs[:, 0], pairs[:, 1])

    @property
    def duration(self) -> int:
        return int((self.ends - self.starts).sum())

    def rows(self, track: Track) -> list[Choice]:
        """In order, and none twice."""
        if self.is_whole:
            return [slice(0, len(track))]
        slack = np.minimum(_SLACK_NS, (self.ends - self.starts) // 16)
        opens, closes, entered = self.starts - slack, self.ends - slack, self.starts + slack
        inside = track.starting(opens[0], closes[-1])
        before = track.running(entered[0])
        before = before[before < inside.start]
        if len(opens) == 1:
            return [before, inside]
        _, starts, ends, _ = track.rows.taken(inside)
        next_to_close = np.maximum.accumulate(closes).searchsorted(starts, "right")
        runs = (starts >= opens[next_to_close]) | (ends > entered[next_to_close])
        return [before, inside.start + np.flatnonzero(runs)]

    def hold(self, moments: Integers) -> NDArray[np.bool_]:
        opened, closed = self.starts.searchsorted(moments, "right"), self.ends.searchsorted(moments)
        held: NDArray[np.bool_] = opened > closed
        return held

    def while_traced(self, track: Track, pauses: "Windows") -> "Windows":
        """Kernels that were launched before a pause still run in it, and are recorded."""
        if not len(pauses.starts):
            return self
        last = track.rows.starts.searchsorted(pauses.ends) - 1
        quiet = np.maximum(pauses.starts, np.where(last < 0, 0, track.reach[last]))
        return self.without(Windows(np.minimum(quiet, pauses.ends), pauses.ends))

    def without(self, holes: "Windows") -> "Windows":
        edges = np.unique(np.concatenate([self.starts, self.ends, holes.starts, holes.ends]))
        middles = edges[:-1] + np.diff(edges) // 2
        kept = self.hold(middles) & ~holes.hold(middles)
        return Windows(edges[:-1][kept], edges[1:][kept])

    def busy(self, track: Track) -> int:
        return int((track.busy_until(self.ends) - track.busy_until(self.starts)).sum())
