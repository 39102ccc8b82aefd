"""Writes the frame that holds samples. Plain Python, so that the sampler needs no numpy."""

import struct
from collections.abc import Iterable, Sequence
from itertools import repeat
from operator import sub
from typing import Any, NamedTuple

from gputui.gpd.frames import fields as get
from gputui.gpd.frames.fields import to_microseconds
from gputui.gpd.framing import Kind, deflate, frame
from gputui.model.samples import Sample

MISSING = -(2**31)
MAX_ROWS = 4096
MAX_BLOCK_VALUES = 1 << 22
MAX_SPAN_S = 2**31 / 1000 - 1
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


def encode_samples(layout_id: int, samples: Sequence[Sample], host: int = 0) -> bytes:
    times = [sample.time for sample in samples]
    steps = _steps([_integers(sample) for sample in samples])
    return samples_frame(layout_id, times, samples[0].interval, steps, host)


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
