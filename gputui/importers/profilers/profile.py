"""What one profiler's file holds, gathered within the limits."""

from array import array
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

import numpy as np

from gputui.importers import limits
from gputui.importers.limits import check_profile_limit
from gputui.importers.profilers.tables import Source, as_shape, bounded
from gputui.model.kernels import (
    FIGURES,
    LATEST_NS,
    Counters,
    Launches,
    Operation,
    Total,
)
from gputui.model.kernels.log import Integers
from gputui.text import count

_LONGEST_NS = 10**15
"""Eleven days. Beyond it, a duration is a fault of the profiler's clock."""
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
