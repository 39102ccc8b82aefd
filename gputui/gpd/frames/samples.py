"""Writes the frame that holds samples. Plain Python, so that the sampler needs no numpy."""

import struct
from collections.abc import Iterable, Sequence
from itertools import repeat
from operator import sub
from typing import Any, NamedTuple

from gputui.gpd.frames import fields as get
from gputui.gpd.frames.descriptions import encode_layout
from gputui.gpd.frames.fields import to_microseconds
from gputui.gpd.framing import Kind, deflate, frame
from gputui.model.samples import Layout, Sample

MISSING = -(2**31)
MAX_ROWS = 4096
MAX_BLOCK_VALUES = 1 << 22
MAX_SPAN_S = 2**31 / 1000 - 1
DESCRIBE_EVERY = 1024
_MIN_BLOCK_ROWS, _MAX_BLOCK_ROWS = 8, 256
_CHUNK_VALUES = 2048
"""Chunks are this small so that a reader can inflate one metric and skip the rest."""


class SamplesHead(NamedTuple):
    """What a samples frame says without anything being inflated."""

    layout: int
    start_us: int
    span_ms: int
    interval: float
    rows: int

    @classmethod
    def decode(cls, fields: dict[str, Any]) -> "SamplesHead":
        return cls(
            get.required(fields, "layout", int),
            get.microseconds(fields, "start"),
            get.bounded(fields, "span", 0, 2**31 - 1),
            get.bounded(fields, "every", 1, 2**48) / 1e6,
            get.bounded(fields, "rows", 1, MAX_ROWS),
        )

    @property
    def start(self) -> float:
        return self.start_us / 1e6

    @property
    def end(self) -> float:
        return (self.start_us + self.span_ms * 1000) / 1e6


class SamplePacker:
    """Gathers samples into blocks, and repeats what describes them, in case of damage."""

    def __init__(self, host: int = 0) -> None:
        self.describe_every = DESCRIBE_EVERY
        self.system_frame = self.layout_frame = b""
        self._host, self._layout_id = host, 0
        self._layout: Layout | None = None
        self._held: list[Sample] = []
        self._rows = self._described_at = 0

    @property
    def block_rows(self) -> int:
        """Blocks grow with the recording, so that one damaged block is a small part of it."""
        return min(_MAX_BLOCK_ROWS, max(_MIN_BLOCK_ROWS, self._rows // 2))

    def add(self, sample: Sample) -> bytes:
        frames = self.flush() if self._held and not self._continues(sample) else b""
        frames += self._use(sample.layout)
        self._held.append(sample)
        return frames + self.flush() if len(self._held) >= self.block_rows else frames

    def add_block(
        self, layout: Layout, times: Sequence[float], interval: float, steps: bytes
    ) -> bytes:
        return self.flush() + self._use(layout) + self._block(times, interval, steps)

    def flush(self) -> bytes:
        held, self._held = self._held, []
        if not held:
            return b""
        steps = _steps([_integers(sample) for sample in held])
        return self._block([sample.time for sample in held], held[0].interval, steps)

    def _continues(self, sample: Sample) -> bool:
        first, last = self._held[0], self._held[-1]
        # A block whose times do not rise cannot be read at all.
        rises = offset_ms(sample.time, first.time) > offset_ms(last.time, first.time)
        return (
            rises and sample.time <= first.time + MAX_SPAN_S and sample.interval == first.interval
        )

    def _use(self, layout: Layout) -> bytes:
        frames = b""
        if layout is not self._layout and layout != self._layout:
            # Each layout comes after its samples too, so that damage to one copy costs nothing.
            frames = self.flush() + self.layout_frame
            self._layout_id, self.layout_frame = encode_layout(layout, self._host)
            frames += self.layout_frame
        self._layout = layout
        return frames

    def _block(self, times: Sequence[float], interval: float, steps: bytes) -> bytes:
        description = b""
        if self._rows - self._described_at >= self.describe_every:
            description, self._described_at = self.system_frame + self.layout_frame, self._rows
        self._rows += len(times)
        return description + samples_frame(self._layout_id, times, interval, steps, self._host)


def samples_frame(
    layout_id: int, times: Sequence[float], interval: float, steps: bytes, host: int = 0
) -> bytes:
    """`steps` holds each column in turn, as zigzag differences in little-endian words."""
    start = to_microseconds(times[0])
    offsets = [offset_ms(time, times[0]) for time in times]
    width = max(1, _CHUNK_VALUES // len(times))
    size = 4 * width * len(times)
    fields = {
        "layout": layout_id,
        "start": start,
        "span": offsets[-1],
        "every": to_microseconds(interval),
        "rows": len(times),
        "checked": True,
        "width": width,
        "chunks": [_chunk(steps[at : at + size]) for at in range(0, len(steps), size)],
    }
    if len(times) > 2:
        fields["times"] = _chunk(_steps([[offset] for offset in offsets]))
    return frame(Kind.SAMPLES, fields, host=host)


def offset_ms(time: float, start: float) -> int:
    """How a frame stores a time after its first."""
    return round((to_microseconds(time) - to_microseconds(start)) / 1000)


def _integers(sample: Sample) -> list[int]:
    # The comparison also fails for NaN and infinity, which are stored as missing.
    return [
        round(value * scale) if value is not None and abs(value * scale) < 2**31 - 1 else MISSING
        for value, scale in zip(sample.values, sample.layout.scales, strict=True)
    ]


def _steps(rows: Sequence[Sequence[int]]) -> bytes:
    """By column, each difference from the row before, wrapped to 32 bits, its sign in bit 0."""
    words = [0] * (len(rows) * len(rows[0]))
    before: Iterable[int] = repeat(0)
    for place, row in enumerate(rows):
        words[place :: len(rows)] = [
            step * 2 if (step := difference & 0xFFFFFFFF) < 0x80000000 else 0x1FFFFFFFF - step * 2
            for difference in map(sub, row, before)
        ]
        before = row
    return struct.pack(f"<{len(words)}I", *words)


def _chunk(words: bytes) -> bytes:
    return deflate(words[0::4] + words[1::4] + words[2::4] + words[3::4])
