"""What traced processes share with us: the switch, and a ring each (`struct file` in c/ring.c)."""

import mmap
import struct
import sys
import time
from array import array
from collections.abc import Iterator
from enum import IntEnum
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import psutil

from gputui.native import files

_PID, _WORK_SLOTS, _WORK_WRITTEN, _WORK_READ, _NOTES_WRITTEN, _NOTES_READ = range(6)
_DROPPED, _NOTES_DROPPED, _PENDING, _FIRST_DEVICE = range(6, 10)
_DEVICES, _NOTE_SLOTS, _TEXT_BYTES, _LONGEST_TEXT = 256, 1 << 14, 8 << 20, 16384
_NOTE = struct.Struct("=qQQ232s")
_WORK = struct.Struct("=40s24x")
_KEY = struct.Struct("=10I")
_TEXTS_AT = 8 * (_FIRST_DEVICE + _DEVICES)
_NOTES_AT = _TEXTS_AT + _TEXT_BYTES
_WORK_AT = _NOTES_AT + _NOTE_SLOTS * _NOTE.size
_MOST_ROWS = 1 << 15
NO_STREAM = 2**32 - 1

_ON, _ENDED, _SWITCHED_AT, _WORDS = 0, 1, 7, 8
_LABEL_BYTES = 1024


class NoteKind(IntEnum):
    RANGE_BEGIN = 0
    RANGE_END = 1
    MARK = 2
    PROBLEM = 3
    CHOICE = 4
    """Its id is 1 where the process turns tracing on, 0 for off, and else neither."""


class Note(NamedTuple):
    time_ns: int
    id: int
    kind: int
    text: str


class Key(NamedTuple):
    """What repeats from one launch to the next. `name` is for `Ring.text`."""

    name: int
    work: int
    device: int
    stream: int
    grid: tuple[int, int, int]
    block: tuple[int, int, int]


class Rows(NamedTuple):
    """Times are on the monotonic clock."""

    keys: list[Key]
    which: "array[int]"
    starts: "array[int]"
    ends: "array[int]"
    sizes: "array[int]"


class Ring:
    def __init__(self, path: Path) -> None:
        # Only the head is mapped, so that the rings do not count as the sampler's memory.
        self._file = path.open("r+b", buffering=0)
        self._mapped = mmap.mmap(self._file.fileno(), _TEXTS_AT)
        self._head = memoryview(self._mapped).cast("Q")
        self._losses_told = 0, 0
        self.pid = self._head[_PID]

    def close(self) -> None:
        self._head.release()
        self._mapped.close()
        self._file.close()

    def has_ended(self) -> bool:
        """A program may close the file that holds its lock, or have a PID that is not ours."""
        is_gone = sys.platform == "linux" and not psutil.pid_exists(self.pid)
        return is_gone and files.lock(self._file.fileno(), exclusive=True)

    @property
    def is_incomplete(self) -> bool:
        """Whether the driver still holds events."""
        return bool(self._head[_PENDING])

    def read_losses(self) -> tuple[int, int]:
        """The work and the notes that were dropped since the last call."""
        work, notes = self._losses_told
        now = self._losses_told = self._head[_DROPPED], self._head[_NOTES_DROPPED]
        return now[0] - work, now[1] - notes

    def text(self, offset: int) -> str:
        stored = self._read(_TEXTS_AT + offset, _LONGEST_TEXT)
        return stored.partition(b"\0")[0].decode(errors="replace")

    def device(self, number: int) -> str:
        """Its UUID, bus id and name, between tabs. Empty if the driver has not told."""
        offset = self._head[_FIRST_DEVICE + number] if number < _DEVICES else 0
        return self.text(offset)

    def read_work(self) -> Iterator[Rows]:
        for data in self._consume(_WORK_WRITTEN, _WORK_AT, self._head[_WORK_SLOTS], _WORK.size):
            # Whole columns at a time: a busy node brings a million rows a second.
            raw = list(map(itemgetter(0), _WORK.iter_unpack(data)))
            places = {key: place for place, key in enumerate(dict.fromkeys(raw))}
            keys = [Key._make((*it[:4], it[4:7], it[7:])) for it in map(_KEY.unpack, places)]
            words, which = array("q", data), array("q", map(places.__getitem__, raw))
            yield Rows(keys, which, words[5::8], words[6::8], words[7::8])

    def read_notes(self) -> Iterator[Note]:
        for data in self._consume(_NOTES_WRITTEN, _NOTES_AT, _NOTE_SLOTS, _NOTE.size):
            for time_ns, id_, kind, text in _NOTE.iter_unpack(data):
                yield Note(time_ns, id_, kind, text.rstrip(b"\0").decode(errors="replace"))

    def _consume(self, written_at: int, start: int, slots: int, size: int) -> Iterator[bytes]:
        written, read = self._head[written_at], self._head[written_at + 1]
        while read < written:
            count = min(written - read, slots - read % slots, _MOST_ROWS)
            data = self._read(start + read % slots * size, count * size)
            self._head[written_at + 1] = read = read + count
            yield data

    def _read(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)


class Count(IntEnum):
    """Kept in the file too, where they outlast a sampler that crashes. The values are places."""

    KERNELS = 2
    COPIES = 3
    DROPPED = 4
    LABELS_DROPPED = 5
    PROCESSES = 6


class Switch:
    """The layout is `struct control` in c/switch.c."""

    def __init__(self, folder: Path) -> None:
        with (folder / "control").open("r+b") as file:
            shared = memoryview(mmap.mmap(file.fileno(), 0))
        self._words = shared[: 8 * _WORDS].cast("Q")
        self.label = bytes(shared[8 * _WORDS :]).rstrip(b"\0").decode()
        """Tracing follows the labels of this name, if there is one."""

    @classmethod
    def create(cls, folder: Path, *, on: bool, label: str = "") -> "Switch":
        content = bytes(8 * _WORDS) + label.encode().ljust(_LABEL_BYTES, b"\0")
        (folder / "control").write_bytes(content)
        switch = cls(folder)
        switch.on = on
        return switch

    @property
    def on(self) -> bool:
        return bool(self._words[_ON])

    @on.setter
    def on(self, on: bool) -> None:
        self._words[_SWITCHED_AT] = time.monotonic_ns()
        self._words[_ON] = on

    @property
    def switched_at_ns(self) -> int:
        return self._words[_SWITCHED_AT]

    def end(self) -> None:
        """A program that outlives its recording goes on at full speed."""
        self._words[_ENDED] = 1

    def __getitem__(self, tally: Count) -> int:
        return self._words[tally]

    def __setitem__(self, tally: Count, value: int) -> None:
        self._words[tally] = value
