"""Findings about the framebuffer: memory that keeps growing, and memory held for nothing."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from gputui.analysis.episodes import Finding, episodes, load_of, longest, span_of
from gputui.analysis.rules import IDLE_BELOW
from gputui.analysis.statistics import peak
from gputui.model.blocks import Times, Values
from gputui.model.system import Gpu
from gputui.model.timeline import Span, Timeline
from gputui.units import format_duration, format_mib

SHORTEST_GROWTH_S = 7.0
LEAST_GROWTH = 0.01
"""Of the framebuffer."""
GROWTH_PARTS = 6
"""Memory must rise from each of this many parts of a stretch to the next."""
FEWEST_STEPS = 4
"""Parts are also enough, if the stretch is long: a leak at each of a few epochs."""
LONG_GROWTH_S = 120.0
FULL_FROM = 0.97
LONGEST_LOAD_S = 900.0
"""Growth that took longer to fill the memory was no model being loaded."""
SHORTEST_HOLD_S = 60.0
LEAST_HELD_MIB = 1024
_EXIT_S = 5.0
_USUAL_SIZE_MIB = 24576


def memory_growth(timeline: Timeline, gpu: Gpu, rows: slice) -> Iterator[Finding]:
    """Growth that goes on until the range or the job ends. What levels off was a load."""
    used = timeline.values(gpu.key, "mem_used_mib")[rows]
    present = ~np.isnan(used)
    times, used = timeline.times[rows][present], used[present]
    size = peak(timeline.values(gpu.key, "mem_total_mib")[rows])
    least = LEAST_GROWTH * (size or _USUAL_SIZE_MIB)
    released = np.flatnonzero((used[1:] < used[:-1] / 2) & (used[:-1] - used[1:] > least)) + 1
    lives = [slice(*ends) for ends in pairwise([0, *released.tolist(), len(used)])]
    for life in longest(lives):
        if not (growth := _final_growth(times[life], used[life], least, size)):
            continue
        span, rate = growth
        level = float(used[life][times[life].searchsorted(span.end)])
        text = f"memory grew by {_format_rate(rate)} for {format_duration(span.duration)}"
        text += f", to {format_mib(level)}"
        still_there = times[life][-1] - span.end > _EXIT_S and level >= FULL_FROM * (size or 0)
        if size and not still_there and (left := (size - level) / rate) >= 1:
            text += f"; at that rate it is full in {format_duration(round(left))}"
        elif size:
            text += ", and is full"
        yield Finding("memory-growth", span, text)


def _final_growth(
    times: Times, used: Values, least: float, size: float | None
) -> tuple[Span, float] | None:
    """The longest steady rise up to the peak, and its MiB a second, unless it was a load."""
    if len(used) <= GROWTH_PARTS:
        return None
    top = int(used.argmax())
    level_for = times[-1] - times[top]
    times, used = times[: top + 1], used[: top + 1]
    if (first := _start_of_rise(times, used, least)) is None:
        return None
    duration = times[-1] - times[first]
    highs = times[first:][np.diff(np.maximum.accumulate(used[first:]), prepend=-1) > 0]
    # A leak may grow in steps, and a process holds its memory for a moment as it exits.
    pause = max(_EXIT_S, 1.5 * np.diff(highs).max(initial=0), duration / 10)
    if size and used[-1] >= FULL_FROM * size and duration >= LONG_GROWTH_S:
        # It may have stopped only because no more was to be had.
        pause = duration if duration < LONGEST_LOAD_S else np.inf
    seen_before = duration < (times[-1] - times[0]) / 2 and used[:first].max() + least > used[-1]
    if seen_before or level_for > pause:
        return None
    seconds = times[first:] - times[first:].mean()
    rate = float((seconds * (used[first:] - used[first])).sum() / (seconds * seconds).sum())
    return (Span(float(times[first]), float(times[-1])), rate) if rate > 0 else None


def _start_of_rise(times: Times, used: Values, least: float) -> int | None:
    duration = times[-1] - times[0]
    while duration >= SHORTEST_GROWTH_S:
        first = int(times.searchsorted(times[-1] - duration))
        tried = (GROWTH_PARTS, FEWEST_STEPS) if duration >= LONG_GROWTH_S else (GROWTH_PARTS,)
        if any(_rises_steadily(used[first:], least, parts) for parts in tried):
            return first + max(0, int((used[first:] > used[first]).argmax()) - 1)
        duration *= 0.9
    return None


def _rises_steadily(used: Values, least: float, parts: int) -> bool:
    if len(used) <= GROWTH_PARTS:
        return False
    starts = np.arange(parts) * len(used) // parts
    # The floor of each part, since a job's temporary memory comes and goes above it.
    rises = np.diff(np.minimum.reduceat(used, starts))
    total = rises.sum()
    evenness = 0.3 if parts == GROWTH_PARTS else 0.8
    return bool(total >= least and rises.min() >= evenness * total / len(rises))


def _format_rate(mib_s: float) -> str:
    if mib_s >= 10:
        return f"{format_mib(mib_s)}/s"
    return f"{format_mib(mib_s * 60)}/min" if mib_s >= 0.2 else f"{format_mib(mib_s * 3600)}/h"


def idle_holding_memory(timeline: Timeline, gpu: Gpu, rows: slice) -> Iterator[Finding]:
    used = timeline.values(gpu.key, "mem_used_mib")[rows]
    holds = (load_of(timeline, gpu, rows) < IDLE_BELOW) & (used >= LEAST_HELD_MIB)
    # A short range that is idle from end to end has shown all that it can.
    whole = bool(holds.all()) and timeline.weights[rows].sum() >= 5
    found = episodes(timeline, rows, holds, shortest=0 if whole else SHORTEST_HOLD_S, bridged=0)
    for part in longest(found):
        span, held = span_of(timeline, rows, part), float(np.median(used[part]))
        if np.ptp(used[part]) > held / 2 and whole:
            continue
        text = f"idle for {format_duration(span.duration)} while {_holder(timeline, gpu, span)}"
        yield Finding("idle-holding-memory", span, f"{text} held {format_mib(held)}")


def _holder(timeline: Timeline, gpu: Gpu, span: Span) -> str:
    usages = timeline.processes.at((span.start + span.end) / 2) or ()
    if not (here := [usage for usage in usages if usage.gpu == gpu.key]):
        return "an unlisted process"
    process = max(here, key=lambda usage: usage.mem_used_mib or 0).process
    command = process.description
    about = ", ".join(filter(None, (process.user, command[:60] + "..." * (len(command) > 60))))
    others = f" and {len(here) - 1} more" * (len(here) > 1)
    return f"PID {process.pid}" + f" ({about})" * bool(about) + others
