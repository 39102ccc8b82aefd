"""Whether each GPU of a host is fit for work, and if not, whose fault that is and what to do."""

import math
from collections.abc import Iterator, Sequence

from gputui.analysis.health.checks import CHECKS, Subject, Unchecked
from gputui.analysis.health.errors import error_problems, recovered_at
from gputui.analysis.health.problems import (
    EVERYTHING,
    GpuHealth,
    HostHealth,
    Omission,
    Problem,
    Status,
    worst,
)
from gputui.model import faults
from gputui.model.annotations import COUNTS_FOR_S, XID, Event, standing_outage, still_unhealthy
from gputui.model.catalogue import XIDS
from gputui.model.faults import Blame
from gputui.model.health import READ
from gputui.model.system import DRIVER_DENIED, DRIVER_SILENT, STATE_TEXT, Gpu, State
from gputui.model.timeline import Span, Timeline, state_in

__all__ = [
    "EVERYTHING",
    "GpuHealth",
    "HostHealth",
    "Omission",
    "Problem",
    "Status",
    "check_health",
    "standing_faults",
    "worst",
]

NO_READINGS = "it has given no readings yet"
_WARNS_FOR_S = 3600.0
_FELL_OFF = 79


def check_health(
    timeline: Timeline, span: Span | None = None, earlier: Sequence[Event] = ()
) -> HostHealth:
    """As at the end of the span, with the faults within it.

    Without one, a critical fault counts for a day, and a warning for an hour. `earlier` are events
    that the timeline lacks, as from the history.
    """
    system, now = timeline.system, timeline.span.end
    recent = span or Span(now - _WARNS_FOR_S, math.inf)
    reach = span or Span(now - COUNTS_FOR_S, math.inf)
    events = [it for it in earlier if reach.start <= it.time <= reach.end]
    events = sorted([*events, *timeline.events_within(reach)], key=lambda it: it.time)
    problems = sorted(_host_problems(timeline, events, recent), key=_rank)
    if (row := timeline.rows(Span(-math.inf, reach.end)).stop - 1) < 0:
        return HostHealth([], problems, [Omission(EVERYTHING, system.gpu_problem or "no samples")])
    cards = system.cards
    counters = {gpu.key: timeline.health.at(gpu.key, reach.end) for gpu in cards}
    readings = timeline.readings(row)
    gpus = [
        _check(Subject(timeline, gpu, row, readings, counters, recent), events) for gpu in cards
    ]
    unseen = not (cards or problems)
    why = system.gpu_problem or "no GPU was recorded"
    return HostHealth(gpus, problems, [Omission(EVERYTHING, why)] * unseen)


def standing_faults(timeline: Timeline, earlier: Sequence[Event]) -> Iterator[Event]:
    """Those of the earlier events that still leave a GPU unfit for work."""
    now = timeline.span.end
    recent = Span(now - _WARNS_FOR_S, now)
    for gpu in timeline.system.gpus:
        own = [it for it in earlier if it.gpu == gpu.key]
        since = max(now - COUNTS_FOR_S, recovered_at(own, timeline.health.at(gpu.key), recent))
        yield from (it for it in own if it.kind == XID and it.is_serious and it.time >= since)


def _rank(problem: Problem) -> tuple[float, ...]:
    return -problem.severity, -list(faults.Action).index(problem.action), -(problem.time or 0)


def _host_problems(timeline: Timeline, events: Sequence[Event], recent: Span) -> Iterator[Problem]:
    system = timeline.system
    if system.driver_broken and system.gpu_problem not in (DRIVER_DENIED, DRIVER_SILENT):
        broken = faults.NEEDS_RESTART._replace(blame=Blame.DRIVER)
        yield Problem.of("driver", system.gpu_problem or "the driver does not start", broken)
    if len(timeline) and (last := standing_outage(events)):
        yield Problem.of(last.kind, f"the host is down: {last.text}", last.judgement, last.time)
    # Other GPUs that are not listed may only be hidden from this user.
    keys = {gpu.key for gpu in system.gpus}
    strays = [
        it
        for it in events
        if it.kind == XID and (it.gpu is None or (it.code == _FELL_OFF and it.gpu not in keys))
    ]
    yield from error_problems(strays, -1.0, recent.start)


def _check(subject: Subject, all_events: Sequence[Event]) -> GpuHealth:
    timeline, gpu, own = subject.timeline, subject.gpu, subject.own
    now, state = float(timeline.times[subject.row]), state_in(subject.readings, gpu.key)
    keys = timeline.system.keys_of(gpu)
    events = [it for it in all_events if it.gpu in keys]
    past = [it for it in events if it.kind != str(state)]
    problems = list(
        error_problems(
            past, recovered_at(events, own, subject.recent._replace(end=now)), subject.recent.start
        )
    )
    told = {it.kind for it in problems if it.status is not Status.OK}
    passed, unchecked = [], []
    if state is State.OK and len(subject.values) > 1:
        for name, (check, kinds) in CHECKS.items():
            try:
                found = list(check(subject))
            except Unchecked as why:
                unchecked.append(Omission(name, str(why)))
            else:
                problems += found
                passed += [name] * (not found and told.isdisjoint(kinds))
        unchecked += [Omission("XIDs", gpu.missing[XIDS])] if XIDS in gpu.missing else []
    elif state in (State.LOST, State.STALLED):
        problems.append(_silence(gpu, state, events))
        unchecked.append(Omission("everything else", "it does not answer"))
    else:
        why_not = NO_READINGS if state is State.OK else STATE_TEXT[state]
        unchecked.append(Omission(EVERYTHING, why_not))
    if not own:  # The event is all that a recording without counters has.
        lasting = (it for it in still_unhealthy(timeline.events) if it.gpu == gpu.key)
        problems += (Problem.of(it.kind, it.text, it.judgement) for it in lasting)
    is_known = READ in own and state is State.OK and len(subject.values) > 1
    status = worst([Status.OK if is_known else Status.UNKNOWN, *(it.status for it in problems)])
    counters = {id_: value for id_, value in own.items() if id_ != READ}
    return GpuHealth(gpu, status, sorted(problems, key=_rank), unchecked, passed, counters)


def _silence(gpu: Gpu, state: State, events: Sequence[Event]) -> Problem:
    since = next((it.time for it in reversed(events) if it.kind == str(state)), None)
    judged = Event(0, str(state), "", gpu.key).judgement
    advice = "Check again first, since a stall may pass" * (state is State.STALLED)
    return Problem.of(str(state), STATE_TEXT[state], judged, since, advice)
