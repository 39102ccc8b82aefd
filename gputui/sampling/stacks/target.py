"""One process whose stacks are wanted."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

import psutil

from gputui.model.jobs import Activity
from gputui.model.stacks import (
    MAX_DEPTH,
    MAX_THREADS,
    NOT_PYTHON,
    TORN,
    Inspection,
    StackSample,
    Thread,
)
from gputui.sources.files import UNREADABLE
from gputui.sources.launches import rank_of
from gputui.sources.process_table import ProcessTable, Stat
from gputui.sources.processes import cores_allowed
from gputui.sources.stacks import pyspy
from gputui.sources.stacks.access import may_be_python, problem_of
from gputui.sources.stacks.frames import FrameReader
from gputui.sources.stacks.inspection import resources_of, variables_of
from gputui.text import plain

_MOST_FRAMES = 1024
"""In one sample, so that any sample fits in a frame of the file."""
_LONGEST_NAME = 80
_BUSY_CORES, _BUSY_FOR_S = 0.05, 10.0
_TRIES = 3
"""A look fails now and then, since the process runs on meanwhile, or has only just begun."""
_PATIENCE_S, _PATIENCE_ONCE_READ_S = 0.5, 10.0
_LONGEST_RETRY_S = 30.0


class Target:
    def __init__(self, pid: int, stat: Stat, table: ProcessTable, parent: "Target | None") -> None:
        self.pid, self.stat, self._table = pid, stat, table
        self.started: float | None = None
        with suppress(psutil.Error, *UNREADABLE):
            self.started = psutil.Process(pid).create_time()
        # A fork runs the code that its parent had read.
        self._frames: FrameReader = (
            parent._frames if parent and stat.is_fork else FrameReader(self.started)
        )
        self.since = self._read_at = time.monotonic()
        """When the close look at it began."""
        self.on_gpu = self.is_python = False
        self.activity: Activity | None = None
        self.cores = 0.0
        self.interval = self._retry_s = 1.0
        self._busy_at = self._inspected_at = -math.inf
        self._was_read, self._failures, self._failing_since, self._failure = False, 0, 0.0, ""
        self._seen: dict[int, Thread] = {}
        """In the last sample, by py-spy's ids."""
        self._last: Inspection | None = None

    @property
    def is_idle(self) -> bool:
        """A loader's worker counts even while it only waits for a disk or a network."""
        is_worker = self.activity is not None and bool(self.activity.role)
        return not is_worker and time.monotonic() - self._busy_at > _BUSY_FOR_S

    @property
    def wait_s(self) -> float:
        """The mean time until the next look."""
        if self._has_failed:
            return self._retry_s
        return self.interval if self._was_read else min(self.interval, _PATIENCE_S / 2)

    @property
    def _has_failed(self) -> bool:
        patience = _PATIENCE_ONCE_READ_S if self._was_read else _PATIENCE_S
        return self._failures >= _TRIES and time.monotonic() - self._failing_since > patience

    def update(self, stat: Stat, activity: Activity | None, *, on_gpu: bool) -> None:
        if (elapsed := (now := time.monotonic()) - self._read_at) >= 0.2:
            self.cores = (stat.cpu_s - self.stat.cpu_s) / elapsed
            self.stat, self._read_at = stat, now
        self._busy_at = now if self.cores >= _BUSY_CORES else self._busy_at
        self.since = now if on_gpu and not self.on_gpu else self.since
        self.on_gpu |= on_gpu
        self.activity = activity or self.activity

    def inspection(self, moment: float, every: float, *, is_wrapped: bool) -> Inspection | None:
        """If one is due, or would have news."""
        job, role = (self.activity.job.id, self.activity.role) if self.activity else (None, "")
        last, now, pid = self._last, time.monotonic(), self.pid
        known = last and (last.job, last.role, last.on_gpu, last.problem not in (None, NOT_PYTHON))
        has_news = known != (job, role, self.on_gpu, self._has_failed)
        if not has_news and now - self._inspected_at < every:
            return None
        self._inspected_at, patiently = now, self._table.patiently
        if not self._was_read or self._has_failed:  # It may have become another program.
            self.is_python = patiently(lambda: may_be_python(pid)) is not False
        problem: tuple[str | None, str | None] = None, None
        if not self.is_python:
            problem, self._failures = (NOT_PYTHON, "it is not a Python program"), 0
        elif self._has_failed:
            problem = problem_of(pid, self._failure, is_wrapped=is_wrapped)
        if last is None or has_news:
            rank = patiently(lambda: rank_of(pid)) if self.on_gpu else None
            variables = patiently(lambda: variables_of(pid)) or {}
            number = int(rank) if rank else None
            last = Inspection(
                moment, pid, self.started, None, job, role, number, variables=variables
            )
        self._last = last._replace(
            time=moment,
            parent=self.stat.parent,
            on_gpu=self.on_gpu,
            cores_allowed=_cores_allowed(pid),
            resources=resources_of(pid),
            problem=problem[0],
            explanation=problem[1],
        )
        return self._last

    def look(self, now: Callable[[], float]) -> StackSample | None:
        try:
            found = pyspy.dump(self.pid)
        except pyspy.Unreadable as error:
            if isinstance(error, pyspy.Torn) and (known := self._seen.get(error.thread)):
                torn = Thread(known.id, known.name, (TORN,), known.is_main, True, True)
                return StackSample(now(), self.pid, self.started, (torn,), self.interval)
            self._failing_since = self._failing_since if self._failures else time.monotonic()
            self._failures, self._failure = self._failures + 1, str(error)
            self._retry_s = min(_LONGEST_RETRY_S, 1 + (time.monotonic() - self._failing_since) / 2)
            return None
        moment, stat = now(), self._table.stat(self.pid)
        if not (found and stat and stat.start == self.stat.start):
            return None
        self._was_read, self._failures = True, 0
        self._seen = dict(islice(self._threads(found, stat), MAX_THREADS))
        return StackSample(moment, self.pid, self.started, (*self._seen.values(),), self.interval)

    def _threads(self, found: list[pyspy.RawThread], stat: Stat) -> Iterator[tuple[int, Thread]]:
        """Those at work come first, and so are not the ones that are left out."""
        main, *others = found
        # Before Python 3.11, and from outside a container, py-spy can only guess who is on a core.
        is_known, room = main.system_id == self.pid, _MOST_FRAMES
        for raw in main, *sorted(others, key=lambda it: (not it.has_gil, not it.is_active)):
            places = raw.frames
            if len(places) > MAX_DEPTH:
                places = places[: MAX_DEPTH // 2] + places[-MAX_DEPTH // 2 :]
            if (room := room - len(places)) < 0:
                return
            on_cpu = raw.is_active if is_known else stat.state == "R" if raw is main else None
            thread = Thread(
                raw.system_id or raw.id,
                raw.name and plain(raw.name[:_LONGEST_NAME]),
                tuple(self._frames.frame(self.pid, place) for place in places),
                raw is main,
                on_cpu,
                raw.has_gil,
                (stat.state == "D" and not on_cpu) if raw is main else None,
            )
            yield raw.id, thread


def _cores_allowed(pid: int) -> float | None:
    with suppress(psutil.Error, *UNREADABLE):
        return cores_allowed(psutil.Process(pid))
    return None
