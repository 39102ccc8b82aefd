"""What a tracer or another profiler says of the work on a GPU. Plain Python, for the sampler."""

from array import array
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from gputui.errors import GputuiError

FIGURES = {
    "compute_pct": "%",
    "memory_pct": "%",
    "dram_pct": "%",
    "l1_pct": "%",
    "l2_pct": "%",
    "l1_hit_pct": "%",
    "l2_hit_pct": "%",
    "dram_bytes_s": "byte/s",
    "occupancy_pct": "%",
    "theoretical_occupancy_pct": "%",
    "waves": "",
    "sm_count": "",
    "registers": "",
    "shared_bytes": "byte",
    "blocks_by_registers": "",
    "blocks_by_shared_memory": "",
    "blocks_by_warps": "",
    "blocks_by_slots": "",
}
"""The unit of each, by the id that it has in `Counters.values`. docs/json.md explains them."""


MAX_NAME_LENGTH = 16_384
LATEST_NS = 2**62
"""In the year 2116. Sums of two times still fit 64 bits."""
NO_SIZE = -1

Shape = tuple[int, int, int]


class Work(IntEnum):
    """The values are stored in files."""

    KERNEL = 0
    COPY = 1
    """Fills too."""
    BARRIER = 2
    MEMORY = 3
    """An allocation or release: an instant, whose size is all that its process then holds."""

    def __str__(self) -> str:
        return self.name.lower()


class Operation(NamedTuple):
    """All that repeats from one launch to the next."""

    name: str
    gpu: str
    """A GPU's key or, for a device that is not sampled, its name."""
    work: Work = Work.KERNEL
    stream: int | None = None
    pid: int | None = None
    grid: Shape | None = None
    """In blocks."""
    block: Shape | None = None


def _column() -> "array[int]":
    return array("q")


@dataclass(eq=False)
class Launches:
    """Columns with a row for each launch, in any order. Times are nanoseconds."""

    operations: list[Operation] = field(default_factory=list)
    which: "array[int]" = field(default_factory=_column)
    """Indices into `operations`."""
    starts: "array[int]" = field(default_factory=_column)
    ends: "array[int]" = field(default_factory=_column)
    sizes: "array[int]" = field(default_factory=_column)
    """Bytes, or `NO_SIZE`. Empty if no row has any."""
    _places: dict[Operation, int] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.which)

    def add(self, operation: Operation, start: int, end: int, size: int | None = None) -> None:
        if not 0 <= start <= end < LATEST_NS:
            raise GputuiError(f"{operation.name[:40]!r} cannot run from {start} to {end} ns")
        if size is not None and not 0 <= size < LATEST_NS:
            raise GputuiError(f"{operation.name[:40]!r} cannot have {size} bytes")
        if (place := self._places.get(operation)) is None:
            place = self._places[operation] = len(self.operations)
            self.operations.append(operation)
        self.which.append(place)
        self.starts.append(start)
        self.ends.append(end)
        self.sizes.append(NO_SIZE if size is None else size)


class Total(NamedTuple):
    """Launches whose times are not known, as in a summary."""

    operation: Operation
    launches: int
    total_ns: int | None
    min_ns: int | None = None
    max_ns: int | None = None


class Counters(NamedTuple):
    """The hardware counters of one launch. It is counted only where nothing else is known."""

    operation: Operation
    duration_ns: int | None
    values: Mapping[str, float | str]
    units: Mapping[str, str]
    """Of the values that have one."""


class Dropped(NamedTuple):
    """Events that a tracer lost at about that time."""

    time_ns: int
    events: int


KernelNote = Total | Counters | Dropped
