"""Finds the GPUs, and takes the readings that the first rates count from.

Those rates need 80 ms, about as long as importing the rest of the sampler takes. So this comes
first, and must do without asyncio.
"""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue

import psutil

from gputui.control.client import RECORDER_VARIABLE
from gputui.control.protocol import Options
from gputui.model.catalogue import BUILT_IN, HEALTH, metrics_in
from gputui.model.system import DRIVER_SILENT
from gputui.sampling.poller import Poller, Round, WorkerPool
from gputui.sources.discovery import discover
from gputui.sources.files import procfs
from gputui.sources.host import HostSource
from gputui.sources.processes import ProcessDirectory
from gputui.sources.protocol import Discovery, Report

_OPENING_THREADS = 4
"""Opening a GPU is 10 to 50 ms of calls to the driver, which do not hold the GIL."""


class Opening:
    """Begins at once, on other threads, since the driver may block for ever."""

    def __init__(self, find: Callable[[Report], Discovery], options: Options) -> None:
        self.options, self.wanted = options, metrics_in(options.groups)
        self.workers = WorkerPool()
        self.discovery = Discovery(problem=DRIVER_SILENT, driver_broken=True)
        self.pollers: list[Poller] = []
        self._listeners: SimpleQueue[Report] = SimpleQueue()
        self.read_host = dict if self.wanted.isdisjoint(BUILT_IN.host) else HostSource().read
        self.read_host()
        self.began = time.monotonic()
        self.polling = Round([])
        self.finding = self.workers.begin([partial(self._find_gpus, find)])

    @classmethod
    def of_this_machine(cls, sampler_id: str, options: Options) -> "Opening":
        directory = ProcessDirectory()
        if options.marks_own:
            directory = ProcessDirectory(job_test(sampler_id, options))
        find = partial(discover, gpm=options.gpm, groups=options.groups, for_job=options.marks_own)
        return cls(partial(find, options.gpus, directory), options)

    @property
    def read_at(self) -> float:
        return max((poller.answered_at for poller in self.pollers), default=0.0) or self.began

    def wait(self, timeout: float) -> None:
        """Each call to the driver would otherwise have to win the GIL back from the imports."""
        if self.finding.wait(timeout):
            self.polling.wait(max(0, self.began + timeout - time.monotonic()))

    def listen(self, report: Report) -> None:
        """A source that has an event waits for this."""
        self._listeners.put(report)

    def _report(self, kind: str, text: str, gpu: str | None, code: int | None = None) -> None:
        self._listeners.put(report := self._listeners.get())
        report(kind, text, gpu, code)

    def _find_gpus(self, find: Callable[[Report], Discovery]) -> None:
        discovery = find(self._report)
        patience, all_health = self.options.patience, HEALTH in self.wanted
        pollers = [Poller(it, patience, all_health=all_health) for it in discovery.sources]
        self.polling = self.workers.begin([it.poll for it in pollers], _OPENING_THREADS)
        self.pollers, self.discovery = pollers, discovery


def job_test(sampler_id: str, options: Options) -> Callable[[psutil.Process], bool]:
    return partial(belongs_to_job, sampler_id, options.root or _parent_pid())


def belongs_to_job(sampler_id: str, root: int, process: psutil.Process) -> bool:
    """By descent from `root` or, for one that has detached, by the variable that it inherited."""
    with suppress(psutil.Error):
        if any(found.pid == root for found in (process, *process.parents())):
            return True
    with suppress(psutil.Error):
        return sampler_id in process.environ().get(RECORDER_VARIABLE, "").split(",")
    return False


def _parent_pid() -> int:
    # In a container that was given the host's /proc, that knows this process by another PID.
    with suppress(OSError, ValueError, psutil.Error):
        return psutil.Process(int((procfs() / "self").readlink().name)).ppid()
    return os.getppid()
