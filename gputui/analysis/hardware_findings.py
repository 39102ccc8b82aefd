"""Findings about the card: clocks held down, and a PCIe link below its best."""

from collections.abc import Iterator

import numpy as np

from gputui.analysis.episodes import Finding, episodes, few, load_of, seconds_of, span_of
from gputui.analysis.statistics import peak, weighted_mean
from gputui.model.blocks import Values
from gputui.model.metrics import METRICS
from gputui.model.system import Gpu
from gputui.model.throttle import POWER_BITS, THERMAL_BITS
from gputui.model.timeline import Timeline
from gputui.units import format_duration, format_value

LOADED_FROM = 50
CLOCK_LOST_FROM = 0.05
"""The driver also flags a cap that costs a step or two of the clock. That is no finding."""
SHORTEST_S = 3.0
BRIDGED_S = 10.0


def throttling(timeline: Timeline, gpu: Gpu, rows: slice) -> Iterator[Finding]:
    def column(metric: str) -> Values:
        return timeline.values(gpu.key, metric)[rows]

    clock, weights = column("sm_clock_mhz"), timeline.weights[rows]
    rated = gpu.limits.get("sm_clock_max_mhz")
    top = rated or peak(timeline.values(gpu.key, "sm_clock_mhz")) or 0
    # Where the load or the clock is missing, the driver's word is enough.
    loaded = ~(load_of(timeline, gpu, rows) < LOADED_FROM)
    near_top = clock > top * (1 - CLOCK_LOST_FROM)
    unflagged = np.isnan(column("throttle"))
    bits = np.fmax(column("throttle"), 0).astype(np.int64)
    at_limit = unflagged & (column("power_w") >= 0.97 * column("power_limit_w"))
    too_hot = unflagged & (column("temp_c") >= gpu.limits.get("temp_slowdown_c", np.inf))
    capped, hot = (bits & POWER_BITS > 0) | at_limit, (bits & THERMAL_BITS > 0) | too_hot
    for kind, flagged, cause, metric, lead in (
        ("power-capped", capped, "the power limit", "power_w", "at"),
        ("thermal", hot, "heat", "temp_c", "with the die at"),
    ):
        # The highest clock in a log says nothing if it, too, was held down.
        top_is_free = rated or not near_top.any() or (near_top & ~flagged).any()
        holds = flagged & loaded & ~near_top if top_is_free else flagged & loaded
        for part in few(episodes(timeline, rows, holds, shortest=SHORTEST_S, bridged=BRIDGED_S)):
            held = holds[part]
            seconds = weights[part][held]
            lasted = seconds_of(timeline, rows)[part][held].sum()
            text = f"{cause} held the clock down for {format_duration(lasted)}"
            text += _clock_lost(weighted_mean(clock[part][held], seconds), top)
            if (level := weighted_mean(column(metric)[part][held], seconds)) is not None:
                text += f", {lead} {format_value(level, METRICS[metric].unit)}"
            text += " (estimate)" * bool(unflagged[part].all())
            yield Finding(kind, span_of(timeline, rows, part), text)


def _clock_lost(mean: float | None, top: float) -> str:
    if mean is None:
        return ""
    if mean >= top * (1 - CLOCK_LOST_FROM):
        return f", to {mean:.0f} MHz"
    return f", to {mean:.0f} of {top:.0f} MHz ({1 - mean / top:.0%} lost)"


def degraded_link(timeline: Timeline, gpu: Gpu, rows: slice) -> Iterator[Finding]:
    """Under load only: an idle GPU slows its link on purpose, to save power."""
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
