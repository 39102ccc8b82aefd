"""Turns frames into a timeline for each host, and says what could not be read."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from gputui.gpd.frames import descriptions
from gputui.gpd.frames import fields as get
from gputui.gpd.frames.jobs import decode_job_page
from gputui.gpd.frames.kernel_arrays import KernelFrames
from gputui.gpd.frames.kernels import least_size
from gputui.gpd.frames.processes import decode_page
from gputui.gpd.frames.sample_arrays import Overflow, PackedBlock, SamplesBody
from gputui.gpd.frames.samples import SamplesHead
from gputui.gpd.frames.stacks import decode_stack_page
from gputui.gpd.framing import (
    MAX_EXPANSION,
    Damage,
    Frame,
    Kind,
    Malformed,
    OverLimit,
    inflate,
    unpack,
)
from gputui.gpd.hosts import Track, Tracks, Waiting
from gputui.gpd.records import BY_FRAME
from gputui.model.annotations import Event, Label, LabelRemoval
from gputui.model.blocks import Block
from gputui.model.catalogue import LOGGED
from gputui.model.checked_blocks import BlockChecker, check_now, retract
from gputui.model.health import COUNTERS
from gputui.model.plausibility import IMPLAUSIBLE
from gputui.model.sample_log import GAP_INTERVALS, SMALL_BLOCK_ROWS
from gputui.model.samples import Layout, Points
from gputui.model.system import HOST, Gpu, System
from gputui.model.timeline import Shared, Timeline
from gputui.text import count
from gputui.units import format_clock, format_duration

MAX_SAMPLES = 20_000_000
MAX_HELD_VALUES = 500_000_000
"""Limits what opening a file and reading one of its metrics can take: 4 bytes a value."""
MAX_LAYOUT_COLUMNS = 1 << 20
"""Of all the different layouts together."""
MAX_POINTS = 20_000_000
_POINTS_A_SERIES = 32
"""What a series in a frame costs, however short it is."""
_FREE_INFLATED_BYTES = 8 << 20
_CHECKED_AT_ONCE = 1_000_000
"""Values: an hour of 8 GPUs."""
_MAX_WARNINGS = 20
_PAGES: dict[int, Callable[[dict[str, Any], Callable[[], None]], Any]] = {
    Kind.PROCESSES: decode_page,
    Kind.JOBS: decode_job_page,
    Kind.STACKS: decode_stack_page,
}
"""These stay packed until they are needed."""


class _Hole(NamedTuple):
    after: float | None
    size: int


class Decoder:
    def __init__(self, tracks: Tracks | None = None, overflow: Overflow | None = None) -> None:
        self._overflow = overflow
        self._last_layout: tuple[Track, dict[str, Any]] | None = None
        self._layouts: dict[tuple[int, int], Layout] = {}
        self._checkers: dict[str | None, BlockChecker] = {}
        self._tracks = tracks or Tracks()
        self.finished = False
        """Whether the last samples and kernels were followed by an end frame."""
        self.latest: float | None = None
        """The time of the last sample that was fed."""
        self._columns = self._points = 0
        self._may_check = _CHECKED_AT_ONCE
        self._may_inflate = _FREE_INFLATED_BYTES
        self._holes: list[_Hole] = []
        self._proofs: list[tuple[Track, Event]] = []
        """Of broken counters. Each waits for the sample that it is about."""
        self._kernels = KernelFrames(self._warn_of_bad_content)

    @property
    def timeline(self) -> Timeline:
        """The first host's."""
        return self._tracks.all[0].timeline

    @property
    def hosts(self) -> dict[str, Timeline]:
        """In the order named. There is always one."""
        return self._tracks.by_name()

    def start_over(self) -> None:
        """Give each host a new timeline, with only its description and its latest processes."""
        shared = Shared()
        for track in self._tracks.all:
            old, fresh = track.timeline, Timeline(track.timeline.system, shared)
            fresh.allocations = old.allocations
            fresh.allocations.trim(old.span.end)
            fresh.health = old.health
            fresh.processes = old.processes
            fresh.processes.trim(old.span.end)
            fresh.jobs = old.jobs
            fresh.jobs.trim(old.span.end)
            track.timeline = fresh

    def feed(self, items: Iterable[Frame | Damage]) -> None:
        """Take frames in. Their samples reach the timeline at `settle`."""
        for item in items:
            if isinstance(item, Damage):
                self._holes.append(_Hole(self.latest, item.size))
            elif item.kind in BY_FRAME or item.kind in (Kind.LAYOUT, Kind.END):
                try:
                    self._decode(item.kind, self._unpacked(item.payload, item.content()))
                except Malformed:
                    self._holes.append(_Hole(self.latest, len(item.payload)))

    def settle(self) -> None:
        """Samples wait until now because their layout, or earlier samples, may follow them."""
        tracks = self._tracks.all
        self._check_size()
        for track in tracks:
            if track.waiting:
                self._settle(track)
        for track, proof in list(self._proofs):
            if track.timeline.span.end >= proof.time - 0.001:
                self._proofs.remove((track, proof))
                retract(track.timeline, proof)
        holes, self._holes = self._holes, []
        for hole in holes:
            self._warn(f"{count(hole.size, 'byte')} are damaged; {self._loss(hole.after)}")

    def forget_points(self) -> None:
        """Of a stream without end, whose timelines are trimmed, they count towards no limit."""
        self._points = 0

    def name_unknown_gpus(self) -> None:
        """Stand in for a description that was lost, from the keys in the layouts."""
        for track in self._tracks.all:
            system = track.timeline.system
            if not system.gpus and (keys := [key for key in track.devices if key != HOST]):
                gpus = tuple(Gpu(key, index) for index, key in enumerate(keys))
                track.timeline.add(replace(system, gpus=gpus))

    def _settle(self, track: Track) -> None:
        waiting, track.waiting = track.waiting, []
        blocks: list[tuple[bool, Block]] = []
        for head, body in sorted(waiting, key=lambda item: item.head.start_us):
            try:
                if (layout := track.layouts.get(head.layout)) is None:
                    raise Malformed("no layout")
                block = PackedBlock(head, body, layout, self._warn_of_bad_content)
                blocks.append((body.checked, block))
            except Malformed:
                self._warn(f"the samples {_between(head.start, head.end)} cannot be read")
        for is_checked, run in groupby(blocks, key=itemgetter(0)):
            stored = [block for _, block in run]
            for ready in stored if is_checked else self._checked(track, stored):
                track.timeline.add(ready)

    def _checked(self, track: Track, blocks: list[Block]) -> list[Block]:
        """At once while that is quick, so that the warnings are known; else on first use."""
        name = track.timeline.system.host_name

        def gpus() -> list[Gpu]:
            systems = (known.timeline.system for known in (track, *self._tracks.all))
            return [gpu for system in systems if system.host_name == name for gpu in system.gpus]

        def warn(text: str) -> None:
            self.timeline.warnings.append(f"{name}: {text}" if len(self.hosts) > 1 else text)

        checker = self._checkers.setdefault(name, BlockChecker(gpus, warn))
        checked = checker.checked(blocks)
        self._may_check -= sum(len(block.times) * len(block.layout.columns) for block in checked)
        if self._may_check >= 0:
            check_now(checked)
            self._proofs += [(track, proof) for proof in checker.proofs()]
        return checked

    def _unpacked(self, stored: bytes, content: bytes) -> dict[str, Any]:
        self._may_inflate += MAX_EXPANSION * len(stored) - len(content)
        if self._may_inflate < 0:
            raise OverLimit(f"it inflates past the limit of {MAX_EXPANSION} times its size")
        return unpack(content)

    def _decode(self, kind: int, fields: dict[str, Any]) -> None:
        number = get.optional(fields, "host", int) or 0
        if kind == Kind.SAMPLES:
            head = SamplesHead.decode(fields)
            body = SamplesBody.decode(fields, self._overflow)
            self._tracks.numbered(number).waiting.append(Waiting(head, body))
            self.latest = head.end
            self.finished = False
        elif kind in _PAGES:
            page = _PAGES[kind](fields, self._warn_of_bad_content)
            self._tracks.numbered(number).timeline.add(page)
        elif kind == Kind.LAYOUT:
            if (track := self._tracks.numbered(number), fields) != self._last_layout:
                self._add_layout(track, number, *descriptions.decode_layout(fields))
                self._last_layout = track, fields
        elif kind in (Kind.LAUNCHES, Kind.KERNEL_NOTES):
            self._add_kernels(self._tracks.numbered(number).timeline, kind, fields)
        elif kind == Kind.END:
            self.finished = True
        elif decode := BY_FRAME[kind].decode:
            for record in decode(fields):
                self._add_record(number, record)

    def _add_record(self, number: int, record: Any) -> None:
        if isinstance(record, System):
            timeline = self._tracks.described(number, record).timeline
            timeline.add(record)
            descriptions.check_device_count(len(timeline.system.gpus))
            return
        if isinstance(record, Points):
            # Health counters and logged values come singly, for as long as they are watched.
            self._points += len(record.times) + _POINTS_A_SERIES * (
                record.metric.id not in COUNTERS and record.metric.group != LOGGED
            )
            if self._points > MAX_POINTS:
                raise OverLimit(f"its sparse series are past the limit of {MAX_POINTS:,} values")
        if isinstance(record, Event) and record.kind == IMPLAUSIBLE and record.code:
            self._proofs.append((self._tracks.numbered(number), record))
        is_shared = isinstance(record, Label | LabelRemoval)
        (self.timeline if is_shared else self._tracks.numbered(number).timeline).add(record)

    def _add_kernels(self, timeline: Timeline, kind: int, fields: dict[str, Any]) -> None:
        # The frame that holds the body has earned its allowance already.
        body = self._unpacked(b"", inflate(stored := get.required(fields, "body", bytes)))
        if len(stored) < least_size(body):
            raise OverLimit("a frame of kernels is past the limit of one entry for each byte")
        self.finished = False
        if kind == Kind.LAUNCHES:
            timeline.add(self._kernels.batch(fields, body))
        else:
            for note in self._kernels.notes(body):
                timeline.add(note)

    def _add_layout(self, track: Track, number: int, id_: int, layout: Layout) -> None:
        if id_ in track.layouts:
            return
        # The parts of a series each have a track, and count as one layout.
        known = self._layouts.get((number, id_))
        track.layouts[id_] = self._layouts[number, id_] = known if known == layout else layout
        track.devices |= dict.fromkeys(key for key, _ in layout.columns)
        descriptions.check_device_count(len(track.devices))
        self._columns += len(layout.columns) * (known != layout)
        if self._columns > MAX_LAYOUT_COLUMNS:
            raise OverLimit(f"its layouts are past the limit of {MAX_LAYOUT_COLUMNS:,} columns")

    def _check_size(self) -> None:
        tracks = self._tracks.all
        if all(len(track.waiting) < 2 for track in tracks):
            return
        rows = held = 0
        for track in tracks:
            own_rows = len(track.timeline) + sum(head.rows for head, _ in track.waiting)
            rows += own_rows
            held += own_rows * len(track.devices) + sum(
                head.rows * len(layout.columns)
                for head, _ in track.waiting
                if head.rows < SMALL_BLOCK_ROWS and (layout := track.layouts.get(head.layout))
            )
        if rows > MAX_SAMPLES:
            raise OverLimit(f"its {rows:,} samples are past the limit of {MAX_SAMPLES:,}")
        if held > MAX_HELD_VALUES:
            raise OverLimit(f"it would hold {held:,} values, past the limit of {MAX_HELD_VALUES:,}")

    def _loss(self, after: float | None) -> str:
        if len(self._tracks.all) > 1:
            when = "the start" if after is None else format_clock(after, 1, date=True)
            return f"what some hosts recorded near {when} is lost"
        times = self.timeline.times
        if not len(times):
            return (
                "some kernels may be lost" if self.timeline.kernels else "no samples could be read"
            )
        if after is None:
            return f"anything before {format_clock(times[0], 1, date=True)} is lost"
        row = int(times.searchsorted(after, "right"))
        if row == len(times):
            return f"anything after {format_clock(after, 1, date=True)} is lost"
        resumed = float(times[row])
        if resumed - after < (GAP_INTERVALS - 1) * self.timeline.weights[max(0, row - 1)]:
            when = format_clock(after, 1, date=True)
            others = "kernels, " * bool(self.timeline.kernels) + "processes, labels or events"
            return f"no samples are lost, but {others} near {when} may be"
        return f"the samples {_between(after, resumed)} are lost"

    def _warn_of_bad_content(self) -> None:
        self._warn("some of its data cannot be read, and is shown as missing")

    def _warn(self, text: str) -> None:
        warnings = self.timeline.warnings
        if len(warnings) >= _MAX_WARNINGS:
            text = "there is more damage, which is not listed"
        if text not in warnings:
            warnings.append(text)


def _between(start: float, end: float) -> str:
    first, last = format_clock(start, 1, date=True), format_clock(end, 1, date=end - start > 43200)
    return f"between {first} and {last} ({format_duration(end - start)})"
