"""A job whose processes use the GPU one after another, as a script's or a sweep's do."""

from collections import Counter
from dataclasses import replace

from gputui.analysis.causes.subject import Subject
from gputui.analysis.jobs import JobState, jobs_at, jobs_within
from gputui.model.timeline import Span, Timeline

_CLOSE_ENOUGH_S = 0.1


def as_it_was(timeline: Timeline, job: JobState, moment: float) -> JobState:
    """With the processes of that moment, where it had any."""
    then = next((it for it in jobs_at(timeline, moment) or () if it.job.id == job.job.id), job)
    return replace(job, members=then.members)


def longest_stage(subject: Subject, job: JobState) -> JobState | None:
    """The job while its longest-lived process was on a GPU. None if one was there throughout."""
    timeline = subject.timeline
    lists = [{it.process.pid for it in usages} for usages in subject.usages]
    if all(pids == lists[0] for pids in lists):
        return None
    own = {moment: _on_gpus(timeline, job, moment) for moment in subject.moments}
    seen = Counter(pid for pids in own.values() for pid in pids)
    if not seen or max(seen.values()) == sum(map(bool, own.values())):
        return None
    pid = max(seen, key=seen.__getitem__)
    moments = [moment for moment, pids in own.items() if pid in pids]
    start = _edge(timeline, pid, moments[0], job.first_seen or subject.span.start)
    end = _edge(timeline, pid, moments[-1], job.ended or subject.span.end)
    states = (it for it in jobs_within(timeline, Span(start, end)) if it.job.id == job.job.id)
    stage = as_it_was(timeline, next(states, job), moments[len(moments) // 2])
    return replace(stage, job=replace(job.job, started=start), first_seen=start, ended=end)


def _on_gpus(timeline: Timeline, job: JobState, moment: float) -> set[int]:
    listed = {it.process.pid for it in timeline.processes.at(moment) or ()}
    return listed & as_it_was(timeline, job, moment).pids


def _edge(timeline: Timeline, pid: int, inside: float, outside: float) -> float:
    """The moment nearest to `outside` at which the process is on a GPU."""
    while abs(outside - inside) > _CLOSE_ENOUGH_S:
        middle = (inside + outside) / 2
        is_listed = any(it.process.pid == pid for it in timeline.processes.at(middle) or ())
        inside, outside = (middle, outside) if is_listed else (inside, middle)
    return inside
