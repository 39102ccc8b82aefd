"""Turns frames into a timeline, and says what could not be read."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from gputui.gpd import descriptions
from gputui.gpd.framing import Damage, Frame, Kind, Malformed, OverLimit
from gputui.gpd.process_pages import decode_page
from gputui.gpd.sample_blocks import PackedBlock
from gputui.gpd.sample_packing import SamplesHead
from gputui.model.samples import Layout
from gputui.model.system import HOST, Gpu, System
from gputui.model.timeline import GAP_INTERVALS, SMALL_BLOCK_ROWS, Timeline
from gputui.text import count
from gputui.units import format_clock, format_duration

MAX_SAMPLES = 20_000_000
MAX_HELD_VALUES = 500_000_000
"""Limits what opening a file and reading one of its metrics can take: 4 bytes a value."""
_MAX_WARNINGS = 20
_STORED_KINDS = frozenset(Kind) - {Kind.NOTICE}


class _Waiting(NamedTuple):
    head: SamplesHead
    fields: dict[str, Any]


class _Hole(NamedTuple):
    after: float | None
    size: int


class Decoder:
    def __init__(self, timeline: Timeline | None = None) -> None:
        self.timeline = Timeline() if timeline is None else timeline
        self.finished = False
        """Whether the last samples were followed by an end frame."""
        self._layouts: dict[int, Layout] = {}
        self._waiting: list[_Waiting] = []
        self._holes: list[_Hole] = []
        self._latest: float | None = None

    def feed(self, items: Iterable[Frame | Damage]) -> None:
        """Take frames in. Their samples reach the timeline at `settle`."""
        for item in items:
            if isinstance(item, Damage):
                self._holes.append(_Hole(self._latest, item.size))
            elif item.kind in _STORED_KINDS:
                try:
                    self._decode(item.kind, item.fields())
                except Malformed:
                    self._holes.append(_Hole(self._latest, len(item.payload)))

    def settle(self) -> None:
        """Samples wait until now because their layout, or earlier samples, may follow them."""
        waiting, self._waiting = self._waiting, []
        waiting.sort(key=lambda item: item.head.start_us)
        self._check_size(waiting)
        for head, fields in waiting:
            try:
                if (layout := self._layouts.get(head.layout)) is None:
                    raise Malformed("no layout")
                self.timeline.add(PackedBlock(head, fields, layout, self._warn_of_bad_content))
            except Malformed:
                self._warn(f"the samples {_between(head.start, head.end)} cannot be read")
        holes, self._holes = self._holes, []
        for hole in holes:
            self._warn(f"{count(hole.size, 'byte')} are damaged; {self._loss(hole.after)}")

    def name_unknown_gpus(self) -> None:
        """Stand in for a description that was lost, from the keys in the layouts."""
        known = {gpu.key for gpu in self.timeline.system.gpus}
        keys = {key: None for layout in self._layouts.values() for key, _ in layout.columns}
        descriptions.check_device_count(len(keys))
        if not known and (unknown := [key for key in keys if key != HOST]):
            self.timeline.add(System(gpus=tuple(Gpu(key, n) for n, key in enumerate(unknown))))

    def _decode(self, kind: int, fields: dict[str, Any]) -> None:
        if fields.get("host"):
            self._warn("it holds further hosts, which this gputui leaves out; upgrade gputui")
        elif kind == Kind.SAMPLES:
            head = SamplesHead.decode(fields)
            self._waiting.append(_Waiting(head, fields))
            self._latest = head.end
            self.finished = False
        elif kind == Kind.PROCESSES:
            self.timeline.add(decode_page(fields, self._warn_of_bad_content))
        elif kind == Kind.LAYOUT:
            self._layouts.setdefault(*descriptions.decode_layout(fields))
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

    def _check_size(self, waiting: list[_Waiting]) -> None:
        if len(waiting) < 2:
            return
        rows = len(self.timeline) + sum(head.rows for head, _ in waiting)
        if rows > MAX_SAMPLES:
            raise OverLimit(f"its {rows:,} samples are past the limit of {MAX_SAMPLES:,}")
        devices = {key for layout in self._layouts.values() for key, _ in layout.columns}
        unpacked = sum(
            head.rows * len(layout.columns)
            for head, _ in waiting
            if head.rows < SMALL_BLOCK_ROWS and (layout := self._layouts.get(head.layout))
        )
        if (held := rows * len(devices) + unpacked) > MAX_HELD_VALUES:
            raise OverLimit(f"it would hold {held:,} values, past the limit of {MAX_HELD_VALUES:,}")

    def _loss(self, after: float | None) -> str:
        times = self.timeline.times
        if not len(times):
            return "no samples could be read"
        if after is None:
            return f"what came before {format_clock(times[0], 1, date=True)} is lost"
        row = int(times.searchsorted(after, "right"))
        if row == len(times):
            return f"what came after {format_clock(after, 1, date=True)} is lost"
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
    first, last = format_clock(start, 1, date=True), format_clock(end, 1)
    return f"between {first} and {last} ({format_duration(end - start)})"
