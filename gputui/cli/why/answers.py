"""Which job is meant, and the answer as text or JSON."""

import json
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import click

from gputui.analysis.causes import Explanation, explain
from gputui.analysis.endings import endings_within
from gputui.analysis.jobs import JobFilter, JobState, jobs_within
from gputui.analysis.kernels.windows import select_exactly
from gputui.cli.inputs import chosen_job, read_source
from gputui.cli.output import say
from gputui.model.jobs import Job
from gputui.model.timeline import Span, Timeline
from gputui.reports.causes import explanation_json, explanation_text
from gputui.text import some_of

_NARROWEST, _WIDEST = 60, 100
_PAGES_READ = 24
_NO_CHILD = "What it starts through `docker run` or `ssh`: put `gputui why` inside those."


def print_answer(explanation: Explanation, *, as_json: bool, err: bool = False) -> None:
    stream, columns = sys.stderr if err else sys.stdout, None
    with suppress(OSError, AttributeError):  # It is no terminal, or it is closed.
        columns = os.get_terminal_size(stream.fileno()).columns
    if as_json:
        text = json.dumps(explanation_json(explanation), indent=2 if columns else None)
    else:
        text = explanation_text(explanation, min(_WIDEST, max(_NARROWEST, columns or _WIDEST)))
    click.echo(text, err=err)


def inspected_pids(timeline: Timeline, span: Span) -> frozenset[int]:
    """Of the processes on a GPU whose stacks were asked for."""
    found = timeline.stacks.inspections(*span, most=_PAGES_READ)
    return frozenset(it.pid for it in found if it.on_gpu)


def inspected_jobs(timeline: Timeline, span: Span, *more_pids: int) -> list[JobState]:
    pids = inspected_pids(timeline, span).union(more_pids)
    return jobs_within(timeline, span, JobFilter(pids=pids)) if pids else []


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
