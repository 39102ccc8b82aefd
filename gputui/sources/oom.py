"""Whether Linux's OOM killer has just struck near a process, from its counters."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from gputui.model.exits import CGROUP, EITHER, KERNEL
from gputui.sources.cgroups import oom_counts
from gputui.sources.files import KernelFile, procfs, read_text

POLL_EVERY_S = 2.0
_KILLED_WITHIN_S, _LAUNCHER_WAITS_S = 10.0, 45.0
"""A process takes a while to give back its memory, and a launcher to end the other ranks."""


def oom_kills() -> int | None:
    """On the whole machine, since it started."""
    with suppress(OSError, ValueError):
        return int(_vmstat(procfs()).read().partition(b"\noom_kill ")[2].partition(b"\n")[0])
    return None


@lru_cache(maxsize=1)
def _vmstat(proc: Path) -> KernelFile:
    return KernelFile(proc / "vmstat")


class OomWatch:
    """No counter names its victim, so it takes a kill at the right time, in the right cgroup."""

    def __init__(self, pid: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._cgroups = clock, read_text(procfs() / f"{pid}/cgroup")
        self._kills, self._counts = oom_kills(), oom_counts(self._cgroups)
        self._last: tuple[float, str] | None = None

    def note(self, kills: int | None) -> None:
        """Takes `oom_kills()`, every `POLL_EVERY_S`."""
        if kills is None or self._kills is None or kills == self._kills:
            return
        self._kills, before = kills, self._counts
        self._counts = now = oom_counts(self._cgroups)
        # A job's cgroup may go with it.
        if before.kills is None or now.kills is None or now.kills > before.kills:
            hits = (n > before.limit_hits.get(at, n) for at, n in now.limit_hits.items())
            was_confined = now.kills is None and before.limit_hits.keys() - now.limit_hits.keys()
            self._last = self._clock(), CGROUP if any(hits) else EITHER if was_confined else KERNEL

    def killer(self, code: int | None) -> str | None:
        """Just after the end, which has that code if it is known."""
        self.note(oom_kills())
        within = _LAUNCHER_WAITS_S if code and code > 0 else _KILLED_WITHIN_S
        is_recent = self._last and self._clock() - self._last[0] <= within
        return self._last[1] if self._last and is_recent and code != 0 else None
