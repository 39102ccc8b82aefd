"""Whether a GPU is free, working, held idle or faulty."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gputui.analysis.diagnosis.readings import Mask
from gputui.analysis.diagnosis.rules import DESKTOP_BELOW, IDLE_BELOW, ONE_SM_FROM
from gputui.analysis.jobs import JobState, jobs_at
from gputui.model.annotations import GPU_ERRORS, RECOVERED, UNHEALTHY, Event, still_unhealthy
from gputui.model.blocks import HALF_TICK
from gputui.model.jobs import Job
from gputui.model.processes import BOTH, COMPUTE, GRAPHICS, Usage
from gputui.model.samples import Readings
from gputui.model.system import Gpu, State
from gputui.model.timeline import Span, Timeline, state_in
from gputui.sources.secrets import program_name
from gputui.units import format_duration

FREE, WORKING, HELD, FAULT, UNKNOWN = "free", "working", "held", "fault", "unknown"
PAUSE_S = 60.0
"""A job that rests for less is still working: it may be saving, or between epochs."""
_ACTIVE_CPU_PCT = 20
_UNSEEN_MIB, UNSEEN_WITH_OVERHEAD_MIB = 256, 1024
"""Memory that no listed process has. Desktops and drivers before 510 take some unlisted."""
_WINDOW_MIB = 1024
_DESKTOP_MAY_REACH_PCT = 50
LOADS = "gpu_util_pct", "sm_active_pct", "enc_util_pct", "dec_util_pct"
_DISPLAY = re.compile(
    r"X|Xorg(?:\.bin)?|Xwayland|Xvnc|gnome-shell|mutter(?:-x11-frames)?|kwin(?:_x11|_wayland)?"
    r"|plasmashell|sway|Hyprland|weston|cinnamon|muffin|marco|xfwm4|picom|compiz|gala|labwc|niri"
    r"|wayfire|cosmic-comp|gamescope(?:-wl)?|sddm-greeter(?:-qt6)?|WindowServer"
    r"|(?i:dwm|explorer|csrss|LogonUI)\.exe"
)


class Occupancy(NamedTuple):
    state: Literal["free", "working", "held", "fault", "unknown"]
    since: float | None = None
    """When it was last seen to work if it is held, or the time of its fault's event."""
    since_is_lower_bound: bool = False
    """It was held idle when watching began, so it has been for at least that long."""
    jobs: Sequence[JobState] = ()
    """Those that take it. None do if it is taken by processes that cannot be seen."""

    def text(self, moment: float) -> str:
        if self.state != HELD or self.since is None:
            return self.state
        length = format_duration(round(moment - self.since))
        return f"held idle for {'at least ' * self.since_is_lower_bound}{length}"


class Thresholds(NamedTuple):
    """What a GPU's readings must reach, given its processes."""

    takers: list[Usage]
    """All but a desktop's."""
    working_pct: float
    held_mib: float


class _Rest(NamedTuple):
    """A run of samples in which a GPU was idle, and its memory in use."""

    start: float
    end: float
    began_with: Literal["work", "allocation", "watching"]


class _Jobs(Sequence[JobState]):
    """Found when first asked for: a list of hosts shows the jobs of only a few of its GPUs."""

    def __init__(self, find: Callable[[], list[JobState]]) -> None:
        self._find = find

    @cached_property
    def _found(self) -> list[JobState]:
        return self._find()

    def __len__(self) -> int:
        return len(self._found)

    def __getitem__(self, place: Any) -> Any:
        return self._found[place]

    def __iter__(self) -> Iterator[JobState]:
        return iter(self._found)


class _Lists:
    """The processes and jobs of one moment, sorted once for all GPUs."""

    def __init__(self, moment: float, usages: Sequence[Usage] | None, sources: object) -> None:
        self.moment, self.sources = moment, sources
        self.by_gpu: dict[str, list[Usage]] = {}
        for usage in usages or ():
            self.by_gpu.setdefault(usage.gpu, []).append(usage)
        self.jobs: dict[int, tuple[int, JobState]] | None = None
        """By the PIDs on a GPU, each with its place in the list of jobs."""


@dataclass
class _Memo:
    rests: dict[str, _Rest] = field(default_factory=dict)
    events: tuple[int, int] = 0, 0
    faults: list[Event] = field(default_factory=list)
    back_at_work: dict[Event, tuple[float, float]] = field(default_factory=dict)
    """After each fault: how far that was looked for, and when it was found."""
    lists: "_Lists | None" = None


