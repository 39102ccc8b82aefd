"""Finds the profiler that wrote a file and has it read, or says why nothing reads the file."""

import re
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from gputui.importers import limits
from gputui.importers.profilers import tables
from gputui.importers.profilers.tables import Source, has_table
from gputui.importers.text import GZIP
from gputui.text import count

if TYPE_CHECKING:
    from gputui.importers.profilers.profile import Profile


_RCP_TRACE = re.compile(r"^(TraceFileVersion=|=====.{0,40}Perfmarker Output=====)", re.M | re.I)
_UNITRACE_BANNER = re.compile(r"=== (Device Timing Summary|Device #[0-9]+ Metrics) ===")
_OWN_TRACE = '{"displayTimeUnit"'
_UNKNOWN = "it is not a gputui recording, nor a log or a profiler's file that gputui knows"
_ADVICE = (
    ((b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"), "it is compressed, so unpack it"),
    ((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"), "if it is a workbook, save it as CSV"),
)
_GPUPROFILER = "if GPUProfiler wrote it, its format is closed, and gputui cannot read it"


def _is_json_trace(source: Source) -> bool:
    head = source.head.lstrip()
    is_torch = '"schemaVersion"' in head and '"deviceProperties"' in head
    is_trace = is_torch or tables.TRACE_EVENTS.search(head) is not None
    return head.startswith("{") and is_trace and not head.startswith(_OWN_TRACE)


def _is_unitrace(source: Source) -> bool:
    head = source.head
    is_timeline = tables.UNITRACE_LAUNCH.search(head) and tables.UNITRACE_TIMES.search(head)
    return bool(is_timeline or _UNITRACE_BANNER.search(head)) or has_table(
        source, tables.UNITRACE_LAYOUTS
    )


def _is_ncu(source: Source) -> bool:
    """The table comes last, after all that the program printed."""
    return has_table(source, tables.NCU_LAYOUTS) or (
        tables.NCU_NOTICE.search(source.head) is not None
        and any("Process ID" in line for line in source.lines())
    )


_PROFILES: dict[str, Callable[[Source], object]] = {
    "ncu:read_report": lambda source: source.magic.startswith(b"NVR\0"),
    "nsys:read_report": lambda source: source.magic == b"NVIDIA Tegra Pro",
    "database:read": lambda source: source.head.startswith("SQLite format 3"),
    "traces:read_trace": _is_json_trace,
    "rcp:read_trace": lambda source: _RCP_TRACE.search(source.head),
    "rcp:read_counters": lambda source: has_table(source, tables.RCP_LAYOUTS),
    "rocprof:read_csv": lambda source: has_table(source, tables.ROCPROF_LAYOUTS),
    "intel:read_unitrace": _is_unitrace,
    "intel:read_oneprof": lambda source: has_table(source, tables.ONEPROF_LAYOUTS),
    "nsys_stats:read_csv": lambda source: has_table(source, tables.NSYS_LAYOUTS),
    "ncu:read_csv": _is_ncu,
}
"""Each reader in `profilers`, which is imported only when its test is the first to pass."""


def format_of(path: Path) -> str | None:
    """None if no profiler wrote the file."""
    source = Source(path)
    return next((reader for reader, matches in _PROFILES.items() if matches(source)), None)


def read_profile(path: Path, reader: str, decimal: str | None) -> "Profile":
    read: Callable[[Source], Profile] = resolve_name(f"gputui.importers.profilers.{reader}")
    profile = read(source := Source(path, decimal))
    if settled := source.decimal.correction(source.usual_decimal):
        del profile
        profile = read(source := Source(path, settled))
    profile.warnings += source.bad_lines.warnings + source.bad_values.warnings
    if source.bad_lines.amount:
        profile.why_empty = f"none of its entries can be read (first at {source.bad_lines.first})"
    if source.is_cut:
        profile.why_empty = "it is cut off before its first kernel"
        profile.warnings.append("the file is cut off; what came before the cut was read")
    if profile.markers_left_out:
        profile.warnings.append(
            f"{count(profile.markers_left_out, 'marker')} past the limit of"
            f" {limits.MAX_MARKERS:,} left out"
        )
    if profile.without_own_counters:
        profile.warnings.append(
            f"past the limit of {limits.MAX_COUNTER_VALUES:,} values, only the common figures were"
            f" kept of {profile.without_own_counters:,} of its launches"
        )
    return profile


def why_unread(path: Path, head: bytes, as_log: str) -> str:
    """What to say of a file that no importer reads. `as_log` is advice in case it is a log."""
    from gputui.importers.profilers.ncu import without_table

    text = Source(path).head
    if from_ncu := without_table(text):
        return from_ncu
    advice = _GPUPROFILER if path.suffix.lower() == ".gpd" else as_log
    if text.startswith(('{"time"', _OWN_TRACE)):
        advice = "of its exports, gputui reads back CSV and GPD"
    elif head.startswith(GZIP) and "\ufffd" in text[:100]:
        advice = "it is compressed and holds no text, so unpack it"
    advice = next((it for starts, it in _ADVICE if head.startswith(starts)), advice)
    return f"{_UNKNOWN}; {advice}" if advice else _UNKNOWN
