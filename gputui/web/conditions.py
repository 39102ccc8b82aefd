"""How each GPU is doing, in the words that its row and its card on the dashboard share."""

from collections.abc import Sequence
from typing import NamedTuple

from gputui.analysis.causes.hangs import find_hang
from gputui.analysis.condition import work_of
from gputui.analysis.diagnosis import Diagnosis
from gputui.analysis.health import HostHealth, Problem
from gputui.analysis.jobs import JobState, jobs_at
from gputui.analysis.occupancy import FAULT, FREE, HELD, Occupancy, occupancy
from gputui.model.faults import Severity
from gputui.model.samples import STATE
from gputui.model.system import STATE_TEXT, Gpu, State
from gputui.model.timeline import Timeline
from gputui.reports.health import remedy
from gputui.reports.status import Status
from gputui.units import format_clock

HUNG = "hung"


class Condition(NamedTuple):
    gpu: Gpu
    kind: str
    """An occupancy's state, or `HUNG`."""
    title: str
    tone: str = "muted"
    detail: str = ""
    diagnosis: Diagnosis | None = None
    jobs: Sequence[JobState] = ()
    jobs_are_past: bool = False
    """It does not answer, so they are those that it had when it last did."""


def condition(latest: Status, gpu: Gpu, health: HostHealth) -> Condition:
    timeline, state = latest.timeline, latest.state(gpu)
    use = occupancy(timeline, gpu, len(timeline) - 1, latest.row.readings)
    problems = (it for one in health.gpus if one.gpu.index == gpu.index for it in one.problems)
    fault = next((it for it in problems if it.severity is Severity.CRITICAL), None)
    if fault or use.state == FAULT:
        detail = problem_text(fault) if fault else STATE_TEXT[state] * (state is not State.OK)
        found = Condition(gpu, FAULT, FAULT if state is State.OK else str(state), "danger", detail)
    elif use.state == FREE:
        found = Condition(gpu, FREE, FREE, "good", "no job uses it")
    elif state is not State.OK:
        found = Condition(gpu, use.state, str(state), detail=STATE_TEXT[state])
    else:
        found = _in_use(latest, gpu, use)
    if state is not State.OK and not use.jobs:
        return found._replace(jobs=_last_jobs(timeline, gpu), jobs_are_past=True)
    return found._replace(jobs=use.jobs)


def _last_jobs(timeline: Timeline, gpu: Gpu) -> list[JobState]:
    answered = timeline.times[timeline.values(gpu.key, STATE) == State.OK.value]
    jobs = jobs_at(timeline, float(answered[-1])) if len(answered) else None
    return [it for it in jobs or () if gpu.key in it.gpus]


def problem_text(problem: Problem, *, briefly: bool = True) -> str:
    """With when it happened, and what to do."""
    when = f", at {format_clock(problem.time)}" if problem.time else ""
    return f"{problem.text}{when}. " + (
        f"{problem.action.sentence}." if briefly else remedy(problem)
    )


def _in_use(latest: Status, gpu: Gpu, use: Occupancy) -> Condition:
    now = latest.row.time
    hangs = (find_hang(latest.timeline, job, now) for job in use.jobs)
    if hang := next(filter(None, hangs), None):
        return Condition(gpu, HUNG, HUNG, "danger", hang.text)
    if use.state == HELD:
        return Condition(
            gpu, HELD, use.text(now), "warning", "a job has taken it, and does no work"
        )
    title, detail, found = work_of(use, latest.diagnosis(gpu), latest.values(gpu.key))
    tone = found.verdict.value if found else "muted"
    detail = detail or "no load is measured"
    return Condition(gpu, use.state, title or use.state, tone, detail, found)
