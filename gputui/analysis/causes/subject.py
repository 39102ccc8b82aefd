"""What is judged: one job's GPUs, processes and stacks, over its steady work."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import nan
from statistics import fmean

import numpy as np

from gputui.analysis.causes import thresholds as at
from gputui.analysis.causes.frameworks import Doing, doing, since_fork
from gputui.analysis.causes.load import Load, working_span
from gputui.analysis.jobs import JobFilter, JobState, jobs_within
from gputui.analysis.ranges import shared_parts
from gputui.model.jobs import is_rank
from gputui.model.processes import GRAPHICS, Usage
from gputui.model.stacks import Inspection, StackRecord, StackSample
from gputui.model.system import Gpu
from gputui.model.timeline import Span, Timeline

_STACK_PAGES, _MOMENTS, _FAR_MOMENTS = 24, 16, 3
"""A range is read at so many places. Far apart, each costs a page of its own."""
_FAR_FROM_S = 1800.0
_MOST_SAMPLES = 3000
"""Of one process, which gives each share to a point."""


@dataclass(eq=False)
class Watched:
    """One process of the job."""

    pid: int
    parent: int | None = None
    role: str = ""
    gpu: str | None = None
    """The one on which it holds most."""
    on_gpu: bool = False
    is_member: bool = False
    """It ran when the job had the most processes. Workers may come and go."""
    command: str | None = None
    samples: list[StackSample] = field(default_factory=list)
    inspections: list[Inspection] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.role if is_rank(self.role) else f"process {self.pid}"

    @property
    def has_stacks(self) -> bool:
        return len(self.samples) >= at.FEWEST_SAMPLES

    def rate(self, total: str) -> float:
        """Of one of its `Resources`, for each second."""
        known = [(it.time, getattr(it.resources, total)) for it in self.inspections]
        known = [pair for pair in known if pair[1] is not None]
        if len(known) < 2 or known[-1][0] <= known[0][0]:
            return nan
        return float((known[-1][1] - known[0][1]) / (known[-1][0] - known[0][0]))


class Subject:
    def __init__(
        self, timeline: Timeline, spans: Sequence[Span], job: JobState | None, gpus: Sequence[Gpu]
    ) -> None:
        """The spans are those of the range in which the job was there."""
        self.timeline, self.job, self.gpus = timeline, job, tuple(gpus)
        steady, begins = Span(spans[0].start, spans[-1].end), False
        working = (
            working_span([Load(timeline, it, spans) for it in gpus])
            if len(timeline) and gpus
            else None
        )
        self.has_worked = working is not None
        if working:
            steady, begins = self._steady(steady, working)
        self._records = records_of(timeline, job, steady)
        if begins:
            steady = steady._replace(start=self._after_compiling(steady))
        self.spans = shared_parts(spans, steady) or list(spans)
        self.span = Span(self.spans[0].start, self.spans[-1].end)
        self.duration = sum(span.duration for span in self.spans)
        self.loads = {gpu.key: Load(timeline, gpu, self.spans) for gpu in gpus if len(timeline)}

    @cached_property
    def processes(self) -> dict[int, Watched]:
        found: dict[int, Watched] = {}
        for it in self.job.members if self.job else ():
            fullest = max(it.usages, key=lambda usage: usage.mem_used_mib or 0, default=None)
            pid, gpu = it.process.pid, fullest.gpu if fullest else None
            if len(it.usages) > 1 and not is_rank(it.role):
                gpu = None
            found[pid] = Watched(
                pid, it.process.parent, it.role, gpu, bool(it.usages), True, it.process.command
            )
        edges = np.ravel(self.spans)
        inside = edges.searchsorted([it.time for it in self._records], "right") % 2 == 1
        records = [it for it, is_inside in zip(self._records, inside, strict=True) if is_inside]
        for seen in (it for it in records if isinstance(it, Inspection)):
            process = found.setdefault(seen.pid, Watched(seen.pid, seen.parent))
            process.role, process.on_gpu = seen.role or process.role, process.on_gpu or seen.on_gpu
            process.inspections.append(seen)
        for sample in (it for it in records if isinstance(it, StackSample) and it.pid in found):
            found[sample.pid].samples.append(sample)
        for process in found.values():
            stride = 1 + len(process.samples) // _MOST_SAMPLES
            process.samples = list(map(_since_fork, process.samples[::stride]))
        return found

    @cached_property
    def drivers(self) -> list[Watched]:
        """The processes that feed its GPUs: one, or its ranks."""
        on_gpu = [it for it in self.processes.values() if it.on_gpu]
        if any(it.inspections for it in on_gpu):
            on_gpu = [it for it in on_gpu if it.inspections or it.parent]
        if ranks := [it for it in self.processes.values() if is_rank(it.role)]:
            return [it for it in ranks if it.on_gpu] or ranks
        working = [it for it in on_gpu if self.gpu_loads.get(it.pid) != 0] or on_gpu
        beneath = {child for it in working for child in self.descendants(it)}
        tops = [it for it in working if it not in beneath]
        # A script may start unrelated programs. Ranks differ only by numbers.
        programs = [re.sub(r"\d+", "", it.command or "") for it in tops]
        chosen = max(programs, key=programs.count, default=None)
        if self.job and (named := re.sub(r"\d+", "", self.job.job.command or "")) in programs:
            chosen = named
        return [it for it, program in zip(tops, programs, strict=True) if program == chosen]

    def descendants(self, process: Watched) -> list[Watched]:
        found, parents = list[Watched](), {process.pid}
        while more := [
            it for it in self.processes.values() if it.parent in parents and it.pid not in parents
        ]:
            found += more
            parents.update(it.pid for it in more)
        return found

    def load_of(self, process: Watched | None) -> Load | None:
        """That of its GPU or, if it has several, of the busiest."""
        measured = {key: it for key, it in self.loads.items() if it.waiting >= 0}
        if process and process.gpu in measured:
            return measured[process.gpu]
        return min(measured.values(), key=lambda load: load.waiting, default=None)

    @cached_property
    def usages(self) -> list[list[Usage]]:
        """The compute processes on its GPUs, other jobs' too, at some moments."""
        keys = {gpu.key for gpu in self.gpus}
        lists = (self.timeline.processes.at(moment) or () for moment in self.moments)
        return [[it for it in each if it.gpu in keys and it.kind != GRAPHICS] for each in lists]

    @cached_property
    def gpu_loads(self) -> dict[int, float]:
        """Means by PID, of those that have a figure. One that is gone counts as 0."""
        totals: dict[int, float] = defaultdict(float)
        for usages in self.usages:
            loads = sorted((it.gpu_util_pct, it.process.pid) for it in usages if _has_load(it))
            for pid, load in {pid: load for load, pid in loads}.items():
                totals[pid] += (load or 0) / len(self.usages)
        return dict(totals)

    def cores_of(self, process: Watched) -> float:
        """How many it kept busy."""
        measured = process.rate("user_s") + process.rate("system_s")
        return measured if measured >= 0 else self._cores.get(process.pid, nan)

    def awake(self, process: Watched) -> float:
        """The cores that it would have kept busy, had it got one whenever it was ready."""
        queued = process.rate("main_queued_s")
        return self.cores_of(process) + (queued if queued > 0 else 0)

    @cached_property
    def _cores(self) -> dict[int, float]:
        seen = defaultdict(list)
        for moment in self.moments:
            for it in self.timeline.activities_at(moment):
                if it.cpu_pct is not None:
                    seen[it.process.pid].append(it.cpu_pct / 100)
        return {pid: fmean(cores) for pid, cores in seen.items()}

    @cached_property
    def moments(self) -> list[float]:
        lengths = np.cumsum([span.duration for span in self.spans])
        number = _MOMENTS if self.duration < _FAR_FROM_S else _FAR_MOMENTS
        offsets = (np.arange(number) + 0.5) / number * lengths[-1]
        places = lengths.searchsorted(offsets)
        moments = np.array([span.end for span in self.spans])[places] - lengths[places] + offsets
        if number == _FAR_MOMENTS and len(self.spans) == 1:
            return [max(self.timeline.jobs.chain_start(it), self.span.start) for it in moments]
        return list(moments.tolist())

    def _steady(self, whole: Span, working: Span) -> tuple[Span, bool]:
        """Without the start-up and the end if the range has them, and whether it has the former."""
        job, (start, end), (first, last) = self.job, whole, self.timeline.span
        if job:
            began = job.job.started or job.first_seen or start
            begins, ends = began >= start - at.STARTED_WITHIN_S, job.ended or job.job.own
        else:
            begins, ends = start <= first, end >= last
        # Where next to nothing runs, the last sample with a load need not be the end.
        is_faint = working.duration < at.SHORTEST_S < (end - working.end) / 1.5
        end = working.end if ends and not is_faint else end
        return Span(working.start if begins else start, end), begins

    def _after_compiling(self, span: Span) -> float:
        """Tuning and first steps load the GPU, between one graph's compilation and the next."""
        compiling = [
            it.time
            for it in self._records
            if isinstance(it, StackSample) and it.main and span.start <= it.time <= span.end
            if doing(it.main) in (Doing.COMPILING, Doing.IMPORTING)
        ]
        if not compiling or span.end - max(compiling) < at.SHORTEST_S:
            return span.start
        load = Load(self.timeline, self.gpus[0], [span])
        work = np.nan_to_num(load.used) * load.seconds
        is_over = (
            work[load.times > max(compiling)].sum() >= at.WORK_AFTER_COMPILING_FROM * work.sum()
        )
        return max(compiling) if is_over else span.start


