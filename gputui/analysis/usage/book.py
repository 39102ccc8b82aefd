"""Joins the ledgers of many parts and hosts, so that each job is one and no time counts twice."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gputui.analysis.diagnosis.rules import Diagnosis, Verdict
from gputui.analysis.ranges import merged
from gputui.analysis.usage.ledger import (
    LEFT_OUT,
    MEASURED,
    NOBODY,
    RUN,
    SEAM_S,
    End,
    Holder,
    Ledger,
    Runs,
    completed,
    seconds_of,
    spans_of,
    with_pauses_busy,
)
from gputui.model.processes import is_same_start
from gputui.model.system import Gpu
from gputui.model.timeline import Span

UNKNOWN = "unknown"
"""The user and the job, where no process could be seen."""
RUNNING = "running"
FAILURES = "failed", "killed", "out-of-memory", "out-of-ram", "timed-out"
_ENDS_WITHIN_S = 30.0


class Card(NamedTuple):
    host: str
    gpu: Gpu


@dataclass(eq=False)
class PastJob(Holder):
    hosts: list[str] = field(default_factory=list)
    runs: Runs = field(default_factory=lambda: np.empty(0, RUN))
    """By GPU, and then in order of time."""
    outcome: str | None = None
    """An outcome of `analysis.endings`, `timed-out` or `running`. None for an unknown job."""
    how: str = ""

    @cached_property
    def span(self) -> Span:
        """From when it first held a GPU in the range, to when it last did."""
        return Span(float(self.runs["start"].min()), float(self.runs["end"].max()))

    @cached_property
    def diagnosis(self) -> Diagnosis | None:
        """The verdict that held longest while it was busy. A shared GPU's is of all its jobs."""
        seconds: dict[Verdict, float] = {}
        for length, it in self.diagnoses:
            seconds[it.verdict] = seconds.get(it.verdict, 0) + length
        ranked = (((seconds[it.verdict], length), it) for length, it in self.diagnoses)
        return max(ranked, key=lambda it: it[0], default=(0, None))[1]

    @property
    def cause(self) -> str | None:
        """The summary of the one that cost it most."""
        return max(self.causes)[1] if self.causes else None

    @property
    def gpu_count(self) -> int:
        return len({*zip(self.runs["card"].tolist(), self.runs["instance"].tolist(), strict=True)})

    @property
    def all_pids(self) -> set[int | None]:
        return {self.job.pid, *self.pids}

    @property
    def user(self) -> str:
        return self.job.user or UNKNOWN

    @property
    def kind(self) -> str | None:
        return self.job.workload.kind if self.job.workload else None

    @property
    def is_slurms(self) -> bool:
        return self.job.is_slurms


class Book(NamedTuple):
    spans: Sequence[Span]
    is_dated: bool
    cards: list[Card]
    jobs: list[PastJob]
    """A run's `holder` is a place in this list."""
    runs: Runs
    step_s: float = 0
    """Where a server has added time up in steps, their length. A run is then a part of a step."""

    @property
    def span(self) -> Span:
        return Span(self.spans[0].start, self.spans[-1].end)

    @property
    def hosts(self) -> list[str]:
        return [*dict.fromkeys(card.host for card in self.cards)]

    def only(self, is_wanted: Callable[[PastJob], bool]) -> "Book":
        """The other jobs' time is then neither held nor free."""
        is_kept, runs = np.array([*map(is_wanted, self.jobs), True]), self.runs.copy()
        runs["state"][~is_kept[runs["holder"]]] = LEFT_OUT
        pairs = zip(self.jobs, is_kept, strict=False)
        jobs = [job if kept else replace(job, runs=job.runs[:0]) for job, kept in pairs]
        return self._replace(jobs=jobs, runs=runs)


def joined(ledgers: Iterable[tuple[str, Ledger]], spans: Sequence[Span]) -> Book:
    """Each comes with the name of its source, within which none overlaps another."""
    cards: dict[tuple[str, str], int] = {}
    described: dict[int, Card] = {}
    jobs, is_dated = _Jobs(), True
    pieces: dict[str, list[Runs]] = {}
    ends: dict[tuple[object, ...], list[End]] = {}
    for source, ledger in ledgers:
        host, runs, is_dated = ledger.host or source, ledger.runs.copy(), is_dated & ledger.is_dated
        places = [cards.setdefault((host, gpu.key), len(cards)) for gpu in ledger.cards]
        described |= zip(places, (Card(host, gpu) for gpu in ledger.cards), strict=True)
        holders = [jobs.place(host, holder) for holder in ledger.holders]
        runs["card"] = np.array(places, int)[runs["card"]]
        runs["holder"] = np.array([*holders, NOBODY])[runs["holder"]]
        pieces.setdefault(source, []).append(runs)
        for end in ledger.ends:
            ends.setdefault((end.slurm_job,) if end.slurm_job else (host, end.pid), []).append(end)
            ends.setdefault((host, "own"), []).extend([end] * end.own)
    runs = _once([np.concatenate(own) for own in pieces.values()], jobs.all)
    runs = runs[np.lexsort([runs[name] for name in ("start", "instance", "card", "holder")])]
    book = Book(spans, is_dated, [*described.values()], jobs.all, _across_parts(runs))
    _settle_jobs(book, ends)
    return book


