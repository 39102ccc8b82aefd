"""Which GPUs Slurm has given to which job, whether or not the job uses them."""

from bisect import bisect_right, insort
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gputui.model.jobs import Job

MAX_ALLOCATIONS = 1024
REPEAT_EVERY_S = 300.0
"""While there are any, they are recorded this often, so that an old record is known as such."""


class Allocation(NamedTuple):
    job: Job
    """As Slurm describes it. Its id is empty where Slurm does not say whose the GPUs are."""
    gpus: tuple[str, ...]
    ended_as: str | None = None
    """Slurm's word, such as `TIMEOUT`, in the one record that follows its end. It has no GPUs."""


class Allocations(NamedTuple):
    """All of one host's. They hold until the next record, or until they are too old."""

    time: float
    entries: tuple[Allocation, ...]


class AllocationLog:
    def __init__(self, records: Iterable[Allocations] = ()) -> None:
        self.records = list(records)

    def append(self, record: Allocations) -> None:
        insort(self.records, record, key=_time)

    def at(self, moment: float, interval: float = 0.0) -> tuple[Allocation, ...]:
        """`interval` is that of the samples, between which nothing is recorded."""
        if not (count := bisect_right(self.records, moment, key=_time)):
            return ()
        time, entries = self.records[count - 1]
        return entries if moment < time + lifetime(interval) else ()

    def between(self, start: float, end: float, interval: float = 0.0) -> Iterator[Allocations]:
        """Those in force at `start`, dated `start`, and each record up to `end`."""
        if first := self.at(start, interval):
            yield Allocations(start, first)
        after, until = (bisect_right(self.records, it, key=_time) for it in (start, end))
        yield from self.records[after:until]

    def trim(self, before: float) -> None:
        del self.records[: max(0, bisect_right(self.records, before, key=_time) - 1)]

    def copy(self) -> "AllocationLog":
        return AllocationLog(self.records)


def lifetime(interval: float) -> float:
    return 2 * (REPEAT_EVERY_S + interval)


def _time(record: Allocations) -> float:
    return record.time
