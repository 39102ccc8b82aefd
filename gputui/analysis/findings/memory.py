"""Findings about the framebuffer: memory that keeps growing, and memory held for nothing."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gputui.analysis.diagnosis.readings import is_point_sampled
from gputui.analysis.diagnosis.rules import DESKTOP_BELOW, IDLE_BELOW, draws_working_power
from gputui.analysis.findings.episodes import MOST_EPISODES, Finding, Samples
from gputui.analysis.phases import Rows
from gputui.analysis.statistics import known, peak, weighted_mean
from gputui.model.blocks import Times, Values
from gputui.model.system import Gpu
from gputui.model.timeline import Span, Timeline
from gputui.text import shortened
from gputui.units import format_duration, format_mib

SHORTEST_GROWTH_S = 7.0
LEAST_GROWTH = 0.01
"""Of the framebuffer."""
GROWTH_PARTS = 6
"""Memory must rise from each of this many parts of a period to the next."""
FEWEST_STEPS = 4
"""Parts are also enough, if the period is long: a leak at each of a few epochs."""
LONG_GROWTH_S = 120.0
FULL_FROM = 0.97
LONGEST_LOAD_S = 900.0
"""Growth that took longer was no model being loaded, if it filled the memory or began above one."""
SHORTEST_HOLD_S = 60.0
LEAST_HELD_MIB = 1024
_EXIT_S = 5.0
_USUAL_SIZE_MIB = 24576


class _Growth(NamedTuple):
    span: Span
    rate: float
    """MiB a second."""
    level: float
    has_stopped: bool


def memory_growth(samples: Samples) -> Iterator[Finding]:
    """The whole recording decides whether what grew within the range was a leak or a load."""
    timeline, gpu, rows = samples
    size = peak(samples.column("mem_total_mib"))
    used = timeline.values(gpu.key, "mem_used_mib")
    least = LEAST_GROWTH * (size or _USUAL_SIZE_MIB)
    for part in sorted(_allocations(used, rows, least), key=len, reverse=True)[:MOST_EPISODES]:
        if not (growth := _leak(timeline, gpu, part, least, size)):
            continue
        allocations = _allocations(used, slice(0, len(used)), least)
        allocation = next(allocation for allocation in allocations if allocation[-1] >= part[-1])
        if allocation[-1] > part[-1] and not _is_given_back(timeline, used, growth):
            start, end = growth.span
            further = (
                _leak(timeline, gpu, it, least, size)
                for it in (allocation, allocation[allocation >= part[0]])
            )
            if not any(it.span.start < end and start < it.span.end for it in further if it):
                continue
        during = samples._replace(rows=timeline.rows(growth.span))
        if not _is_loading(during, growth, int(allocation[0])):
            lingered = timeline.times[part[-1]] - growth.span.end
            yield Finding("memory-growth", growth.span, _describe(growth, size, lingered))


def _allocations(used: Values, rows: slice, least: float) -> list[Rows]:
    """The samples that have a reading, split wherever most of the memory was released."""
    present = np.flatnonzero(~np.isnan(used[rows])) + int(rows.start)
    before, after = used[present[:-1]], used[present[1:]]
    return np.split(present, np.flatnonzero((after < before / 2) & (before - after > least)) + 1)


def _is_given_back(timeline: Timeline, used: Values, growth: _Growth) -> bool:
    """A leak is, as its job ends. A model that was loaded stays."""
    end = growth.span.end
    after = used[timeline.rows(Span(end, end + _EXIT_S + timeline.interval))]
    return bool((after < growth.level - growth.rate * growth.span.duration / 2).any())


def _describe(growth: _Growth, size: float | None, lingered: float) -> str:
    span, rate, level, has_stopped = growth
    text = f"memory grew by {_format_rate(rate)} for {format_duration(span.duration)}"
    text += f", to {format_mib(level)}"
    if size and (size - level < rate or (lingered > _EXIT_S and level >= FULL_FROM * size)):
        return f"{text}, and is full"
    if has_stopped:
        return f"{text}, and then stopped"
    if size:
        text += f"; at that rate it is full in {format_duration(round((size - level) / rate))}"
    return text


def _leak(
    timeline: Timeline, gpu: Gpu, allocation: Rows, least: float, size: float | None
) -> _Growth | None:
    """Growth up to the peak or, since a later stage may take more at once, up to a long level."""
    if len(allocation) <= GROWTH_PARTS:
        return None
    times, used = timeline.times[allocation], timeline.values(gpu.key, "mem_used_mib")[allocation]
    highs = np.flatnonzero(np.diff(np.maximum.accumulate(used), prepend=-np.inf) > 0)
    late = highs[times[highs] - times[0] >= LONGEST_LOAD_S]
    levels = late[np.argsort(-np.diff(times[late]))[:MOST_EPISODES]]
    found = (_growth_to(top, times, used, least, size) for top in (highs[-1], *levels))
    return next(filter(None, found), None)


def _growth_to(
    top: int, times: Times, used: Values, least: float, size: float | None
) -> _Growth | None:
    """The longest steady rise up to that sample, unless it levelled off as a load does."""
    level_for = times[-1] - times[top]
    times, used = times[: top + 1], used[: top + 1]
    if (first := _start_of_rise(times, used, least)) is None:
        return None
    duration = times[-1] - times[first]
    seconds = times[first:] - times[first:].mean()
    rate = float((seconds * (used[first:] - used[first])).sum() / (seconds * seconds).sum())
    highs = times[first:][np.diff(np.maximum.accumulate(used[first:]), prepend=-1) > 0]
    # A leak may grow in steps, and a process holds its memory for a moment as it exits.
    has_stopped = level_for > max(_EXIT_S, 1.5 * np.diff(highs).max(initial=0), duration / 10)
    # It may have stopped only because no more was to be had.
    is_full = bool(size and used[-1] >= FULL_FROM * size and duration >= LONG_GROWTH_S)
    if duration < LONGEST_LOAD_S:
        is_no_load = is_full and level_for <= duration
    else:
        is_no_load = is_full or used[first:].mean() + rate * seconds[0] >= LEAST_HELD_MIB
    seen_before = duration < (times[-1] - times[0]) / 2 and used[:first].max() + least > used[-1]
    if seen_before or rate <= 0 or (has_stopped and not is_no_load):
        return None
    return _Growth(Span(float(times[first]), float(times[-1])), rate, float(used[-1]), has_stopped)


def _is_loading(during: Samples, growth: _Growth, first_row: int) -> bool:
    """Whether no kernels ran meanwhile, and the memory was filled from the host.

    Where traffic was not recorded, it is enough that the job had not begun to work.
    """

    def mean(metric: str) -> float | None:
        return weighted_mean(during.column(metric), during.seconds())

    # Copies count as utilisation, so the other two say more.
    known_work = known(map(mean, ("sm_active_pct", "mem_util_pct", "gpu_util_pct")))
    if not known_work or known_work[0] >= IDLE_BELOW:
        return False
    if (received := mean("pcie_rx_mib_s")) is not None and received >= growth.rate / 2:
        return growth.span.duration < LONGEST_LOAD_S
    has_worked = (
        during._replace(rows=slice(first_row, during.rows.start)).load() >= DESKTOP_BELOW
    ).any()
    return received is None and not has_worked and growth.span.duration < LONGEST_LOAD_S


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


def idle_holding_memory(samples: Samples) -> Iterator[Finding]:
    """How long the GPU was idle is seen from either side of the range too."""
    timeline, gpu, rows = samples
    times, reach = timeline.times, SHORTEST_HOLD_S + timeline.interval
    around = timeline.rows(Span(times[rows.start] - reach, times[rows.stop - 1] + reach))
    wider = samples._replace(rows=around)
    used = wider.column("mem_used_mib")
    holds = (wider.load() < IDLE_BELOW) & (used >= LEAST_HELD_MIB)
    if is_point_sampled(gpu) and gpu.is_nvidia and not timeline.has(gpu.key, "sm_active_pct"):
        holds &= ~draws_working_power(wider.column("power_w"), wider.column("power_limit_w"))
    # A short recording that is idle from end to end has shown all that it can.
    whole = len(holds) == len(timeline) and bool(holds.all()) and timeline.span.duration >= 5
    found = wider.episodes(holds, shortest=0 if whole else SHORTEST_HOLD_S, bridged=0)
    first, stop = rows.start - around.start, rows.stop - around.start
    inside = [slice(max(first, it.start), min(stop, it.stop)) for it in found]
    inside.sort(key=lambda it: it.start - it.stop)
    for part in [it for it in inside if it.stop - it.start >= 2][:MOST_EPISODES]:
        span, held = wider.span(part), float(np.median(used[part]))
        span = Span(max(span.start, float(times[rows.start])), span.end)
        is_filling = _rises_steadily(used[part], held / 4, GROWTH_PARTS)
        if is_filling or (whole and np.ptp(used[part]) > held / 2):
            continue
        text = f"idle for {format_duration(span.duration)} while {_holder(timeline, gpu, span)}"
        yield Finding("idle-holding-memory", span, f"{text} held {format_mib(held)}")


def _holder(timeline: Timeline, gpu: Gpu, span: Span) -> str:
    usages = timeline.processes.at((span.start + span.end) / 2) or ()
    if not (here := [usage for usage in usages if usage.gpu == gpu.key]):
        return "an unlisted process"
    process = max(here, key=lambda usage: usage.mem_used_mib or 0).process
    about = ", ".join(filter(None, (process.user, shortened(process.description, 63))))
    others = f" and {len(here) - 1} more" * (len(here) > 1)
    return f"PID {process.pid}" + f" ({about})" * bool(about) + others