def inspected_pids(timeline: Timeline, span: Span) -> frozenset[int]:
    """Of the processes on a GPU whose stacks were asked for."""
    found = timeline.stacks.inspections(*span, most=_STACK_PAGES)
    return frozenset(it.pid for it in found if it.on_gpu)


def inspected_jobs(timeline: Timeline, span: Span, *more_pids: int) -> list[JobState]:
    pids = inspected_pids(timeline, span).union(more_pids)
    return jobs_within(timeline, span, JobFilter(pids=pids)) if pids else []


def records_of(
    timeline: Timeline, job: JobState | None, span: Span, pages: int = _STACK_PAGES
) -> list[StackRecord]:
    """The job's stacks and inspections."""
    records = list(timeline.stacks.between(*span, pages))
    if job is None:
        return records
    # In a container the driver may list other PIDs than those that are sampled.
    ids = (job.job.id, None) if all(it.state is None for it in job.members) else (job.job.id,)
    pids = set(job.pids)
    pids.update(it.pid for it in records if isinstance(it, Inspection) and it.job in ids)
    return [it for it in records if it.pid in pids]


def _since_fork(sample: StackSample) -> StackSample:
    threads = tuple(it._replace(frames=since_fork(it.frames)) for it in sample.threads)
    return sample._replace(threads=threads)


def _has_load(usage: Usage) -> bool:
    return usage.gpu_util_pct is not None
