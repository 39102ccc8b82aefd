"""Writes a timeline out, in the format that was chosen, whole or not at all."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from gputui.errors import GputuiError, cause
from gputui.formats.chrome_trace import encode_trace
from gputui.formats.csv_export import encode_csv
from gputui.formats.gpd_export import encode_gpd
from gputui.formats.json_lines import encode_json_lines
from gputui.formats.kernel_csv import encode_kernel_csv
from gputui.gpd.appending import FileBusy, FileExists
from gputui.gpd.locking import is_being_recorded
from gputui.model.timeline import Span, Timeline

ENCODERS: dict[str, Callable[[Timeline, Sequence[Span]], Iterator[bytes]]] = {
    "csv": encode_csv,
    "jsonl": encode_json_lines,
    "gpd": encode_gpd,
    "trace": encode_trace,
    "kernels": encode_kernel_csv,
}
_SUFFIXES = {
    ".csv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".gpd": "gpd",
    ".json": "trace",
    ".trace": "trace",
}
_NOT_WRITTEN = {
    **dict.fromkeys((".html", ".htm"), "`gputui report -o` writes a page"),
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "spreadsheets open .csv"),
    **dict.fromkeys((".parquet", ".pdf", ".png", ".svg", ".gz", ".zip"), "use .csv or .gpd"),
}


def format_for(path: Path) -> str:
    return named_format(path) or "csv"


def named_format(path: Path) -> str | None:
    if remedy := _NOT_WRITTEN.get(path.suffix.lower()):
        raise GputuiError(f"cannot export as {path.suffix}; {remedy}")
    return _SUFFIXES.get(path.suffix.lower())


def format_with(kind: str, timelines: Iterable[Timeline]) -> str:
    """Of a file with nothing but kernels, CSV can only mean those."""
    timelines = list(timelines)
    if kind not in ("csv", "jsonl") or not all(it.kernels and not len(it) for it in timelines):
        return kind
    if kind == "jsonl":
        raise GputuiError(
            "JSON Lines hold samples, and this has none; use CSV, or `gputui kernels --json`"
        )
    return "kernels"


def write_file(path: Path, content: Iterable[bytes], *, overwrite: bool) -> None:
    try:
        if path.exists() and not path.is_file():
            with path.open("wb") as device:
                device.writelines(content)
        elif is_being_recorded(path):
            raise FileBusy(path)
        elif path.exists() and not overwrite:
            raise FileExists(path)
        else:
            _replace(path.resolve(), content)
    except OSError as error:
        raise GputuiError(f"cannot write {path}: {cause(error)}") from error


def _replace(path: Path, content: Iterable[bytes]) -> None:
    staging = path.with_name(f".gputui-{os.urandom(6).hex()}.saving")
    try:
        with staging.open("xb") as file:
            if path.exists():
                staging.chmod(path.stat().st_mode)
            file.writelines(content)
            file.flush()
            os.fsync(file.fileno())
        staging.replace(path)
    finally:
        if staging.exists():
            staging.unlink()
