"""Sends a program's labels and logged values to samplers, and never waits. Kept light."""

import os
import re
import socket
import threading
import time
from collections import Counter
from contextlib import suppress
from json.encoder import encode_basestring_ascii

from gputui.control.client import connect
from gputui.control.requests import BEGIN_LINE, END_LINE, FLUSHED_LINE

_RETRY_S = 0.02
_LONGEST_FLUSH_S = 120.0
"""Another thread may go on adding labels for ever."""
_NO_SIGPIPE = int(getattr(socket, "MSG_NOSIGNAL", 0))


class LabelSender:
    """Sends the labels of `gputui.label`, and never waits. What a sampler cannot take is kept."""

    def __init__(self, backlog_bytes: int = 32 << 20) -> None:
        self._limit = backlog_bytes
        self.forks = 0
        """How many forks lie between this process and the one that made this object."""
        self._open: dict[str, tuple[socket.socket, bytearray]] = {}
        self._lost: Counter[str] = Counter()
        self._lock = threading.RLock()
        self._retrying = False

    def begin(self, targets: list[str], id_: str, name: str, *, outsider: bool) -> list[str]:
        who = f',"outsider":{os.getpid()}' if outsider else ""
        line = BEGIN_LINE % (id_, encode_basestring_ascii(name), time.monotonic(), who)
        return self.send(targets, line, optional=True)

    def end(self, targets: list[str], id_: str) -> None:
        self.send(targets, END_LINE % (id_, time.monotonic()))

    def send(self, targets: list[str], request: str, *, optional: bool = False) -> list[str]:
        """Returns the targets that took it. One that is far behind takes nothing optional."""
        line = request.encode()
        reached = []
        with self._lock:
            for target in targets:
                try:
                    if self._send(target, line, optional):
                        reached.append(target)
                except Exception:  # Such as a program that has run out of files.
                    continue
        return reached

    def push(self) -> int:
        """How many bytes are still waiting."""
        with self._lock:
            for target in list(self._open):
                self._push(target)
            return sum(len(backlog) for _, backlog in self._open.values())

    def flush(self, timeout: float) -> int:
        """The one call that waits: until all has gone, or nothing has for that long.

        Returns how many labels the sampler that is furthest behind has not heard of.
        """
        with self._lock:
            for target, (_, backlog) in self._open.items():
                backlog.extend(FLUSHED_LINE % self._lost.pop(target, 0))
        waiting, moved_at = 0, time.monotonic()
        deadline = moved_at + _LONGEST_FLUSH_S
        while (left := self.push()) and time.monotonic() < min(moved_at + timeout, deadline):
            if left < waiting:
                moved_at = time.monotonic()
            waiting = left
            time.sleep(0.002)
        with self._lock:
            return max((_labels_in(backlog) for _, backlog in self._open.values()), default=0)

    def forget(self) -> None:
        """A forked child must not write into its parent's connections, nor keep them open."""
        for connection, _ in self._open.values():
            connection.close()
        self._open, self._lock, self._retrying = {}, threading.RLock(), False
        self._lost = Counter()
        self.forks += 1

    def _send(self, target: str, line: bytes, optional: bool) -> bool:
        if link := self._open.get(target):
            if optional and len(link[1]) > self._limit:
                self._lost[target] += 1
                return False
            link[1].extend(line)
            if self._push(target):
                return True
        # A new connection also reaches a sampler that was started again after a crash.
        if (connection := connect(target, 0)) is None:
            return False
        self._close_ended()
        self._open[target] = connection, bytearray(line)
        return self._push(target)

    def _close_ended(self) -> None:
        """Samplers never write to these connections, so one that can be read has ended."""
        for target, (connection, _) in list(self._open.items()):
            with suppress(BlockingIOError):
                with suppress(ConnectionError):
                    connection.recv(1)
                self._open.pop(target)[0].close()

    def _push(self, target: str) -> bool:
        connection, backlog = self._open[target]
        if self._lost and not backlog and target in self._lost:
            backlog.extend(FLUSHED_LINE % self._lost.pop(target))
        try:
            if backlog:
                del backlog[: connection.send(backlog, _NO_SIGPIPE)]
        except BlockingIOError:
            pass
        except OSError:
            self._open.pop(target)[0].close()
            self._lost.pop(target, None)
            return False
        if backlog and not self._retrying:
            self._retrying = True
            with suppress(RuntimeError):  # With no thread to be had, later labels push it on.
                threading.Thread(target=self._retry, name="gputui-labels", daemon=True).start()
        return True

    def _retry(self) -> None:
        while True:
            time.sleep(_RETRY_S)
            with self._lock:
                if not self.push():
                    self._retrying = False
                    return


def _labels_in(backlog: bytearray) -> int:
    lost = re.findall(rb'"lost":(\d+)}\n', backlog)
    return backlog.count(b'{"do":"begin"') + sum(map(int, lost))
