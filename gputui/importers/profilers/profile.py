"""What one profiler's file holds, gathered within the limits."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from gputui.importers import limits
from gputui.importers.limits import check_profile_limit
from gputui.model.kernels import FIGURES, LATEST_NS, Counters, Launches, Operation, Shape, Total

_MAX_DIMENSION = 1 << 40
_LONGEST_NS = 10**15
"""Eleven days. Beyond it, a duration is a fault of the profiler's clock."""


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
        self.why_empty = "it holds no kernels"
        """What to say if there is nothing in it to show."""
        self.markers_left_out = self.without_own_counters = 0
        self._values = 0
        self._operations: dict[Operation, Operation] = {}
        self._units: dict[tuple[tuple[str, str], ...], Mapping[str, str]] = {}

    @property
    def is_empty(self) -> bool:
        return not any((self.launches, self.counters, self.totals, self.markers, self.readings))

    def launch(
        self, operation: Operation, start: int | None, end: int | None, size: int | None = None
    ) -> bool:
        """Whether it was added, which takes plausible times."""
        if start is None or end is None or not are_plausible(start, end):
            return False
        self.launches.add(operation, start, end, size if _is_amount(size) else None)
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
        if not total.launches or not all(it is None or _is_amount(it) for it in total[1:]):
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
        self.counted_starts.append(start if _is_amount(start) else None)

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


def identifier(number: int | None) -> int | None:
    """A stream or process id, if it can be stored."""
    return number if _is_amount(number) else None


def _is_amount(number: int | None) -> bool:
    return number is not None and 0 <= number < LATEST_NS // 2
