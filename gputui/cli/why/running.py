"""`gputui why` of a job that runs already."""

import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import NoReturn

import psutil

from gputui.analysis.causes import explain
from gputui.analysis.causes.subject import inspected_jobs, inspected_pids
from gputui.analysis.jobs import JobFilter, JobState, jobs_at, short_command
from gputui.cli.output import say
from gputui.cli.why.answers import print_answer
from gputui.control.protocol import Options, Plan
from gputui.errors import GputuiError
from gputui.gpd.reader import FileRecording
from gputui.live.feed import Feed
from gputui.live.recording import LiveRecording, sample_once
from gputui.model.timeline import Span, Timeline
from gputui.native.processes import own_user_name
from gputui.text import aligned, shortened
from gputui.units import format_duration

_SETTLE_S = 2.0
"""In which the sampler finds out whether a process, or one under it, uses a GPU."""
_STARTING_S = 30.0
"""A process that is younger than this may be about to use one."""
_LONGEST_COMMAND = 60
_HIGHEST_PID = 2**31 - 1


def explain_running(
    settings: Options, plan: Plan, pid: int | None, duration: float, *, as_json: bool
) -> None:
    if pid is not None and not (0 < pid <= _HIGHEST_PID and psutil.pid_exists(pid)):
        raise GputuiError(f"there is no process {pid}, and no file of that name")
    with closing(Feed(settings)) as feed:
        live = sample_once(feed)
        if problem := live.timeline.system.gpu_problem:
            raise GputuiError(f"no GPU found: {problem}")
        pid = pid or _own_job(live.timeline)
        feed.sampler.take_stacks(pid)
        job = _job_of(live, pid)
        start = live.timeline.span.end
        if plan.path:
            feed.sampler.record(plan)
        if sys.stderr and sys.stderr.isatty():
            name = f"{job.job.name} ({pid})" if job and job.job.name else f"process {pid}"
            say(f"Watching {name} for {format_duration(duration)}; ctrl+c answers sooner")
        with suppress(KeyboardInterrupt):
            _watch(live, start + duration, job)
    _take_in(live)
    timeline = live.timeline
    span = Span(start, timeline.span.end)
    # So that `gputui why FILE` says the same later. The file begins a sample after the watch.
    if plan.path and len(kept := FileRecording([Path(plan.path)]).timeline):
        timeline, span = kept, kept.span
    job = next(iter(inspected_jobs(timeline, span, pid)), job)
    print_answer(explain(timeline, [span], job), as_json=as_json)


def _watch(live: LiveRecording, end: float, job: JobState | None) -> None:
    """Or until the job ends."""
    timeline = live.timeline
    only = JobFilter(pids=job.pids if job else frozenset())
    while (now := timeline.span.end) < end and (job is None or jobs_at(timeline, now, only)):
        live.feed.wait(1.0)
        _take_in(live)
        live.require_readings()


def _take_in(live: LiveRecording) -> None:
    received = live.receive()
    for warning in received.warnings:
        say(f"gputui: {warning}")
    if received.finished and received.finished.error:
        raise GputuiError(received.finished.error)


def _own_job(timeline: Timeline) -> int:
    """A PID of it."""
    jobs = _computing(timeline)
    own = list(filter(JobFilter(users=frozenset([own_user_name()])).admits, jobs))
    if len(own) != 1:
        _offer(timeline, own or jobs, f"you have {len(own) or 'no'} jobs on a GPU")
    return own[0].main_process.pid


def _job_of(live: LiveRecording, pid: int) -> JobState | None:
    """None where it has a GPU open, but the driver knows it by a PID outside this container."""
    timeline, patience = live.timeline, _SETTLE_S
    with suppress(psutil.Error):
        patience = max(patience, psutil.Process(pid).create_time() + _STARTING_S - time.time())

    def named() -> list[JobState]:
        return jobs_at(timeline, timeline.span.end, JobFilter(pids=frozenset([pid]))) or []

    def is_found() -> bool:
        return bool(named() or inspected_pids(timeline, timeline.span))

    live.receive_until(is_found, _SETTLE_S)
    if not is_found() and patience > _SETTLE_S and psutil.pid_exists(pid):
        say(f"gputui: waiting for process {pid} to use a GPU")
        live.receive_until(lambda: is_found() or not psutil.pid_exists(pid), patience - _SETTLE_S)
    live.require_readings()
    if not is_found():
        _offer(timeline, _computing(timeline), f"process {pid} uses no GPU")
    jobs = named() or inspected_jobs(timeline, timeline.span)
    if len(jobs) > 1:
        _offer(timeline, jobs, f"process {pid} has started {len(jobs)} jobs")
    return jobs[0] if jobs else None


def _computing(timeline: Timeline) -> list[JobState]:
    return [it for it in jobs_at(timeline, timeline.span.end) or () if not it.only_draws]


def _offer(timeline: Timeline, jobs: Sequence[JobState], problem: str) -> NoReturn:
    if not jobs:
        raise GputuiError(f"{problem}; to start one, write: gputui why -- python train.py")
    tags = timeline.system.tags
    rows = [
        (
            f"  {it.main_process.pid}",
            it.job.user or "-",
            ",".join(tags.get(key, "?") for key in it.gpus),
            shortened(short_command(it.job.command), _LONGEST_COMMAND) or "-",
        )
        for it in jobs
    ]
    say(f"gputui: {problem}; name one of these, as in: gputui why {jobs[0].main_process.pid}")
    for line in aligned([("  PID", "User", "GPU", "Command"), *rows]):
        say(line)
    if any(member.process.warning for it in jobs for member in it.members):
        say("In a container, give the PID that `ps` shows there.")
    sys.exit(1)
