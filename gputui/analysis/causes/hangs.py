"""A job that has stopped making progress, and where each of its ranks stands."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gputui.analysis.causes import thresholds as at
from gputui.analysis.causes.frameworks import (
    Doing,
    Frames,
    doing,
    location_of,
    own_frames,
    polls,
    sleeps,
)
from gputui.analysis.causes.progress import has_stopped, has_succeeded, progress_of
from gputui.analysis.causes.results import Location
from gputui.analysis.causes.stages import as_it_was
from gputui.analysis.causes.subject import records_of
from gputui.analysis.diagnosis.readings import Mask
from gputui.analysis.jobs import JobState, short_command
from gputui.model.blocks import Values
from gputui.model.jobs import RANK, is_rank
from gputui.model.stacks import TORN, Inspection, StackSample
from gputui.model.system import HOST, Gpu
from gputui.model.timeline import Span, Timeline
from gputui.text import count, some_of
from gputui.units import format_duration

_UNITS = "tensor_active_pct", "fp16_active_pct", "fp32_active_pct", "fp64_active_pct", "dram_bw_pct"
_LOADS = "gpu_util_pct", "sm_active_pct"
_LINKS = "pcie_rx_mib_s", "pcie_tx_mib_s", "nvlink_rx_mib_s"
_AWAITS_REQUESTS = re.compile(
    r"ipykernel|ipython|jupyter|(\b|_)serv(e|er|ing)(\b|_)|tritonserver|vllm|sglang|ollama"
    r"|uvicorn|gunicorn|gradio|streamlit|comfyui",
    re.IGNORECASE,
)
_EXCUSES = Doing.COMPILING, Doing.SAVING, Doing.IMPORTING, Doing.SERVING
_WAITING = Doing.COMMUNICATING, Doing.SYNCHRONISING, Doing.LAUNCHING
_STACK_PAGES = 4


class Stand(NamedTuple):
    """Where one or more ranks are."""

    who: str
    location: Location | None
    doing: Doing
    is_odd: bool = False

    def __str__(self) -> str:
        if (it := self.location) is None:
            return f"{self.who}: in a library"
        return f"{self.who}: {it}" + f"    {it.source}" * bool(it.source)


class Hang(NamedTuple):
    since: float
    spinning: bool
    """A kernel never ends, as in a collective that waits for a peer."""
    gpus: tuple[Gpu, ...]
    text: str
    stands: tuple[Stand, ...] = ()
    """Where stacks were taken. The rank that differs comes first."""
    has_worked: bool = True
    """It was seen at work before."""
    stacks: int = 0


def find_hang(timeline: Timeline, job: JobState, moment: float) -> Hang | None:
    """From the samples up to that moment. For a job that works, it reads only the last of them."""
    gpus = tuple(gpu for gpu in timeline.system.gpus if gpu.key in job.gpus)
    rows = timeline.rows(Span(job.job.started or timeline.span.start, moment))
    if not gpus or rows.stop - rows.start < 3 or job.only_draws:
        return None
    return _by_load(timeline, job, gpus, rows, moment) or _by_log(timeline, job, gpus, moment)


def _by_log(timeline: Timeline, job: JobState, gpus: tuple[Gpu, ...], moment: float) -> Hang | None:
    """A job that logged its steps and has stopped is hung even if it keeps a core or a GPU busy.

    A GPU that still moves data may be evaluating, which few jobs log.
    """
    progress = progress_of(timeline, job, moment)
    if not progress or awaits_requests(job) or not has_stopped(timeline, job, progress, moment):
        return None
    since = progress.last
    rows = timeline.rows(Span((since + moment) / 2, moment))
    spinning = []
    for gpu in gpus:
        is_idle, spins = _stalls(timeline, gpu, rows)
        is_blind = not timeline.has(gpu.key, "dram_bw_pct")
        spins |= is_blind & (timeline.values(gpu.key, "mem_util_pct")[rows] == 0) & ~is_idle
        if not (len(spins) and (is_idle | spins).all()):
            return None
        spinning += [gpu] * bool(spins[-1])
    samples = _samples_of(timeline, job, Span(since, moment))
    if any(it.state == "T" for it in job.members) or (samples and not _stand_still(samples)):
        return None
    # Work on the CPU, such as saving, gets longer, unless stacks show that it stands still.
    if not (spinning or samples or moment - since >= at.SILENT_ON_CPU_S):
        return None
    silence = f"it has stopped logging {progress.metric.id}"
    text = _describe(gpus, spinning, moment - since, silence)
    stands = where_each_stands(samples, _ranks(job))
    return Hang(since, bool(spinning), gpus, text, stands, True, len(samples))


def _by_load(
    timeline: Timeline, job: JobState, gpus: tuple[Gpu, ...], rows: slice, moment: float
) -> Hang | None:
    last = slice(rows.stop - 1, rows.stop)
    if (spinning := _spinning(timeline, gpus, last)) is None:
        return None
    # A range's members may be those of an earlier step of its script.
    job = as_it_was(timeline, job, moment) if job.first_seen else job
    if job.gpu_util_pct == 0 and _is_shared(timeline, job, moment):
        spinning = []  # The kernel is another job's.
    if not spinning and awaits_requests(job):
        return None
    times, seconds = timeline.times[rows], timeline.weights[rows]
    is_stalled = np.logical_and.reduce([np.logical_or(*_stalls(timeline, g, rows)) for g in gpus])
    working = np.flatnonzero(~is_stalled)
    stalled = float(times[working[-1] if len(working) else 0])
    least = at.SPUN_FROM_S if spinning else at.IDLED_FROM_S
    if times[-1] - stalled < least:  # Before any process list is read.
        return None
    since = max(stalled, _last_progress(timeline, job, gpus, rows))
    if (lasted := float(times[-1]) - since) < least:
        return None
    load = np.fmax.reduce([timeline.values(g.key, it)[rows] for g in gpus for it in _LOADS])
    worked = np.cumsum(seconds * (load >= at.WORKING_FROM) * ~is_stalled)
    under_way = times[working[worked[working] >= at.WORKED_FROM_S]]
    paused = under_way[:-1][np.diff(under_way) * at.PAUSE_RATIO > lasted]
    if len(paused) and _held_gpu(timeline, job, float(paused[-1])):  # Else it was another job's.
        return None
    samples = _samples_of(timeline, job, Span(since, moment))
    if samples and not _stand_still(samples):
        return None
    mains = [(it.pid, it.main) for it in samples if it.main]
    is_stuck = any(not sleeps(main.frames) for _, main in mains)
    if not (spinning or is_stuck or lasted >= min(worked[-1], at.IDLED_ANYHOW_S)):
        return None
    if not spinning and lasted < worked[-1] and has_succeeded(timeline, job, since):
        return None  # It only waited at its end, as for an upload.
    # CUDA and MPI keep a core busy while they wait, and so does a loop that polls.
    waits = Counter(
        pid for pid, it in mains if doing(it) is Doing.COMMUNICATING or polls(it.frames)
    )
    looks, keys = Counter(pid for pid, _ in mains), {gpu.key for gpu in spinning}
    waiting = {pid for pid in waits if waits[pid] >= at.STANDING_FROM * looks[pid]}
    waiting.update(it.process.pid for it in job.members for use in it.usages if use.gpu in keys)
    if not _rests(timeline, job, waiting, last):
        return None
    # Without earlier work, an idle job may never have begun, and a spin may be all that it does.
    is_certain = any(timeline.has(gpu.key, "sm_active_pct") for gpu in spinning) and (
        (job.job.started or np.inf) < timeline.span.start - at.SPUN_FROM_S
    )
    is_unusual = not spinning or len(gpus) > 1 or worked[-1] >= at.BRIEFLY_WORKED_FROM_S
    has_worked = worked[-1] >= at.WORKED_FROM_S and _was_its_work(timeline, job, stalled)
    if not (has_worked or is_certain or (samples and is_unusual)):
        return None
    stands = where_each_stands(samples, _ranks(job))
    text = _describe(gpus, spinning, lasted)
    return Hang(since, bool(spinning), gpus, text, stands, bool(has_worked), len(samples))


def _spinning(timeline: Timeline, gpus: tuple[Gpu, ...], row: slice) -> list[Gpu] | None:
    """None if any of them works."""
    spinning: list[Gpu] = []
    for gpu in gpus:
        (is_idle,), (spins,) = _stalls(timeline, gpu, row)
        if not (is_idle or spins):
            return None
        spinning += [gpu] * bool(spins)
    return spinning


def lasting_hang(timeline: Timeline, job: JobState, moment: float) -> Hang | None:
    """With hindsight: a job that soon works again was not hung, and one that ends takes a while."""
    step, last = max(1.0, timeline.interval), job.ended or timeline.span.end
    later = min(last, moment + at.IDLED_ANYHOW_S)
    is_ending = later == last and (job.ended or job.job.own)
    for before in range(at.ENDS_WITHIN_STEPS + 1 if is_ending else 1):
        then = later - before * step
        if hang := find_hang(timeline, job, then):
            if then <= moment:
                return hang
            return find_hang(timeline, job, moment) if hang.since < moment else None
    return None


def awaits_requests(job: JobState) -> bool:
    """A notebook or a server, which is idle by design."""
    program, *arguments = short_command(job.job.command).split() or [job.job.name or ""]
    is_prompt = not arguments and re.fullmatch(r"python[\d.]*", program)
    return bool(is_prompt or _AWAITS_REQUESTS.search(program) or arguments[:1] == ["serve"])


def where_each_stands(
    samples: Iterable[StackSample], names: Mapping[int, str] = {}
) -> tuple[Stand, ...]:
    """One for each place at which main threads stand. `names` has roles, by PID."""
    seen: dict[int, Counter[tuple[Frames, Doing]]] = defaultdict(Counter)
    for sample in samples:
        if (main := sample.main) and main.frames:
            seen[sample.pid][own_frames(main.frames), doing(main)] += 1
    groups: dict[tuple[Frames, Doing], list[str]] = defaultdict(list)
    for pid in sorted(seen):
        groups[seen[pid].most_common(1)[0][0]].append(names.get(pid) or f"process {pid}")
    # Of two that differ, the one that waits for the other is not at fault.
    order = sorted(groups, key=lambda it: (len(groups[it]), it[1] in _WAITING))
    weights = [(len(groups[it]), it[1] in _WAITING) for it in order]
    has_odd = len(order) > 1 and weights[0] < weights[1]
    return tuple(
        Stand(_joined(groups[it]), location_of(it[0]), it[1], has_odd and it == order[0])
        for it in order
    )


def _stalls(timeline: Timeline, gpu: Gpu, rows: slice) -> tuple[Mask, Mask]:
    """In which rows it was idle, and in which it ran a kernel that moved no data."""

    def column(metric: str) -> Values:
        return timeline.values(gpu.key, metric)[rows]

    load, sms = column("gpu_util_pct"), column("sm_active_pct")
    linked = np.fmax.reduce([column(metric) for metric in _LINKS]) >= at.SPIN_LINK_BELOW_MIB_S
    is_idle = (np.fmax(load, sms) < at.IDLE_BELOW) & ~linked
    units = np.fmax.reduce([column(metric) for metric in _UNITS])
    by_counters = (sms < at.SPIN_SMS_BELOW) & (units < at.SPIN_UNITS_BELOW)
    is_cool = column("power_w") < at.SPIN_POWER_BELOW * column("power_limit_w")
    by_estimate = np.isnan(units) & (column("mem_util_pct") == 0) & is_cool
    return is_idle, (load >= at.SPIN_LOAD_FROM) & (by_counters | by_estimate) & ~linked


def _ranks(job: JobState) -> dict[int, str]:
    return {it.process.pid: it.role for it in job.members if is_rank(it.role)}


def _is_shared(timeline: Timeline, job: JobState, moment: float) -> bool:
    usages, pids = timeline.processes.at(moment) or (), job.pids
    return any(it.gpu in job.gpus and it.process.pid not in pids for it in usages)


def _held_gpu(timeline: Timeline, job: JobState, moment: float) -> bool:
    return not job.pids.isdisjoint(it.process.pid for it in timeline.processes.at(moment) or ())


def _was_its_work(timeline: Timeline, job: JobState, until: float) -> bool:
    """Not that of another job on the same GPU. Processes' loads are read seconds apart."""
    lists, pids = timeline.processes.between(until - 5, until), job.pids
    usages = [it for shot in lists for it in shot.usages if it.gpu in job.gpus]
    own = [it for it in usages if it.process.pid in pids]
    return len(own) == len(usages) or any(it.gpu_util_pct for it in own)


