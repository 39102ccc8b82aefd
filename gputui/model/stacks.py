"""Where the Python threads of a job stood, and what else was seen of its processes meanwhile."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

MAX_DEPTH = 256
"""A deeper stack loses its middle."""
MAX_THREADS = 64
"""In one sample."""
MAX_PAGE_S = 600.0
NOT_PYTHON, REFUSED, FAILED = "not-python", "refused", "failed"
_INSTALLED = re.compile(
    r"(?:.*/)?((?:site|dist)-packages/.*)"
    r"|(?:.*/)?((?:lib(?:64)?/python\d[\w.]*|Lib)/.*)|(<frozen .*|<torn>)"
)


def installed_path(file: str) -> str | None:
    """Of a file of Python's or of an installed package: the part that is alike on any machine."""
    found = _INSTALLED.fullmatch(file.replace("\\", "/"))
    return found[found.lastindex or 0] if found else None


class Frame(NamedTuple):
    file: str
    line: int
    function: str
    own: bool = False
    """The user's code, and not Python's or an installed package's."""
    source: str | None = None
    """That line, stripped and masked. None if the file has changed since the job began."""


TORN = Frame("<torn>", 0, "(calls too quick to read)")
"""The whole stack of a thread that called and returned while it was read. Leaving such samples
out would inflate every line that stays put. The sample has no other thread."""


class Thread(NamedTuple):
    id: int
    """Unique within its process."""
    name: str | None
    frames: tuple[Frame, ...]
    """The outermost first. Empty while it runs no Python code."""
    is_main: bool = False
    on_cpu: bool | None = None
    """Running, or ready to run. A thread that spins while it waits for the GPU is on the CPU."""
    has_gil: bool | None = None
    in_disk_wait: bool | None = None
    """In the sleep that `ps` shows as `D`: on a disk, a network file system or a page fault."""


class StackSample(NamedTuple):
    """One process at one moment.

    The moments are random, and the rate differs between processes and falls as a job ages. So
    weigh a sample by its `interval`.
    """

    time: float
    pid: int
    started: float | None
    threads: tuple[Thread, ...]
    interval: float = 0.05
    """The mean time between samples of this process that was aimed at then."""

    @property
    def main(self) -> Thread | None:
        return next((thread for thread in self.threads if thread.is_main), None)


class Resources(NamedTuple):
    """Totals since the process began, unless noted. Subtract two to get a rate."""

    user_s: float | None = None
    system_s: float | None = None
    main_cpu_s: float | None = None
    """The main thread's time on a core."""
    main_queued_s: float | None = None
    """Its time ready to run, but without a core."""
    io_wait_s: float | None = None
    major_faults: float | None = None
    read_mib: float | None = None
    """From block devices."""
    written_mib: float | None = None
    swap_mib: float | None = None
    """How much of it is swapped out now."""
    throttled_s: float | None = None
    """Of its cgroup, by a CPU quota."""
    threads: float | None = None
    """How many it has now, native ones included."""


class Inspection(NamedTuple):
    """A process whose stacks are wanted. It is repeated every few seconds while they are."""

    time: float
    pid: int
    started: float | None
    parent: int | None = None
    job: str | None = None
    """A `Job.id`."""
    role: str = ""
    """As in `Activity`."""
    rank: int | None = None
    on_gpu: bool = False
    cores_allowed: float | None = None
    """The fewer of what its affinity and its cgroup's quota allow."""
    variables: Mapping[str, str] = MappingProxyType({})
    """The few of those it was started with that are known to change a job's speed."""
    resources: Resources = Resources()
    problem: str | None = None
    """Why its stacks cannot be read: `NOT_PYTHON`, `REFUSED` or `FAILED`."""
    explanation: str | None = None
    """Of the problem, in a sentence or two, with the remedy if there is one."""


StackRecord = StackSample | Inspection


class StackPage(NamedTuple):
    """Records of at most `MAX_PAGE_S`, decoded only when they are asked for."""

    start: float
    end: float
    load: Callable[[], Sequence[StackRecord]]


Rewrite = Callable[[StackRecord], StackRecord]


class StackLog:
    """Queries include both ends, and yield in order of time within each process."""

    def __init__(self, pages: Sequence[StackPage] = (), rewrite: Rewrite | None = None) -> None:
        self.pages, self.rewrite = list(pages), rewrite

    def __bool__(self) -> bool:
        return bool(self.pages)

    @property
    def extent(self) -> tuple[float, float] | None:
        if not self.pages:
            return None
        recent = self.pages_within(self.pages[-1].start, float("inf"))
        return self.pages[0].start, max(page.end for page in recent)

    def append(self, page: StackPage) -> None:
        self.pages.insert(bisect_right(self.pages, page.start, key=_start), page)

    def extend(self, records: Iterable[StackRecord]) -> None:
        """For records that are in memory already."""
        pages: dict[float, list[StackRecord]] = {}
        for record in sorted(records, key=lambda record: record.time):
            pages.setdefault(record.time // MAX_PAGE_S, []).append(record)
        for held in pages.values():
            self.append(StackPage(held[0].time, held[-1].time, held.copy))

    def samples(self, start: float, end: float, most: int | None = None) -> Iterator[StackSample]:
        return (it for it in self.between(start, end, most) if isinstance(it, StackSample))

    def inspections(
        self, start: float, end: float, most: int | None = None
    ) -> Iterator[Inspection]:
        return (it for it in self.between(start, end, most) if isinstance(it, Inspection))

    def between(self, start: float, end: float, most: int | None = None) -> Iterator[StackRecord]:
        """With `most`, from evenly spread pages that amount to so many full ones, for speed."""
        pages = self.pages_within(start, end)
        if most is not None and (amount := sum(map(_fullness, pages))) > most:
            taken = max(1, round(len(pages) * most / amount))
            pages = [pages[(2 * n + 1) * len(pages) // (2 * taken)] for n in range(taken)]
        for page in pages:
            found = (it for it in page.load() if start <= it.time <= end)
            yield from map(self.rewrite, found) if self.rewrite else found

    def pages_within(self, start: float, end: float) -> Sequence[StackPage]:
        first = bisect_left(self.pages, start - MAX_PAGE_S, key=_start)
        stop = bisect_right(self.pages, end, key=_start)
        return [page for page in self.pages[first:stop] if page.end >= start]

    def trim(self, before: float) -> None:
        stop = bisect_left(self.pages, before, key=_start)
        self.pages[:stop] = [page for page in self.pages[:stop] if page.end >= before]

    def copy(self) -> "StackLog":
        return StackLog(self.pages, self.rewrite)

    def rewritten(self, rewrite: Rewrite) -> "StackLog":
        first = self.rewrite or (lambda record: record)
        return StackLog(self.pages, lambda record: rewrite(first(record)))


def _fullness(page: StackPage) -> float:
    """A live stream has several short pages a second."""
    return min(1.0, max(0.05, (page.end - page.start) / 120))


def _start(page: StackPage) -> float:
    return page.start
