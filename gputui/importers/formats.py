"""Finds what wrote a file and has it read, or says why nothing reads it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from gputui.errors import GputuiError, naming
from gputui.importers.hints import Hints
from gputui.importers.profilers.tables import Source, header_in, key, possible_in
from gputui.importers.text import GZIP, NotALog, ReadAgain
from gputui.model.timeline import Timeline

# What both recognising a format and reading it go by.
NCU_TABLES = (
    "id processid kernelname, id processid processname cc, invocations kernelname metricname"
)
ROCPROF_TABLES = (
    "kernelname dispatchid, kernelname countername, kernelname starttimestamp endtimestamp,"
    " kernelname index gpuid, dispatchid kernelid agentid, domain function starttimestamp,"
    " direction starttimestamp, name calls totaldurationns, agenttype logicalnodeid,"
    " kind operation starttimestamp"
)
NSYS_TABLES = (
    "start duration corrid, start duration rangeid, projectedstart name, kernelstart kerneldur,"
    " kavg kernelname, time totaltime stddev, totaltime instances, totaltime numcalls,"
    " totaltime operation, totaltime kerninst, totalprojtime range, totalmb operation"
)
RCP_TABLES = "method executionorder, executionorder globalworksize"
ONEPROF_TABLES = "subdeviceid gputimens, kernel subdeviceid startns endns"
UNITRACE_TABLES = "kernel calls timens, kernel globalinstanceid"
UNITRACE_LAUNCH = re.compile(r"Thread [0-9]+ Device (\w{1,40}) : ")
NCU_NOTICE = re.compile(r"==(PROF|WARNING|ERROR)== ")
TRACE_EVENTS = re.compile(r'"traceEvents"\s*:\s*\[')

_OWN_TRACE = '{"displayTimeUnit"'
_RCP_TRACE = re.compile(r"^(TraceFileVersion=|=====.{0,40}Perfmarker Output=====)", re.M | re.I)
_UNITRACE = re.compile(
    rf"=== (Device Timing Summary|Device #[0-9]+ Metrics) ===|{UNITRACE_LAUNCH.pattern}"
)
_squeezed = lru_cache(1)(key)


def _has(source: Source, tables: str) -> bool:
    lines = source.head.split("\n") if possible_in(_squeezed(source.head), tables) else ()
    return any(header_in(line, tables) for line in lines)


def _is_json_trace(source: Source) -> bool:
    head = source.head.lstrip()
    is_torch = '"schemaVersion"' in head and '"deviceProperties"' in head
    is_trace = is_torch or TRACE_EVENTS.search(head) is not None
    return head.startswith("{") and is_trace and not head.startswith(_OWN_TRACE)


def _is_ncu(source: Source) -> bool:
    """The table comes last, after all that the program printed."""
    lines = source.lines() if NCU_NOTICE.search(source.head) else ()
    return _has(source, NCU_TABLES) or any("Process ID" in line for line in lines)


_PROFILES: dict[str, Callable[[Source], object]] = {
    "ncu:read_report": lambda source: source.magic.startswith(b"NVR\0"),
    "nsys:read_report": lambda source: source.magic == b"NVIDIA Tegra Pro",
    "database:read": lambda source: source.head.startswith("SQLite format 3"),
    "traces:read_trace": _is_json_trace,
    "rcp:read_trace": lambda source: _RCP_TRACE.search(source.head),
    "rcp:read_counters": lambda source: _has(source, RCP_TABLES),
    "rocprof:read_csv": lambda source: _has(source, ROCPROF_TABLES),
    "intel:read_unitrace": lambda it: _UNITRACE.search(it.head) or _has(it, UNITRACE_TABLES),
    "intel:read_oneprof": lambda source: _has(source, ONEPROF_TABLES),
    "nsys_stats:read_csv": lambda source: _has(source, NSYS_TABLES),
    "ncu:read_csv": _is_ncu,
}
"""Each reader in `profilers`, which is imported only when its test is the first to pass."""

_NOT_READ = "it is {}, which gputui does not read; {}"
_NVPROF = "from nvprof", "profile with `nsys profile COMMAND`, and open that report"
NVPROF = _NOT_READ.format(*_NVPROF)
_QUERY = (
    "log with `nvidia-smi --query-gpu=timestamp,index,utilization.gpu,memory.used,power.draw"
    " --format=csv -l 1`"
)
# A sign in the file's first text, what the file then is, and the remedy.
_UNREAD = (
    (r'^"?((==[0-9]+==|========) (NVPROF is|Profiling (result|application))'
     r'|Type"?,"?Time\(%\)|Start"?,"?Duration"?,"?Grid X)', *_NVPROF),
    (r'\A\s*\{\s*"rocprofiler-sdk-tool"', "rocprofv3's JSON",
     "run rocprofv3 with --output-format csv, or open its .db"),
    (r"^=+NVSMI LOG=+|<nvidia_smi_log>", "a log of nvidia-smi -q", _QUERY),
    (r"^.{0,40}\bgpu[ ,]+pid[ ,]+type\b", "a log of nvidia-smi pmon",
     "log with `nvidia-smi dmon -o DT`; `gputui record` keeps the processes too"),
    (r"\A\n(?s:.{1,200}?)/(host|device):(CPU|GPU|TPU|metadata|CUPTI)",
     "an .xplane.pb of JAX or TensorFlow",
     "run the program under `gputui record --kernels --` or `nsys profile`"),
    (r"^ *(Time ?\(%\) +Total Time|Start ?\(\w+\) +Duration|\| *Time ?\(%\) *\| *Total Time)",
     "a text table of nsys stats", "add --format csv, or open the .sqlite"),
    (r'\A\s*\[\s*\{\s*"(Time ?\(%\)|Start \(ns\))"', "the JSON of nsys stats",
     "use --format csv, or open the .sqlite"),
    (r"=+ ROCm System Management Interface =+", "rocm-smi's text",
     "log with `date; rocm-smi --showuse --showpower --showmeminfo vram --csv` in a loop"),
    (r"\| AMD-SMI |^GPU: [0-9]+\n +[A-Z_]+:|^(TIMESTAMP +)?GPU +(XCP +)?POWER +(PWR_CAP|GPU_T)",
     "amd-smi's text", "log with `amd-smi monitor --watch 1 --csv`"),
    (r'"market_name"|\bgpu,market_name,', "the description of amd-smi static",
     "log with `amd-smi monitor --watch 1 --csv`"),
    (r"^ *GPU-C?I +[0-9]+  ", "a log of MIG instances by dcgmi dmon",
     "it does not say whose they are, so log whole GPUs, as with `-i 0,1`"),
)  # fmt: skip
_UNKNOWN = "it is not a gputui recording, nor a log or a profiler's file that gputui knows"


def format_of(path: Path) -> str | None:
    """None if no profiler wrote the file."""
    source = Source(path)
    with naming(path):
        return next((reader for reader, matches in _PROFILES.items() if matches(source)), None)


def imported(paths: Sequence[Path], hints: Hints) -> Timeline:
    """Of logs, or of one profiler's files."""
    readers = {path: format_of(path) for path in paths}
    logs = [path for path, reader in readers.items() if not reader]
    if 0 < len(logs) < len(paths):
        raise GputuiError(f"cannot open {logs[0]} together with a profiler's file, as it is none")
    parts = []
    for path, reader in readers.items():
        with naming(path):
            parts.append(part := _read(path, reader, hints))
        part.warnings = [f"{path.name}: " * (len(paths) > 1) + it for it in part.warnings]
    home, kind = ("logs.reading", "logs") if logs else ("profilers.assembly", "files")
    with naming(f"these {kind} together" if len(paths) > 1 else paths[0]):
        timeline: Timeline = resolve_name(f"{__package__}.{home}:assemble")(parts)
    return timeline


