"""Writes a recording out, in the format that was chosen, whole or not at all."""

import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from gputui.errors import GputuiError, cause
from gputui.exporters.csv import encode_csv, encode_kernel_csv
from gputui.exporters.gpd import encode_gpd
from gputui.exporters.jsonl import encode_json_lines
from gputui.exporters.trace import encode_trace
from gputui.exporters.xlsx import encode_xlsx
from gputui.gpd.files import FileBusy, FileExists, existing_parts, is_being_recorded, series_of
from gputui.model.recording import Recording
from gputui.model.timeline import Span
from gputui.native.signals import known

ENCODERS: dict[str, Callable[[Recording, Sequence[Span]], Iterator[bytes]]] = {
    "csv": encode_csv,
    "jsonl": encode_json_lines,
    "gpd": encode_gpd,
    "trace": encode_trace,
    "kernels": encode_kernel_csv,
    "xlsx": encode_xlsx,
}
PRIVATE_FORMATS = "gpd", "jsonl"
"""Those that hold command lines."""
_SUFFIXES = {
    ".csv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".gpd": "gpd",
    ".json": "trace",
    ".trace": "trace",
    ".xlsx": "xlsx",
}
_NOT_WRITTEN = {
    **dict.fromkeys((".html", ".htm"), "`gputui report -o` writes a page"),
    **dict.fromkeys((".xls", ".ods"), "spreadsheets open .xlsx and .csv"),
    **dict.fromkeys((".parquet", ".pdf", ".png", ".svg", ".gz", ".zip"), "use .csv or .gpd"),
}
_unfinished: set[Path] = set()


def format_for(path: Path) -> str:
    return named_format(path) or "csv"


def named_format(path: Path) -> str | None:
    if remedy := _NOT_WRITTEN.get(path.suffix.lower()):
        raise GputuiError(f"cannot export as {path.suffix}; {remedy}")
    return _SUFFIXES.get(path.suffix.lower())


def format_with(kind: str, recording: Recording) -> str:
    """Of a file with nothing but kernels, CSV can only mean those."""
    timelines = recording.hosts.values()
    if kind not in ("csv", "jsonl") or not all(it.kernels and not len(it) for it in timelines):
        return kind
    if kind == "jsonl":
        raise GputuiError(
            "JSON Lines hold samples, and this has none; use CSV, or `gputui kernels --json`"
        )
    return "kernels"


def encode(kind: str, recording: Recording, spans: Sequence[Span]) -> Iterator[bytes]:
    return ENCODERS[format_with(kind, recording)](recording, spans)


def check_destination(path: Path, inputs: Iterable[Path] = ()) -> None:
    """`inputs` are as they were given: files, folders or the names of series."""
    from gputui.importers.loading import files_of

    if path.exists() and any(it.exists() and it.samefile(path) for it in files_of(inputs)):
        raise GputuiError(f"{path} is the file being read; choose another name")
    for name in (path, Path(os.path.realpath(path))):
        if existing_parts(name):
            raise GputuiError(f"{path} is the name of a rotated recording; choose another name")
        if (series := series_of(name)) and existing_parts(series):
            raise GputuiError(f"{path} names a part of {series.name}; choose another name")


def write_file(
    path: Path, content: Iterable[bytes], *, overwrite: bool, private: bool | None = None
) -> None:
    """A private file is for its owner alone. Unless told, its extension decides."""
    if private is None:
        private = _SUFFIXES.get(path.suffix.lower()) in PRIVATE_FORMATS
    try:
        if path.exists() and not path.is_file():
            with path.open("wb") as device:
                device.writelines(content)
        elif is_being_recorded(path):
            raise FileBusy(path)
        else:
            check_destination(path)
            if path.exists() and not overwrite:
                raise FileExists(path)
            _replace(path.resolve(), content, 0o600 if private else 0o666)
    except OSError as error:
        raise GputuiError(f"cannot write {path}: {cause(error)}") from error


def remove_unfinished() -> None:
    """For a program that ends at once, while a file may be half written."""
    for staging in list(_unfinished):
        with suppress(OSError):
            staging.unlink()


def _replace(path: Path, content: Iterable[bytes], mode: int) -> None:
    """Through a file beside it that is gone afterwards, also when a signal ends the program."""

    def end(number: int, _: object) -> None:
        remove_unfinished()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    may_handle = threading.current_thread() is threading.main_thread()
    endings = known("SIGTERM", "SIGHUP", "SIGQUIT", "SIGXCPU", "SIGBREAK") if may_handle else ()
    fatal = [number for number in endings if signal.getsignal(number) is signal.SIG_DFL]
    _unfinished.add(staging := path.with_name(f".gputui-{os.urandom(6).hex()}.saving"))
    try:
        for number in fatal:
            signal.signal(number, end)
        with open(staging, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if path.exists():
                staging.chmod(path.stat().st_mode & mode)
            file.writelines(content)
            file.flush()
            os.fsync(file.fileno())
        staging.replace(path)
    finally:
        with suppress(OSError):
            staging.unlink()
        _unfinished.discard(staging)
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
