"""Jobs at a moment and over a range.

Where no jobs were recorded, they are made from the process lists: one for each Slurm job, pod or
container, and one for each other process.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from heapq import nlargest
from itertools import pairwise
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from gputui.model.jobs import REPEAT_EVERY_S, Activity, Job
from gputui.model.processes import GRAPHICS, Process, Usage, changes, peaks
from gputui.model.timeline import Span, Timeline
from gputui.sources.secrets import program_name

N = TypeVar("N", int, float)

_MEAN_STEPS, _USAGES_READ = 240, 6000
"""A longer range is read at this many even steps, or fewer where there are many processes."""
PEAKS_UP_TO_ROWS = 20_000
"""Up to here every process list is read, so that no peak of GPU memory is missed."""
_SKIM_FROM_ROWS = 16
"""For each moment that is read."""
_MOST_KEPT_MEMBERS = 30_000
_LOADS = "gpu_util_pct", "mem_util_pct", "enc_util_pct", "dec_util_pct"
_MEANS, _PEAKS = (*_LOADS, "cpu_pct"), ("mem_used_mib", "ram_mib")
_KERNEL_FILE = re.compile(r"^ipykernel(?:_launcher)? (?:-f |--f=)\S+")


class Member(NamedTuple):
    process: Process
    depth: int = 0
    role: str = ""
    state: str | None = None
    threads: int | None = None
    cpu_pct: float | None = None
    ram_mib: int | None = None
    """Resident, as in `ps`. Forked workers share pages, so these add up to more than the job's."""
    inherited_mib: int | None = None
    """Of a forked worker: the part of that which it shares with its parent."""
    usages: tuple[Usage, ...] = ()


@dataclass(frozen=True)
class JobState:
    """Of a range, loads and CPU are means while it ran, and memory is the peak.

    Its members are then those of the last moment at which it had the most.
    """

    job: Job
    gpus: tuple[str, ...] = ()
    gpu_util_pct: float | None = None
    """Like the other loads, the mean of its GPUs."""
    mem_used_mib: int | None = None
    mem_util_pct: float | None = None
    enc_util_pct: float | None = None
    dec_util_pct: float | None = None
    cpu_pct: float | None = None
    ram_mib: int | None = None
    """See `joint_ram_mib`."""
    members: list[Member] = field(default_factory=list)
    """Each parent before its children."""
    first_seen: float | None = None
    """Within a range."""
    ended: float | None = None
    """Within a range: when it was first found gone."""

    @property
    def pids(self) -> frozenset[int]:
        return frozenset(it.process.pid for it in self.members)

    @property
    def main_process(self) -> Process:
        """The first that uses a GPU. Its root may have ended, or be a container's first process."""
        return next((it for it in self.members if it.usages), self.members[0]).process

    @cached_property
    def only_draws(self) -> bool:
        return {usage.kind for member in self.members for usage in member.usages} == {GRAPHICS}


class JobFilter(NamedTuple):
    """Each part that is given must fit. A PID chooses the whole job that it is in."""

    users: frozenset[str] = frozenset()
    pids: frozenset[int] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.users or self.pids)

    def __str__(self) -> str:
        parts = ("user", sorted(self.users)), ("PID", sorted(self.pids))
        return ", ".join(f"{noun} {','.join(map(str, it))}" for noun, it in parts if it)

    def admits(self, state: JobState) -> bool:
        users = {state.job.user, *(it.process.user for it in state.members if it.usages)}
        pids = {state.job.pid, *state.pids}
        return (not self.users or not users.isdisjoint(self.users)) and (
            not self.pids or not pids.isdisjoint(self.pids)
        )


EVERY_JOB = JobFilter()


_Made = dict[str, tuple[object, JobState]]
"""By job: what its state was made from, and the state."""


@dataclass
class _Memo:
    """A screen asks the same on every frame."""

    sources: tuple[object, object, object] = None, None, None
    states: list[JobState] = field(default_factory=list)
    made: _Made = field(default_factory=dict)
    browsed: "_Browsed | None" = None


