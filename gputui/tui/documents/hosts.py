"""What each host of a document was doing at one moment, as entries of the fleet list."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gputui.analysis.findings.hardware import throttled_at
from gputui.model.annotations import CORRECTED, ECC, XID, Event
from gputui.model.system import HOST, STATE_TEXT, Gpu, State
from gputui.model.timeline import GAP_INTERVALS, Span, Timeline, state_in
from gputui.tui.documents.document import Document

_HARMLESS_SHOWN_S, _SERIOUS_SHOWN_S = 60.0, 3600.0
_IDLE_BELOW_PCT = 5


class Entry(NamedTuple):
    host: str
    gpu: Gpu | None
    """None stands for a host whose GPUs are not known."""
    values: Mapping[str, float]
    trouble: str | None = None
    verdict: str | None = None
    throttled_by: Sequence[str] = ()
    is_harmless: bool = False
    """The trouble is a program's own, and not the GPU's."""

    @property
    def is_failing(self) -> bool:
        return bool(self.trouble) and not str(self.trouble).startswith(str(State.ASLEEP))

    @property
    def place(self) -> tuple[str, str | None]:
        return self.host, self.gpu.key if self.gpu else None

    @property
    def load(self) -> float | None:
        return self.values.get("gpu_util_pct", self.values.get("sm_active_pct"))

    @property
    def is_idle(self) -> bool:
        return self.load is not None and self.load < _IDLE_BELOW_PCT


def severity(event: Event) -> int:
    return event.is_fault + event.is_serious


def recent_error(timeline: Timeline, gpu: str, moment: float) -> Event | None:
    """The GPU's worst XID or ECC error that is still worth showing; of equals, the latest."""
    errors = [
        it
        for it in timeline.events_within(Span(moment - _SERIOUS_SHOWN_S, moment))
        if it.kind in (XID, ECC) and it.gpu in (gpu, None)
        if it.is_serious or moment - it.time <= _HARMLESS_SHOWN_S
    ]
    return max(reversed(errors), key=lambda it: (it.is_serious, it.kind == XID), default=None)


def latest_row(timeline: Timeline, moment: float) -> int | None:
    """The last sample up to that moment, unless it is too old to stand for it."""
    row = int(timeline.times.searchsorted(moment + 0.0005)) - 1
    if row >= 0 and moment - timeline.times[row] <= GAP_INTERVALS * max(1, timeline.weights[row]):
        return row
    return timeline.row_covering(moment)


def entries_at(document: Document, moment: float) -> Iterator[Entry]:
    for host, timeline in document.recording.hosts.items():
        row, problem = latest_row(timeline, moment), document.problem_of(host, moment)
        if row is None or problem:
            waiting = None if document.is_connecting(host) else problem or "no sample here"
            yield from (Entry(host, gpu, {}, waiting) for gpu in timeline.system.gpus or [None])
            continue
        readings = timeline.readings(row)
        for gpu in timeline.system.gpus:
            state = state_in(readings, gpu.key)
            values = {**readings.get(HOST, {}), **readings.get(gpu.key, {})}
            error = recent_error(timeline, gpu.key, max(moment, float(timeline.times[row])))
            is_error = error and (error.kind, error.code) != (ECC, CORRECTED)
            trouble, is_harmless = None if state is State.OK else STATE_TEXT[state], False
            if error and is_error and state in (State.OK, State.ASLEEP):
                trouble, is_harmless = error.text, not error.is_serious
            reasons = throttled_at(timeline, gpu, row)
            yield Entry(host, gpu, values, trouble, None, reasons, is_harmless)
        if not timeline.system.gpus:
            problem = f"no GPU: {timeline.system.gpu_problem or 'none was recorded'}"
            yield Entry(host, None, readings.get(HOST, {}), problem)
