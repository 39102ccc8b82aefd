"""Every kernel, copy and barrier of one machine, decoded and put in order on first use."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gputui.model.kernels import (
    NO_SIZE,
    Counters,
    Dropped,
    KernelNote,
    Launches,
    Operation,
    Total,
    Work,
)

MAX_LAUNCHES = 20_000_000
"""How many are held decoded. Later ones are reached through `narrowed`."""
Integers = NDArray[np.int64]


class Rows(NamedTuple):
    which: NDArray[np.int32]
    starts: Integers
    ends: Integers
    sizes: Integers | None

    def taken(self, rows: slice | NDArray[np.intp]) -> "Rows":
        sizes = None if self.sizes is None else self.sizes[rows]
        return Rows(self.which[rows], self.starts[rows], self.ends[rows], sizes)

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


class Batch(NamedTuple):
    """Launches that are decoded only when they are asked for."""

    start_ns: int
    end_ns: int
    launches: int
    operations: Sequence[Operation]
    load: Callable[[], Rows]


KernelItem = Launches | Batch | KernelNote
TrackKey = tuple[str, Work]


class KernelLog:
    def __init__(self, items: Iterable[KernelItem] = ()) -> None:
        self.batches: list[Batch] = []
        self.totals: list[Total] = []
        self.counters: list[Counters] = []
        self.dropped: list[Dropped] = []
        self.launches = 0
        """Of those with times."""
        self.extent: tuple[int, int] | None = None
        """From the first start to the last end."""
        self.operations: list[Operation] = []
        """What the rows of `tracks` refer to."""
        self.names: list[str] = []
        self.name_of: Integers = np.empty(0, np.int64)
        """For each operation, an index into `names`."""
        self._places: dict[Operation, int] = {}
        self._tracks: dict[TrackKey, Track] = {}
        self._decoded_batches = self._decoded_launches = 0
        for item in items:
            self.add(item)

    def __bool__(self) -> bool:
        return bool(self.batches or self.totals or self.counters or self.dropped)

    def add(self, item: KernelItem) -> None:
        if isinstance(item, Total):
            self.totals.append(item)
        elif isinstance(item, Counters):
            self.counters.append(item)
        elif isinstance(item, Dropped):
            self.dropped.append(item)
        elif isinstance(item, Batch):
            start, end = self.extent or (item.start_ns, item.end_ns)
            self.extent = min(start, item.start_ns), max(end, item.end_ns)
            self.batches.append(item)
            self.launches += item.launches
        elif len(item):
            self.add(_as_batch(item))

    @property
    def items(self) -> list[KernelItem]:
        return [*self.batches, *self.totals, *self.counters, *self.dropped]

    @property
    def untimed(self) -> list[Total]:
        """The launches that have no place in time."""
        if self.batches or self.totals:
            return self.totals
        return [Total(it.operation, 1, *[it.duration_ns] * 3) for it in self.counters]

    @property
    def tracks(self) -> dict[TrackKey, Track]:
        """By GPU key and kind of work."""
        if self._decoded_batches < len(self.batches):
            self._decode()
        return self._tracks

    @property
    def left_out(self) -> int:
        """Launches past the limit, which `tracks` lacks."""
        if self.launches <= MAX_LAUNCHES:
            return 0
        held = np.cumsum([0, *(batch.launches for batch in self.batches)])
        return self.launches - int(held[held <= MAX_LAUNCHES][-1])

    def copy(self) -> "KernelLog":
        """It shares what is decoded."""
        other = KernelLog()
        vars(other).update({name: copy(value) for name, value in vars(self).items()})
        return other

    def narrowed(self, start_ns: int, end_ns: int) -> "KernelLog":
        """Without the batches that lie outside that time, so that they are never decoded."""
        return KernelLog(
            item
            for item in self.items
            if not isinstance(item, Batch) or (item.start_ns <= end_ns and item.end_ns >= start_ns)
        )

    def _decode(self) -> None:
        parts: dict[TrackKey, list[Rows]] = {}
        for batch in self.batches[self._decoded_batches :]:
            self._decoded_launches += batch.launches
            if self._decoded_launches <= MAX_LAUNCHES:
                self._split(batch, parts)
        self._decoded_batches = len(self.batches)
        places = {name: place for place, name in enumerate(self.names)}
        names = [places.setdefault(it.name, len(places)) for it in self.operations]
        self.names, self.name_of = list(places), np.array(names, np.int64)
        for key, added in parts.items():
            if key in self._tracks:
                added.insert(0, self._tracks.pop(key).rows)
            self._tracks[key] = Track.of(added)

    def _split(self, batch: Batch, parts: dict[TrackKey, list[Rows]]) -> None:
        rows = batch.load()
        places = np.array([self._place(operation) for operation in batch.operations], np.int32)
        keys: dict[TrackKey, int] = {}
        homes = np.array(
            [keys.setdefault((it.gpu, it.work), len(keys)) for it in batch.operations], np.int32
        )
        home_of_row = homes[rows.which]
        rows = rows._replace(which=places[rows.which])
        for key, home in keys.items():
            own = rows if len(keys) == 1 else rows.taken(np.flatnonzero(home_of_row == home))
            if len(own.starts):
                is_sized = own.sizes is not None and (own.sizes != NO_SIZE).any()
                parts.setdefault(key, []).append(own if is_sized else own._replace(sizes=None))

    def _place(self, operation: Operation) -> int:
        if (place := self._places.get(operation)) is None:
            place = self._places[operation] = len(self.operations)
            self.operations.append(operation)
        return place


def _as_batch(launches: Launches) -> Batch:
    sizes = np.array(launches.sizes, np.int64) if launches.sizes else None
    starts, ends = np.array(launches.starts, np.int64), np.array(launches.ends, np.int64)
    rows = Rows(np.array(launches.which, np.int32), starts, ends, sizes)
    start, end = int(rows.starts.min()), int(rows.ends.max())
    return Batch(start, end, len(launches), list(launches.operations), lambda: rows)
