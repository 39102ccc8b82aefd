"""What the samples read while a kernel was nearly all that the GPU did."""

from collections.abc import Iterable
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from gputui.analysis.kernels.steps import NOBODY, Steps, occupation, shares
from gputui.analysis.kernels.windows import Windows
from gputui.model.kernels.log import Integers, KernelLog, Track
from gputui.model.timeline import Timeline

KERNEL_METRICS = ("sm_active_pct", "tensor_active_pct", "dram_bw_pct", "power_w")
LEAST_SHARE = 0.9
_LAG_NS = 150 * 10**6
"""An H100 reports its activity about 140 ms late, and other GPUs may be quicker."""
_POWER_AVERAGE_NS = 10**9
"""The driver averages power over the last second, however short the sample."""


class Sampled(NamedTuple):
    samples: int
    means: dict[str, float]


class Owners(NamedTuple):
    """For each sample."""

    steps: Steps
    names: Integers
    settled: NDArray[np.bool_]
    """The same kernel has had the GPU for as long as power is averaged."""

    def of_metric(self, metric: str) -> Integers:
        return np.where(self.settled, self.names, NOBODY) if metric == "power_w" else self.names


_OWNERS: WeakKeyDictionary[Track, Owners] = WeakKeyDictionary()


def owners(timeline: Timeline, log: KernelLog, track: Track) -> Owners:
    if (known := _OWNERS.get(track)) and len(known.names) == len(timeline):
        return known
    ends = np.rint(timeline.times * 1e6).astype(np.int64) * 1000
    starts = ends - np.rint(timeline.weights * 1e6).astype(np.int64) * 1000
    starts[1:] = np.maximum(starts[1:], ends[:-1])
    steps, names = Steps(starts, ends), np.full(len(ends), NOBODY)
    busy = (track.busy_until(ends) - track.busy_until(starts)) / steps.lengths
    if len(full := np.flatnonzero(busy >= LEAST_SHARE)):
        candidates = Steps(starts[full], ends[full])
        likely = occupation(log, track, candidates).names
        for lag in 0, _LAG_NS:
            own, others, _ = shares(log, track, Steps(*(it - lag for it in candidates)), likely)
            likely[(own < LEAST_SHARE) | (others > 1 - LEAST_SHARE)] = NOBODY
        names[full] = likely
    takes_over = np.ones(len(names), bool)
    takes_over[1:] = (names[1:] != names[:-1]) | (starts[1:] - ends[:-1] > 10**6)
    since = np.maximum.accumulate(np.where(takes_over, starts, 0))
    _OWNERS[track] = Owners(steps, names, ends - since >= LEAST_SHARE * _POWER_AVERAGE_NS)
    return _OWNERS[track]


def samples_within(steps: Steps, windows: Windows) -> NDArray[np.bool_]:
    """Those whose middle is."""
    return windows.hold(steps.starts + (steps.ends - steps.starts) // 2)


def sampled_by_name(
    timeline: Timeline, log: KernelLog, tracks: Iterable[tuple[str, Track]], windows: Windows
) -> dict[str, Sampled]:
    """Means weighted by time, over all the GPUs given by key."""
    width = len(log.names)
    samples, sums = np.zeros(width, np.int64), np.zeros((len(KERNEL_METRICS), 2, width))
    for gpu, track in tracks:
        if not any(timeline.has(gpu, metric) for metric in KERNEL_METRICS):
            continue
        found = owners(timeline, log, track)
        rows = np.flatnonzero((found.names != NOBODY) & samples_within(found.steps, windows))
        samples += np.bincount(found.names[rows], minlength=width)
        for metric, (total, time) in zip(KERNEL_METRICS, sums, strict=True):
            names, values = found.of_metric(metric)[rows], timeline.values(gpu, metric)[rows]
            known = (names != NOBODY) & ~np.isnan(values)
            weights = timeline.weights[rows][known]
            total += np.bincount(names[known], values[known] * weights, width)
            time += np.bincount(names[known], weights, width)
    return {
        log.names[name]: Sampled(
            int(samples[name]),
            {
                metric: float(total / time)
                for metric, (total, time) in zip(KERNEL_METRICS, sums[..., name], strict=True)
                if time
            },
        )
        for name in np.flatnonzero(samples)
    }