_memos: WeakKeyDictionary[Timeline, _Memo] = WeakKeyDictionary()


def allocatable(gpus: Sequence[Gpu]) -> list[Gpu]:
    """What a job can be given: MIG instances in place of their GPU."""
    divided = {gpu.index for gpu in gpus if gpu.instance is not None}
    return [gpu for gpu in gpus if gpu.instance is not None or gpu.index not in divided]


def occupancy(
    timeline: Timeline,
    gpu: Gpu,
    row: int,
    readings: Readings | None = None,
    *,
    within: str | None = None,
) -> Occupancy:
    """A GPU that is divided is free only if all of its instances are.

    One that Slurm has allocated is held, except for whoever asks from `within` that job.
    """
    moment, readings = float(timeline.times[row]), readings or timeline.readings(row)
    listed = (lists := _lists(timeline, moment)).by_gpu.get(gpu.key, [])
    if trouble := _trouble(timeline, gpu, moment, readings):
        return trouble._replace(jobs=_jobs_of(timeline, lists, _takers(listed)))
    if parts := _instances(timeline, gpu, readings):
        found = [occupancy(timeline, part, row, readings) for part in parts]
        ranks = FAULT, WORKING, HELD, UNKNOWN, FREE
        first = min(found, key=lambda it: (ranks.index(it.state), -(it.since or 0)))
        return first._replace(jobs=[*{id(job): job for it in found for job in it.jobs}.values()])
    values = readings.get(gpu.key, {})
    takers, is_loaded, is_held = _use(gpu, listed, values)
    given = allocated_to(timeline, gpu, moment, within)
    if not (is_loaded or is_held or given):
        return Occupancy("free" if _is_known(timeline, gpu, moment, readings) else "unknown")
    jobs: Sequence[JobState] = _Jobs(partial(_jobs_of, timeline, lists, takers))
    if given and not takers:
        jobs = [JobState(it, (gpu.key,)) for it in given if it.id]
    if is_loaded or (
        is_held and values.keys().isdisjoint(LOADS[:2])
    ):  # Without a load, idleness is unproven.
        return Occupancy("working", jobs=jobs)
    rest = _rest(timeline, gpu, row, listed)
    if not is_held:
        since = max(rest.start, *(it.started or 0 for it in given))
        is_lower_bound = rest.began_with == "watching" and since == rest.start
        return Occupancy("held", min(moment, since) if given[0].id else None, is_lower_bound, jobs)
    if moment - rest.start < PAUSE_S and (
        rest.began_with == "work" or any((it.cpu_pct or 0) >= _ACTIVE_CPU_PCT for it in jobs)
    ):
        return Occupancy("working", jobs=jobs)
    arrived = min((usage.process.started or 0 for usage in takers), default=0)
    is_lower_bound = rest.began_with == "watching" and arrived < rest.start
    return Occupancy("held", min(moment, max(rest.start, arrived)), is_lower_bound, jobs)


def is_free(timeline: Timeline, gpu: Gpu, moment: float, readings: Readings) -> bool | None:
    """As `occupancy` has it, for readings that are at hand. None where that is not known."""
    if trouble := _trouble(timeline, gpu, moment, readings):
        return False if trouble.state == FAULT else None
    if parts := _instances(timeline, gpu, readings):
        found = {is_free(timeline, part, moment, readings) for part in parts}
        return False if False in found else None if None in found else True
    listed = _lists(timeline, moment).by_gpu.get(gpu.key, [])
    if any(_use(gpu, listed, readings.get(gpu.key, {}))[1:]) or allocated_to(timeline, gpu, moment):
        return False
    return _is_known(timeline, gpu, moment, readings) or None


def allocated_to(
    timeline: Timeline, gpu: Gpu, moment: float, within: str | None = None
) -> list[Job]:
    """Slurm's jobs, but for the one named, and any unnamed one, which may be that."""
    own = (within, "") if within else ()
    entries = timeline.allocations.at(moment + HALF_TICK, timeline.interval)
    return [it.job for it in entries if gpu.key in it.gpus and it.job.id not in own]


def _instances(timeline: Timeline, gpu: Gpu, readings: Readings) -> list[Gpu]:
    others = timeline.system.gpus if gpu.instance is None else ()
    return [
        it
        for it in others
        if it.index == gpu.index
        and it is not gpu
        and it.instance is not None
        and it.key in readings
    ]


