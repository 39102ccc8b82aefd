"""Turns a typed range into spans of a timeline that has kernels, which need no samples."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from gputui.analysis.ranges import labelled, merged, parse_moment, select
from gputui.errors import GputuiError
from gputui.model.timeline import Span, Timeline
from gputui.units import format_duration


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
    whole = timeline.extent
    first = whole.start if start is None else parse_moment(start, timeline)
    last = whole.end if end is None else parse_moment(end, timeline)
    if start is not None and end is not None and first > last:
        raise GputuiError(f"--from {start} is later than --to {end}")
    if first > whole.end or last < whole.start:
        lasts = format_duration(whole.end - timeline.origin)
        raise GputuiError(f"nothing lies in that range; the file ends {lasts} after its start")
    return [Span(max(first, whole.start), min(last, whole.end))]


def shared_parts(spans: Sequence[Span], span: Span) -> list[Span]:
    """What one span has in common with others, which are in order and apart."""
    first = bisect_left(spans, span.start, key=lambda own: own.end)
    stop = bisect_right(spans, span.end, key=lambda own: own.start)
    return [Span(max(own.start, span.start), min(own.end, span.end)) for own in spans[first:stop]]