class _Browsed:
    """The jobs at the moments that ranges of a timeline were read at, while it stays as it is."""

    def __init__(self, sources: object) -> None:
        self.sources, self._members = sources, 0
        self.states: dict[float, list[JobState]] = {}

    def keep(self, moment: float, states: list[JobState]) -> None:
        if self._members > _MOST_KEPT_MEMBERS:
            self.states, self._members = {}, 0
        self.states[moment] = states
        self._members += 1 + sum(len(it.members) for it in states)


_memos: WeakKeyDictionary[Timeline, _Memo] = WeakKeyDictionary()


def jobs_at(
    timeline: Timeline, moment: float, only: JobFilter = EVERY_JOB, *, skim: bool = False
) -> list[JobState] | None:
    """In the order of their GPUs. None where no process list was taken."""
    if (usages := timeline.processes.at(moment, skim=skim)) is None:
        return None
    memo = _memos.get(timeline) or _memos.setdefault(timeline, _Memo())
    sources = usages, timeline.activities_at(moment), timeline.system
    if any(new is not old for new, old in zip(sources, memo.sources, strict=True)):
        if timeline.system is not memo.sources[2]:
            memo.made = {}
        memo.sources, memo.states = sources, _states(timeline, usages, sources[1], memo.made)
    return list(filter(only.admits, memo.states) if only else memo.states)


def browsed_at(timeline: Timeline, moment: float, *, skim: bool = False) -> Sequence[JobState]:
    """As `jobs_at`, for a moment that will be asked for again."""
    memo = _memos.get(timeline) or _memos.setdefault(timeline, _Memo())
    processes, jobs = timeline.processes, timeline.jobs
    sources = timeline.system, timeline.span, processes, len(processes.pages), jobs, len(jobs.pages)
    if not memo.browsed or memo.browsed.sources != sources:
        memo.browsed = _Browsed(sources)
    if moment not in memo.browsed.states:
        memo.browsed.keep(moment, jobs_at(timeline, moment, skim=skim) or [])
    return memo.browsed.states[moment]


def jobs_within(
    timeline: Timeline,
    span: Span,
    only: JobFilter = EVERY_JOB,
    *,
    exact: bool = False,
    steps: int = _MEAN_STEPS,
    browsing: bool = False,
) -> list[JobState]:
    """Earliest first. Only `exact` finds every short job of a long range that has just lists.

    Means and peaks come from at most `steps` moments, beside those at which jobs come and go.
    For `browsing`, those lie on a fixed grid, so that a range reads only what earlier ones did not.
    """
    tallies: dict[tuple[str, float | None], _Tally] = {}
    running: set[_Tally] = set()
    moments, rows = _moments(timeline, span, exact, steps, browsing), timeline.rows(span)
    skim = rows.stop - rows.start > _SKIM_FROM_ROWS * len(moments)
    read = browsed_at if browsing else jobs_at
    for moment, until in pairwise([*moments, span.end]):
        before, running = running, set()
        for state in read(timeline, moment, skim=skim) or ():
            key = state.job.id, None if state.job.workload else state.job.started
            tally = tallies.get(key) or tallies.setdefault(key, _Tally(state, moment))
            tally.add(state, until - moment)
            tally.is_chosen = tally.is_chosen or not only or only.admits(state)
            running.add(tally)
        for tally in before - running:
            tally.ended = moment
            # The driver may list a process a moment before its job is known.
            if tally.stand_in_for is not None:
                followed = (it.process.pid for it in timeline.activities_at(moment))
                tally.is_chosen &= tally.stand_in_for not in followed
    order = [gpu.key for gpu in timeline.system.gpus]
    return [tally.state(order) for tally in tallies.values() if tally.is_chosen]


def members_at(timeline: Timeline, moment: float, job_id: str) -> list[Member]:
    """Of one job, at less cost than all jobs."""
    family = [it for it in timeline.activities_at(moment) if it.job.id == job_id]
    known = {it.process.pid for it in family}
    listed = [
        it
        for it in timeline.processes.at(moment) or ()
        if (it.process.pid in known if family else _id_of(it.process) == job_id)
    ]
    return [it for state in _states(timeline, listed, family, {}) for it in state.members]


