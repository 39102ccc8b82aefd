"""The CSV files of rocprofv3, rocprof and rocprofiler-compute, and rocprofv3's database (rocpd)."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache

from gputui.importers import limits
from gputui.importers.formats import ROCPROF_TABLES
from gputui.importers.limits import check_profile_limit
from gputui.importers.profilers.database import Database
from gputui.importers.profilers.profile import Profile, are_plausible, in_blocks
from gputui.importers.profilers.tables import (
    DESCRIBING,
    DEVICE,
    END,
    PID,
    START,
    Header,
    Row,
    Source,
    counter_key,
    is_rounded,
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
_REGISTERS = "vgprcount archvgpr vgpr vgprs"
_SHARED = "ldsblocksize ldsperworkgroup lds groupsegmentsize localmemsize localmem"
_NO_COUNTERS = (
    "index dispatchid kernelid correlationid queueindex tid threadid guid scr scratchsize sig obj"
    " scratchperworkitem privatesegmentsize fbar accumvgpr accumvgprcount sgpr sgprcount wavesize"
    " unnamed0 dispatchns completens durationns executionorder callindex memtransfersize time"
    f" kerneltime {START} {END} {DESCRIBING} {_REGISTERS} {_SHARED}"
)
_MERGE_SUFFIX = re.compile(r"([_.]([0-9]+|x|y))+$")
_HOST_CALL = re.compile(
    r"(hip|roctx|nccl|__hip)[A-Z]\w*|hsa_\w+|[A-Z_]{1,40}_(API\w*|DISPATCH)|MEMORY_COPY"
)
_HOST_SUMMARY = re.compile(r"(\b|_)(api|domain|hip|hsa|allocation|memory)_stats\b")
"""The summaries of calls have the same columns as that of kernels."""

_OF_MARKERS = "start end category:domain name:function extdata"
# For each view of the database its columns and, after a colon, what the CSV files call them.
_VIEWS = {
    "rocpd_info_agent": "type:agenttype absolute_index:logicalnodeid type_index product_name name",
    "kernels": "name:kernelname start end agent_abs_index pid stream_id queue_id"
    " grid_x grid_y grid_z workgroup_x workgroup_y workgroup_z",
    "memory_copies": "name:direction start end size stream_id"
    " src_agent_abs_index:sourceagentid dst_agent_abs_index:destinationagentid",
    "regions": _OF_MARKERS,
    "sample_regions": _OF_MARKERS,
    "counters_collection": "kernel_name start end agent_abs_index pid queue_id guid dispatch_id"
    " counter_name value:countervalue vgpr_count lds_block_size grid_size_x grid_size_y"
    " grid_size_z workgroup_size_x workgroup_size_y workgroup_size_z",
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


@lru_cache(1)
def no_counters(header: Header) -> set[str]:
    """Where the tables of several passes were joined, each repeats its ids under a suffix."""
    known = set(_NO_COUNTERS.split())
    return known | {key(it) for it in header.names if key(_MERGE_SUFFIX.sub("", it[:200])) in known}


def amd_figures(
    row: Row, counters: Mapping[str, float], duration_ns: float | None
) -> dict[str, float | None]:
    values = {counter_key(name): value for name, value in counters.items()}
    found = {
        figure: max((values[name] for name in names if name in values), default=None)
        for figure, names in _FIGURES.items()
    }
    if duration_ns and duration_ns >= 1 and "fetchsize" in values and "writesize" in values:
        kib = values["fetchsize"] + values["writesize"]
        found["dram_bytes_s"] = kib * 1024 * 1e9 / duration_ns
    return found | {"registers": row.integer(_REGISTERS), "shared_bytes": row.integer(_SHARED)}


def read_csv(source: Source) -> Profile:
    remedy = "open the run's kernel_trace.csv or its folder, or run rocprofv3 with --kernel-trace"
    of_host = _HOST_SUMMARY.search(source.path.name) is not None
    return _Tables(remedy, of_host=of_host).read(rows(source, ROCPROF_TABLES))


def read_database(database: Database) -> Profile:
    return _Tables("run rocprofv3 with --kernel-trace").read(_rows_of(database))


def _rows_of(database: Database) -> Iterator[Row]:
    for view, listed in _VIEWS.items():
        present = database.columns(view)
        pairs = (it.partition(":")[::2] for it in listed.split())
        names = {column: name or column for column, name in pairs if column in present}
        header, where = Header([*names.values()]), "category LIKE 'MARKER%'" * ("category" in names)
        for values in database.select(view, " ".join(names), where) if names else ():
            row = Row(database.source, header, ["" if it is None else str(it) for it in values])
            # A marker's name is that of the function called, and its text is kept apart.
            if row["extdata"]:
                with suppress(ValueError, LookupError, TypeError, RecursionError):
                    row.cells[header.keys["function"]] = str(json.loads(row["extdata"])["message"])
            yield row


class _Tables:
    """Reads the rows of any of the files, or of the database under the same names."""

    def __init__(self, remedy: str, *, of_host: bool = False) -> None:
        self._profile = Profile("rocprof", f"it holds no kernels, copies or markers; {remedy}")
        self._of_host, self._is_rounded = of_host, False
        self._dispatches: dict[tuple[str, ...], tuple[Row, dict[str, float]]] = {}
        """Each one's first row, and its counters."""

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
        header, profile = row.header, self._profile
        if "kernelname countername dispatchid" in header:
            header.require("Kernel_Name")
            return bool(row["kernelname"]) and row.is_full and self._read_dispatch(row)
        if "function" in header:
            is_marker = row["domain"].upper().startswith("MARKER")
            return not is_marker or profile.mark(row["function"], *row.times())
        if "direction" in header:
            name = row["direction"]
            side = "sourceagentid" if name.upper().endswith("TO_HOST") else "destinationagentid"
            copy = Operation(name, _agent(row[side]), Work.COPY, row.integer("streamid"))
            return self._launch(row, copy, row.integer("bytes size"))
        if row["agenttype"].upper() == "GPU":
            index = row.integer("typeindex") if "typeindex" in header else len(profile.devices)
            profile.describe(_agent(row["logicalnodeid"]), row["productname name"], index)
        # What else is left are allocations, which a run's other files may be given with.
        if "calls" not in header or self._of_host or _HOST_CALL.fullmatch(row["name"]):
            return True
        name = kernel_name(row["name"])
        return row.is_sum or profile.total(row.total(Operation(name, "", work_of(name))))

    def _read_dispatch(self, row: Row) -> bool:
        if "countername" in row.header:
            return bool(row["countername"]) and self._read_counter(row)
        if "kind" not in row.header and (counters := row.numbers(no_counters(row.header))):
            self._count(row, counters)
            return True
        return self._launch(row, _kernel(row.operation()))

    def _read_counter(self, row: Row) -> bool:
        place = row["guid"], row[PID], row[DEVICE], row["dispatchid correlationid"]
        _, counters = self._dispatches.setdefault(place, (row, {}))
        check_profile_limit(len(self._dispatches), limits.MAX_COUNTED_LAUNCHES, "launches")
        if (value := row.number("countervalue")) is None:  # A ratio of zeros is written as nan.
            return is_missing(row["countervalue"].lstrip("-")) or "inf" in row["countervalue"]
        # A counter with several instances in the hardware has a row for each.
        counters[row["countername"]] = counters.get(row["countername"], 0) + value
        return True

    def _launch(self, row: Row, operation: Operation, size: int | None = None) -> bool:
        if self._profile.launch(operation, *row.times(), size):
            return True
        self._is_rounded |= is_rounded(row[START])
        is_untimed = is_rounded(row[START]) or START not in row.header
        return is_untimed and self._profile.total(Total(operation, 1, None))

    def _count(self, row: Row, counters: dict[str, float]) -> None:
        start, end = row.times()
        duration = end - start if start and end and are_plausible(start, end) else None
        self._is_rounded |= is_rounded(row[START])
        figures = amd_figures(row, counters, duration)
        self._profile.count(_kernel(row.operation()), duration, figures, counters, start=start)


@lru_cache(4096)
def _kernel(written: Operation) -> Operation:
    return in_blocks(written)._replace(name=kernel_name(written.name), gpu=_agent(written.gpu))


def _agent(written: str) -> str:
    """It was `1` until 2025, and is `Agent 1` since. CPUs are agents too."""
    return written.lower().removeprefix("agent").strip()
