"""Notices when each job ends, and how."""

import asyncio
import math
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import dropwhile, filterfalse

from gputui.model.annotations import Event
from gputui.model.exits import Exit
from gputui.model.jobs import Activity, Job
from gputui.model.processes import Process
from gputui.native.exits import exit_code, open_pidfd
from gputui.sources.files import procfs
from gputui.sources.launches import is_shell
from gputui.sources.oom import POLL_EVERY_S, OomWatch, oom_kills
from gputui.sources.process_table import ProcessTable

_MOST_WATCHED = 256
"""Each takes a file descriptor. Of further jobs, only the lists tell when they ended."""
_WAIT_FOR_WRAPPER_S = 0.5
_ONE_END_S = 30.0
"""Processes of a job that end this close together have ended for one reason."""


@dataclass(eq=False)
class _Watched:
    process: Process
    start: float
    """As `Stat` has it."""
    pidfd: int | None
    oom: OomWatch
    since: float
    is_step: bool
    """A shell script runs it, and may go on whatever becomes of it."""
    end: tuple[float, Exit] | None = None


@dataclass(eq=False)
class _Followed:
    job: Job
    watched: dict[int, _Watched] = field(default_factory=dict)
    members: set[int] = field(default_factory=set)
    told: bool = False
    """A wrapper, or the crash of its last step, has said how it ended, and says more."""
    crashed_at: float = -math.inf
    """When the last crash was that has been told."""


