"""Writes the frames that hold kernels. Plain Python, so that the sampler needs no numpy."""

import math
import sys
from array import array
from collections.abc import Iterable, Sequence
from itertools import chain
from operator import sub
from typing import Any

from gputui.gpd.framing import MAX_EXPANSION, Kind, deflate, frame, pack
from gputui.model.kernels import (
    MAX_NAME_LENGTH,
    NO_SIZE,
    Counters,
    Dropped,
    KernelNote,
    Launches,
    Operation,
    Total,
)

MAX_FRAME_LAUNCHES = 1 << 16
MAX_COUNTERS = 4096
"""Of one launch."""
_MAX_TEXT_LENGTH = 256
"""Of a device, and of a counter's name, unit or value."""
_FULL_BYTES = 1 << 20
"""A frame is closed at about this much, which leaves room for the largest single entry."""
_ENTRY_BYTES = 100
_FAST = 1


def least_size(body: dict[str, Any]) -> float:
    """The bytes that a body must take when stored, so that a small file cannot cost gigabytes."""

    def length(items: Any) -> int:
        return len(items) if type(items) is list else 0

    entries = sum(length(body.get(it)) for it in ("operations", "totals", "counters", "dropped"))
    counted = body["counters"] if length(body.get("counters")) else ()
    values = sum(length(entry[2]) for entry in counted if length(entry) > 2)
    return entries + (length(body.get("texts")) + values) / 4


class _Operations:
    """A frame's table of operations, in which each name stands once."""

    def __init__(self) -> None:
        self._places: dict[Operation, int] = {}
        self._texts: dict[str, int] = {}
        self._entries: list[list[Any]] = []
        self.size = 0

    def text(self, text: str, limit: int = _MAX_TEXT_LENGTH) -> int:
        if (place := self._texts.get(text := text[:limit])) is None:
            place = self._texts[text] = len(self._texts)
            self.size += len(text.encode(errors="replace")) + _ENTRY_BYTES // 4
        return place

    def place(self, operation: Operation) -> int:
        if (place := self._places.get(operation)) is None:
            place = self._places[operation] = len(self._entries)
            name, gpu, work, *rest = operation
            self._entries.append([self.text(name, MAX_NAME_LENGTH), self.text(gpu), +work, *rest])
            self.size += _ENTRY_BYTES
        return place

    def body(self, **more: Any) -> bytes:
        body = {"texts": list(self._texts), "operations": self._entries, **more}
        packed = deflate(content := pack(body))
        # A reader takes what shrinks further than this for a decompression bomb.
        least = max(len(content) / MAX_EXPANSION, least_size(body))
        return packed if len(packed) >= least else deflate(content, 0)


class LaunchPacker:
    """Joins small batches and cuts large ones."""

    def __init__(self, host: int = 0) -> None:
        self._host = host
        self._table, self._held = _Operations(), Launches()

    def add(self, launches: Launches) -> bytes:
        """The frames that this completes."""
        frames, at = [], 0
        while at < len(launches):
            at = self._take(launches, at)
            if at < len(launches) or len(self._held) == MAX_FRAME_LAUNCHES:
                frames.append(self.flush())
        return b"".join(frames)

    def flush(self) -> bytes:
        table, held = self._table, self._held
        self._table, self._held = _Operations(), Launches()
        if not len(held):
            return b""
        start = min(held.starts)
        fields = {
            "start": start,
            "end": max(held.ends),
            "rows": len(held),
            "body": table.body(),
            "which": _planes(held.which),
            "steps": _planes(map(sub, held.starts, chain([start], held.starts))),
            "durations": _planes(map(sub, held.ends, held.starts)),
        }
        if held.sizes.count(NO_SIZE) < len(held):
            fields["sizes"] = _planes(size + 1 for size in held.sizes)
        return frame(Kind.LAUNCHES, fields, host=self._host)

    def _take(self, launches: Launches, first: int) -> int:
        """As many rows as the frame has room for. Returns the row after them."""
        held = self._held
        which = launches.which[first : first + MAX_FRAME_LAUNCHES - len(held)]
        places = {}
        for index in dict.fromkeys(which):
            if self._table.size > _FULL_BYTES:
                which = which[: which.index(index)]
                break
            places[index] = self._table.place(launches.operations[index])
        rows = slice(first, first + len(which))
        held.which.extend(map(places.__getitem__, which))
        held.starts.extend(launches.starts[rows])
        held.ends.extend(launches.ends[rows])
        held.sizes.extend(launches.sizes[rows] or array("q", [NO_SIZE]) * len(which))
        return rows.stop


class NotePacker:
    def __init__(self, host: int = 0) -> None:
        self._host = host
        self._start_frame()

    def add(self, note: KernelNote) -> bytes:
        """The frame that this completes, if any."""
        self._size += _ENTRY_BYTES
        if isinstance(note, Dropped):
            self._lists["dropped"].append(list(note))
        elif isinstance(note, Total):
            self._lists["totals"].append([self._table.place(note.operation), *note[1:]])
        else:
            self._lists["counters"].append(self._counters(note))
        return self.flush() if self._size + self._table.size > _FULL_BYTES else b""

    def flush(self) -> bytes:
        if not self._size:
            return b""
        body = self._table.body(**{name: found for name, found in self._lists.items() if found})
        self._start_frame()
        return frame(Kind.KERNEL_NOTES, {"body": body}, host=self._host)

    def _start_frame(self) -> None:
        self._table, self._size = _Operations(), 0
        self._lists: dict[str, list[Any]] = {"totals": [], "counters": [], "dropped": []}

    def _counters(self, note: Counters) -> list[Any]:
        text = self._table.text
        values: list[Sequence[Any]] = [
            (text(name), text(note.units.get(name, "")), _stored(value))
            for name, value in list(note.values.items())[:MAX_COUNTERS]
            if isinstance(value, str) or math.isfinite(value)
        ]
        self._size += sum(16 + len(it[2]) * 4 if isinstance(it[2], str) else 16 for it in values)
        return [self._table.place(note.operation), note.duration_ns, values]


def _stored(value: float | str) -> float | str:
    return value[:_MAX_TEXT_LENGTH] if isinstance(value, str) else float(value)


def _planes(values: Iterable[int]) -> bytes:
    """Byte 0 of every value, then byte 1 and so on, without the last planes that are all zero."""
    column = array("q", list(values))
    if sys.byteorder == "big":
        column.byteswap()
    words = column.tobytes()
    planes = [words[place::8] for place in range(8)]
    zeros = bytes(len(column))
    while planes and planes[-1] == zeros:
        planes.pop()
    return deflate(b"".join(planes), _FAST)
