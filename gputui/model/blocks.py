"""Runs of samples with one layout and interval, and the arrays that a timeline joins them in."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import singledispatch
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from gputui.model.samples import Layout

HALF_TICK = 0.0005
"""Times are stored to the millisecond, so the ends of a range give or take half of one."""
Times = NDArray[np.float64]
Values = NDArray[np.floating[Any]]
"""32 bits hold every built-in metric exactly. Others get 64."""
Column = tuple[str, str]
"""A device and a metric."""


class Block(Protocol):
    @property
    def layout(self) -> Layout: ...

    @property
    def interval(self) -> float: ...

    @property
    def times(self) -> Times:
        """Seconds since the Unix epoch, rising."""

    def columns(self, first: int, stop: int) -> Values:
        """A row of the result for each column asked for. NaN is missing."""


@dataclass(frozen=True, eq=False)
class DenseBlock:
    layout: Layout
    interval: float
    times: Times
    values: Values

    def columns(self, first: int, stop: int) -> Values:
        return self.values[first:stop]


def all_columns(block: Block) -> Values:
    return block.columns(0, len(block.layout.columns))


@singledispatch
def joined_columns(block: Block, others: Sequence[Block], first: int, stop: int) -> Values:
    """Of a block and those after it, all of one layout. Some kinds are quicker to read together."""
    return np.concatenate([it.columns(first, stop) for it in (block, *others)], axis=1)


def joined(blocks: Sequence[Block]) -> DenseBlock:
    """Blocks of one layout and interval, as one."""
    return DenseBlock(
        blocks[0].layout,
        blocks[0].interval,
        np.concatenate([block.times for block in blocks]),
        np.concatenate([all_columns(block) for block in blocks], axis=1),
    )


def part(block: Block, rows: slice) -> DenseBlock:
    return DenseBlock(block.layout, block.interval, block.times[rows], all_columns(block)[:, rows])


class GrowingArray:
    """Lanes of equal length, whose cells take no memory until written. Those handed out stay."""

    def __init__(self, lanes: int, dtype: type[np.floating[Any]]) -> None:
        self._cells: Values = np.empty((lanes, 0), dtype)
        self.length = 0
        self.filled: Values = self._cells

    def extend(self, count: int) -> Values:
        """Add cells, and return them to be written."""
        start, stop = self.length, self.length + count
        if stop > self._cells.shape[1]:
            shape = len(self._cells), stop + start // 4 + 64
            cells = np.empty(shape, self._cells.dtype)
            cells[:, :start] = self.filled
            self._cells = cells
        self.length, self.filled = stop, self._cells[:, :stop]
        return self._cells[:, start:stop]

    def drop(self, count: int) -> None:
        count = min(count, self.length)
        self._cells = self._cells[:, count:]
        self.length -= count
        self.filled = self._cells[:, : self.length]


class Tail:
    """The newest samples, all of one layout, in one array. A tick adds to every column at once."""

    def __init__(self, layout: Layout) -> None:
        self._places = {column: place for place, column in enumerate(layout.columns)}
        self._lanes: dict[tuple[Column, ...], NDArray[np.intp]] = {}
        self.cells = GrowingArray(len(layout.columns) + 1, np.float32)
        """The last lane is NaN, for the columns that the layout lacks."""

    def extend(self, values: Values) -> None:
        cells = self.cells.extend(values.shape[1])
        cells[:-1], cells[-1] = values, np.nan

    def table(self, columns: tuple[Column, ...], first: int, stop: int) -> Values:
        """The rows count back from the end, so neither is above zero."""
        if (lanes := self._lanes.get(columns)) is None:
            lanes = np.array([self._places.get(column, -1) for column in columns], np.intp)
            self._lanes[columns] = lanes
        length = self.cells.length
        return self.cells.filled[lanes, length + first : length + stop]


def exact_values(block: DenseBlock) -> NDArray[np.float64]:
    """96.3 rather than float32's 96.30000305."""
    if block.values.dtype == np.float64:
        return block.values.astype(np.float64, copy=False)
    scales = np.array(block.layout.scales)[:, None]
    exact: NDArray[np.float64] = np.rint(block.values * scales) / scales
    return exact


class SparseSeries:
    """Values with times of their own, in order of time."""

    is_of_intervals = False
    """Whether a value stands for the time before it, and not for a moment."""

    def __init__(self) -> None:
        self._cells, self._is_sorted = GrowingArray(2, np.float64), True

    @property
    def times(self) -> Times:
        return self._lane(0)

    @property
    def values(self) -> NDArray[np.float64]:
        return self._lane(1)

    def extend(self, times: Sequence[float] | Times, values: Sequence[float] | Times) -> None:
        last = self._cells.filled[0, -1:]
        self._cells.extend(len(times))[:] = times, values
        self._is_sorted &= bool((np.diff(times, prepend=last) > 0).all())

    def at(self, times: Times, intervals: Times | None) -> NDArray[np.float64]:
        """The last value up to each time: of its interval or, without intervals, of any before."""
        places = self.times.searchsorted(times + HALF_TICK) - 1
        is_known = places >= 0
        if intervals is not None:
            is_known &= self.times[places] >= times - intervals + HALF_TICK
        return np.where(is_known, self.values[places], np.nan)

    def trim(self, before: float) -> None:
        """The last earlier value stays, since a counter still has it."""
        stale = max(0, int(self.times.searchsorted(before)) - 1)
        self._cells.drop(stale)

    def copy(self) -> "SparseSeries":
        other = type(self)()
        other.extend(self.times, self.values)
        return other

    def _lane(self, number: int) -> NDArray[np.float64]:
        if not self._is_sorted:
            # Of two values for one moment, as in a file that was read twice, the later counts.
            both = self._cells.filled[:, ::-1]
            kept = both[:, np.unique(both[0], return_index=True)[1]]
            self._cells, self._is_sorted = GrowingArray(2, np.float64), True
            self._cells.extend(kept.shape[1])[:] = kept
        lane: NDArray[np.float64] = self._cells.filled[number]
        return lane
