"""Turns frames into a timeline, and says what could not be read."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from gputui.gpd import descriptions
from gputui.gpd.framing import Damage, Frame, Kind, Malformed, OverLimit, unpack
from gputui.gpd.process_pages import decode_page
from gputui.gpd.sample_blocks import PackedBlock, SamplesBody
from gputui.gpd.sample_packing import SamplesHead
from gputui.model.samples import Layout
from gputui.model.system import HOST, Gpu
from gputui.model.timeline import GAP_INTERVALS, SMALL_BLOCK_ROWS, Timeline
from gputui.text import count
from gputui.units import format_clock, format_duration

MAX_SAMPLES = 20_000_000
MAX_HELD_VALUES = 500_000_000
"""Limits what opening a file and reading one of its metrics can take: 4 bytes a value."""
MAX_LAYOUT_COLUMNS = 1 << 20
"""Of all the different layouts together."""
MAX_EXPANSION = 100
"""How many times their stored size the frames may inflate to, after the first few MiB."""
_FREE_INFLATED_BYTES = 8 << 20
_MAX_WARNINGS = 20
_STORED_KINDS = frozenset(Kind) - {Kind.NOTICE}


class _Waiting(NamedTuple):
    head: SamplesHead
    body: SamplesBody


class _Hole(NamedTuple):
    after: float | None
    size: int


class Decoder:
    def __init__(self, timeline: Timeline | None = None) -> None:
        self.timeline = Timeline() if timeline is None else timeline
        self.finished = False
        """Whether the last samples were followed by an end frame."""
        self.latest: float | None = None
        """The time of the last sample that was fed."""
        self._layouts: dict[int, Layout] = {}
        self._devices: dict[str, None] = {}
        self._columns = 0
        self._may_inflate = _FREE_INFLATED_BYTES
        self._waiting: list[_Waiting] = []
        self._holes: list[_Hole] = []

    def feed(self, items: Iterable[Frame | Damage]) -> None:
        """Take frames in. Their samples reach the timeline at `settle`."""
        for item in items:
            if isinstance(item, Damage):
                self._holes.append(_Hole(self.latest, item.size))
            elif item.kind in _STORED_KINDS:
                try:
                    self._decode(item.kind, self._fields(item))
                except Malformed:
                    self._holes.append(_Hole(self.latest, len(item.payload)))

    def settle(self) -> None:
        """Samples wait until now because their layout, or earlier samples, may follow them."""
        waiting, self._waiting = self._waiting, []
        waiting.sort(key=lambda item: item.head.start_us)
        self._check_size(waiting)
        for head, body in waiting:
            try:
                if (layout := self._layouts.get(head.layout)) is None:
                    raise Malformed("no layout")
                self.timeline.add(PackedBlock(head, body, layout, self._warn_of_bad_content))
            except Malformed:
                self._warn(f"the samples {_between(head.start, head.end)} cannot be read")
        holes, self._holes = self._holes, []
        for hole in holes:
            self._warn(f"{count(hole.size, 'byte')} are damaged; {self._loss(hole.after)}")

    def name_unknown_gpus(self) -> None:
        """Stand in for a description that was lost, from the keys in the layouts."""
        system = self.timeline.system
        if not system.gpus and (keys := [key for key in self._devices if key != HOST]):
            gpus = tuple(Gpu(key, index) for index, key in enumerate(keys))
            self.timeline.add(replace(system, gpus=gpus))

    def _fields(self, found: Frame) -> dict[str, Any]:
        content = found.content()
        self._may_inflate += MAX_EXPANSION * len(found.payload) - len(content)
        if self._may_inflate < 0:
            raise OverLimit(f"it inflates past the limit of {MAX_EXPANSION} times its size")
        return unpack(content)

    def _decode(self, kind: int, fields: dict[str, Any]) -> None:
        if fields.get("host"):
            self._warn("it holds further hosts, which this gputui leaves out; upgrade gputui")
        elif kind == Kind.SAMPLES:
            head = SamplesHead.decode(fields)
            self._waiting.append(_Waiting(head, SamplesBody.decode(fields)))
            self.latest = head.end
            self.finished = False
        elif kind == Kind.PROCESSES:
            self.timeline.add(decode_page(fields, self._warn_of_bad_content))
        elif kind == Kind.LAYOUT:
            self._add_layout(*descriptions.decode_layout(fields))
        elif kind == Kind.SYSTEM:
            self.timeline.add(descriptions.decode_system(fields))
            descriptions.check_device_count(len(self.timeline.system.gpus))
        elif kind == Kind.LABELS:
            for change in descriptions.decode_labels(fields):
                self.timeline.add(change)
        elif kind == Kind.EVENT:
            self.timeline.add(descriptions.decode_event(fields))
        else:
            self.finished = True

    def _add_layout(self, id_: int, layout: Layout) -> None:
        if id_ in self._layouts:
            return
        self._layouts[id_] = layout
        self._devices |= dict.fromkeys(key for key, _ in layout.columns)
        descriptions.check_device_count(len(self._devices))
        self._columns += len(layout.columns)
        if self._columns > MAX_LAYOUT_COLUMNS:
            raise OverLimit(f"its layouts are past the limit of {MAX_LAYOUT_COLUMNS:,} columns")

    def _check_size(self, waiting: list[_Waiting]) -> None:
        if len(waiting) < 2:
            return
        rows = len(self.timeline) + sum(head.rows for head, _ in waiting)
        if rows > MAX_SAMPLES:
            raise OverLimit(f"its {rows:,} samples are past the limit of {MAX_SAMPLES:,}")
        unpacked = sum(
            head.rows * len(layout.columns)
            for head, _ in waiting
            if head.rows < SMALL_BLOCK_ROWS and (layout := self._layouts.get(head.layout))
        )
        if (held := rows * len(self._devices) + unpacked) > MAX_HELD_VALUES:
            raise OverLimit(f"it would hold {held:,} values, past the limit of {MAX_HELD_VALUES:,}")

    def _loss(self, after: float | None) -> str:
        times = self.timeline.times
        if not len(times):
            return "no samples could be read"
        if after is None:
            return f"anything before {format_clock(times[0], 1, date=True)} is lost"
        row = int(times.searchsorted(after, "right"))
        if row == len(times):
            return f"anything after {format_clock(after, 1, date=True)} is lost"
        resumed = float(times[row])
        if resumed - after < (GAP_INTERVALS - 1) * self.timeline.weights[max(0, row - 1)]:
            when = format_clock(after, 1, date=True)
            return f"no samples are lost, but processes, labels or events near {when} may be"
        return f"the samples {_between(after, resumed)} are lost"

    def _warn_of_bad_content(self) -> None:
        self._warn("some of its data cannot be read, and is shown as missing")

    def _warn(self, text: str) -> None:
        warnings = self.timeline.warnings
        if len(warnings) == _MAX_WARNINGS:
            warnings.append("there is more damage, which is not listed")
        elif len(warnings) < _MAX_WARNINGS and text not in warnings:
            warnings.append(text)


def _between(start: float, end: float) -> str:
    first, last = format_clock(start, 1, date=True), format_clock(end, 1, date=end - start > 43200)
    return f"between {first} and {last} ({format_duration(end - start)})"
