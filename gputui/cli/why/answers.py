"""Which job is meant, and the answer as text or JSON."""

from collections.abc import Sequence
from pathlib import Path

from gputui.analysis.causes import Explanation, explain
from gputui.analysis.causes.subject import inspected_jobs, inspected_pids
from gputui.analysis.endings import endings_within
from gputui.analysis.jobs import JobState, jobs_within
from gputui.analysis.kernels.windows import select_exactly
from gputui.cli.inputs import chosen_job, read_source
from gputui.cli.output import say
from gputui.cli.results import print_json, print_text
from gputui.model.jobs import Job
from gputui.model.timeline import Span, Timeline
from gputui.reports.causes import explanation_json, write_explanation
from gputui.text import some_of

_NO_CHILD = "What it starts through `docker run` or `ssh`: put `gputui why` inside those."


def print_answer(explanation: Explanation, *, as_json: bool, err: bool = False) -> None:
    if as_json:
        print_json(explanation_json(explanation), err=err)
    else:
        print_text(lambda out: write_explanation(out, explanation), err=err)


def explain_own(timeline: Timeline, unseen: Sequence[str]) -> Explanation:
    """Of a wrapped command, and never of another job in its place."""
    span = timeline.span
    is_listed = any(it.job.own for it in jobs_within(timeline, span))
    if is_listed or inspected_pids(timeline, span) or timeline.kernels:
        return explain(timeline, [span], unseen=unseen)
    has_failed = any(it.has_failed for it in endings_within(timeline, span, [], signs=False))
    return Explanation("The command was not seen on a GPU.", unseen=(_NO_CHILD,) * (not has_failed))


def explain_files(
    files: Sequence[Path],
    hosts: Sequence[str],
    start: str | None,
    end: str | None,
    label: str | None,
) -> Explanation:
    """Without `--job`: of the one whose stacks were taken, else the wrapped or the busiest."""
    recording, start, end = read_source(files, None, hosts, start, end, every_gpu=True)
    timeline = recording.only_host()
    spans = select_exactly(timeline, start, end, label)
    whole = Span(spans[0].start, spans[-1].end)
    if chosen := chosen_job():
        named = [it for it in jobs_within(timeline, whole) if it.job.id == chosen.id][:1]
        _tell_of_failure(timeline, whole, named)
        return explain(timeline, spans, named[0] if named else JobState(Job(chosen.id)))
    inspected = inspected_jobs(timeline, whole)
    explanation = explain(timeline, spans, inspected[0] if len(inspected) == 1 else None)
    if job := explanation.job:
        jobs = inspected or [it for it in jobs_within(timeline, whole) if not it.only_draws]
        if others := [it.job for it in jobs if it.job.id != job.id]:
            names = some_of(f"{it.id} ({it.name})" if it.name else it.id for it in others)
            say(f"gputui: this is job {job.id}; --job chooses another: {names}")
        _tell_of_failure(timeline, whole, [it for it in jobs if it.job.id == job.id])
    return explanation


def _tell_of_failure(timeline: Timeline, span: Span, jobs: Sequence[JobState]) -> None:
    """Or `no cause was found` would pass for a clean bill of health."""
    for ending in endings_within(timeline, span, jobs, signs=False):
        if ending.job and ending.has_failed:
            say(f"gputui: {ending.name} {ending.text}; `gputui report` says more")
