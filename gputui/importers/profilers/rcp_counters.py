"""The counter CSV of AMD's Radeon Compute Profiler, CodeXL and their forerunner."""

import re

from gputui.importers.profilers import amd
from gputui.importers.profilers.numerals import in_blocks, shape
from gputui.importers.profilers.profile import Device, Profile
from gputui.importers.profilers.rcp_trace import unescaped
from gputui.importers.profilers.source import Source
from gputui.importers.profilers.tables import has_table, layouts, rows
from gputui.model.kernels import Operation, Total, Work

_LAYOUTS = layouts("method executionorder", "executionorder globalworksize")
_SUFFIX = re.compile(r"(.*)__k[0-9]{1,9}_(.*)")
_BLOCK = "workgroupsize", "groupworksize"
_TIME = "time", "kerneltime"
_SHARED = "localmemsize", "localmem"
_NO_COUNTERS = {
    *("method", "executionorder", "threadid", "callindex", "globalworksize", "memtransfersize"),
    *("vgprs", *_BLOCK, *_TIME, *_SHARED),
}


def recognises(source: Source) -> bool:
    return has_table(source, _LAYOUTS)


def read(source: Source) -> Profile:
    profile = Profile("Radeon Compute Profiler")
    for row in rows(source, _LAYOUTS, spills="method"):
        source.numerals.usual = "point" if row.header.separator == "," else None
        row.header.require("Method")
        name, device = unescaped(row["method"]), ""
        if suffix := _SUFFIX.fullmatch(name):
            name, device = suffix.groups()
            profile.devices[device] = Device(device)
        if not name or row.whole("executionorder") is None:
            row.skip()
        elif row["memtransfersize"]:
            profile.total(Total(Operation(name, device, Work.COPY), 1, None))
        else:
            block = shape(row.first(*_BLOCK))
            grid = in_blocks(shape(row["globalworksize"]), block)
            milliseconds, counters = row.number(*_TIME), row.numbers(_NO_COUNTERS)
            duration = None if milliseconds is None else milliseconds * 1e6
            figures = amd.figures(counters, duration)
            figures |= {"registers": row.whole("vgprs"), "shared_bytes": row.whole(*_SHARED)}
            operation = Operation(name, device, grid=grid, block=block)
            profile.count(operation, duration, figures, counters)
    return profile
