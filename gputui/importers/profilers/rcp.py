"""The `.atp` trace, markers and counter CSV of AMD's Radeon Compute Profiler and CodeXL."""

import re

from gputui.importers.formats import RCP_TABLES
from gputui.importers.profilers.profile import Profile, in_blocks
from gputui.importers.profilers.rocprof import amd_figures, kernel_name, no_counters
from gputui.importers.profilers.tables import Source, rows, shape
from gputui.model.kernels import Operation, Total, Work
from gputui.text import count

_TOOL = "Radeon Compute Profiler"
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
    """The heading is not read: its arguments and environment may hold secrets."""
    profile, section, unpaired = Profile(_TOOL), "", 0
    opened: list[tuple[str, int]] = []
    for line in filter(None, (" ".join(written.split()) for written in source.lines())):
        is_read = True
        if found := _SECTION.fullmatch(line):
            section = found[1].lower()
        elif line.isdecimal():  # A thread's id, or its number of entries.
            unpaired, opened = unpaired + len(opened), []
        elif section.endswith("timestamp output"):
            is_read = (_read_dispatch if "kernel" in section else _read_call)(profile, line)
        elif not section.endswith("perfmarker output"):
            continue
        elif begin := _BEGIN.fullmatch(line):
            opened.append((begin[1], int(begin[2])))
        elif (end := _END.fullmatch(line)) and opened:
            name, start = opened.pop()
            is_read = profile.mark(_unescaped(end[2] or name), start, int(end[1]))
        else:
            is_read, unpaired = bool(end), unpaired + bool(end)
        if not is_read:
            source.skip(line)
    if unpaired := unpaired + len(opened):
        profile.warnings.append(f"{count(unpaired, 'marker')} with no beginning or no end left out")
    return profile


def _unescaped(name: str) -> str:
    return name.replace("&comma;", ",").replace("&nbsp;", " ")


def _read_call(profile: Profile, line: str) -> bool:
    if copy := _HSA_COPY.fullmatch(line):
        return _launch(profile, Operation(copy[1], "", Work.COPY), copy[2], copy[3])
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
    profile.describe(device, _unescaped(device).replace("_", " "))
    operation = in_blocks(operation)._replace(gpu=device, stream=int(found["queue"]))
    return _launch(profile, operation, found["start"], found["end"], size)


def _read_dispatch(profile: Profile, line: str) -> bool:
    if not (found := _DISPATCH.search(line)) or not found.start():
        return "BARRIER" in line  # It has neither symbol nor times.
    start, end, agent, handle, queue = found.groups()
    name = kernel_name(_unescaped(line[: found.start()].strip()))
    profile.describe(handle, _unescaped(agent))
    return _launch(profile, Operation(name, handle, stream=int(queue)), start, end)


def _launch(
    profile: Profile, operation: Operation, start: str, end: str, size: int | None = None
) -> bool:
    """Work that never finished has zero for its times."""
    return not int(start) or profile.launch(operation, int(start), int(end), size)


def read_counters(source: Source) -> Profile:
    profile = Profile(_TOOL)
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
