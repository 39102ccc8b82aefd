"""What one profiler's file holds, gathered within the limits, and one timeline from several."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from gputui.errors import GputuiError
from gputui.importers import limits
from gputui.importers.limits import check_profile_limit
from gputui.model.annotations import MAX_LABEL_LENGTH, Label
from gputui.model.blocks import DenseBlock
from gputui.model.catalogue import BUILT_IN
from gputui.model.kernels import (
    FIGURES,
    LATEST_NS,
    MAX_NAME_LENGTH,
    Counters,
    Launches,
    Operation,
    Shape,
    Total,
    Work,
)
from gputui.model.kernels.log import NO_ROWS, Batch, Integers
from gputui.model.plausibility import Checker
from gputui.model.samples import STATE, Group, Layout
from gputui.model.system import Gpu, State, System
from gputui.model.timeline import Timeline
from gputui.text import storable
from gputui.tracing.demangling import all_demangled

_MAX_DIMENSION = 1 << 40
_LONGEST_NS = 10**15
"""Eleven days. Beyond it, a duration is a fault of the profiler's clock."""

_Place = tuple[int, str]
"""The rank of a distributed job's process, and what its file calls a device."""
_MAX_TITLE_LENGTH = 200

_MS = 10**6
UNKNOWN = -1
"""In place of the time or the id of the call that launched some work."""


class Device(NamedTuple):
    name: str | None = None
    number: int | None = None


class Marker(NamedTuple):
    name: str
    start: int
    end: int


class Reading(NamedTuple):
    """Sampled metrics, by their ids."""

    device: str
    start: int
    end: int
    values: Mapping[str, float]


class Profile:
    """Times are nanoseconds. An operation's `gpu` is whatever the file calls the device."""

    def __init__(self, tool: str, *, dated: bool = False) -> None:
        self.tool, self.dated = tool, dated
        self.host: str | None = None
        self.rank: int | None = None
        self.devices: dict[str, Device] = {}
        self.launches = Launches()
        self.counters: list[Counters] = []
        self.counted_starts: list[int | None] = []
        self.totals: list[Total] = []
        self.markers: list[Marker] = []
        self.readings: list[Reading] = []
        self.warnings: list[str] = []
        self.unread: dict[str, None] = {}
        """The sampled metrics that gputui has none for."""
        self.why_empty = "it holds no kernels"
        """What to say if there is nothing in it to show."""
        self.markers_left_out = self.without_own_counters = 0
        self._values = 0
        self._operations: dict[Operation, Operation] = {}
        self._units: dict[tuple[tuple[str, str], ...], Mapping[str, str]] = {}

    @property
    def is_empty(self) -> bool:
        return not any((self.launches, self.counters, self.totals, self.markers, self.readings))

    def operations(self) -> Iterator[Operation]:
        yield from self.launches.operations
        yield from (total.operation for total in self.totals)
        yield from (counters.operation for counters in self.counters)

    def launch(
        self, operation: Operation, start: int | None, end: int | None, size: int | None = None
    ) -> bool:
        """Whether it was added, which takes plausible times."""
        if start is None or end is None or not are_plausible(start, end):
            return False
        self.launches.add(operation, start, end, bounded(size))
        if not len(self.launches) % 1024:
            check_profile_limit(len(self.launches), limits.MAX_LAUNCHES, "kernels and copies")
            check_profile_limit(
                len(self.launches.operations), limits.MAX_OPERATIONS, "distinct launches"
            )
        return True

    def mark(self, name: str, start: int | None, end: int | None) -> bool:
        if start is None or end is None or not are_plausible(start, end):
            return False
        if len(self.markers) < limits.MAX_MARKERS:
            self.markers.append(Marker(name, start, end))
        else:
            self.markers_left_out += 1
        return True

    def total(self, total: Total) -> bool:
        if not total.launches or any(bounded(it) != it for it in total[1:]):
            return False
        self.totals.append(total)
        check_profile_limit(len(self.totals), limits.MAX_OPERATIONS, "distinct launches")
        return True

    def count(
        self,
        operation: Operation,
        duration_ns: float | None,
        figures: Mapping[str, float | None],
        own: Mapping[str, float],
        units: Mapping[str, str] | None = None,
        start: int | None = None,
    ) -> None:
        """The counters of one launch: those in `FIGURES`, and the profiler's `own`."""
        check_profile_limit(
            len(self.counters) + 1, limits.MAX_COUNTED_LAUNCHES, "launches with counters"
        )
        values = {name: value for name, value in figures.items() if value is not None}
        self._values += len(own)
        if self._values <= limits.MAX_COUNTER_VALUES:
            values |= {name: value for name, value in own.items() if name not in FIGURES}
        else:
            self.without_own_counters += 1
        named = {**(units or {}), **FIGURES}
        pairs = tuple((name, unit) for name in values if (unit := named.get(name)))
        is_timed = duration_ns is not None and 0 <= duration_ns < _LONGEST_NS
        self.counters.append(
            Counters(
                self._operations.setdefault(operation, operation),
                round(duration_ns or 0) if is_timed else None,
                values,
                self._units.get(pairs) or self._units.setdefault(pairs, dict(pairs)),
            )
        )
        self.counted_starts.append(bounded(start))

    def sample(self, reading: Reading) -> None:
        if reading.values and are_plausible(reading.start, reading.end):
            self.readings.append(reading)
            check_profile_limit(len(self.readings), limits.MAX_OPERATIONS, "samples")


