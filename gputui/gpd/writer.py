"""A recording on disk, safe against a kill at any moment."""

import os
import shutil
import stat
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from gputui.errors import GputuiError
from gputui.gpd.encoder import Interleaver
from gputui.gpd.files import IfExists, NotAppendable, open_locked, try_lock, write_all
from gputui.gpd.frames.descriptions import decode_labels
from gputui.gpd.frames.samples import SamplesHead
from gputui.gpd.framing import Frame, Kind, Malformed, frames_in
from gputui.gpd.records import Record
from gputui.model.labels import OpenLabels
from gputui.native import files

_SYNC_EVERY_S = 5.0
_DESCRIBE_LOOSE_EVERY = 32
MIN_REPACK_BYTES = 4 << 20
_MAX_REPACK_BYTES = 32 << 20
_LARGE_BYTES = 64 << 20
_REPLACE_TRIES = 10
REPLACE_PAUSE_S = 0.05


@dataclass
class Contents:
    start: float | None = None
    end: float = 0.0
    """The time that further samples must follow."""
    open_labels: OpenLabels = field(default_factory=OpenLabels)
    """Those that a killed recorder left running."""


def scan_contents(file: BinaryIO) -> Contents:
    """Reads the file to its end."""
    found = Contents()
    for frame in frames_in(file):
        if frame.kind in (Kind.SAMPLES, Kind.LABELS):
            with suppress(Malformed):
                _note_frame(found, frame)
    return found


def _note_frame(found: Contents, frame: Frame) -> None:
    fields = frame.fields()
    if frame.kind == Kind.SAMPLES:
        head = SamplesHead.decode(fields)
        found.start = head.start if found.start is None else min(found.start, head.start)
        found.end = max(found.end, head.end)
    elif not fields.get("host"):
        for change in decode_labels(fields):
            found.open_labels.put(change)


class _HeldOpen(Exception):
    """A reader keeps the file from being replaced, for now."""


