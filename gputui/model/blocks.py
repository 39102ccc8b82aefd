"""Runs of samples with one layout and interval, and the arrays that a timeline joins them in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from gputui.model.samples import Layout

Times = NDArray[np.float64]
Values = NDArray[np.float32]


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


T = TypeVar("T", np.float32, np.float64)


class GrowingArray(Generic[T]):
    """Lanes of equal length, NaN until written. A cell that was handed out never moves."""

    def __init__(self, lanes: int, dtype: type[T]) -> None:
        self._cells: NDArray[T] = np.empty((lanes, 0), dtype)
        self.length = 0
        self.filled: NDArray[T] = self._cells

    def extend(self, count: int) -> NDArray[T]:
        """Add cells, and return them to be written."""
        start, stop = self.length, self.length + count
        if stop > self._cells.shape[1]:
            shape = len(self._cells), stop + start // 4 + 64
            cells = np.full(shape, np.nan, self._cells.dtype)
            cells[:, :start] = self.filled
            self._cells = cells
        self.length, self.filled = stop, self._cells[:, :stop]
        return self._cells[:, start:stop]

    def drop(self, count: int) -> None:
        count = min(count, self.length)
        self._cells = self._cells[:, count:]
        self.length -= count
        self.filled = self._cells[:, : self.length]
