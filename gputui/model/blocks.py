"""Runs of samples with one layout and interval: the pieces that a timeline is made of."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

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
