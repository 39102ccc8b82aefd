"""Turns the records of one host or several into frames."""

from collections.abc import Sequence

from gputui.gpd.frames.annotations import encode_event, encode_labels
from gputui.gpd.frames.descriptions import encode_layout, encode_system
from gputui.gpd.frames.kernels import LaunchPacker, NotePacker
from gputui.gpd.frames.processes import encode_page
from gputui.gpd.frames.samples import MAX_SPAN_S, encode_samples, offset_ms, samples_frame
from gputui.gpd.framing import Kind, frame
from gputui.model.annotations import Event, Label, LabelRemoval
from gputui.model.kernels import KernelNote, Launches
from gputui.model.processes import Snapshot
from gputui.model.records import Record
from gputui.model.samples import Layout, Sample
from gputui.model.system import System

DESCRIBE_EVERY = 1024
_MIN_BLOCK_ROWS = 8
_MAX_BLOCK_ROWS = 256
_MAX_PAGE_USAGES = 1024
_MAX_FRAME_LABELS = 256


class Encoder:
    """Gathers samples into blocks. Flush often to lose little, seldom to take little room."""

    def __init__(self, describe_every: int = DESCRIBE_EVERY, host: int = 0) -> None:
        """The system and layout are repeated after that many samples, in case of damage."""
        self._describe_every, self._host = describe_every, host
        self._frames: list[bytes] = []
        self._samples: list[Sample] = []
        self._snapshots: list[Snapshot] = []
        self._usages = 0
        self._labels: dict[str, Label | LabelRemoval] = {}
        self._launches, self._notes = LaunchPacker(host), NotePacker(host)
        self._system_frame = b""
        self._layout: Layout | None = None
        self._layout_id, self._layout_frame = 0, b""
        self._rows = 0
        self._described_at = 0

    def add(self, record: Record) -> None:
        if isinstance(record, Sample):
            self._add_sample(record)
        elif isinstance(record, Snapshot):
            self._add_snapshot(record)
        elif isinstance(record, System):
            self._system_frame = encode_system(record, self._host)
            self._frames.append(self._system_frame)
        elif isinstance(record, Event):
            self._frames.append(encode_event(record, self._host))
        elif isinstance(record, Launches):
            self._frames.append(self._launches.add(record))
        elif isinstance(record, KernelNote):
            self._frames.append(self._notes.add(record))
        else:
            self._labels[record.id] = record
            if len(self._labels) == _MAX_FRAME_LABELS:
                self._close_labels()

    @property
    def block_rows(self) -> int:
        """Blocks grow with the recording, so that one damaged block is a small part of it."""
        return min(_MAX_BLOCK_ROWS, max(_MIN_BLOCK_ROWS, self._rows // 2))

    def add_block(
        self, layout: Layout, times: Sequence[float], interval: float, steps: bytes
    ) -> None:
        self._close_block()
        self._use(layout)
        block = samples_frame(self._layout_id, times, interval, steps, self._host)
        self._put_block(block, len(times))

    def take(self) -> bytes:
        """The frames that are complete."""
        frames, self._frames = self._frames, []
        return b"".join(frames)

    def flush(self) -> bytes:
        """Everything so far."""
        self._close_labels()
        self._close_page()
        self._frames += self._launches.flush(), self._notes.flush()
        self._close_block()
        return self.take()

    def finish(self) -> bytes:
        return self.flush() + self._layout_frame + frame(Kind.END, {}, host=self._host)

    def _add_sample(self, sample: Sample) -> None:
        if self._samples:
            first, last = self._samples[0], self._samples[-1]
            # A block whose times do not rise cannot be read at all.
            rises = offset_ms(sample.time, first.time) > offset_ms(last.time, first.time)
            fits = rises and sample.time <= first.time + MAX_SPAN_S
            if sample.interval != first.interval or not fits:
                self._close_block()
        self._use(sample.layout)
        self._samples.append(sample)
        if len(self._samples) >= self.block_rows:
            self._close_block()

    def _use(self, layout: Layout) -> None:
        if layout is not self._layout and layout != self._layout:
            self._close_block()
            # Each layout comes after its samples too, so that damage to one copy costs nothing.
            self._frames.append(self._layout_frame)
            self._layout_id, self._layout_frame = encode_layout(layout, self._host)
            self._frames.append(self._layout_frame)
        self._layout = layout

    def _add_snapshot(self, snapshot: Snapshot) -> None:
        if self._snapshots and (
            self._usages + len(snapshot.usages) > _MAX_PAGE_USAGES
            or not 0 <= snapshot.time - self._snapshots[0].time <= MAX_SPAN_S
        ):
            self._close_page()
        self._snapshots.append(snapshot)
        self._usages += max(4, len(snapshot.usages))

    def _close_block(self) -> None:
        if samples := self._samples:
            self._samples = []
            self._put_block(encode_samples(self._layout_id, samples, self._host), len(samples))

    def _put_block(self, block: bytes, rows: int) -> None:
        if self._rows - self._described_at >= self._describe_every:
            self._frames += self._system_frame, self._layout_frame
            self._described_at = self._rows
        self._frames.append(block)
        self._rows += rows

    def _close_labels(self) -> None:
        if self._labels:
            self._frames.append(encode_labels(self._labels.values()))
        self._labels = {}

    def _close_page(self) -> None:
        if self._snapshots:
            self._frames.append(encode_page(self._snapshots, self._host))
        self._snapshots, self._usages = [], 0


class Interleaver:
    """Works like an `Encoder`, and keeps one for each host."""

    def __init__(self, describe_every: int = DESCRIBE_EVERY) -> None:
        self._describe_every = describe_every
        self._encoders = {0: Encoder(describe_every)}
        self._unflushed: dict[int, Encoder] = {}
        self._frames = bytearray()

    def add(self, record: Record, host: int = 0) -> None:
        if host not in self._encoders:
            self._encoders[host] = Encoder(self._describe_every, host)
        encoder = self._unflushed[host] = self._encoders[host]
        encoder.add(record)
        self._frames += encoder.take()

    def take(self) -> bytes:
        frames, self._frames = self._frames, bytearray()
        return bytes(frames)

    def flush(self) -> bytes:
        encoders, self._unflushed = self._unflushed.values(), {}
        return self.take() + b"".join(encoder.flush() for encoder in encoders)

    def finish(self) -> bytes:
        return self.flush() + b"".join(encoder.finish() for encoder in self._encoders.values())
