"""The kernels of a range: totals, gaps, memory, and one kernel's history and launch shapes."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gputui.analysis.kernels.steps import (
    KERNEL_METRICS,
    Sampled,
    owners,
    sampled_by_name,
    samples_within,
    shares,
)
from gputui.analysis.kernels.totals import NameTotal, combined, track_totals, untimed_total
from gputui.analysis.kernels.windows import Choice, Windows
from gputui.analysis.ranges import merged, shared_parts
from gputui.model.kernels import LATEST_NS, Counters, Dropped, Operation, Total, Work
from gputui.model.kernels.log import Integers, KernelLog, Track
from gputui.model.system import Gpu, System
from gputui.model.timeline import Span, Timeline

_ALLOCATED: WeakKeyDictionary[Track, Integers] = WeakKeyDictionary()
_QUEUED_FROM_PCT = 90
"""A GPU that is this busy has kernels waiting."""


class Gap(NamedTuple):
    start_ns: int
    duration_ns: int
    after: str
    before: str


class Gaps(NamedTuple):
    number: int
    total_ns: int
    median_ns: int
    longest: Gap


class Device(NamedTuple):
    """Where kernels ran. OpenCL may use a device that is not sampled."""

    key: str
    gpu: Gpu | None

    @classmethod
    def of(cls, system: System, key: str) -> "Device":
        return cls(key, next((gpu for gpu in system.gpus if gpu.key == key), None))

    @property
    def tag(self) -> str:
        return self.gpu.tag if self.gpu else self.key

    @property
    def title(self) -> str:
        return f"GPU {self.gpu.tag}" if self.gpu else self.key


class Activity(NamedTuple):
    device: Device
    launches: int
    busy_ns: int
    busy_share: float | None
    """Of the time in which every kernel was seen."""
    gaps: Gaps | None
    peak_bytes: int | None
    """Of the allocations that were traced."""


class KernelRange:
    def __init__(
        self,
        timeline: Timeline,
        spans: Sequence[Span],
        keys: Collection[str] | None = None,
        log: KernelLog | None = None,
        around: "KernelRange | None" = None,
    ) -> None:
        """`keys` keeps to some devices. Without `log`, a trace past the limit is narrowed."""
        self.timeline, self.spans, self._keys = timeline, spans, keys
        self.windows, self._around = Windows.of(timeline, spans), around
        self.log = timeline.kernels if log is None else log
        if log is None and self.log.left_out:
            self.log = self.log.narrowed(int(self.windows.starts[0]), int(self.windows.ends[-1]))

    def part(self, spans: Sequence[Span], key: str | None = None) -> "KernelRange":
        """What the spans have in common with this range. Nested spans count once."""
        shared = [
            part for span in merged(spans, within=0) for part in shared_parts(self.spans, span)
        ]
        keys = [key] if key else self._keys
        nothing = Span(spans[0].start, spans[0].start)
        return KernelRange(self.timeline, shared or [nothing], keys, self.log, self)

    @cached_property
    def devices(self) -> list[Device]:
        keys = dict.fromkeys(key for key, _ in self.log.tracks if self._wants(key))
        found = (Device.of(self.timeline.system, key) for key in keys)
        return sorted(found, key=lambda it: (not it.gpu, it.gpu and it.gpu.order, it.key))

    def tracks(self, *works: Work) -> Iterator[tuple[Device, Work, Track]]:
        for device in self.devices:
            for work in works or Work:
                if track := self.log.tracks.get((device.key, work)):
                    yield device, work, track

    def totals(self, work: Work) -> list[NameTotal]:
        """The largest comes first."""
        return [total for total in self._totals if total.work is work]

    def time_ns(self, work: Work) -> int | None:
        return self._times.get(work)

    @cached_property
    def sampled(self) -> dict[str, Sampled]:
        tracks = [(device.key, track) for device, _, track in self.tracks(Work.KERNEL)]
        return sampled_by_name(self.timeline, self.log, tracks, self.windows)

    @cached_property
    def activities(self) -> list[Activity]:
        return [self._activity(device, track) for device, _, track in self.tracks(Work.KERNEL)]

    @cached_property
    def pauses(self) -> Windows:
        return self._around.pauses if self._around else Windows.of_pauses(self.timeline)

    def traced(self, track: Track) -> Windows:
        return self.windows.while_traced(track, self.pauses)

    def seen(self, key: str, track: Track) -> Windows:
        """What was queued before tracing came on runs unseen, and must not pass for idle time."""
        timeline, pauses = self.timeline, self.pauses
        if not (len(pauses.starts) and len(timeline)):
            return self.traced(track)
        ons, offs = pauses.ends, np.append(pauses.starts[1:], LATEST_NS)
        firsts = np.append(track.rows.starts, LATEST_NS)[track.rows.starts.searchsorted(ons)]
        rows = np.minimum(timeline.times.searchsorted(ons / 1e9), len(timeline) - 1)
        had_queue = timeline.values(key, "gpu_util_pct")[rows] >= _QUEUED_FROM_PCT
        unseen = Windows(ons[had_queue], np.minimum(firsts, offs)[had_queue])
        return self.traced(track).without(unseen)

    @cached_property
    def tracing_ns(self) -> int | None:
        """How much was traced, if tracing was off for most of the range."""
        if not len(self.pauses.starts):
            return None
        traced = (self.traced(track).duration for *_, track in self.tracks(Work.KERNEL))
        on = max(traced, default=self.windows.without(self.pauses).duration)
        return on if 2 * on < self.windows.duration else None

    @cached_property
    def counters(self) -> list[Counters]:
        """They have no times, so only the whole run has any."""
        known = self.log.counters if self.windows.is_whole else ()
        return [it for it in known if self._wants(it.operation.gpu)]

    @cached_property
    def untimed(self) -> list[Total]:
        """As with counters, only the whole run has any."""
        known = self.log.untimed if self.windows.is_whole else ()
        return [it for it in known if self._wants(it.operation.gpu)]

    @cached_property
    def losses(self) -> list[Dropped]:
        starts, ends, is_whole = self.windows
        return [it for it in self.log.dropped if is_whole or starts[0] <= it.time_ns <= ends[-1]]

    @cached_property
    def dropped(self) -> int:
        return sum(loss.events for loss in self.losses)

    @cached_property
    def _totals(self) -> list[NameTotal]:
        timed = (
            total
            for _, work, track in self.tracks(Work.KERNEL, Work.COPY, Work.BARRIER)
            for total in track_totals(self.log, track, work, self.windows.rows(track))
        )
        return combined([*timed, *map(untimed_total, self.untimed)])

    @cached_property
    def _times(self) -> dict[Work, int]:
        times: dict[Work, int] = {}
        for total in self._totals:
            if total.total_ns is not None:
                times[total.work] = times.get(total.work, 0) + total.total_ns
        return times

    def _wants(self, key: str) -> bool:
        return self._keys is None or key in self._keys

    def _activity(self, device: Device, track: Track) -> Activity:
        windows, memory = self.windows, self.log.tracks.get((device.key, Work.MEMORY))
        launches, traced = sum(map(_count, windows.rows(track))), self.traced(track)
        busy, gaps = traced.busy(track), _find_gaps(self.log, track, traced)
        seen = self.seen(device.key, track) if len(self.pauses.starts) else traced
        seen_busy = busy if seen is traced else seen.busy(track)
        share = seen_busy / seen.duration if seen.duration else None
        peak = self._peak_bytes(memory) if memory else None
        return Activity(device, launches, busy, share, gaps, peak)

    def _peak_bytes(self, memory: Track) -> int:
        held, moments = allocated(self.log, memory), memory.rows.starts
        # What was held as a window opens is in the row before it.
        firsts = np.maximum(moments.searchsorted(self.windows.starts) - 1, 0)
        stops = moments.searchsorted(self.windows.ends, "right")
        return max(int(held[rows].max(initial=0)) for rows in map(slice, firsts, stops))


def allocated(log: KernelLog, memory: Track) -> Integers:
    """The bytes that all processes hold together, after each row."""
    if (known := _ALLOCATED.get(memory)) is not None:
        return known
    pids = np.array([hash(it.pid) for it in log.operations])[memory.rows.which]
    order = pids.argsort(kind="stable")
    levels = np.maximum(memory.rows.all_sizes(), 0)[order]
    changes = np.diff(levels, prepend=0)
    is_first = np.diff(pids[order], prepend=pids.min() - 1) != 0
    changes[is_first] = levels[is_first]
    return _ALLOCATED.setdefault(memory, changes[order.argsort()].cumsum())


class Moment(NamedTuple):
    time: float
    device: Device
    launches: int
    share: float
    """Of the sample's time."""
    readings: dict[str, float]
    """Only those that can be put down to the kernel."""