def shape(text: str) -> Shape | None:
    """From `(256, 1, 1)`, `{256; 1; 1}` or `{ 256 1 }`."""
    sizes = re.findall(r"[0-9]+", text[:100])
    return as_shape(*map(int, sizes)) if 1 <= len(sizes) <= 3 else None


def as_shape(x: int | None, y: int | None = 1, z: int | None = 1) -> Shape | None:
    return (x, y, z) if x and y and z and max(x, y, z) < _MAX_DIMENSION else None


def in_blocks(items: Shape | None, block: Shape | None) -> Shape | None:
    """AMD and OpenCL count a grid in work-items."""
    if not items or not block:
        return None
    return as_shape(*(-(-whole // part) for whole, part in zip(items, block, strict=True)))


def are_plausible(start: int, end: int) -> bool:
    return 0 <= start <= end < LATEST_NS and end - start < _LONGEST_NS


def bounded(number: int | None) -> int | None:
    """An id, size or time, if it can be stored."""
    return number if number is not None and 0 <= number < LATEST_NS // 2 else None


def on_the_gpu(
    markers: Iterable[Marker], calls: Integers, starts: Integers, ends: Integers
) -> Iterator[Marker]:
    """The GPU runs behind the host, so each range moves to the work that it launched."""
    order = calls.argsort(kind="stable")[np.count_nonzero(calls == UNKNOWN) :]
    calls, starts = calls[order], starts[order]
    done_by = np.maximum.accumulate(np.append(0, ends[order]))
    for marker in markers:
        first, stop = calls.searchsorted((marker.start, marker.end))
        start = max(marker.start, int(done_by[first]))
        if stop > first:
            start = min(start, int(starts[first:stop].min()))
        yield Marker(marker.name, start, max(marker.end, int(done_by[stop])))


def assemble(profiles: Sequence[Profile]) -> Timeline:
    first = profiles[0]
    if others := [it for it in profiles if (it.tool, it.dated) != (first.tool, first.dated)]:
        raise GputuiError(
            f"they are from {first.tool} and {others[0].tool}, whose clocks do not line up;"
            " open one at a time"
        )
    if all(profile.is_empty for profile in profiles):
        raise GputuiError(first.why_empty)
    _drop_duplicates(profiles)
    _choose_kernels(profiles)
    gpus = _gpus(profiles)
    timeline = Timeline(_system(profiles, list({gpu.key: gpu for gpu in gpus.values()}.values())))
    readings = [
        reading._replace(device=gpus[it.rank or 0, reading.device].key)
        for it in profiles
        for reading in it.readings
    ]
    if readings:
        readings, warnings = _plausible(readings, timeline.system.gpus)
        timeline.add(_resampled(readings))
        timeline.warnings += warnings
    names = all_demangled(it.name for profile in profiles for it in profile.operations())
    for profile in profiles:
        _add_work(timeline, profile, gpus, names)
        timeline.warnings += profile.warnings
    markers = [marker for it in profiles for marker in it.markers]
    for number, marker in enumerate(markers):
        timeline.add(_label(marker, number))
    if not gpus:
        start, end = min(it.start for it in markers), max(it.end for it in markers)
        timeline.add(Batch(start, end, 0, [], lambda: NO_ROWS))  # For its extent.
        timeline.warnings.append(
            "it holds only markers; open it together with the run's kernel trace"
        )
    return timeline


def _add_work(
    timeline: Timeline, profile: Profile, gpus: dict[_Place, Gpu], names: dict[str, str]
) -> None:
    @cache
    def placed(operation: Operation) -> Operation:
        name = storable(names.get(operation.name, operation.name)[:MAX_NAME_LENGTH])
        return operation._replace(name=name, gpu=gpus[profile.rank or 0, operation.gpu].key)

    operations = list(map(placed, profile.launches.operations))
    timeline.add(replace(profile.launches, operations=operations))
    for total in profile.totals:
        timeline.add(total._replace(operation=placed(total.operation)))
    for counters in profile.counters:
        timeline.add(counters._replace(operation=placed(counters.operation)))


def _gpus(profiles: Sequence[Profile]) -> dict[_Place, Gpu]:
    """They keep the file's own indices, if it has them and no two are the same."""
    used = {(it.rank or 0, operation.gpu) for it in profiles for operation in it.operations()}
    used |= {(it.rank or 0, reading.device) for it in profiles for reading in it.readings}
    used = used - {(0, "")} or used
    check_profile_limit(len(used), limits.MAX_GPUS, "GPUs")
    places = sorted(
        used, key=lambda it: (it[0], re.sub(r"[0-9]+", lambda n: n[0].zfill(20), it[1]))
    )
    described = {
        (it.rank or 0, name): device
        for it in profiles
        for name, device in it.devices.items()
        if device != Device()
    }
    devices = [described.get(place, Device()) for place in places]
    own = [
        it.number for it in devices if it.number is not None and 0 <= it.number < limits.MAX_GPUS
    ]
    indices = own if len(set(own)) == len(places) else range(len(places))
    gpus = {
        place: replace(Gpu.unidentified(index), name=_short(device.name or "GPU"))
        for place, device, index in zip(places, devices, indices, strict=True)
    }
    # Work whose device the file does not name goes to the first.
    return {(0, ""): gpus[places[0]], **gpus} if gpus else {}


def _system(profiles: Sequence[Profile], gpus: Sequence[Gpu]) -> System:
    hosts = {profile.host for profile in profiles if profile.host}
    unread = storable(", ".join({name: None for it in profiles for name in it.unread})[:1000])
    return System(
        host_name=_short(hosts.pop()) if len(hosts) == 1 else None,
        gpus=tuple(sorted(gpus, key=lambda gpu: gpu.order)),
        details={"Imported from": profiles[0].tool}
        | ({"Metrics not read": unread} if unread else {}),
        dated=profiles[0].dated,
    )


def _short(text: str) -> str:
    return storable(text[:_MAX_TITLE_LENGTH])


def _label(marker: Marker, number: int) -> Label:
    """Seconds since 1970 are good to 0.24 µs, so a range is rounded outwards."""
    name = storable(marker.name.strip()[:MAX_LABEL_LENGTH]) or "marker"
    start, end = marker.start / 10**9, marker.end / 10**9
    if marker.end > marker.start:
        start, end = math.nextafter(start, 0), math.nextafter(end, math.inf)
    return Label(name, start, end, f"{number:012x}")


def _drop_duplicates(profiles: Sequence[Profile]) -> None:
    """rocprof writes one run in several formats, if asked to, and nsys in several summaries."""
    by_size = sorted(profiles, key=lambda profile: -len(profile.launches))
    markers: set[Marker] = set()
    summaries: set[tuple[Work, int, int]] = set()
    for place, profile in enumerate(by_size):
        for larger in (it for it in by_size[:place] if it.rank == profile.rank):
            own, other = profile.launches, larger.launches
            if _are_among(own.starts, other.starts) and _are_among(own.ends, other.ends):
                profile.launches = Launches()
            if _are_among(_counted_starts(profile), _counted_starts(larger)):
                profile.counters, profile.counted_starts = [], []
        profile.markers = [marker for marker in profile.markers if marker not in markers]
        markers.update(profile.markers)
        sums = {work: _summed(profile.totals, work) for work in Work}
        profile.totals = [it for it in profile.totals if sums[it.operation.work] not in summaries]
        summaries.update(it for it in sums.values() if it[2])


def _summed(totals: Sequence[Total], work: Work) -> tuple[Work, int, int]:
    own = [it for it in totals if it.operation.work is work]
    return work, sum(it.launches for it in own), sum(it.total_ns or 0 for it in own)


def _choose_kernels(profiles: Sequence[Profile]) -> None:
    """The trace is preferred, then the launches that have counters, and then the summary."""
    if Work.KERNEL not in _traced(profiles):
        _fill_in_from_counters(profiles)
    traced = _traced(profiles)
    for profile in profiles:
        # A total without a time stands for rows of a trace that lacked theirs.
        profile.totals = [
            it for it in profile.totals if it.operation.work not in traced or it.total_ns is None
        ]


def _fill_in_from_counters(profiles: Sequence[Profile]) -> None:
    summed = any(total.operation.work is Work.KERNEL for it in profiles for total in it.totals)
    counted = [
        (profile, counters.operation, start, counters.duration_ns)
        for profile in profiles
        for counters, start in zip(profile.counters, profile.counted_starts, strict=True)
    ]
    if all(start is not None and duration is not None for *_, start, duration in counted):
        for profile, operation, start, duration in counted:
            profile.launch(operation, start, (start or 0) + (duration or 0))
    # Where a timeline has nothing else, it counts the launches with counters by itself.
    elif not summed and any(it.launches or it.totals for it in profiles):
        for profile, operation, _, duration in counted:
            profile.total(Total(operation, 1, duration, duration, duration))


def _traced(profiles: Sequence[Profile]) -> set[Work]:
    return {operation.work for it in profiles for operation in it.launches.operations}


def _counted_starts(profile: Profile) -> list[int]:
    return [start for start in profile.counted_starts if start]


def _are_among(times: Sequence[int], others: Sequence[int]) -> bool:
    return bool(times and times[0] in np.asarray(others) and np.isin(times, others).all())


def _plausible(readings: Sequence[Reading], gpus: Sequence[Gpu]) -> tuple[list[Reading], list[str]]:
    """Checked one by one, since a mean would hide an impossible value. Also gives the warnings."""
    (checker := Checker()).describe(gpus)
    warnings: list[str] = []
    kept, tags = [], {gpu.key: gpu.tag for gpu in gpus}
    for it in sorted(readings, key=lambda it: it.end):
        seconds = (it.end - it.start) / 1e9
        values, events = checker.checked({it.device: dict(it.values)}, it.end / 1e9, seconds)
        kept.append(it._replace(values=values[it.device]) if values[it.device] != it.values else it)
        warnings += (f"GPU {tags[it.device]}: {event.text}" for event in events)
    return kept, warnings


def _resampled(readings: Sequence[Reading]) -> DenseBlock:
    """Whole milliseconds, each with the time-weighted mean of the readings that end within it."""
    lengths = np.array([max(1, it.end - it.start) for it in readings], np.float64)
    step = _MS * max(1, -(-int(np.median(lengths)) // _MS))
    ticks, rows = np.unique([-(-it.end // step) for it in readings], return_inverse=True)
    members: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for number, reading in enumerate(readings):
        for metric in (STATE, *reading.values):
            members[metric][reading.device].append(number)
    groups, columns = [], []
    for metric in (name for name in (STATE, *BUILT_IN) if name in members):
        decimals = 0 if metric == STATE else BUILT_IN[metric].decimals
        groups.append(Group(metric, decimals, tuple(members[metric])))
        for own in members[metric].values():
            values = np.array([readings[it].values.get(metric, State.OK.value) for it in own])
            sums = np.bincount(rows[own], values * lengths[own], len(ticks))
            with np.errstate(invalid="ignore"):
                means = sums / np.bincount(rows[own], lengths[own], len(ticks))
            # Active and stalled time are rounded apart, so their sum may pass the whole.
            columns.append(
                (means.clip(max=100) if metric == "sm_active_pct" else means).round(decimals)
            )
    times = ticks * (step // _MS) / 1000
    return DenseBlock(Layout(tuple(groups)), step / 1e9, times, np.array(columns, np.float32))
