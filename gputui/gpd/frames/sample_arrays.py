"""The frame that holds samples, to and from arrays. Only the columns asked for are inflated."""

import threading
import weakref
from array import array
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gputui.gpd.frames import fields as get
from gputui.gpd.frames.samples import MAX_BLOCK_VALUES, MISSING, SamplesHead
from gputui.gpd.framing import MAX_FRAME_BYTES, Malformed, OverLimit, inflate
from gputui.model.blocks import Block, Times, Values, joined_columns
from gputui.model.samples import Layout

HELD_BYTES = 48 << 20
_Planes = NDArray[np.uint8]
"""Along the first axis, each of the four bytes of some words."""


class Overflow:
    def __init__(self) -> None:
        self._held = self._written = 0
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def keep(self, chunks: Sequence[bytes]) -> "Sequence[bytes] | _Stored":
        """In memory at first, and wherever the temporary folder has no room."""
        sizes = list(map(len, chunks))
        if self._held >= HELD_BYTES:
            with suppress(OSError):
                return _Stored(self, self._append(b"".join(chunks)), sizes)
        self._held += sum(sizes)
        return chunks

    def read(self, start: int, stop: int) -> bytes:
        assert self._file
        with self._lock:
            self._file.seek(start)
            return self._file.read(stop - start)

    def _append(self, data: bytes) -> int:
        with self._lock:
            if not self._file:
                from tempfile import TemporaryFile

                self._file = TemporaryFile(buffering=0)  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            start = self._file.seek(self._written)
            if self._file.write(data) < len(data):
                raise OSError("the disk is full")
            self._written += len(data)
            return start


class _Stored:
    __slots__ = ("_edges", "_overflow")

    def __init__(self, overflow: Overflow, start: int, sizes: Sequence[int]) -> None:
        self._overflow, self._edges = overflow, array("q", accumulate(sizes, initial=start))

    def __len__(self) -> int:
        return len(self._edges) - 1

    def __getitem__(self, place: int) -> bytes:
        return self._overflow.read(self._edges[place], self._edges[place + 1])


class SamplesBody(NamedTuple):
    """The deflated part of a samples frame."""

    times: bytes
    width: int
    chunks: Sequence[bytes] | _Stored
    checked: bool
    """Its writer took out the readings that cannot be true, which release 0.1.0 did not."""

    @classmethod
    def decode(cls, fields: dict[str, Any], overflow: Overflow | None = None) -> "SamplesBody":
        chunks = get.required(fields, "chunks", list)
        if set(map(type, chunks)) - {bytes}:
            raise Malformed("a chunk has the wrong type")
        times = get.optional(fields, "times", bytes) or b""
        width = get.bounded(fields, "width", 1, 2**31)
        kept = overflow.keep(chunks) if overflow else chunks
        return cls(times, width, kept, fields.get("checked") is True)


class PackedBlock:
    __slots__ = ("_chunks", "_on_damage", "_width", "interval", "layout", "times")

    def __init__(
        self, head: SamplesHead, body: SamplesBody, layout: Layout, on_damage: Callable[[], None]
    ) -> None:
        if head.rows * len(layout.columns) > MAX_BLOCK_VALUES:
            raise OverLimit(f"a frame is past the limit of {MAX_BLOCK_VALUES:,} values")
        self.layout = layout
        self.interval = head.interval
        self.times = _times(head, body.times)
        self._width, self._chunks = body.width, body.chunks
        self._on_damage = on_damage
        if len(self._chunks) != -(-len(layout.columns) // self._width):
            raise Malformed("the chunks do not fit the layout")

    def columns(self, first: int, stop: int) -> Values:
        return self._decoded([self], first, stop)

    def joined_columns(self, others: Sequence[Block], first: int, stop: int) -> Values:
        """Half of a block's cost is in the number of calls, which blocks of one shape share."""
        shape = self._width, len(self.times)
        packed = [it for it in (self, *others) if isinstance(it, PackedBlock)]
        if sum((it._width, len(it.times)) == shape for it in packed) > len(others):
            return self._decoded(packed, first, stop)
        return joined_columns.dispatch(object)(self, others, first, stop)

    def _decoded(self, blocks: Sequence["PackedBlock"], first: int, stop: int) -> Values:
        chunks = range(first // self._width, (stop - 1) // self._width + 1)
        parts = [block._planes(chunk) for block in blocks for chunk in chunks]
        planes = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        by_column = planes.reshape(4, len(blocks), -1, len(self.times)).swapaxes(1, 2)
        skip = first - chunks.start * self._width
        integers = _integers(by_column[:, skip : skip + stop - first]).reshape(stop - first, -1)
        scales = np.array(self.layout.scales[first:stop])[:, None]
        values: Values = (integers / scales).astype(
            np.float64 if self.layout.own_metrics else np.float32
        )
        values[integers == MISSING] = np.nan
        return values

    def _planes(self, chunk: int) -> _Planes:
        columns = min(self._width, len(self.layout.columns) - chunk * self._width)
        try:
            return _inflated(self._chunks[chunk], columns * len(self.times))
        except Malformed:
            self._on_damage()
            planes = np.zeros((4, columns * len(self.times)), np.uint8)
            planes[:, :: len(self.times)] = 0xFF  # A first step to `MISSING`, and no other.
            return planes


joined_columns.register(PackedBlock, PackedBlock.joined_columns)


def column_steps(layout: Layout, values: Values) -> bytes:
    """Columns as `samples_frame` takes them."""
    scaled = np.rint(values * np.array(layout.scales)[:, None])
    integers = np.where(np.abs(scaled) < 2**31 - 1, scaled, MISSING).astype(np.int32)
    steps = np.diff(integers, axis=1, prepend=np.int32(0))
    return ((steps << 1) ^ (steps >> 31)).astype("<i4").tobytes()


def _times(head: SamplesHead, chunk: bytes) -> Times:
    if head.rows == 1:
        return np.array([head.start])
    if head.rows == 2:
        offsets = np.array([0, head.span_ms])
    else:
        offsets = _integers(_inflated(chunk, head.rows)).astype(np.int64)
    if offsets[0] or offsets[-1] != head.span_ms or (offsets[1:] <= offsets[:-1]).any():
        raise Malformed("the times are out of order")
    times: Times = (head.start_us + offsets * 1000) / 1e6
    return times


def _inflated(chunk: bytes, count: int) -> _Planes:
    try:
        raw = inflate(chunk, min(4 * count, MAX_FRAME_BYTES))
    except OverLimit as error:
        raise Malformed("a chunk is too large") from error
    if len(raw) != 4 * count:
        raise Malformed("a chunk has the wrong size")
    return np.ndarray((4, count), np.uint8, raw)


def _integers(planes: _Planes) -> NDArray[np.int32]:
    """The last axis is that of a block's rows."""
    if is_live := planes.shape[-1] == 1:  # The cost is then in the number of calls.
        interleaved = planes.swapaxes(0, -1)[0, ..., None, :].copy()
    else:
        interleaved = np.empty((*planes.shape[1:], 4), np.uint8)
        for place, plane in enumerate(planes):
            interleaved[..., place] = plane
    words = interleaved.view("<u4")[..., 0]
    steps: NDArray[np.int32] = ((words >> 1) ^ -(words & 1)).view(np.int32)
    return steps if is_live else steps.cumsum(axis=-1, dtype=np.int32)