class _Jobs:
    def __init__(self) -> None:
        self.all: list[PastJob] = []
        self._places: dict[object, list[int]] = {}

    def place(self, host: str, holder: Holder) -> int:
        """A Slurm job or a pod is one on all hosts. A launch is known by its PID and its start."""
        new, job = PastJob(holder.job), holder.job
        if job.workload:
            is_anywhere = new.kind in ("slurm", "pod") and job.id
            key: object = job.workload if is_anywhere else (host, job.workload)
        else:
            key = (host, job.pid) if job.started else (host, job.id, job.user, job.name)
        for place in (alike := self._places.setdefault(key, [])):
            if job.workload or is_same_start(self.all[place].job.started or 0, job.started or 0):
                break
        else:
            alike.append(place := len(self.all))
            self.all.append(new)
        known = self.all[place]
        if known.job != job:
            known.job = completed(known.job, job)
        known.pids |= holder.pids
        known.cpu_pcts += holder.cpu_pcts
        known.diagnoses += holder.diagnoses
        known.causes += holder.causes
        known.hosts += [host] * (host not in known.hosts)
        return place


def _once(sources: list[Runs], jobs: Sequence[PastJob]) -> Runs:
    """Where two recorders saw one GPU, the one that could name more of its jobs counts."""
    is_named = np.array([*(bool(it.job.id) for it in jobs), False])
    sources = sorted(sources, key=lambda runs: -seconds_of(runs)[is_named[runs["holder"]]].sum())
    kept, covered = [np.empty(0, RUN)], dict[int, list[Span]]()
    for runs in sources if len(sources) > 1 else ():
        for card in np.unique(runs["card"]).tolist():
            own, earlier = runs[runs["card"] == card], covered.get(card, [])
            kept += _outside(own, earlier)
            covered[card] = merged([*earlier, *spans_of(own[own["state"] == MEASURED])], SEAM_S)
    return sources[0] if len(sources) == 1 else np.concatenate(kept)


def _outside(runs: Runs, spans: Sequence[Span]) -> Iterator[Runs]:
    edges = [-np.inf, *np.ravel(spans), np.inf]
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        part = runs[(runs["end"] > start + SEAM_S) & (runs["start"] < end - SEAM_S)]
        part["start"], part["end"] = np.maximum(part["start"], start), np.minimum(part["end"], end)
        yield part


def _across_parts(runs: Runs) -> Runs:
    """A pause may begin in one part and end in the next."""
    if len(runs):
        follows = runs["start"][1:] - runs["end"][:-1] <= SEAM_S
        for name in ("holder", "card", "instance"):
            follows &= runs[name][1:] == runs[name][:-1]
        runs["state"] = with_pauses_busy(runs["state"], runs["start"], runs["end"], follows)
    return runs


def _settle_jobs(book: Book, ends: dict[tuple[object, ...], list[End]]) -> None:
    runs = book.runs
    edges = runs["holder"].searchsorted(np.arange(len(book.jobs) + 1)).tolist()
    last_measured = np.full(len(book.cards), -np.inf)
    np.maximum.at(last_measured, runs["card"], runs["end"])
    is_last = runs["end"] >= last_measured[runs["card"]] - SEAM_S
    for job, first, stop in zip(book.jobs, edges, edges[1:], strict=False):
        job.runs = runs[first:stop]
        if first == stop or not job.job.id:
            continue
        if end := _end_of(job, ends):
            job.outcome, job.how = end.outcome, end.text
        elif is_last[first:stop].any():
            job.outcome, job.how = RUNNING, "still ran"
        else:
            job.outcome, job.how = "ended", "ended"


def _end_of(past: PastJob, ends: dict[tuple[object, ...], list[End]]) -> End | None:
    """Of a Slurm job that failed, its program's exit says more than Slurm does."""
    keys = {*past.all_pids, *["own"] * past.job.own}
    found = (end for host in past.hosts for key in keys for end in ends.get((host, key), ()))
    fitting = (end for end in found if _is_its_end(past, end))
    own = max(fitting, key=lambda it: (it.outcome != "ended", it.time), default=None)
    slurms = next(reversed(ends.get((past.job.id,), [])), None)
    if slurms and own and slurms.outcome == "failed" and own.outcome not in ("finished", "ended"):
        return own
    return slurms or own


def _is_its_end(past: PastJob, end: End) -> bool:
    """Neither a step of a job that goes on, nor another process with the same PID."""
    job, after, margin = past.job, end.time - past.span.end, _ENDS_WITHIN_S + end.interval
    if end.pid == job.pid and job.started and end.started:
        if is_same_start(end.started, job.started):
            return after >= -margin
        if not past.is_slurms:  # Slurm's start is not that of a process.
            return False
    return abs(after) <= margin and (end.started or 0) < past.span.end
