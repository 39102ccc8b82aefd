"""The GPUs that an existing Prometheus scrapes, and ranges that look back from now."""

import re
import time
from datetime import timedelta
from difflib import get_close_matches

from gputui.analysis.ranges import parse_moment
from gputui.errors import GputuiError
from gputui.model.annotations import HOST_DOWN, Event
from gputui.model.sample_log import GAP_INTERVALS
from gputui.model.timeline import Span, Timeline
from gputui.prometheus.client import Client
from gputui.prometheus.dialects import DIALECTS
from gputui.prometheus.history import read_history
from gputui.prometheus.overview import FRESH_S, REMEMBERED_S, FleetGpu, read_overview
from gputui.prometheus.tracks import find_tracks, roster
from gputui.text import some_of
from gputui.units import format_clock, format_duration, local_time, parse_duration

__all__ = ["Fleet", "FleetGpu", "parse_range"]

DEFAULT_S = 3600.0
_DATED = re.compile(r"\s*\d{4}[-/]")


def parse_range(start: str | None, end: str | None) -> Span:
    """Each is a duration ago, a clock time or a date. By default, the hour up to the end."""
    now = time.time()
    if start and end and ":" in end and not _DATED.match(end):
        first = _moment(start, now, now)
        last = _moment(end, now, first, later=True)
    else:
        last = _moment(end, now, now) if end else now
        first = _moment(start, now, last) if start else min(last, now) - DEFAULT_S
    if first >= now:
        raise GputuiError(f"--from {start} is not in the past; it is now {format_clock(now)}")
    if first >= last:
        raise GputuiError(f"--from {start} is not before --to {end}; durations count back from now")
    if last <= 0:
        raise GputuiError(f"--to {end} is before 1970; choose a later time")
    return Span(round(max(first, 0), 3), round(min(last, now), 3))


def _moment(text: str, now: float, near: float, *, later: bool = False) -> float:
    """A clock time is its last occurrence up to `near`, or if `later`, its first from then on."""
    try:
        if _DATED.match(text):
            return parse_moment(text, Timeline())
        if ":" not in text:
            ago = text.strip().removesuffix("ago")
            return now if ago == "now" else now - parse_duration(ago, zero_allowed=True)
        days = (local_time(near).date() + timedelta(days=n) for n in (-1, 0, 1))
        found = [parse_moment(f"{day} {text.strip()}", Timeline()) for day in days]
    except (GputuiError, ValueError, OverflowError) as error:
        forms = "90m or 2d for so long ago, 14:05, or 2026-01-31 14:05"
        raise GputuiError(f"{text[:40]!r} is not a time; write it like {forms}") from error
    return min(it for it in found if it >= near) if later else max(it for it in found if it <= near)


class Fleet:
    """Each call blocks until Prometheus has answered, and may be made on any thread."""

    def __init__(self, url: str) -> None:
        self._client = Client(url)
        self.url = self._client.url

    def overview(self, *, brief: bool = False) -> list[FleetGpu]:
        """By host and index. Besides the load, only what a table shows is among the values."""
        if not (gpus := read_overview(self._client, brief=brief)):
            raise GputuiError(
                f"{self.url} has no GPU metrics from the last hour; "
                "have it scrape `gputui serve` or dcgm-exporter"
            )
        return gpus

    def timeline(self, host: str, span: Span) -> Timeline:
        client = Client(self.url)  # Its warnings are then about this range alone.
        tracks = find_tracks(client, host, span) if host else None
        if not tracks or not len(timeline := read_history(host, tracks)):
            raise GputuiError(self._why_empty(host, span))
        timeline.warnings += [f"Prometheus says: {warning}" for warning in client.warnings]
        last = timeline.span.end
        if span.end - last > max(FRESH_S, GAP_INTERVALS * timeline.interval):
            when = f"{format_clock(last, date=True)}, {format_duration(span.end - last)} before"
            timeline.add(Event(last, HOST_DOWN, f"its readings stopped at {when} the range's end"))
        return timeline

    def hosts(self, span: Span) -> list[str]:
        """Those that were reported in the last hour of the span."""
        return sorted(
            {
                dialect.host_of(one.labels)
                for dialect in DIALECTS
                for one in self._client.instant(roster(dialect, REMEMBERED_S), span.end)
            }
        )

    def _why_empty(self, host: str, span: Span) -> str:
        start, end = (format_clock(moment, date=True) for moment in span)
        nothing = f"{self.url} has no GPU metrics of {host[:80]!r} from {start} to {end}"
        others = self.hosts(span)
        if host in others or not others:
            return f"{nothing}; choose another range with --from and --to"
        return f"{nothing}; it has {some_of(get_close_matches(host, others) or others)}"
