"""What another host reports, and the stream of frames in which its gputui does so."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple, Protocol, cast

from gputui.gpd.frames import fields as get
from gputui.gpd.frames.descriptions import decode_layout
from gputui.gpd.frames.jobs import decode_job_page
from gputui.gpd.frames.processes import decode_page
from gputui.gpd.frames.sample_arrays import PackedBlock, SamplesBody
from gputui.gpd.frames.samples import SamplesHead
from gputui.gpd.frames.stacks import decode_stack_page
from gputui.gpd.framing import Frame, Kind, Malformed, OverLimit, Scanner, inflate, unpack
from gputui.gpd.records import BY_FRAME, KINDS
from gputui.model import stacks
from gputui.model.allocations import Allocations
from gputui.model.annotations import Event
from gputui.model.blocks import all_columns
from gputui.model.jobs import JobSnapshot
from gputui.model.processes import Snapshot
from gputui.model.samples import Layout, Points, Readings
from gputui.model.system import System

_MAX_CONTENT_BYTES = 512 << 10
_MAX_JOBS_BYTES = 2 << 20
_MAX_ROWS = 8
"""A live stream has one in each frame."""
_WANTED = Kind.LAYOUT, *(kind.frame for kind in KINDS if kind.is_relayed)


class Round(NamedTuple):
    time: float
    readings: Readings


Report = System | Round | Snapshot | JobSnapshot | Allocations | Points | Event | stacks.StackRecord


class Stream(Protocol):
    def feed(self, data: bytes) -> Iterator[Report]:
        """No data means that the stream has been quiet for a moment."""


class GpdStream:
    def __init__(self) -> None:
        self._scanner = Scanner()
        self._layout: tuple[int, Layout] | None = None
        self._jobs = JobSnapshot(0.0, ())

    def feed(self, data: bytes) -> Iterator[Report]:
        for found in self._scanner.feed(data):
            if isinstance(found, Frame) and found.kind in _WANTED:
                content = found.payload
                if len(content) > _MAX_CONTENT_BYTES:
                    raise OverLimit(f"a frame is past the limit of {_MAX_CONTENT_BYTES >> 10} KiB")
                with suppress(Malformed):
                    content = inflate(content, _MAX_CONTENT_BYTES) if found.flags else content
                    yield from self._read(found.kind, unpack(content))

    def _read(self, kind: int, fields: dict[str, Any]) -> Iterator[Report]:
        if kind == Kind.LAYOUT:
            self._layout = decode_layout(fields)
        elif kind == Kind.SAMPLES:
            yield from self._rounds(SamplesHead.decode(fields), SamplesBody.decode(fields))
        elif kind == Kind.PROCESSES:
            inflate(get.required(fields, "body", bytes), _MAX_CONTENT_BYTES)
            yield from decode_page(fields, lambda: None).load()[-1:]
        elif kind == Kind.JOBS:
            page = decode_job_page(fields, lambda: None, _MAX_JOBS_BYTES)
            if page.follows in (None, self._jobs.time):
                before = () if page.follows is None else self._jobs.activities
                if snapshots := page.load(before):
                    self._jobs = snapshots[-1]
                    yield self._jobs
        elif kind == Kind.STACKS:
            yield from decode_stack_page(fields, lambda: None, _MAX_CONTENT_BYTES).load()
        elif decode := BY_FRAME[kind].decode:
            yield from cast("Iterable[Report]", decode(fields))

    def _rounds(self, head: SamplesHead, body: SamplesBody) -> Iterator[Round]:
        if self._layout and self._layout[0] == head.layout and head.rows <= _MAX_ROWS:
            block = PackedBlock(head, body, self._layout[1], lambda: None)
            rows = all_columns(block).T.tolist()
            for moment, values in zip(block.times.tolist(), rows, strict=True):
                yield Round(moment, block.layout.readings(values))