class ExitWatcher:
    """Watches the topmost living process above each one on a GPU. The last of them ends the job.

    Where that is a shell script, the steps that it runs are watched too.
    """

    def __init__(self, now: Callable[[], float]) -> None:
        self._now, self._table = now, ProcessTable()
        self._jobs: dict[str, _Followed] = {}
        self._over: deque[_Followed] = deque(maxlen=16)
        self._activities: Sequence[Activity] = ()
        self._alive: dict[int, Activity] = {}
        self._taken: set[int] = set()
        """The PIDs on a GPU that have been seen to."""
        self._polled_at = 0.0

    def follow(self, activities: Sequence[Activity], on_gpu: set[int]) -> Iterator[Event]:
        """At each tick. An event is dated with the end, which is a little earlier."""
        if self._jobs and time.monotonic() - self._polled_at >= POLL_EVERY_S:
            self._polled_at, kills = time.monotonic(), oom_kills()
            for watched in self._living():
                watched.oom.note(kills)
        if activities is not self._activities:
            self._activities = activities
            self._alive = {it.process.pid: it for it in activities if it.state not in (None, "Z")}
        for watched in (it for job in self._jobs.values() for it in job.watched.values()):
            self._check(watched)
        for followed in self._jobs.values():
            yield from self._crashed_steps(followed)
        over = [it for it in self._jobs.values() if self._is_over(it)]
        working = on_gpu & self._alive.keys()
        # What a launcher has left running is watched in its place.
        self._take_in(working if over else working - self._taken)
        self._taken = working
        for followed in filter(self._is_over, over):
            self._over.append(self._jobs.pop(followed.job.id))
            if not followed.told:
                yield _event_of(followed)

    def told(self, exit_: Exit) -> Exit | None:
        """A wrapper's word, with the job that it is about. None if it is of no job seen here."""
        jobs = self._jobs.values()
        found = [it for it in jobs if exit_.pid in it.members]
        found = found or [it for it in self._over if exit_.pid in it.members][-1:]
        found = found or [it for it in jobs if exit_.own and it.job.own]
        if len(found) != 1:
            return exit_ if exit_.own else None
        (followed,) = found
        steps = (it.end[1] for it in followed.watched.values() if it.is_step and it.end)
        if exit_.status == 0 and (followed.told or any(it.has_crashed for it in steps)):
            # It is a script that has outlived a crash, and must not pass for the program.
            return replace(exit_, job=followed.job.id) if exit_.own else None
        # In a batch script, the wrapped command is only a step of the job.
        followed.told = all(it.end or pid == exit_.pid for pid, it in followed.watched.items())
        followed.crashed_at = self._now() if exit_.has_crashed else followed.crashed_at
        return replace(exit_, job=followed.job.id, name=followed.job.name or exit_.name)

    def _crashed_steps(self, followed: _Followed) -> Iterator[Event]:
        """Those that have ended are forgotten. Of steps that ran together, the first is told."""
        watched, job = followed.watched, followed.job
        steps = [it for it in watched.values() if it.is_step]
        ends = [(*it.end, it.since) for it in steps if it.end and self._is_settled(it)]
        for at, exit_, since in sorted(ends, key=lambda it: it[0]):
            del watched[exit_.pid]
            if exit_.has_crashed:
                followed.told |= all(it.end for it in steps)
                if since > followed.crashed_at or at - followed.crashed_at > _ONE_END_S:
                    followed.crashed_at = at
                    yield Event.of_exit(at, replace(exit_, job=job.id, name=job.name))

    def _living(self) -> list[_Watched]:
        return [it for job in self._jobs.values() for it in job.watched.values() if not it.end]

    def _is_over(self, followed: _Followed) -> bool:
        return all(map(self._is_settled, followed.watched.values()))

    def _is_settled(self, watched: _Watched) -> bool:
        return self._has_waited(watched) and watched.pidfd is None

    def _has_waited(self, watched: _Watched) -> bool:
        return watched.end is not None and self._now() - watched.end[0] >= _WAIT_FOR_WRAPPER_S

    def _take_in(self, pids: Iterable[int]) -> None:
        living = self._alive
        for pid in pids:
            job, line = living[pid].job, [living[pid].process]
            while (above := living.get(line[-1].parent or 0)) and above.job.id == job.id:
                if above.process in line:
                    break
                line.append(above.process)
            followed = self._jobs.get(job.id) or _Followed(job)
            followed.job = job
            followed.members.update(it.pid for it in line)
            if any(self._watch(followed, it) for it in reversed(line)):
                self._jobs[job.id] = followed
                below_shell = dropwhile(lambda it: not is_shell(it), reversed(line))
                if step := next(filterfalse(is_shell, below_shell), None):
                    self._watch(followed, step, is_step=True)

    def _watch(self, followed: _Followed, process: Process, *, is_step: bool = False) -> bool:
        """False if it has ended."""
        if known := followed.watched.get(process.pid):
            known.is_step &= is_step or known.end is not None  # Its script may have left it.
            return not known.end
        if len(self._living()) >= _MOST_WATCHED or (start := self._start_of(process.pid)) is None:
            return False
        pidfd = open_pidfd(process.pid, procfs())
        watched = _Watched(process, start, pidfd, OomWatch(process.pid), self._now(), is_step)
        recent = self._now() - _ONE_END_S
        kept = {
            pid: it
            for pid, it in followed.watched.items()
            if not it.end or it.end[0] > recent or it.pidfd is not None
        }
        followed.watched, followed.told = kept | {process.pid: watched}, False
        if pidfd is not None:
            asyncio.get_running_loop().add_reader(pidfd, self._has_ended, watched)
        return True

    def _start_of(self, pid: int) -> float | None:
        stat = self._table.stat(pid)
        return stat.start if stat and stat.state != "Z" else None

    def _check(self, watched: _Watched) -> None:
        if watched.pidfd is None:
            pid = watched.process.pid
            if not (watched.end or pid in self._alive or self._start_of(pid) == watched.start):
                self._has_ended(watched)
        elif watched.end and self._has_waited(watched):
            if not watched.end[1].is_known:  # Another user's is told only once it is reaped.
                self._has_ended(watched)
            os.close(watched.pidfd)
            watched.pidfd = None

    def _has_ended(self, watched: _Watched) -> None:
        process, code = watched.process, None
        if watched.pidfd is not None:
            asyncio.get_running_loop().remove_reader(watched.pidfd)
            code = exit_code(watched.pidfd, process.pid, procfs())
        exit_ = Exit(process.pid, process.started, user=process.user)
        exit_ = replace(exit_, oom_killer=watched.oom.killer(code))
        watched.end = watched.end[0] if watched.end else self._now(), exit_.with_code(code)


def _event_of(followed: _Followed) -> Event:
    """The first failure, since a launcher then ends the other ranks."""
    ends = sorted((it.end for it in followed.watched.values() if it.end), key=lambda end: end[0])
    moment, last = ends[-1]
    failures = (it for at, it in ends if moment - at <= _ONE_END_S and (it.status or it.signal))
    job = followed.job
    return Event.of_exit(moment, replace(next(failures, last), job=job.id, name=job.name))
