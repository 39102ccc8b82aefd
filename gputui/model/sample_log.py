"""One machine's samples in order of time, with each metric decoded only where it is asked for."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from itertools import repeat
from typing import NamedTuple

import numpy as np

from gputui.model.blocks import (
    Block,
    Column,
    GrowingArray,
    Tail,
    Times,
    Values,
    all_columns,
    joined,
    joined_columns,
    part,
)
from gputui.model.catalogue import BUILT_IN
from gputui.model.samples import STATE, Readings

GAP_INTERVALS = 2.5
"""Samples further apart than this many intervals have a gap between them."""
SMALL_BLOCK_ROWS = 8
_JOIN_BLOCKS = 128
_DECODED_TOGETHER = 16
"""Of more blocks, the steps of decoding would not stay in the processor's cache."""
_TAIL_ROWS = 320
"""A little more than a monitor shows."""


class _Undecoded(NamedTuple):
    """Rows of a metric that nobody has asked for yet. They are the block's last."""

    start: int
    stop: int
    block: Block


class SampleLog:
    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self.lanes: dict[str, dict[str, int]] = {}
        """By metric and device, the place of each column in its metric's array."""
        self._first_rows: list[int] = []
        self._small_blocks = 0
        self._clock = GrowingArray(2, np.float64)
        self._read_clock()
        self._metrics: dict[str, GrowingArray] = {}
        self._undecoded: dict[str, list[_Undecoded]] = {}
        self._open_block: tuple[Block, Values] | None = None
        self._last_read: tuple[Block, int, Readings] | None = None
        self._tail: Tail | None = None
        self._alike_rows = 0
        """How many of the newest have one layout."""

    @property
    def decoded_metrics(self) -> list[str]:
        return list(self._metrics)

    def append(self, block: Block) -> bool:
        """Samples that are no later than the last are left out. False if all were."""
        previous = self.blocks[-1] if self.blocks else None
        last_time = previous.times[-1] if previous else -np.inf
        if block.times[0] <= last_time:
            block = part(block, slice(int(block.times.searchsorted(last_time, "right")), None))
            if not len(block.times):
                return False
        if len(block.times) < SMALL_BLOCK_ROWS:  # It would be inflated again for each metric.
            block = part(block, slice(None))
        if previous is None or block.layout is not previous.layout:
            self._add_lanes(block)
            self._tail, self._alike_rows = None, 0
        if previous and (block.layout, block.interval) != (previous.layout, previous.interval):
            self._join_small_blocks()
        self._first_rows.append(self.length)
        self.blocks.append(block)
        self._alike_rows += (count := len(block.times))
        if self._tail and self._tail.cells.length + count <= 2 * _TAIL_ROWS:
            self._tail.extend(all_columns(block))
        else:
            self._tail = None
        self._extend_clock(block, last_time)
        self._small_blocks = self._small_blocks + 1 if count < SMALL_BLOCK_ROWS else 0
        if self._small_blocks == _JOIN_BLOCKS:
            self._join_small_blocks()
        return True

    def trim(self, before: float) -> bool:
        """Forget the blocks that ended before that moment. False if there are none."""
        stale = 0
        while stale < len(self.blocks) - 1 and self.blocks[stale].times[-1] < before:
            stale += 1
        if not stale:
            return False
        rows = self._first_rows[stale]
        del self.blocks[:stale]
        self._first_rows = [row - rows for row in self._first_rows[stale:]]
        self._small_blocks = min(self._small_blocks, len(self.blocks))
        self._clock.drop(rows)
        self._read_clock()
        for metric, array in list(self._metrics.items()):
            array.drop(rows)
            if self._undecoded[metric]:  # Its rows no longer have those numbers.
                del self._metrics[metric]
        return True

    def rewrite(self, change: Callable[[Block], Block]) -> None:
        self.blocks = list(map(change, self.blocks))
        self._metrics, self._open_block, self._tail = {}, None, None

    def copy(self) -> "SampleLog":
        """It shares the blocks."""
        other = SampleLog()
        other.blocks, other._first_rows = list(self.blocks), list(self._first_rows)
        other.lanes = {metric: dict(lanes) for metric, lanes in self.lanes.items()}
        other._clock.extend(self.length)[:] = self._clock.filled
        other._read_clock()
        return other

    def pieces(self, rows: slice) -> list[tuple[Block, slice]]:
        """The blocks that hold those rows, each with its share of them."""
        first = max(0, bisect_right(self._first_rows, rows.start) - 1)
        stop = bisect_right(self._first_rows, rows.stop - 1)
        return [
            (block, slice(max(0, rows.start - row), min(len(block.times), rows.stop - row)))
            for block, row in zip(
                self.blocks[first:stop], self._first_rows[first:stop], strict=True
            )
        ]

    def readings(self, row: int) -> Readings:
        """Not to be written to."""
        place = bisect_right(self._first_rows, row) - 1
        block, column = self.blocks[place], row - self._first_rows[place]
        if (last := self._last_read) and last[0] is block and last[1] == column:
            return last[2]
        if self._open_block is None or self._open_block[0] is not block:
            self._open_block = block, all_columns(block)
        found = block.layout.readings(self._open_block[1][:, column].tolist())
        self._last_read = block, column, found
        return found

    def newest(self, columns: tuple[Column, ...], first: int, stop: int) -> Values | None:
        """Those rows, if they are few, alike and among the last, and samples come singly."""
        count, tail = self.length - first, self._tail
        if not (tail and count <= tail.cells.length):
            if not (self._small_blocks and 0 < count <= min(self._alike_rows, _TAIL_ROWS)):
                return None
            tail = self._tail = Tail(self.blocks[-1].layout)
            for block, rows in self.pieces(slice(first, self.length)):
                tail.extend(all_columns(block)[:, rows])
        return tail.table(columns, -count, stop - self.length)

    def decoded(self, metric: str, rows: slice) -> Values:
        """All of its lanes, of which only those rows may be read."""
        if (array := self._metrics.get(metric)) is None:
            kind = np.float32 if metric in BUILT_IN or metric == STATE else np.float64
            array = self._metrics[metric] = GrowingArray(len(self.lanes[metric]), kind)
            self._undecoded[metric] = []
        if array.length < self.length:
            self._grow(metric, array)
        if undecoded := self._undecoded[metric]:
            start, stop, _ = rows.indices(self.length)
            wanted = slice(
                bisect_right(undecoded, start, key=lambda it: it.stop),
                bisect_left(undecoded, stop, key=lambda it: it.start),
            )
            for run in _runs(undecoded[wanted]):
                self._decode(metric, run, array.filled[:, run[0].start : run[-1].stop])
            del undecoded[wanted]
        return array.filled

    def _grow(self, metric: str, array: GrowingArray) -> None:
        row, tail = array.length, self._tail
        cells = array.extend(count := self.length - row)
        if tail and count <= tail.cells.length and cells.dtype == np.float32:
            cells[:] = tail.table(tuple(zip(self.lanes[metric], repeat(metric))), -count, 0)
            return
        for block, share in self.pieces(slice(row, self.length)):
            own = _Undecoded(row, row := row + share.stop - share.start, block)
            self._undecoded[metric].append(own)

    def _decode(self, metric: str, run: list[_Undecoded], cells: Values) -> None:
        block, *others = (it.block for it in run)
        first, devices = block.layout.places.get(metric, (0, ()))
        if len(set(devices)) < len(cells):
            cells[:] = np.nan
        if devices:
            found = joined_columns(block, others, first, first + len(devices))
            cells[[self.lanes[metric][it] for it in devices]] = found[:, -cells.shape[1] :]

    def _extend_clock(self, block: Block, last_time: float) -> None:
        clock, longest = self._clock.extend(len(block.times)), GAP_INTERVALS * block.interval
        clock[0] = block.times
        gap = block.times[0] - last_time
        clock[1, 0] = block.interval if gap > longest else gap
        if len(block.times) > 1:
            gaps = block.times[1:] - block.times[:-1]
            clock[1, 1:] = np.where(gaps > longest, block.interval, gaps)
        self._read_clock()

    def _read_clock(self) -> None:
        """After each change to it: a frame asks for these hundreds of times."""
        self.times: Times = self._clock.filled[0]
        self.weights: Times = self._clock.filled[1]
        self.length: int = self._clock.length

    def _add_lanes(self, block: Block) -> None:
        for metric, (_, devices) in block.layout.places.items():
            lanes = self.lanes.setdefault(metric, {})
            for device in devices:
                if device not in lanes:
                    lanes[device] = len(lanes)
                    self._metrics.pop(metric, None)

    def _join_small_blocks(self) -> None:
        """Live data arrives a row at a time, which is slow to read back."""
        if (count := self._small_blocks) > 1:
            self.blocks[-count:] = [joined(self.blocks[-count:])]
            del self._first_rows[len(self.blocks) :]
        self._small_blocks = 0


def _runs(pieces: Iterable[_Undecoded]) -> list[list[_Undecoded]]:
    """Neighbours of one layout and size. Only the first may be less than its whole block."""
    runs: list[list[_Undecoded]] = []
    for it in pieces:
        last = runs[-1][-1] if runs and len(runs[-1]) < _DECODED_TOGETHER else None
        if (
            last
            and last.stop == it.start == it.stop - len(it.block.times)
            and last.block.layout is it.block.layout
            and len(last.block.times) == len(it.block.times)
        ):
            runs[-1].append(it)
        else:
            runs.append([it])
    return runs
