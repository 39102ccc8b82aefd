"""Findings about the card: clocks held down, a slow PCIe link, and falling out of step."""

import re
from collections.abc import Iterator, Sequence
from math import inf, isnan, nan

import numpy as np
from numpy.typing import NDArray

from gputui.analysis.diagnosis.rules import FED_FROM, IDLE_BELOW
from gputui.analysis.findings.episodes import Finding, Samples, few
from gputui.analysis.statistics import peak, weighted_mean
from gputui.model import throttle
from gputui.model.blocks import Times, Values
from gputui.model.processes import Process
from gputui.model.system import Gpu
from gputui.model.timeline import Span, Timeline
from gputui.units import format_duration, format_value

SHORTEST_S = 3.0
BRIDGED_S = 10.0
AT_LIMIT_FROM = 0.97
_JOINED_TO_THE_CPU = re.compile(r"\b(GB10|GH200|GB[23]00|Thor|Orin|Tegra)\b")
"""These reach their CPU over NVLink-C2C or on the chip. Their PCIe link is only for show."""
STEP_S = 5.0
SHORTEST_APART_S = 15.0
APART_FROM = 0.2
"""Its distance from the others' median, as a share of the larger of the two."""
WORKING_FROM = 30
_WAITING_FROM = 5
_LEAST_POINTS = 15
_MOST_STEPS = 2000
_RANK = re.compile(r"rank[= ]\d+")
_COMPARED = ("sm_clock_mhz", "sm_active_pct", "gpu_util_pct")
Bits = NDArray[np.int64]


def throttle_masks(timeline: Timeline, gpu: Gpu, rows: slice) -> Bits:
    """For each sample, the reasons that count as throttling. Most are 0."""
    samples = Samples(timeline, gpu, rows)
    masks = samples.column("throttle")
    if np.fmax.reduce(masks, initial=0) > throttle.IDLE:
        bits = _bits(masks)
        if (bits & throttle.HELD_DOWN).any():
            return _costly(samples, bits, top_clock(timeline, gpu))
    return np.zeros(len(masks), np.int64)


def throttled_at(timeline: Timeline, gpu: Gpu, row: int) -> list[str]:
    """Other samples stand in for a maximum clock that is not known."""
    values = timeline.readings(row).get(gpu.key, {})
    if not int(values.get("throttle", 0)) & throttle.HELD_DOWN:
        return []
    return throttle.throttle_reasons(throttle.throttled_bits(values, top_clock(timeline, gpu)))


def _bits(masks: Values) -> Bits:
    return np.fmax(masks, 0).astype(np.int64)


def _costly(samples: Samples, bits: Bits, top: float) -> Bits:
    costly: Bits = throttle.costly_bits(bits, samples.load(), samples.column("sm_clock_mhz"), top)
    return costly


def top_clock(timeline: Timeline, gpu: Gpu) -> float:
    """The maximum or, in a log without it, the highest clock, unless that too was held down."""
    if rated := gpu.limits.get("sm_clock_max_mhz"):
        return rated
    whole = Samples(timeline, gpu, slice(None))
    clock = whole.column("sm_clock_mhz")
    top = peak(clock) or nan
    reasons = _reasons(whole)[clock > top * (1 - throttle.CLOCK_LOST_FROM)]
    return nan if (reasons & throttle.HELD_DOWN).all() else top


def _reasons(samples: Samples) -> Bits:
    """The driver's or, where it gave none, those that power and heat suggest for the clock."""
    masks = samples.column("throttle")
    if not (unflagged := np.isnan(masks)).any():
        return _bits(masks)
    _, hot_from = throttle.first_slowdown(samples.gpu) or ("", inf)
    is_capped = samples.column("power_w") >= AT_LIMIT_FROM * samples.column("power_limit_w")
    likely = throttle.POWER_CAP * is_capped + throttle.THERMAL * (
        samples.column("temp_c") >= hot_from
    )
    return np.where(unflagged, likely * (samples.column("sm_clock_mhz") > 0), _bits(masks))


