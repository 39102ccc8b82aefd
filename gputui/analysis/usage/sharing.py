"""Whose each GPU was, list by list, and how it is divided where several jobs were on it."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from heapq import merge
from typing import NamedTuple

from gputui.analysis.diagnosis.rules import IDLE_BELOW
from gputui.analysis.jobs import job_of
from gputui.analysis.occupancy import thresholds
from gputui.analysis.statistics import peak
from gputui.analysis.usage.ledger import Holder, completed
from gputui.model.allocations import Allocation, lifetime
from gputui.model.jobs import Job
from gputui.model.processes import COMPUTE, Process, Snapshot, Usage
from gputui.model.system import Gpu
from gputui.model.timeline import Span, Timeline

_PAGES_OVERLAP_S = 3600.0
_KNOWN_WITHIN_S = 5.0
"""The driver may list a process a moment before its job is known."""


class Claim(NamedTuple):
    """One job's, on one GPU."""

    holder: int
    idle_share: float
    """Of the GPU's time while nothing works on it: by memory, or else equal."""
    busy_share: float
    """Of its time while something does. A job that rests has the part that its memory fills."""
    load_share: float
    """Of its work and its power then. With none, this job rests."""
    mib: float
    has_process: bool


class Division(NamedTuple):
    """Of one GPU. It holds from its time until the next."""

    time: float
    working_pct: float
    held_mib: float
    is_listed: bool
    claims: Sequence[Claim]


class Holders:
    """Numbers the jobs of a timeline."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self.all: list[Holder] = []
        self._by_job: dict[object, int] = {}
        self._by_allocation: dict[Job, int] = {}
        self._by_process: dict[object, int] = {}

    def unseen(self) -> int:
        return self.of_job(Job(""))

    def of_job(self, job: Job) -> int:
        key = job.id, None if job.workload else job.started or (job.user, job.name)
        if (place := self._by_job.get(key)) is None:
            place = self._by_job[key] = len(self.all)
            self.all.append(Holder(job))
        elif (holder := self.all[place]).job != job:
            holder.job = completed(holder.job, job)
        return place

    def of_allocation(self, job: Job) -> int:
        """Slurm's word on a job counts for more than what one of its processes shows."""
        if (place := self._by_allocation.get(job)) is None:
            place = self._by_allocation[job] = self.of_job(job)
            self.all[place].job = completed(job, self.all[place].job)
        return place

    def of_process(self, process: Process, moment: float) -> int:
        key = process.pid, process.started or (process.user, process.command)
        if (place := self._by_process.get(key)) is None:
            place = self._by_process[key] = self.of_job(self._job_of(process, moment))
            self.all[place].pids.add(process.pid)
        return place

    def _job_of(self, process: Process, moment: float) -> Job:
        timeline = self._timeline
        for when in (moment, moment + _KNOWN_WITHIN_S / 2, moment + _KNOWN_WITHIN_S):
            for it in timeline.activities_at(when):
                if (it.process.pid, it.process.started) == (process.pid, process.started):
                    return it.job
        return job_of(rewrite(process) if (rewrite := timeline.processes.rewrite) else process)


def divisions(timeline: Timeline, span: Span, holders: Holders) -> dict[str, list[Division]]:
    """By the key of each GPU. The first of each is dated the span's start."""
    gpus = [_with_size(timeline, gpu) for gpu in timeline.system.gpus]
    found: dict[str, list[Division]] = {gpu.key: [] for gpu in gpus}
    sources: dict[str, object] = {}
    for moment, usages, allocations in _changes(timeline, span):
        listed: dict[str, list[Usage]] = {key: [] for key in found}
        for usage in usages or ():
            if usage.gpu in listed:
                listed[usage.gpu].append(usage)
        for gpu in gpus:
            given = [it.job for it in allocations if gpu.key in it.gpus]
            own = listed[gpu.key]
            is_alone = len(own) == 1 and own[0].kind == COMPUTE  # Its load then changes nothing.
            source = usages is None, own[0][:3] if is_alone else own, given
            if sources.get(gpu.key) != source:
                sources[gpu.key], before = source, found[gpu.key]
                division = _divided(gpu, moment, own, given, holders, before[-1:])
                before.append(division._replace(is_listed=False) if usages is None else division)
    return found


def _with_size(timeline: Timeline, gpu: Gpu) -> Gpu:
    size = peak(timeline.values(gpu.key, "mem_total_mib"))
    return replace(gpu, limits={"mem_total_mib": size} if size else {})