def _read(path: Path, reader: str | None, hints: Hints) -> Any:
    while True:
        try:
            return _read_profile(path, reader, hints) if reader else _read_log(path, hints)
        except ReadAgain as again:
            hints = replace(hints, **again.hint)


def _read_profile(path: Path, reader: str, hints: Hints) -> Any:
    profile = resolve_name(f"{__package__}.profilers.{reader}")(
        source := Source(path, hints.decimal)
    )
    source.decimal.settle(source, source.usual_decimal)
    profile.finish(source)
    return profile


def _read_log(path: Path, hints: Hints) -> Any:
    """Another format is named only if that fails, since a job's output may hold anything."""
    from gputui.importers.logs.reading import Log

    if (source := Source(path)).magic == b"start_ns,end_ns,":
        raise GputuiError("gputui cannot read its CSV of kernels back; export them as GPD")
    try:
        return Log(path, hints)
    except GputuiError as error:
        for sign, *told in _UNREAD:
            if re.search(sign, source.head, re.MULTILINE):
                raise GputuiError(_NOT_READ.format(*told)) from None
        if isinstance(error, NotALog):
            raise GputuiError(_why_unknown(source, str(error))) from None
        raise


def _why_unknown(source: Source, advice: str) -> str:
    """`advice` is in case it is a log after all."""
    if NCU_NOTICE.search(source.head):
        from gputui.importers.profilers.ncu import without_table

        return without_table(source.head)
    if source.magic.startswith((b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")):
        advice = "it is compressed, so unpack it"
    elif source.magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        advice = "if it is a workbook, save it as CSV"
    elif source.head.startswith(('{"time"', _OWN_TRACE)):
        advice = "of its exports, gputui reads back CSV and GPD"
    elif source.magic.startswith(GZIP) and "\ufffd" in source.head[:100]:
        advice = "it is compressed and holds no text, so unpack it"
    elif source.path.suffix.lower() == ".gpd":
        advice = "if GPUProfiler wrote it, its format is closed, and gputui cannot read it"
    return f"{_UNKNOWN}; {advice}" if advice else _UNKNOWN
