"""Findings about the card: clocks held down, and a PCIe link below its best."""

import re
from collections.abc import Iterator
from math import inf, isnan, nan

import numpy as np
from numpy.typing import NDArray

from gputui.analysis.findings.episodes import Finding, episodes, few, load_of, seconds_of, span_of
from gputui.analysis.statistics import peak, weighted_mean
from gputui.model.blocks import Values
from gputui.model.system import Gpu
from gputui.model.throttle import (
    CLOCK_LOST_FROM,
    HELD_DOWN,
    LOADED_FROM,
    POWER_BITS,
    POWER_CAP,
    THERMAL,
    THERMAL_BITS,
    costly_bits,
    first_slowdown,
    throttle_reasons,
)
from gputui.model.timeline import Timeline
from gputui.units import format_duration, format_value

SHORTEST_S = 3.0
BRIDGED_S = 10.0
AT_LIMIT_FROM = 0.97
_JOINED_TO_THE_CPU = re.compile(r"\b(GB10|GH200|GB[23]00|Thor|Orin|Tegra)\b")
"""These reach their CPU over NVLink-C2C or on the chip. Their PCIe link is only for show."""
Bits = NDArray[np.int64]


def throttle_masks(timeline: Timeline, gpu: Gpu, rows: slice) -> Bits:
    """For each sample, the reasons that count as throttling. Most are 0."""
    bits = _bits(timeline.values(gpu.key, "throttle")[rows])
    if not (bits & HELD_DOWN).any():
        return np.zeros_like(bits)
    return _costly(timeline, gpu, rows, bits, _top_clock(timeline, gpu))


def throttled_at(timeline: Timeline, gpu: Gpu, row: int) -> list[str]:
    """Other samples stand in for a maximum clock that is not known."""
    return throttle_reasons(int(throttle_masks(timeline, gpu, slice(row, row + 1))[0]))


def _bits(masks: Values) -> Bits:
    return np.fmax(masks, 0).astype(np.int64)


def _costly(timeline: Timeline, gpu: Gpu, rows: slice, bits: Bits, top: float) -> Bits:
    clock = timeline.values(gpu.key, "sm_clock_mhz")[rows]
    costly: Bits = costly_bits(bits, load_of(timeline, gpu, rows), clock, top)
    return costly


def _top_clock(timeline: Timeline, gpu: Gpu) -> float:
    """The maximum or, in a log without it, the highest clock, unless that too was held down."""
    if rated := gpu.limits.get("sm_clock_max_mhz"):
        return rated
    clock = timeline.values(gpu.key, "sm_clock_mhz")
    top = peak(clock) or nan
    reasons = _reasons(timeline, gpu, slice(None))[clock > top * (1 - CLOCK_LOST_FROM)]
    return nan if (reasons & HELD_DOWN).all() else top


def _reasons(timeline: Timeline, gpu: Gpu, rows: slice) -> Bits:
    """The driver's or, where it gave none, those that power and heat suggest for the clock."""
    masks = timeline.values(gpu.key, "throttle")[rows]
    if not (unflagged := np.isnan(masks)).any():
        return _bits(masks)
    power, limit, temperature, clock = (
        timeline.values(gpu.key, metric)[rows]
        for metric in ("power_w", "power_limit_w", "temp_c", "sm_clock_mhz")
    )
    _, hot_from = first_slowdown(gpu) or ("", inf)
    likely = POWER_CAP * (power >= AT_LIMIT_FROM * limit) + THERMAL * (temperature >= hot_from)
    return np.where(unflagged, likely * (clock > 0), _bits(masks))


def throttling(timeline: Timeline, gpu: Gpu, rows: slice) -> Iterator[Finding]:
    def column(metric: str) -> Values:
        return timeline.values(gpu.key, metric)[rows]

    if not (bits := _reasons(timeline, gpu, rows)).any():
        return
    clock, weights, top = (
        column("sm_clock_mhz"),
        seconds_of(timeline, rows),
        _top_clock(timeline, gpu),
    )
    bits = _costly(timeline, gpu, rows, bits, top)
    for kind, reasons, cause, metric, lead in (
        ("power-capped", POWER_BITS, "the power limit", "power_w", "at"),
        ("thermal", THERMAL_BITS, "heat", "temp_c", "with the die at"),
    ):
        holds = bits & reasons > 0
        for part in few(episodes(timeline, rows, holds, shortest=SHORTEST_S, bridged=BRIDGED_S)):
            held = holds[part]
            seconds = weights[part][held]
            text = f"{cause} held the clock down for {format_duration(seconds.sum())}"
            text += _clock_lost(weighted_mean(clock[part][held], seconds), top)
            if (level := weighted_mean(column(metric)[part][held], seconds)) is not None:
                text += f", {lead} {format_value(level, timeline.catalogue[metric].unit)}"
            text += " (estimate)" * bool(np.isnan(column("throttle")[part]).all())
            yield Finding(kind, span_of(timeline, rows, part), text)


def _clock_lost(mean: float | None, top: float) -> str:
    if mean is None:
        return ""
    if isnan(top):
        return f", to {mean:.0f} MHz"
    return f", to {mean:.0f} of {top:.0f} MHz ({1 - mean / top:.0%} lost)"


def degraded_link(timeline: Timeline, gpu: Gpu, rows: slice) -> Iterator[Finding]:
    """Under load only: an idle GPU slows its link on purpose, to save power."""
    if _JOINED_TO_THE_CPU.search(gpu.name) or gpu.integrated:
        return
    metrics = "pcie_link_gen", "pcie_link_width"
    columns = [timeline.values(gpu.key, metric) for metric in metrics]
    best = [
        gpu.limits.get(f"{metric}_max") or peak(column) or 0
        for metric, column in zip(metrics, columns, strict=True)
    ]
    holds = (columns[0][rows] < best[0]) | (columns[1][rows] < best[1])
    holds &= load_of(timeline, gpu, rows) >= LOADED_FROM
    for part in few(episodes(timeline, rows, holds, shortest=5, bridged=BRIDGED_S)):
        held = np.flatnonzero(holds[part])
        middle = held[len(held) // 2 :][:1]
        generation, lanes = (peak(column[rows][part][middle]) for column in columns)
        text = (
            f"under load the PCIe link ran at {_link(generation, lanes)}, of a possible "
            f"{_link(*best)}; check the slot, the riser and the BIOS"
        )
        yield Finding("pcie-degraded", span_of(timeline, rows, part), text)


def _link(generation: float | None, lanes: float | None) -> str:
    parts = (f"gen {generation:.0f}" if generation else "", f"x{lanes:.0f}" if lanes else "")
    return " ".join(filter(None, parts))
