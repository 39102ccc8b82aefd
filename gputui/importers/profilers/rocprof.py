"""The CSV files of rocprofv3, rocprof and rocprofiler-compute, and rocprofv3's database (rocpd)."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache

from gputui.importers import limits
from gputui.importers.limits import check_profile_limit
from gputui.importers.profilers import tables
from gputui.importers.profilers.database import Database
from gputui.importers.profilers.profile import (
    Device,
    Profile,
    are_plausible,
    as_shape,
    bounded,
    in_blocks,
)
from gputui.importers.profilers.tables import (
    Header,
    Row,
    Source,
    counter_key,
    is_rounded,
    is_sum,
    key,
    rows,
)
from gputui.importers.text import is_missing
from gputui.model.kernels import Operation, Total, Work

_SUFFIXES = " [clone .kd]", " (.kd)", ".kd"
_COPY = re.compile(r"MEMORY_COPY_\w+|Copy(Host|Device)To(Host|Device)(2D)?|FillBuffer")
_BARRIERS = "<barrier packet>", "Marker", "InternalMarker"
_FIGURES = {
    "compute_pct": ("valubusy", "alubusy", "mfmautil"),
    "memory_pct": ("memunitbusy", "fetchunitbusy"),
    "l2_hit_pct": ("l2cachehit", "cachehit"),
    "l1_hit_pct": ("l1cachehit",),
    "occupancy_pct": ("occupancypercent",),
    "theoretical_occupancy_pct": ("kerneloccupancy",),
}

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

_TIME_COLUMNS = {"start": "Start_Timestamp", "end": "End_Timestamp"}
_DISPATCH_COLUMNS = {
    **_TIME_COLUMNS,
    "agent_abs_index": "Agent_Id",
    "pid": "Process_Id",
    "queue_id": "Queue_Id",
}
_MARKER_COLUMNS = {"category": "Domain", "name": "Function", "extdata": "Extra"}
# For each view, its columns under the names that the CSV files have.
_VIEWS = {
    "rocpd_info_agent": {
        "type": "Agent_Type",
        "absolute_index": "Logical_Node_Id",
        "type_index": "Type_Index",
        "product_name": "Product_Name",
        "name": "Name",
    },
    "kernels": {
        **_DISPATCH_COLUMNS,
        "name": "Kernel_Name",
        "stream_id": "Stream_Id",
        **{f"grid_{axis}": f"Grid_Size_{axis}" for axis in "xyz"},
        **{f"workgroup_{axis}": f"Workgroup_Size_{axis}" for axis in "xyz"},
    },
    "memory_copies": {
        **_TIME_COLUMNS,
        "name": "Direction",
        "size": "Bytes",
        "stream_id": "Stream_Id",
        "src_agent_abs_index": "Source_Agent_Id",
        "dst_agent_abs_index": "Destination_Agent_Id",
    },
    "regions": {**_TIME_COLUMNS, **_MARKER_COLUMNS},
    "sample_regions": {**_TIME_COLUMNS, **_MARKER_COLUMNS},
    "counters_collection": {
        **_DISPATCH_COLUMNS,
        "guid": "Guid",
        "dispatch_id": "Dispatch_Id",
        "kernel_name": "Kernel_Name",
        "counter_name": "Counter_Name",
        "value": "Counter_Value",
        "vgpr_count": "VGPR_Count",
        "lds_block_size": "LDS_Block_Size",
        **{f"grid_size_{axis}": f"Grid_Size_{axis}" for axis in "xyz"},
        **{f"workgroup_size_{axis}": f"Workgroup_Size_{axis}" for axis in "xyz"},
    },
}


def kernel_name(symbol: str) -> str:
    for suffix in _SUFFIXES:
        symbol = symbol.removesuffix(suffix)
    return symbol


def work_of(name: str) -> Work:
    """For files in which only the name tells."""
    if name in _BARRIERS:
        return Work.BARRIER
    return Work.COPY if _COPY.fullmatch(name) else Work.KERNEL


def amd_figures(
    counters: Mapping[str, float], duration_ns: float | None
) -> dict[str, float | None]:
    values = {counter_key(name): value for name, value in counters.items()}
    found = {
        figure: max((values[name] for name in names if name in values), default=None)
        for figure, names in _FIGURES.items()
    }
    if duration_ns and duration_ns >= 1 and "fetchsize" in values and "writesize" in values:
        kib = values["fetchsize"] + values["writesize"]
        found["dram_bytes_s"] = kib * 1024 * 1e9 / duration_ns
    return found


def read_csv(source: Source) -> Profile:
    of_host = _HOST_SUMMARY.search(source.path.name) is not None
    return _Tables(of_host=of_host).read(rows(source, tables.ROCPROF_LAYOUTS))


class _Tables:
    """Reads the rows of any of the files, or of the database under the same names."""

    def __init__(self, *, of_host: bool = False) -> None:
        self._profile = Profile("rocprof")
        self._profile.why_empty = (
            "it holds no kernels, copies or markers; open the run's kernel_trace.csv or its"
            " folder, or run rocprofv3 with --kernel-trace"
        )
        self._of_host = of_host
        self._operations: dict[tuple[str, ...], Operation] = {}
        self._dispatches: dict[tuple[str, ...], tuple[Row, dict[str, float]]] = {}
        """Each one's first row, and its counters."""
        self._is_rounded = False

    def read(self, found: Iterable[Row]) -> Profile:
        for row in found:
            if not self._read_row(row):
                row.skip()
        for row, counters in self._dispatches.values():
            self._count(row, counters)
        if self._is_rounded:
            self._profile.warnings.append(
                "its timestamps are rounded, like 8.1097E+14, so durations are unknown; open the"
                " file as it was before a spreadsheet saved it"
            )
        return self._profile

    def _read_row(self, row: Row) -> bool:
        header = row.header
        if "dispatchid" in header and "kernelname" not in header:
            header.require("Kernel_Name")
        if "countername" in header:
            return self._read_counter(row)
        if "kernelname" in header:
            return self._read_kernel(row)
        if "function" in header:
            if not row["domain"].upper().startswith("MARKER"):
                return True
            return self._profile.mark(row["function"], row.integer(*_START), row.integer(*_END))
        if "direction" in header:
            return self._read_copy(row)
        if "agenttype" in header:
            return self._read_agent(row)
        # What is left are allocations, which a run's other files may be given with.
        return self._read_total(row) if "calls" in header else True

    def _read_kernel(self, row: Row) -> bool:
        if not row["kernelname"] or not row.is_full:
            return False
        operation = self._operation(row)
        if "kind" not in row.header and (counters := row.numbers(_no_counters(row.header))):
            self._count(row, counters)
            return True
        return self._launch(row, operation)

    def _read_counter(self, row: Row) -> bool:
        value = row.number("countervalue")
        if not row["kernelname"] or not row["countername"] or not row.is_full:
            return False
        number = row.first("dispatchid", "correlationid")
        place = row["guid"], row.first(*_PID), row.first(*_AGENT), number
        _, counters = self._dispatches.setdefault(place, (row, {}))
        check_profile_limit(len(self._dispatches), limits.MAX_COUNTED_LAUNCHES, "launches")
        if value is None:  # A ratio of zeros is written as nan.
            return is_missing(row["countervalue"].lstrip("-")) or "inf" in row["countervalue"]
        # A counter with several instances in the hardware has a row for each.
        name = row["countername"]
        counters[name] = counters.get(name, 0) + value
        return True

    def _read_copy(self, row: Row) -> bool:
        name = row["direction"]
        side = "sourceagentid" if name.upper().endswith("TO_HOST") else "destinationagentid"
        operation = Operation(name, _agent(row[side]), Work.COPY, bounded(row.integer("streamid")))
        return bool(name) and self._launch(row, operation, row.integer("bytes", "size"))

    def _read_agent(self, row: Row) -> bool:
        if row["agenttype"].upper() == "GPU":
            devices = self._profile.devices
            index = row.integer("typeindex") if "typeindex" in row.header else len(devices)
            name = row.first("productname", "name") or None
            devices[_agent(row["logicalnodeid"])] = Device(name, index)
        return True

    def _read_total(self, row: Row) -> bool:
        if self._of_host or _HOST_CALL.fullmatch(row["name"]) or is_sum(row["name"]):
            return True
        name = kernel_name(row["name"])
        operation = Operation(name, "", work_of(name))
        times = (row.integer(column) for column in ("totaldurationns", "minns", "maxns"))
        return bool(name) and self._profile.total(
            Total(operation, row.integer("calls") or 0, *times)
        )

    def _launch(self, row: Row, operation: Operation, size: int | None = None) -> bool:
        if self._profile.launch(operation, row.integer(*_START), row.integer(*_END), size):
            return True
        if is_rounded(row.first(*_START)):
            self._is_rounded = True
        elif any(column in row.header for column in _START):
            return False
        return self._profile.total(Total(operation, 1, None))

    def _count(self, row: Row, counters: dict[str, float]) -> None:
        start, end = row.integer(*_START), row.integer(*_END)
        duration = end - start if start and end and are_plausible(start, end) else None
        self._is_rounded |= is_rounded(row.first(*_START))
        figures = amd_figures(counters, duration)
        figures |= {"registers": row.integer(*_REGISTERS), "shared_bytes": row.integer(*_SHARED)}
        self._profile.count(self._operation(row), duration, figures, counters, start=start)

    def _operation(self, row: Row) -> Operation:
        described = row.picked(_DESCRIBING)
        if (operation := self._operations.get(described)) is None:
            items, block = (
                as_shape(*map(row.integer, columns[:3])) or as_shape(row.integer(*columns[3:]))
                for columns in (_GRID, _BLOCK)
            )
            name = kernel_name(row["kernelname"])
            stream, pid = bounded(row.integer(*_STREAM)), bounded(row.integer(*_PID))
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


def read_database(database: Database) -> Profile:
    profile = _Tables().read(row for view in _VIEWS for row in _view_rows(database, view))
    profile.why_empty = "it holds no kernels, copies or markers; run rocprofv3 with --kernel-trace"
    return profile


def _view_rows(database: Database, view: str) -> Iterator[Row]:
    present, source = database.columns(view), database.source
    wanted = {column: name for column, name in _VIEWS[view].items() if column in present}
    header = Header(list(wanted.values()))
    where = "category LIKE 'MARKER%'" if "category" in wanted else "1"
    for values in database.select(view, " ".join(wanted), where) if wanted else ():
        row = Row(source, header, ["" if value is None else str(value) for value in values])
        # A marker's name is that of the function called, and its text is kept apart.
        if row["extra"]:
            with suppress(ValueError, LookupError, TypeError, RecursionError):
                row.cells[header.places["function"]] = str(json.loads(row["extra"])["message"])
        yield row
