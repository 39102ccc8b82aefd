"""What a file holds and when, found without reading the bulk of it."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from io import BufferedReader
from pathlib import Path
from typing import Any

import msgpack

from gputui.gpd.frames import fields as get
from gputui.gpd.frames.descriptions import decode_labels, decode_system
from gputui.gpd.frames.points import PointPacker, decode_points
from gputui.gpd.frames.samples import SamplesHead
from gputui.gpd.framing import (
    HEADER_BYTES,
    SIGNATURE,
    Frame,
    Kind,
    Malformed,
    frames_in,
    header_at,
    whole_frames,
)
from gputui.gpd.records import BY_FRAME
from gputui.model.annotations import Label, LabelRemoval
from gputui.model.samples import Points
from gputui.model.timeline import Span

_DESCRIBING = Kind.SYSTEM, Kind.LAYOUT
_UNSKIMMABLE = Kind.LAUNCHES, Kind.KERNEL_NOTES, Kind.EXPORT
_READ = *_DESCRIBING, Kind.END, Kind.LABELS, Kind.POINTS
_NOTES = {
    number
    for number, kind in BY_FRAME.items()
    if not (kind.is_routine or kind.repeated or number in (*_READ, *_UNSKIMMABLE))
}
"""Rare records that tell of a moment, such as events."""
_HEAD_BYTES, _MAP_OF_FIVE = 80, b"\x85"


@dataclass
class Skim:
    frames: list[Frame] = field(default_factory=list)
    """A recording of its own: the descriptions and events, and only the first and last samples."""
    labels: dict[str, Label | LabelRemoval] = field(default_factory=dict)
    span: Span | None = None
    interval: float = 0.0
    """The longest."""
    machines: set[str] = field(default_factory=set)
    """The names of its hosts, and the UUIDs of their GPUs."""
    description: bytes | None = None
    """Equal for files that each hold one finished recording of the same machines and columns."""
    is_partial: bool = False
    """It has kernels, which `frames` cannot stand for, or is an export, which may be a copy."""

    @property
    def notes(self) -> list[Frame]:
        return [it for it in self.frames if it.kind in _NOTES]


@dataclass
class _Unread:
    """A frame of samples, of which only the head was read."""

    head: SamplesHead
    offset: int
    size: int


def skim(path: Path) -> Skim:
    with path.open("rb") as file:
        with suppress(Malformed):
            return _Skimmer(file).run(_by_headers(file))
        return _Skimmer(file).run(frames_in(file))


def _by_headers(file: BufferedReader) -> Iterator[Frame | _Unread]:
    """Raises `Malformed` where the file is not as a writer leaves it."""
    length, at, has_hosts = os.fstat(file.fileno()).st_size, len(SIGNATURE), False
    if file.read(at) != SIGNATURE:
        raise Malformed("no signature")
    while at + HEADER_BYTES <= length:
        file.seek(at)
        start = file.read(HEADER_BYTES + _HEAD_BYTES)
        if not (header := header_at(start, 0)):
            raise Malformed("no header")
        kind, size = header.kind, HEADER_BYTES + header.size
        if at + size > length:
            file.seek(at + 1)
            if any(whole_frames(file.read())):
                raise Malformed("a frame that was cut short hides others")
            return
        if kind == Kind.SAMPLES and not has_hosts:
            yield _Unread(_head_in(start[HEADER_BYTES:size]), at, size)
        elif kind in (Kind.SAMPLES, *_READ, *_UNSKIMMABLE) or kind in _NOTES:
            yield (found := _read(file, at, size))
            has_hosts = has_hosts or (kind == Kind.LAYOUT and "host" in found.fields())
        at += size


def _read(file: BufferedReader, offset: int, size: int) -> Frame:
    file.seek(offset)
    for found in whole_frames(file.read(size)):
        return found
    raise Malformed("a damaged frame")


def _head_in(start: bytes) -> SamplesHead:
    """Writers put its five fields first."""
    try:
        return SamplesHead.decode(msgpack.unpackb(_MAP_OF_FIVE + start[1:]))
    except msgpack.ExtraData as rest:
        return SamplesHead.decode(rest.unpacked)
    except (ValueError, TypeError, msgpack.UnpackException) as error:
        raise Malformed(str(error)) from error


_Placed = tuple[float, int, Frame | _Unread]
"""A time, and a place in the order of the file."""


class _Skimmer:
    def __init__(self, file: BufferedReader) -> None:
        self._file, self._found = file, Skim()
        self._kept: dict[float, Frame | _Unread] = {}
        self._described: dict[tuple[int, int], Frame] = {}
        self._firsts: dict[tuple[int, int], _Placed] = {}
        self._lasts: dict[tuple[int, int], _Placed] = {}
        self._points: dict[tuple[int, str, str], Points] = {}
        self._series: set[tuple[int, str, str]] = set()

    def run(self, items: Iterable[Frame | _Unread]) -> Skim:
        place = 0
        for place, item in enumerate(items):
            if isinstance(item, _Unread):
                self._take_samples(place, item, item.head, 0)
            elif item.kind in _UNSKIMMABLE:
                self._found.is_partial = True
            elif item.kind in _NOTES:
                self._kept[place] = item
            elif item.kind in (Kind.SAMPLES, *_READ) and item not in self._described.values():
                with suppress(Malformed):
                    self._take(place, item, item.fields())
        self._end_recording(place + 1)
        kept = (self._kept[place] for place in sorted(self._kept))
        self._found.frames = frames = [
            it if isinstance(it, Frame) else _read(self._file, it.offset, it.size) for it in kept
        ]
        if is_one_recording(frames):
            described = description_of(frames), sorted(self._series)
            self._found.description = hashlib.sha256(msgpack.packb(described)).digest()[:16]
        return self._found

    def _take(self, place: int, frame: Frame, fields: dict[str, Any]) -> None:
        host = get.optional(fields, "host", int) or 0
        if frame.kind == Kind.SAMPLES:
            self._take_samples(place, frame, SamplesHead.decode(fields), host)
        elif frame.kind == Kind.LABELS:
            self._found.labels |= {change.id: change for change in decode_labels(fields)}
        elif frame.kind == Kind.POINTS:
            for points in (it for it in decode_points(fields) if it.times):
                time, value = max(zip(points.times, points.values, strict=True))
                key = host, points.device, points.metric.id
                if key not in self._points or time >= self._points[key].times[0]:
                    self._points[key] = points._replace(times=[time], values=[value])
        else:
            if frame.kind == Kind.SYSTEM:
                self._found.machines |= _machines(frame)
            if frame.kind == Kind.END or (frame.kind, host) in self._described:
                self._end_recording(place)
            if frame.kind == Kind.END:
                self._described = {it: was for it, was in self._described.items() if it[1] != host}
            else:
                self._described[frame.kind, host] = frame
            self._kept[place] = frame

    def _take_samples(
        self, place: int, item: Frame | _Unread, head: SamplesHead, host: int
    ) -> None:
        key, start, end, found = (host, head.layout), head.start, head.end, self._found
        if key not in self._firsts or start < self._firsts[key][0]:
            self._firsts[key] = start, place, item
        if key not in self._lasts or end > self._lasts[key][0]:
            self._lasts[key] = end, place, item
        first, last = found.span or (start, end)
        found.span = Span(min(first, start), max(last, end))
        found.interval = max(found.interval, head.interval)

    def _end_recording(self, place: int) -> None:
        """What follows may be another machine's."""
        for _, own_place, item in (*self._firsts.values(), *self._lasts.values()):
            self._kept[own_place] = item
        packers: dict[int, PointPacker] = {}
        data = b"".join(
            packers.setdefault(host, PointPacker(host)).add(points)
            for (host, _, _), points in self._points.items()
        )
        data += b"".join(packer.flush() for packer in packers.values())
        for number, frame in enumerate(whole_frames(data), 2):
            self._kept[place - 1 / number] = frame
        self._series |= self._points.keys()
        self._firsts, self._lasts, self._points = {}, {}, {}


@lru_cache(maxsize=64)
def _machines(frame: Frame) -> frozenset[str]:
    """The parts of a series mostly have the same one."""
    system = decode_system(frame.fields())
    return frozenset({system.host_name or "", *(gpu.uuid for gpu in system.gpus if gpu.uuid)})


def description_of(frames: Iterable[Frame]) -> list[bytes]:
    return list(dict.fromkeys(it.payload for it in frames if it.kind in _DESCRIBING))


def is_one_recording(frames: list[Frame]) -> bool:
    """Finished, and not continued."""
    kinds = [it.kind for it in frames if it.kind in (Kind.SYSTEM, Kind.SAMPLES, Kind.END)]
    return Kind.END in kinds and set(kinds[kinds.index(Kind.END) :]) == {Kind.END}
