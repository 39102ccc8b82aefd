"""How much of a range a GPU worked, and which part of the range is a job's steady work."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from math import nan

import numpy as np

from gputui.analysis.causes import thresholds as at
from gputui.analysis.diagnosis.readings import MeanReadings, pcie_capacity
from gputui.analysis.diagnosis.rules import Verdict, judge
from gputui.analysis.statistics import overlap, weighted_mean
from gputui.model.blocks import Times, Values
from gputui.model.system import Gpu
from gputui.model.timeline import Span, Timeline


class Load:
    """One GPU over some spans. What was not measured is NaN, and fails every comparison."""

    def __init__(self, timeline: Timeline, gpu: Gpu, spans: Sequence[Span]) -> None:
        self.timeline, self.gpu = timeline, gpu
        self.rows, self.seconds = overlap(timeline, spans)
        self.times = timeline.times[self.rows]

    def column(self, metric: str) -> Values:
        return self.timeline.values(self.gpu.key, metric)[self.rows]

    def mean(self, metric: str) -> float:
        return self.mean_of(self.column(metric)) if self.timeline.has(self.gpu.key, metric) else nan

    def mean_of(self, values: Values | Times) -> float:
        found = weighted_mean(np.asarray(values, np.float32), self.seconds)
        return nan if found is None else found

    @cached_property
    def used(self) -> Values:
        """For each row, the share of it in which the GPU ran anything.

        The two readings trail the work unequally, so the higher of each row would count a burst
        twice.
        """
        load, other = self.column("gpu_util_pct"), self.column("sm_active_pct")
        if self.mean_of(other - load) > 0:
            load, other = other, load
        return np.where(np.isnan(load), other, load) / np.float32(100)

    @cached_property
    def link(self) -> Values:
        return np.fmax(self.column("pcie_rx_mib_s"), self.column("pcie_tx_mib_s"))

    @cached_property
    def waits(self) -> Values:
        """For each row, the share of it without a kernel. Utilisation counts copies as work."""
        sms = self.column("sm_active_pct")
        kernels = np.where(np.isnan(sms), 3 * self.column("mem_util_pct"), sms / at.FULL_FILL) / 100
        copying = np.minimum(self.used - kernels, self.link / at.PAGEABLE_MIB_S)
        copying = np.where(self.link >= at.LINK_FROM_MIB_S, np.fmax(copying, 0), 0)
        waits: Values = np.clip(1 - self.used + copying, 0, 1).astype(np.float32)
        return waits

    @cached_property
    def waiting(self) -> float:
        return self.mean_of(self.waits)

    @property
    def busy(self) -> float:
        return 1 - self.waiting

    @cached_property
    def link_mib_s(self) -> float:
        return self.mean_of(self.link)

    def is_link_full(self, share: float) -> bool:
        """Whether its traffic, if carried in that share of the time, came from pinned memory."""
        return self.link_mib_s >= share * self._pinned_mib_s

    @cached_property
    def copying_pinned(self) -> float:
        """The waiting of those rows in which copies at the link's speed account for it."""
        return self._waiting_with(self.link, self._pinned_mib_s)

    @cached_property
    def copying_pageable(self) -> float:
        """Such copies take turns, so the two ways add up."""
        both = np.fmax(self.link, self.column("pcie_rx_mib_s") + self.column("pcie_tx_mib_s"))
        return self._waiting_with(both, at.PAGEABLE_MIB_S) - self.copying_pinned

    @property
    def _pinned_mib_s(self) -> float:
        return at.PINNED_FROM * pcie_capacity(self.gpu)

    def _waiting_with(self, link: Values, mib_s: float) -> float:
        return self.mean_of(self.waits * (link >= np.fmax(self.waits * mib_s, at.LINK_FROM_MIB_S)))

    @cached_property
    def only_pause(self) -> Span | None:
        """The pause that holds nearly all of the waiting, if there is one and it is short."""
        stands = np.flatnonzero((self.waits > 0.5) & (self.seconds > 0))
        if not len(stands) or self.waiting >= at.ONE_PAUSE_BELOW:
            return None
        pause = Span(self.times[stands[0]] - self.seconds[stands[0]], self.times[stands[-1]])
        waited = float(self.waits[stands] @ self.seconds[stands])
        is_whole = waited >= at.MOSTLY * max(pause.duration, self.waiting * self.seconds.sum())
        is_one = np.diff(self.times[stands]).max(initial=0) <= 1.5 * max(0.4, self.seconds.max())
        return pause if is_whole and is_one and pause.duration <= at.ONE_PAUSE_S else None

    def without(self, foreign: float) -> "Load":
        """With the share of the time that other jobs' kernels take counted as waiting."""
        own = copy(self)
        own.waiting = min(1.0, self.waiting + foreign)
        own.waits = np.minimum(self.waits + foreign * (1 - self.waits) / max(self.busy, 1e-6), 1)
        return own

    @cached_property
    def fill(self) -> float:
        """The share of the SMs that a running kernel uses."""
        if np.isnan(self.mean("gpu_util_pct")) or not self.busy > 0.001:
            return nan
        return min(self.while_busy("sm_active_pct") / 100, 1)

    def while_busy(self, metric: str) -> float:
        return self.mean(metric) / self.busy if self.busy > 0 else nan

    @cached_property
    def verdict(self) -> Verdict | None:
        """Of the means, and None where point samples leave it in doubt."""
        stopped = self.mean_of(self.used == 0)
        means = MeanReadings(*map(self.mean, MeanReadings._fields[:-1]))._replace(stopped=stopped)
        found = judge(means, self.gpu)
        is_in_doubt = found and found.estimate and not np.isnan(means.sm_active_pct)
        return None if not found or is_in_doubt else found.verdict


