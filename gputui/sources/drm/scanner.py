"""Finds the processes that hold a GPU open, without going through all of them every second."""

# ruff: noqa: PTH115, PTH116, PTH208 (a Path costs more to make than these calls do)

import os
import threading
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from gputui.sources.files import procfs

Handles = Mapping[str, str]
"""The device node, such as `renderD128`, by descriptor number."""

FRESH_FOR_S = 0.3
SWEEP_S = 0.003
"""The time that each round spends on processes that are neither new nor known to use a GPU."""
_LISTED_A_ROUND = 2000
"""With more processes than this, even their list is too dear to read in every round."""
_YOUNG_AGES = frozenset((1, 2, 3, 5, 8, 13, 21))
"""In rounds. Most programs open the GPU soon after they start."""
_RESCAN_EVERY = 5
_TRUST_COUNT_FOR_S = 120.0


@dataclass(slots=True)
class _Known:
    born: int
    """The round in which it was first seen."""
    open_files: int = 0
    searched_at: float = 0.0


class FdScanner:
    """Shared by all cards. Without root it sees only the user's own processes."""

    def __init__(self) -> None:
        self._root = str(procfs())
        self._lock = threading.Lock()
        self._known: dict[str, _Known] = {}
        self._found: dict[str, Handles] = {}
        self._young: list[str] = []
        self._unswept: deque[str] = deque()
        self._round = 0
        self._done_at: float | None = None

    def find(self) -> dict[int, Handles]:
        with self._lock:
            if self._done_at is None or time.monotonic() - self._done_at >= FRESH_FOR_S:
                with suppress(OSError):
                    self._do_round()
                self._done_at = time.monotonic()
            return {int(pid): handles for pid, handles in self._found.items()}

    def _do_round(self) -> None:
        known = self._known
        new = [] if self._round % (1 + len(known) // _LISTED_A_ROUND) else self._list()
        ages = {pid: self._round - known[pid].born for pid in self._young if pid in known}
        self._young = [pid for pid, age in ages.items() if age < max(_YOUNG_AGES)]
        self._young += new if self._round else []
        users = list(self._found)
        for pid in (*new, *(pid for pid, age in ages.items() if age in _YOUNG_AGES)):
            self._search(pid)
        for pid in users:
            self._check(pid, or_unknown=self._round % _RESCAN_EVERY == 0)
        self._sweep()
        self._round += 1

    def _list(self) -> list[str]:
        """Forgets the processes that have ended, and returns the new ones."""
        alive = set(os.listdir(self._root))
        for pid in self._known.keys() - alive:
            del self._known[pid]
            self._found.pop(pid, None)
        new = [name for name in alive - self._known.keys() if name.isdecimal()]
        self._known.update({pid: _Known(self._round) for pid in new})
        return new

    def _sweep(self) -> None:
        if not self._unswept:
            self._unswept.extend(self._known)
        end = time.perf_counter() + SWEEP_S
        while self._unswept and time.perf_counter() < end:
            if (pid := self._unswept.popleft()) in self._known:
                self._check(pid, or_unknown=True)

    def _check(self, pid: str, *, or_unknown: bool) -> None:
        """Search it if its number of open files has changed, `or_unknown`."""
        known = self._known[pid]
        if count := self.count_open_files(pid):
            is_stale = time.monotonic() - known.searched_at > _TRUST_COUNT_FOR_S
            if count != known.open_files or is_stale:
                self._search(pid)
        elif or_unknown:
            self._search(pid)

    def count_open_files(self, pid: str) -> int:
        """Linux 6.2 and later give it as the folder's size. Earlier ones say 0."""
        try:
            return os.stat(f"{self._root}/{pid}/fd").st_size
        except OSError:
            return 0

    def _search(self, pid: str) -> None:
        known, folder = self._known[pid], f"{self._root}/{pid}/fd"
        known.open_files, known.searched_at = self.count_open_files(pid), time.monotonic()
        handles = {}
        with suppress(OSError):
            for descriptor in os.listdir(folder):
                try:
                    target = os.readlink(f"{folder}/{descriptor}")
                except FileNotFoundError:
                    continue
                if target.startswith("/dev/dri/"):
                    handles[descriptor] = target.removeprefix("/dev/dri/")
        if handles:
            self._found[pid] = handles
        else:
            self._found.pop(pid, None)
