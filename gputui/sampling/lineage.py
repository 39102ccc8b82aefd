"""Tells the processes of a wrapped command from other people's."""

import os
from contextlib import suppress

import psutil

from gputui.sampling.address import RECORDER_VARIABLE
from gputui.sources.roots import procfs


class Lineage:
    """The program that started this sampler, and all that it has started."""

    def __init__(self, sampler_id: str) -> None:
        self._id = sampler_id
        self._root = os.getppid()
        # In a container that was given the host's /proc, that knows this process by another PID.
        with suppress(OSError, ValueError, psutil.Error):
            self._root = psutil.Process(int((procfs() / "self").readlink().name)).ppid()

    def includes(self, process: psutil.Process) -> bool:
        """By descent or, for one that has detached, by the variable that it inherited."""
        with suppress(psutil.Error):
            if any(found.pid == self._root for found in (process, *process.parents())):
                return True
        with suppress(psutil.Error):
            return self._id in process.environ().get(RECORDER_VARIABLE, "").split(",")
        return False
