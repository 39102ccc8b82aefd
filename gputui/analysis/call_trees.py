"""A job's sampled stacks, merged into one tree of calls for each sort of thread."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import PureWindowsPath
from typing import NamedTuple

from gputui.analysis.causes.frameworks import name_of
from gputui.analysis.jobs import JobState
from gputui.model.jobs import RANK, is_rank
from gputui.model.stacks import NOT_PYTHON, Frame, Inspection, Thread
from gputui.model.timeline import Span, Timeline
from gputui.text import count

_MOST_PAGES = 120
_INSPECTED_EVERY_S = 5.0
_BUSY_FROM = 0.05
"""A helper thread that runs for less of its time is idle."""
_STARTS = re.compile(r"(multiprocessing/process|threading)\.py:(\w+\.)?(_bootstrap\w*|run)")
_NUMBERED = re.compile(r"(?<=[-_ ])\d+")


@dataclass
class Call:
    """A line of the user's, a library's function, or at the root, a sort of thread."""

    name: str
    frame: Frame | None = None
    seconds: float = 0.0
    running: float = 0.0
    """Of those, on a CPU."""
    callees: dict[object, "Call"] = field(default_factory=dict)

    @property
    def is_own(self) -> bool:
        return self.frame is not None and self.frame.own


class CallTrees(NamedTuple):
    roots: Sequence[Call] = ()
    """Processes on a GPU first, then workers, then helper threads."""
    samples: int = 0
    idle_threads: int = 0
    """Left out."""
    problems: Sequence[str] = ()
    """Why a process on a GPU has no stacks."""


class _Sort(NamedTuple):
    """Threads that share a tree. Ranks are apart, so that one that differs shows."""

    order: int
    rank: int
    role: str
    thread: str | None


def call_trees(timeline: Timeline, span: Span, job: JobState, *, whole: bool = False) -> CallTrees:
    """Unless `whole`, libraries' inner frames are folded, and idle threads left out."""
    processes = _processes(timeline, span, job)
    stacks: dict[_Sort, dict[tuple[tuple[Frame, ...], bool], float]] = {}
    threads: dict[_Sort, set[tuple[int, int]]] = defaultdict(set)
    samples = 0
    for sample in timeline.stacks.samples(*span, _MOST_PAGES):
        if process := processes.get(sample.pid):
            samples += 1
            for thread in sample.threads:
                sort = _sort_of(process, thread)
                threads[sort].add((sample.pid, thread.id))
                seen = stacks.setdefault(sort, defaultdict(float))
                seen[thread.frames, bool(thread.on_cpu or thread.has_gil)] += sample.interval
    roots, idle = [], 0
    for sort in sorted(stacks, key=lambda it: (*it[:3], it.thread or "")):
        root = Call(_title(sort, len(threads[sort])))
        for (frames, is_running), seconds in stacks[sort].items():
            _add(root, list(_calls(frames, whole=whole)), seconds, is_running=is_running)
        is_busy = root.callees and root.running >= _BUSY_FROM * root.seconds
        if whole or sort.order < 2 or is_busy:
            roots.append(root)
        else:
            idle += len(threads[sort])
    sampled = {pid for group in threads.values() for pid, _ in group}
    blind = (it for it in processes.values() if it.on_gpu and it.pid not in sampled)
    # A Python job also runs other programs, and a worker is none until it has started.
    refused = (it for it in blind if not (samples and it.problem == NOT_PYTHON))
    problems = dict.fromkeys(it.explanation for it in refused if it.explanation)
    return CallTrees(roots, samples, idle, list(problems))


def _processes(timeline: Timeline, span: Span, job: JobState) -> dict[int, Inspection]:
    """Workers come and go, so a job's members at one moment are not all of them."""
    known = {
        it.process.pid: Inspection(0, it.process.pid, None, role=it.role, on_gpu=bool(it.usages))
        for it in job.members
    }
    around = span.start - _INSPECTED_EVERY_S, span.end + _INSPECTED_EVERY_S
    for it in timeline.stacks.inspections(*around, _MOST_PAGES):
        if it.job in (job.job.id, None):
            was_on_gpu = it.pid in known and known[it.pid].on_gpu
            known[it.pid] = it._replace(on_gpu=it.on_gpu or was_on_gpu)
    return known


def _sort_of(process: Inspection, thread: Thread) -> _Sort:
    role = process.role
    if not thread.is_main:
        name = _NUMBERED.sub("N", thread.name or "unnamed")
        return _Sort(3, 0, "" if is_rank(role) else role, name)
    if is_rank(role) or process.on_gpu:
        number = role.removeprefix(RANK)
        return _Sort(0, int(number) if number.isdecimal() else 0, role or "main thread", None)
    return _Sort(1 if role else 2, 0, role or "other process", None)


def _title(sort: _Sort, number: int) -> str:
    if sort.thread is None:
        return sort.role if number == 1 else count(number, sort.role)
    name = f"{'thread' if number == 1 else count(number, 'thread')} {sort.thread}"
    return name + f", in {sort.role}s" * bool(sort.role)


def _calls(frames: Sequence[Frame], *, whole: bool) -> Iterator[tuple[object, str, Frame]]:
    """Folded, a library is the function that was called and, at the end, the one that runs."""
    if not whole:  # A forked worker's stack begins with its parent's.
        starts = [n + 1 for n, it in enumerate(frames[:-1]) if _STARTS.fullmatch(name_of(it))]
        frames = frames[max(starts, default=0) :]
    runs = [(own, list(run)) for own, run in groupby(frames, lambda frame: frame.own)]
    for place, (own, run) in enumerate(runs, 1):
        if own:
            yield from ((it[:3], f"{short_name(it)}:{it.line}", it) for it in run)
            continue
        ends = run[:1] + run[1:][-1:] * (place == len(runs))
        for it in run if whole else ends:
            package = PureWindowsPath(name_of(it).rpartition(":")[0] or "?").parts[0]
            package = package.removesuffix(".py") if package[0] != "<" else package.strip("<>")
            yield (it.file, it.function), f"{package.removeprefix('frozen ')} {short_name(it)}", it


def short_name(frame: Frame) -> str:
    return frame.function.rpartition("<locals>.")[2]


def _add(
    call: Call, below: Sequence[tuple[object, str, Frame]], seconds: float, *, is_running: bool
) -> None:
    calls = [call]
    for key, name, frame in below:
        calls.append(calls[-1].callees.setdefault(key, Call(name, frame)))
    for it in calls:
        it.seconds += seconds
        it.running += seconds * is_running
