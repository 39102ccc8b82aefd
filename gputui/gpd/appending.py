"""Adds frames to a file, never touching what is there."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Literal

from gputui.errors import GputuiError, cause
from gputui.gpd.descriptions import encode_labels
from gputui.gpd.framing import SIGNATURE, check_signature, holds_frames
from gputui.gpd.locking import try_lock
from gputui.model.annotations import Label, LabelRemoval
from gputui.native.files import is_at, open_movable

IfExists = Literal["refuse", "replace", "append"]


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