def _last_progress(timeline: Timeline, job: JobState, gpus: Sequence[Gpu], rows: slice) -> float:
    """When its memory last changed, a kernel ended, a label began, or it logged."""
    times = timeline.times[rows]
    moments = [float(times[0]), job.first_seen or 0.0]
    for gpu in gpus:
        changes = np.flatnonzero(
            np.abs(np.diff(timeline.values(gpu.key, "mem_used_mib")[rows])) > 0
        )
        if len(changes) and not _is_shared(timeline, job, float(times[changes[-1]])):
            moments.append(float(times[changes[-1] + 1]))
    if progress := progress_of(timeline, job, float(times[-1])):
        moments.append(min(progress.last, float(times[-1])))
    if job.job.own:
        moments += [label.start for label in timeline.labels.values()]
        # Not a batch's end: that of a stuck kernel comes only as the hang ends.
        moments += [batch.start_ns / 1e9 for batch in timeline.kernels.batches[-1:]]
    return max(moment for moment in moments if moment <= times[-1])


def _samples_of(timeline: Timeline, job: JobState, span: Span) -> list[StackSample]:
    """Of the processes on its GPUs, and the ranks."""
    start = span.start + min(1, span.duration / 4)  # The host may lag behind its last kernel.
    records = records_of(timeline, job, Span(start, span.end), _STACK_PAGES)
    pids = {it.process.pid for it in job.members if it.usages or is_rank(it.role)}
    pids.update(it.pid for it in records if isinstance(it, Inspection) and it.on_gpu)
    return [it for it in records if isinstance(it, StackSample) and it.pid in pids]


