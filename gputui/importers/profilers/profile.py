"""What one profiler's file holds, gathered within the limits, and one timeline from several."""

import math
import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from gputui.errors import GputuiError
from gputui.importers import limits
from gputui.importers.limits import check_profile_limit
from gputui.importers.profilers.tables import Source, as_shape, bounded
from gputui.model.annotations import MAX_LABEL_LENGTH, Label
from gputui.model.blocks import DenseBlock, Times
from gputui.model.kernels import (
    FIGURES,
    LATEST_NS,
    MAX_NAME_LENGTH,
    Counters,
    Launches,
    Operation,
    Total,
    Work,
)
from gputui.model.kernels.log import NO_ROWS, Batch, Integers
from gputui.model.plausibility import Checker
from gputui.model.samples import STATE, Layout
from gputui.model.system import Gpu, State, System
from gputui.model.timeline import Timeline
from gputui.text import count, storable
from gputui.tracing.demangling import all_demangled

_LONGEST_NS = 10**15
"""Eleven days. Beyond it, a duration is a fault of the profiler's clock."""

_MAX_TITLE_LENGTH = 200

_MS = 10**6
UNKNOWN = -1
"""In place of the time or the id of the call that launched some work."""


class Marker(NamedTuple):
    name: str
    start: int
    end: int
    pid: int | None


class Reading(NamedTuple):
    """Sampled metrics, by their ids."""

    device: str
    start: int
    end: int
    values: Mapping[str, float]


