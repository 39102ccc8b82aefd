"""What a GPU's events say of its health."""

from collections.abc import Iterator, Mapping, Sequence

from gputui.analysis.health.problems import Problem
from gputui.model import faults
from gputui.model.annotations import DEGRADED, ECC, GPU_ERRORS, RECOVERED, UNHEALTHY, XID, Event
from gputui.model.faults import Action, Severity
from gputui.model.health import DECLINES, ailments
from gputui.model.system import State
from gputui.model.timeline import Span

_SETTLED_S = 90.0
"""By then the recovery action has been read again."""
_DECLINES = {it.code: it for it in DECLINES.values()}
_SILENCES = {
    str(State.LOST): ("it was lost, and answers again", Severity.WARNING),
    str(State.STALLED): ("the driver stalled, and answers again", Severity.NOTICE),
}


def recovered_at(events: Sequence[Event], counters: Mapping[str, float], recent: Span) -> float:
    """When one GPU was last known to be well. gputui is seldom running during a reset.

    A need that has gone shows one. And a driver that can ask for a reset, and does not, has the
    last word on faults that are no longer recent.
    """
    ends = [it.time for it in events if it.kind == RECOVERED]
    if counters and not ailments(counters):
        needs = [it for it in events if it.kind == UNHEALTHY]
        if counters.get("recovery_action") == 0:
            needs += [it for it in events if (it.kind, it.code) == (XID, faults.RECOVERY_CHANGED)]
            ends.append(recent.start)
        ends += [it.time + _SETTLED_S for it in needs if it.time + _SETTLED_S < recent.end]
    return max(ends, default=-1.0)


def error_problems(events: Sequence[Event], recovered: float, stale: float) -> Iterator[Problem]:
    """One for each sort. Critical ones before `recovered`, and others before `stale`, are over."""
    alike: dict[tuple[str, int | None], list[Event]] = {}
    for event in events:
        if event.kind in (*GPU_ERRORS, *_SILENCES) and event.kind != UNHEALTHY:
            alike.setdefault((event.kind, event.code), []).append(event)
    for same in alike.values():
        problem = _problem(last := same[-1])
        if len(same) > 1 and last.kind in (XID, ECC):
            problem = problem._replace(text=f"{problem.text} ({len(same):,} times)")
        if problem.severity is Severity.CRITICAL and last.time < recovered:
            problem = _over(problem)._replace(text=f"{problem.text}; it has recovered since")
        elif problem.severity is not Severity.CRITICAL and last.time < stale:
            problem = _over(problem)
        yield problem


def _problem(event: Event) -> Problem:
    problem = Problem.of(event.kind, event.text, event.judgement, event.time)
    if event.kind == DEGRADED and (decline := _DECLINES.get(event.code or 0)):
        return problem._replace(kind=decline.kind, advice=decline.advice)
    if event.kind in _SILENCES:
        text, severity = _SILENCES[event.kind]
        return problem._replace(text=text, severity=severity, action=Action.NOTHING)
    return problem


def _over(problem: Problem) -> Problem:
    return problem._replace(severity=Severity.NOTICE, action=Action.NOTHING, advice="")
