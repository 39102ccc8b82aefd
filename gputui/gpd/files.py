"""A recording's files: the names of a series' parts, the writer's lock, and adding frames."""

import glob
import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Literal

from gputui.errors import GputuiError, cause
from gputui.gpd.frames.descriptions import encode_labels
from gputui.gpd.framing import SIGNATURE, check_signature, holds_frames
from gputui.model.annotations import Label, LabelRemoval
from gputui.native.files import is_at, lock, open_movable

IfExists = Literal["refuse", "replace", "append"]
_LOCK_TIMEOUT_S = 0.2


def part_path(base: Path, number: int) -> Path:
    return base.with_name(f"{base.stem}.part{number:04}{base.suffix}")


def existing_parts(base: Path) -> dict[int, Path]:
    """Oldest first."""
    name = re.compile(rf"{re.escape(base.stem)}\.part([0-9]{{4,}}){re.escape(base.suffix)}")
    found = (
        (int(match[1]), path)
        for path in base.parent.glob(f"{glob.escape(base.stem)}.*")
        if (match := name.fullmatch(path.name))
    )
    return dict(sorted(found))


def series_of(part: Path) -> Path | None:
    """The name that a part's recording was given. None if it is not named as a part."""
    match = re.fullmatch(r"(.+)\.part[0-9]{4,}(\.[^.]*)?", part.name)
    return part.with_name(match[1] + (match[2] or "")) if match else None


def try_lock(descriptor: int) -> bool:
    """Lock the file until it is closed. It waits a moment, since readers probe with a lock."""
    deadline = time.monotonic() + _LOCK_TIMEOUT_S
    while not lock(descriptor, exclusive=True):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True


def is_being_recorded(path: Path) -> bool:
    try:
        if not path.is_file():  # Opening a named pipe would wait for a writer.
            return False
        with open(path, "rb", buffering=0, opener=open_movable) as file:
            return not lock(file.fileno(), exclusive=False)
    except OSError:
        return False


class FileBusy(GputuiError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"another recorder is writing {path}; stop it, or choose another name")


class FileExists(GputuiError):
    def __init__(self, path: Path, remedy: str = "--force to replace it") -> None:
        super().__init__(f"{path} exists; choose another name, or use {remedy}")


class NotAppendable(GputuiError):
    def __init__(self, path: Path, reason: GputuiError) -> None:
        super().__init__(f"cannot add to {path}: {reason}")


def open_locked(path: Path, if_exists: IfExists) -> BinaryIO:
    """The file, unbuffered, locked, with its signature, and ready for frames."""
    mode: Literal["x+b", "a+b"] = "x+b" if if_exists == "refuse" else "a+b"
    try:
        file = open(path, mode, buffering=0, opener=open_movable)  # noqa: SIM115
    except FileExistsError as error:
        raise FileExists(path, "--force to replace it or --append to add to it") from error
    try:
        # While this waits for the lock, its holder may put a repacked file in its place.
        if not (try_lock(file.fileno()) and is_at(file.fileno(), path)):
            raise FileBusy(path)
        if if_exists == "replace" or is_blank(file):
            file.truncate(0)
        file.seek(0)
        if SIGNATURE.startswith(head := file.read(1 << 16)):
            write_all(file, SIGNATURE[len(head) :])
        else:
            _check_appendable(path, head)
        file.seek(0, os.SEEK_END)
    except BaseException as error:
        file.close()
        if if_exists == "refuse" and isinstance(error, OSError):
            with suppress(OSError):
                path.unlink()
        raise
    return file


def is_blank(file: BinaryIO) -> bool:
    """Empty or all zeros, as a power cut leaves a file whose data had not reached the disk."""
    file.seek(0)
    return not any(data.strip(b"\0") for data in iter(lambda: file.read(1 << 16), b""))


def write_all(file: BinaryIO, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]


def append_labels(path: Path, changes: Iterable[Label | LabelRemoval]) -> None:
    try:
        path.stat()
        with open_locked(path, "append") as file:
            size = file.tell()
            try:
                write_all(file, b"".join(encode_labels([change]) for change in changes))
                os.fsync(file.fileno())
            except OSError:
                file.truncate(size)
                raise
    except OSError as error:
        raise GputuiError(f"cannot write to {path}: {cause(error)}") from error


def _check_appendable(path: Path, head: bytes) -> None:
    try:
        check_signature(head)
        if not holds_frames(head):
            raise GputuiError("it is not a gputui recording")
    except GputuiError as error:
        raise NotAppendable(path, error) from error
