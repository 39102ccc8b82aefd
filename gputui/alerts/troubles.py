"""What may be wrong on a host at one moment: a hang, full memory, an idle holder, a fault."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gputui.alerts import messages
from gputui.alerts.incidents import Incidents, Trouble
from gputui.alerts.messages import Alert
from gputui.alerts.settings import AlertSettings
from gputui.analysis.causes.hangs import Hang, find_hang
from gputui.analysis.diagnosis.rules import IDLE_BELOW
from gputui.analysis.health import Problem, Status, check_health
from gputui.analysis.jobs import JobState
from gputui.analysis.occupancy import HELD, allocatable, occupancy
from gputui.model.annotations import HOST_DOWN, standing_outage
from gputui.model.jobs import Job
from gputui.model.samples import Readings
from gputui.model.system import HOST, Gpu, State
from gputui.model.timeline import Span, Timeline
from gputui.reports.health import remedy
from gputui.text import capitalised
from gputui.units import format_duration, format_mib, format_share

_STACKS_S = 3.0
_WRITING_FROM_MIB_S, _WRITING_PATIENCE = 10.0, 5
"""A host that writes or uploads may be saving a checkpoint, so a hang must last longer."""
_CROWDED_FROM, _FULL_FROM = 0.85, 0.97
_GROWTH_WINDOWS_S = 3600.0, 600.0, 60.0, 8.0
_GROWTH_PARTS, _LEAST_STEP = 4, 0.0005
_STAYS_FULL_S = 10.0
"""Growth that stops short within this was a load, and a job that dies within it says so itself."""
_TOO_SOON_S = 20.0
"""Nobody can act on a warning of less, so it waits for the growth to stop, or the job to fail."""
_CASCADE_S, _STALL_S, _WARNING_S, _WARNING_CALM_S = 2.0, 5.0, 30.0, 600.0
_LOST_S, _BACK_S = 5.0, 30.0


class Look(NamedTuple):
    """One host, as of its last sample."""

    name: str
    timeline: Timeline
    readings: Readings
    jobs: Sequence[JobState]
    """Those that the user wants to hear of."""
    settings: AlertSettings
    incidents: Incidents

    @property
    def now(self) -> float:
        return self.timeline.span.end

    def alert(
        self, kind: str, what: str, details: Sequence[str], gpus: Sequence[Gpu], job: Job | None
    ) -> Alert:
        return Alert(kind, self.now, self.name, what, details, [it.tag for it in gpus], job)


def name_of(job: Job) -> str:
    return job.name or f"job {job.id}"


class Hangs:
    """Takes a job's stacks before it calls it hung, since they may show it saving or compiling."""

    def __init__(self, take_stacks: Callable[[int, float], object] | None) -> None:
        self._take_stacks = take_stacks
        self._asked: dict[str, float] = {}

    def troubles(self, look: Look) -> Iterator[Trouble]:
        asked, self._asked = self._asked, {}
        for state in look.jobs:
            job, key = state.job, (messages.JOB_HUNG, state.job.id)
            hang = find_hang(look.timeline, state, look.now)
            if told := look.incidents.told(key):
                if hang or not _works(look, state):
                    yield told
            elif hang and look.now - hang.since >= _patience(look):
                pids = [
                    it.process.pid for it in state.members if it.usages and not it.process.warning
                ]
                if self._take_stacks and pids and job.id not in asked:
                    self._take_stacks(pids[0], _STACKS_S - 1)
                self._asked[job.id] = since = asked.get(job.id, look.now)
                if not self._take_stacks or look.now - since >= _STACKS_S:
                    alert = _hung(look, job, hang)
                    yield Trouble(key, alert, f"{name_of(job)} is making progress again")


def _works(look: Look, job: JobState) -> bool:
    loads = (look.readings.get(key, {}) for key in job.gpus)
    return any(it.get("gpu_util_pct", it.get("sm_active_pct", 0)) >= IDLE_BELOW for it in loads)


def _patience(look: Look) -> float:
    seconds = look.settings.hung_after
    rows = look.timeline.rows(Span(look.now - seconds / 2, look.now))
    rates = (look.timeline.values(HOST, f"{it}_mib_s")[rows] for it in ("disk_write", "net_tx"))
    is_writing = any(np.nansum(it) >= _WRITING_FROM_MIB_S * max(1, len(it)) for it in rates)
    return seconds * (_WRITING_PATIENCE if is_writing else 1)


def _hung(look: Look, job: Job, hang: Hang) -> Alert:
    stands = [f"{it}" + " (the odd one)" * it.is_odd for it in hang.stands]
    cause = "A collective may be waiting for a rank that never joined it." * hang.spinning
    unseen = f"`gputui why {job.pid}` says where it stands, or why it cannot." * bool(job.pid)
    details = [f"{capitalised(hang.text)}.", cause, *(stands or [unseen])]
    alert = look.alert(messages.JOB_HUNG, f"{name_of(job)} is hung", details, hang.gpus, job)
    return alert._replace(since=hang.since)


def filling_memory(look: Look) -> Iterator[Trouble]:
    """Many programs take nearly all of it by design, so only memory that grows counts."""
    for state in look.jobs:
        key = messages.MEMORY_FULL, state.job.id
        shares = {gpu: it for gpu in state.gpus if (it := _share(look, gpu)) >= _CROWDED_FROM}
        if told := look.incidents.told(key):
            yield from [told] * bool(shares or not state.gpus)
        elif shares:
            fullest = max(shares, key=shares.__getitem__)
            growth = _growth(look, fullest)
            if growth or (key in look.incidents and shares[fullest] >= _FULL_FROM):
                alert = _filling(look, state, fullest, growth)
                wait = math.inf if growth and growth[1] < _TOO_SOON_S else _STAYS_FULL_S
                yield Trouble(key, alert, f"{name_of(state.job)} has room again", wait)


