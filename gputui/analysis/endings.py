"""How jobs ended, and what went before."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from gputui.analysis.jobs import JobState
from gputui.model.annotations import Event
from gputui.model.exits import GPU_MEMORY, RAM, Exit
from gputui.model.timeline import Span, Timeline
from gputui.units import format_share

Outcome = Literal["finished", "failed", "out-of-memory", "out-of-ram", "killed", "stopped", "ended"]
"""`stopped` is by ctrl+c, SIGTERM or SIGHUP. Of one that merely `ended`, no status was seen."""

FULL_FROM = 0.95
BEFORE_S = 30.0
"""What came longer than this before the end is not said to have led up to it."""
_LISTED_FOR_S = 10.0
"""The driver lists a process for a while after its end."""
_ASKED_TO_STOP = "SIGINT", "SIGTERM", "SIGHUP"


class Sign(NamedTuple):
    """Something that went before an end. It need not be the cause."""

    kind: Literal["memory-full", "gpu-fault", "hang"]
    time: float
    text: str


class Ending(NamedTuple):
    time: float
    exit: Exit | None
    """None where the job was only found gone."""
    job: JobState | None
    """None for a command that was never seen on a GPU."""
    signs: Sequence[Sign] = ()

    @property
    def outcome(self) -> Outcome:
        return outcome_of(self.exit)

    @property
    def has_failed(self) -> bool:
        """Known to have, and not because it was asked to stop."""
        return self.outcome not in ("finished", "stopped", "ended")

    @property
    def name(self) -> str:
        name = (self.job and self.job.job.name) or (self.exit and self.exit.name)
        return name or (f"job {self.job.job.id}" if self.job else "the command")

    @property
    def text(self) -> str:
        """Such as `failed with status 1: out of GPU memory`."""
        if not self.exit:
            return "ended"
        reasons = {"out-of-memory": "out of GPU memory", "out-of-ram": "out of RAM"}
        raised = self.exit.exception and self.exit.exception.type
        return ": ".join(filter(None, (self.exit.how, reasons.get(self.outcome, raised))))


def outcome_of(exit_: Exit | None) -> Outcome:
    if exit_ is None:
        return "ended"
    if exit_.status == 0:
        return "finished"
    out_of = exit_.exception and exit_.exception.out_of
    if out_of == GPU_MEMORY:
        return "out-of-memory"
    if out_of == RAM or (exit_.oom_killer and exit_.is_known):
        return "out-of-ram"
    if exit_.signal is not None:
        return "stopped" if exit_.signal_name in _ASKED_TO_STOP else "killed"
    return "failed" if exit_.is_known else "ended"


def ending_of(timeline: Timeline, job: JobState, *, signs: bool = True) -> Ending | None:
    """Of a job from `jobs_within`. None if it still ran. Without `signs`, no sample is read."""
    since = job.first_seen or job.job.started or -math.inf
    exits = [it for it in timeline.events_within(Span(since, math.inf)) if _ends(timeline, it, job)]
    if exits:
        ending = Ending(exits[-1].time, exits[-1].exit, job)
    elif job.ended is not None:
        ending = Ending(job.ended, None, job)
    else:
        return None
    return _with_signs(timeline, ending) if signs else ending


def endings_within(timeline: Timeline, span: Span, jobs: Sequence[JobState]) -> list[Ending]:
    """Of those jobs, and of wrapped commands that none of them stands for. Earliest first."""
    found = [it for job in jobs if (it := ending_of(timeline, job)) and it.time <= span.end]
    told = {id(it.exit) for it in found}
    for event in timeline.events_within(span):
        if event.exit and event.exit.own and id(event.exit) not in told:
            found.append(_with_signs(timeline, Ending(event.time, event.exit, None)))
    return sorted(found, key=lambda it: it.time)


def _ends(timeline: Timeline, event: Event, job: JobState) -> bool:
    """A step of a Slurm job that goes on does not, nor does a later process with the same PID."""
    if not (exit_ := event.exit):
        return False
    last_seen = timeline.span.end if job.ended is None else job.ended
    if (exit_.started or 0) > last_seen:
        return False
    if exit_.pid == job.job.pid:
        return abs((exit_.started or 0) - (job.job.started or 0)) <= 2 or not job.job.started
    is_part = (exit_.own and job.job.own) or any(it.process.pid == exit_.pid for it in job.members)
    return is_part and abs(last_seen - event.time) <= _LISTED_FOR_S + 2 * timeline.interval


def _with_signs(timeline: Timeline, ending: Ending) -> Ending:
    if ending.outcome == "finished":
        return ending
    return ending._replace(signs=sorted(_signs(timeline, ending), key=lambda it: it.time))


def _signs(timeline: Timeline, ending: Ending) -> Iterator[Sign]:
    before = Span(ending.time - max(BEFORE_S, 2 * timeline.interval), ending.time)
    rows = timeline.rows(before)
    for gpu in timeline.system.gpus:
        if not ending.job or gpu.key not in ending.job.gpus:
            continue
        used, size = (
            timeline.values(gpu.key, it)[rows] for it in ("mem_used_mib", "mem_total_mib")
        )
        if len(full := np.flatnonzero(used >= FULL_FROM * size)):
            share = format_share(float(used[full[-1]]), float(size[full[-1]]), "MiB")
            moment = float(timeline.times[rows][full[-1]])
            yield Sign("memory-full", moment, f"GPU {gpu.tag}'s memory was full: {share}")
        for event in timeline.events_within(before):
            if event.is_fault and event.gpu == gpu.key:
                yield Sign("gpu-fault", event.time, f"GPU {gpu.tag}: {event.text}")
