"""What oneprof and unitrace have in common: how they name work, and their metrics."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from gputui.importers.profilers.numerals import shape
from gputui.importers.profilers.profile import Profile, Reading
from gputui.importers.profilers.tables import Row, counter_key
from gputui.model.kernels import Operation, Work

_LAUNCH = re.compile(r"\[SIMD(?:[0-9]+|_ANY),? \{([^{}]*)\},? \{([^{}]*)\}\]\Z")
_SIZE = re.compile(r"\[([0-9]{1,18})(?: bytes)?\]\Z")
_COMMAND = re.compile(r"zeCommandListAppend|clEnqueue")
_MOVES_DATA = re.compile("Copy|Fill|Read|Write(?!Global)|Map|Unmap|Migrate|Prefetch|Memcpy|Memset")
_UNIT = re.compile(r"([^\[]+?) ?\[(.*)\]")
_TIME, _BEGIN = "gputimens", "querybegintimens"
_NO_COUNTERS = {_TIME, _BEGIN, "kerneltimens", "kernel"}
_AMOUNTS = {"bytes", "cycles", "events", "threads", "messages", "pixels", "texels", "ns"}
"""Units of what adds up over samples. The rest are averaged."""
_ACTIVE, _STALLED = ("euactive", "xveactive"), ("eustall", "xvestall")
_OCCUPANCY = "euthreadoccupancy", "xvethreadsoccupancyall"
_TRAFFIC = (
    ("gpumemorybyteread", "gpumemorybytewrite"),
    ("gtireadthroughput", "gtiwritethroughput"),
)


@lru_cache(4096)
def operation(written: str, device: str) -> tuple[Operation, int | None]:
    """With the bytes that it moves. Both end the name, in brackets."""
    name = written.strip().strip('"')
    if _COMMAND.match(name):
        size = _SIZE.search(name)
        name = name[: size.start()] if size else name
        work = Work.COPY if _MOVES_DATA.search(name) else Work.BARRIER
        return Operation(name, device, work), int(size[1]) if size else None
    if launch := _LAUNCH.search(name):
        grid, block = shape(launch[1]), shape(launch[2])
        return Operation(name[: launch.start()], device, grid=grid, block=block), None
    return Operation(name, device), None


@dataclass
class Samples:
    """The rows of metrics that were taken during one launch."""

    operation: Operation
    start: int | None = None
    sampled_ns: int = 0
    units: dict[str, str] = field(default_factory=dict)
    _sums: dict[str, float] = field(default_factory=dict)
    _weights: dict[str, float] = field(default_factory=dict)

    def add(self, row: Row) -> None:
        length = row.whole(_TIME) or 0
        self.start = row.whole(_BEGIN) if self.start is None else self.start
        self.sampled_ns += length
        for column, value in row.numbers(_NO_COUNTERS).items():
            name, unit = _named(column)
            if not unit:
                continue  # Ids and flags of the report itself.
            self.units[name] = unit
            weight = 1 if unit.lower() in _AMOUNTS else max(1, length)
            self._sums[name] = self._sums.get(name, 0) + value * weight
            if unit.lower() not in _AMOUNTS:
                self._weights[name] = self._weights.get(name, 0) + weight

    def count_in(self, profile: Profile, duration_ns: int | None = None) -> None:
        own = {name: total / self._weights.get(name, 1) for name, total in self._sums.items()}
        values = {counter_key(name): value for name, value in own.items()}
        figures = {"compute_pct": _any(values, _ACTIVE), "occupancy_pct": _any(values, _OCCUPANCY)}
        for read, written in _TRAFFIC:
            if self.sampled_ns and read in values and written in values:
                rate = (values[read] + values[written]) * 1e9 / self.sampled_ns
                figures.setdefault("dram_bytes_s", rate)
        duration = duration_ns or self.sampled_ns or None
        profile.count(self.operation, duration, figures, own, self.units, self.start)


def reading(row: Row, device: str) -> Reading | None:
    start, length = row.whole(_BEGIN), row.whole(_TIME)
    if start is None or not length:
        return None
    active, stalled = row.number(*_ACTIVE), row.number(*_STALLED)
    values = {
        "gpu_util_pct": row.number("gpubusy"),
        # An SM counts as active while it holds a warp, even one that waits.
        "sm_active_pct": None if active is None or stalled is None else active + stalled,
        "sm_occupancy_pct": row.number(*_OCCUPANCY),
        "sm_clock_mhz": row.number("avggpucorefrequencymhzmhz"),
    }
    known = {id_: it for id_, it in values.items() if it is not None}
    return Reading(device, start, start + length, known)


@lru_cache(4096)
def _named(column: str) -> tuple[str, str]:
    found = _UNIT.fullmatch(column)
    return (found[1], found[2]) if found else (column, "")


def _any(values: Mapping[str, float], names: tuple[str, ...]) -> float | None:
    return next((values[name] for name in names if name in values), None)
