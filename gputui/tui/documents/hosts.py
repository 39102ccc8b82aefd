"""What each host of a document was doing at one moment, as entries of the fleet list."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gputui.analysis.condition import worst_error
from gputui.analysis.diagnosis import Verdict
from gputui.analysis.diagnosis.rules import IDLE_BELOW
from gputui.analysis.findings.hardware import throttled_at
from gputui.analysis.occupancy import FAULT, FREE, HELD, UNKNOWN, WORKING, Occupancy, occupancy
from gputui.model.annotations import CORRECTED, ECC, Event
from gputui.model.faults import Severity
from gputui.model.sample_log import GAP_INTERVALS
from gputui.model.samples import STATE
from gputui.model.system import HOST, STATE_TEXT, Gpu, State
from gputui.model.timeline import Span, Timeline, state_in
from gputui.tui.documents.document import Document

SILENT = "silent"
"""Beside the states of an occupancy: it was to send readings, and sends none."""
_HARMLESS_SHOWN_S, _SERIOUS_SHOWN_S = 60.0, 3600.0
_EMPTY_BELOW_MIB = 256
_DEAD = str(State.LOST), str(State.STALLED)
"""As Prometheus labels those states."""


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
    use: Occupancy | None = None
    """None without a timeline to tell, as from Prometheus."""
    error: Event | None = None
    """The one that is its trouble."""
    xid: int | None = None
    """The same from Prometheus, which has only codes."""

    @property
    def place(self) -> tuple[str, str | None]:
        return self.host, self.gpu.key if self.gpu else None

    @property
    def load(self) -> float | None:
        return self.values.get("gpu_util_pct", self.values.get("sm_active_pct"))

    @property
    def kind(self) -> str:
        """An occupancy's state, or `SILENT`."""
        if self.trouble and not self.is_harmless:
            is_fault = self.use or self.values or self.xid or self.trouble in _DEAD
            return FAULT if is_fault else SILENT
        if self.use:
            return self.use.state
        used = self.values.get("mem_used_mib")
        if (self.load or 0) >= IDLE_BELOW:
            return WORKING
        if used is None:
            return UNKNOWN
        if used < _EMPTY_BELOW_MIB:
            return FREE
        # One scrape may fall in a job's pause. A verdict is of minutes.
        return HELD if self.verdict == Verdict.IDLE.value else WORKING


def latest_row(timeline: Timeline, moment: float) -> int | None:
    """The last sample up to that moment, unless it is too old to stand for it."""
    row = int(timeline.times.searchsorted(moment + 0.0005)) - 1
    if row >= 0 and moment - timeline.times[row] <= GAP_INTERVALS * max(1, timeline.weights[row]):
        return row
    return timeline.row_covering(moment)


class HostEntries:
    """Works out a host's entries again only when it has something new."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[object, list[Entry]]] = {}

    def at(self, document: Document, moment: float, dismissed: Mapping[str, float]) -> list[Entry]:
        """`dismissed` has, by host, the time of the last error that is not to be shown."""
        found = []
        for host, timeline in document.recording.hosts.items():
            row, problem = latest_row(timeline, moment), document.problem_of(host, moment)
            if row is None or problem:
                waiting = None if document.is_connecting(host) else problem or "no sample here"
                found += [Entry(host, gpu, {}, waiting) for gpu in timeline.system.gpus or [None]]
                continue
            now = max(moment, sampled := float(timeline.times[row]))
            errors = len(timeline.events_within(Span(sampled, now)))
            key = timeline, sampled, errors, (after := dismissed.get(host, -math.inf))
            if host not in self._known or self._known[host][0] != key:
                self._known[host] = key, list(_entries(host, timeline, row, now, after))
            found += self._known[host][1]
        return found


def _entries(host: str, timeline: Timeline, row: int, now: float, after: float) -> Iterator[Entry]:
    def is_shown(it: Event) -> bool:
        is_past = it.severity < Severity.WARNING and now - it.time > _HARMLESS_SHOWN_S
        return it.time > after and not is_past and (it.kind, it.code) != (ECC, CORRECTED)

    readings, system = timeline.readings(row), timeline.system
    recent = timeline.events_within(Span(now - _SERIOUS_SHOWN_S, now))
    for gpu in system.gpus:
        state, use = state_in(readings, gpu.key), occupancy(timeline, gpu, row, readings)
        error = worst_error(timeline, recent, gpu.key, now, is_shown) if recent else None
        if use.state == FAULT and not (error and error.is_serious):
            error = next((it for it in timeline.events if it.time == use.since), None)
        trouble = error.text if error else None
        if not error and state not in (State.OK, State.ASLEEP):
            trouble = STATE_TEXT[state]
        elif not error and use.state == FAULT:
            trouble = "the driver asks for a reset"
        is_harmless = use.state != FAULT and not (error and error.is_serious)
        values = dict(readings.get(gpu.key, {}))
        values.pop(STATE, None)
        values |= readings.get(HOST, {}) if values else {}
        reasons = throttled_at(timeline, gpu, row)
        yield Entry(host, gpu, values, trouble, None, reasons, is_harmless, use, error)
    if not system.gpus:
        problem = f"no GPU: {system.gpu_problem or 'none was recorded'}"
        use = Occupancy("fault" if system.driver_broken else "unknown")
        yield Entry(host, None, {}, problem, is_harmless=not system.driver_broken, use=use)
