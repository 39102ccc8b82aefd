"""The GPU time that jobs held and did not use, and what would win it back."""

import math
from collections.abc import Iterator
from statistics import median
from typing import Literal, NamedTuple

import numpy as np

from gputui.analysis.diagnosis.readings import MeanReadings
from gputui.analysis.diagnosis.rules import Diagnosis, Verdict, judge
from gputui.analysis.occupancy import PAUSE_S
from gputui.analysis.usage.book import Book, PastJob, seconds_of, spans_of
from gputui.analysis.usage.ledger import BUSY, IDLE, Runs
from gputui.text import count
from gputui.units import format_duration, format_mib

LEAST_SHARE = 0.1
"""Of a job's own time. Every job takes a while to start and to save."""
_BRIEF_S = 5.0
_CORES_FULL_FROM = 0.85
_WAITING = Verdict.HOST_BOUND, Verdict.LAUNCH_BOUND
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
    for job in book.jobs:
        least = LEAST_SHARE * _hours(job.runs)
        found += [it for it in (*_idleness(job), *_slowness(book, job)) if it.hours > least]
    return sorted(found, key=lambda it: -it.hours)


def diagnosis_of(book: Book, job: PastJob) -> Diagnosis | None:
    """Of the time that it was busy. On a shared GPU, the readings are of all the jobs together."""
    busy = job.runs[job.runs["state"] == BUSY]
    return judge(_means(busy), book.cards[busy["card"][0]].gpu) if len(busy) else None


def _hours(runs: Runs) -> float:
    return float(seconds_of(runs) @ runs["share"]) / 3600


def _means(runs: Runs) -> MeanReadings:
    readings, seconds = runs["readings"], seconds_of(runs) * runs["share"]
    known = seconds @ ~np.isnan(readings)
    means = seconds @ np.nan_to_num(readings) / np.where(known > seconds.sum() / 4, known, np.nan)
    return MeanReadings(*means.tolist())


def _idleness(job: PastJob) -> Iterator[Waste]:
    runs = job.runs
    is_idle = runs["state"] == IDLE
    if seconds_of(runs)[is_idle].sum() < (_BRIEF_S if is_idle.all() else PAUSE_S):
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
        yield Waste(job, "idle", _hours(idle), "held idle", *_about_idleness(job, idle, busy))


def _for_unused(job: PastJob, used: int, held: int) -> str:
    each = f"or run a process on each, as with torchrun --nproc-per-node={held}."
    if job.is_slurms:
        return f"Ask for --gres=gpu:{used}, {each}"
    return f"Keep it off the others with CUDA_VISIBLE_DEVICES, {each}"


def _about_idleness(past: PastJob, idle: Runs, busy: Runs) -> tuple[str, str]:
    """The evidence and the advice."""
    job, (start, end) = past.job, past.span
    peak = np.fmax.reduce(idle["peak_mib"])
    holding = f", holding {format_mib(peak)}" if peak > 0 else ""
    if not job.id:
        length = format_duration(sum(it.duration for it in spans_of(idle)))
        return f"idle for {length}{holding}", "Record as a user who can see every process."
    release = _NOTEBOOK if job.name == "ipykernel" else "End it when its work is done."
    if not len(busy):
        length = format_duration(end - start)
        if past.is_slurms and not idle["has_process"].any():
            return f"no process on a GPU in {length}", "Leave out --gres, if it needs no GPU."
        release = (
            "Give the GPU back with scancel when it is not in use." * past.is_slurms or release
        )
        return f"no work in {length}{holding}", release
    first, last = float(busy["start"].min()), float(busy["end"].max())
    before, after = _hours(idle[idle["end"] <= first]), _hours(idle[idle["start"] >= last])
    between = _hours(idle) - before - after
    if after >= max(before, between):
        if past.is_slurms:
            minutes = math.ceil(1.25 * (last - min(start, job.started or start)) / 60)
            limit = f"--time={minutes // 60}:{minutes % 60:02}:00"
            release = f"Let the job end with its work: use sbatch rather than a shell, or {limit}."
        return f"idle for {format_duration(end - last)} after its last work{holding}", release
    if before >= between:
        advice = "Prepare the data before taking the GPU"
        advice += ": in a job without --gres, then --dependency=afterok:ID" * past.is_slurms
        advice = release if job.name == "ipykernel" else f"{advice}."
        return f"idle for {format_duration(first - start)} before its first work{holding}", advice
    rests = [it.duration for it in spans_of(idle) if first < it.start < last] or [end - start]
    evidence = f"stood still {count(len(rests), 'time')}, for up to {format_duration(max(rests))}"
    look = f"See what it waits for then, with gputui report --job {job.id}."
    return evidence + holding, release if job.name == "ipykernel" else look


def _slowness(book: Book, job: PastJob) -> Iterator[Waste]:
    if not (found := diagnosis_of(book, job)):
        return
    busy = job.runs[job.runs["state"] == BUSY]
    means, advice = _means(busy), found.advice
    if found.verdict in _WAITING:
        used = np.fmax(means.gpu_util_pct, means.sm_active_pct)
        advice = _for_more_cores(job) or advice
    elif found.verdict is Verdict.UNDERFILLED:
        used = means.sm_active_pct
        if job.is_slurms and (peak := np.fmax.reduce(job.runs["peak_mib"])) > 0:
            part = f"as it needs {format_mib(peak)}, a MIG instance or --gres=shard:1"
            advice = f"Use a bigger batch or, {part} where the cluster has those."
    else:
        return
    if not math.isnan(used):
        hours = _hours(busy) * (1 - float(used) / 100)
        yield Waste(job, "slow", hours, found.title, found.evidence, advice)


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
