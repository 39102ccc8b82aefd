"""The text that Intel's oneprof and unitrace write: timelines, summaries and metrics."""

import re
from dataclasses import dataclass, field
from functools import lru_cache

from gputui.importers import limits
from gputui.importers.formats import ONEPROF_TABLES, UNITRACE_LAUNCH, UNITRACE_TABLES
from gputui.importers.limits import check_profile_limit
from gputui.importers.profilers.profile import Profile, Reading
from gputui.importers.profilers.tables import Row, Source, counter_key, name_and_unit, rows, shape
from gputui.model.kernels import Operation, Work

_LAUNCH = re.compile(r"\[SIMD(?:[0-9]+|_ANY),? \{([^{}]*)\},? \{([^{}]*)\}\]\Z")
_SIZE = re.compile(r"\[([0-9]{1,18})(?: bytes)?\]\Z")
_TIMES = re.compile(r" ([0-9]{1,20}) \(start\) ([0-9]{1,20}) \(end\)")
_COMMAND = re.compile(r"zeCommandListAppend|clEnqueue")
_MOVES_DATA = re.compile("Copy|Fill|Read|Write(?!Global)|Map|Unmap|Migrate|Prefetch|Memcpy|Memset")
_TIME, _BEGIN = "gputimens", "querybegintimens"
_NO_COUNTERS = {_TIME, _BEGIN, "kerneltimens", "kernel"}
_AMOUNTS = {"bytes", "cycles", "events", "threads", "messages", "pixels", "texels", "ns"}
"""Units of what adds up over samples. The rest are averaged."""
_ACTIVE, _STALLED = "euactive xveactive", "eustall xvestall"
_OCCUPANCY = "euthreadoccupancy xvethreadsoccupancyall"
_TRAFFIC = (
    ("gpumemorybyteread", "gpumemorybytewrite"),
    ("gtireadthroughput", "gtiwritethroughput"),
)

_DEVICE = re.compile(r"device([0-9]{1,3})metrics")
_BETWEEN_KERNELS = "NoKernel"


@lru_cache(4096)
def parse_operation(written: str, device: str) -> tuple[Operation, int | None]:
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
class _Samples:
    """The rows of metrics that were taken during one launch."""

    operation: Operation
    start: int | None = None
    sampled_ns: int = 0
    units: dict[str, str] = field(default_factory=dict)
    _sums: dict[str, float] = field(default_factory=dict)
    _weights: dict[str, float] = field(default_factory=dict)

    def add(self, row: Row) -> None:
        length = row.integer(_TIME) or 0
        self.start = row.integer(_BEGIN) if self.start is None else self.start
        self.sampled_ns += length
        for column, value in row.numbers(_NO_COUNTERS).items():
            name, unit = name_and_unit(column)
            if not unit:
                continue  # Ids and flags of the report itself.
            self.units[name] = unit
            if unit.lower() not in _AMOUNTS:
                value *= max(1, length)
                self._weights[name] = self._weights.get(name, 0) + max(1, length)
            self._sums[name] = self._sums.get(name, 0) + value

    def count_in(self, profile: Profile, duration_ns: int | None = None) -> None:
        own = {name: total / self._weights.get(name, 1) for name, total in self._sums.items()}
        values = {counter_key(name): value for name, value in own.items()}
        figures = {
            figure: next((values[it] for it in names.split() if it in values), None)
            for figure, names in (("compute_pct", _ACTIVE), ("occupancy_pct", _OCCUPANCY))
        }
        for read, written in _TRAFFIC:
            if self.sampled_ns and read in values and written in values:
                rate = (values[read] + values[written]) * 1e9 / self.sampled_ns
                figures.setdefault("dram_bytes_s", rate)
        duration = duration_ns or self.sampled_ns or None
        profile.count(self.operation, duration, figures, own, self.units, self.start)


