"""Whether each GPU of a host is fit for work, and if not, whose fault that is and what to do."""

from collections.abc import Sequence

from gputui.analysis.health.problems import GpuHealth, HostHealth, Problem, Status, worst
from gputui.model.annotations import GPU_ERRORS, Event
from gputui.model.system import STATE_TEXT, State
from gputui.model.timeline import Span, Timeline, state_in

__all__ = ["GpuHealth", "HostHealth", "Problem", "Status", "check_health", "worst"]

RECENT_S = 86400.0


def check_health(
    timeline: Timeline, span: Span | None = None, earlier: Sequence[Event] = ()
) -> HostHealth:
    """As at the end of the span, with the faults within it. By default, the last day.

    `earlier` are events from before the timeline, as from the history.
    """
    end = timeline.span.end
    span = span or Span(end - RECENT_S, float("inf"))
    row = timeline.rows(Span(0, span.end)).stop - 1
    readings = timeline.readings(row) if row >= 0 else {}
    events = [*earlier, *timeline.events_within(span)]
    found = []
    for gpu in (it for it in timeline.system.gpus if it.instance is None):
        own = {(it.kind, it.code): it for it in events if it.gpu == gpu.key}
        faults = [it for it in own.values() if it.kind in GPU_ERRORS]
        if (state := state_in(readings, gpu.key)) in (State.LOST, State.STALLED):
            faults.append(Event(end, str(state), STATE_TEXT[state]))
        problems = [Problem.of(it.kind, it.text, it.judgement, it.time) for it in faults]
        problems.sort(key=lambda it: -it.severity)
        unread = [f"everything: {STATE_TEXT[state]}"] * (state in (State.DENIED, State.ASLEEP))
        status = worst([Status.UNKNOWN if unread else Status.OK, *(it.status for it in problems)])
        found.append(GpuHealth(gpu, status, problems, unread))
    return HostHealth(found)
