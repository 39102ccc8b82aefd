"""rocprof's CSV files: rocprofv3's, the first rocprof's, and rocprofiler-compute's."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from gputui.importers.logs.numbers import is_missing
from gputui.importers.profilers import amd, limits
from gputui.importers.profilers.numerals import as_shape, in_blocks, is_rounded
from gputui.importers.profilers.profile import Device, Profile, are_plausible, identifier
from gputui.importers.profilers.source import Source
from gputui.importers.profilers.tables import Header, Row, has_table, is_sum, key, layouts, rows
from gputui.model.kernels import Operation, Total, Work

_LAYOUTS = layouts(
    "kernelname dispatchid",
    "kernelname countername",
    "kernelname starttimestamp endtimestamp",
    "kernelname index gpuid",
    "dispatchid kernelid agentid",
    "domain function starttimestamp",
    "direction starttimestamp",
    "name calls totaldurationns",
    "agenttype logicalnodeid",
    "kind operation starttimestamp",
)
_START, _END = ("starttimestamp", "beginns"), ("endtimestamp", "endns")
_AGENT = "agentid", "gpuid"
_STREAM = "streamid", "queueid"
_PID = "processid", "pid"
_REGISTERS = "vgprcount", "archvgpr", "vgpr"
_SHARED = "ldsblocksize", "ldsperworkgroup", "lds", "groupsegmentsize"
_GRID = "gridsizex", "gridsizey", "gridsizez", "gridsize", "grd"
_BLOCK = "workgroupsizex", "workgroupsizey", "workgroupsizez", "workgroupsize", "wgr"
_DESCRIBING = ("kernelname", *_AGENT, *_STREAM, *_PID, *_GRID, *_BLOCK)
_NO_COUNTERS = {
    *("index", "dispatchid", "kernelid", "correlationid", "queueindex", "tid", "threadid", "guid"),
    *("scr", "scratchsize", "scratchperworkitem", "privatesegmentsize", "sig", "obj", "fbar"),
    *("accumvgpr", "accumvgprcount", "sgpr", "sgprcount", "wavesize", "unnamed0"),
    *("dispatchns", "completens", "durationns", *_START, *_END),
    *(*_DESCRIBING, *_REGISTERS, *_SHARED),
}
_MERGE_SUFFIX = re.compile(r"([_.]([0-9]+|x|y))+$")
_HOST_CALL = re.compile(
    r"(hip|roctx|nccl|__hip)[A-Z]\w*|hsa_\w+|[A-Z_]{1,40}_(API\w*|DISPATCH)|MEMORY_COPY"
)
_HOST_SUMMARY = re.compile(r"(\b|_)(api|domain|hip|hsa|allocation|memory)_stats\b")
"""The summaries of calls have the same columns as that of kernels."""


@dataclass
class _Dispatch:
    row: Row
    counters: dict[str, float] = field(default_factory=dict)


def recognises(source: Source) -> bool:
    return has_table(source, _LAYOUTS)


def read(source: Source) -> Profile:
    source.numerals.usual = "point"
    of_host = _HOST_SUMMARY.search(source.path.name) is not None
    return Tables(of_host=of_host).read(rows(source, _LAYOUTS))


class Tables:
    """Takes the rows of any of the files, or of the database under the same names."""

    def __init__(self, *, of_host: bool = False) -> None:
        self._profile = Profile("rocprof")
        self._profile.lack = (
            "it holds no kernels, copies or markers; open the run's kernel_trace.csv or its"
            " folder, or run rocprofv3 with --kernel-trace"
        )
        self._of_host = of_host
        self._operations: dict[tuple[str, ...], Operation] = {}
        self._dispatches: dict[tuple[str, ...], _Dispatch] = {}
        self._is_rounded = False

    def read(self, found: Iterable[Row]) -> Profile:
        for row in found:
            if not self._take(row):
                row.skip()
        for dispatch in self._dispatches.values():
            self._count(dispatch.row, dispatch.counters)
        if self._is_rounded:
            self._profile.warnings.append(
                "its timestamps are rounded, like 8.1097E+14, so durations are unknown; open the"
                " file as it was before a spreadsheet saved it"
            )
        return self._profile

    def _take(self, row: Row) -> bool:
        header = row.header
        if "dispatchid" in header and "kernelname" not in header:
            header.require("Kernel_Name")
        if "countername" in header:
            return self._take_counter(row)
        if "kernelname" in header:
            return self._take_kernel(row)
        if "function" in header:
            if not row["domain"].upper().startswith("MARKER"):
                return True
            return self._profile.mark(row["function"], row.whole(*_START), row.whole(*_END))
        if "direction" in header:
            return self._take_copy(row)
        if "agenttype" in header:
            return self._take_agent(row)
        # What is left are allocations, which a run's other files may be given with.
        return self._take_total(row) if "calls" in header else True

    def _take_kernel(self, row: Row) -> bool:
        if not row["kernelname"] or not row.is_full:
            return False
        operation = self._operation(row)
        if "kind" not in row.header and (counters := row.numbers(_no_counters(row.header))):
            self._count(row, counters)
            return True
        return self._launch(row, operation)

    def _take_counter(self, row: Row) -> bool:
        value = row.number("countervalue")
        if not row["kernelname"] or not row["countername"] or not row.is_full:
            return False
        number = row.first("dispatchid", "correlationid")
        place = row["guid"], row.first(*_PID), row.first(*_AGENT), number
        if (dispatch := self._dispatches.get(place)) is None:
            dispatch = self._dispatches[place] = _Dispatch(row)
            limits.check_limit(len(self._dispatches), limits.MAX_COUNTED_LAUNCHES, "launches")
        if value is None:  # A ratio of zeros is written as nan.
            return is_missing(row["countervalue"].lstrip("-")) or "inf" in row["countervalue"]
        # A counter with several instances in the hardware has a row for each.
        name = row["countername"]
        dispatch.counters[name] = dispatch.counters.get(name, 0) + value
        return True

    def _take_copy(self, row: Row) -> bool:
        name = row["direction"]
        side = "sourceagentid" if name.upper().endswith("TO_HOST") else "destinationagentid"
        operation = Operation(name, _agent(row[side]), Work.COPY, identifier(row.whole("streamid")))
        return bool(name) and self._launch(row, operation, row.whole("bytes", "size"))

    def _take_agent(self, row: Row) -> bool:
        if row["agenttype"].upper() == "GPU":
            devices = self._profile.devices
            index = row.whole("typeindex") if "typeindex" in row.header else len(devices)
            name = row.first("productname", "name") or None
            devices[_agent(row["logicalnodeid"])] = Device(name, index)
        return True

    def _take_total(self, row: Row) -> bool:
        if self._of_host or _HOST_CALL.fullmatch(row["name"]) or is_sum(row["name"]):
            return True
        name = amd.kernel_name(row["name"])
        operation = Operation(name, "", amd.work_of(name))
        times = (row.whole(column) for column in ("totaldurationns", "minns", "maxns"))
        return bool(name) and self._profile.total(Total(operation, row.whole("calls") or 0, *times))

    def _launch(self, row: Row, operation: Operation, size: int | None = None) -> bool:
        if self._profile.launch(operation, row.whole(*_START), row.whole(*_END), size):
            return True
        if is_rounded(row.first(*_START)):
            self._is_rounded = True
        elif any(column in row.header for column in _START):
            return False
        return self._profile.total(Total(operation, 1, None))

    def _count(self, row: Row, counters: dict[str, float]) -> None:
        start, end = row.whole(*_START), row.whole(*_END)
        duration = end - start if start and end and are_plausible(start, end) else None
        self._is_rounded |= is_rounded(row.first(*_START))
        figures = amd.figures(counters, duration)
        figures |= {"registers": row.whole(*_REGISTERS), "shared_bytes": row.whole(*_SHARED)}
        self._profile.count(self._operation(row), duration, figures, counters, start=start)

    def _operation(self, row: Row) -> Operation:
        described = row.picked(_DESCRIBING)
        if (operation := self._operations.get(described)) is None:
            items, block = (
                as_shape(*map(row.whole, columns[:3])) or as_shape(row.whole(*columns[3:]))
                for columns in (_GRID, _BLOCK)
            )
            name = amd.kernel_name(row["kernelname"])
            stream, pid = identifier(row.whole(*_STREAM)), identifier(row.whole(*_PID))
            agent, grid = _agent(row.first(*_AGENT)), in_blocks(items, block)
            operation = Operation(name, agent, Work.KERNEL, stream, pid, grid, block)
            self._operations[described] = operation
        return operation


@lru_cache(1)
def _no_counters(header: Header) -> set[str]:
    """Where the tables of several passes were joined, each repeats its ids under a suffix."""
    bare = {key(name): key(_MERGE_SUFFIX.sub("", name[:200])) for name in header.names}
    return _NO_COUNTERS | {column for column, name in bare.items() if name in _NO_COUNTERS}


def _agent(written: str) -> str:
    """It was `1` until 2025, and is `Agent 1` since. CPUs are agents too."""
    return written.lower().removeprefix("agent").strip()
