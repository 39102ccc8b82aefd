"""Finds one GPU that is out of step with the others of its job."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from gputui.analysis.diagnosis.rules import FED_FROM, IDLE_BELOW
from gputui.analysis.findings.episodes import Finding, episodes, few, seconds_of, span_of
from gputui.model.blocks import Times
from gputui.model.processes import Process
from gputui.model.system import Gpu
from gputui.model.timeline import Span, Timeline
from gputui.units import format_duration, format_value

STEP_S = 5.0
SHORTEST_S = 15.0
APART_FROM = 0.2
"""Its distance from the others' median, as a share of the larger of the two."""
WORKING_FROM = 30
_WAITING_FROM = 5
_LEAST_POINTS = 15
_MOST_STEPS = 2000
_RANK = re.compile(r"rank[= ]\d+")
_COMPARED = ("sm_clock_mhz", "sm_active_pct", "gpu_util_pct")


def straggling(timeline: Timeline, gpu: Gpu, rows: slice) -> Iterator[Finding]:
    """It takes three GPUs to tell which one is the odd one."""
    times = timeline.times[rows]
    peers = _peers(timeline, gpu, Span(float(times[0]), float(times[-1])))
    if len(peers) < 2:
        return
    size = max(1, round(STEP_S / timeline.interval), len(times) // _MOST_STEPS)
    steps = {metric: _in_steps(timeline, [gpu, *peers], metric, rows, size) for metric in _COMPARED}
    load = np.fmax(steps["gpu_util_pct"], steps["sm_active_pct"])
    if not (load[0] >= IDLE_BELOW).any():
        return
    # The worse the straggler, the less its peers have to do.
    least = np.where(load[0] >= FED_FROM, _WAITING_FROM, WORKING_FROM)
    working = (load[1:] >= least).all(axis=0)
    shortest = max(SHORTEST_S, 3 * size * timeline.interval)
    for metric, per_gpu in steps.items():
        own, usual = per_gpu[0], np.median(per_gpu[1:], axis=0)
        apart = np.abs(own - usual)
        odd = working & (apart >= np.maximum(APART_FROM * np.maximum(own, usual), _LEAST_POINTS))
        odd &= np.ptp(per_gpu[1:], axis=0) <= apart / 2
        below, above = odd & (own < usual), odd & (own > usual)
        if metric == "sm_clock_mhz":
            odd = below & (load[0] >= WORKING_FROM)
        elif 4 * min(below.sum(), above.sum()) > odd.sum():
            continue  # Now ahead and now behind, as the stages of a pipeline are.
        else:
            odd = below if below.sum() > above.sum() else above
        holds = odd.repeat(size)[: len(times)]
        known = timeline.catalogue[metric]
        found = few(episodes(timeline, rows, holds, shortest=shortest, bridged=0))
        for part in found:
            chosen = np.unique(np.arange(part.start, part.stop)[holds[part]] // size)
            mine, theirs = (
                format_value(float(values[chosen].mean()), known.unit) for values in (own, usual)
            )
            seconds = format_duration(seconds_of(timeline, rows)[part][holds[part]].sum())
            text = (
                f"out of step for {seconds}: {known.name} {mine}, against {theirs} "
                f"on GPUs {','.join(peer.tag for peer in peers)}"
            )
            yield Finding("straggler", span_of(timeline, rows, part), text)
        if found:
            return


def _in_steps(
    timeline: Timeline, gpus: Sequence[Gpu], metric: str, rows: slice, size: int
) -> Times:
    starts = np.arange(0, rows.stop - rows.start, size)
    sums = [np.add.reduceat(timeline.values(gpu.key, metric)[rows], starts) for gpu in gpus]
    means: Times = np.array(sums) / np.diff(starts, append=rows.stop - rows.start)
    return means


def _peers(timeline: Timeline, gpu: Gpu, span: Span) -> list[Gpu]:
    """The other GPUs of its job or, in a log without processes, the others that hold as much."""
    alike = [
        other for other in timeline.system.gpus if other.key != gpu.key and other.name == gpu.name
    ]
    if len(alike) < 2:
        return []
    middle = (span.start + span.end) / 2
    if usages := timeline.processes.at(middle):
        jobs = {job for usage in usages if usage.gpu == gpu.key for job in _jobs(usage.process)}
        keys = {usage.gpu for usage in usages if jobs & _jobs(usage.process)}
        return [other for other in alike if other.key in keys]
    row = min(int(timeline.times.searchsorted(middle)), len(timeline) - 1)
    held = timeline.values(gpu.key, "mem_used_mib")[row]
    # The first rank often holds more, for its optimiser or for gathering results.
    return [
        other
        for other in alike
        if not (theirs := timeline.values(other.key, "mem_used_mib")[row]) > 2 * held
        and not held > 2 * theirs
    ]


def _jobs(process: Process) -> set[object]:
    """What the ranks of one job may have in common. Their arguments can differ by a rank."""
    program = _RANK.sub("", process.command or "")
    marks = (process.pid, process.own and "own", program and (process.user, process.group, program))
    return set(filter(None, marks))