class Variant(NamedTuple):
    """The launches of a name that have one shape, device and stream."""

    operation: Operation
    launches: int
    total_ns: int


def history(kernels: KernelRange, name: str) -> list[Moment]:
    timeline, log, found = kernels.timeline, kernels.log, []
    if not (len(timeline) and kernels.devices and name in log.names):
        return []
    wanted = log.names.index(name)
    for device, _, track in kernels.tracks(Work.KERNEL):
        known = owners(timeline, log, track)
        own, _, launches = shares(log, track, known.steps, np.full(len(timeline), wanted))
        columns = {
            metric: np.where(
                known.of_metric(metric) == wanted, timeline.values(device.key, metric), np.nan
            )
            for metric in KERNEL_METRICS
        }
        for row in np.flatnonzero((launches > 0) & samples_within(known.steps, kernels.windows)):
            readings = {m: float(v[row]) for m, v in columns.items() if not np.isnan(v[row])}
            time, share = float(timeline.times[row]), min(1.0, float(own[row]))
            found.append(Moment(time, device, int(launches[row]), share, readings))
    return sorted(found, key=lambda moment: moment.time)


def variants(kernels: KernelRange, name: str) -> list[Variant]:
    """The largest total comes first."""
    log = kernels.log
    counts: Counter[Operation] = Counter()
    times: Counter[Operation] = Counter()
    for _, _, track in kernels.tracks(Work.KERNEL):
        for choice in kernels.windows.rows(track):
            which, starts, ends, _ = track.rows.taken(choice)
            launches, lasted = np.bincount(which), np.bincount(which, ends - starts)
            for place in np.flatnonzero(launches):
                if (operation := log.operations[place]).name == name:
                    counts[operation := operation._replace(pid=None)] += int(launches[place])
                    times[operation] += int(lasted[place])
    return [Variant(operation, counts[operation], time) for operation, time in times.most_common()]


