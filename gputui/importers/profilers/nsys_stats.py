"""The CSV reports of `nsys stats`: a file for each, or several on its standard output."""

import re
from functools import lru_cache

from gputui.importers.formats import NSYS_TABLES
from gputui.importers.profilers.nsys import copy_name
from gputui.importers.profilers.profile import Profile
from gputui.importers.profilers.tables import Header, Row, Source, rows
from gputui.importers.text import is_missing
from gputui.model.kernels import Operation, Work

_NEXT_REPORT = re.compile(
    r'[\s"]*(Processing \[|Running \[|Using .* for SQL|\*\* .* \(\w+|SKIPPED)'
)
_COPY = re.compile(r"\[CUDA (Unified (?:Memory )?)?(?:memcpy ?(.*)|memset)\]")
_DIRECTION = re.compile(r"(?<=[A-Z])[a-z]+-(to)-([A-Z])[a-z]+")
"""`Host-to-Device` was `HtoD` until 2023."""
_DEVICE = re.compile(r"(?:(.{0,200}) \()?([0-9]{1,4})\)?")


def read_csv(source: Source) -> Profile:
    profile = Profile(
        "nsys stats",
        "it is a report of nsys stats that lists no kernels or copies; open the .sqlite, or"
        " what `nsys stats --format csv --report cuda_gpu_trace` writes",
    )
    firsts: dict[object, Header] = {}
    for row in rows(source, NSYS_TABLES, until=_NEXT_REPORT):
        header = row.header
        source.usual_decimal = "point" if header.separator == "," else None
        if not row.is_full:
            row.skip()
        elif (kind := _kind_of(header)) and row["category"] != "CUDA_API":
            operation = _refined(row.operation(), row["srcmemkd"], row["dstmemkd"])
            is_nested = kind == "ranges" and row["style"] != "StartEnd" and "lvl" in header
            # Several reports tell of the same work.
            first = firsts.setdefault((kind, operation.work, is_nested), header)
            if first.names == header.names and not _read_row(profile, row, kind, operation):
                row.skip()
    return profile


@lru_cache(1)
def _kind_of(header: Header) -> str | None:
    """None if it tells of the host's calls, or of sizes alone."""
    if "strm kernelstart" in header:
        header.require("Name" if "strm" in header else "Kernel Name")
        return "trace"
    if "projectedstart" in header or ("start" in header and "rangeid" in header):
        return "ranges"
    if "instances" in header and "range operation kernelname" not in header:
        header.require("Name")
    of_kernels = "instances" in header and "name" in header and "source" not in header
    return "summary" if "totaltime" in header and (of_kernels or "operation" in header) else None


def _read_row(profile: Profile, row: Row, kind: str, operation: Operation) -> bool:
    if kind == "ranges":
        return profile.mark(row["name"].removeprefix(":"), *row.times())
    if device := _DEVICE.fullmatch(row["device devid"]):
        profile.describe(device[2], device[1] and device[1].strip(), int(device[2]))
    if kind == "summary":
        return row.is_sum or profile.total(row.total(operation))
    size = row.integer("bytes") or None  # A small copy has 0.000 MB.
    return profile.launch(operation, *row.times(), size)


@lru_cache(4096)
def _refined(operation: Operation, source: str, target: str) -> Operation:
    if device := _DEVICE.fullmatch(operation.gpu):
        operation = operation._replace(gpu=device[2])
    if not (copy := _COPY.fullmatch(operation.name)):
        return operation
    direction = "Unified " * bool(copy[1]) + _DIRECTION.sub(r"\1\2", copy[2] or "")
    name = copy_name(direction, None if is_missing(source) else source, target)
    return operation._replace(name="Memset" if copy[2] is None else name, work=Work.COPY)
