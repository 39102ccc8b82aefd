"""Builds queries, and fetches a range of one host's series within the server's limits."""

import math
from collections.abc import Iterable, Sequence
from functools import partial

from gputui.model.timeline import Span
from gputui.prometheus.client import Client, TooMuch, Track, in_parallel
from gputui.prometheus.dialects import DIALECTS, Dialect
from gputui.text import storable

MOST_SCRAPES = 6000
"""A day at 15 s. Prometheus refuses a range query of over 11,000 steps."""
_MOST_HALVINGS = 8
_SLICES = 500
_MOST_CLOSE_LOOKS = 100


def quoted(text: str) -> str:
    """A string literal that holds nothing but letters, digits and escapes."""
    chars = (c if c.isascii() and c.isalnum() else f"\\U{ord(c):08x}" for c in storable(text))
    return f'"{"".join(chars)}"'


def window(seconds: float) -> str:
    return f"[{max(1, round(seconds * 1000))}ms]"


def by(aggregate: str, labels: Iterable[str], expression: str) -> str:
    return f"{aggregate} by ({','.join(labels)}) ({expression})"


def host_matchers(dialect: Dialect, host: str) -> list[str]:
    """One for each label that could name it, which counts only where the earlier ones are unset."""
    labels = dialect.host_labels
    return [
        "{" + "".join(f'{unset}="",' for unset in labels[:place]) + f"{label}={quoted(host)}}}"
        for place, label in enumerate(labels)
    ]


def latest(dialect: Dialect, name: str) -> str:
    """Without the series that were not in a GPU's last scrape, which may linger for 5 minutes."""
    newest = by("max", dialect.identity, f"timestamp({name})")
    return f"{name} and timestamp({name}) == on ({','.join(dialect.identity)}) group_left {newest}"


def roster(dialect: Dialect, seconds: float) -> str:
    """A series for each GPU that was seen in that time, with the labels that describe it."""
    described = *dialect.name_labels, dialect.bus_label, dialect.driver_label, "job"
    described += tuple(filter(None, [dialect.newer_driver_label]))
    seen = (f"last_over_time({name}{window(seconds)})" for name in dialect.rosters)
    return by("count", (*dialect.identity, *described), " or ".join(seen))


class Tracks:
    """Every scrape if they are few enough, else equal steps. Neither repeats a value over a gap."""

    def __init__(
        self, client: Client, dialect: Dialect, matchers: Sequence[str], span: Span, scrapes: float
    ) -> None:
        self._client, self.dialect, self.matchers, self._span = client, dialect, matchers, span
        self.scrapes = scrapes
        # Two scrapes or more fall in each step, so that a late one cannot leave it empty.
        crowded = scrapes > MOST_SCRAPES
        self.step = math.ceil(2 * span.duration / MOST_SCRAPES) if crowded else None

    def of(self, name: str, over_time: str) -> list[Track]:
        """`over_time` says how a step sums its scrapes up: `avg`, `max`, `last` and so on."""
        fetch = partial(self._fetch, function=f"{over_time}_over_time", span=self._span)
        return [t for matcher in self.matchers for t in fetch(name + matcher, step=self.step)]

    def changes(self, name: str) -> list[Track]:
        """Each step's last value, and every scrape of a step in which one took another's place."""
        tracks = self.of(name, "last")
        if not (tracks and (step := self.step)):
            return tracks
        for selector in (name + matcher for matcher in self.matchers):
            counts = self._fetch(selector, "changes", self._span, step)
            ends = {t for it in counts for t, n in zip(it.times, it.values, strict=True) if n}
            for end in sorted(ends)[-_MOST_CLOSE_LOOKS:]:
                tracks += self._fetch(selector, "", Span(end - step, end), None)
        return tracks

    def _fetch(
        self, selector: str, function: str, span: Span, step: int | None, halved: int = 0
    ) -> list[Track]:
        try:
            if step is None:
                return self._client.samples(selector + window(span.duration), span.end)
            query = f"{function}({selector}{window(step)})"
            first = span.end - (math.ceil(round(span.duration / step, 6)) - 1) * step
            return self._client.steps(query, first, span.end, step)
        except TooMuch:
            unit = step or 1
            if halved == _MOST_HALVINGS or not (half := span.duration / 2 // unit * unit):
                raise
        halves = Span(span.start, span.end - half), Span(span.end - half, span.end)
        return [t for it in halves for t in self._fetch(selector, function, it, step, halved + 1)]


def find_tracks(client: Client, host: str, span: Span) -> Tracks | None:
    """From the exporter that covers the range. None if none has a sample in it."""
    found = []
    for dialect in DIALECTS:
        matchers = host_matchers(dialect, host)
        counts = in_parallel(partial(_count_scrapes, client, dialect, span), matchers)
        if used := [matcher for matcher, count in zip(matchers, counts, strict=True) if count]:
            found.append(Tracks(client, dialect, used, span, sum(counts)))
    return max(found, key=lambda tracks: tracks.scrapes, default=None)


def _count_scrapes(client: Client, dialect: Dialect, span: Span, matcher: str) -> float:
    """Pods bring series that come, go and run side by side, so each slice's longest counts."""
    slices = max(1, min(_SLICES, int(span.duration // 60)))
    step = max(0.001, round(span.duration / slices, 3))
    counted = (f"count_over_time({name}{matcher}{window(step)})" for name in dialect.rosters)
    query, first = f"max({' or '.join(counted)})", span.end - (slices - 1) * step
    try:
        return sum(sum(track.values) for track in client.steps(query, first, span.end, step))
    except TooMuch:
        if span.duration < 60:
            raise
    middle = span.start + span.duration / 2
    halves = Span(span.start, middle), Span(middle, span.end)
    return sum(_count_scrapes(client, dialect, half, matcher) for half in halves)
