"""How much machine a workload needs, beside what it was allowed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from gputui.analysis.causes import Cause, Kind, format_speedup
from gputui.analysis.diagnosis.readings import Mask
from gputui.analysis.diagnosis.rules import Diagnosis, Verdict
from gputui.analysis.phases import Phase
from gputui.analysis.statistics import RowChoice, known, peak, statistics, weighted_mean
from gputui.model.blocks import Times, Values
from gputui.model.processes import Usage
from gputui.model.system import HOST, Gpu
from gputui.model.throttle import WORKING_FROM
from gputui.model.timeline import Span, Timeline
from gputui.text import count
from gputui.units import format_mib, format_value

HEADROOM = 0.2
_SATURATED_FROM = 0.95
_BURST_FROM = 50
"""A load that is work, even if it is too brief to be a phase."""
_OTHERS_CORES = 0.5
"""What a host uses beside a job when nothing else runs on it."""
_PROCESS_SNAPSHOTS = 60
_AT_ITS_LIMIT = Verdict.COMPUTE_BOUND, Verdict.MEMORY_BOUND, Verdict.BALANCED
_REMARKS = {
    Verdict.IDLE: "It is idle nearly all the time, so other work could have the rest.",
    Verdict.HOST_BOUND: "It waits for the host, so more or faster GPUs would not help.",
    Verdict.LAUNCH_BOUND: "It waits for launches, so more or faster GPUs would not help.",
    Verdict.UNDERFILLED: "Its kernels leave SMs unused, so a larger GPU would not help.",
    Verdict.TRANSFER_BOUND: "It waits for copies, so a faster link would help more than a GPU.",
}
_FITTING = {
    Kind.SMALL_BATCH: [Verdict.LAUNCH_BOUND, Verdict.UNDERFILLED],
    Kind.COPIES: [Verdict.TRANSFER_BOUND],
    Kind.PAGEABLE_COPIES: [],
}


@dataclass(frozen=True)
class Requirement:
    p95: float
    peak: float
    with_headroom: float
    installed: float | None
    """What the job may use."""
    machine: float | None = None
    """What the whole machine has."""
    saturated: bool = False
    """It used all that it had, so it may be able to use more."""

    @property
    def is_confined(self) -> bool:
        return self.installed is not None and self.installed != self.machine


class Limits(NamedTuple):
    cores: float | None
    ram_mib: float | None
    processes: int


def process_snapshots(timeline: Timeline, spans: Sequence[Span]) -> list[Sequence[Usage]]:
    """At even steps, since a long run's every list would take seconds to read."""
    chosen = spans[:: 1 + len(spans) // _PROCESS_SNAPSHOTS]
    steps = _PROCESS_SNAPSHOTS // len(chosen)
    moments = (moment for span in chosen for moment in np.linspace(*span, steps + 1).tolist())
    return [timeline.processes.at(moment) or () for moment in moments]


def foreign_gpus(timeline: Timeline, snapshots: Sequence[Sequence[Usage]]) -> set[int]:
    """The indices of those that a wrapped command, which used some other, never touched.

    Under Slurm an idle one stays its own: it was given that, and wastes it.
    """
    indices = {gpu.key: gpu.index for gpu in timeline.system.gpus}
    usages = [usage for snapshot in snapshots for usage in snapshot if usage.gpu in indices]
    if not (own := [usage for usage in usages if usage.process.own]):
        return set()
    found = {indices[usage.gpu] for usage in usages}
    if not any((group := it.process.group) and group.kind == "slurm" for it in own):
        # One that worked may have been its own between two snapshots.
        cards = timeline.system.cards
        loads = {it.index: peak(timeline.values(it.key, "gpu_util_pct")) for it in cards}
        found |= {index for index, it in loads.items() if it is not None and it < WORKING_FROM}
    return found - {indices[usage.gpu] for usage in own}


def job_limits(timeline: Timeline, gpus: Sequence[Gpu], lists: Sequence[Sequence[Usage]]) -> Limits:
    """The widest among the wrapped command's processes or, without any, among all on the GPUs."""
    indices = {gpu.index for gpu in gpus}
    keys = {gpu.key for gpu in timeline.system.gpus if gpu.index in indices}
    snapshots = [{usage.process for usage in snapshot if usage.gpu in keys} for snapshot in lists]
    if any(process.own for snapshot in snapshots for process in snapshot):
        snapshots = [{process for process in snapshot if process.own} for snapshot in snapshots]
    # One whose affinity is unknown could not be read, so it says nothing of its cgroup either.
    read = [
        it for snapshot in snapshots for it in snapshot if it.cores_allowed or it.ram_allowed_mib
    ]
    ram = [process.ram_allowed_mib for process in read]
    return Limits(
        max(known(process.cores_allowed for process in read), default=None),
        None if None in ram else max(known(ram), default=None),
        max(map(len, snapshots)),
    )


class Sizing:
    """Memory is sized by its peak, since running out is fatal, and processors by their p95."""

    def __init__(
        self,
        timeline: Timeline,
        phases: Sequence[tuple[Gpu, Sequence[Phase]]],
        rows: RowChoice,
        weights: Times,
        diagnosis: Diagnosis | None,
        limits: Limits,
        *,
        has_hung: bool = False,
        cause: Cause | None = None,
    ) -> None:
        """A known `cause` has its own advice, which that of the verdict gives way to."""
        self._has_hung, self._cause = has_hung, cause
        self._timeline, self._rows, self._weights = timeline, rows, weights
        self._gpus, self._limits = [gpu for gpu, _ in phases], limits
        self._verdict = diagnosis.verdict if diagnosis else None
        self._is_firm = bool(diagnosis and not diagnosis.estimate)
        self._loads = self._per_gpu("gpu_util_pct")
        work = [self._working(own) for _, own in phases]
        self._works = np.array(work, bool).reshape(self._loads.shape) | (self._loads >= _BURST_FROM)

    @cached_property
    def needs(self) -> dict[str, Requirement | None]:
        """By their keys in a report's JSON."""
        fullest = np.fmax.reduce(self._per_gpu("mem_used_mib"), initial=np.nan)
        size = peak(self._per_gpu("mem_total_mib").ravel())
        framebuffer = self._need(fullest, size, is_memory=True)
        gpus, by_sm = self._in_gpus("gpu_util_pct"), self._in_gpus("sm_active_pct")
        needed = self._share(by_sm, framebuffer) or self._used
        return {
            "framebuffer_mib": framebuffer,
            "gpus": gpus and replace(gpus, with_headroom=needed),
            "gpus_by_sm": by_sm and replace(by_sm, with_headroom=min(by_sm.with_headroom, needed)),
            "cpu_cores": self._cores(),
            "ram_mib": self._ram(),
        }

    @cached_property
    def recommendation(self) -> str | None:
        needs = self.needs
        sentences = [*self._about_gpus(), *self._about_cores(), *_about_memory(needs)]
        return None if self._has_hung else " ".join(sentences) or None

    @cached_property
    def _used(self) -> int:
        """A GPU whose load is unknown cannot be spared."""
        return int((self._works.any(axis=1) | np.isnan(self._loads).all(axis=1)).sum())

    @cached_property
    def _mean_load(self) -> float:
        loads = self._loads[self._works.any(axis=1)]
        means = known(weighted_mean(load, self._weights) for load in loads)
        return sum(means) / max(1, len(means))

    def _per_gpu(self, metric: str) -> Values:
        found = [self._timeline.values(gpu.key, metric)[self._rows] for gpu in self._gpus]
        return np.array(found, np.float32).reshape(len(self._gpus), len(self._weights))

    def _working(self, phases: Sequence[Phase]) -> Mask:
        edges = [phase.span for phase in phases if phase.verdict is not Verdict.IDLE]
        passed = np.searchsorted([*chain(*edges)], self._timeline.times[self._rows])
        inside: Mask = passed % 2 == 1
        return inside

    def _need(
        self, values: Values, size: float | None, *, is_memory: bool = False
    ) -> Requirement | None:
        if not (found := statistics(values, self._weights)):
            return None
        # Long waits between jobs must not hide what a job takes.
        works = self._works.any(axis=0)
        at_work = statistics(values[works], self._weights[works]) or found
        p95 = max(found.p95, at_work.p95)
        basis = found.max if is_memory else p95
        saturated = size is not None and p95 >= _SATURATED_FROM * size
        return Requirement(p95, found.max, basis * (1 + HEADROOM), size, size, saturated)

    def _in_gpus(self, metric: str) -> Requirement | None:
        loads = self._per_gpu(metric)
        if (np.isnan(loads).all(axis=1) & (self._loads > 0).any(axis=1)).any():
            return None  # The sum would leave out a GPU at work.
        total = np.where(np.isnan(loads).all(axis=0), np.nan, np.nansum(loads, axis=0) / 100)
        need = self._need(total.astype(np.float32), len(self._gpus))
        return replace(need, saturated=False) if need and self._verdict in _REMARKS else need

    def _share(self, by_sm: Requirement | None, framebuffer: Requirement | None) -> float | None:
        """Only small kernels fit on part of a GPU. A starved job fills it whenever it runs."""
        if not (self._verdict is Verdict.UNDERFILLED and self._is_firm and self._used == 1):
            return None
        if not (by_sm and framebuffer and framebuffer.installed):
            return None
        share = max(by_sm.with_headroom, framebuffer.with_headroom / framebuffer.installed, 0.01)
        return share if share < 1 else None

    def _host(self, metric: str) -> Values:
        return self._timeline.values(HOST, metric)[self._rows]

    def _cores(self) -> Requirement | None:
        if not (cores := self._timeline.system.cpu_threads):
            return None
        if not (need := self._need(self._host("cpu_pct") * np.float32(cores / 100), cores)):
            return None
        allowed = min(self._limits.cores or cores, cores)
        # Ranks may be pinned to the same cores, or each to its own.
        most = min(allowed * max(1, self._limits.processes), cores)
        is_full = need.p95 >= _SATURATED_FROM * allowed
        saturated = is_full and need.p95 <= allowed + _OTHERS_CORES
        wants_more = saturated and self._verdict is Verdict.HOST_BOUND
        ceiling = (allowed if saturated else most) * (1 + HEADROOM * wants_more)
        return replace(
            need,
            with_headroom=min(need.with_headroom, ceiling),
            installed=int(allowed) if allowed == int(allowed) else allowed,
            saturated=saturated,
        )

    def _ram(self) -> Requirement | None:
        size, allowed = peak(self._host("ram_total_mib")), self._limits.ram_mib
        need = self._need(self._host("ram_used_mib"), size, is_memory=True)
        if not (need and allowed) or (size and allowed >= size):
            return need
        # What the host uses beyond the job's limit is not the job's.
        needed = allowed if need.peak > allowed else need.with_headroom
        saturated = _SATURATED_FROM * allowed <= need.p95 <= allowed
        return replace(need, with_headroom=needed, installed=allowed, saturated=saturated)

    def _about_gpus(self) -> list[str]:
        if not (need := self.needs["gpus"]):
            return []
        if not (used := self._used):
            return ["Needs no GPU: none did any work."]
        amount = count(used, "GPU")
        if need.with_headroom < 1:
            amount = f"{need.with_headroom:.2f} of a GPU, such as a MIG slice"
        elif used < len(self._gpus):
            amount += f" of the {len(self._gpus)}"
        load = format_value(round(self._mean_load, 1), "%")
        sentences = [f"Needs {amount}, used {load} of the time."]
        if (cause := self._cause) and cause.speedup and self._verdict not in _verdicts_of(cause):
            sentences.append(f"Remove the cause first: that gains {format_speedup(cause.speedup)}.")
        elif self._verdict in _REMARKS:
            sentences.append(_REMARKS[self._verdict])
        elif self._verdict in _AT_ITS_LIMIT and self._mean_load >= 80:
            more = "more or faster GPUs" if used == len(self._gpus) else "using the others"
            sentences.append(f"The GPU is the limit, so {more} could shorten it.")
        return sentences

    def _about_cores(self) -> list[str]:
        if not (need := self.needs["cpu_cores"]) or need.installed is None:
            return []
        has = f"{need.installed:g} of the host's {need.machine} cores"
        several = self._limits.processes > 1
        confined = f"{'Each of its processes' if several else 'It'} may use only {has}"
        if self._verdict is not Verdict.HOST_BOUND or (self._cause and self._cause.location):
            return [f"{confined}."] * need.is_confined
        if need.saturated:
            busy = "The host's cores are all busy: give it more."
            return [f"{confined}: allow it more." if need.is_confined else busy]
        if need.p95 > need.installed:
            return [f"{confined}: if it keeps those busy, allow it more."]
        spare = 0 if self._cause else int(need.installed - need.p95)  # A cause has its own advice.
        return [f"It has {count(spare, 'idle core')} to feed the GPU with."] * bool(spare)


def _verdicts_of(cause: Cause) -> Sequence[Verdict]:
    """Those whose remarks fit it."""
    return _FITTING.get(cause.kind, [Verdict.HOST_BOUND] * bool(cause.of_wait))


def _about_memory(needs: Mapping[str, Requirement | None]) -> list[str]:
    return [
        f"{name} is tight: {format_mib(need.peak)} of {format_mib(need.installed)}."
        for name, need in (("GPU memory", needs["framebuffer_mib"]), ("RAM", needs["ram_mib"]))
        if need and need.installed and need.with_headroom > need.installed
    ]


def own_peak_memory(timeline: Timeline, span: Span) -> dict[str, int]:
    """For each GPU that the wrapped command used, the most MiB that it held there at once."""
    peaks: dict[str, int] = {}
    for snapshot in timeline.processes.between(*span):
        held: dict[str, int] = {}
        for usage in snapshot.usages:
            if usage.process.own and usage.mem_used_mib is not None:
                held[usage.gpu] = held.get(usage.gpu, 0) + usage.mem_used_mib
        peaks |= {gpu: max(mib, peaks.get(gpu, 0)) for gpu, mib in held.items()}
    return peaks
