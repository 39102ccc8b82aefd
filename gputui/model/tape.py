"""An array that grows at one end and is cut at the other."""

from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T", np.float32, np.float64)


class Tape(Generic[T]):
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
