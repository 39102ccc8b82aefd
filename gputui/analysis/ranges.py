"""Turns a typed time or a label's name into spans of a timeline."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from datetime import datetime, time, timedelta

from gputui.errors import GputuiError
from gputui.model.timeline import Span, Timeline
from gputui.text import some_of
from gputui.units import format_clock, format_duration, local_time, parse_duration

# Only these forms reach dateutil, which would guess at 01/02/03 and ignore a zone's name.
_CLOCK = r"\d{1,2}:\d\d(:\d\d(\.\d{1,6})?)?"
_DATED = rf"\d{{4}}[-/]\d\d[-/]\d\d([T ]+{_CLOCK} ?(Z|[+-]\d\d:\d\d)?)?"


class Moment(str):
    """A time that has been worked out, with the text that stands for it in messages."""

    time: float

    @classmethod
    def at(cls, time: float, text: str | None = None) -> "Moment":
        moment = cls(text or format_clock(max(0, time), date=True))
        moment.time = time
        return moment


def parse_moment(
    text: str, timeline: Timeline, *, until: float | None = None, since: float | None = None
) -> float:
    """A duration since the start, a clock time, or a date and clock time.

    A clock time is its first from `since` on, or else its last up to `until`, or else its only one.
    """
    if isinstance(text, Moment):
        return text.time
    from dateutil.parser import parse  # Not above, since it takes 26 ms to import.

    text = text.strip()
    try:
        if re.fullmatch(_DATED, text):
            return float(parse(text.replace("/", "-")).timestamp())
        if re.fullmatch(_CLOCK, text):
            clock = parse(text).time()
            if since is not None:
                return min(it for it in _around(clock, since) if it >= since)
            if until is not None:
                return max(it for it in _around(clock, until) if it <= until)
            return _on_some_day(clock, timeline.span)
        if ":" in text or not any(map(str.isdigit, text)):
            raise ValueError(text)
        return timeline.origin + parse_duration(text, zero_allowed=True)
    except (ValueError, OverflowError) as error:
        forms = "90s or 1h30m since the start, 14:05:30, or 2026-01-31 14:05"
        raise GputuiError(f"{text[:40]!r} is not a time; write it like {forms}") from error


def parse_span(
    timeline: Timeline, start: str | None, end: str | None, whole: Span, prefix: str = "--"
) -> Span:
    """Cut to `whole`. If it lies outside, it ends before it starts.

    `prefix` is what the user writes before `from` and `to`.
    """
    first = whole.start if start is None else parse_moment(start, timeline)
    last = whole.end if end is None else parse_moment(end, timeline)
    if start is not None and end is not None and first > last:
        raise GputuiError(f"{prefix}from {start} is later than {prefix}to {end}")
    return Span(max(first, whole.start), min(last, whole.end))


def select(timeline: Timeline, start: str | None, end: str | None, label: str | None) -> list[Span]:
    """Spans in order that do not overlap. A name that several labels have gives them all."""
    if label is not None and (start is not None or end is not None):
        raise GputuiError("give either --label or --from and --to, not both")
    if not len(timeline):
        raise GputuiError("the recording holds no samples")
    if label is None:
        spans = [parse_span(timeline, start, end, timeline.span)]
    else:
        spans = merged(labelled(timeline, label))
    require_samples(timeline, spans)
    return spans


def last_seconds(timeline: Timeline, seconds: float) -> Span:
    start, end = timeline.span
    return Span(max(start, end - seconds), end)


def require_samples(timeline: Timeline, spans: Iterable[Span]) -> None:
    if not any(rows.stop > rows.start for rows in map(timeline.rows, spans)):
        raise GputuiError(f"no samples lie in that range; {describe_extent(timeline)}")


def describe_extent(timeline: Timeline) -> str:
    start, end = (format_clock(moment, date=True) for moment in timeline.span)
    if not (len(timeline) and timeline.system.dated):
        what = "samples" if len(timeline) else "kernels"
        return f"the {what} run for {format_duration(timeline.span.duration)}"
    return f"the samples run from {start} to {end} ({format_duration(timeline.span.duration)})"


def open_ended(timeline: Timeline, span: Span) -> Span:
    """Open where the recording ends: the fault that stopped it comes after its last sample."""
    first, last = timeline.span
    return Span(
        -math.inf if span.start <= first else span.start, math.inf if span.end >= last else span.end
    )


def merged(spans: Iterable[Span], within: float = 0.001) -> list[Span]:
    result: list[Span] = []
    for span in sorted(spans):
        if result and span.start <= result[-1].end + within:
            result[-1] = Span(result[-1].start, max(result[-1].end, span.end))
        else:
            result.append(span)
    return result


def shared_parts(spans: Sequence[Span], span: Span) -> list[Span]:
    """What one span has in common with others, which are in order and apart."""
    first = bisect_left(spans, span.start, key=lambda own: own.end)
    stop = bisect_right(spans, span.end, key=lambda own: own.start)
    return [Span(max(own.start, span.start), min(own.end, span.end)) for own in spans[first:stop]]


def labelled(timeline: Timeline, name: str) -> list[Span]:
    named = [label for label in timeline.labels.values() if label.name == name]
    if not named:
        listed = some_of(dict.fromkeys(repr(label.name) for label in timeline.labels.values()))
        raise GputuiError(f"there is no label {name!r}; the recording has {listed or 'none'}")
    if all(label.is_instant for label in named):
        at = format_duration(max(0, named[0].start - timeline.origin), exact=True)
        raise GputuiError(f"the label {name!r} is an instant, not a range; use --from {at}")
    return [timeline.label_span(label) for label in named if not label.is_instant]


def _around(clock: time, moment: float) -> list[float]:
    days = (local_time(moment).date() + timedelta(days=n) for n in range(-1, 3))
    return [datetime.combine(day, clock).timestamp() for day in days]


def _on_some_day(clock: time, span: Span) -> float:
    moments = _around(clock, span.start)
    if len(inside := [m for m in moments if span.start <= m <= span.end]) > 1:
        example = format_clock(inside[0], date=True)
        raise GputuiError(f"{clock} occurs on several days of the recording; write {example!r}")
    return min(moments, key=lambda moment: max(span.start - moment, moment - span.end))