class Profile:
    """Times are nanoseconds. An operation's `gpu` is whatever the file calls the device."""

    def __init__(self, tool: str, why_empty: str = "it holds no kernels") -> None:
        self.tool, self.why_empty, self.dated = tool, why_empty, False
        self.host: str | None = None
        self.rank = 0
        self.devices: dict[str, tuple[str | None, int | None]] = {}
        """Each one's name and index."""
        self.launches = Launches()
        self.calls = array("q")
        """For each launch, the id of the host's call that asked for it."""
        self.called_at: dict[int, int] = {}
        self.counters: list[Counters] = []
        self.counted_starts: list[int | None] = []
        self.totals: list[Total] = []
        self.markers: list[Marker] = []
        self.readings: list[Reading] = []
        self.warnings: list[str] = []
        self.unread: dict[str, None] = {}
        """The sampled metrics that gputui has none for."""
        self._markers_left_out = self._without_own_counters = self._values = 0
        self._units: dict[tuple[tuple[str, str], ...], Mapping[str, str]] = {}

    @property
    def is_empty(self) -> bool:
        return not any((self.launches, self.counters, self.totals, self.markers, self.readings))

    def operations(self) -> Iterator[Operation]:
        yield from self.launches.operations
        yield from (total.operation for total in self.totals)
        yield from (counters.operation for counters in self.counters)

    def describe(self, device: str, name: str | None = None, index: int | None = None) -> None:
        if name or device not in self.devices:
            self.devices[device] = name or None, index

    def launch(
        self,
        operation: Operation,
        start: int | None,
        end: int | None,
        size: int | None = None,
        call: int | None = None,
    ) -> bool:
        """Whether it was added, which takes a name and plausible times."""
        if start is None or end is None or not (operation.name and are_plausible(start, end)):
            return False
        self.launches.add(operation, start, end, bounded(size))
        self.calls.append(call or UNKNOWN)
        if not len(self.launches) % 1024:
            check_profile_limit(len(self.launches), limits.MAX_LAUNCHES, "kernels and copies")
            check_profile_limit(
                len(self.launches.operations), limits.MAX_OPERATIONS, "distinct launches"
            )
        return True

    def mark(self, name: str, start: int | None, end: int | None, pid: int | None = None) -> bool:
        if start is None or end is None or not are_plausible(start, end):
            return False
        if len(self.markers) < limits.MAX_MARKERS:
            self.markers.append(Marker(name, start, end, pid))
        else:
            self._markers_left_out += 1
        return True

    def total(self, total: Total) -> bool:
        if not (total.launches and total.operation.name) or any(
            bounded(it) != it for it in total[1:]
        ):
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
            self._without_own_counters += 1
        named = {**(units or {}), **FIGURES}
        pairs = tuple((name, unit) for name in values if (unit := named.get(name)))
        is_timed = duration_ns is not None and 0 <= duration_ns < _LONGEST_NS
        self.counters.append(
            Counters(
                operation,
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

    def call_times(self) -> Integers:
        return np.array([self.called_at.get(it, UNKNOWN) for it in self.calls], np.int64)

    def move_markers(self) -> None:
        """The GPU runs behind the host, so each range moves to the work that it launched."""
        launches, markers, self.markers = self.launches, self.markers, []
        columns = np.array([self.call_times(), launches.starts, launches.ends], np.int64)
        columns[0, columns[0] < 0] = LATEST_NS
        pids = np.array([it.pid or 0 for it in launches.operations])[np.asarray(launches.which)]
        for pid, own in groupby(sorted(markers, key=lambda it: it.pid or 0), lambda it: it.pid):
            rows = np.flatnonzero(pids == (pid or 0))
            calls, starts, ends = columns[:, rows[columns[0, rows].argsort(kind="stable")]]
            done_by = np.maximum.accumulate(np.append(0, ends))
            for name, start, end, _ in own:
                first, stop = calls.searchsorted((start, end))
                start = int(starts[first:stop].min(initial=max(start, done_by[first])))
                self.markers.append(Marker(name, start, max(end, int(done_by[stop])), pid))

    def finish(self, source: Source) -> None:
        """Tell what was left out on the way."""
        self.warnings += source.bad_lines.warnings + source.bad_values.warnings
        if source.bad_lines.amount:
            self.why_empty = f"none of its entries can be read (first at {source.bad_lines.first})"
        if source.is_cut:
            self.why_empty = "it is cut off before its first kernel"
            self.warnings.append("the file is cut off; what came before the cut was read")
        if self._markers_left_out:
            markers = count(self._markers_left_out, "marker")
            self.warnings.append(f"{markers} past the limit of {limits.MAX_MARKERS:,} left out")
        if self._without_own_counters:
            self.warnings.append(
                f"past the limit of {limits.MAX_COUNTER_VALUES:,} values, only the common figures"
                f" were kept of {self._without_own_counters:,} of its launches"
            )


def in_blocks(operation: Operation) -> Operation:
    """AMD and OpenCL count a grid in work-items."""
    items, block = operation.grid, operation.block
    sizes = [-(-a // b) for a, b in zip(items, block, strict=True)] if items and block else [0]
    return operation._replace(grid=as_shape(*sizes))


def are_plausible(start: int, end: int) -> bool:
    return 0 <= start <= end < LATEST_NS and end - start < _LONGEST_NS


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
    timeline = Timeline(_system(profiles, {gpu.key: gpu for gpu in gpus.values()}.values()))
    if readings := [(gpus[it.rank, one.device], one) for it in profiles for one in it.readings]:
        _add_samples(timeline, readings)
    names = all_demangled(it.name for profile in profiles for it in profile.operations())

    @cache
    def placed(rank: int, operation: Operation) -> Operation:
        name = storable(names.get(operation.name, operation.name)[:MAX_NAME_LENGTH])
        return operation._replace(name=name, gpu=gpus[rank, operation.gpu].key)

    for profile in profiles:
        operations = [placed(profile.rank, it) for it in profile.launches.operations]
        timeline.add(replace(profile.launches, operations=operations))
        notes: list[Total | Counters] = [*profile.totals, *profile.counters]
        for note in notes:
            timeline.add(note._replace(operation=placed(profile.rank, note.operation)))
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


def _gpus(profiles: Sequence[Profile]) -> dict[tuple[int, str], Gpu]:
    """By rank and device. They keep the file's own indices, if no two of those are the same."""
    used = {(it.rank, operation.gpu) for it in profiles for operation in it.operations()}
    used |= {(it.rank, reading.device) for it in profiles for reading in it.readings}
    used = used - {(0, "")} or used
    check_profile_limit(len(used), limits.MAX_GPUS, "GPUs")
    places = sorted(used, key=lambda it: (it[0], re.sub("[0-9]+", lambda n: n[0].zfill(20), it[1])))
    described = {
        (it.rank, device): known for it in profiles for device, known in it.devices.items()
    }
    devices = [described.get(place, (None, None)) for place in places]
    own = [index for _, index in devices if index is not None and 0 <= index < limits.MAX_GPUS]
    indices = own if len(set(own)) == len(places) else range(len(places))
    gpus = {
        place: replace(Gpu.unidentified(index), name=_short(name or "GPU"))
        for place, (name, _), index in zip(places, devices, indices, strict=True)
    }
    # Work whose device the file does not name goes to the first.
    return {(0, ""): gpus[places[0]], **gpus} if gpus else {}


def _system(profiles: Sequence[Profile], gpus: Iterable[Gpu]) -> System:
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


def _add_samples(timeline: Timeline, readings: list[tuple[Gpu, Reading]]) -> None:
    """Whole milliseconds, each with the time-weighted mean of the readings that end within it."""
    readings.sort(key=lambda pair: pair[1].end)
    lengths = np.array([max(1, it.end - it.start) for _, it in readings], np.float64)
    step = _MS * max(1, -(-int(np.median(lengths)) // _MS))
    ticks, rows = np.unique([-(-it.end // step) for _, it in readings], return_inverse=True)
    (checker := Checker()).describe(timeline.system.gpus)
    columns: dict[str, Times] = defaultdict(lambda: np.full(len(readings), np.nan))
    # They are checked one by one, since a mean would hide an impossible value.
    for number, (gpu, (_, start, end, values)) in enumerate(readings):
        kept, events = checker.checked({gpu.key: values}, end / 1e9, (end - start) / 1e9)
        timeline.warnings += (f"GPU {gpu.tag}: {event.text}" for event in events)
        for metric, value in {STATE: State.OK.value, **kept[gpu.key]}.items():
            columns[metric][number] = value
    keys = np.array([gpu.key for gpu, _ in readings], object)
    sampled = [gpu for gpu in timeline.system.gpus if gpu.key in keys]
    layout, cells = Layout.for_gpus(sampled, columns), []
    for (device, metric), scale in zip(layout.columns, layout.scales, strict=True):
        own = (keys == device) & ~np.isnan(columns[metric])
        sums = np.bincount(rows[own], lengths[own] * columns[metric][own], len(ticks))
        with np.errstate(invalid="ignore"):
            means = sums / np.bincount(rows[own], lengths[own], len(ticks))
        # Active and stalled time are rounded apart, so their sum may pass the whole.
        means = means.clip(max=100) if metric == "sm_active_pct" else means
        cells.append(np.rint(means * scale) / scale)
    times = ticks * (step // _MS) / 1000
    timeline.add(DenseBlock(layout, step / 1e9, times, np.array(cells, np.float32)))