def _sample(profile: Profile, row: Row, device: str) -> None:
    start, length = row.integer(_BEGIN), row.integer(_TIME)
    if start is None or not length:
        return
    active, stalled = row.number(_ACTIVE), row.number(_STALLED)
    values = {
        "gpu_util_pct": row.number("gpubusy"),
        # An SM counts as active while it holds a warp, even one that waits.
        "sm_active_pct": None if active is None or stalled is None else active + stalled,
        "sm_occupancy_pct": row.number(_OCCUPANCY),
        "sm_clock_mhz": row.number("avggpucorefrequencymhzmhz"),
    }
    known = {id_: it for id_, it in values.items() if it is not None}
    profile.sample(Reading(device, start, start + length, known))


def read_oneprof(source: Source) -> Profile:
    """Several sections may tell of the same launches and samples, so the best of each is kept."""
    profile, raw = Profile("oneprof"), Profile("oneprof")
    sampled: dict[tuple[object, str, str], _Samples] = {}
    for row in rows(source, ONEPROF_TABLES, unquoted="kernel"):
        tile = row.integer("subdeviceid")
        if tile is None or not row.is_full or ("kernel" in row.header and not row["kernel"]):
            row.skip()
            continue
        profile.describe(device := str(tile), index=tile)
        operation, size = parse_operation(row["kernel"], device)
        if "kernel" not in row.header:
            _sample(raw, row, device)
        elif "startns" in row.header:
            if not profile.launch(operation, *row.times(), size):
                row.skip()
        elif row.header.title == "querykernelmetrics" or "reportscount kerneltimens" in row.header:
            (samples := _Samples(operation)).add(row)
            samples.count_in(profile, row.integer("kerneltimens"))
        else:
            # The header repeats before each launch.
            place = row.header, row["kernel"], device
            sampled.setdefault(place, _Samples(operation)).add(row)
            _sample(profile, row, device)
    profile.readings = raw.readings or profile.readings
    if not profile.counters:
        for samples in sampled.values():
            samples.count_in(profile)
    return profile


def read_unitrace(source: Source) -> Profile:
    remedy = "run unitrace with --device-timeline or --device-timing"
    profile = Profile("unitrace", f"it holds no kernels; {remedy}")
    handles: dict[str, str] = {}
    has_tables = False
    for line in source.lines():
        if opening := UNITRACE_LAUNCH.search(line):
            name, _, times = line[opening.end() :].rpartition(" [ns]")
            device = handles.setdefault(opening[1], str(len(handles)))
            operation, size = parse_operation(name, device)
            found = _TIMES.search(times)
            if not (found and profile.launch(operation, int(found[1]), int(found[2]), size)):
                source.skip(line)
        has_tables |= not opening
    if has_tables:
        _read_unitrace_tables(source, profile)
    return profile


def _read_unitrace_tables(source: Source, profile: Profile) -> None:
    launches: dict[tuple[str, ...], _Samples] = {}
    name = instance = ""
    for row in rows(source, f"{UNITRACE_TABLES}, gputimens"):
        if "calls" in row.header:
            total = row.total(parse_operation(row["kernel"], "0")[0])
            is_whole = row.is_full and total.total_ns is not None
            if not (row.is_sum or (is_whole and profile.total(total))):
                row.skip()
            continue
        # Newer versions name the launch in a table of its own, above that of its metrics.
        if "kernel" in row.header:
            name, instance = row["kernel"], row["globalinstanceid"]
        if "gputimens" not in row.header:
            continue
        if not row.is_full or row.integer("gputimens") is None:
            row.skip()
            continue
        found, tile = _DEVICE.fullmatch(row.header.title), row.integer("subdeviceid")
        index = int(found[1]) if found else 0
        profile.describe(device := f"{index}.{tile}" if tile else str(index), index=index)
        # The metrics are on the device's own clock, and the timeline on the host's.
        if not profile.launches:
            _sample(profile, row, device)
        if name and name != _BETWEEN_KERNELS:
            operation = parse_operation(name, device)[0]
            launches.setdefault((name, instance, device), _Samples(operation)).add(row)
            check_profile_limit(len(launches), limits.MAX_COUNTED_LAUNCHES, "launches")
    if profile.totals:  # They are exact, where samples only add up to about a launch's time.
        profile.readings.clear()
    for samples in launches.values():
        samples.start = None if profile.totals else samples.start
        samples.count_in(profile)
