"""What went wrong with a GPU or its host in a range. It leads every report."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gputui.analysis.ranges import open_ended
from gputui.analysis.statistics import overlap
from gputui.model.annotations import HOST_DOWN, HOST_UP, SWITCHES, UNHEALTHY, Event
from gputui.model.plausibility import IMPLAUSIBLE
from gputui.model.samples import STATE
from gputui.model.system import STATE_TEXT, Gpu, State
from gputui.model.timeline import Span, Timeline
from gputui.units import format_elapsed

_DEAD = State.LOST, State.STALLED


class Fault(NamedTuple):
    """The first of some serious events that are alike."""

    event: Event
    gpu: Gpu | None
    elapsed: float
    times: int

    @property
    def title(self) -> str:
        subject = f"GPU {self.gpu.tag}" if self.gpu else "GPU"
        if self.is_earlier:
            return f"{subject} was already unhealthy"
        if self.event.kind == HOST_DOWN:
            what = "Host down"
        else:
            what = f"{subject} {self.event.kind if self.is_death else 'hardware fault'}"
        return f"{what} at {format_elapsed(max(0, self.elapsed))}"

    @property
    def text(self) -> str:
        text = self.event.text.removeprefix(f"{self.event.kind}: ")
        return text + f" ({self.times:,} times)" * (self.times > 1 and not self.is_earlier)

    @property
    def is_earlier(self) -> bool:
        """It happened before the GPU was watched, so it is not the run's."""
        return self.event.kind == UNHEALTHY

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


def find_faults(timeline: Timeline, spans: Sequence[Span], gpus: Sequence[Gpu]) -> list[Fault]:
    """In order of time. A GPU or host that died before the range, and is still dead, counts."""
    events = [event for event in events_of(timeline, spans, gpus) if event.is_serious]
    told = {(event.gpu, event.kind) for event in events}
    standing = list(_deaths(timeline, spans, gpus))
    if any(event.kind == HOST_DOWN for event in timeline.events):
        standing += {outage for span in spans if (outage := _outage_at(timeline, span.start))}
    events += [event for event in standing if (event.gpu, event.kind) not in told]
    alike: dict[tuple[str | None, str, int | None], list[Event]] = {}
    for event in sorted(events, key=lambda event: event.time):
        alike.setdefault((event.gpu, event.kind, event.code), []).append(event)
    by_key = {gpu.key: gpu for gpu in gpus}
    return [
        Fault(same[0], by_key.get(key or ""), same[0].time - timeline.origin, len(same))
        for (key, _, _), same in alike.items()
    ]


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
    earlier = reversed(timeline.events_within(Span(-np.inf, moment)))
    last = next((event for event in earlier if event.kind in (HOST_DOWN, HOST_UP)), None)
    return last if last and last.kind == HOST_DOWN else None