def _changes(
    timeline: Timeline, span: Span
) -> Iterator[tuple[float, Sequence[Usage] | None, Sequence[Allocation]]]:
    log, interval = timeline.allocations, timeline.interval
    ages = [it.time for it in log.records if it.entries]
    moments = {*(it.time for it in log.records), *(it + lifetime(interval) for it in ages)}
    marks = [(it, None) for it in sorted(moments) if span.start < it <= span.end]
    usages = None
    changes = merge(_lists(timeline, span), [(span.start, None), *marks], key=lambda it: it[0])
    for moment, listed in changes:
        usages = usages if listed is None else listed
        if moment >= span.start:
            yield moment, usages, log.at(moment, interval)


def _lists(timeline: Timeline, span: Span) -> Iterator[Snapshot]:
    """From before the span on, and in order, though the pages of two recorders may overlap."""
    pages = timeline.processes.pages
    first, stop = (
        bisect_right(pages, moment, key=lambda page: page.start)
        for moment in (span.start - _PAGES_OVERLAP_S, span.end)
    )
    waiting: list[Snapshot] = []
    for place in range(max(0, first - 2), stop):
        waiting = sorted([*waiting, *pages[place].load()], key=lambda it: it.time)
        until = pages[place + 1].start if place + 1 < stop else span.end
        ready = bisect_right(waiting, until, key=lambda it: it.time)
        yield from waiting[:ready]
        del waiting[:ready]


def _divided(
    gpu: Gpu,
    moment: float,
    listed: list[Usage],
    given: Sequence[Job],
    holders: Holders,
    before: Sequence[Division],
) -> Division:
    takers, working_pct, held_mib = thresholds(gpu, listed)
    given = [job for job in given if job.id or not takers]  # Processes show whose a private one is.
    used: dict[int, list[Usage]] = {holders.of_allocation(job): [] for job in given}
    for usage in takers:
        place = holders.of_process(usage.process, moment)
        if given and place not in used:
            place = _within_allocation(place, usage.process, given, holders)
        used.setdefault(place, []).append(usage)
    mibs = [_total([it.mem_used_mib for it in own]) for own in used.values()]
    shares = busy_shares = load_shares = _shares(mibs) or [1 / max(1, len(used))] * len(used)
    if len(used) > 1:
        # Where the driver does not say who works, it is whoever did last.
        last = {it.holder: it.load_share for division in before for it in division.claims}
        earlier = [last[it] for it in used] if last.keys() == used.keys() else None
        unproven = [share * bool(own) for share, own in zip(shares, used.values(), strict=True)]
        load_shares = (
            _shares([*map(_load, used.values())]) or earlier or _shares(unproven) or shares
        )
        filled = sum(mibs) / gpu.limits.get("mem_total_mib", math.nan)
        busy_shares = _beside_work(shares, load_shares, filled if filled < 1 else 1)
    claims = [*map(Claim, used, shares, busy_shares, load_shares, mibs, map(bool, used.values()))]
    return Division(moment, working_pct, held_mib, "processes" not in gpu.missing, claims)


def _beside_work(shares: list[float], load_shares: list[float], filled: float) -> list[float]:
    """Those that work divide, by their loads, all that those which rest do not fill."""
    resting = [
        0 if load else share * filled for share, load in zip(shares, load_shares, strict=True)
    ]
    left = 1 - sum(resting)
    return [own + left * load for own, load in zip(resting, load_shares, strict=True)]


def _within_allocation(place: int, process: Process, given: Sequence[Job], holders: Holders) -> int:
    """Without cgroups, and in a container or over ssh, nothing else ties a process to its job."""
    workload = holders.all[place].job.workload
    if workload and workload.kind == "slurm" and workload.id.isdecimal():
        return place
    fitting = [job for job in given if job.user in (None, process.user) or not process.user]
    return holders.of_allocation(fitting[0]) if len(fitting) == 1 else place


def _total(values: list[int | None]) -> float:
    return math.nan if not values or None in values else sum(filter(None, values))


def _load(usages: Sequence[Usage]) -> float:
    if any(it.gpu_util_pct is None for it in usages):
        return math.nan
    load = sum(
        max(it.gpu_util_pct or 0, it.enc_util_pct or 0, it.dec_util_pct or 0) for it in usages
    )
    return load if load >= IDLE_BELOW else 0


def _shares(amounts: Sequence[float]) -> list[float] | None:
    """None if one is not known, or all are zero."""
    total = sum(amounts)
    return [amount / total for amount in amounts] if total > 0 else None