def throttling(samples: Samples) -> Iterator[Finding]:
    if not (bits := _reasons(samples)).any():
        return
    timeline, gpu, _ = samples
    clock, weights = samples.column("sm_clock_mhz"), samples.seconds()
    top = top_clock(timeline, gpu)
    bits = _costly(samples, bits, top)
    for kind, reasons, cause, metric, lead in (
        ("power-capped", throttle.POWER_BITS, "the power limit", "power_w", "at"),
        ("thermal", throttle.THERMAL_BITS, "heat", "temp_c", "with the die at"),
    ):
        holds = bits & reasons > 0
        for part in few(samples.episodes(holds, shortest=SHORTEST_S, bridged=BRIDGED_S)):
            held = holds[part]
            seconds = weights[part][held]
            text = f"{cause} held the clock down for {format_duration(seconds.sum())}"
            text += _clock_lost(weighted_mean(clock[part][held], seconds), top)
            if (level := weighted_mean(samples.column(metric)[part][held], seconds)) is not None:
                text += f", {lead} {format_value(level, timeline.catalogue[metric].unit)}"
            text += " (estimate)" * bool(np.isnan(samples.column("throttle")[part]).all())
            yield Finding(kind, samples.span(part), text)


def _clock_lost(mean: float | None, top: float) -> str:
    if mean is None:
        return ""
    if isnan(top):
        return f", to {mean:.0f} MHz"
    return f", to {mean:.0f} of {top:.0f} MHz ({1 - mean / top:.0%} lost)"


def degraded_link(samples: Samples) -> Iterator[Finding]:
    """Under load only: an idle GPU slows its link on purpose, to save power."""
    timeline, gpu, rows = samples
    if _JOINED_TO_THE_CPU.search(gpu.name) or gpu.integrated:
        return
    metrics = "pcie_link_gen", "pcie_link_width"
    columns = [timeline.values(gpu.key, metric) for metric in metrics]
    best = [
        gpu.limits.get(f"{metric}_max") or peak(column) or 0
        for metric, column in zip(metrics, columns, strict=True)
    ]
    holds = (columns[0][rows] < best[0]) | (columns[1][rows] < best[1])
    holds &= samples.load() >= throttle.LOADED_FROM
    for part in few(samples.episodes(holds, shortest=5, bridged=BRIDGED_S)):
        held = np.flatnonzero(holds[part])
        middle = held[len(held) // 2 :][:1]
        generation, lanes = (peak(column[rows][part][middle]) for column in columns)
        text = (
            f"under load the PCIe link ran at {_link(generation, lanes)}, of a possible "
            f"{_link(*best)}; check the slot, the riser and the BIOS"
        )
        yield Finding("pcie-degraded", samples.span(part), text)


def _link(generation: float | None, lanes: float | None) -> str:
    parts = (f"gen {generation:.0f}" if generation else "", f"x{lanes:.0f}" if lanes else "")
    return " ".join(filter(None, parts))


def straggling(samples: Samples) -> Iterator[Finding]:
    """It takes three GPUs to tell which one is the odd one."""
    timeline, gpu, rows = samples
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
    shortest = max(SHORTEST_APART_S, 3 * size * timeline.interval)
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
        found = few(samples.episodes(holds, shortest=shortest, bridged=0))
        for part in found:
            chosen = np.unique(np.arange(part.start, part.stop)[holds[part]] // size)
            mine, theirs = (
                format_value(float(values[chosen].mean()), known.unit) for values in (own, usual)
            )
            seconds = format_duration(samples.seconds()[part][holds[part]].sum())
            text = (
                f"out of step for {seconds}: {known.name} {mine}, against {theirs} "
                f"on GPUs {','.join(peer.tag for peer in peers)}"
            )
            yield Finding("straggler", samples.span(part), text)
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
    program = _RANK.sub("", process.whole_command or "")
    marks = (process.pid, process.own and "own", program and (process.user, process.group, program))
    return set(filter(None, marks))
