"""A track in steps of time: how full each is, of what, and what the samples read meanwhile."""

from collections.abc import Iterable
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from gputui.analysis.kernels.windows import Windows
from gputui.model.blocks import Times
from gputui.model.kernels.log import Integers, KernelLog, Track
from gputui.model.timeline import Timeline

NOBODY = -1
_PROBES = 15
_PLACES = np.sort(np.arange(1, _PROBES + 1) * (5**0.5 - 1) / 2 % 1)
"""Uneven, so that they cannot fall in with the rhythm of a loop."""
_CHUNK_ROWS = 1 << 16
_MOST_PIECES = 1 << 21
KERNEL_METRICS = ("sm_active_pct", "tensor_active_pct", "dram_bw_pct", "power_w")
LEAST_SHARE = 0.9
_LAG_NS = 150 * 10**6
"""An H100 reports its activity about 140 ms late, and other GPUs may be quicker."""
_POWER_AVERAGE_NS = 10**9
"""The driver averages power over the last second, however short the sample."""


class Steps(NamedTuple):
    """In order, and apart."""

    starts: Integers
    ends: Integers

    @property
    def lengths(self) -> Integers:
        lengths: Integers = np.maximum(self.ends - self.starts, 1)
        return lengths


class Occupation(NamedTuple):
    busy: Times
    """The share of each step in which anything ran."""
    names: Integers
    """What ran most, judged at a few moments; or `NOBODY`."""


def occupation(log: KernelLog, track: Track, steps: Steps) -> Occupation:
    before, after = track.busy_until(steps.starts), track.busy_until(steps.ends)
    probes = before[:, None] + ((after - before)[:, None] * _PLACES).astype(np.int64)
    rows = np.minimum(track.busy.searchsorted(probes, "right"), len(track) - 1)
    seen = log.name_of[track.rows.which[rows]]
    votes = np.array([(seen == one[:, None]).sum(axis=1) for one in seen.T])
    names = seen[np.arange(len(seen)), votes.argmax(axis=0)]
    return Occupation((after - before) / steps.lengths, np.where(after > before, names, NOBODY))


class Shares(NamedTuple):
    """Of each step. Launches that overlap count twice."""

    own: Times
    others: Times
    launches: Integers
    """Of its own, that ran in the step."""


def shares(log: KernelLog, track: Track, steps: Steps, names: Integers) -> Shares:
    """`names` says whose each step is."""
    own, others, launches = np.zeros((3, len(names)))
    for at in range(0, len(track), _CHUNK_ROWS):
        which, starts, ends, _ = track.rows.taken(slice(at, at + _CHUNK_ROWS))
        first = steps.ends.searchsorted(starts, "right")
        crossed = np.maximum(steps.starts.searchsorted(ends) - first, 0)
        if crossed.sum() > _MOST_PIECES:  # So many run at once that no step is any one's.
            others[first.min() : (first + crossed).max()] = np.inf
            continue
        row = np.repeat(np.arange(len(first)), crossed)
        if not len(row):
            continue
        step = np.arange(len(row)) + (first - crossed.cumsum() + crossed)[row]
        lasted = np.minimum(ends[row], steps.ends[step])
        lasted -= np.maximum(starts[row], steps.starts[step])
        is_own, low = log.name_of[which[row]] == names[step], step.min()
        for total, amounts in (
            (own, lasted * is_own),
            (others, lasted * ~is_own),
            (launches, is_own),
        ):
            added = np.bincount(step - low, amounts)
            total[low : low + len(added)] += added
    return Shares(own / steps.lengths, others / steps.lengths, launches.astype(np.int64))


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
