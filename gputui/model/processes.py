"""Who used which GPU, and when."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

COMPUTE, GRAPHICS, BOTH = USAGE_KINDS = "compute", "graphics", "both"
_SMALL_PAGES_KEPT, _SMALL_PAGE_USAGES = 8, 5000
"""Each job of a GPU asks for the same few, and so does each pass over a short range."""


class Workload(NamedTuple):
    """A Slurm job, a pod or a container."""

    kind: str
    """`slurm`, `pod`, `docker`, `podman`, `lxc`, or `container` for one of another runtime."""
    id: str

    def __str__(self) -> str:
        return " ".join(filter(None, self))


@dataclass(frozen=True)
class Process:
    pid: int
    user: str | None = None
    command: str | None = None
    started: float | None = None
    """Tells this process from a later one with the same PID."""
    group: Workload | None = None
    own: bool = False
    """Part of the command that the recording wraps."""
    warning: str | None = None
    """Why the PID may not mean a live process on this machine."""
    cores_allowed: float | None = None
    """The fewer of what its affinity and its cgroup's quota allow."""
    ram_allowed_mib: int | None = None
    """Its cgroup's limit, where it has one."""
    parent: int | None = None
    """Known of the processes of a job."""

    @property
    def group_name(self) -> str | None:
        return str(self.group) if self.group else None

    @property
    def whole_command(self) -> str | None:
        """To tell jobs apart by, and never to show: on a page, `command` may be only a name."""
        return self.command

    @property
    def description(self) -> str:
        return " ".join(filter(None, (self.warning and f"({self.warning})", self.command)))


def is_same_start(one: float, other: float) -> bool:
    """A process's start is worked out from the time of boot, which moves when the clock is set."""
    return abs(one - other) <= 2.0


class Usage(NamedTuple):
    process: Process
    gpu: str
    mem_used_mib: int | None
    gpu_util_pct: int | None
    kind: str | None = None
    """One of `USAGE_KINDS`."""
    mem_util_pct: int | None = None
    enc_util_pct: int | None = None
    dec_util_pct: int | None = None


class Snapshot(NamedTuple):
    """The whole process list. It holds until the next one."""

    time: float
    usages: tuple[Usage, ...]


class Page(NamedTuple):
    """Consecutive snapshots, decoded only when they are asked for."""

    start: float
    load: Callable[[], Sequence[Snapshot]]
    pick: Callable[[float], Snapshot | None] | None = None
    """Decodes only the one in force at a moment. If it cannot, `load` has the answer."""


Rewrite = Callable[[Process], Process]


class ProcessLog:
    def __init__(self, pages: Sequence[Page] = (), rewrite: Rewrite | None = None) -> None:
        self._pages = list(pages)
        self.rewrite = rewrite
        """Applied to each process as its page is opened."""
        self._open_pages: list[tuple[Page, Rewrite | None, Sequence[Snapshot]]] = []
        """The one that was opened last comes first."""
        self._outlines: dict[tuple[Page, float, Rewrite | None], list[Snapshot]] = {}

    def append(self, page: Page) -> None:
        self._pages.insert(self._pages_until(page.start), page)

    def at(self, moment: float, *, skim: bool = False) -> tuple[Usage, ...] | None:
        """The list as it was at that moment, or None where none was taken.

        `skim` is quicker where few of the lists around it will be asked for.
        """
        if not (pages := self._pages_until(moment)):
            return None
        page = self._pages[pages - 1]
        if skim and page.pick and (found := page.pick(moment)):
            return _rewritten([found], self.rewrite)[0].usages
        snapshots = self._snapshots(page)
        taken = bisect_right(snapshots, moment, key=lambda snapshot: snapshot.time)
        return snapshots[taken - 1].usages if taken else None

    def between(self, start: float, end: float, *, outline: bool = False) -> Iterator[Snapshot]:
        """The list in force at `start`, dated `start`, and each change up to `end`.

        An `outline` may leave out those in which no process comes, goes or first has its peak.
        """
        if (first := self.at(start)) is not None:
            yield Snapshot(start, first)
        pages = self._pages[max(0, self._pages_until(start) - 1) : self._pages_until(end)]
        # Where a host was recorded twice, each page holds only until the next, as in `at`.
        for page, later in zip_longest(pages, pages[1:]):
            if outline and later and page.start > start:
                yield from self._outline(page, later.start)
                continue
            shots = (it for it in self._snapshots(page) if not later or it.time < later.start)
            yield from (shot for shot in shots if start < shot.time <= end)

    def _outline(self, page: Page, until: float) -> list[Snapshot]:
        """It is kept if it is much shorter than the page, since each zoom asks again."""
        if (found := self._outlines.get((page, until, self.rewrite))) is None:
            snapshots = [it for it in self._snapshots(page) if it.time < until]
            turns = {*changes(snapshots), *(time for _, time in peaks(snapshots).values())}
            found = [it for it in snapshots if it.time in turns]
            if 4 * len(found) < len(snapshots):
                self._outlines[page, until, self.rewrite] = found
        return found

    @property
    def pages(self) -> Sequence[Page]:
        return self._pages

    def trim(self, before: float) -> None:
        del self._pages[: max(0, self._pages_until(before) - 1)]

    def copy(self) -> "ProcessLog":
        return ProcessLog(self._pages, self.rewrite)

    def rewritten(self, rewrite: Rewrite) -> "ProcessLog":
        first = self.rewrite or (lambda process: process)
        return ProcessLog(self._pages, lambda process: rewrite(first(process)))

    def _pages_until(self, moment: float) -> int:
        return bisect_right(self._pages, moment, key=lambda page: page.start)

    def _snapshots(self, page: Page) -> Sequence[Snapshot]:
        for opened, rewrite, snapshots in self._open_pages:
            if opened is page and rewrite == self.rewrite:
                return snapshots
        snapshots = _rewritten(page.load(), self.rewrite)
        small = [it for it in self._open_pages if _is_small(it[2])]
        self._open_pages = [(page, self.rewrite, snapshots), *small[:_SMALL_PAGES_KEPT]]
        return snapshots


def _is_small(snapshots: Sequence[Snapshot]) -> bool:
    return len(snapshots) == 1 or sum(len(it.usages) for it in snapshots) <= _SMALL_PAGE_USAGES


def changes(snapshots: Iterable[Snapshot]) -> Iterator[float]:
    """When a process came or went, and the first time."""
    before = None
    for time, usages in snapshots:
        if (listed := [(it.process.pid, it.gpu) for it in usages]) != before:
            before = listed
            yield time


def peaks(snapshots: Iterable[Snapshot]) -> dict[int, tuple[int, float]]:
    """By PID: its most MiB on one GPU, and when it first had them."""
    found: dict[int, tuple[int, float]] = {}
    for time, usages in snapshots:
        for usage in usages:
            if (mib := usage.mem_used_mib or 0) > found.get(usage.process.pid, (0, 0))[0]:
                found[usage.process.pid] = mib, time
    return found


def _rewritten(snapshots: Sequence[Snapshot], rewrite: Rewrite | None) -> Sequence[Snapshot]:
    if rewrite is None:
        return snapshots
    # By identity: a page names a few processes many times, and hashing one is slow.
    old = {id(usage.process): usage.process for shot in snapshots for usage in shot.usages}
    new = {key: rewrite(process) for key, process in old.items()}
    if all(new[key] is old[key] for key in old):
        return snapshots
    return [
        Snapshot(time, tuple(Usage(new[id(it.process)], *it[1:]) for it in usages))
        for time, usages in snapshots
    ]
