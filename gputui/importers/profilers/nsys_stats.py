"""The CSV reports of `nsys stats`: a file for each, or several on its standard output."""

import re
from functools import lru_cache

from gputui.errors import GputuiError
from gputui.importers.profilers import tables
from gputui.importers.profilers.nsys import copy_name
from gputui.importers.profilers.profile import Device, Profile, as_shape, bounded, shape
from gputui.importers.profilers.tables import Header, Row, Source, is_sum, key, rows
from gputui.importers.text import excerpt, is_missing
from gputui.model.kernels import Operation, Total, Work

_NEXT_REPORT = re.compile(
    r'[\s"]*(Processing \[|Running \[|Using .* for SQL|\*\* .* \(\w+|SKIPPED)'
)
_UNIT = re.compile(r"(.*?) ?[(\[\uff08](.*)[)\]\uff09]")
_FACTORS = {
    **{"ns": 1, "nsec": 1, "us": 1e3, "µs": 1e3, "μs": 1e3, "usec": 1e3, "ms": 1e6, "msec": 1e6},
    **{"s": 1e9, "sec": 1e9, "b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9},
    **{"kib": 2**10, "mib": 2**20, "gib": 2**30},
}
_COPY = re.compile(r"\[CUDA (Unified (?:Memory )?)?(?:memcpy ?(.*)|memset)\]")
_DEVICE = re.compile(r"(.*?) ?\(([0-9]{1,4})\)")
_SHAPE = "grdx", "grdy", "grdz", "blkx", "blky", "blkz", "gridxyz", "blockxyz"
_NAMES = "kernelname", "name", "operation"
_DESCRIBING = *_NAMES, *_SHAPE, "device", "devid", "strm", "pid", "srcmemkd", "dstmemkd"


def read_csv(source: Source) -> Profile:
    return _Reports().read(source)


class _Reports:
    def __init__(self) -> None:
        self._profile = Profile("nsys stats")
        self._profile.why_empty = (
            "it is a report of nsys stats that lists no kernels or copies; open the .sqlite, or"
            " what `nsys stats --format csv --report cuda_gpu_trace` writes"
        )
        self._operations: dict[tuple[str, ...], Operation] = {}
        self._firsts: dict[object, Header] = {}

    def read(self, source: Source) -> Profile:
        for row in rows(source, tables.NSYS_LAYOUTS, until=_NEXT_REPORT):
            source.usual_decimal = "point" if row.header.separator == "," else None
            if not (row.is_full and self._read_row(row)):
                row.skip()
        return self._profile

    def _read_row(self, row: Row) -> bool:
        """What is left tells of the host's calls, or of sizes alone."""
        columns = _columns(row.header)
        if "strm" in columns or "kernelstart" in columns:
            row.header.require("Name" if "strm" in columns else "Kernel Name")
            return self._read_launch(row)
        if "projectedstart" in columns:
            return self._read_range(row, "projectedstart", "projectedduration")
        if {"start", "rangeid"} <= columns.keys():
            return self._read_range(row, "start", "duration")
        if "instances" in columns and not columns.keys() & {"range", "operation", "kernelname"}:
            row.header.require("Name")
        of_kernels = {"instances", "name"} <= columns.keys() and "source" not in columns
        if "totaltime" in columns and (of_kernels or "operation" in columns):
            return row["category"] == "CUDA_API" or self._read_total(row)
        return True

    def _is_repeat(self, row: Row, kind: object) -> bool:
        """Several reports tell of the same work."""
        first = self._firsts.setdefault(kind, row.header)
        return first is not row.header and first.names != row.header.names

    def _read_launch(self, row: Row) -> bool:
        operation, start = self._operation(row), _amount(row, "kernelstart", "start")
        if self._is_repeat(row, ("trace", operation.work)):
            return True
        if start is None or (duration := _amount(row, "kerneldur", "duration")) is None:
            return False
        size = _amount(row, "bytes") or None  # A small copy has 0.000 MB.
        return bool(operation.name) and self._profile.launch(
            operation, start, start + duration, size
        )

    def _read_range(self, row: Row, *times: str) -> bool:
        if self._is_repeat(row, ("ranges", row["style"] == "StartEnd" or "lvl" not in row.header)):
            return True
        start, duration = (_amount(row, column) for column in times)
        end = None if start is None or duration is None else start + duration
        return self._profile.mark(row["name"].removeprefix(":"), start, end)

    def _read_total(self, row: Row) -> bool:
        operation = self._operation(row)
        if is_sum(operation.name) or self._is_repeat(row, ("summary", operation.work)):
            return True
        launches = row.integer("instances", "count", "operations") or 0
        times = (
            _amount(row, *it) for it in (["totaltime"], ["min", "minimum"], ["max", "maximum"])
        )
        return bool(operation.name) and self._profile.total(Total(operation, launches, *times))

    def _operation(self, row: Row) -> Operation:
        if (operation := self._operations.get(described := row.picked(_DESCRIBING))) is None:
            name, work, device = row.first(*_NAMES), Work.KERNEL, row.first("device", "devid")
            if copy := _COPY.fullmatch(name):
                name, work = "Memset" if copy[2] is None else _copy_name(row, copy), Work.COPY
            if named := _DEVICE.fullmatch(device):
                device = named[2]
                self._profile.devices[device] = Device(named[1].strip() or None, int(device))
            elif device:
                self._profile.devices.setdefault(device, Device(number=row.integer("devid")))
            grid = as_shape(*map(row.integer, _SHAPE[:3])) or shape(row["gridxyz"])
            block = as_shape(*map(row.integer, _SHAPE[3:6])) or shape(row["blockxyz"])
            stream, pid = bounded(row.integer("strm")), bounded(row.integer("pid"))
            operation = Operation(name, device, work, stream, pid, grid, block)
            self._operations[described] = operation
        return operation


def _copy_name(row: Row, copy: re.Match[str]) -> str:
    """`Host-to-Device` was `HtoD` until 2023."""
    direction = "Unified " * bool(copy[1]) + re.sub(
        r"(?<=[A-Z])[a-z]+-(to)-([A-Z])[a-z]+", r"\1\2", copy[2]
    )
    source, target = (row[it] for it in ("srcmemkd", "dstmemkd"))
    return copy_name(direction, None if is_missing(source) else source, target)


@lru_cache(16)
def _columns(header: Header) -> dict[str, tuple[str, str]]:
    """By its key without the unit, each column's whole key and its unit."""
    parts = ((name, _UNIT.fullmatch(name)) for name in header.names)
    return {key(it[1] if it else name): (key(name), it[2] if it else "") for name, it in parts}


def _amount(row: Row, *names: str) -> int | None:
    """In nanoseconds or bytes, which is what a column without a unit holds."""
    columns = _columns(row.header)
    column, unit = next((columns[name] for name in names if name in columns), ("", ""))
    if (factor := _FACTORS.get(unit.lower()) if unit else 1) is None:
        raise GputuiError(
            f"its unit {excerpt(unit)} is none that gputui knows; export in ns and MB"
        )
    if factor == 1:
        return row.integer(column) if column else None
    value = row.number(column)
    return None if value is None or value < 0 else round(value * factor)
