"""The GPU time that jobs held and did not use, and what would win it back."""

import math
from collections.abc import Iterator
from statistics import median
from typing import Literal, NamedTuple

import numpy as np

from gputui.analysis.diagnosis.rules import Verdict
from gputui.analysis.occupancy import PAUSE_S
from gputui.analysis.usage.book import Book, PastJob
from gputui.analysis.usage.ledger import BUSY, IDLE, Runs, seconds_of, spans_of
from gputui.text import count
from gputui.units import format_duration, format_mib

LEAST_SHARE = 0.1
"""Of a job's own time. Every job takes a while to start and to save."""
_BRIEF_S = 5.0
_TIME_MARGIN = 1.25
_INTERACTIVE = "ipykernel", "interactive", "bash", "sh", "zsh"
_CORES_FULL_FROM = 0.85
_NOTEBOOK = (
    "Shut the notebook's kernel down after use. Jupyter does so by itself with"
    " --MappingKernelManager.cull_idle_timeout=3600."
)

Kind = Literal["unused", "idle", "slow"]


class Waste(NamedTuple):
    job: PastJob
    kind: Kind
    hours: float
    verdict: str
    evidence: str
    advice: str


def waste(book: Book) -> list[Waste]:
    """The most GPU-hours first."""
    found = []
    for job in (it for it in book.jobs if len(it.runs)):
        least = max(LEAST_SHARE * _hours(job.runs), _BRIEF_S / 3600)
        found += [
            it
            for it in (*_idleness(job, is_timed=not book.step_s), *_slowness(job))
            if it.hours > least
        ]
    return sorted(found, key=lambda it: (-round(it.hours, 6), it.job.job.id))


def _hours(runs: Runs) -> float:
    return float(seconds_of(runs) @ runs["share"]) / 3600


def _idleness(job: PastJob, *, is_timed: bool) -> Iterator[Waste]:
    runs = job.runs
    is_idle = runs["state"] == IDLE
    if not is_idle.all() and seconds_of(runs)[is_idle].sum() < PAUSE_S:
        return
    gpus = runs["card"].astype(np.int64) << 16 | runs["instance"] + 1
    busy = runs[runs["state"] == BUSY]
    is_unused = ~np.isin(gpus, gpus[~is_idle]) & bool(len(busy) and job.job.id)
    if is_unused.any():
        held, used = len(set(gpus.tolist())), len(set(gpus[~is_unused].tolist()))
        evidence = f"it worked on only {used} of its {count(held, 'GPU')}"
        advice = _for_unused(job, math.ceil(used / len(job.hosts)), held // len(job.hosts))
        yield Waste(job, "unused", _hours(runs[is_unused]), "unused GPUs", evidence, advice)
    if len(idle := runs[is_idle & ~is_unused]):
        if is_timed and job.job.id:
            evidence, advice = _about_idleness(job, idle, busy)
        else:
            share = f"{_hours(idle) / _hours(runs):.0%}" if len(busy) else "any"
            evidence = f"no work in {share} of its time"
            advice = _to_release(job)
        if (peak := np.fmax.reduce(idle["peak_mib"])) > 0:
            evidence += f", holding {format_mib(peak)}"
        yield Waste(job, "idle", _hours(idle), "held idle", evidence, advice)


def _for_unused(job: PastJob, used: int, held: int) -> str:
    each = f"or run a process on each, as with torchrun --nproc-per-node={held}."
    if job.is_slurms:
        return f"Ask for --gres=gpu:{used}, {each}"
    if job.kind == "pod":
        return f"Ask for nvidia.com/gpu: {used}, {each}"
    return f"Keep it off the others with CUDA_VISIBLE_DEVICES, {each}"


def _to_release(job: PastJob) -> str:
    if job.is_slurms:
        return "Give the GPU back when it is not in use: use sbatch rather than a shell."
    if job.kind == "pod":
        return "Delete the pod, or scale it to zero, when it is not in use."
    if not job.job.id:
        return "Find out whose it is: run `gputui` on that host."
    return _NOTEBOOK if job.job.name == "ipykernel" else "End it when its work is done."


def _about_idleness(past: PastJob, idle: Runs, busy: Runs) -> tuple[str, str]:
    """The evidence and the advice, by where most of the idle time lies."""
    job, (start, end), advice = past.job, past.span, _to_release(past)
    if not len(busy):
        length = format_duration(end - start)
        if past.is_slurms and not idle["has_process"].any():
            advice = "Leave out --gres if it needs no GPU, and scancel what is not in use."
            return f"no process on a GPU in {length}", advice
        return f"no work in {length}", advice
    first, last = float(busy["start"].min()), float(busy["end"].max())
    before, after = _hours(idle[idle["end"] <= first]), _hours(idle[idle["start"] >= last])
    between = _hours(idle) - before - after
    if after >= max(before, between):
        if past.is_slurms:
            minutes = math.ceil(_TIME_MARGIN * (last - min(start, job.started or start)) / 60)
            limit = f"--time={minutes // 60}:{minutes % 60:02}:00"
            advice = f"Let the job end with its work: use sbatch rather than a shell, or {limit}."
        return f"no work in its last {format_duration(end - last)}", advice
    if before >= between:
        evidence = f"no work in its first {format_duration(first - start)}"
        how = ": in a job without --gres, then --dependency=afterok:ID" * past.is_slurms
        other = f"Prepare the data before taking the GPU{how}."
    else:
        rests = [it.duration for it in spans_of(idle) if first <= it.start < last]
        longest = format_duration(max(rests, default=0))
        evidence = f"stood still {count(len(rests), 'time')}, for up to {longest}"
        other = past.cause or f"See what it waits for then, with `gputui report --job {job.id}`."
    return evidence, advice if job.name in _INTERACTIVE else other


def _slowness(job: PastJob) -> Iterator[Waste]:
    """What it left of its GPUs while it was busy: their time if it waits, else their SMs."""
    if not (found := job.diagnosis):
        return
    busy = job.runs[job.runs["state"] == BUSY]
    used, advice = busy["load"], found.advice
    if found.verdict.is_waiting:
        advice = _for_more_cores(job) or advice
    elif found.verdict in (Verdict.UNDERFILLED, Verdict.IDLE):
        used = np.fmin(busy["sms"], used)
        if job.is_slurms and (peak := np.fmax.reduce(job.runs["peak_mib"])) > 0:
            part = f"as it needs {format_mib(peak)}, a MIG instance or --gres=shard:1"
            advice = f"Use a bigger batch or, {part} where the cluster has those."
    else:
        return
    hours = float(seconds_of(busy) @ np.fmax(busy["share"] - used, 0)) / 3600
    yield Waste(job, "slow", hours, found.title, found.evidence, job.cause or advice)


def _for_more_cores(past: PastJob) -> str | None:
    cores = past.job.cores_allowed
    if not (cores and past.cpu_pcts and median(past.cpu_pcts) >= 100 * _CORES_FULL_FROM * cores):
        return None
    full = "Its one core is full" if cores == 1 else f"Its {cores:g} cores are full"
    if not past.is_slurms:
        return f"{full}: allow it more, and add loader workers."
    gpus = math.ceil(len(np.unique(past.runs["card"])) / len(past.hosts))
    flag = f"--cpus-per-{'task' if gpus == 1 else 'gpu'}={math.ceil(2 * cores / gpus)}"
    return f"{full}: ask for {flag}, and add loader workers."
