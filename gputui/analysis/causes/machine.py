"""Causes in what a process was given: its cores, its memory and its environment."""

from collections.abc import Iterable
from dataclasses import replace
from math import isnan
from typing import NamedTuple

from gputui.analysis.causes import thresholds as at
from gputui.analysis.causes.frameworks import DEBUG_VARIABLES
from gputui.analysis.causes.results import Cause, Kind
from gputui.analysis.causes.subject import Subject, Watched
from gputui.analysis.statistics import overlap, weighted_mean
from gputui.model.system import HOST
from gputui.units import format_mib

_OFF = "", "0", "false", "off", "no"


class Cores(NamedTuple):
    allowed: float | None
    installed: int | None
    used: float
    """By the job."""
    used_by_all: float | None

    @classmethod
    def of(cls, subject: Subject, processes: Iterable[Watched] = ()) -> "Cores":
        """With `processes`, the limit is theirs, which they may have set themselves."""
        timeline, job = subject.timeline, subject.job
        limits = [it.inspections[-1].cores_allowed or 0 for it in processes if it.inspections]
        installed = timeline.system.cpu_threads
        allowed = max(limits, default=0) or (job and job.job.cores_allowed) or installed
        present = [it for it in subject.processes.values() if it.is_member]
        used = sum(it for it in map(subject.cores_of, present) if it > 0)
        rows, seconds = overlap(timeline, subject.spans)
        load = weighted_mean(timeline.values(HOST, "cpu_pct")[rows], seconds)
        by_all = None if load is None or not installed else load / 100 * installed
        return cls(allowed, installed, used, by_all)

    @property
    def is_limited(self) -> bool:
        return bool(self.allowed and self.installed and self.allowed < self.installed)

    @property
    def is_full(self) -> bool:
        """The job has met its limit."""
        return self.is_limited and self.used >= at.CORES_FULL_FROM * (self.allowed or 0)

    @property
    def idle(self) -> int | None:
        """Of those that it is allowed."""
        if not self.allowed:
            return None
        idle = self.allowed - self.used
        if self.installed and self.used_by_all is not None:
            idle = min(idle, self.installed - self.used_by_all)
        return max(0, int(idle + 0.25))

    @property
    def taken(self) -> float:
        """By other jobs."""
        return max(0.0, (self.used_by_all or 0) - self.used)

    @property
    def others(self) -> str:
        return f"{max(1, round(self.taken))} of the {self.installed} cores"

    @property
    def limit(self) -> str:
        return f"{self.allowed:g} of the machine's {self.installed} cores"


def more_cores(wanted: int) -> str:
    return (
        f"Allow it {wanted} cores: lift the limit set by taskset, sched_setaffinity, "
        "--cpus-per-task or the container's --cpus."
    )


def with_shortage_of_cores(
    causes: list[Cause], subject: Subject, process: Watched, waiting: float
) -> list[Cause]:
    """A main thread that waits for a core is slow on every line."""
    queued, cores = process.rate("main_queued_s"), Cores.of(subject, [process])
    # It is held up as much while it sleeps for another of its threads, as in the backward pass.
    running = process.rate("main_cpu_s")
    held = queued / (queued + running) if running > 0 else queued
    if starved := next((it for it in causes if it.kind is Kind.TOO_FEW_CORES), None):
        # On the cores that its workers fill, the main thread is slow to launch as well.
        kept = [
            replace(it, share=it.share * (1 - held)) if held > 0 else it
            for it in causes
            if it.kind not in (Kind.TOO_FEW_CORES, Kind.SMALL_BATCH)
        ]
        return [replace(starved, share=waiting - sum(it.share for it in kept)), *kept]
    if not queued >= at.QUEUED_FROM:
        return causes
    evidence = f"For {queued:.0%} of the time it is ready to run, and has no core."
    if cores.is_full:
        text = f"the job may use only {cores.limit}"
        needed = round(cores.used / max(1 - waiting, 0.1))
        advice = more_cores(min(cores.installed or 0, max(4, needed)))
    elif cores.taken > cores.used:
        text = f"other programs keep {cores.others} busy"
        advice = "Stop them, or give this job cores of its own."
    else:
        text = "the job runs more threads than there are cores"
        advice = "Use fewer workers, or set OMP_NUM_THREADS=1."
    # On a crowded machine, a line that is slow anyhow stays the thing to fix.
    kept = [
        replace(it, share=it.share * (1 - held))
        if cores.is_full or it.kind in (Kind.SMALL_BATCH, Kind.HOST_WORK)
        else replace(it, evidence=(*it.evidence, evidence))
        for it in causes
    ]
    share = min(held, waiting - sum(it.share for it in kept))
    return [*kept, Cause(Kind.TOO_FEW_CORES, text, advice, share, evidence=(evidence,))]


def swapping(subject: Subject, process: Watched, waiting: float) -> Cause | None:
    family = [it for it in (process, *subject.descendants(process)) if it.inspections]
    faults = sum(rate for it in family if not isnan(rate := it.rate("major_faults")))
    swapped = max((it.inspections[-1].resources.swap_mib or 0 for it in family), default=0)
    if faults < at.FAULTS_PER_S_FROM or swapped < at.SWAPPED_MIB_FROM:
        return None
    limit = subject.job and subject.job.job.ram_allowed_mib
    allowed = f" than its {format_mib(limit)}" if limit else ""
    return Cause(
        Kind.SWAPPING,
        "the job is short of RAM, and waits for swap",
        f"Give it more RAM{allowed}, or hold less: each worker has a copy of the data set.",
        waiting,
        evidence=(f"{format_mib(swapped)} is swapped out; {faults:,.0f} page faults a second.",),
    )


def debug_variable(process: Watched, share: float) -> Cause | None:
    """`share` is the waiting that no line of the user's accounts for."""
    variables = process.inspections[-1].variables if process.inspections else {}
    for name in DEBUG_VARIABLES:
        if (value := variables.get(name, "")).lower() not in _OFF:
            if name == "CUDA_LAUNCH_BLOCKING":  # Host and GPU then take turns.
                share = min(share, 0.5)
            text = f"the debug setting {name}={value} is on"
            evidence = (DEBUG_VARIABLES[name],)
            return Cause(Kind.DEBUG_MODE, text, f"Unset {name}.", share, evidence=evidence)
    return None
