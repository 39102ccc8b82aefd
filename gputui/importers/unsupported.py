"""What to tell the user of a file that no importer reads."""

from pathlib import Path

from gputui.importers.profilers.ncu import without_table

_UNKNOWN = (
    "it is not a gputui recording, nor a log of nvidia-smi --query-gpu or dmon,"
    " nor a profiler's file that gputui knows"
)
_ADVICE = (
    ((b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"), "it is compressed, so unpack it"),
    ((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"), "if it is a workbook, save it as CSV"),
    ((b'{"time"', b'{"displayTimeUnit"'), "of its exports, gputui reads back CSV and GPD"),
)
_GPUPROFILER = "if GPUProfiler wrote it, its format is closed, and gputui cannot read it"


def why_unread(path: Path, head: bytes, as_log: str) -> str:
    """`as_log` is any advice in case the file is a log after all."""
    if from_ncu := without_table(head.decode(errors="replace")):
        return from_ncu
    otherwise = _GPUPROFILER if path.suffix.lower() == ".gpd" else as_log
    advice = next((text for starts, text in _ADVICE if head.startswith(starts)), otherwise)
    return f"{_UNKNOWN}; {advice}" if advice else _UNKNOWN