def joint_ram_mib(members: Iterable[Member]) -> int | None:
    """What they have resident, less what forked workers share with their parents."""
    return sum_of_known(
        it.ram_mib and max(0, it.ram_mib - (it.inherited_mib or 0)) for it in members
    )


@lru_cache(maxsize=4096)
def short_command(command: str | None) -> str:
    """From its script or module on, without the interpreter and the folders before it."""
    name = program_name(command or "")
    found = re.search(
        rf"(?:^|[\s/\\])({re.escape(name)}(?:_launcher)?(?:\s.*)?)$", command or "", re.DOTALL
    )
    return _KERNEL_FILE.sub("ipykernel", found[1] if found and name else command or "")


def _states(
    timeline: Timeline, usages: Sequence[Usage], activities: Sequence[Activity], made: _Made
) -> list[JobState]:
    """A job that is as `made` has it keeps its state. `made` is brought up to date."""
    order = {gpu.key: place for place, gpu in enumerate(timeline.system.gpus)}
    used: dict[int, list[Usage]] = {}
    for usage in usages:
        if usage.gpu in order:
            used.setdefault(usage.process.pid, []).append(usage)
    families: dict[str, dict[int, Activity]] = {}
    for activity in activities:
        families.setdefault(activity.job.id, {})[activity.process.pid] = activity
    tracked = {activity.process.pid for activity in activities}
    for pid, (first, *_) in used.items():
        if pid not in tracked:
            job = job_of(first.process)
            families.setdefault(job.id, {})[pid] = Activity(first.process, job)
    elsewhere = {usage.process.pid for usage in usages} - used.keys()
    states, before = [], made.copy()
    made.clear()
    for id_, family in families.items():
        if not elsewhere or elsewhere.isdisjoint(family) or not used.keys().isdisjoint(family):
            source, known = (family, list(map(used.get, family))), before.get(id_)
            made[id_] = (
                known if known and known[0] == source else (source, _state(family, used, order))
            )
            states.append(made[id_][1])
    return sorted(states, key=lambda it: order[it.gpus[0]] if it.gpus else len(order))


def _id_of(process: Process) -> str:
    return (process.group and process.group.id) or str(process.pid)


@lru_cache(maxsize=1024)
def job_of(process: Process) -> Job:
    command = replace(process, warning=None).description or None  # A page hides some arguments.
    return Job(
        id=_id_of(process),
        user=process.user,
        name=_name(command),
        command=command,
        workload=process.group,
        pid=process.pid,
        started=process.started,
        cores_allowed=process.cores_allowed,
        ram_allowed_mib=process.ram_allowed_mib,
        own=process.own,
    )


@lru_cache(maxsize=4096)
def _name(command: str | None) -> str | None:
    return program_name(command or "") or None


def _state(
    family: dict[int, Activity], used: dict[int, list[Usage]], order: dict[str, int]
) -> JobState:
    members = [
        Member(it.process, depth, *it[2:], tuple(used.get(it.process.pid, ())))
        for it, depth in _in_tree_order(family)
    ]
    job = next(iter(family.values())).job
    usages = [usage for member in members for usage in member.usages]
    if len(usages) == len(members) == 1:  # A crowd of jobs is mostly of these, with nothing to add.
        (it,), (member,) = usages, members
        gpu, memory, encoder, decoder = (
            None if load is None else float(min(100, load))
            for load in (it.gpu_util_pct, it.mem_util_pct, it.enc_util_pct, it.dec_util_pct)
        )
        figures = gpu, it.mem_used_mib, memory, encoder, decoder, member.cpu_pct
        return JobState(job, (it.gpu,), *figures, joint_ram_mib(members), members)
    _, gpus, mibs, loads, _, *others = zip(*usages, strict=True) if usages else [()] * 8
    memory, encoder, decoder = [mean_load(gpus, it) for it in others]
    return JobState(
        job,
        tuple(sorted(set(gpus), key=order.__getitem__)),
        mem_used_mib=sum_of_known(mibs),
        cpu_pct=sum_of_known([it.cpu_pct for it in members]),
        ram_mib=joint_ram_mib(members),
        members=members,
        gpu_util_pct=mean_load(gpus, loads),
        mem_util_pct=memory,
        enc_util_pct=encoder,
        dec_util_pct=decoder,
    )