class Writer:
    """Appends small frames, which a kill cannot hurt but which compress badly.

    The same records are also packed densely in memory. Now and then, and at the end, a new file
    with the dense frames in place of the small ones is renamed over the old one.
    """

    def __init__(self, path: Path, if_exists: IfExists) -> None:
        self.path = path
        self._file = open_locked(path, if_exists)
        self._target = path.resolve()
        try:
            self.earlier = scan_contents(self._file)
            """What was in the file already."""
        except GputuiError as error:
            self._file.close()
            raise NotAppendable(path, error) from error
        _sync_folder(self._target.parent)
        self.size = self._packed_size = self._tried_size = self._file.tell()
        self._loose, self._dense = Interleaver(_DESCRIBE_LOOSE_EVERY), Interleaver()
        self._dense_frames: list[bytes] | None = []
        self._synced_at = time.monotonic()
        self._unsynced = True

    def add(self, record: Record, host: int = 0) -> None:
        self._loose.add(record, host)
        if self._dense_frames is not None:
            self._dense.add(record, host)
            if frames := self._dense.take():
                self._dense_frames.append(frames)

    def flush(self) -> None:
        self._append(self._loose.flush())
        if self._unsynced and time.monotonic() - self._synced_at >= _SYNC_EVERY_S:
            os.fsync(self._file.fileno())
            self._synced_at, self._unsynced = time.monotonic(), False
        # Waiting for an eighth of the file keeps the total copying in proportion to its size.
        due = min(_MAX_REPACK_BYTES, max(MIN_REPACK_BYTES, self._packed_size // 8))
        if self._dense_frames is not None and self.size - self._tried_size > due:
            self._repack(self._dense.flush())
            self._tried_size = self.size

    def finish(self) -> None:
        try:
            self._append(self._loose.finish())
            os.fsync(self._file.fileno())
            self._repack(self._dense.finish())
        finally:
            self._file.close()

    def close(self) -> None:
        self._file.close()

    @property
    def deleted(self) -> bool:
        return not os.fstat(self._file.fileno()).st_nlink

    def copy_to(self, path: Path) -> None:
        """Works even after the file has lost its name."""
        self._file.seek(0)
        with open(path, "xb", opener=files.open_movable) as copy:
            shutil.copyfileobj(self._file, copy)

    def share_like(self, other: Path) -> None:
        """Unless everyone can read that: a umask leaves a file so, without anybody's choice."""
        with suppress(OSError):
            if not other.stat().st_mode & stat.S_IROTH:
                files.copy_access(other, self._file.fileno())

    def move_to(self, path: Path) -> None:
        """Takes the place of the file there, or of the one that a link there leads to."""
        target = path.resolve()
        os.fsync(self._file.fileno())
        try:
            self._target.replace(target)
        except OSError:
            # A file that is mounted into a container, or open on Windows, can only be rewritten.
            staged, self._file = self._file, open_locked(path, "replace")
            with staged:
                files.make_private(self._file.fileno())
                self._file.truncate(0)
                _copy_start(staged, self._file, self.size)
            self._target.unlink()
        self.path, self._target = path, target
        _sync_folder(target.parent)

    def _append(self, data: bytes) -> None:
        try:
            write_all(self._file, data)
        except OSError:
            with suppress(OSError):
                self._file.truncate(self.size)
            raise
        self.size += len(data)
        self._unsynced |= bool(data)

    def _repack(self, last_frames: bytes) -> None:
        """Where it cannot be done the file stays as it is: whole, only larger."""
        frames, self._dense_frames = self._dense_frames, None
        if frames is None:
            return
        saved = self.size - self._packed_size - sum(map(len, frames)) - len(last_frames)
        if self._packed_size > _LARGE_BYTES and saved < self._packed_size // 64:
            # Kernel frames barely shrink, and copying all that came before would not pay.
            self._packed_size, self._dense_frames = self.size, []
            return
        frames.append(last_frames)
        try:
            status = os.fstat(self._file.fileno())
            if status.st_nlink == 1 and files.is_at(self._file.fileno(), self._target):
                self._swap_in(b"".join(frames), status)
                self._dense_frames = []
        except _HeldOpen:
            if sum(map(len, frames)) < _MAX_REPACK_BYTES:
                self._dense_frames = frames
        except OSError:
            pass
        self._file.seek(0, os.SEEK_END)

    def _swap_in(self, frames: bytes, status: os.stat_result) -> None:
        # A fixed name, so that what a kill left here is cleared when the recording goes on.
        staging = self._target.with_name(f".gputui-{status.st_ino}.packing")
        staging.unlink(missing_ok=True)
        descriptor = files.open_movable(staging, os.O_RDWR | os.O_CREAT | os.O_EXCL)
        packed = os.fdopen(descriptor, "r+b", buffering=0)
        try:
            try_lock(descriptor)
            _copy_start(self._file, packed, self._packed_size)
            write_all(packed, frames)
            files.copy_access(self._target, descriptor)
            os.fsync(descriptor)
            self._replace_with(staging)
        except BaseException:
            packed.close()
            staging.unlink()
            raise
        self._file.close()
        self._file = packed
        self.size = self._packed_size = packed.tell()
        _sync_folder(self._target.parent)

    def _replace_with(self, staging: Path) -> None:
        if files.REPLACES_OPEN_FILES:
            staging.replace(self._target)
            return
        # This writer must let go of the file for an instant, and a reader may have it open too.
        for _ in range(_REPLACE_TRIES):
            self._file.close()
            try:
                staging.replace(self._target)
                return
            except OSError:
                self._file = open_locked(self._target, "append")
            time.sleep(REPLACE_PAUSE_S)
        raise _HeldOpen


def _copy_start(source: BinaryIO, target: BinaryIO, size: int) -> None:
    source.seek(0)
    while size and (data := source.read(min(size, 1 << 20))):
        write_all(target, data)
        size -= len(data)


def _sync_folder(folder: Path) -> None:
    """Makes a new name survive a power loss, on the file systems that allow it."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
