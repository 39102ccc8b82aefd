"""Opens whatever was given as FILE, recognising it by content."""

import os
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from gputui.errors import GputuiError, cause
from gputui.gpd.files import existing_parts, series_of
from gputui.gpd.framing import MAGIC, holds_frames
from gputui.gpd.reader import FileRecording, StandIns
from gputui.importers.hints import NO_HINTS, Hints
from gputui.model.processes import Process
from gputui.model.recording import Recording
from gputui.sources.secrets import masked_text

FEW_PARTS = 3
"""So few are opened whole, whatever the range."""
_HEAD_BYTES = 1 << 16
_LONGEST_COMMAND = 4000
_PROFILE_SUFFIXES = (".csv", ".db", ".json", ".gz", ".sqlite", ".nsys-rep")


def _masked(process: Process) -> Process:
    """An older recorder knew fewer kinds of secret."""
    command = process.command and _masked_command(process.command)
    return process if command == process.command else replace(process, command=command)


@lru_cache(maxsize=4096)
def _masked_command(command: str) -> str:
    return masked_text(command[:_LONGEST_COMMAND])


def load(*given: Path, hints: Hints = NO_HINTS, stand_ins: StandIns | None = None) -> Recording:
    paths = files_of(given)
    name = given[0].name or given[0].resolve().name
    if len(given) > 1:
        name += f" and {len(given) - 1} more"
    # A power cut leaves files that are empty, or hold zeros or stale bytes.
    remnants = {it for it in paths if series_of(it) or (it.suffix == ".gpd" and _is_blank(it))}
    logs = [path for path in paths if path not in remnants and not holds_frames(_head(path))]
    if logs or (remnants == set(paths) and not any(holds_frames(_start(it)) for it in paths)):
        logs = [path for path in paths if not holds_frames(_head(path))]
    if not logs:
        reader = FileRecording(paths, name, lambda: files_of(given), _masked, stand_ins)
        reader.timeline.warnings += [
            f"{path.name} hides the rotated parts of that name; open those by their own names"
            for path in given
            if not series_of(path)
            and path.is_file()
            and set(existing_parts(path).values()) - set(paths)
        ]
        return reader
    from gputui.importers.formats import imported

    timeline = imported(logs, hints)
    if len(logs) < len(paths):
        raise GputuiError(
            f"cannot open the log {logs[0]} together with a recording; open one at a time, or"
            " first convert the log with `gputui export LOG -o NAME.gpd`"
        )
    recording = Recording.of(timeline, name)
    recording.paths = paths
    return recording


def files_of(given: Iterable[Path]) -> list[Path]:
    """The name that a rotated recording was given, or its folder, stands for all its parts."""
    paths = []
    for path in given:
        try:
            if path.is_dir():
                paths += sorted(path.glob("*.gpd"), key=str) or _profiles_in(path) or [path]
            else:
                paths += [path] if path.exists() else existing_parts(path).values() or [path]
        except OSError as error:
            raise GputuiError(f"cannot open {path}: {cause(error)}") from error
    # A link such as latest.gpd is no second file.
    targets = {os.path.realpath(path): path for path in paths if path.is_symlink()}
    if targets:
        targets |= {os.path.realpath(path): path for path in paths if not path.is_symlink()}
        kept = set(targets.values())
        paths = [path for path in paths if path in kept]
    return list(dict.fromkeys(paths))


def _profiles_in(folder: Path) -> list[Path]:
    """rocprofv3 writes a file for each kind of event, and PyTorch and nsys one for each rank."""
    from gputui.importers.formats import format_of

    named = (it for it in sorted(folder.iterdir()) if it.suffix.lower() in _PROFILE_SUFFIXES)
    found = [path for path in named if path.is_file() and format_of(path)]
    # nsys leaves its export, and the CSV made from that, beside a report.
    exports = {path.stem for path in found if path.suffix == ".sqlite"}
    made = tuple(f"{stem}_" for stem in exports)
    return [
        path
        for path in found
        if not (path.suffix == ".nsys-rep" and path.stem in exports)
        and not (path.suffix == ".csv" and path.name.startswith(made))
    ]


def _is_blank(path: Path) -> bool:
    return MAGIC.startswith(_start(path).rstrip(b"\0"))


def _head(path: Path) -> bytes:
    if not (head := _start(path)):
        raise GputuiError(f"cannot open {path}: the file is empty")
    if MAGIC.startswith(head):
        raise GputuiError(f"cannot open {path}: the recording is cut off before its first frame")
    return head


def _start(path: Path) -> bytes:
    try:
        if path.is_dir():
            raise GputuiError(
                f"cannot open {path}: it is a folder with no .gpd files in it, nor profiles"
            )
        if path.exists() and not path.is_file():
            raise GputuiError(f"cannot open {path}: it is a pipe or device; save it to a file")
        with path.open("rb") as file:
            return file.read(_HEAD_BYTES)
    except OSError as error:
        raise GputuiError(f"cannot open {path}: {cause(error)}") from error