def _gpu(look: Look, key: str) -> Gpu:
    return next(it for it in look.timeline.system.gpus if it.key == key)


def _size(look: Look, key: str) -> float:
    reserved = _gpu(look, key).limits.get("mem_reserved_mib", 0)
    return max(1.0, look.readings.get(key, {}).get("mem_total_mib", math.inf) - reserved)


def _share(look: Look, key: str) -> float:
    return look.readings.get(key, {}).get("mem_used_mib", 0) / _size(look, key)


def _growth(look: Look, key: str) -> tuple[float, float] | None:
    """For how long it has risen steadily, and when it is full, if that is no further off."""
    timeline, size = look.timeline, _size(look, key)
    used = timeline.values(key, "mem_used_mib")
    for window in _GROWTH_WINDOWS_S:
        edges = look.now - window * np.linspace(1, 0, _GROWTH_PARTS + 1)
        rows = timeline.times.searchsorted(edges + 0.001) - 1
        steps = np.diff(used[rows])
        if rows[0] >= 0 and steps.min() > _LEAST_STEP * size:
            rate = float(min(steps[-1], np.median(steps))) * _GROWTH_PARTS / window
            if (left := (size - float(used[-1])) / rate) <= window:
                return window, max(0.0, left)
    return None


def _filling(look: Look, job: JobState, key: str, growth: tuple[float, float] | None) -> Alert:
    gpu, used = _gpu(look, key), look.readings[key]["mem_used_mib"]
    outlook = "It has just grown to that."
    if growth:
        left = format_duration(max(1, round(growth[1])))
        outlook = f"It keeps growing, and at this rate is full in {left}."
    details = [f"{format_share(used, _size(look, key), 'MiB')} is in use. {outlook}"]
    own = sum(u.mem_used_mib or used for it in job.members for u in it.usages if u.gpu == key)
    if 0 < own < 0.9 * used:
        details.append(f"Other jobs hold {format_mib(used - own)} of it.")
    else:
        details.append("Look for tensors that are kept from step to step, such as a summed loss.")
    what = f"{name_of(job.job)} is about to run out of GPU memory"
    alert = look.alert(messages.MEMORY_FULL, what, details, [gpu], job.job)
    return alert._replace(since=look.now - growth[0] if growth else None)


def idle_holders(look: Look, *, of_anyone: bool) -> Iterator[Trouble]:
    """A job is told once, however many GPUs it holds, and not at all if it was told as hung."""
    held: dict[str, tuple[Job | None, float, list[Gpu]]] = {}
    wanted = {it.job.id for it in look.jobs}
    for gpu in allocatable(look.timeline.system.gpus):
        use = occupancy(look.timeline, gpu, len(look.timeline) - 1, look.readings)
        if use.state == HELD and use.since and look.now - use.since >= look.settings.idle_after:
            job = next((it.job for it in use.jobs if of_anyone or it.job.id in wanted), None)
            if job or of_anyone:
                held.setdefault(job.id if job else "", (job, use.since, []))[2].append(gpu)
    for id_, (job, since, gpus) in held.items():
        if (messages.JOB_HUNG, id_) in look.incidents:
            continue
        who = name_of(job) if job else "a process that cannot be seen"
        which = f"GPU {','.join(it.tag for it in gpus)}"
        used = sum(look.readings[it.key].get("mem_used_mib", 0) for it in gpus)
        what = f"{who} has held {which} idle for {format_duration(round(look.now - since))}"
        details = [f"It keeps {format_mib(used)} and runs nothing." * bool(used)]
        alert = look.alert(messages.HELD_IDLE, what, details, gpus, job)._replace(since=since)
        yield Trouble((messages.HELD_IDLE, id_), alert, f"{which} is no longer held idle", calm=60)


def faults(look: Look) -> Iterator[Trouble]:
    """What `gputui health` would warn of. A program's own fault is told with the job's end."""
    found = check_health(look.timeline)
    yield from _fault(look, None, found.problems)
    for it in found.gpus:
        if it.status is Status.UNKNOWN:
            yield from filter(None, [look.incidents.told((messages.GPU_FAULT, it.gpu.key))])
        else:
            yield from _fault(look, it.gpu, it.problems)


def _fault(look: Look, gpu: Gpu | None, problems: Sequence[Problem]) -> Iterator[Trouble]:
    if not (bad := [it for it in problems if it.status is not Status.OK and it.kind != HOST_DOWN]):
        return
    first, subject = bad[0], f"GPU {gpu.tag}" if gpu else "the driver"
    details = [remedy(first), *(f"Also: {it.text}." for it in bad[1:])]
    what = f"{subject}: {first.text}" if gpu else first.text
    alert = look.alert(messages.GPU_FAULT, what, details, [gpu] if gpu else [], None)
    alert = alert._replace(time=first.time or look.now)
    trouble = Trouble((messages.GPU_FAULT, gpu and gpu.key), alert, f"{subject} is well again")
    if first.status is Status.WARNING:
        wait = _CASCADE_S if first.time else _WARNING_S
        yield trouble._replace(wait=wait, calm=_WARNING_CALM_S, may_pass=not first.time)
    else:
        is_stall = first.kind == str(State.STALLED)
        yield trouble._replace(wait=_STALL_S if is_stall else _CASCADE_S, level=1 + (not is_stall))


def outage(name: str, timeline: Timeline) -> Trouble | None:
    if not (last := standing_outage(timeline.events)):
        return None
    why = f"{capitalised(last.text)}."
    alert = Alert(messages.HOST_LOST, last.time, name, "the host does not answer", [why])
    return Trouble(messages.HOST_LOST, alert, "the host answers again", _LOST_S, _BACK_S)
