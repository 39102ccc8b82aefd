"""What went wrong with a GPU or its host in a range. It leads every report."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gputui.analysis.ranges import open_ended
from gputui.analysis.statistics import overlap
from gputui.model.annotations import HOST_DOWN, SWITCHES, UNHEALTHY, Event, standing_outage
from gputui.model.faults import Action, Severity
from gputui.model.plausibility import IMPLAUSIBLE
from gputui.model.samples import STATE
from gputui.model.system import STATE_TEXT, Gpu, State
from gputui.model.timeline import Span, Timeline
from gputui.units import format_clock, format_elapsed, local_time

_DEAD = State.LOST, State.STALLED
_FIRST_CHECK_S = 5.0


def clock_text(timeline: Timeline, moment: float) -> str:
    """To match with logs. With the date where the time alone would not do, and empty if unknown."""
    if not timeline.system.dated:
        return ""
    days = {local_time(it).date() for it in (*timeline.span, moment) if it}
    return format_clock(moment, date=len(days) > 1)


def moment_text(timeline: Timeline, moment: float) -> str:
    elapsed, clock = format_elapsed(max(0, moment - timeline.origin)), clock_text(timeline, moment)
    return f"{elapsed} ({clock})" if clock else elapsed


class Fault(NamedTuple):
    """The first of some events that are alike, and that say that a GPU or a host is unwell."""

    event: Event
    gpu: Gpu | None
    elapsed: float
    times: int
    when: str
    is_earlier: bool
    """It happened before the GPU was watched, so it is not the run's."""
    host: str = ""
    """In a run of several."""

    @property
    def title(self) -> str:
        subject = f"{self.host} GPU {self.gpu.tag if self.gpu else ''}".strip()
        if self.is_earlier:
            return f"{subject} was already unhealthy"
        if self.event.kind == UNHEALTHY:
            what = f"{subject} was found unhealthy"
        elif self.event.kind == HOST_DOWN:
            what = f"{self.host or 'Host'} down"
        else:
            what = f"{subject} {self.event.kind if self.is_death else 'hardware fault'}"
        return f"{what} at {self.when}"

    @property
    def text(self) -> str:
        text = self.event.text.removeprefix(f"{self.event.kind}: ")
        return text + f" ({self.times:,} times)" * (self.times > 1 and not self.is_earlier)

    @property
    def remedy(self) -> str | None:
        action = self.event.judgement.action
        return None if action is Action.NOTHING else action.sentence

    @property
    def is_death(self) -> bool:
        return self.event.kind in map(str, _DEAD)


def events_of(timeline: Timeline, spans: Sequence[Span], gpus: Sequence[Gpu]) -> list[Event]:
    left_out = {gpu.key for gpu in timeline.system.gpus} - {gpu.key for gpu in gpus}
    return [
        event
        for span in spans
        for event in timeline.events_within(open_ended(timeline, span))
        if event.gpu not in left_out and event.kind not in SWITCHES
    ]


def find_faults(
    timeline: Timeline, spans: Sequence[Span], gpus: Sequence[Gpu], host: str = ""
) -> list[Fault]:
    """A GPU or host that died before the range, and is still dead, counts."""
    events = [it for it in events_of(timeline, spans, gpus) if it.severity >= Severity.WARNING]
    told = {(event.gpu, event.kind) for event in events}
    standing = list(_deaths(timeline, spans, gpus))
    if any(event.kind == HOST_DOWN for event in timeline.events):
        standing += {outage for span in spans if (outage := _outage_at(timeline, span.start))}
    events += [event for event in standing if (event.gpu, event.kind) not in told]
    alike: dict[tuple[str | None, str, int | None], list[Event]] = {}
    for event in sorted(events, key=lambda event: event.time):
        alike.setdefault((event.gpu, event.kind, event.code), []).append(event)
    by_key = {gpu.key: gpu for gpu in gpus}
    faults = []
    for first, *others in alike.values():
        elapsed, when = first.time - timeline.origin, moment_text(timeline, first.time)
        gpu, times = by_key.get(first.gpu or ""), 1 + len(others)
        is_earlier = first.kind == UNHEALTHY and not _was_watched(timeline, first.time)
        faults.append(Fault(first, gpu, elapsed, times, when, is_earlier, host))
    return worst_first(faults)


def _was_watched(timeline: Timeline, moment: float) -> bool:
    """Shortly before, and so not only since a start or an outage."""
    before = moment - _FIRST_CHECK_S - timeline.interval
    return before > timeline.span.start and timeline.row_covering(before) is not None


def worst_first(faults: Iterable[Fault]) -> list[Fault]:
    return sorted(faults, key=lambda it: (-it.event.severity, it.event.time))


def implausible_warnings(timeline: Timeline, gpus: Sequence[Gpu], until: float) -> list[str]:
    """Why readings were left out as impossible. Each is told once, so earlier ones count too."""
    subjects: dict[str | None, str] = {gpu.key: f"GPU {gpu.tag}: " for gpu in gpus}
    subjects[None] = ""
    reach = open_ended(timeline, Span(-np.inf, until))
    found = (it for it in timeline.events_within(reach) if it.kind == IMPLAUSIBLE)
    return list(dict.fromkeys(subjects[it.gpu] + it.text for it in found if it.gpu in subjects))


def early_end(timeline: Timeline, span: Span) -> str | None:
    """Why the range may have gone on past the last sample, for a time that nobody knows."""
    if span.end < timeline.span.end:
        return None
    if _outage_at(timeline, np.inf):
        return "the host went down and did not return"
    return "the recording was cut short" if timeline.cut_short else None


def _deaths(timeline: Timeline, spans: Sequence[Span], gpus: Sequence[Gpu]) -> Iterator[Event]:
    """From the samples' states, which an excerpt keeps even if it leaves out the event."""
    if not len(timeline):
        return
    rows, seconds = overlap(timeline, spans)
    cards = {gpu.index for gpu in gpus if gpu.instance is None}
    for gpu in (gpu for gpu in gpus if gpu.instance is None or gpu.index not in cards):
        states = timeline.values(gpu.key, STATE)
        for state in _DEAD:
            if len(dead := np.flatnonzero((states[rows] == state.value) & (seconds > 0))):
                alive = np.flatnonzero(states[: rows.start + dead[0]] != state.value)
                since = float(timeline.times[alive[-1] + 1 if len(alive) else 0])
                yield Event(since, str(state), STATE_TEXT[state], gpu.key)


def _outage_at(timeline: Timeline, moment: float) -> Event | None:
    return standing_outage(timeline.events_within(Span(-np.inf, moment)))
