"""Turns a typed range into spans of a timeline that has kernels, which need no samples."""

from gputui.analysis.ranges import labelled, merged, parse_span, select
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
    span = parse_span(timeline, start, end, timeline.extent)
    if span.duration < 0:
        lasts = format_duration(timeline.extent.end - timeline.origin)
        raise GputuiError(f"nothing lies in that range; the file ends {lasts} after its start")
    return [span]