def working_span(loads: Sequence[Load]) -> Span | None:
    """From where the work settles to where it stops. None if there was next to none."""
    first = loads[0]
    used = np.fmax.reduce([load.used for load in loads])
    link = np.fmax.reduce([load.link for load in loads])
    used = np.nan_to_num(np.where(link >= at.PAGEABLE_FROM_MIB_S, np.fmax(used, 0.2), used))
    used = _without_moves(used, np.fmax.reduce([load.column("sm_active_pct") for load in loads]))
    work = np.cumsum(used * first.seconds)
    elapsed = np.cumsum(first.seconds)
    if not len(work) or work[-1] < at.LEAST_WORK_S:
        return None
    # The later half of the work tells the level, since start-up may take most of the time.
    middle, late = work.searchsorted(work[-1] * np.array([0.5, 1 - at.ENDING_WORK_BELOW]))
    middle = max(0, min(middle, late - 1))
    level = (work[late] - work[middle]) / max(elapsed[late] - elapsed[middle], 1e-3)
    surplus = work - elapsed * level / 2
    latest = int(work.searchsorted(at.STARTUP_WORK_BELOW * work[-1], "right"))
    start = int(surplus[:latest].argmin()) if latest and surplus[:latest].min() < 0 else -1
    last = int(late + surplus[late:].argmax())
    start += _warm_up(used[start + 1 : last], first.seconds[start + 1 : last])
    # The rows in which it began and ended hold some of each.
    spare = int(last - start > 4)
    begins = first.times[start + spare] if start >= 0 else first.times[0] - first.seconds[0]
    return Span(float(begins), float(first.times[max(last - spare, start + 1)]))


def _without_moves(used: Values, sms: Values) -> Values:
    """A model is copied in before the first kernel, and out or to disk after the last."""
    ran, loaded = np.flatnonzero((sms != 0) & (used > 0)), np.flatnonzero(used)
    if not len(ran) or np.ptp(ran) < at.MOSTLY * np.ptp(loaded):  # Copying is then the job.
        return used
    rows = np.arange(len(used))
    return np.where((rows >= ran[0]) & (rows <= ran[-1] + 1), used, 0)


def _warm_up(used: Values, seconds: Times) -> int:
    """How many rows at the start stray from the later load further than it ever does itself."""
    elapsed = np.cumsum(seconds)
    if len(used) < 8 or not elapsed[-1]:
        return 0
    latest = max(1, int(elapsed.searchsorted(min(at.WARM_UP_SHARE * elapsed[-1], at.WARM_UP_S))))
    level = used[latest:] @ seconds[latest:] / max(seconds[latest:].sum(), 1e-3)
    strayed = np.cumsum((used - level) * seconds)
    usual = np.ptp(strayed[latest:]) + 0.02
    if abs(strayed[latest]) <= max(2 * usual, at.NEXT_CAUSE_FROM / 2 * elapsed[-1]):
        return 0
    return 1 + int((np.abs(strayed - strayed[latest]) <= usual).argmax())