def _find_gaps(log: KernelLog, track: Track, windows: Windows) -> Gaps | None:
    """Those that lie within one window."""
    if not len(windows.starts):
        return None
    starts, reach = track.rows.starts, track.reach
    # A gap lies before a row. These are the rows whose gaps would lie within each window.
    firsts = reach.searchsorted(windows.starts) + 1
    stops = np.maximum(firsts, starts.searchsorted(windows.ends, "right"))
    if (first := int(firsts[0])) >= (stop := min(int(stops[-1]), len(track))):
        return None
    lengths = starts[first:stop] - reach[first - 1 : stop - 1]
    is_gap = lengths > 0
    if len(firsts) > 1:
        edges = np.minimum(np.column_stack([firsts, stops]).ravel(), stop)
        runs = np.diff(np.maximum.accumulate(edges))
        is_gap &= np.repeat(np.arange(len(runs)) % 2 == 0, runs)
    if not is_gap.any():
        return None
    lengths *= is_gap
    row = first + int(lengths.argmax())
    start, lengths = int(reach[row - 1]), lengths[is_gap]
    after, before = track.rows.which[[int(reach.searchsorted(start)), row]]
    longest = Gap(
        start, int(lengths.max()), log.operations[after].name, log.operations[before].name
    )
    lengths.partition(middle := (len(lengths) - 1) // 2)
    return Gaps(len(lengths), int(lengths.sum()), int(lengths[middle]), longest)


def _count(choice: Choice) -> int:
    return max(0, choice.stop - choice.start) if isinstance(choice, slice) else len(choice)
