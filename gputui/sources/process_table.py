"""Reads any process of the machine: on Linux from /proc, elsewhere through psutil."""

import os
import re
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, TypeVar

import psutil

from gputui.sources.files import UNREADABLE, procfs
from gputui.text import storable

T = TypeVar("T")

_TIME_LIMIT_S = 0.5
_THREAD_LINGERS_S = 0.2
"""Reads come in bursts, and starting a thread for each takes longer than they do."""
_FORKED_WITHOUT_EXEC = 0x40
_SHARED_KIB = re.compile(rb"(?m)^Shared_(?:Clean|Dirty): +(\d+)")
_LETTERS = {"disk-sleep": "D", "stopped": "T", "tracing-stop": "t", "zombie": "Z", "idle": "I"}
_Calls = SimpleQueue[tuple[Callable[[], object], SimpleQueue[Any]]]


class Stat(NamedTuple):
    name: str
    state: str
    parent: int
    group: int
    session: int
    is_fork: bool
    """It still runs its parent's program, so the two share memory."""
    cpu_s: float
    threads: int
    start: float
    """Only for telling it from another process with its PID, and which of two is older."""
    ram_mib: int


class TimeLimit:
    """Gives None for a call that hangs, and at once while too many still do."""

    def __init__(self, most_stuck: int = 16) -> None:
        self._most_stuck = most_stuck
        self._stuck: list[SimpleQueue[Any]] = []
        """Where their answers will arrive."""
        self._idle: list[_Calls] = []

    def __call__(self, read: Callable[[], T]) -> T | None:
        self._stuck = [it for it in self._stuck if it.empty()]
        if len(self._stuck) >= self._most_stuck:
            return None
        try:
            calls = self._idle.pop()
        except IndexError:
            calls = SimpleQueue()
            thread = threading.Thread(target=self._serve, args=[calls], name="process", daemon=True)
            try:
                thread.start()
            except RuntimeError:  # The user's limit on processes is reached.
                return read()
        answers: SimpleQueue[tuple[T | None, Exception | None]] = SimpleQueue()
        calls.put((read, answers))
        try:
            answer, error = answers.get(timeout=_TIME_LIMIT_S)
        except Empty:
            self._stuck.append(answers)
            return None
        if error:
            raise error
        return answer

    def _serve(self, calls: _Calls) -> None:
        while True:
            try:
                read, answers = calls.get(timeout=_THREAD_LINGERS_S)
            except Empty:
                with suppress(ValueError):  # A caller has just taken it.
                    return self._idle.remove(calls)
                continue
            outcome: tuple[object, Exception | None]
            try:
                outcome = read(), None
            except Exception as error:
                outcome = None, error
            self._idle.append(calls)
            answers.put(outcome)


class ProcessTable:
    def __init__(self) -> None:
        self._root = str(procfs())
        self._limited = TimeLimit()
        self._users: dict[int, str] = {}

    def pids(self) -> set[int]:
        with suppress(*UNREADABLE):
            if sys.platform == "linux":
                return {int(name) for name in os.listdir(self._root) if name.isdecimal()}  # noqa: PTH208
            return set(psutil.pids())
        return set()

    def newest_pid(self) -> bytes:
        """While it stays the same, no process has started. Some sandboxes never change it."""
        return self._read("loadavg").rpartition(b" ")[2]

    def stat(self, pid: int) -> Stat | None:
        """None if it has ended, or is hidden."""
        try:
            return _parsed(self._read(f"{pid}/stat")) if sys.platform == "linux" else _asked(pid)
        except (psutil.Error, *UNREADABLE):
            return None

    def shared_mib(self, pid: int) -> int | None:
        """What other processes map too. It takes milliseconds a GiB, and is its owner's to read."""
        sizes = _SHARED_KIB.findall(
            self.patiently(lambda: self._read(f"{pid}/smaps_rollup")) or b""
        )
        return sum(map(int, sizes)) >> 10 if sizes else None

    def owner(self, pid: int) -> int | str | None:
        """A user's number on Linux, and elsewhere the name."""
        if sys.platform != "linux":
            return self.patiently(lambda: psutil.Process(pid).username())
        found = re.search(rb"(?m)^Uid:\s+(\d+)", self._read(f"{pid}/status"))
        return int(found[1]) if found else None

    def name_of(self, owner: int | str | None) -> str | None:
        """The number stands in for a name until the name service gives that."""
        if sys.platform != "linux" or not isinstance(owner, int):
            return storable(str(owner or "")) or None
        import pwd

        if owner not in self._users:
            self._users[owner] = str(owner)
            self.patiently(lambda: self._users.update({owner: pwd.getpwuid(owner).pw_name}))
        return storable(self._users[owner])

    def patiently(self, read: Callable[[], T]) -> T | None:
        """For what reads a process's memory, which blocks while that waits for a dead disk."""
        with suppress(psutil.Error, *UNREADABLE):
            return self._limited(read)
        return None

    def _read(self, name: str) -> bytes:
        """A third of the cost of `open`."""
        try:
            descriptor = os.open(f"{self._root}/{name}", os.O_RDONLY)
            try:
                return os.read(descriptor, 4096)
            finally:
                os.close(descriptor)
        except OSError:
            return b""


@lru_cache(maxsize=1)
def _units() -> tuple[int, int]:
    if sys.platform == "win32":
        raise OSError("Windows has no /proc")
    return os.sysconf("SC_CLK_TCK"), os.sysconf("SC_PAGE_SIZE")


def _parsed(line: bytes) -> Stat:
    head, _, tail = line.rpartition(b") ")
    fields, (ticks, page) = tail.split(None, 22), _units()
    return Stat(
        head.partition(b"(")[2].decode(errors="replace"),
        fields[0].decode(),
        int(fields[1]),
        int(fields[2]),
        int(fields[3]),
        bool(int(fields[6]) & _FORKED_WITHOUT_EXEC),
        (int(fields[11]) + int(fields[12])) / ticks,
        int(fields[17]),
        int(fields[19]),
        round(int(fields[21]) * page / 2**20),
    )


def _asked(pid: int) -> Stat:
    found, group, session = psutil.Process(pid), 0, 0
    if sys.platform != "win32":
        group, session = os.getpgid(pid), os.getsid(pid)
    with found.oneshot():
        status = found.status()
        return Stat(
            name=found.name(),
            state=_LETTERS.get(status, status[:1].upper()),
            parent=found.ppid(),
            group=group,
            session=session,
            is_fork=False,
            cpu_s=sum(found.cpu_times()[:2]),
            threads=found.num_threads(),
            start=found.create_time(),
            ram_mib=round(found.memory_info().rss / 2**20),
        )