def _is_known(timeline: Timeline, gpu: Gpu, moment: float, readings: Readings) -> bool:
    values = readings.get(gpu.key, {})
    if "mem_used_mib" in values:
        return True
    is_listed = "processes" not in gpu.missing and timeline.processes.at(moment) is not None
    return (is_listed and len(values) > 1) or state_in(readings, gpu.key) is State.ASLEEP


def _trouble(timeline: Timeline, gpu: Gpu, moment: float, readings: Readings) -> Occupancy | None:
    if (state := state_in(readings, gpu.key)) is State.DENIED:
        return Occupancy("unknown")
    memo, events = _memo(timeline), timeline.events
    if memo.events != (seen := (id(events), len(events))):
        memo.events = seen
        memo.faults = [
            it for it in events if it.kind == RECOVERED or (it.kind in GPU_ERRORS and it.is_serious)
        ]
    if state is State.OK and not memo.faults:
        return None
    cards = [it for it in timeline.system.gpus if it.order == (gpu.index, -1)] or [gpu]
    keys = gpu.key, cards[0].key
    fault = next((it for it in reversed(memo.faults) if it.gpu in keys and it.time <= moment), None)
    if fault and fault.kind == UNHEALTHY:  # Work does not cure it.
        lasting = still_unhealthy(timeline.events_within(Span(fault.time, moment)))
        fault = fault if fault in lasting and not timeline.health.has_cured(fault, moment) else None
    elif fault and (fault.kind == RECOVERED or moment >= _back_at_work(timeline, gpu, fault, memo)):
        fault = None
    if fault or state in (State.LOST, State.STALLED):
        return Occupancy("fault", fault.time if fault else None)
    return None


def _back_at_work(timeline: Timeline, gpu: Gpu, fault: Event, memo: _Memo) -> float:
    """A fault counts until the GPU is seen to work, later than a pause after it."""
    searched, found = memo.back_at_work.get(fault, (fault.time + PAUSE_S, math.inf))
    if found == math.inf and len(timeline) and searched < timeline.span.end:
        rows = slice(int(timeline.times.searchsorted(searched)), len(timeline))
        if len(busy := np.flatnonzero(_busy(timeline, gpu, rows, IDLE_BELOW))):
            found = float(timeline.times[rows][busy[0]])
        memo.back_at_work[fault] = timeline.span.end, found
    return found


def _is_display(usage: Usage) -> bool:
    return usage.kind != COMPUTE and _runs_display(usage.process.command or "")


@lru_cache(maxsize=1024)
def _runs_display(command: str) -> bool:
    """As its executable: a script may have any name."""
    name = program_name(command)
    return bool(_DISPLAY.fullmatch(name)) and name == program_name(command.partition(" ")[0])


def _memo(timeline: Timeline) -> _Memo:
    return _memos.get(timeline) or _memos.setdefault(timeline, _Memo())


def _lists(timeline: Timeline, moment: float) -> _Lists:
    memo = _memo(timeline)
    processes, jobs = timeline.processes, timeline.jobs
    sources = timeline.system, processes, len(processes.pages), jobs, len(jobs.pages)
    if not memo.lists or (memo.lists.moment, memo.lists.sources) != (moment, sources):
        memo.lists = _Lists(moment, timeline.processes.at(moment), sources)
    return memo.lists


def _takers(listed: list[Usage]) -> list[Usage]:
    """All but a desktop: its display server, and the windows that rest on it."""
    others = [usage for usage in listed if not _is_display(usage)]
    return others if len(others) == len(listed) else [it for it in others if not _is_window(it)]


def _is_window(usage: Usage) -> bool:
    """Windows lists every window as both kinds, without its memory."""
    draws = usage.kind == GRAPHICS or (usage.kind == BOTH and usage.mem_used_mib is None)
    is_small = (usage.mem_used_mib or 0) < _WINDOW_MIB
    return draws and is_small and (usage.gpu_util_pct or 0) < DESKTOP_BELOW


