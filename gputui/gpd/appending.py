"""Adds frames to a file, never touching what is there."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Literal

from gputui.errors import GputuiError, cause
from gputui.gpd.descriptions import encode_labels
from gputui.gpd.framing import (
    SIGNATURE,
    Frame,
    Kind,
    Malformed,
    Scanner,
    check_signature,
    holds_frames,
)
from gputui.gpd.locking import try_lock
from gputui.gpd.sample_packing import SamplesHead
from gputui.model.annotations import Label, LabelRemoval

IfExists = Literal["refuse", "replace", "append"]
_TAIL_BYTES = 16 << 20


class FileBusy(GputuiError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"another recorder is writing {path}; stop it, or choose another name")


class FileExists(GputuiError):
    def __init__(self, path: Path, remedy: str = "--force to replace it") -> None:
        super().__init__(f"{path} exists; choose another name, or use {remedy}")


def open_locked(path: Path, if_exists: IfExists) -> BinaryIO:
    """The file, unbuffered, locked, with its signature, and ready for frames."""
    try:
        file = path.open("x+b" if if_exists == "refuse" else "a+b", buffering=0)
    except FileExistsError as error:
        raise FileExists(path, "--force to replace it or --append to add to it") from error
    try:
        if not try_lock(file.fileno()):
            raise FileBusy(path)
        if if_exists == "replace":
            file.truncate(0)
        file.seek(0)
        if head := file.read(1 << 16):
            _check_appendable(path, head)
        else:
            write_all(file, SIGNATURE)
        file.seek(0, os.SEEK_END)
    except BaseException:
        file.close()
        raise
    return file


def write_all(file: BinaryIO, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]


def last_sample_time(file: BinaryIO) -> float:
    """The time that appended samples must follow, or 0."""
    file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
    frames = [
        item
        for item in Scanner().feed(file.read(), last=True)
        if isinstance(item, Frame) and item.kind == Kind.SAMPLES
    ]
    for found in reversed(frames):
        with suppress(Malformed):
            return SamplesHead.decode(found.fields()).end
    return 0.0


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
        raise GputuiError(f"cannot add to {path}: {error}") from error
