"""Jobs, and what each of their processes did over time."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import NamedTuple

from gputui.model.processes import Process, Workload

MAX_JOB_PROCESSES = 1024
"""In one snapshot."""
MAX_CHAINED_PAGES = 64
"""How many pages may follow one that stands alone."""
REPEAT_EVERY_S = 60.0
"""A snapshot is taken this often even if nothing changes, so that an old one is known as such."""
_TICK_S = 0.001
LOADER_WORKER, RANK = "loader worker", "rank "
"""Roles, as files have them. The second is followed by the number."""


def is_rank(role: str) -> bool:
    return role.startswith(RANK)


@dataclass(frozen=True)
class Job:
    """A Slurm job, else a pod or container, else the process tree of one launch."""

    id: str
    """Slurm's number, the container's id or the root's PID. All else may change while it runs."""
    user: str | None = None
    name: str | None = None
    """The program that uses the GPU, such as `train.py`."""
    command: str | None = None
    """That program's."""
    workload: Workload | None = None
    pid: int | None = None
    """Of its root, which may have ended since."""
    started: float | None = None
    folder: str | None = None
    cores_allowed: float | None = None
    ram_allowed_mib: int | None = None
    own: bool = False
    """Part of the command that the recording wraps."""

    @property
    def title(self) -> str:
        """Such as `user1 train.py (job 7)`."""
        return " ".join(filter(None, (self.user, self.name, f"(job {self.id})")))

    @property
    def is_slurms(self) -> bool:
        return self.workload is not None and self.workload.kind == "slurm"


class Activity(NamedTuple):
    """One process of a job, as last read."""

    process: Process
    job: Job
    role: str = ""
    """Such as `rank 3` or `loader worker`."""
    state: str | None = None
    """The letter that `ps` shows."""
    threads: int | None = None
    cpu_pct: int | None = None
    """The mean since the reading before. 100 is one core."""
    ram_mib: int | None = None
    """Resident."""
    inherited_mib: int | None = None
    """Of a forked worker: the part of that which it shares with its parent."""


class JobSnapshot(NamedTuple):
    """Every process of every job. It holds until the next one."""

    time: float
    activities: tuple[Activity, ...]

    def rewritten(
        self, process: Callable[[Process], Process], job: Callable[[Job], Job]
    ) -> "JobSnapshot":
        job = cache(job)
        changed = (Activity(process(it.process), job(it.job), *it[2:]) for it in self.activities)
        return JobSnapshot(self.time, tuple(changed))


class JobPage(NamedTuple):
    """Consecutive snapshots, stored as changes and decoded only when they are asked for."""

    start: float
    load: Callable[[tuple[Activity, ...]], Sequence[JobSnapshot]]
    """Takes the snapshot that it follows."""
    follows: float | None = None
    """That snapshot's time. None if this one stands alone."""
    has_turnover: bool = True
    """Whether a job may begin or end in it."""
    opening: Callable[[], Sequence[JobSnapshot]] | None = None
    """Decodes only the first two. If it cannot, `load` has the answer."""


Rewrite = Callable[[JobSnapshot], JobSnapshot]


class JobLog:
    def __init__(self, pages: Sequence[JobPage] = (), rewrite: Rewrite | None = None) -> None:
        self.pages, self.rewrite = list(pages), rewrite
        self._open: dict[float, Sequence[JobSnapshot]] = {}
        """By start, the pages of one chain."""
        self._latest: tuple[JobSnapshot, JobSnapshot] | None = None
        """As it is stored, and rewritten."""
        self._turnovers: dict[JobPage, list[float]] = {}

    def append(self, page: JobPage) -> None:
        self.pages.insert(self._pages_until(page.start), page)

    def at(self, moment: float) -> JobSnapshot | None:
        """The last that was taken by then, however long ago. None too where it is damaged."""
        if not (pages := self._pages_until(moment)):
            return None
        page = self.pages[pages - 1]
        # A long range is read at the starts of its pages, and at no other moment of them.
        is_at_start = moment - page.start < _TICK_S and page.start not in self._open
        snapshots = page.opening() if is_at_start and page.opening else ()
        if not snapshots or snapshots[-1].time <= moment:
            snapshots = self._snapshots(page)
        taken = bisect_right(snapshots, moment, key=lambda snapshot: snapshot.time)
        return self._shown(snapshots[taken - 1]) if taken else None

    def between(self, start: float, end: float) -> Iterator[JobSnapshot]:
        """Those taken after `start`, up to `end`."""
        for page in self.pages_within(start, end):
            yield from (self._shown(it) for it in self._snapshots(page) if start < it.time <= end)

    def turnovers(self, start: float, end: float) -> Iterator[float]:
        """Moments, among which are all at which a job began or ended."""
        for page in self.pages_within(start, end):
            if page.has_turnover:
                if not self._turnovers.get(page):
                    runs = groupby(self._snapshots(page), _running)
                    self._turnovers[page] = [next(run).time for _, run in runs]
                yield from (time for time in self._turnovers[page] if start < time <= end)

    def pages_within(self, start: float, end: float) -> Sequence[JobPage]:
        return self.pages[max(0, self._pages_until(start) - 1) : self._pages_until(end)]

    def chain_start(self, moment: float) -> float:
        """The latest moment up to that one which can be read without reading earlier pages."""
        stop = self._pages_until(moment)
        recent = reversed(self.pages[max(0, stop - MAX_CHAINED_PAGES - 1) : stop])
        return next((page.start for page in recent if page.follows is None), moment)

    def trim(self, before: float) -> None:
        del self.pages[: max(0, self._pages_until(self.chain_start(before)) - 1)]
        self._turnovers.clear()

    def copy(self) -> "JobLog":
        return JobLog(self.pages, self.rewrite)

    def rewritten(self, rewrite: Rewrite) -> "JobLog":
        first = self.rewrite or (lambda snapshot: snapshot)
        return JobLog(self.pages, lambda snapshot: rewrite(first(snapshot)))

    def _pages_until(self, moment: float) -> int:
        return bisect_right(self.pages, moment, key=lambda page: page.start)

    def _shown(self, snapshot: JobSnapshot) -> JobSnapshot:
        if self._latest is None or self._latest[0] is not snapshot:
            self._latest = snapshot, self.rewrite(snapshot) if self.rewrite else snapshot
        return self._latest[1]

    def _snapshots(self, page: JobPage, depth: int = 0) -> Sequence[JobSnapshot]:
        """None of a page whose chain is broken."""
        if page.start in self._open:
            return self._open[page.start]
        before: tuple[Activity, ...] = ()
        if page.follows is None:
            self._open = {}
        else:
            place = self._pages_until(page.follows) - 1
            if place < 0 or page.follows >= page.start or depth == MAX_CHAINED_PAGES:
                return ()
            snapshots = self._snapshots(self.pages[place], depth + 1)
            followed = next((it for it in reversed(snapshots) if it.time == page.follows), None)
            if followed is None or len(self._open) > MAX_CHAINED_PAGES:
                return ()
            before = followed.activities
        loaded = self._open[page.start] = page.load(before)
        return loaded


def _running(snapshot: JobSnapshot) -> set[str]:
    return {it.job.id for it in snapshot.activities}
