"""The jobs of a run, as a table and as JSON."""

from collections.abc import Iterator
from typing import NamedTuple

from gputui.analysis.endings import REASONS, Ending, with_signs
from gputui.analysis.jobs import JobState
from gputui.model.exits import Exit
from gputui.model.jobs import Job
from gputui.model.timeline import Span
from gputui.reports.json_fields import Document
from gputui.reports.run import Run
from gputui.reports.tables import Table, left_out
from gputui.text import count
from gputui.units import MISSING, format_clock, format_elapsed, local_time

_MOST_WITH_SIGNS = 200
_OUTCOMES = REASONS | {"ended": "not known"}


class _Entry(NamedTuple):
    part: Run
    state: JobState
    ending: Ending | None

    @property
    def span(self) -> Span:
        start, end = self.part.whole.span
        return Span(self.state.first_seen or start, self.ending.time if self.ending else end)

    @property
    def indices(self) -> list[int]:
        return sorted({gpu.index for gpu in self.part.gpus if gpu.key in self.state.gpus})


def _entries(run: Run) -> list[_Entry]:
    return sorted((it for part in run.parts for it in _of_host(part)), key=lambda it: it.span.start)


def _of_host(part: Run) -> Iterator[_Entry]:
    """A wrapped command is among them even if it was never seen on a GPU."""
    endings = {id(it.job): it for it in part.endings}
    for state in part.jobs:
        yield _Entry(part, state, endings.get(id(state)))
    for ending in part.endings:
        if not ending.job and (it := ending.exit):
            job = Job(it.job or str(it.pid), it.user, it.name, started=it.started, own=True)
            start = min(max(it.started or 0, part.whole.span.start), ending.time)
            yield _Entry(part, JobState(job, first_seen=start), ending)


def job_table(run: Run, most: int) -> Table:
    """A Slurm job has one row for all its hosts. Of too many, the failed and the longest stay."""
    teams: dict[object, list[_Entry]] = {}
    for place, entry in enumerate(_entries(run)):
        job = entry.state.job
        is_shared = len(run.parts) > 1 and (job.is_slurms or job.own)
        if not entry.state.only_draws:
            key = (job.is_slurms and job.id, job.name) if is_shared else place
            teams.setdefault(key, []).append(entry)

    def weight(team: list[_Entry]) -> tuple[bool, bool, float]:
        is_subject = any(it.state.job.own or it.state.job.id == run.job for it in team)
        has_failed = any(it.ending and it.ending.has_failed for it in team)
        return is_subject, has_failed, sum(it.span.duration * len(it.indices) for it in team)

    kept = sorted(teams.values(), key=weight, reverse=True)[:most]
    kept.sort(key=lambda team: team[0].span.start)
    rows = [_row(team) for team in kept]
    heading = ["Job", "User", "Program", "GPU", "Started", "Ended", "How"]
    shown = [place for place in range(len(heading)) if any(row[place] != MISSING for row in rows)]
    spans = [Span(team[0].span.start, max(it.span.end for it in team)) for team in kept]
    note = left_out(len(teams) - most, "more job")
    cells = [[row[place] for place in shown] for row in rows]
    return Table([heading[place] for place in shown], cells, (), spans, note)


def _row(team: list[_Entry]) -> list[str]:
    part, state, _ = first = team[0]
    job, endings = state.job, [it.ending for it in team if it.ending]
    gpus = ",".join(map(str, first.indices))
    if len(hosts := {it.part for it in team}) > 1:
        gpus = f"{sum(len(it.indices) for it in team)} on {count(len(hosts), 'host')}"
    elif gpus and part.whole.host:
        gpus = f"{part.host}:{gpus}"
    ended, how = MISSING, "still ran"
    if len(endings) == len(team):
        ended = _clock(part, max(it.time for it in endings))
        how = _how(min(endings, key=lambda it: (not it.has_failed, it.time)))
    started = _clock(part, job.started or first.span.start)
    return [job.id, job.user or MISSING, job.name or MISSING, gpus or MISSING, started, ended, how]


def _clock(run: Run, moment: float) -> str:
    """Short, since a table has several."""
    if not run.timeline.system.dated:
        return format_elapsed(run.elapsed(moment))
    days = {local_time(it).date() for it in (*run.whole.span, moment)}
    return format_clock(moment) if len(days) == 1 else f"{local_time(moment):%b %d %H:%M}"


def _how(ending: Ending) -> str:
    if ending.outcome in _OUTCOMES or not (exit_ := ending.exit):
        return _OUTCOMES[ending.outcome]
    if ending.outcome == "finished":
        return ending.outcome
    if exit_.exception:
        return exit_.exception.type.rpartition(".")[2]
    return exit_.signal_name or (
        f"signal {exit_.signal}" if exit_.signal else f"status {exit_.status}"
    )


def job_documents(run: Run) -> list[Document]:
    entries, documents = _entries(run), []
    for place, entry in enumerate(entries):
        part, state, ending = entry
        if ending and (place >= len(entries) - _MOST_WITH_SIGNS or part.is_about(ending)):
            ending = with_signs(part.timeline, ending)
        job, exit_ = state.job, ending and ending.exit
        documents.append(
            {
                "id": job.id,
                "user": job.user,
                "name": job.name,
                "host": part.host or None,
                "gpus": entry.indices,
                "wrapped": job.own,
                "start_s": part.elapsed(entry.span.start),
                "end_s": ending and part.elapsed(ending.time),
                "started": job.started and part.iso(job.started),
                "ended": ending and part.iso(ending.time),
                "exit": _exit_document(exit_) if exit_ and exit_.is_known else None,
                "outcome": ending and ending.outcome,
                "before": [
                    {"kind": it.kind, "time_s": part.elapsed(it.time), "text": it.text}
                    for it in (ending.signs if ending else ())
                ],
            }
        )
    return documents


def _exit_document(exit_: Exit) -> Document:
    fields = "status", "signal", "signal_name", "oom_killer"
    exception = exit_.exception and vars(exit_.exception)
    return {name: getattr(exit_, name) for name in fields} | {"exception": exception}
