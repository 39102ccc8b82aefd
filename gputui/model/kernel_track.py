"""One kind of work on one GPU, in order of start, with the time that it kept the GPU busy."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gputui.model.kernels import NO_SIZE

Integers = NDArray[np.int64]


class Rows(NamedTuple):
    which: NDArray[np.int32]
    starts: Integers
    ends: Integers
    sizes: Integers | None

    def taken(self, rows: slice | NDArray[np.intp]) -> "Rows":
        sizes = None if self.sizes is None else self.sizes[rows]
        return Rows(self.which[rows], self.starts[rows], self.ends[rows], sizes)

    def without_unknown_sizes(self) -> "Rows":
        known = self.sizes is not None and (self.sizes != NO_SIZE).any()
        return self if known else self._replace(sizes=None)

    def all_sizes(self) -> Integers:
        return np.full(len(self.starts), NO_SIZE, np.int64) if self.sizes is None else self.sizes


NO_ROWS = Rows(np.empty(0, np.int32), np.empty(0, np.int64), np.empty(0, np.int64), None)


@dataclass(frozen=True, eq=False)
class Track:
    rows: Rows

    @classmethod
    def of(cls, parts: list[Rows]) -> "Track":
        """Empties `parts`, so that a large trace is never held twice."""
        has_sizes = any(part.sizes is not None for part in parts)
        sizes = np.concatenate([part.all_sizes() for part in parts]) if has_sizes else None
        all_which, all_starts, all_ends, _ = map(list, zip(*parts, strict=True))
        parts.clear()
        starts = np.concatenate(all_starts)
        all_starts.clear()
        order = starts.argsort(kind="stable") if (starts[1:] < starts[:-1]).any() else slice(None)
        starts = starts[order]
        ends = np.concatenate(all_ends)
        all_ends.clear()
        ends = ends[order]
        which = np.concatenate(all_which)[order]
        return cls(Rows(which, starts, ends, None if sizes is None else sizes[order]))

    def __len__(self) -> int:
        return len(self.rows.starts)

    @cached_property
    def reach(self) -> Integers:
        """The latest end so far. It differs from a row's own end where streams overlap."""
        ends = self.rows.ends
        return np.maximum.accumulate(ends) if (ends[1:] < ends[:-1]).any() else ends

    @cached_property
    def busy(self) -> Integers:
        """Nanoseconds with anything running, up to each row's `reach`."""
        added = self.rows.starts.copy()
        np.maximum(added[1:], self.reach[:-1], out=added[1:])
        np.subtract(self.reach, added, out=added)
        return np.cumsum(added, out=added)

    def busy_until(self, moments: Integers) -> Integers:
        last = self.rows.starts.searchsorted(moments, "right") - 1
        still_to_run = np.maximum(0, self.reach[last] - moments)
        return np.where(last < 0, 0, self.busy[last] - still_to_run)

    def starting(self, start: int, end: int) -> slice:
        """The rows that start from `start` and before `end`."""
        first, stop = self.rows.starts.searchsorted((start, end))
        return slice(int(first), int(stop))

    def running(self, moment: int) -> NDArray[np.intp]:
        """The rows that started before that moment, and end after it."""
        first = int(self.reach.searchsorted(moment, "right"))
        stop = int(self.rows.starts.searchsorted(moment))
        return first + np.flatnonzero(self.rows.ends[first:stop] > moment)
