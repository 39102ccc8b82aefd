"""The `.atp` trace, markers and counter CSV of AMD's Radeon Compute Profiler and CodeXL."""

import re
from collections.abc import Callable

from gputui.importers.formats import RCP_TABLES
from gputui.importers.profilers.profile import Profile, in_blocks
from gputui.importers.profilers.rocprof import amd_figures, kernel_name, no_counters
from gputui.importers.profilers.tables import Source, rows, shape
from gputui.model.kernels import Operation, Total, Work
from gputui.text import count

_SECTION = re.compile(r"=====(.{1,100})=====")

_N, _HEX = r"[0-9]{1,20}", r"(?:0x[0-9a-fA-F]{1,16}|NULL|0)"
_ENQUEUE = re.compile(
    rf"{_N} (?P<call>\w+) {_N} {_N} {_N} (?P<command>\w+) {_N} {_N} (?P<start>{_N}) (?P<end>{_N})"
    rf" (?P<queue>[0-9]{{1,9}}) {_HEX} {_N} {_HEX} (?P<rest>.+)"
)
# A device's name of 30 characters or more has no space after it.
_KERNEL = re.compile(r"(.{1,100}?) ?0x[0-9a-fA-F]+ ([^{]+?)(?: \{([^{}]*)\} \{([^{}]*)\})?")
_TRANSFER = re.compile(rf"(.{{1,100}}?) ({_N})")
_MOVES_DATA = re.compile("READ|WRITE|COPY|FILL|MAP|MIGRATE|MEMCPY")
_HSA_COPY = re.compile(rf"{_N} (hsa_amd_memory_async_copy\w*) {_N} {_N} ({_N}) ({_N})")
_DISPATCH = re.compile(
    rf"0x[0-9a-fA-F]{{1,16}} ({_N}) ({_N}) (.{{1,100}}?) ?(0x[0-9a-fA-F]+) ([0-9]{{1,9}}) "
)
_BEGIN = re.compile(rf"clBeginPerfMarker (.*?) ({_N})(?: .*)?")
_END = re.compile(rf"clEndPerfMarker(?:Ex)? ({_N})(?: (\S+))?(?: .*)?")

_SUFFIX = re.compile(r"(.*)__k[0-9]{1,9}_(.*)")


def read_trace(source: Source) -> Profile:
    # The heading is not read: its arguments and environment may hold secrets.
    trace = _Trace()
    read: Callable[[str], bool] | None = None
    for written in source.lines():
        if not (line := " ".join(written.split())):
            continue
        if section := _SECTION.fullmatch(line):
            read = trace.reader(section[1].lower())
        elif line.isdecimal():  # A thread's id, or its number of entries.
            trace.end_thread()
        elif read and not read(line):
            source.skip(line)
    trace.end_thread()
    if trace.unpaired:
        trace.profile.warnings.append(
            f"{count(trace.unpaired, 'marker')} with no beginning or no end left out"
        )
    return trace.profile


def _unescaped(name: str) -> str:
    return name.replace("&comma;", ",").replace("&nbsp;", " ")


class _Trace:
    def __init__(self) -> None:
        self.profile = Profile("Radeon Compute Profiler")
        self._open: list[tuple[str, int]] = []
        self.unpaired = 0

    def reader(self, section: str) -> Callable[[str], bool] | None:
        if section.endswith("kernel timestamp output"):
            return self._read_dispatch
        if section.endswith("timestamp output"):
            return self._read_call
        return self._read_marker if section.endswith("perfmarker output") else None

    def _read_call(self, line: str) -> bool:
        if copy := _HSA_COPY.fullmatch(line):
            return self._launch(Operation(copy[1], "", Work.COPY), copy[2], copy[3])
        if "CL_COMMAND_" not in line:
            return True
        if not (found := _ENQUEUE.fullmatch(line)):
            return False
        device, size, command = found["rest"], None, found["command"]
        work = Work.COPY if _MOVES_DATA.search(command) else Work.BARRIER
        operation = Operation(found["call"], "", work)
        if command.endswith(("NDRANGE_KERNEL", "_TASK")):
            if not (kernel := _KERNEL.fullmatch(device)):
                return False
            device, name, items, block = kernel.groups("")
            operation = Operation(_unescaped(name), "", grid=shape(items), block=shape(block))
        elif transfer := _TRANSFER.fullmatch(device):
            device, size = transfer[1], int(transfer[2])
        self.profile.describe(device, _unescaped(device).replace("_", " "))
        operation = in_blocks(operation)._replace(gpu=device, stream=int(found["queue"]))
        return self._launch(operation, found["start"], found["end"], size)

    def _read_dispatch(self, line: str) -> bool:
        if not (found := _DISPATCH.search(line)) or not found.start():
            return "BARRIER" in line  # It has neither symbol nor times.
        start, end, agent, handle, queue = found.groups()
        name = kernel_name(_unescaped(line[: found.start()].strip()))
        self.profile.describe(handle, _unescaped(agent))
        return self._launch(Operation(name, handle, stream=int(queue)), start, end)

    def _launch(self, operation: Operation, start: str, end: str, size: int | None = None) -> bool:
        """Work that never finished has zero for its times."""
        return not int(start) or self.profile.launch(operation, int(start), int(end), size)

    def _read_marker(self, line: str) -> bool:
        if begin := _BEGIN.fullmatch(line):
            self._open.append((begin[1], int(begin[2])))
            return True
        if not (end := _END.fullmatch(line)):
            return False
        if not self._open:
            self.unpaired += 1
            return True
        name, start = self._open.pop()
        return self.profile.mark(_unescaped(end[2] or name), start, int(end[1]))

    def end_thread(self) -> None:
        self.unpaired += len(self._open)
        self._open.clear()


def read_counters(source: Source) -> Profile:
    profile = Profile("Radeon Compute Profiler")
    for row in rows(source, RCP_TABLES, unquoted="method"):
        source.usual_decimal = "point" if row.header.separator == "," else None
        row.header.require("Method")
        name, device = _unescaped(row["method"]), ""
        if suffix := _SUFFIX.fullmatch(name):
            name, device = suffix.groups()
            profile.describe(device, device)
        if not name or row.integer("executionorder") is None:
            row.skip()
        elif row["memtransfersize"]:
            profile.total(Total(Operation(name, device, Work.COPY), 1, None))
        else:
            milliseconds = row.number("time kerneltime")
            counters = row.numbers(no_counters(row.header))
            duration = None if milliseconds is None else milliseconds * 1e6
            operation = in_blocks(row.operation())._replace(name=name, gpu=device)
            profile.count(operation, duration, amd_figures(row, counters, duration), counters)
    return profile