def thresholds(gpu: Gpu, listed: list[Usage]) -> Thresholds:
    takers = _takers(listed)
    has_desktop = len(takers) < len(listed)
    if not has_desktop:
        load = IDLE_BELOW if takers else DESKTOP_BELOW
    elif None in (loads := [it.gpu_util_pct for it in listed if it not in takers]):
        load = DESKTOP_BELOW if takers else _DESKTOP_MAY_REACH_PCT
    else:
        load = DESKTOP_BELOW + sum(filter(None, loads))
    if takers:
        return Thresholds(takers, load, 0)
    if None in (sizes := [usage.mem_used_mib for usage in listed]):
        return Thresholds(takers, load, math.inf)
    unseen = UNSEEN_WITH_OVERHEAD_MIB if has_desktop else _least_unseen_mib(gpu)
    return Thresholds(takers, load, unseen + sum(filter(None, sizes)))


def _use(
    gpu: Gpu, listed: list[Usage], values: Mapping[str, float]
) -> tuple[list[Usage], bool, bool]:
    """Who takes it, whether it has a load that is no desktop's, and whether its memory is held."""
    takers, least_load, least_mib = thresholds(gpu, listed)
    is_loaded = max([values.get(metric, 0) for metric in LOADS]) >= least_load or (
        "gpu_util_pct" not in values and values.get("sm_active_pct", 0) >= ONE_SM_FROM
    )
    return takers, is_loaded, values.get("mem_used_mib", 0) >= least_mib


def _least_unseen_mib(gpu: Gpu) -> int:
    major = (gpu.driver or "").partition(".")[0]
    is_exact = gpu.is_nvidia and major.isdecimal() and len(major) < 6 and int(major) >= 510
    return _UNSEEN_MIB if is_exact else UNSEEN_WITH_OVERHEAD_MIB


def _jobs_of(timeline: Timeline, lists: _Lists, takers: Sequence[Usage]) -> list[JobState]:
    if not takers:
        return []
    if lists.jobs is None:
        lists.jobs = {
            member.process.pid: (place, state)
            for place, state in enumerate(jobs_at(timeline, lists.moment) or ())
            for member in state.members
            if member.usages
        }
    found = dict(filter(None, (lists.jobs.get(usage.process.pid) for usage in takers)))
    return [found[place] for place in sorted(found)]


def _busy(timeline: Timeline, gpu: Gpu, rows: slice, least: float) -> Mask:
    loads = timeline.table(tuple([(gpu.key, metric) for metric in LOADS]), rows)
    busy: Mask = np.fmax.reduce(loads) >= least
    if timeline.has(gpu.key, "sm_active_pct") and not timeline.has(gpu.key, "gpu_util_pct"):
        busy |= loads[LOADS.index("sm_active_pct")] >= ONE_SM_FROM
    return busy


def _rest(timeline: Timeline, gpu: Gpu, row: int, listed: Sequence[Usage]) -> _Rest:
    """The one that the row is in. Only rows that were not looked at before are read."""
    rests, times = _memo(timeline).rests, timeline.times
    moment, known = float(times[row]), rests.get(gpu.key)
    if known and known.start <= moment <= known.end:
        return known
    if known and not times[0] <= known.end < moment:
        known = None
    has_desktop = any(map(_is_display, listed))
    least = DESKTOP_BELOW if has_desktop else IDLE_BELOW
    memory = partial(timeline.table, ((gpu.key, "mem_used_mib"),))
    empty = min(_UNSEEN_MIB, memory(slice(row, row + 1)).item() / 2)

    def breaks(rows: slice) -> Mask:
        later = slice(rows.start + 1, rows.stop + 1)
        before_gap = times[later] - times[rows] > timeline.weights[later] + PAUSE_S
        found: Mask = before_gap | (memory(rows)[0] < empty)
        return found | _busy(timeline, gpu, rows, least)

    last = _last_row(breaks, int(times.searchsorted(known.end)) if known else 0, row)
    if last is None:
        rest = known._replace(end=moment) if known else _Rest(float(times[0]), moment, "watching")
    elif times[last + 1] - times[last] > timeline.weights[last + 1] + PAUSE_S:
        rest = _Rest(float(times[last + 1]), moment, "watching")
    elif memory(slice(last, last + 1)).item() < empty:
        rest = _Rest(float(times[last + 1]), moment, "allocation")
    else:
        rest = _Rest(float(times[last]), moment, "work")
    rests[gpu.key] = rest
    return rest


def _last_row(test: Callable[[slice], Mask], first: int, stop: int) -> int | None:
    """In windows that grow, so that the cost goes by how far back it is."""
    size = 128
    while stop > first:
        start = max(first, stop - size)
        if len(found := test(slice(start, stop)).nonzero()[0]):
            return start + int(found[-1])
        stop, size = start, size * 8
    return None
