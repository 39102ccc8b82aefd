"""Samples the stacks of the jobs that it is asked to, beside the ticks and never in their way."""

import asyncio
import math
import os
import random
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from gputui import debug
from gputui.control.protocol import Options
from gputui.model.jobs import Activity
from gputui.model.processes import Process
from gputui.model.stacks import Inspection, StackRecord
from gputui.sampling.stacks.rates import Costs, Demand, intervals, pace_at
from gputui.sampling.stacks.target import Target
from gputui.sources.process_table import ProcessTable
from gputui.sources.processes import holds_gpu
from gputui.sources.stacks.access import is_ours

MAX_TARGETS = 256
_PLAN_EVERY_S = 0.5
_INSPECT_EVERY_S = 0.9
_LOOKS_AT_ONCE = 4

Known = Callable[[], tuple[Sequence[Process], Sequence[Activity]]]
"""Gives the processes that are on a GPU now, and those of all jobs."""


class StackWatcher:
    def __init__(
        self,
        known: Known,
        now: Callable[[], float],
        emit: Callable[[StackRecord], None],
        options: Options,
    ) -> None:
        self._known, self._now, self._emit = known, now, emit
        self._only_own, self._is_wrapped = options.marks_own, options.marks_own and not options.root
        self._loop = asyncio.get_running_loop()
        self._planner = ThreadPoolExecutor(1, "stack-plan")
        self._lookers = ThreadPoolExecutor(_LOOKS_AT_ONCE, "stack-look")
        self._table, self._costs = ProcessTable(), Costs()
        self._until: dict[int | None, float] = {}
        """By the PID that was named."""
        self._targets: dict[int, Target] = {}
        self._parents: dict[int, int] = {}
        self._task: asyncio.Task[None] | None = None
        self._hurry_until = 0.0

    def uses_gpu(self) -> bool:
        return any(it.on_gpu for it in self._targets.values())

    def watch(self, pid: int | None, seconds: float | None) -> None:
        """That process's job, or with None all of the user's. No time is for ever, and 0 stops."""
        if self._until.get(pid) != math.inf or seconds == 0:
            self._until[pid] = time.monotonic() + (math.inf if seconds is None else seconds)
        if seconds:
            self.hurry(min(seconds, 60.0))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._run())

    def hurry(self, seconds: float) -> None:
        """Sample at the first pace for that long, however old the job."""
        self._hurry_until = max(self._hurry_until, time.monotonic() + seconds)

    async def _run(self) -> None:
        looking: dict[Target, asyncio.Task[None]] = {}
        try:
            while until := {k: at for k, at in self._until.items() if at > time.monotonic()}:
                self._until = until
                plan = partial(self._plan, list(until), *self._known())
                for inspection in await self._loop.run_in_executor(self._planner, plan):
                    self._emit(inspection)
                wanted = {it for it in self._targets.values() if it.is_python}
                for target in looking.keys() - wanted:
                    looking.pop(target).cancel()
                for target in wanted - looking.keys():
                    looking[target] = asyncio.create_task(self._keep_looking(target))
                await asyncio.sleep(_PLAN_EVERY_S)
        finally:
            self._targets, self._parents = {}, {}
            for task in looking.values():
                task.cancel()

    async def _keep_looking(self, target: Target) -> None:
        """At random moments, or a job's own period could hide a line, or inflate it."""
        last = time.monotonic()
        while True:
            share = random.uniform(0, 2)
            while (left := last + share * target.wait_s - time.monotonic()) > 0:
                await asyncio.sleep(min(left, _PLAN_EVERY_S))
            last = time.monotonic()
            try:
                if sample := await self._loop.run_in_executor(
                    self._lookers, target.look, self._now
                ):
                    self._emit(sample)
            except Exception:  # One odd process must not end the watch.
                debug.log("a look at a stack failed", traceback=True)
            self._costs.looks += 1

    def _plan(
        self, named: list[int | None], on_gpus: Sequence[Process], activities: Sequence[Activity]
    ) -> list[Inspection]:
        try:
            listed = {it.pid: it for it in on_gpus if not it.warning and it.pid != os.getpid()}
            by_pid = {it.process.pid: it for it in activities}
            roots = {root for pid in named for root in self._roots(pid, listed, by_pid)}
            self._follow(self._descendants(roots), listed, by_pid)
            return self._pace()
        except Exception:
            debug.log("finding the processes to sample failed", traceback=True)
            return []

    def _roots(
        self, pid: int | None, listed: Mapping[int, Process], by_pid: Mapping[int, Activity]
    ) -> Iterator[int]:
        """Those of the job that use a GPU. What starts them only waits, unless it was named."""
        if pid is not None:
            yield pid
        job = by_pid[pid].job.id if pid is not None and pid in by_pid else None
        for other, process in listed.items():
            if self._only_own:  # Its Slurm job or container may hold more than the command.
                is_wanted = process.own
            elif pid is None:
                is_wanted = other in self._targets or is_ours(other)
            else:
                is_wanted = other in by_pid and by_pid[other].job.id == job
            if is_wanted:
                yield other

    def _descendants(self, roots: Collection[int]) -> list[int]:
        """The roots, and then each generation, but for this sampler and what it has started."""
        pids = self._table.pids() if roots else set()
        self._parents = {pid: parent for pid, parent in self._parents.items() if pid in pids}
        for pid in pids - self._parents.keys():
            self._parents[pid] = stat.parent if (stat := self._table.stat(pid)) else 0
        children: dict[int, list[int]] = {}
        for pid, parent in sorted(self._parents.items()):
            children.setdefault(parent, []).append(pid)
        found, seen = sorted(roots), {*roots, os.getpid(), os.getppid()}
        for pid in found:
            found += (child for child in children.get(pid, ()) if child not in seen)
            seen.update(children.get(pid, ()))
        return found[:MAX_TARGETS]

    def _follow(
        self, pids: list[int], listed: Collection[int], by_pid: Mapping[int, Activity]
    ) -> None:
        targets: dict[int, Target] = {}
        # In a container, the driver's PIDs may mean nothing.
        is_unlisted = not any(pid in listed for pid in pids)
        for pid in pids:
            if (stat := self._table.stat(pid)) is None or stat.state == "Z":
                continue
            target = self._targets.get(pid)
            if not target or (target.stat.start, target.stat.is_fork) != (stat.start, stat.is_fork):
                target = Target(pid, stat, self._table, targets.get(stat.parent))
            on_gpu = pid in listed or (is_unlisted and not stat.is_fork and holds_gpu(pid))
            target.update(stat, by_pid.get(pid), on_gpu=on_gpu)
            targets[pid] = target
        self._targets = targets

    def _pace(self) -> list[Inspection]:
        now, mains = time.monotonic(), dict[int, Target]()
        demands: dict[Target, Demand] = {}
        inspections = []
        for pid, target in self._targets.items():  # Parents come first.
            if main := target if target.on_gpu else mains.get(target.stat.parent):
                mains[pid] = main
            pace = 1.0 if now < self._hurry_until else pace_at(now - (main or target).since)
            every = _INSPECT_EVERY_S / pace
            inspections.append(target.inspection(self._now(), every, is_wrapped=self._is_wrapped))
            if target.is_python:
                demands[target] = Demand(target.on_gpu, main, target.is_idle, pace)
        affordable = self._costs.affordable_hz(sum(it.cores for it in self._targets.values()))
        for target, interval in zip(
            demands, intervals([*demands.values()], affordable), strict=True
        ):
            target.interval = interval
        return list(filter(None, inspections))