def _in_tree_order(family: dict[int, Activity]) -> Iterator[tuple[Activity, int]]:
    if len(family) == 1:
        yield next(iter(family.values())), 0
        return
    children: dict[int | None, list[int]] = {}
    for pid in sorted(family, reverse=True):
        parent = family[pid].process.parent
        children.setdefault(parent if parent in family else None, []).append(pid)
    while children:  # More than once only if a file has parents that form a ring.
        stack = [(pid, 0) for pid in children.pop(None, None) or children.popitem()[1]]
        while stack:
            pid, depth = stack.pop()
            yield family[pid], depth
            stack += [(child, depth + 1) for child in children.pop(pid, ())]


def sum_of_known(values: Iterable[N | None]) -> N | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def mean_load(gpus: Iterable[str], loads: Iterable[int | None]) -> float | None:
    by_gpu: dict[str, int] = {}
    for gpu, load in zip(gpus, loads, strict=True):
        if load is not None:
            total = by_gpu.get(gpu, 0) + load
            by_gpu[gpu] = total if total < 100 else 100
    return sum(by_gpu.values()) / len(by_gpu) if by_gpu else None


def _moments(timeline: Timeline, span: Span, exact: bool, steps: int, on_grid: bool) -> list[float]:
    times = timeline.times[rows := timeline.rows(span)]
    at = partial(timeline.processes.at, skim=len(times) > PEAKS_UP_TO_ROWS)
    crowd = max(len(at(moment) or ()) for moment in (sum(span) / 2, span.end))
    steps = max(8, min(steps, _USAGES_READ // max(1, crowd)))
    stride = math.ceil(len(times) / steps) or 1
    if on_grid:
        stride = 1 << (stride - 1).bit_length()
    moments = {span.start, span.end, *times[-rows.start % stride * on_grid :: stride].tolist()}
    if stride * timeline.interval > 2 * REPEAT_EVERY_S:
        moments = {span.start, span.end, *map(timeline.jobs.chain_start, moments)}
    moments.update(timeline.jobs.turnovers(*span))
    if len(times) <= PEAKS_UP_TO_ROWS or (exact and timeline.jobs.at(span.start) is None):
        outline = list(timeline.processes.between(*span, outline=True))
        moments.update(changes(outline))
        moments.update(time for _, time in nlargest(steps, peaks(outline).values()))
    return sorted(moment for moment in moments if span.start <= moment <= span.end)


class _Tally:
    def __init__(self, first: JobState, moment: float) -> None:
        self.is_chosen = False
        self.ended: float | None = None
        self._first, self._fullest, self._first_seen = first.job, first, moment
        self.stand_in_for = first.job.pid if first.members[0].state is None else None
        self._gpus: set[str] = set()
        self._sums: dict[str, tuple[float, float]] = {}
        self._peaks: dict[str, int] = {}

    def add(self, state: JobState, seconds: float) -> None:
        self.ended = None
        kept = self._fullest
        # Not while it is dying: its workers end first, and then its memory goes.
        is_whole = len(state.members) >= len(kept.members) or not kept.gpus
        if state.gpus and is_whole and (state.ram_mib or not kept.ram_mib):
            self._fullest = state
        self._gpus.update(state.gpus)
        seconds = max(seconds, 1e-6)
        for name in _MEANS:
            if (value := getattr(state, name)) is not None:
                total, weight = self._sums.get(name, (0.0, 0.0))
                self._sums[name] = total + value * seconds, weight + seconds
        for name in _PEAKS:
            if (value := getattr(state, name)) is not None:
                self._peaks[name] = max(value, self._peaks.get(name, 0))

    def state(self, order: Sequence[str]) -> JobState:
        means = {name: round(total / weight, 1) for name, (total, weight) in self._sums.items()}
        return replace(
            self._fullest,
            job=replace(self._fullest.job, started=self._first.started),
            gpus=tuple(key for key in order if key in self._gpus),
            first_seen=self._first_seen,
            ended=self.ended,
            **(means | self._peaks),  # type: ignore[arg-type]
        )
