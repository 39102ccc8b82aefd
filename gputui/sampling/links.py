"""Lasting connections to samplers. Nothing here waits or raises: what cannot go yet is kept."""

import socket
import threading
import time
from contextlib import suppress

from gputui.sampling.remote import connect

_BACKLOG_BYTES = 8 << 20
_RETRY_S = 0.02
_NO_SIGPIPE = int(getattr(socket, "MSG_NOSIGNAL", 0))


class Links:
    def __init__(self) -> None:
        self.forks = 0
        """How many forks lie between this process and the one that made this object."""
        self._open: dict[str, tuple[socket.socket, bytearray]] = {}
        self._lock = threading.RLock()
        self._retrying = False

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

    def push(self) -> bool:
        """Whether anything is still waiting."""
        with self._lock:
            for target in list(self._open):
                self._push(target)
            return any(backlog for _, backlog in self._open.values())

    def forget(self) -> None:
        """A forked child must not write into its parent's connections, nor keep them open."""
        for connection, _ in self._open.values():
            connection.close()
        self._open, self._lock, self._retrying = {}, threading.RLock(), False
        self.forks += 1

    def _send(self, target: str, line: bytes, optional: bool) -> bool:
        if link := self._open.get(target):
            if optional and len(link[1]) > _BACKLOG_BYTES:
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
        try:
            if backlog:
                del backlog[: connection.send(backlog, _NO_SIGPIPE)]
        except BlockingIOError:
            pass
        except OSError:
            self._open.pop(target)[0].close()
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