def _stand_still(samples: Sequence[StackSample]) -> bool:
    mains = [(it.pid, it.main) for it in samples if it.main]
    looks = Counter(pid for pid, _ in mains)
    places: dict[int, Counter[Frames]] = {pid: Counter() for pid in looks}
    for pid, main in mains:
        if main.frames != (TORN,) and doing(main) not in _EXCUSES:
            places[pid][own_frames(main.frames)] += 1
    return all(
        sum(number for _, number in places[pid].most_common(2)) >= at.STANDING_FROM * looks[pid]
        for pid in looks
    )


def _rests(timeline: Timeline, job: JobState, waiting: Collection[int], last: slice) -> bool:
    """A job that saves, compiles or evaluates on the CPU uses it. A stopped one is not hung."""
    family = [
        it for it in timeline.activities_at(timeline.times[last][0]) if it.job.id == job.job.id
    ]
    if not family:
        return bool(waiting or timeline.values(HOST, "cpu_busiest_core_pct")[last][0] < 50)
    others = [it for it in family if it.process.pid not in waiting]
    return all((it.cpu_pct or 0) < at.RESTING_CPU_BELOW and it.state != "T" for it in others)


def _describe(gpus: Sequence[Gpu], spinning: Sequence[Gpu], lasted: float, sign: str = "") -> str:
    def named(some: Sequence[Gpu], verb: str, plural: str) -> str:
        tags = some_of(gpu.tag for gpu in some)
        return f"GPU {tags} {verb}" if len(some) == 1 else f"GPUs {tags} {plural}"

    parts = []
    if spinning:
        parts.append(f"{named(spinning, 'spins', 'spin')} at 100% in a kernel that moves no data")
    if idle := [gpu for gpu in gpus if gpu not in spinning]:
        parts.append(named(idle, "is idle", "are idle"))
    resting = f", and {sign}" if sign else "" if spinning else ", and the job only waits"
    return f"no progress for {format_duration(round(lasted))}: {', and '.join(parts)}{resting}"


def _joined(names: Sequence[str]) -> str:
    if len(names) > 1 and all(map(is_rank, names)):
        return "ranks " + some_of(name.removeprefix(RANK) for name in names)
    return names[0] if len(names) == 1 else count(len(names), "process")
